"""Bounds on the rows, from one pass over them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qpforms.numerics import threads
from qpforms.numerics.arrays import EPS, Array, Index, Matrix, frozen
from qpforms.numerics.caching import cached_property
from qpforms.numerics.jit import jit_reordered, larger, smaller
from qpforms.numerics.row_loops import Stored, row, stored

# A column this many spans from zero loses two digits in a matrix of inner products.
FAR_FROM_ZERO = 10


@dataclass(frozen=True, eq=False)
class Extent:
    """A box and a ball that hold every row. The radius is not finite if an entry is not."""

    low: Array
    high: Array
    radius: float
    terms: int  # the most nonzero entries that a row can have

    @classmethod
    def of(cls, X: Matrix) -> "Extent":
        survey = _of_dense if isinstance(X, np.ndarray) else _of_sparse
        low, high, largest_square, terms = survey(X)
        return cls(low, high, largest_square**0.5 * (1 + terms * EPS), terms)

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
        return bool(np.count_nonzero(self.magnitude > FAR_FROM_ZERO * self.span))


def _of_dense(X: Any) -> tuple[Array, Array, float, int]:
    first, *others = threads.split(partial(_survey_part, X), len(X), X.size / 4)
    low, high, largest_square = first
    for least, most, square in others:
        low = np.minimum(low, least)
        high = np.maximum(high, most)
        largest_square = float(np.maximum(largest_square, square))  # which keeps a NaN
    return low, high, largest_square, X.shape[1]


def _of_sparse(X: Any) -> tuple[Array, Array, float, int]:
    n, d = X.shape
    low, high = np.zeros(d), np.zeros(d)
    counts = np.zeros(d, dtype=np.intp)
    largest_square = _survey_sparse(stored(X), n, low, high, counts)
    first_row = X.indices[: X.indptr[1]]
    full = first_row[counts[first_row] == n]  # the only columns whose range may leave out 0
    if len(full):
        block = X[:, full].toarray()
        low[full] = block.min(axis=0)
        high[full] = block.max(axis=0)
    return low, high, largest_square, int(np.diff(X.indptr).max())


def _survey_part(X: Array, part: slice) -> tuple[Array, Array, float]:
    low, high = X[part.start].copy(), X[part.start].copy()
    return low, high, _survey_dense(frozen(X[part]), low, high)


@jit_reordered
def _survey_sparse(X: Stored, n: int, low: Array, high: Array, counts: Index) -> float:
    largest = total = 0.0
    for i in range(n):
        (entries, columns) = row(X, i)
        square = 0.0
        for p in range(len(entries)):
            value, j = entries[p], columns[p]
            square += value * value
            low[j] = smaller(low[j], value)
            high[j] = larger(high[j], value)
            counts[j] += 1
        largest = larger(largest, square)
        total = total + square
    return largest if total < np.inf else total


@jit_reordered
def _survey_dense(X: Array, low: Array, high: Array) -> float:
    last = len(X) - 1
    largest = 0.0
    total = 0.0
    for i in range(0, len(X), 4):  # four rows at a time share the traffic to low and high
        i1 = i + (i + 1 <= last)
        i2 = i + 2 * (i + 2 <= last)
        i3 = i + 3 * (i + 3 <= last)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(low)):
            x0, x1, x2, x3 = X[i, j], X[i1, j], X[i2, j], X[i3, j]
            s0, s1, s2, s3 = s0 + x0 * x0, s1 + x1 * x1, s2 + x2 * x2, s3 + x3 * x3
            least, most = (
                smaller(smaller(x0, x1), smaller(x2, x3)),
                larger(larger(x0, x1), larger(x2, x3)),
            )
            low[j] = smaller(low[j], least)
            high[j] = larger(high[j], most)
        total += s0 + s1 + s2 + s3
        largest = larger(largest, larger(larger(s0, s1), larger(s2, s3)))
    return largest if total < np.inf else total
