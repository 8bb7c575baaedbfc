"""How far a given Gram matrix is from semidefinite, and what that can cost.

A *defect* is a vector λ ≥ 0 for which K + diag(λ) is proven semidefinite. See docs/certificate.md.
"""

import numpy as np
from scipy.linalg import lapack

from qpforms.errors import InputError
from qpforms.numerics.arrays import EPS, TINY, Array

# The relative error that is put down to rounding in an entry that float64 or float32 computed.
ROUNDING_64, ROUNDING_32 = 1e-11, 1e-6
# A row's scale is at least this share of the mean diagonal, so that a zero row has one.
LEAST_SCALE = 1e-4
# A diagonal entry this far below 0, as a share of the largest, is no rounding.
NEGATIVE_DIAGONAL = -1e-12


def read_gram(K: Array, name: str) -> tuple[Array, Array]:
    """K made exactly symmetric, and a defect. It is refused if rounding cannot explain those."""
    diagonal = K.diagonal()
    if diagonal.min() < NEGATIVE_DIAGONAL * diagonal.max():
        row = int(diagonal.argmin())
        raise InputError(f"{name} is not positive semidefinite: entry ({row}, {row}) is negative.")
    with np.errstate(over="ignore"):
        is_single = all((row.astype(np.float32) == row).all() for row in K)
    rounding = ROUNDING_32 if is_single else ROUNDING_64
    # Each row is judged on its own scale, so that a large one cannot hide a fault in a small one.
    scales = np.maximum(diagonal, LEAST_SCALE * diagonal.mean()) + TINY
    K = _symmetrised(K, np.sqrt(scales), rounding, name)

    n = len(K)
    allowance = n * _cholesky_error(n)
    for share in (0.0, 2 * allowance, allowance + rounding * (4 + n**0.5)):
        if not (failed := _failed_pivot(K, (share - allowance) * scales)):
            return K, share * scales
    raise InputError(
        f"{name} is not positive semidefinite: its first {failed} rows and columns have a "
        "negative eigenvalue beyond rounding, so it is no kernel and the program is not convex."
    )


def is_defect(K: Array, defect: Array) -> bool:
    """Whether K + diag(defect) is proven semidefinite.

    Cholesky's method factors that matrix plus E, where xᵀEx ≤ error·(Σ |x_i|·√K_ii)². By Cauchy
    and Schwarz that is covered by allowances c_i·error·K_ii with Σ 1/c_i ≤ 1. Rows with a large
    defect can afford a large c, which leaves the others a small one.
    """
    n = len(K)
    errors = _cholesky_error(n) * (np.abs(K.diagonal()) + defect)
    is_tight = defect < 4 * n * errors
    factors = np.where(is_tight, 2 * np.count_nonzero(is_tight), 2 * n)
    return not _failed_pivot(K, defect - factors * errors)


def _cholesky_error(n: int) -> float:
    """The backward error in an entry, over √(K_ii·K_jj) (Higham 2002, Theorem 10.3)."""
    return (n + 4) * EPS / 2


def _failed_pivot(K: Array, shift: Array) -> int:
    """The pivot, from 1, at which Cholesky's method fails on K + diag(shift), or else 0."""
    shifted = K.copy()
    shifted[np.diag_indices_from(K)] += shift
    return lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1]


def _symmetrised(K: Array, lengths: Array, rounding: float, name: str) -> Array:
    work = np.subtract(K, K.T)
    work /= lengths
    work /= lengths[:, None]
    if work.max() > 10 * rounding:
        i, j = np.unravel_index(work.argmax(), K.shape)
        raise InputError(
            f"{name} is not symmetric: entry ({i}, {j}) is {K[i, j]:g}, "
            f"but entry ({j}, {i}) is {K[j, i]:g}."
        )
    return np.divide(np.add(K, K.T, out=work), 2, out=work)
