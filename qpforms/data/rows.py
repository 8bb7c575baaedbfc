"""The data as an operator: scores, weighted sums and a few rows at a time."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from qpforms.data.extent import Extent
from qpforms.numerics import precise
from qpforms.numerics.arrays import (
    EPS,
    Array,
    Bound,
    DoubleDouble,
    Index,
    Matrix,
    dense,
    largest,
    length,
    where,
)
from qpforms.numerics.halfspaces import ONE_GROUP, Halfspaces, fill_shortfalls

# Shortfalls from `Rows.shortfalls` have this relative error, beside their absolute one.
SCORE_ACCURACY = 1e-11
# The relative rounding that centring or standardising may have left in the rows' mean.
CENTRING_ERROR = 1e-12
# A dense table, as of one-hot categories, is made sparse from this many columns and entries,
# if at most this share of the entries in about so many rows are not 0.
SPARSE_COLUMNS, SPARSE_ENTRIES, SPARSE_DENSITY, DENSITY_SAMPLE = 100, 100_000, 0.1, 50


class Rows(ABC):
    """n points x_i in a space of d coordinates."""

    n: int
    d: int
    extent: Extent
    explicit = True  # whether vectors are coordinates, and not coefficients of the rows
    is_sparse = False
    entry_error = 0.0  # relative; not zero where the rows themselves had to be rounded

    @abstractmethod
    def scores(self, w: Array) -> Array:
        """<w, x_i> for every row."""

    @abstractmethod
    def shortfalls(self, x: DoubleDouble, halfspaces: Halfspaces, r: Array) -> Bound:
        """Fill in, accurately, how far x = (w, t) misses each halfspace. Return the error."""

    @abstractmethod
    def combine(self, coef: Array) -> Array:
        """Σ coef_i·x_i."""

    @abstractmethod
    def precise_combine(self, coef: Array, index: Index) -> DoubleDouble:
        """Σ coef[k]·x_index[k]."""

    @abstractmethod
    def take(self, index: Index, resurvey: bool = False) -> "Rows":
        """Some of the rows, in the same space and, unless resurveyed, with the same extent."""

    @abstractmethod
    def gram(self, index: Index, signs: Array, out: Array) -> None:
        """Fill the top left of `out` with the inner products among some rows times their signs."""

    def half_squares(self) -> tuple[DoubleDouble, float]:
        """½|x_i|² for every row, or once if all have the same, and a bound on their error."""
        raise TypeError("these rows do not know their lengths")

    def factor(self, index: Index) -> Array:
        """F with FFᵀ equal to the Gram matrix of some rows, with as few columns as may be."""
        gram = np.empty((len(index), len(index)))
        self.gram(index, np.ones(len(index)), gram)
        lower, order, rank, _ = lapack.dpstrf(gram.T, lower=True, overwrite_a=True)
        return np.tril(lower[:, :rank])[np.argsort(order)]

    @property
    def table(self) -> Matrix:
        """The rows' coordinates, not copied; those of `Twice` only once."""
        raise TypeError("these rows have no explicit coordinates")

    def compact(self, index: Index) -> tuple[Matrix, Index]:
        """A copy of some rows, and the columns that it covers; the others are zero."""
        raise TypeError("these rows have no explicit coordinates")

    def block(self, index: Index) -> tuple[Array, Index]:
        """As `compact`, but always dense."""
        X, columns = self.compact(index)
        return dense(X), columns

    @property
    def distinct(self) -> "Rows":
        """The rows, less the second copy that `Twice` adds."""
        return self

    def mirrored(self) -> "Rows":
        """The rows, and then their negatives."""
        raise TypeError("these rows cannot be mirrored")

    def sparsified(self) -> "Rows":
        """The same rows, stored sparse if that is much quicker to work on."""
        return self

    def fresh(self) -> "Rows":
        """The same rows with nothing cached, for another solve or for keeping."""
        return self

    def accurate_scores(self, w: Array, offset: float) -> tuple[Array, Bound]:
        """<w, x_i> + offset for every row, and the error of `shortfalls`."""
        x = precise.widen(np.append(w, offset))
        minus = np.full(self.n, -1.0)
        scores = np.empty(self.n)
        return scores, self.shortfalls(x, Halfspaces(np.zeros(1), minus, minus, ONE_GROUP), scores)

    def score_size(self, w: Array) -> float:
        """At least Σ_j |w_j x_ij| for every row."""
        return float(self.extent.magnitude.dot(np.abs(w)))

    def norm(self, w: Array) -> float:
        return length(w)

    def norm_error(self, w: Array) -> float:
        return (self.d + 4) * EPS * length(w)

    def unsigned_norm(self, w: Array) -> float:
        """The most that |w| could be with its entries' signs changed: the scale of its rounding."""
        return length(w)

    def vanishes(self, w: Array, sizes: Array | None = None) -> bool:
        """Whether an average w of the rows is zero, to within the rounding of such entries."""
        rounding = CENTRING_ERROR + self.n**0.5 * EPS
        sizes = self.extent.magnitude if sizes is None else sizes
        return bool((np.abs(w) <= rounding * sizes).all())


