"""The kernels that users can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from qpforms.data import inputs
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.naming import public
from qpforms.numerics.arrays import Array, Matrix, dense, squared_lengths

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

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        """The kernel's value for each row of A against each row of B.

        Parameters
        ----------
        A, B : table, shapes (m, d) and (n, d)

        Returns
        -------
        ndarray, shape (m, n)
        """
        return np.exp(-self.gamma * _squared_distances(*_read_tables(A, B)))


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

    def __call__(self, A: TableLike, B: TableLike) -> Array:
        """The kernel's value for each row of A against each row of B.

        Parameters
        ----------
        A, B : table, shapes (m, d) and (n, d)

        Returns
        -------
        ndarray, shape (m, n)
        """
        first, second = _read_tables(A, B)
        return (self.gamma * dense(first @ second.T) + self.coef0) ** self.degree


@public
@dataclass(frozen=True)
class Precomputed:
    """The kernel of a program whose X is the Gram matrix.

    To predict, pass k(new rows, training rows).
    """


# k(A, B) returns the matrix of values between the rows of A and those of B.
KernelFunction: TypeAlias = Callable[[Matrix, Matrix], TableLike]
Kernel: TypeAlias = RBF | Polynomial | Precomputed | KernelFunction


def _read_tables(A: TableLike, B: TableLike) -> tuple[Matrix, Matrix]:
    first, _ = inputs.read_rows(A, copy=False)
    second, _ = inputs.read_rows(B, copy=False)
    if first.d != second.d:
        raise InputError(f"A has {first.d} columns, but B has {second.d}.")
    return first.X, second.X


def _squared_distances(A: Matrix, B: Matrix) -> Array:
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
        from scipy.spatial.distance import cdist  # which is slow to import

        # Differences keep their digits far from the origin, where inner products would not.
        return cdist(A, B, "sqeuclidean")
    squares = squared_lengths(A)[:, None] + squared_lengths(B)
    return np.maximum(squares - 2 * dense(A @ B.T), 0.0)
