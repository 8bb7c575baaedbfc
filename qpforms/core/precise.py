"""Sums of products that survive cancellation.

On raw data Zᵀα can be 1e20 times smaller than its terms, so float64 proves nothing about it.
Here every product is split exactly into two floats and added into three accumulators.
A result is a *pair*: a 2 × k array whose rows, high and low, add up to about 32 digits.
"""

from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic, register_jitable

from qpforms.core.arrays import EPS, Array, Index, Matrix, frozen
from qpforms.core.jit import jit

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
    total = np.zeros((3, X.shape[1]))
    index = _IN_ORDER if index is None else index
    _add_rows(*_storage(X), index, np.ascontiguousarray(coef), total)
    return total[:2]


def scatter(values: Array, index: Index, size: int) -> Array:
    """The sums of the values that share an index, as a pair."""
    total = np.zeros((3, size))
    one_row = frozen(values), frozen(index), frozen(np.array([0, len(index)]))
    _add_rows(*one_row, _IN_ORDER, _ONES[:1], total)
    return total[:2]


def add(*terms: Array) -> Array:
    """The sum of a few pairs and plain vectors, as a pair."""
    stacked = np.concatenate([term if term.ndim == 2 else term[None] for term in terms])
    return weighted_sum(stacked, _ONES[: len(stacked)])


def redo_shortfalls(
    X: Matrix, x: Array, q: float, sign: Array, a: Array, below: float, r: Array
) -> None:
    """Recompute r_i = q − sign_i·<w, x_i> − a_i t for the pair x = (w, t), where |r_i| < below.

    The result is rounded once, beside an error of EPS² times the terms' absolute sum.
    """
    _redo_shortfalls(*_storage(X), np.ascontiguousarray(x), q, sign, a, below, r)


def _storage(X: Matrix) -> tuple[Array, Any, Any]:
    # Always read-only, as numba compiles again for each mutability.
    if isinstance(X, np.ndarray):
        flat = X.ravel()
        flat.setflags(write=False)
        return flat, None, None
    return frozen(X.data), frozen(X.indices), frozen(X.indptr)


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


@register_jitable
def _add_product(
    high: float, mid: float, low: float, a: float, b: float, b_low: float
) -> tuple[float, ...]:
    product = a * b
    high, carry = two_sum(high, product)
    mid, first = two_sum(mid, carry)
    mid, second = two_sum(mid, fma(a, b_low, fma(a, b, -product)))
    return high, mid, low + (first + second)


@jit
def _add_rows(
    data: Array, columns: Any, starts: Any, index: Index, coef: Array, total: Array
) -> None:
    high, mid, low = total[0], total[1], total[2]
    d = len(high)
    for k in range(len(coef)):
        i, c = index[k] if len(index) else k, coef[k]
        if c == 0:
            continue
        start, stop = (i * d, i * d + d) if starts is None else (starts[i], starts[i + 1])
        row = data[start:stop]
        for p in range(len(row)):
            j = p if columns is None else columns[start + p]
            high[j], mid[j], low[j] = _add_product(high[j], mid[j], low[j], c, row[p], 0.0)
    for j in range(d):
        top, rest = two_sum(high[j], mid[j])
        high[j], mid[j] = two_sum(top, rest + low[j])


@jit
def _redo_shortfalls(
    data: Array,
    columns: Any,
    starts: Any,
    x: Array,
    q: float,
    sign: Array,
    a: Array,
    below: float,
    r: Array,
) -> None:
    d = x.shape[1] - 1
    for i in range(len(r)):
        if abs(r[i]) >= below:
            continue
        high, mid, low = _add_product(-q * sign[i], 0.0, 0.0, a[i] * sign[i], x[0, d], x[1, d])
        start, stop = (i * d, i * d + d) if starts is None else (starts[i], starts[i + 1])
        for p in range(start, stop):
            j = p - start if columns is None else columns[p]
            high, mid, low = _add_product(high, mid, low, data[p], x[0, j], x[1, j])
        r[i] = -sign[i] * ((high + mid) + low)
