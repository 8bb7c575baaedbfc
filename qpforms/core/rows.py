"""The data as an operator: scores, weighted sums and a few rows at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index, Matrix, dense, frozen, length, squared_lengths
from qpforms.core.jit import jit_reordered

# Scores from `Rows.accurate_scores` have this relative error, beside their absolute one.
SCORE_ACCURACY = 1e-11


@dataclass(frozen=True, eq=False)
class Extent:
    """A box and a ball that hold every row. The radius is not finite if an entry is not."""

    low: Array
    high: Array
    radius: float

    @cached_property
    def magnitude(self) -> Array:
        return np.maximum(-self.low, self.high)

    @cached_property
    def span(self) -> Array:
        return self.high - self.low

    @cached_property
    def centre(self) -> Array:
        return (self.low + self.high) / 2


class Rows(ABC):
    """n points x_i in a space of d coordinates."""

    n: int
    d: int
    extent: Extent
    explicit = True  # whether vectors are coordinates, and not coefficients of the rows
    entry_error = 0.0  # relative; not zero where the rows themselves had to be rounded

    @abstractmethod
    def scores(self, w: Array) -> Array:
        """<w, x_i> for every row."""

    @abstractmethod
    def accurate_scores(self, w: Array, offsets: Array) -> tuple[Array, Any]:
        """<w, x_i> + Σ_k offsets[i, k] for a pair w, and their absolute error: one bound, or n."""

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

    def block(self, index: Index) -> tuple[Array, Index]:
        """A dense copy of some rows, and the columns that it covers; the others are zero."""
        raise TypeError("these rows have no explicit coordinates")

    def mirrored(self) -> "Rows":
        """The rows, and then their negatives."""
        raise TypeError("these rows cannot be mirrored")

    def fresh(self) -> "Rows":
        """The same rows with nothing cached, for another solve or for keeping."""
        return self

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

    def __init__(self, X: Matrix, extent: Extent | None = None) -> None:
        self.X = X
        self.n, self.d = X.shape
        self.extent = extent or _survey(X)

    def scores(self, w: Array) -> Array:
        return self.X @ w

    def accurate_scores(self, w: Array, offsets: Array) -> tuple[Array, Any]:
        size = float(self.extent.magnitude @ np.abs(w[0])) + 3 * float(np.abs(offsets).max())
        scores = self.X @ w[0] + offsets @ np.ones(offsets.shape[1])
        cancelled = np.flatnonzero(np.abs(scores) < (self.d + 5) * EPS / SCORE_ACCURACY * size)
        scores[cancelled] = precise.dot_rows(self.X, cancelled, w, offsets[cancelled])
        error = precise.error_factor(2 * self.d + 3) * size
        if self.entry_error:
            error += self.entry_error * (abs(self.X) @ np.abs(w[0]))
        return scores, error

    def combine(self, coef: Array) -> Array:
        return coef @ self.X

    def precise_combine(self, coef: Array, index: Index) -> Array:
        return precise.weighted_sum(self.X, coef, index)

    def take(self, index: Index, resurvey: bool = False) -> "MatrixRows":
        return MatrixRows(self.X[index], None if resurvey else self.extent)

    def block(self, index: Index) -> tuple[Array, Index]:
        if isinstance(self.X, np.ndarray):
            return self.X.take(index, axis=0), np.arange(self.d)
        rows = self.X[index]
        columns = np.unique(rows.indices).astype(np.intp)
        return rows[:, columns].toarray(), columns

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        rows = self.X[index]
        out[: len(index), : len(index)] = dense(rows @ rows.T) * signs * signs[:, None]

    def mirrored(self) -> "MatrixRows":
        stack: Any = np.vstack if isinstance(self.X, np.ndarray) else scipy.sparse.vstack
        return MatrixRows(stack([self.X, -self.X]))


class Twice(Rows):
    """The same rows twice over, without a copy."""

    def __init__(self, once: Rows) -> None:
        self.once = once
        self.n, self.d, self.extent = 2 * once.n, once.d, once.extent
        self.explicit, self.entry_error = once.explicit, once.entry_error

    def scores(self, w: Array) -> Array:
        return np.tile(self.once.scores(w), 2)

    def accurate_scores(self, w: Array, offsets: Array) -> tuple[Array, Any]:
        first, first_error = self.once.accurate_scores(w, offsets[: self.once.n])
        second, second_error = self.once.accurate_scores(w, offsets[self.once.n :])
        join = np.append if np.ndim(first_error) else max
        return np.concatenate([first, second]), join(first_error, second_error)

    def combine(self, coef: Array) -> Array:
        return self.once.combine(coef[: self.once.n] + coef[self.once.n :])

    def precise_combine(self, coef: Array, index: Index) -> Array:
        return self.once.precise_combine(coef, index % self.once.n)

    def take(self, index: Index, resurvey: bool = False) -> Rows:
        return self.once.take(index % self.once.n, resurvey)

    def block(self, index: Index) -> tuple[Array, Index]:
        return self.once.block(index % self.once.n)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        self.once.gram(index % self.once.n, signs, out)

    def norm(self, w: Array) -> float:
        return self.once.norm(w)

    def norm_error(self, w: Array) -> float:
        return self.once.norm_error(w)

    def unsigned_norm(self, w: Array) -> float:
        return self.once.unsigned_norm(w)


def _survey(X: Matrix) -> Extent:
    if isinstance(X, np.ndarray):
        low, high = X[0].copy(), X[0].copy()
        largest_square = _survey_dense(frozen(X), low, high)
    else:
        low, high = np.zeros(X.shape[1]), np.zeros(X.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            np.minimum.at(low, X.indices, X.data)
            np.maximum.at(high, X.indices, X.data)
            largest_square = squared_lengths(X).max()
    return Extent(low, high, float(largest_square) ** 0.5 * (1 + X.shape[1] * EPS))


@jit_reordered
def _survey_dense(X: Array, low: Array, high: Array) -> float:
    largest = 0.0
    for i in range(X.shape[0]):
        square = 0.0
        for j in range(X.shape[1]):
            value = X[i, j]
            square += value * value
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
        if square != square:
            return square
        largest = square if square > largest else largest
    return largest
