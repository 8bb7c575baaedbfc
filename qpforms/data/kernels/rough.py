"""Scores in float32, to search with. No proof rests on them."""

import numpy as np

from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.tiles import Tiles
from qpforms.data.kernels.values import TiledRBFValues
from qpforms.data.rows import Rows
from qpforms.numerics.arrays import Array, centre_of, length, squared_lengths, where

EPS_32 = 2.0**-23
# Further than this from their centre, in widths of the kernel, points keep under three digits.
FARTHEST = 1e4
# On fewer points a search in float32 saves less than the last pass in float64 costs.
FEWEST_POINTS = 1000


class RoughScores:
    """<w, x_i> for every row, each time from the change in w."""

    def __init__(self, rows: KernelRows, copies: int, points: Array) -> None:
        self.index = np.tile(rows.index, copies)
        self.flip = np.tile(rows.flip, copies)
        self.points = points.astype(np.float32)
        self.tiles = Tiles(self.points, 1.0)
        # A value's error, with what the rounding of a typical point adds.
        self.rounding = EPS_32 * (1 + float(squared_lengths(points).mean()) ** 0.5)
        self.w = np.zeros(rows.d)
        self.values = np.zeros(rows.d)

    @classmethod
    def of(cls, rows: Rows) -> "RoughScores | None":
        """None where float32 would not be quicker, or cannot hold the points."""
        once = rows.distinct
        if not isinstance(once, KernelRows) or once.d < FEWEST_POINTS:
            return None
        table = once.matrix.table
        if not isinstance(table, TiledRBFValues):
            return None
        points = (table.dense_points - centre_of(table.dense_points)) * table.rate**0.5
        if np.abs(points).max() > FARTHEST:
            return None
        return cls(once, rows.n // once.n, points)

    def scores(self, w: Array) -> Array:
        moved = where(w != self.w)
        if len(moved):
            change = w[moved] - self.w[moved]
            size = np.abs(change).max()  # which may be outside float32's range
            high, low = self.tiles.sums(self.points[moved], (change / size).astype(np.float32))
            self.values += size * (high + low)
            self.w = w
        return self.flip * self.values[self.index]

    def noise(self) -> float:
        """About the error of the last scores, whose roundings add up like a random walk."""
        return self.rounding * length(self.w)
