"""The kernels that users can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from qpforms.data import inputs
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.naming import public
from qpforms.numerics.arrays import Matrix

MAX_DEGREE = 100


@public
@dataclass(frozen=True, init=False)
class RBF:
    """The Gaussian kernel, k(x, y) = exp(−gamma·|x − y|²).

    Parameters
    ----------
    gamma : float, default 1
        Positive. A larger one makes the kernel narrower.
    """

    gamma: float

    def __init__(self, gamma: float = 1.0) -> None:
        object.__setattr__(self, "gamma", inputs.read_cost(gamma, "gamma"))


@public
@dataclass(frozen=True, init=False)
class Polynomial:
    """The polynomial kernel, k(x, y) = (gamma·<x, y> + coef0)^degree.

    Parameters
    ----------
    degree : int, default 3
        From 1 to 100.
    gamma : float, default 1
        Positive.
    coef0 : float, default 0
        At least 0, as the kernel is otherwise not positive semidefinite.
    """

    degree: int
    gamma: float
    coef0: float

    def __init__(self, degree: int = 3, gamma: float = 1.0, coef0: float = 0.0) -> None:
        power = inputs.read_scalar(degree, "degree")
        if not (power.is_integer() and 1 <= power <= MAX_DEGREE):
            raise InputError(
                f"degree must be a whole number from 1 to {MAX_DEGREE}, not {power:g}."
            )
        coef0 = inputs.read_scalar(coef0, "coef0")
        if not 0 <= coef0 <= inputs.LARGEST:
            raise InputError(
                f"coef0 must be finite and at least 0, not {coef0:g}: with a negative one the "
                "kernel is not positive semidefinite."
            )
        object.__setattr__(self, "degree", int(power))
        object.__setattr__(self, "gamma", inputs.read_cost(gamma, "gamma"))
        object.__setattr__(self, "coef0", coef0)


@public
@dataclass(frozen=True)
class Precomputed:
    """The kernel of a program whose X is the Gram matrix.

    To predict, pass k(new rows, training rows).
    """


# k(A, B) returns the matrix of values between the rows of A and those of B.
KernelFunction: TypeAlias = Callable[[Matrix, Matrix], TableLike]
Kernel: TypeAlias = RBF | Polynomial | Precomputed | KernelFunction
