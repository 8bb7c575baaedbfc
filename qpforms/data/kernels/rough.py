"""Scores in float32, to search with. No proof rests on them."""

import time

import numpy as np

from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.tiles import Tiles
from qpforms.data.kernels.values import TiledRBFValues
from qpforms.data.rows import Rows
from qpforms.numerics.arrays import Array, Index, centre_of, length, where

EPS_32 = 2.0**-23
# Further than this from their centre, in widths of the kernel, points keep under three digits.
FARTHEST = 1e4
# On fewer points a search in float32 saves less than the last pass in float64 costs.
FEWEST_POINTS = 2000
PRECISE_COST = 2.5  # of a value in float64, over one in float32


class RoughScores:
    """<w, x_i> for every row, where w is a combination of a few."""

    def __init__(self, points: Array, index: Index, flip: Array) -> None:
        """The rows are flip_i·φ(points[index[i]]), with the points in widths of the kernel."""
        self.index = index
        self.flip = flip
        self.points = points.astype(np.float32)
        self.tiles = Tiles(self.points, 1.0)
        # About a value's error, with what the rounding of a typical point adds.
        self.rounding = EPS_32 * (1 + length(points.ravel()) / len(points) ** 0.5)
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
        copies = rows.n // once.n
        return cls(points, np.tile(index, copies), np.tile(once.flip, copies))

    def scores(self, rows: Index, coef: Array) -> Array:
        """Those of all rows, for w = Σ coef[k]·x_rows[k]."""
        if not len(used := where(coef != 0)):
            return np.zeros(len(self.index))
        rows = rows[used]
        size = np.abs(coef).max()  # which may be outside float32's range
        shares = (self.flip[rows] * coef[used] / size).astype(np.float32)
        started = time.perf_counter()
        high, low = self.tiles.sums(self.points.take(self.index[rows], axis=0), shares)
        self._paces.append((time.perf_counter() - started) / len(rows))
        return (size * (high + low)).take(self.index) * self.flip

    @property
    def precise_pace(self) -> float:
        """About the seconds that a row of values would take in float64."""
        return PRECISE_COST * min(self._paces, default=0.0)
