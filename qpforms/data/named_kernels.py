"""Kernels as scikit-learn and LIBSVM name them."""

import numpy as np

from qpforms.data.data import Data
from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.errors import InputError
from qpforms.numerics.arrays import squared_lengths

NAMES = ("linear", "rbf", "poly", "precomputed")


def find_kernel(
    data: Data, kernel: str | Kernel | None, gamma: float | str, degree: int, coef0: float
) -> Kernel | None:
    """The kernel of that name, None if it is linear. A kernel that is not a name stands."""
    if not isinstance(kernel, str):
        return kernel
    if kernel == "linear":
        return None
    if kernel == "precomputed":
        return Precomputed()
    if kernel == "rbf":
        return RBF(_gamma(data, gamma))
    if kernel == "poly":
        return Polynomial(degree, _gamma(data, gamma), coef0)
    why = ": it is not positive semidefinite, so its program is not convex"
    raise InputError(
        f"kernel must be one of {', '.join(map(repr, NAMES))} or a function, "
        f"not {kernel!r}{why if kernel == 'sigmoid' else ''}."
    )


def _gamma(data: Data, gamma: float | str) -> float:
    if not isinstance(gamma, str):
        return gamma
    if gamma == "auto":
        return 1 / data.points.d
    if gamma != "scale":
        raise InputError(f"gamma must be 'scale', 'auto' or a positive number, not {gamma!r}.")
    variance = _variance(data)
    return 1 / (data.points.d * variance) if variance > 0 else 1.0


def _variance(data: Data) -> float:
    """The variance of all the entries of X, with each row counted as often as its weight."""
    X, extent = data.points.X, data.rows.extent
    if extent.low.min() == extent.high.max():  # exactly 0, whatever the mean rounds to
        return 0.0
    shares = data.weights / (data.weights.sum() * data.points.d)
    mean = float(data.points.combine(shares).sum())
    if isinstance(X, np.ndarray):
        return float(shares @ squared_lengths(X - mean))
    deviations = X.copy()
    deviations.data -= mean
    zeros = data.points.d - np.diff(X.indptr)
    return float(shares @ (squared_lengths(deviations) + zeros * mean**2))
