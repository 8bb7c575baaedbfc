"""Scores in float32, to search with. No proof rests on them."""

import time

import numpy as np

from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.tiles import Tiles
from qpforms.data.kernels.values import TiledRBFValues
from qpforms.data.rows import Rows
from qpforms.numerics.arrays import Array, Index, centre_of, length, squared_lengths, where

EPS_32 = 2.0**-23
# Further than this from their centre, in widths of the kernel, points keep under three digits.
FARTHEST = 1e4
# On fewer points a search in float32 saves less than the last pass in float64 costs.
FEWEST_POINTS = 2000
PRECISE_COST = 2.5  # of a value in float64, over one in float32


class RoughScores:
    """<w, x_i> for every row, each time from the change in w."""

    def __init__(self, used: Index, points: Array, index: Index, flip: Array) -> None:
        """The rows are flip_i·φ(points[index[i]]), and the points are the coordinates `used`."""
        self.used = used
        self.index = index
        self.flip = flip
        self.points = points.astype(np.float32)
        self.tiles = Tiles(self.points, 1.0)
        # A value's error, with what the rounding of a typical point adds.
        self.rounding = EPS_32 * (1 + float(squared_lengths(points).mean()) ** 0.5)
        self._known = self.w = np.zeros(len(used))
        self.values = np.zeros(len(used))
        self._paces: list[float] = []  # seconds for each row of values

    @classmethod
    def of(cls, rows: Rows) -> "RoughScores | None":
        """None where float32 would not be quicker, or cannot hold the points."""
        once = rows.distinct
        if not isinstance(once, KernelRows) or once.d < FEWEST_POINTS:
            return None
        table = once.matrix.table
        if not isinstance(table, TiledRBFValues):
            return None
        is_used = np.bincount(once.index) > 0
        used = where(is_used)
        points = table.dense_points.take(used, axis=0)
        points -= centre_of(points)
        points *= table.rate**0.5
        if np.abs(points).max() > FARTHEST:
            return None
        index = (np.cumsum(is_used) - 1)[once.index]
        return cls(used, points, np.resize(index, rows.n), np.resize(once.flip, rows.n))

    def restart(self, w: Array, scores: Array) -> None:
        """Go on from scores that are known in float64."""
        self._known = self.w = w[self.used]
        self.values[self.index] = self.flip * scores

    def scores(self, w: Array) -> Array:
        w = w[self.used]
        if len(moved := where(w != self.w)):
            change = w[moved] - self.w[moved]
            size = np.abs(change).max()  # which may be outside float32's range
            sources = self.points.take(moved, axis=0)
            started = time.perf_counter()
            high, low = self.tiles.sums(sources, (change / size).astype(np.float32))
            self._paces.append((time.perf_counter() - started) / len(moved))
            self.values += size * (high + low)
            self.w = w
        return self.flip * self.values[self.index]

    @property
    def precise_seconds(self) -> float:
        """About how long float64 would take to catch up with the last scores."""
        behind = np.count_nonzero(self.w != self._known)
        return PRECISE_COST * min(self._paces, default=0.0) * behind

    def noise(self) -> float:
        """About the error of the last scores, whose roundings add up like a random walk."""
        return self.rounding * length(self.w)
