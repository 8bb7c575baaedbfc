"""Sums of RBF values in float32, with a bound on their error: enough to know most signs."""

import math

import numpy as np
from numpy.typing import NDArray

from qpforms.numerics.arrays import Array, Matrix, dense, squared_lengths
from qpforms.numerics.jit import jit_finite

Singles = NDArray[np.float32]

_BLOCK = 512
_TAYLOR = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(7))
_FLOOR = np.float32(-60)  # the least exponent, which keeps clear of slow subnormal numbers
# The error bound is of first order, so it holds only for an exponent's error below FIRST_ORDER,
# and is useless for so many columns that one unit of it exceeds COARSEST.
FIRST_ORDER, COARSEST = 0.03, 1e-3
# Entries and squares are clipped to these, inside float32's range, and such rows are not used.
LARGEST_ENTRY, LARGEST_SQUARE = 1e16, 1e31


def rbf_sums(gamma: float, points: Array, w: Array, X: Matrix) -> tuple[Array, Array]:
    """Σ_j w_j·k(x, points_j) for each row x, and its error, which is infinite if it is unknown."""
    n = X.shape[0]
    centre = points.mean(axis=0)
    largest = np.abs(w).max()
    # A value is off by this times 1 + |a|²/2 + |b|²/2, so long as that product is small.
    unit = (len(centre) + 16) * 2.0**-23
    columns, others = _lifted(points - centre, gamma)
    if unit > COARSEST or others.max() >= LARGEST_SQUARE / 10:
        return np.zeros(n), np.full(n, np.inf)
    columns[:, -2] = 1.0
    columns[:, -1] = -others  # so that a product of rows is the exponent
    shares = (np.abs(w) / largest).astype(np.float32)
    sums = np.zeros((n, 2))
    for start in range(0, n, _BLOCK):
        block = slice(start, start + _BLOCK)
        rows, own = _lifted(dense(X[block]) - centre, gamma)
        far = unit * own > FIRST_ORDER
        rows[far] = 0.0
        for first in range(0, len(w), _BLOCK):
            part = slice(first, first + _BLOCK)
            _add(rows @ columns[part].T, own, others[part], w[part], shares[part], sums[block])
        sums[block][far, 1] = np.inf
    return sums[:, 0], unit * largest * sums[:, 1] + 2.0**-57 * np.abs(w).sum()


def _lifted(X: Array, gamma: float) -> tuple[Singles, Singles]:
    """Rows (a, −|a|²/2, 1) and their |a|²/2, in units where log₂ k = −|a − b|²/2."""
    a = np.clip(X * (2 * gamma / math.log(2)) ** 0.5, -LARGEST_ENTRY, LARGEST_ENTRY)
    halves = squared_lengths(a) / 2
    rows = np.ones((len(a), a.shape[1] + 2), dtype=np.float32)
    rows[:, :-2] = a
    rows[:, -2] = -np.minimum(halves, LARGEST_SQUARE)
    return rows, -rows[:, -2]


@jit_finite
def _add(
    exponents: Singles, own: Singles, others: Singles, w: Array, shares: Singles, sums: Array
) -> None:
    for i in range(len(own)):
        total = 0.0
        doubt = np.float32(0)
        size = own[i] + np.float32(1)
        for j in range(len(w)):
            x = max(exponents[i, j], _FLOOR)
            whole = np.floor(x + np.float32(0.5))
            value = _TAYLOR[6]
            for k in range(5, -1, -1):
                value = value * (x - whole) + _TAYLOR[k]
            value *= np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            total += w[j] * value
            doubt += shares[j] * value * (size + others[j])
        sums[i, 0] += total
        sums[i, 1] += doubt
