"""Cholesky's method for matrices that are semidefinite, or nearly so."""

import numpy as np
from scipy.linalg import blas, lapack

from qpforms.numerics.arrays import OPERATIONS_PER_VISIT, TINY, Array

# Up to this side SciPy's calls are the cheaper. But it has its own BLAS, whose threads fight
# NumPy's once a matrix is large enough to wake them.
SMALL = 64
# Ridges, as shares of the diagonal: from just above rounding, in steps that need few tries.
LEAST_RIDGE, RIDGE_GROWTH = 1e-14, 1e3
# A factor of a Gram matrix has digits to spare if its pivots keep this share of the diagonal.
SOUND_PIVOT = 1e-6


def cost(side: int) -> float:
    """Of a factorisation and the copies around it, in visits to a sparse entry."""
    return side**3 / 3 / OPERATIONS_PER_VISIT + 4 * side**2


def ridged_factor(matrix: Array, scales: Array | None = None, ridge: float = 0.0) -> Array:
    """The lower factor of an upper triangle, plus the least ridge that makes one exist.

    The ridge is a multiple of `scales`, which is by default the diagonal, and at least `ridge`.
    The factor is NaN if the matrix is not finite.
    """
    while ridge < 1:
        raised = matrix
        if ridge:
            raised = matrix.copy()
            diagonal = matrix.diagonal() if scales is None else scales
            raised[np.diag_indices(len(matrix))] += ridge * diagonal + TINY
        if (factor := _lower_factor(raised.T)) is not None:
            return factor
        ridge = max(RIDGE_GROWTH * ridge, LEAST_RIDGE)
    return np.full_like(matrix, np.nan)


def triangular(A: Array) -> Array:
    """A square R with RᵀR = AᵀA, by Householder's method if Cholesky's would lose digits."""
    gram = A.T @ A
    factor = _lower_factor(gram) if len(gram) else gram
    if factor is not None and (factor.diagonal() ** 2 >= SOUND_PIVOT * gram.diagonal()).all():
        return factor.T
    return np.asarray(np.linalg.qr(np.vstack([A, 0 * gram]), "r"))


def solve(factor: Array, rhs: Array) -> Array:
    """The x with LLᵀx = rhs."""
    if len(rhs) <= SMALL:
        return lapack.dpotrs(factor, rhs, 1)[0]
    return blas.dtrsv(factor, blas.dtrsv(factor, rhs, lower=1), lower=1, trans=1)


def _lower_factor(matrix: Array) -> Array | None:
    """The factor in Fortran order, or None if the matrix is not positive definite."""
    if len(matrix) <= SMALL:
        factor, failed = lapack.dpotrf(matrix, 1)
        return None if failed else factor
    try:
        return np.linalg.cholesky(matrix.T, upper=True).T.astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None
