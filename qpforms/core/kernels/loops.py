"""Compiled loops over blocks of kernel values."""

import math
from typing import Any

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.core.jit import jit
from qpforms.core.precise import fma

# exp(−FAR) is negligible, and exponents formed from terms above FAR have lost too many digits.
FAR = 45.0

_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_LN2_HIGH, _LN2_LOW = 0.6931471805599453, 2.3190468138462996e-17
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number, biased, in the low bits


@jit
def gaussian(
    products: Array,
    scale: float,
    sizes: Array,
    others: Array,
    rounding: float,
    out: Array,
    slots: Index,
    unsure: Index,
) -> None:
    """out[slots[i], j] = exp(scale·products[i, j] − sizes[i] − others[j]), or −1 if unsure.

    NumPy's float64 exp is not vectorised on most processors. This one is, and is good to 2 ulps.
    """
    for i in range(len(slots)):
        source, target, own, count = products[i], out[slots[i]], sizes[i], 0
        for j in range(len(source)):
            size = own + others[j]
            x = fma(scale, source[j], -size)
            doubt = (size > FAR) & (x > -FAR - rounding * size)
            negligible = x < -200.0  # flushed to 0, since subnormal numbers are slow
            x = 0.0 if negligible | (x > 0.0) else x
            rounded = fma(x, 1 / _LN2_HIGH, _ROUNDER)
            k = rounded - _ROUNDER
            r = fma(-k, _LN2_LOW, fma(-k, _LN2_HIGH, x))
            value = 1 / 6227020800
            for coefficient in _TAYLOR:
                value = fma(value, r, coefficient)
            value *= np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
            target[j] = -1.0 if doubt else (0.0 if negligible else value)
            count += doubt
        unsure[i] = count


@jit
def sparse_products(
    values: Array,
    features: Any,
    starts: Any,
    column_values: Array,
    column_rows: Any,
    column_starts: Any,
    first: int,
    last: int,
    out: Array,
) -> None:
    """Add the products of CSR rows with points that are stored feature by feature."""
    for i in range(first, last):
        target = out[i]
        for p in range(starts[i], starts[i + 1]):
            value, feature = values[p], features[p]
            for k in range(
                np.uint64(column_starts[feature]), np.uint64(column_starts[feature + 1])
            ):
                target[np.uint64(column_rows[k])] += value * column_values[k]


@jit
def add_rows(rows: Array, slots: Index, coef: Array, first: int, last: int, out: Array) -> None:
    """out += Σ coef[k]·rows[slots[k]] on the columns from first to last, four rows at a time."""
    target, whole = out[first:last], len(slots) - len(slots) % 4
    for k in range(0, whole, 4):
        a, b = rows[slots[k], first:last], rows[slots[k + 1], first:last]
        c, d = rows[slots[k + 2], first:last], rows[slots[k + 3], first:last]
        p, q, r, s = coef[k], coef[k + 1], coef[k + 2], coef[k + 3]
        for j in range(len(target)):
            target[j] += fma(p, a[j], q * b[j]) + fma(r, c[j], s * d[j])
    for k in range(whole, len(slots)):
        a, p = rows[slots[k], first:last], coef[k]
        for j in range(len(target)):
            target[j] += p * a[j]


@jit
def gather(rows: Array, slots: Index, columns: Index, signs: Array, out: Array) -> None:
    """out[i, j] = signs[i]·signs[j]·rows[slots[i], columns[j]]."""
    for i in range(len(slots)):
        source, target, sign = rows[slots[i]], out[i], signs[i]
        for j in range(len(columns)):
            target[j] = sign * signs[j] * source[np.uint64(columns[j])]
