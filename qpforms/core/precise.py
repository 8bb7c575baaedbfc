"""Sums of products that survive cancellation.

On raw data Zᵀα can be 1e20 times smaller than its terms, so float64 proves nothing about it.
Here every product is split exactly into two floats and added into three accumulators.
A result is a *pair*: a 2 × k array whose rows, high and low, add up to about 32 digits.
"""

import math
from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic, register_jitable

from qpforms.core import threads
from qpforms.core.arrays import EPS, Array, Index, Matrix, frozen
from qpforms.core.jit import INNER, jit, plus
from qpforms.core.loops import AHEAD, Stored, dot, fetch, row, stored

_IN_ORDER, _ONES = np.empty(0, dtype=np.intp), np.ones(16)


def error_factor(terms: int) -> float:
    """A sum's pair is off by at most EPS²·|sum| plus this times the terms' absolute sum."""
    return ((terms + 2) * EPS) ** 3


def as_pair(high: Array) -> Array:
    pair = np.zeros((2, len(high)))
    pair[0] = high
    return pair


def weighted_sum(X: Matrix, coef: Array, index: Index | None = None) -> Array:
    """Σ coef[k]·X[index[k]], as a pair."""
    rows, coef = stored(X), np.ascontiguousarray(coef)
    if index is None or len(index) < 5000:
        return _triple(rows, _IN_ORDER if index is None else index, coef, X.shape[1])[:2]

    def add_part(part: slice) -> Array:
        return _triple(rows, index[part], coef[part], X.shape[1])

    first, *others = threads.split(add_part, len(index), len(index) * X.size / X.shape[0])
    return add(first, *others) if others else first[:2]


def total(values: Array) -> Array:
    """The sum of a vector, high and low."""
    if len(values) > 1000:  # sum many columns first, as one long chain of additions is slow
        cut = len(values) % 32
        rows = stored(values[cut:].reshape(-1, 32))
        values = np.append(_triple(rows, _IN_ORDER, np.ones(len(rows)), 32), values[:cut])
    return weighted_sum(values[:, None], np.ones(len(values)))[:, 0]


def _triple(X: Stored, index: Index, coef: Array, width: int) -> Array:
    parts = np.zeros((3, width))
    _add_rows(X, index, coef, parts)
    return parts


def scatter(values: Array, index: Index, size: int) -> Array:
    """The sums of the values that share an index, as a pair."""
    one_row = frozen(values), frozen(index), frozen(np.array([0, len(index)]))
    return _triple(one_row, _IN_ORDER, np.ones(1), size)[:2]


def add(*terms: Array) -> Array:
    """The sum of a few pairs and plain vectors, as a pair."""
    stacked = np.concatenate([term if term.ndim == 2 else term[None] for term in terms])
    return weighted_sum(
        stacked, _ONES[: len(stacked)] if len(stacked) < 16 else np.ones(len(stacked))
    )


def shortfalls(
    X: Matrix,
    x: Array,
    q: float,
    sign: Array,
    a: Array,
    size: float,
    terms: int,
    below: float,
    r: Array,
) -> float:
    """Fill r_i = q − sign_i·<w, x_i> − a_i t for the pair x = (w, t), precisely if |r_i| < below.

    Each r_i has at most `terms` terms, whose absolute sum is at most `size`. A precise one is
    rounded twice, beside the error that is returned.
    """
    rows, x = stored(X), np.ascontiguousarray(x)
    grid = _grid(size)
    grids = grid, _grid(terms * EPS * grid)

    def fill(part: slice) -> None:
        _shortfalls(rows, part.start, part.stop, x[0], x[1], q, sign, a, *grids, below, r)

    threads.split(fill, len(r), X.size / 4)
    return EPS**2 * (size + 2 * terms**2 * grids[1] * (size > 0)) if size < 1e300 else math.inf


def _grid(size: float) -> float:
    """1.5 times a power of two, to which anything up to `size` adds without changing that power."""
    return math.ldexp(3.0, math.frexp(min(size + 1e-200, 1e300))[1] + 1)


@intrinsic
def _fma(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return float64(float64, float64, float64), lambda _, builder, __, args: builder.fma(*args)


fma: Any = _fma


@register_jitable
def two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b and its rounding error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@jit
def _add_rows(X: Stored, index: Index, coef: Array, total: Array) -> None:
    high, mid, low = total[0], total[1], total[2]
    for k in range(len(coef)):
        if k + AHEAD < len(index):
            fetch(*row(X, index[k + AHEAD]))
        entries, columns = row(X, index[k] if len(index) else k)
        if coef[k] != 0:
            _add_row(entries, columns, coef[k], high, mid, low)
    for j in range(len(high)):
        top, rest = two_sum(high[j], mid[j])
        rest, low[j] = two_sum(rest, low[j])
        high[j], mid[j] = two_sum(top, rest)


@register_jitable(**INNER)
def _add_row(entries: Array, columns: Any, c: float, high: Array, mid: Array, low: Array) -> None:
    for p in range(len(entries)):
        j, entry = p if columns is None else columns[p], entries[p]
        top, middle, bottom = high[j], mid[j], low[j]
        top, carry = two_sum(top, c * entry)
        middle, first = two_sum(middle, carry)
        middle, second = two_sum(middle, fma(c, entry, -(c * entry)))
        high[j], mid[j], low[j] = top, middle, bottom + (first + second)


@jit
def _shortfalls(
    X: Stored,
    start: int,
    stop: int,
    x: Array,
    x_low: Array,
    q: float,
    sign: Array,
    a: Array,
    grid: float,
    fine: float,
    below: float,
    r: Array,
) -> None:
    for i in range(start, stop):
        entries, columns = row(X, i)
        shortfall = q - sign[i] * dot(entries, columns, x) - a[i] * x[-1]
        if abs(shortfall) < below:
            high, mid, low = _dot_in_slices(entries, columns, x, x_low, grid, fine)
            high, carry = two_sum(-sign[i] * high, q)
            high, more = two_sum(high, -a[i] * x[-1])
            mid, first = two_sum(-sign[i] * mid, carry)
            mid, second = two_sum(mid, more)
            mid, third = two_sum(mid, -a[i] * x_low[-1])
            shortfall = (high + mid) + (first + second + third - sign[i] * low)
        r[i] = shortfall


@register_jitable(**INNER)
def _dot_in_slices(
    entries: Array, columns: Any, w: Array, w_low: Array, grid: float, fine: float
) -> tuple[float, ...]:
    """A dot product in three parts (Rump, Ogita and Oishi, 2008).

    Adding and removing `grid` rounds a term to a multiple of the grid's last bit, and such
    multiples add up exactly in any order. What is left is cut again on a finer grid.
    """
    high = mid = low = 0.0
    for p in range(len(entries)):
        j = p if columns is None else columns[p]
        product = entries[p] * w[j]
        tail = fma(entries[p], w_low[j], fma(entries[p], w[j], -product))
        top = (product + grid) - grid
        rest = product - top
        first, second = (rest + fine) - fine, (tail + fine) - fine
        high, mid = plus(high, top), plus(mid, first + second)
        low = plus(low, (rest - first) + (tail - second))
    return high, mid, low
