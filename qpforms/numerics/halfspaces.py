"""How far a point falls short of many linear constraints, accurately where that is near 0."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from qpforms.numerics import threads
from qpforms.numerics.arrays import EPS, HUGE, Array, DoubleDouble, Index, Matrix, pick
from qpforms.numerics.jit import INNER, jit, plus
from qpforms.numerics.precise import fma, two_sum
from qpforms.numerics.row_loops import Stored, dot, entry_of, row, stored

# The group of every row, where there is only one.
ONE_GROUP = np.zeros(1, dtype=np.uint8)
# A grid is at least this coarse, which keeps the errors on it clear of subnormal numbers.
FINEST_GRID = 1e-200


class Halfspaces(NamedTuple):
    """With rows x_i, the constraints sign_i·<w, x_i> + a_i·t[group_i] ≥ q_i on x = (w, t).

    `q` and `group` may each hold a single entry for all rows.
    """

    q: Array
    sign: Array
    a: Array
    group: NDArray[np.uint8]

    def take(self, index: Index | slice) -> "Halfspaces":
        sign = self.sign[index]
        a = sign if self.a is self.sign else self.a[index]
        return Halfspaces(pick(self.q, index), sign, a, pick(self.group, index))


def fill_shortfalls(
    X: Matrix,
    x: DoubleDouble,
    halfspaces: Halfspaces,
    size: float,
    terms: int,
    below: float,
    r: Array,
) -> float:
    """Fill r_i = q_i − sign_i·<w, x_i> − a_i·t[group_i], precisely if |r_i| < below.

    Each r_i has at most `terms` terms, whose absolute sum is at most `size`. A precise one is
    rounded twice, beside the error that is returned.
    """
    rows = stored(X)
    d = X.shape[1]
    x = np.ascontiguousarray(x)
    coarse = _grid(size)
    fine = _grid(terms * EPS * coarse)

    def fill(part: slice) -> None:
        _fill(rows, part.start, part.stop, x[0], x[1], d, *halfspaces, coarse, fine, below, r)

    threads.split(fill, len(r), X.size / 4)
    if not size < HUGE:
        return math.inf
    return EPS**2 * (size + 2 * terms**2 * fine) if size else 0.0


def _grid(size: float) -> float:
    """1.5 times a power of two, to which anything up to `size` adds without changing that power."""
    exponent = math.frexp(min(size + FINEST_GRID, HUGE))[1]
    return math.ldexp(3.0, exponent + 1)


@jit
def _fill(
    X: Stored,
    start: int,
    stop: int,
    x: Array,
    x_low: Array,
    d: int,
    q: Array,
    sign: Array,
    a: Array,
    group: NDArray[np.uint8],
    coarse: float,
    fine: float,
    below: float,
    r: Array,
) -> None:
    for i in range(start, stop):
        entries, columns = row(X, i)
        offset = np.uint64(d) + np.uint64(entry_of(group, i))
        shortfall = entry_of(q, i) - sign[i] * dot(entries, columns, x) - a[i] * x[offset]
        if abs(shortfall) < below:
            high, mid, low = _dot_in_slices(entries, columns, x, x_low, coarse, fine)
            high, carry = two_sum(-sign[i] * high, entry_of(q, i))
            high, more = two_sum(high, -a[i] * x[offset])
            mid, first = two_sum(-sign[i] * mid, carry)
            mid, second = two_sum(mid, more)
            mid, third = two_sum(mid, -a[i] * x_low[offset])
            shortfall = (high + mid) + (first + second + third - sign[i] * low)
        r[i] = shortfall


@register_jitable(**INNER)
def _dot_in_slices(
    entries: Array, columns: Any, w: Array, w_low: Array, coarse: float, fine: float
) -> tuple[float, ...]:
    """A dot product in three parts (Rump, Ogita and Oishi, 2008).

    Adding and removing `coarse` rounds a term to a multiple of that grid's last bit, and such
    multiples add up exactly in any order. What is left is cut again on the `fine` grid.
    """
    high = mid = low = 0.0
    for p in range(len(entries)):
        j = p if columns is None else columns[p]
        product = entries[p] * w[j]
        tail = fma(entries[p], w_low[j], fma(entries[p], w[j], -product))
        top = (product + coarse) - coarse
        rest = product - top
        first = (rest + fine) - fine
        second = (tail + fine) - fine
        high = plus(high, top)
        mid = plus(mid, first + second)
        low = plus(low, (rest - first) + (tail - second))
    return high, mid, low
