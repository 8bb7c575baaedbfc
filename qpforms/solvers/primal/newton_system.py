"""Coordinates in which Newton's equations are well conditioned, and their matrix."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.data.rows import without_empty_columns
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, TINY, Array, Index, Matrix, dense, frozen, where
from qpforms.numerics.caching import cached_property
from qpforms.numerics.halfspaces import Halfspaces
from qpforms.numerics.jit import jit
from qpforms.numerics.row_loops import Stored, entry_of, stored

# Below this share of nonzero entries a sparse loop forms AᵀDA faster than BLAS.
SPARSE = 0.15
# A dense table is copied without its empty columns if it has this many, and under this share used.
MANY_COLUMNS, MOSTLY_USED = 100, 0.9
# A column may carry the shift if it is at least this share as nearly constant as any.
FLAT_ENOUGH = 0.01


@dataclass(frozen=True, eq=False)
class NewtonSystem:
    """Coordinates y for steps in x = (w, t), in which the rows' common shift is taken out.

    A step y changes the margins by Ay, where A is (sign·X, the offsets' columns) less the
    *carrier* of the shift times `shear`. Where the offsets absorb shifts they carry it, and this
    is plain centring. Otherwise a column with a large mean for its span does, and is subtracted
    from all the others. Scaling is not needed, as Cholesky's method is indifferent to it.
    """

    X: Matrix  # on the columns that the rows use
    halfspaces: Halfspaces
    curvature: Array  # of |w|²/(2κ), on `columns` of x
    columns: Index  # the entries of x that y moves
    shear: Array
    carrier: slice | None = None  # of y's entries; None if there is no shift

    @classmethod
    def of(cls, form: Form) -> "NewtonSystem":
        X, columns = _used_columns(form)
        extent = form.rows.extent
        d = len(columns)
        size = d + (form.groups if form.has_offset else 0)
        curvature = np.zeros(size)
        curvature[:d] = 1 / form.kappa
        shear = np.zeros(size)
        carrier = None
        if extent.is_shifted:
            centre = extent.centre[columns]
            if _is_sparse(X):  # shifting any but its full columns would fill it
                centre = centre * ((extent.low > 0) | (extent.high < 0))[columns]
            if form.offset_absorbs_shifts:
                shear[:d] = centre
                carrier = slice(d, size)
            elif centre.any():
                pivot = _flattest(centre, extent.span[columns])
                shear[:d] = centre / centre[pivot]
                shear[pivot] = 0.0
                carrier = slice(pivot, pivot + 1)
        columns = np.concatenate([columns, np.arange(form.d, form.d + size - d)])
        return cls(X, form.halfspaces, curvature, columns, shear, carrier)

    @cached_property
    def rows(self) -> Stored:
        return stored(self.X)

    @cached_property
    def stays_sparse(self) -> bool:
        return _is_sparse(self.X)

    @cached_property
    def pivot(self) -> int | None:
        """The column of X that carries the shift, if one does."""
        is_column = self.carrier is not None and self.carrier.start < self.X.shape[1]
        return self.carrier.start if self.carrier and is_column else None

    @cached_property
    def H(self) -> Array:
        """The curvature of |w|²/(2κ) in y."""
        size = len(self.columns)
        H = np.zeros((size, size))
        self.add_curvature(H, np.arange(size))
        return H

    def add_curvature(self, block: Array, among: Index) -> None:
        """Add H on some entries of y to a matrix."""
        diagonal = self.curvature[among]
        if self.pivot is not None:
            is_pivot = among == self.pivot
            diagonal[is_pivot] = 0.0
            pivot_entry = is_pivot - self.shear[among]  # of w, as a function of y
            block += pivot_entry[:, None] * (pivot_entry * self.curvature[self.pivot])
        block.ravel()[:: len(among) + 1] += diagonal

    def curved(self, y: Array) -> Array:
        """Hy."""
        if self.pivot is None:
            return self.curvature * y
        return self.sheared(self.curvature * self.unsheared(y))

    @cached_property
    def _sparse_sheared(self) -> Any:
        """Sparse X without its shift."""
        X: Any = self.X
        if self.carrier is None:
            return X
        shifts = self.shear[X.indices]
        if self.pivot is not None:
            shifts *= np.repeat(X.data[X.indices == self.pivot], np.diff(X.indptr))
        return scipy.sparse.csr_array((X.data - shifts, X.indices, X.indptr), shape=X.shape)

    def block(self, index: Index, roots: Array) -> Array:
        """Some rows of A, each times a factor."""
        A = np.empty((len(index), len(self.columns)))
        X = self.rows
        at = index
        if not isinstance(X, np.ndarray):
            X = frozen(dense(self.X[index % self.X.shape[0]]))
            at = np.arange(len(index))
        _, sign, a, group = self.halfspaces
        pivot = -1 if self.carrier is None else self.carrier.start
        _fill(X, at, sign, a, group, index, roots, pivot, self.shear, A)
        return A

    def whole(self) -> Matrix:
        """A."""
        _, sign, a, group = self.halfspaces
        n = len(sign)
        if not self.stays_sparse:
            return self.block(np.arange(n), np.ones(n))
        X = self._sparse_sheared
        if X.shape[0] < n:
            X = X[np.arange(n) % X.shape[0]]
        data = X.data * np.repeat(sign, np.diff(X.indptr))
        columns, starts = X.indices, X.indptr
        if len(self.columns) > X.shape[1]:
            data = np.insert(data, starts[1:], a)
            columns = np.insert(columns, starts[1:], X.shape[1] + group.astype(columns.dtype))
            starts = starts + np.arange(n + 1, dtype=starts.dtype)
        return scipy.sparse.csr_array((data, columns, starts), shape=(n, len(self.columns)))

    def matrix(self, index: Index, roots: Array) -> Array:
        """H + AᵀDA, at least in its upper triangle. √D is `roots` on some rows, and 0 elsewhere."""
        if self.stays_sparse:
            matrix = self.H.copy()
            _, sign, a, group = self.halfspaces
            rows = stored(self._sparse_sheared)
            _add_outer_products(rows, sign, a, group, self.X.shape[1], index, roots, matrix)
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
        return part if self.carrier is None else part - self.shear * part[self.carrier].sum()

    def unsheared(self, y: Array) -> Array:
        """The step on `columns` of x."""
        if self.carrier is None:
            return y
        step = y.copy()
        step[self.carrier] -= self.shear @ y
        return step

    def step(self, y: Array, gradient: Array, kappa: float) -> Array:
        """The step in x. Entries that no row touches go straight to their minimum."""
        step = -kappa * gradient
        step[self.columns] = self.unsheared(y)
        return step


def lagrangian_gradient(form: Form, x: Array, moment: Array) -> Array:
    """The gradient in x of the Lagrangian over κ, given the multipliers' moment."""
    return form.point(x[: form.d] / form.kappa) - moment


def _is_sparse(X: Matrix) -> bool:
    return not isinstance(X, np.ndarray) and X.nnz < SPARSE * math.prod(X.shape)


def _flattest(centre: Array, span: Array) -> int:
    """The largest of the columns that are most nearly constant."""
    size = np.abs(centre)
    flatness = size / (span + EPS / 2 * size + TINY)
    return int(np.argmax(size * (flatness >= FLAT_ENOUGH * flatness.max())))


def _used_columns(form: Form) -> tuple[Matrix, Index]:
    X = form.rows.table
    if not isinstance(X, np.ndarray):
        return without_empty_columns(X)
    used = where(form.rows.extent.magnitude > 0)
    if X.shape[1] < MANY_COLUMNS or len(used) > MOSTLY_USED * X.shape[1]:
        return X, np.arange(X.shape[1])
    return X.take(used, axis=1), used


@jit
def _fill(
    X: Array,
    at: Index,
    sign: Array,
    a: Array,
    group: NDArray[np.uint8],
    index: Index,
    roots: Array,
    pivot: int,
    shear: Array,
    A: Array,
) -> None:
    d = X.shape[1]
    for k in range(len(index)):
        i = index[k]
        row = at[k] if at[k] < len(X) else at[k] - len(X)
        root, flip = roots[k], sign[i]
        carried = flip * X[row, pivot] if 0 <= pivot < d else a[i]
        for j in range(d):
            A[k, j] = root * (flip * X[row, j] - carried * shear[j])
        for j in range(d, A.shape[1]):
            A[k, j] = root * a[i] if j - d == entry_of(group, i) else 0.0


@jit
def _add_outer_products(
    X: Stored,
    sign: Array,
    a: Array,
    group: NDArray[np.uint8],
    d: int,
    index: Index,
    roots: Array,
    upper: Array,
) -> None:
    data, columns, starts = X
    has_offset = len(upper) > d
    for k in range(len(index)):
        i = index[k]
        weight = roots[k] * roots[k]
        row = i % (len(starts) - 1)
        offset = d + np.intp(entry_of(group, i))
        for p in range(starts[row], starts[row + 1]):
            j = columns[p]
            value = weight * data[p]
            for other in range(p, starts[row + 1]):
                upper[j, columns[other]] += value * data[other]
            if has_offset:
                upper[j, offset] += value * sign[i] * a[i]
        if has_offset:
            upper[offset, offset] += weight
