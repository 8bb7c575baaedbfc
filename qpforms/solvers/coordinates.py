"""Coordinates in which Newton's equations are well conditioned, and their matrix."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import blas, lapack

from qpforms.core.arrays import Array, Index, Matrix, dense, frozen, join, where
from qpforms.core.form import Form
from qpforms.core.jit import jit
from qpforms.core.loops import Stored, stored
from qpforms.core.rows import without_empty_columns

# Below this share of nonzero entries a sparse loop forms AᵀDA faster than BLAS.
SPARSE = 0.15


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Coordinates y for steps in x = (w, t), in which the rows' common shift is taken out.

    A step y changes the margins by Ay, where A is (sign·X, a) less its pivot column times `shear`.
    So a column with a large mean for its span is subtracted from all the others. Where an
    offset absorbs shifts that column is the offset's, and this is plain centring. Scaling is
    not needed, as Cholesky's method is indifferent to it.
    """

    X: Matrix  # on the columns that the rows use
    sign: Array
    a: Array
    H: Array  # the curvature of |w|²/(2κ)
    columns: Index  # the entries of x that y moves
    shear: Array
    pivot: int = -1  # −1 if there is no shift

    @classmethod
    def of(cls, form: Form) -> "Coordinates":
        X, columns = _used_columns(form)
        extent, d = form.rows.extent, len(columns)
        size, pivot = d + form.has_offset, -1
        H, shear = np.zeros((size, size)), np.zeros(size)
        H.ravel()[: d * (size + 1) : size + 1] = 1 / form.kappa
        if extent.is_shifted:
            centre, span = extent.centre[columns], extent.span[columns]
            if form.offset_absorbs_shifts:
                shear[:d], pivot = centre, d
            elif centre.any():
                flatness = np.abs(centre) / (span + 1e-16 * np.abs(centre) + 1e-300)
                pivot = int(np.argmax(np.abs(centre) * (flatness >= flatness.max() / 100)))
                shear[:d] = centre / centre[pivot]
                row = -shear
                row[pivot], shear[pivot], H[pivot, pivot] = 1.0, 0.0, 0.0
                H += row[:, None] * row / form.kappa
        if form.has_offset:
            columns = np.concatenate([columns, [form.rows.d]])
        return cls(X, form.sign, form.a, H, columns, shear, pivot)

    @cached_property
    def rows(self) -> Stored:
        return stored(self.X)

    @cached_property
    def stays_sparse(self) -> bool:
        X = self.X
        return (
            self.pivot < 0 and not isinstance(X, np.ndarray) and X.nnz < SPARSE * math.prod(X.shape)
        )

    def block(self, index: Index, roots: Array) -> Array:
        """Some rows of A, each times a factor."""
        A = np.empty((len(index), len(self.H)))
        X, at = self.rows, index
        if not isinstance(X, np.ndarray):
            X, at = frozen(dense(self.X[index % self.X.shape[0]])), np.arange(len(index))
        _fill(X, at, self.sign, self.a, index, roots, self.pivot, self.shear, A)
        return A

    def whole(self) -> Matrix:
        """A."""
        n, X = len(self.sign), self.X
        if not self.stays_sparse:
            return self.block(np.arange(n), np.ones(n))
        X: Any = X if X.shape[0] == n else X[np.arange(n) % X.shape[0]]
        data, columns = X.data * np.repeat(self.sign, np.diff(X.indptr)), X.indices
        starts, ends = X.indptr, X.indptr[1:]
        if len(self.H) > X.shape[1]:
            data, columns = np.insert(data, ends, self.a), np.insert(columns, ends, X.shape[1])
            starts = starts + np.arange(n + 1, dtype=starts.dtype)
        return scipy.sparse.csr_array((data, columns, starts), shape=(n, len(self.H)))

    def matrix(self, index: Index, roots: Array) -> Array:
        """H + AᵀDA, at least in its upper triangle. √D is `roots` on some rows, and 0 elsewhere."""
        if self.stays_sparse:
            matrix = self.H.copy()
            _add_outer_products(self.rows, self.sign, self.a, self.X.shape[1], index, roots, matrix)
            return matrix
        scaled = self.block(index, roots)
        matrix = scaled.T.dot(scaled)
        matrix += self.H
        return matrix

    def gradient(self, in_x: Array) -> Array:
        """A gradient with respect to x, as one with respect to y."""
        return self.sheared(in_x[self.columns])

    def sheared(self, part: Array) -> Array:
        """As `gradient`, for a gradient on `columns` of x."""
        return part if self.pivot < 0 else part - self.shear * part[self.pivot]

    def unsheared(self, y: Array) -> Array:
        """The step on `columns` of x."""
        if self.pivot < 0:
            return y
        step = y.copy()
        step[self.pivot] -= self.shear @ y
        return step

    def step(self, y: Array, gradient: Array, kappa: float) -> Array:
        """The step in x. Entries that no row touches go straight to their minimum."""
        step = -kappa * gradient
        step[self.columns] = self.unsheared(y)
        return step


