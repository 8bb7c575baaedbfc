"""The kernels that users can name."""

from dataclasses import dataclass

from qpforms.core import inputs
from qpforms.errors import InputError


@dataclass(frozen=True)
class RBF:
    """k(x, y) = exp(−gamma·|x − y|²)."""

    gamma: float = 1.0

    def __post_init__(self) -> None:
        vars(self)["gamma"] = inputs.read_cost(self.gamma, "gamma")


@dataclass(frozen=True)
class Polynomial:
    """k(x, y) = (gamma·<x, y> + coef0)^degree."""

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        degree, coef0 = (
            inputs.read_scalar(self.degree, "degree"),
            inputs.read_scalar(self.coef0, "coef0"),
        )
        if not (degree.is_integer() and 1 <= degree <= 100):
            raise InputError(f"degree must be a whole number from 1 to 100, not {degree:g}.")
        if not 0 <= coef0 <= inputs.LARGEST:
            raise InputError(
                f"coef0 must be finite and at least 0, not {coef0:g}: with a negative one the "
                "kernel is not positive semidefinite."
            )
        vars(self).update(
            degree=int(degree), gamma=inputs.read_cost(self.gamma, "gamma"), coef0=coef0
        )


@dataclass(frozen=True)
class Precomputed:
    """X is the Gram matrix. To predict, pass k(new rows, training rows)."""
