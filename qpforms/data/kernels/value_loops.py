"""Compiled loops over blocks of kernel values."""

import math
from typing import Any

import numpy as np

from qpforms.numerics.arrays import Array, Index, Mask
from qpforms.numerics.jit import jit
from qpforms.numerics.precise import mul_add, two_sum

# exp(−FAR) is negligible, and exponents formed from terms above FAR have lost too many digits.
FAR = 45.0
FLUSHED = -200.0  # the exp of less is taken as 0, since subnormal numbers are slow

_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))
_STRIP, _MIRRORED = 512, 16
# The high part has 32 bits, so that its product with a whole exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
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
    first: int,
    is_unsure: Mask,
) -> None:
    """out[slots[i], first + j] = exp(scale·products[i, j] − sizes[i] − others[j]).

    A value that is unsure is negated. NumPy's float64 exp is not vectorised on most processors.
    This one is, and is good to 2 ulps.
    """
    reduced, powers = np.empty(_STRIP), np.empty(_STRIP)
    for i in range(len(slots)):
        own = sizes[i]
        count = 0
        for start in range(0, len(others), _STRIP):  # two short loops pipeline better than one
            stop = start + _STRIP
            source = products[i, start:stop]
            target = out[slots[i], first + start :]
            rest = others[start:stop]
            for j in range(len(source)):
                size = own + rest[j]
                x = mul_add(scale, source[j], -size)
                doubt = (size > FAR) & (x > -FAR - rounding * size)
                negligible = x < FLUSHED
                x = 0.0 if negligible | (x > 0.0) else x
                rounded = mul_add(x, _LOG2_E, _ROUNDER)
                k = rounded - _ROUNDER
                reduced[j] = mul_add(-k, _LN2_LOW, mul_add(-k, _LN2_HIGH, x))
                power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
                powers[j] = -1.0 if doubt else (0.0 if negligible else power)
                count += doubt
            for j in range(len(source)):
                r = reduced[j]
                even = _TAYLOR[12]
                odd = _TAYLOR[13]
                square = r * r
                for n in range(10, 0, -2):
                    even = mul_add(even, square, _TAYLOR[n])
                    odd = mul_add(odd, square, _TAYLOR[n + 1])
                target[j] = (1.0 + mul_add(square, mul_add(odd, r, even), r)) * powers[j]
        if count:  # never cleared, as other threads have other columns of this row
            is_unsure[i] = True


@jit
def sparse_products(
    values: Array,
    features: Any,
    starts: Any,
    column_values: Array,
    column_rows: Any,
    column_starts: Any,
    out: Array,
) -> None:
    """Add the products of CSR rows with points that are stored feature by feature."""
    for i in range(len(out)):
        target = out[i]
        for p in range(starts[i], starts[i + 1]):
            value, feature = values[p], features[p]
            for k in range(
                np.uint64(column_starts[feature]), np.uint64(column_starts[feature + 1])
            ):
                target[np.uint64(column_rows[k])] += value * column_values[k]


@jit
def add_rows(rows: Array, slots: Index, coef: Array, first: int, last: int, out: Array) -> None:
    """Add Σ coef[k]·rows[slots[k]] to the double-double `out`, on the columns from first to last.

    Rows come in fours. Each four is summed plainly, which is off by 3 roundings of their absolute
    sum, and the running total is compensated.
    """
    high, low = out[0, first:last], out[1, first:last]
    for k in range(0, len(slots), 4):
        a = rows[slots[k], first:last]
        b = rows[slots[k + 1], first:last]
        c, d = rows[slots[k + 2], first:last], rows[slots[k + 3], first:last]
        p = coef[k]
        q = coef[k + 1]
        r = coef[k + 2]
        s = coef[k + 3]
        for j in range(len(high)):
            high[j], carry = two_sum(
                high[j], mul_add(p, a[j], q * b[j]) + mul_add(r, c[j], s * d[j])
            )
            low[j] += carry


@jit
def gather(rows: Array, slots: Index, columns: Index, out: Array) -> None:
    """Fill the lower triangle of a Gram block, but for pairs of rows whose slots are both −1."""
    uncached = np.empty(len(slots), dtype=np.uint64)
    count = 0
    for i in range(len(slots) - 1, -1, -1):
        if slots[i] < 0:
            uncached[count] = i
            count += 1
            continue
        source, target = rows[slots[i]], out[i]
        for j in range(i + 1):
            target[j] = source[np.uint64(columns[j])]
        for later in uncached[:count]:
            out[later, i] = source[np.uint64(columns[later])]


@jit
def mirror(out: Array, side: int) -> None:
    """Copy the lower triangle of the top left of `out` to the upper."""
    for top in range(0, side, _MIRRORED):  # in squares, to stay in the processor's cache
        for left in range(top, side, _MIRRORED):
            for i in range(top, min(top + _MIRRORED, side)):
                for j in range(np.uint64(max(left, i + 1)), np.uint64(min(left + _MIRRORED, side))):
                    out[i, j] = out[j, i]