def cholesky(matrix: Array) -> Array:
    """The lower factor of an upper triangle, with the diagonal raised as rounding requires."""
    for boost in (0.0, 1e-14, 1e-11, 1e-8, 1e-4):
        raised = matrix + np.diag(boost * matrix.diagonal() + 1e-300) if boost else matrix
        if (factor := lower_factor(raised.T)) is not None:
            return factor
    return np.full_like(matrix, np.nan)


def lower_factor(matrix: Array) -> Array | None:
    """Cholesky's factor in Fortran order, or None if the matrix is not positive definite."""
    # SciPy's call is the cheaper. But it has its own BLAS, whose threads fight NumPy's once a
    # matrix is large enough to wake them.
    if len(matrix) <= 64:
        factor, failed = lapack.dpotrf(matrix, 1)
        return None if failed else factor
    try:
        return np.linalg.cholesky(matrix.T, upper=True).T.astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None


def back_substitute(factor: Array, rhs: Array) -> Array:
    if len(rhs) <= 64:
        return lapack.dpotrs(factor, rhs, 1)[0]
    return blas.dtrsv(factor, blas.dtrsv(factor, rhs, lower=1), lower=1, trans=1)


def gradient(form: Form, x: Array, moment: Array) -> Array:
    """The gradient in x of the Lagrangian over κ, given the multipliers' moment."""
    return join(x[:-1] / form.kappa, 0.0) - moment


def _used_columns(form: Form) -> tuple[Matrix, Index]:
    X = form.rows.table
    if not isinstance(X, np.ndarray):
        return without_empty_columns(X)
    used = where(form.rows.extent.magnitude > 0)
    if len(used) > 0.9 * X.shape[1] or X.shape[1] < 100:  # a copy would not pay
        return X, np.arange(X.shape[1])
    return X.take(used, axis=1), used


@jit
def _fill(
    X: Array,
    at: Index,
    sign: Array,
    a: Array,
    index: Index,
    roots: Array,
    pivot: int,
    shear: Array,
    A: Array,
) -> None:
    d = X.shape[1]
    for k in range(len(index)):
        i, row = index[k], at[k] if at[k] < len(X) else at[k] - len(X)
        root, flip = roots[k], sign[i]
        base = flip * X[row, pivot] if 0 <= pivot < d else a[i]
        for j in range(d):
            A[k, j] = root * (flip * X[row, j] - base * shear[j])
        if A.shape[1] > d:
            A[k, d] = root * a[i]


@jit
def _add_outer_products(
    X: Stored, sign: Array, a: Array, d: int, index: Index, roots: Array, upper: Array
) -> None:
    data, columns, starts = X
    for k in range(len(index)):
        i, weight = index[k], roots[k] * roots[k]
        row = i % (len(starts) - 1)
        for p in range(starts[row], starts[row + 1]):
            j, value = columns[p], weight * data[p]
            for other in range(p, starts[row + 1]):
                upper[j, columns[other]] += value * data[other]
            if len(upper) > d:
                upper[j, d] += value * sign[i] * a[i]
        if len(upper) > d:
            upper[d, d] += weight
