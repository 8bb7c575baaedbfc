"""The level curves of a score, drawn so that every row lies on its own side of each.

A kernel's score can turn within less than any affordable grid's cell. So the grid is halved while
the curves still move, and the score is computed only beside a curve or a row that is in doubt.
Rows that even then might be on the wrong side get grid lines of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpforms import extras
from qpforms.numerics.arrays import Array, Index, Mask
from qpforms.plot.plane import Window

FIRST_CELLS = 32  # along each side
STILL_SHARE = 0.05  # a curve is still once a halving moves it by less of a cell, on average
MAX_PINNED_ROWS = 2000  # each costs two grid lines; the others are within a pixel of their side
# Shares of the score's range.
ROUGH_SHARE = 0.05  # a grid that misses a row's score by more has not resolved the function
ON_CURVE_SHARE = 1e-6  # a row this near a level is on it, to the solvers' accuracy
UNSEEN_SHARE = 1e-9  # a level this near the end of the range is only approached

Score = Callable[[Array], Array]


class Field:
    """A score on a window. A window of one column becomes a strip, from y = −1 to 1."""

    def __init__(self, grid: "_Grid") -> None:
        self._values = grid.values
        self._contours: Any = extras.require("contourpy", "notebook").contour_generator(
            grid.x, grid.y, grid.values, line_type="Separate", fill_type="OuterOffset"
        )

    @classmethod
    def affine(cls, score: Score, window: Window) -> "Field":
        """The window's corners say all there is to know."""
        return cls(_Grid.even(score, window, cells=1))

    @classmethod
    def curved(
        cls,
        score: Score,
        window: Window,
        *,
        levels: Sequence[float],
        rows: Array,
        row_scores: Array,
        halvings: int,
    ) -> "Field":
        """Accurate at `levels`, on cells that are halved at most `halvings` times."""
        grid = _Grid.even(score, window, FIRST_CELLS)
        known = np.append(grid.values, row_scores)
        reached = [level for level in levels if _is_reached(level, known)]
        tracer = _Contours(reached, on_sheet(rows), row_scores, float(np.ptp(known)))
        for _ in range(halvings):
            rough = grid.halved()
            grid = tracer.settled(rough)
            if tracer.is_still(rough, grid):
                break
        return cls(tracer.pinned(grid))

    def curves(self, level: float) -> list[Array]:
        """A level that is only approached, as far from an RBF's centres, has no curve."""
        return self._contours.lines(level) if _is_reached(level, self._values) else []

    def region(self, level: float) -> list[Array]:
        """The outlines of the part above a level. Holes run the other way round."""
        outlines, starts = self._contours.filled(level, np.inf)
        parts = zip(outlines, starts, strict=True)
        return [ring for points, at in parts for ring in np.split(points, at[1:-1])]


def on_sheet(points: Array) -> Array:
    """Points of one column, put on the line y = 0."""
    return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])


@dataclass(frozen=True, eq=False)
class _Grid:
    """Scores at the nodes (x[j], y[i]). Those that are not exact are interpolated."""

    score: Score
    columns: int  # that the score takes
    x: Array
    y: Array
    values: Array
    is_exact: Mask

    @classmethod
    def even(cls, score: Score, window: Window, cells: int) -> "_Grid":
        x, *other = map(np.unique, np.linspace(window.low, window.high, cells + 1).T)
        y = other[0] if other else np.array([-1.0, 1.0])
        shape = len(y), len(x)
        blank = cls(score, len(window.low), x, y, np.zeros(shape), np.zeros(shape, bool))
        return blank.with_exact(~blank.is_exact)

    def with_exact(self, nodes: Mask) -> "_Grid":
        i, j = np.nonzero(nodes)
        values = self.values.copy()
        values[i, j] = self.score(np.column_stack([self.x[j], self.y[i]])[:, : self.columns])
        return _Grid(self.score, self.columns, self.x, self.y, values, self.is_exact | nodes)

    def halved(self) -> "_Grid":
        return self.with_lines((self.x[1:] + self.x[:-1]) / 2, (self.y[1:] + self.y[:-1]) / 2)

    def with_lines(self, more_x: Array, more_y: Array) -> "_Grid":
        x = np.union1d(self.x, more_x)
        y = np.union1d(self.y, more_y) if self.columns == 2 else self.y
        j, across = _locate(self.x, x)
        i, up = _locate(self.y, y)
        values = _blend(self.values[:, j], self.values[:, j + 1], across)
        values = _blend(values[i], values[i + 1], up[:, None])
        is_exact = np.zeros(values.shape, bool)
        is_exact[np.ix_(np.searchsorted(y, self.y), np.searchsorted(x, self.x))] = self.is_exact
        return _Grid(self.score, self.columns, x, y, values, is_exact)

    def cells_of(self, points: Array) -> tuple[Index, Index]:
        return _locate(self.y, points[:, 1])[0], _locate(self.x, points[:, 0])[0]

    def estimate(self, points: Array) -> tuple[Array, Array]:
        """Bilinear scores, and how far from them the straight pieces of a curve can stray."""
        j, across = _locate(self.x, points[:, 0])
        i, up = _locate(self.y, points[:, 1])
        values = self.values
        below = _blend(values[i, j], values[i, j + 1], across)
        above = _blend(values[i + 1, j], values[i + 1, j + 1], across)
        twist = values[i, j] - values[i, j + 1] - values[i + 1, j] + values[i + 1, j + 1]
        return _blend(below, above, up), np.abs(twist) / 4


