"""The changes of side along a path."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.naming import public
from qpforms.numerics.arrays import Array, Index
from qpforms.paths.walk import AFTER, BEFORE, ROW

# Changes that are closer than this, relatively, happen at one breakpoint.
SAME_VALUE = 1e-11


@public
class Event(NamedTuple):
    """As C or ν rises past a value, a row goes from one KKT case to another.

    Attributes
    ----------
    value : float
        The breakpoint.
    row : int
        The row's position.
    before, after : str
        "outside", "on margin" or "violator".
    """

    value: float
    row: int
    before: str
    after: str


@dataclass(frozen=True, eq=False)
class Changes:
    """Every row's side below the first value, and its changes in rising order."""

    sides: NDArray[np.int8]
    values: Array
    rows: Index
    before: NDArray[np.int8]
    after: NDArray[np.int8]

    @classmethod
    def of(cls, sides: Array, log: Array, values: Array, falling: bool) -> "Changes":
        """From a walk's log, with the parameter's value on each line."""
        rows = log[:, ROW].astype(np.intp)
        first = sides.astype(np.int8)
        before, after = log[:, BEFORE].astype(np.int8), log[:, AFTER].astype(np.int8)
        if not falling:
            return cls(first, values, rows, before, after)
        last = cls(first, values, rows, before, after)._replayed(len(rows))
        values = np.minimum.accumulate(values)
        return cls(last, values[::-1], rows[::-1], after[::-1], before[::-1])

    def sides_at(self, value: float) -> NDArray[np.int8]:
        return self._replayed(int(np.searchsorted(self.values, value, side="right")))

    def net(self, low: float, high: float) -> "Changes":
        """One change for each row and breakpoint strictly between low and high, if it has any."""
        values = self.values
        starts = np.diff(values, prepend=-np.inf) > SAME_VALUE * values
        cluster = np.cumsum(starts) - 1
        key = cluster * len(self.sides) + self.rows
        first = np.unique(key, return_index=True)[1]
        last = len(key) - 1 - np.unique(key[::-1], return_index=True)[1]
        at = values[starts][cluster[first]]
        real = self.before[first] != self.after[last]
        real &= (at > low * (1 + SAME_VALUE)) & (at < high * (1 - SAME_VALUE))
        first, last = first[real], last[real]
        return Changes(self.sides, at[real], self.rows[first], self.before[first], self.after[last])

    def _replayed(self, count: int) -> NDArray[np.int8]:
        moves = np.bincount(self.rows[:count], (self.after - self.before)[:count], len(self.sides))
        return self.sides + moves.astype(np.int8)
