"""Gaussian values and their sums, made in registers from the points' differences.

The *targets* are cut into tiles, each as wide as the lanes, and *sources* pass by a tile two at a
time. Unlike inner products, differences lose no digits far from the origin. The loops work in
the precision of their arrays.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from qpforms.numerics import lanes, threads
from qpforms.numerics.arrays import Array, DoubleDouble, Index
from qpforms.numerics.jit import INNER, jit
from qpforms.numerics.lanes import exp2, load, mul_add, store, zeros

Floats = NDArray[np.floating]

# Lanes are loaded twice as fast if none straddles two of the processor's cache lines.
CACHE_LINE = 64
# An exp costs about as much as this many columns.
EXP_COLUMNS = 12


class Tiles:
    """2^(−rate·|source − target|²) for some fixed targets."""

    def __init__(self, targets: Floats, rate: float) -> None:
        self.n, d = targets.shape
        self.rate = rate
        self.width = lanes.count(targets.dtype)
        full, rest = divmod(self.n, self.width)
        self.tiles = _aligned_zeros((full + bool(rest), d, self.width), targets.dtype)
        by_target = self.tiles.transpose(0, 2, 1)
        by_target[:full] = targets[: self.n - rest].reshape(full, self.width, d)
        by_target[full:, :rest] = targets[self.n - rest :]

    def fill(self, sources: Floats, out: Array, slots: Index, *, lower: bool = False) -> None:
        """Set the first entries of out[slots[i]] to the values of sources[i].

        With `lower`, entries above the diagonal may be left out.
        """
        sources = np.array(sources, order="C")

        def job(part: slice) -> None:
            spare = np.empty((2, self.width))  # for the last tile, which may overhang
            _fill(self.tiles, sources[part], self.rate, out, slots[part], self.n, lower, spare)

        threads.share(job, len(sources), self._work(len(sources)))

    def sums(self, sources: Floats, coef: Floats) -> DoubleDouble:
        """Σ coef[i]·(the values of sources[i]). Beside the values' errors, it is off by two
        roundings of its terms' absolute sum."""
        sources = np.array(sources, order="C")
        high, low = out = np.empty((2, len(self.tiles), self.width), self.tiles.dtype)

        def job(part: slice) -> None:
            _sums(self.tiles[part], sources, coef, self.rate, high[part], low[part])

        threads.share(job, len(self.tiles), self._work(len(sources)))
        return out.reshape(2, -1)[:, : self.n].astype(np.float64, order="C")

    def _work(self, sources: int) -> float:
        """In operations on lanes, each of which takes about as long as a simple one."""
        count, d, _ = self.tiles.shape
        return sources * count * (d + EXP_COLUMNS)


def _aligned_zeros(shape: tuple[int, int, int], dtype: np.dtype) -> Floats:
    size = shape[0] * shape[1] * shape[2] * dtype.itemsize
    space = np.zeros(size + CACHE_LINE, np.uint8)
    start = -space.__array_interface__["data"][0] % CACHE_LINE
    return space[start : start + size].view(dtype).reshape(shape)


@register_jitable(**INNER)
def _two_rows(tiles: Floats, tile: int, sources: Floats, i: int, j: int, rate: float) -> Any:
    """The values of sources i and j on one tile."""
    _, d, width = tiles.shape
    first = second = zeros(tiles)
    for k in range(d):
        column = load(tiles, (tile * d + k) * width)
        step = column - sources[i, k]
        first = mul_add(step, step, first)
        step = column - sources[j, k]
        second = mul_add(step, step, second)
    return exp2(first * -rate), exp2(second * -rate)


@jit
def _fill(
    tiles: Floats,
    sources: Floats,
    rate: float,
    out: Array,
    slots: Index,
    n: int,
    lower: bool,
    spare: Array,
) -> None:
    count, _, width = tiles.shape
    for tile in range(count):
        start = tile * width
        for i in range(0, len(sources), 2):
            j = min(i + 1, len(sources) - 1)
            if lower and max(slots[i], slots[j]) < start:
                continue
            first, second = _two_rows(tiles, tile, sources, i, j, rate)
            if start + width <= n:
                store(out, slots[i] * out.shape[1] + start, first)
                store(out, slots[j] * out.shape[1] + start, second)
                continue
            store(spare, 0, first)
            store(spare, width, second)
            for k in range(n - start):
                out[slots[i], start + k] = spare[0, k]
                out[slots[j], start + k] = spare[1, k]


@jit
def _sums(
    tiles: Floats, sources: Floats, coef: Floats, rate: float, high: Floats, low: Floats
) -> None:
    count, _, width = tiles.shape
    for tile in range(count):
        total = carry = zeros(tiles)
        for i in range(0, len(sources), 2):
            j = min(i + 1, len(sources) - 1)
            first, second = _two_rows(tiles, tile, sources, i, j, rate)
            term = mul_add(first, coef[i], second * (coef[j] if j > i else 0.0))
            # Knuth's sum, whose rounding error is kept.
            before = total
            total = before + term
            part = total - before
            carry = carry + ((before - (total - part)) + (term - part))
        store(high, tile * width, total)
        store(low, tile * width, carry)