@dataclass(frozen=True, eq=False)
class _Contours:
    """Spends a grid's exact scores where the curves and the rows need them."""

    levels: list[float]
    rows: Array
    scores: Array
    span: float  # of all the scores that are known

    def settled(self, grid: _Grid) -> _Grid:
        """Exact scores move a curve into other cells, so this repeats until it stays put."""
        while True:
            cells = self._crossed(grid)
            cells[grid.cells_of(self.rows[self._in_doubt(grid)])] = True
            wanted = _corners(cells) & ~grid.is_exact
            if not wanted.any():
                return grid
            grid = grid.with_exact(wanted)

    def is_still(self, before: _Grid, after: _Grid) -> bool:
        flips = np.count_nonzero(self._bands(before) != self._bands(after))
        if flips > STILL_SHARE * np.count_nonzero(self._crossed(after)):
            return False
        errors = np.abs(after.estimate(self.rows)[0] - self.scores)
        return bool((errors[self._in_doubt(after)] <= ROUGH_SHARE * self.span).all())

    def pinned(self, grid: _Grid) -> _Grid:
        """A row at a node is on its own side, whatever the score does around it."""
        is_pinned = np.zeros(len(self.rows), bool)
        while True:
            room = MAX_PINNED_ROWS - np.count_nonzero(is_pinned)
            loose = np.flatnonzero(self._in_doubt(grid) & ~is_pinned)[:room]
            if not len(loose):
                return grid
            is_pinned[loose] = True
            grid = self.settled(grid.with_lines(*self.rows[loose].T))

    def _bands(self, grid: _Grid) -> Any:
        """How many of the levels each node is above."""
        bands = np.zeros(grid.values.shape, np.int8)
        for level in self.levels:
            bands += grid.values > level
        return bands

    def _crossed(self, grid: _Grid) -> Mask:
        bands = self._bands(grid)
        first = bands[:-1, :-1]
        return (first != bands[1:, :-1]) | (first != bands[:-1, 1:]) | (first != bands[1:, 1:])

    def _in_doubt(self, grid: _Grid) -> Mask:
        """The rows that a curve might leave on the wrong side."""
        estimates, stray = grid.estimate(self.rows)
        in_doubt = np.zeros(len(self.rows), bool)
        for level in self.levels:
            heights = self.scores - level
            has_side = np.abs(heights) > ON_CURVE_SHARE * self.span
            in_doubt |= has_side & (np.sign(heights) * (estimates - level) <= stray)
        return in_doubt


def _is_reached(level: float, values: Array) -> bool:
    slack = UNSEEN_SHARE * np.ptp(values)
    return bool(values.min() + slack < level < values.max() - slack)


def _locate(lines: Array, places: Array) -> tuple[Index, Array]:
    """Each place's cell, and its share of the way across it."""
    cell = np.clip(np.searchsorted(lines, places, side="right") - 1, 0, len(lines) - 2)
    return cell, (places - lines[cell]) / (lines[cell + 1] - lines[cell])


def _blend(start: Array, end: Array, share: Array) -> Array:
    return (1 - share) * start + share * end


def _corners(cells: Mask) -> Mask:
    padded = np.pad(cells, 1)
    return padded[:-1, :-1] | padded[1:, :-1] | padded[:-1, 1:] | padded[1:, 1:]
