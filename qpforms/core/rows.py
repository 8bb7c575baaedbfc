"""The data as an operator: scores, weighted sums and a few rows at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from qpforms.core import precise, threads
from qpforms.core.arrays import EPS, Array, Index, Matrix, dense, frozen, join, length, where
from qpforms.core.jit import jit_reordered, larger, smaller
from qpforms.core.loops import Stored, row, stored

# Shortfalls from `Rows.shortfalls` have this relative error, beside their absolute one.
SCORE_ACCURACY = 1e-11


@dataclass(frozen=True, eq=False)
class Extent:
    """A box and a ball that hold every row. The radius is not finite if an entry is not."""

    low: Array
    high: Array
    radius: float
    terms: int  # the most nonzero entries that a row can have

    @cached_property
    def magnitude(self) -> Array:
        return np.maximum(-self.low, self.high)

    @cached_property
    def span(self) -> Array:
        return self.high - self.low

    @cached_property
    def centre(self) -> Array:
        return (self.low + self.high) / 2

    @cached_property
    def is_shifted(self) -> bool:
        """Whether some column lies far from zero for its span."""
        return bool(np.count_nonzero(self.magnitude > 10 * self.span))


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
    def shortfalls(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Any:
        """Fill r_i = q − sign_i·<w, x_i> − a_i t, accurately.

        x = (w, t) is a pair. Returns the absolute error: one bound, or one for each row.
        """

    @abstractmethod
    def combine(self, coef: Array) -> Array:
        """Σ coef_i·x_i."""

    @abstractmethod
    def precise_combine(self, coef: Array, index: Index) -> Array:
        """Σ coef[k]·x_index[k], as a pair."""

    @abstractmethod
    def take(self, index: Index, resurvey: bool = False) -> "Rows":
        """Some of the rows, in the same space and, unless resurveyed, with the same extent."""

    @abstractmethod
    def gram(self, index: Index, signs: Array, out: Array) -> None:
        """Fill the top left of `out` with the inner products among some rows times their signs."""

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

    def mirrored(self) -> "Rows":
        """The rows, and then their negatives."""
        raise TypeError("these rows cannot be mirrored")

    def fresh(self) -> "Rows":
        """The same rows with nothing cached, for another solve or for keeping."""
        return self

    def accurate_scores(self, w: Array, offset: float) -> tuple[Array, Any]:
        """<w, x_i> + offset for every row, and the error of `shortfalls`."""
        scores, minus = np.empty(self.n), np.full(self.n, -1.0)
        return scores, self.shortfalls(precise.as_pair(join(w, offset)), 0.0, minus, minus, scores)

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

    def vanishes(self, w: Array) -> bool:
        """Whether an average w of the rows is zero, to within their rounding."""
        return bool((np.abs(w) <= (1e-12 + self.n**0.5 * EPS) * self.extent.magnitude).all())


class MatrixRows(Rows):
    """The rows of a C-ordered float64 array or a CSR array."""

    low: Matrix | None = None  # see `SplitRows`

    def __init__(self, X: Matrix, extent: Extent | None = None) -> None:
        self.X, self.is_sparse = X, not isinstance(X, np.ndarray)
        self.n, self.d = X.shape
        self.extent = extent or _survey(X)

    @property
    def table(self) -> Matrix:
        return self.X

    def scores(self, w: Array) -> Array:
        return self.X.dot(w)

    def score_size(self, w: Array) -> float:
        return min(super().score_size(w), self.extent.radius * length(w))

    def shortfalls(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Any:
        size, terms = self.score_size(x[0, :-1]) + abs(x[0, -1]) + q, self.extent.terms + 4
        below = terms * EPS / SCORE_ACCURACY * size
        error = precise.shortfalls(self.X, x, q, sign, a, size, terms, below, r)
        if self.entry_error:
            error += self.entry_error * (abs(self.X) @ np.abs(x[0, :-1]))
        return error

    def combine(self, coef: Array) -> Array:
        return coef.dot(self.X) if isinstance(self.X, np.ndarray) else coef @ self.X

    def precise_combine(self, coef: Array, index: Index) -> Array:
        return precise.weighted_sum(self.X, coef, index)

    def take(self, index: Index, resurvey: bool = False) -> "MatrixRows":
        return MatrixRows(self._pick(index), None if resurvey else self.extent)

    def compact(self, index: Index) -> tuple[Matrix, Index]:
        X = self._pick(index)
        return (X, np.arange(self.d)) if isinstance(X, np.ndarray) else without_empty_columns(X)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        rows = self.X[index]
        out[: len(index), : len(index)] = dense(rows @ rows.T) * signs * signs[:, None]

    def _pick(self, index: Index) -> Any:
        return self.X.take(index, axis=0) if isinstance(self.X, np.ndarray) else self.X[index]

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

    def shortfalls(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Any:
        error, w = super().shortfalls(x, q, sign, a, r), x[0, :-1]
        if self.low is None:
            return error
        r -= sign * (self.low @ w)
        return error + self.entry_error * float(self.extent.magnitude @ np.abs(w))

    def precise_combine(self, coef: Array, index: Index) -> Array:
        total = super().precise_combine(coef, index)
        if self.low is None:
            return total
        return precise.add(total, precise.weighted_sum(self.low, coef, index))


class Twice(Rows):
    """The same rows twice over, without a copy."""

    def __init__(self, once: Rows) -> None:
        self.once, self.is_sparse = once, once.is_sparse
        self.n, self.d, self.extent = 2 * once.n, once.d, once.extent
        self.explicit, self.entry_error = once.explicit, once.entry_error

    @property
    def table(self) -> Matrix:
        return self.once.table

    def scores(self, w: Array) -> Array:
        return np.concatenate([self.once.scores(w)] * 2)

    def score_size(self, w: Array) -> float:
        return self.once.score_size(w)

    def shortfalls(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Any:
        halves = slice(self.once.n), slice(self.once.n, None)
        first, second = (self.once.shortfalls(x, q, sign[k], a[k], r[k]) for k in halves)
        return np.append(first, second) if np.ndim(first) else first

    def combine(self, coef: Array) -> Array:
        return self.once.combine(coef[: self.once.n] + coef[self.once.n :])

    def precise_combine(self, coef: Array, index: Index) -> Array:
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
    columns, place = where(used), np.empty(len(used), dtype=X.indices.dtype)
    place[columns] = np.arange(len(columns))
    parts = X.data, place.take(X.indices), X.indptr
    return scipy.sparse.csr_array(parts, shape=(X.shape[0], len(columns))), columns


def _survey(X: Matrix) -> Extent:
    n, d = X.shape
    if isinstance(X, np.ndarray):
        (low, high, largest_square), *others = threads.split(
            partial(_survey_part, X), n, X.size / 4
        )
        for least, most, square in others:
            low, high = np.minimum(low, least), np.maximum(high, most)
            largest_square = float(np.maximum(largest_square, square))  # which keeps a NaN
        terms = d
    else:
        low, high, counts = np.zeros(d), np.zeros(d), np.zeros(d, dtype=np.intp)
        largest_square = _survey_sparse(stored(X), n, low, high, counts)
        used = X.indices[: X.indptr[1]]
        if len(full := used[counts[used] == n]):  # the only columns whose range may leave out 0
            block = X[:, full].toarray()
            low[full], high[full] = block.min(axis=0), block.max(axis=0)
        terms = int(np.diff(X.indptr).max())
    return Extent(low, high, largest_square**0.5 * (1 + terms * EPS), terms)


def _survey_part(X: Array, part: slice) -> tuple[Array, Array, float]:
    low, high = X[part.start].copy(), X[part.start].copy()
    return low, high, _survey_dense(frozen(X[part]), low, high)


@jit_reordered
def _survey_sparse(X: Stored, n: int, low: Array, high: Array, counts: Index) -> float:
    largest = total = 0.0
    for i in range(n):
        (entries, columns), square = row(X, i), 0.0
        for p in range(len(entries)):
            value, j = entries[p], columns[p]
            square += value * value
            low[j], high[j] = smaller(low[j], value), larger(high[j], value)
            counts[j] += 1
        largest, total = larger(largest, square), total + square
    return largest if total < np.inf else total


@jit_reordered
def _survey_dense(X: Array, low: Array, high: Array) -> float:
    last, largest, total = len(X) - 1, 0.0, 0.0
    for i in range(0, len(X), 4):  # four rows at a time share the traffic to low and high
        i1, i2, i3 = i + (i + 1 <= last), i + 2 * (i + 2 <= last), i + 3 * (i + 3 <= last)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(low)):
            x0, x1, x2, x3 = X[i, j], X[i1, j], X[i2, j], X[i3, j]
            s0, s1, s2, s3 = s0 + x0 * x0, s1 + x1 * x1, s2 + x2 * x2, s3 + x3 * x3
            least, most = (
                smaller(smaller(x0, x1), smaller(x2, x3)),
                larger(larger(x0, x1), larger(x2, x3)),
            )
            low[j], high[j] = smaller(low[j], least), larger(high[j], most)
        total += s0 + s1 + s2 + s3
        largest = larger(largest, larger(larger(s0, s1), larger(s2, s3)))
    return largest if total < np.inf else total
