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
    index = np.arange(len(coef)) if index is None else index
    _add_rows(*_storage(X), index, np.ascontiguousarray(coef), total)
    return total[:2]


def scatter(values: Array, index: Index, size: int) -> Array:
    """The sums of the values that share an index, as a pair."""
    total = np.zeros((3, size))
    one_row = frozen(values), frozen(index), frozen(np.array([0, len(index)]))
    _add_rows(*one_row, np.zeros(1, dtype=np.intp), np.ones(1), total)
    return total[:2]


def add(pair: Array, step: Array) -> Array:
    """pair + step, as a pair."""
    return weighted_sum(np.array([pair[0], pair[1], step]), np.ones(3))


def dot_rows(X: Matrix, index: Index, w: Array, offsets: Array) -> Array:
    """X[index] @ w + offsets.sum(axis=1) for a pair w, rounded once at the end."""
    out = np.empty(len(index))
    _dot_rows(*_storage(X), index, np.ascontiguousarray(w), offsets, out)
    return out


def _storage(X: Matrix) -> tuple[Array, Any, Any]:
    # Always read-only, as numba compiles again for each mutability.
    if isinstance(X, np.ndarray):
        return frozen(X.reshape(-1)), None, None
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
def _add_product(high: float, mid: float, low: float, a: float, b: float) -> tuple[float, ...]:
    product = a * b
    high, carry = two_sum(high, product)
    mid, first = two_sum(mid, carry)
    mid, second = two_sum(mid, fma(a, b, -product))
    return high, mid, low + (first + second)


@jit
def _add_rows(
    data: Array, columns: Any, starts: Any, index: Index, coef: Array, total: Array
) -> None:
    high, mid, low = total[0], total[1], total[2]
    d = len(high)
    for k in range(len(index)):
        i, c = index[k], coef[k]
        if c == 0:
            continue
        start, stop = (i * d, i * d + d) if starts is None else (starts[i], starts[i + 1])
        row = data[start:stop]
        for p in range(len(row)):
            j = p if columns is None else columns[start + p]
            high[j], mid[j], low[j] = _add_product(high[j], mid[j], low[j], c, row[p])
    for j in range(d):
        top, rest = two_sum(high[j], mid[j])
        high[j], mid[j] = two_sum(top, rest + low[j])


@jit
def _dot_rows(
    data: Array, columns: Any, starts: Any, index: Index, w: Array, offsets: Array, out: Array
) -> None:
    d = w.shape[1]
    for k in range(len(index)):
        i = index[k]
        high = mid = low = 0.0
        for p in range(offsets.shape[1]):
            high, mid, low = _add_product(high, mid, low, 1.0, offsets[k, p])
        start, stop = (i * d, i * d + d) if starts is None else (starts[i], starts[i + 1])
        for p in range(start, stop):
            j = p - start if columns is None else columns[p]
            high, mid, low = _add_product(high, mid, low, data[p], w[0, j])
            high, mid, low = _add_product(high, mid, low, data[p], w[1, j])
        out[k] = (high + mid) + low
