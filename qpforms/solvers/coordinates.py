"""Some rows as a well-conditioned matrix for Newton's method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import blas, lapack

from qpforms.core.arrays import Array, Index, Matrix, join
from qpforms.core.form import Form
from qpforms.core.jit import jit

# Below this share of nonzero entries a sparse loop forms AᵀDA faster than BLAS.
SPARSE = 0.12


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Coordinates y for steps in x = (w, t), in which the rows' common shift is taken out.

    A column with a large mean for its span is subtracted from all the others. Where an
    offset absorbs shifts that column is the offset's, and this is plain centring. Scaling is
    not needed, as Cholesky's method is indifferent to it.
    """

    A: Matrix  # a step y changes the margins by A @ y
    H: Array  # and the curvature of |w|²/(2κ) is H
    columns: Index  # the entries of x that the rows touch
    pivot: int
    shear: Array

    @classmethod
    def of(cls, form: Form, index: Index) -> "Coordinates":
        X, columns = form.rows.compact(index)
        sign, extent, size = form.sign[index], form.rows.extent, len(columns) + form.has_offset
        curvature, shear, pivot = np.zeros(size), np.zeros(size), size - 1
        curvature[: len(columns)] = 1 / form.kappa
        centre, span = extent.centre[columns], extent.span[columns]
        shifted = bool((np.abs(centre) > 10 * span).any())
        if shifted and form.offset_absorbs_shifts:
            shear[:-1] = centre
        elif shifted:
            flatness = np.abs(centre) / (span + 1e-16 * np.abs(centre) + 1e-300)
            pivot = int(np.argmax(np.abs(centre) * (flatness >= flatness.max() / 100)))
            shear[: len(centre)] = centre / centre[pivot]
            shear[pivot] = 0.0

        H = np.diag(curvature)
        if shifted and curvature[pivot]:
            row = -shear
            row[pivot], H[pivot, pivot] = 1.0, 0.0
            H += curvature[pivot] * row[:, None] * row
        if form.has_offset:
            columns = np.concatenate([columns, [form.rows.d]])

        if not isinstance(X, np.ndarray):
            if not shifted and X.nnz < SPARSE * X.shape[0] * X.shape[1]:
                return cls(_sparse_matrix(form, index, X), H, columns, pivot, shear)
            X = X.toarray()
        A = np.empty((len(index), size))
        _shear(X, form.a[index], sign, pivot, shear, A)
        return cls(A, H, columns, pivot, shear)

    def gradient(self, in_x: Array) -> Array:
        """A gradient with respect to x, as one with respect to y."""
        part = in_x[self.columns]
        return part - self.shear * part[self.pivot] if len(part) else part

    def step(self, y: Array, gradient: Array, kappa: float) -> Array:
        """The step in x. Entries that no row touches go straight to their minimum."""
        step = -kappa * gradient
        step[self.columns] = y
        if len(y):
            step[self.columns[self.pivot]] -= self.shear @ y
        return step


def cholesky(H: Array, A: Matrix, root_weights: Array) -> Array:
    """The factor of H + AᵀDA, with its diagonal raised as far as rounding requires."""
    if isinstance(A, np.ndarray):
        scaled = np.empty_like(A)
        _scale_rows(A, root_weights, scaled)
        matrix = scaled.T @ scaled
        matrix += H
    else:
        matrix = H.copy().T
        _add_outer_products(A.data, A.indices, A.indptr, root_weights, matrix.T)
    for boost in (0.0, 1e-14, 1e-11, 1e-8, 1e-4):
        raised = matrix + np.diag(boost * matrix.diagonal() + 1e-300) if boost else matrix
        if (factor := lower_factor(raised)) is not None:
            return factor
    return np.full_like(matrix, np.nan)


def lower_factor(matrix: Array) -> Array | None:
    """Cholesky's factor in the lower triangle, or None if the matrix is not positive definite."""
    # SciPy's call is the cheaper. But it has its own BLAS, whose threads fight NumPy's once a
    # matrix is large enough to wake them.
    if len(matrix) <= 64:
        factor, failed = lapack.dpotrf(matrix, 1, 0)
        return None if failed else factor
    try:
        return np.linalg.cholesky(matrix.T, upper=True).T.astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None


def back_substitute(factor: Array, rhs: Array) -> Array:
    return blas.dtrsv(factor, blas.dtrsv(factor, rhs, lower=1), lower=1, trans=1)


def gradient(form: Form, x: Array, moment: Array) -> Array:
    """The gradient in x of the Lagrangian over κ, given the multipliers' moment."""
    return join(x[:-1] / form.kappa, 0.0) - moment


def _sparse_matrix(form: Form, index: Index, X: Any) -> Any:
    X.data *= np.repeat(form.sign[index], np.diff(X.indptr))
    if not form.has_offset:
        return X
    ends = X.indptr[1:]
    entries = np.insert(X.data, ends, form.a[index]), np.insert(X.indices, ends, X.shape[1])
    starts = X.indptr + np.arange(len(X.indptr), dtype=X.indptr.dtype)
    return scipy.sparse.csr_array((*entries, starts), shape=(X.shape[0], X.shape[1] + 1))


@jit
def _shear(X: Array, a: Array, sign: Array, pivot: int, shear: Array, A: Array) -> None:
    """A = (sign·X, a), less its pivot column times `shear`."""
    d = X.shape[1]
    for i in range(len(A)):
        base = sign[i] * X[i, pivot] if 0 <= pivot < d else a[i]
        for j in range(d):
            A[i, j] = sign[i] * X[i, j] - base * shear[j]
        if A.shape[1] > d:
            A[i, d] = a[i]


@jit
def _scale_rows(A: Array, factors: Array, out: Array) -> None:
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            out[i, j] = factors[i] * A[i, j]


@jit
def _add_outer_products(
    data: Array, columns: Index, starts: Index, roots: Array, out: Array
) -> None:
    for i in range(len(roots)):
        for p in range(starts[i], starts[i + 1]):
            target, value = out[columns[p]], roots[i] ** 2 * data[p]
            for k in range(p, starts[i + 1]):
                target[np.uint64(columns[k])] += value * data[k]
