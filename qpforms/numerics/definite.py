"""Proven lower bounds on the least eigenvalue or singular value of a matrix.

A Cholesky factorisation of M − λI that succeeds proves M's eigenvalues above λ, less the
factorisation's own rounding (Higham, Accuracy and Stability of Numerical Algorithms, chapter 10).
"""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from qpforms.numerics.arrays import EPS, Array, Matrix, dense, squared_lengths

# Shifts to try on a unit diagonal. Error bounds lose the square root of the step between them.
SHIFTS = (1e-2, 1e-5, 1e-8, 1e-11, 1e-13)
# A sparse matrix up to this side is quicker to factor as a dense one.
DENSE_SIDE = 150
# A row longer than this fills AᵀA, which then takes over 0.1 s to factor. Up to the second number
# of columns that is still the last resort.
LONG_ROW, MAX_FILLED_SIDE = 500, 1500
MAX_PEELS = 4  # rounds of taking out single entries, as deep as losses nest their slack variables


def least_eigenvalue(M: Any, error: float = 0.0) -> float:
    """For a symmetric M with a diagonal of about 1, known to `error` in norm. 0 if unproven."""
    M = dense(M) if M.shape[0] <= DENSE_SIDE else M
    for shift in sorted({max(shift, 2 * error) for shift in SHIFTS}, reverse=True):
        if (bound := shift - error - defect(M, -shift)) > 0:
            return bound
        if shift == SHIFTS[1] and defect(M, -SHIFTS[-1]) == np.inf:  # singular, so spare the rest
            break
    return 0.0


def defect(M: Any, ridge: float) -> float:
    """A bound on how far M + ridge·I can be from semidefinite. Infinite if it does not factor."""
    n = M.shape[0]
    rounding = (n + 2) * EPS
    if isinstance(M, np.ndarray):
        raised = M + ridge * np.eye(n)
        factor, failed = lapack.dpotrf(raised, clean=1)
        return np.inf if failed else rounding * _norm(np.abs(factor).T, np.abs(factor))
    raised = sp.csc_array(M + ridge * sp.eye_array(n))
    try:
        factors: Any = splu(raised, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return np.inf
    L, U = factors.L, factors.U
    pivots = U.diagonal()
    if (factors.perm_r != factors.perm_c).any() or not (pivots > 0).all():
        return np.inf
    rounding = (np.bincount(L.indices).max() + 3) * EPS
    # LDLᵀ is semidefinite, and differs from LU by L(U − DLᵀ).
    asymmetry = abs(U - sp.diags_array(pivots) @ L.T)
    return _norm(abs(L), asymmetry + rounding * abs(U))


def least_singular_value(A: Any, peels: int = MAX_PEELS) -> float:
    """For columns of about unit length: a bound σ with |Av| ≥ σ|v| for all v. 0 if unproven."""
    m, n = A.shape
    if m < n or not n:
        return 0.0 if n else 1.0
    if isinstance(A, np.ndarray) or n <= LONG_ROW:
        return _by_squaring(A)
    A = sp.csr_array(A)
    lengths = np.diff(A.indptr)
    if lengths.max() <= LONG_ROW:
        return _by_squaring(A)
    if peels and (lengths == 1).any() and (bound := _by_peeling(A, peels)):
        return bound
    bound = least_singular_value(A[lengths <= LONG_ROW])  # more rows only lengthen Av
    return bound or (_by_squaring(A) if n <= MAX_FILLED_SIDE else 0.0)


def _by_peeling(A: Any, peels: int) -> float:
    """A row with one entry, as a bound has, limits its part of v. The other rows limit the rest."""
    is_single = np.diff(A.indptr) == 1
    singles = A[is_single]
    sizes = np.zeros(A.shape[1])
    np.maximum.at(sizes, singles.indices, np.abs(singles.data))
    is_peeled = sizes > 0
    others = A[~is_single]
    if not is_peeled.any() or not (rest := least_singular_value(others[:, ~is_peeled], peels - 1)):
        return 0.0
    # If |Av| = 1, the peeled part of v is at most `first` long, and the rest at most `second`.
    first = 1 / float(sizes[is_peeled].min())
    coupling = float(np.linalg.norm(others[:, is_peeled].data))
    second = (1 + coupling * first) / rest
    return 0.5 / (first + second)  # halved for the rounding here


def _by_squaring(A: Any) -> float:
    m, n = A.shape
    terms = m if isinstance(A, np.ndarray) else int(np.diff(sp.csc_array(A).indptr).max())
    size = n if isinstance(A, np.ndarray) else _norm(abs(A).T, abs(A))
    bound = least_eigenvalue(A.T @ A, (terms + 2) * EPS * size) ** 0.5
    if bound or not (isinstance(A, np.ndarray) or n <= DENSE_SIDE):
        return bound
    return _by_orthogonalising(dense(A))


def _by_orthogonalising(A: Array) -> float:
    """AᵀA squares the condition number, but AR⁻¹ is nearly orthonormal."""
    m, n = A.shape
    R = np.asarray(np.linalg.qr(A, "r"))
    if not np.abs(R.diagonal()).min() > n * EPS:
        return 0.0
    inverse = scipy.linalg.solve_triangular(R, np.eye(n))
    Q = A @ inverse
    stretch = float(np.linalg.norm(inverse))
    least = 0.5 - defect(Q.T @ Q, -0.5) - (m + 2) * EPS * float(np.square(Q).sum())
    rounding = (n + 2) * EPS * float(np.linalg.norm(A)) * stretch
    return max(max(least, 0.0) ** 0.5 - rounding, 0.0) / (2 * stretch)


def scaled(M: Any, rows: Array | None, columns: Array | None) -> Matrix:
    """M with its rows and its columns multiplied by factors."""
    if isinstance(M, np.ndarray):
        M = M if rows is None else M * rows[:, None]
        return M if columns is None else M * columns
    M = sp.csr_array(M, copy=True)
    if rows is not None:
        M.data *= np.repeat(rows, np.diff(M.indptr))
    if columns is not None:
        M.data *= columns[M.indices]
    return M


def unit_factors(squares: Array) -> Array:
    """Powers of two, which round nothing, that bring these squared lengths to between ¼ and 1."""
    return np.ldexp(1.0, -((np.frexp(squares)[1] + 1) // 2))


def with_unit_columns(A: Any) -> tuple[Matrix, Array]:
    factors = unit_factors(squared_lengths(A.T))
    return scaled(A, None, factors), factors


def _norm(left: Any, right: Any) -> float:
    """At least the norm of a product of two matrices with no negative entry."""
    ones = np.ones(right.shape[1])
    return float(np.sqrt((left @ (right @ ones)).max() * ((ones @ left) @ right).max()))