class MatrixRows(Rows):
    """The rows of a C-ordered float64 array or a CSR array."""

    low: Matrix | None = None  # see `SplitRows`

    def __init__(self, X: Matrix, extent: Extent | None = None) -> None:
        self.X = X
        self.is_sparse = not isinstance(X, np.ndarray)
        self.n, self.d = X.shape
        self.extent = extent or Extent.of(X)

    @property
    def table(self) -> Matrix:
        return self.X

    def scores(self, w: Array) -> Array:
        return self.X.dot(w)

    def score_size(self, w: Array) -> float:
        extent = self.extent
        return min(float(extent.magnitude.dot(np.abs(w))), extent.radius * float(w.dot(w)) ** 0.5)

    def shortfalls(self, x: DoubleDouble, halfspaces: Halfspaces, r: Array) -> Bound:
        w = x[0, : self.d]
        size = self.score_size(w) + constant_size(x[0, self.d :], halfspaces.q)
        terms = self.extent.terms + 4  # q, t and the low parts of both
        below = terms * EPS / SCORE_ACCURACY * size  # above this, plain floats are accurate enough
        error = fill_shortfalls(self.X, x, halfspaces, size, terms, below, r)
        if self.entry_error:
            return error + self.entry_error * (abs(self.X) @ np.abs(w))
        return error

    def combine(self, coef: Array) -> Array:
        return coef.dot(self.X) if isinstance(self.X, np.ndarray) else coef @ self.X

    def precise_combine(self, coef: Array, index: Index) -> DoubleDouble:
        return precise.weighted_sum(self.X, coef, index)

    def take(self, index: Index, resurvey: bool = False) -> "MatrixRows":
        return MatrixRows(self._pick(index), None if resurvey else self.extent)

    def compact(self, index: Index) -> tuple[Matrix, Index]:
        X = self._pick(index)
        return (X, np.arange(self.d)) if isinstance(X, np.ndarray) else without_empty_columns(X)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        rows = self.X[index]
        out[: len(index), : len(index)] = dense(rows @ rows.T) * signs * signs[:, None]

    def half_squares(self) -> tuple[DoubleDouble, float]:
        error = (self.extent.terms + 4) * EPS**2 * self.extent.radius**2
        return precise.row_squares(self.X) / 2, error

    def _pick(self, index: Index) -> Any:
        return self.X.take(index, axis=0) if isinstance(self.X, np.ndarray) else self.X[index]

    def sparsified(self) -> "MatrixRows":
        X = self.X
        if not isinstance(X, np.ndarray) or self.d < SPARSE_COLUMNS or X.size < SPARSE_ENTRIES:
            return self
        sample = X[:: 1 + self.n // DENSITY_SAMPLE]
        if np.count_nonzero(sample) > SPARSE_DENSITY * sample.size:
            return self
        places = where(X.ravel() != 0)
        starts = np.searchsorted(places, np.arange(self.n + 1) * self.d)
        index_type = np.int32 if len(places) < 2**31 else np.int64
        parts = X.take(places), (places % self.d).astype(index_type), starts.astype(index_type)
        terms = int(np.diff(starts).max())
        return MatrixRows(scipy.sparse.csr_array(parts, X.shape), replace(self.extent, terms=terms))

    def mirrored(self) -> "MatrixRows":
        stack: Any = np.vstack if isinstance(self.X, np.ndarray) else scipy.sparse.vstack
        return MatrixRows(stack([self.X, -self.X]))


class SplitRows(MatrixRows):
    """Rows that float64 cannot hold: X, plus `low` if that is kept, to within `entry_error`.

    Solvers steer by X alone. Shortfalls and moments, and so the certificate, include `low`.
    """

    def __init__(
        self, X: Matrix, low: Matrix | None, entry_error: float, extent: Extent | None = None
    ) -> None:
        super().__init__(X, extent)
        self.low = low
        self.entry_error = entry_error
        if low is not None:  # products with it are summed in plain floats
            self.entry_error += (self.extent.terms + 4) * EPS**2

    def sparsified(self) -> "MatrixRows":
        return self  # the copy would know nothing of the entries' errors

    def shortfalls(self, x: DoubleDouble, halfspaces: Halfspaces, r: Array) -> Bound:
        error = super().shortfalls(x, halfspaces, r)
        if self.low is None:
            return error
        w = x[0, : self.d]
        r -= halfspaces.sign * (self.low @ w)
        return error + self.entry_error * float(self.extent.magnitude @ np.abs(w))

    def precise_combine(self, coef: Array, index: Index) -> DoubleDouble:
        total = super().precise_combine(coef, index)
        if self.low is None:
            return total
        return precise.add(total, precise.weighted_sum(self.low, coef, index))

    def half_squares(self) -> tuple[DoubleDouble, float]:
        halves, error = super().half_squares()
        if self.low is not None:
            products: Any = self.X * self.low
            halves = precise.add(halves, products.sum(axis=1))
        return halves, error + 2 * self.entry_error * length(self.extent.magnitude) ** 2


class Twice(Rows):
    """The same rows twice over, without a copy."""

    def __init__(self, once: Rows) -> None:
        self.once = once
        self.is_sparse = once.is_sparse
        self.n = 2 * once.n
        self.d = once.d
        self.extent = once.extent
        self.explicit = once.explicit
        self.entry_error = once.entry_error

    @property
    def table(self) -> Matrix:
        return self.once.table

    @property
    def distinct(self) -> Rows:
        return self.once

    def sparsified(self) -> Rows:
        once = self.once.sparsified()
        return self if once is self.once else Twice(once)

    def scores(self, w: Array) -> Array:
        return np.concatenate([self.once.scores(w)] * 2)

    def score_size(self, w: Array) -> float:
        return self.once.score_size(w)

    def shortfalls(self, x: DoubleDouble, halfspaces: Halfspaces, r: Array) -> Bound:
        halves = slice(self.once.n), slice(self.once.n, None)
        first, second = (self.once.shortfalls(x, halfspaces.take(half), r[half]) for half in halves)
        return np.append(first, second) if np.ndim(first) else max(largest(first), largest(second))

    def combine(self, coef: Array) -> Array:
        return self.once.combine(coef[: self.once.n] + coef[self.once.n :])

    def precise_combine(self, coef: Array, index: Index) -> DoubleDouble:
        return self.once.precise_combine(coef, index % self.once.n)

    def take(self, index: Index, resurvey: bool = False) -> Rows:
        return self.once.take(index % self.once.n, resurvey)

    def compact(self, index: Index) -> tuple[Matrix, Index]:
        return self.once.compact(index % self.once.n)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        self.once.gram(index % self.once.n, signs, out)

    def norm(self, w: Array) -> float:
        return self.once.norm(w)

    def norm_error(self, w: Array) -> float:
        return self.once.norm_error(w)

    def unsigned_norm(self, w: Array) -> float:
        return self.once.unsigned_norm(w)


def without_empty_columns(X: Any) -> tuple[Any, Index]:
    """A CSR array on the columns that it uses, sharing its entries, and those columns."""
    used = np.zeros(X.shape[1], dtype=np.bool_)
    used[X.indices] = True
    if used.all():
        return X, np.arange(len(used))
    columns = where(used)
    place = np.empty(len(used), dtype=X.indices.dtype)
    place[columns] = np.arange(len(columns))
    parts = X.data, place.take(X.indices), X.indptr
    return scipy.sparse.csr_array(parts, shape=(X.shape[0], len(columns))), columns


def constant_size(t: Array, q: Array) -> float:
    """At least |t| + |q_i| for any row."""
    if len(q) == 1:  # as nearly always, and quicker than a reduction
        return max(map(abs, t.tolist())) + abs(q.item())
    return float(np.abs(t).max() + np.abs(q).max())
