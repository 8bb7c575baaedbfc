"""Turn the variables that only carry a loss into rows of the general form, and bring them back.

However a loss is spelled, cvxpy states it with variables that touch two or three rows each, where
a variable's own square counts as a row. Three rules take those out:

- *Merge.* A variable in two rows ties their multipliers together, so they become one row.
- *Drop.* A floor at 0 says nothing if it is repeated, or if the variable's cost is least at 0.
- *Split.* A variable above two opposite floors, as in |r| − ε, becomes one above each.

Before that, two opposite inequalities are *joined* into an equality.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from qpforms.general.canonical import CanonicalQP, Entries
from qpforms.general.form import PRECISE, Losses
from qpforms.numerics import precise
from qpforms.numerics.arrays import TINY, Array, Index, Mask, join, where

# The deepest spelling of a loss takes five rounds. A longer chain is no loss.
MAX_ROUNDS = 8


class FullPoint(NamedTuple):
    """For every column and row that there has been. Restoring fills them in."""

    x: Array
    r: Array
    alpha: Array


class Step(Protocol):
    def undo(self, values: FullPoint) -> None: ...


class Eliminator:
    """A canonical QP while it shrinks. Rows and columns keep their numbers, and new ones follow."""

    def __init__(self, qp: CanonicalQP, is_eligible: Mask) -> None:
        m, n = qp.A.shape
        P = qp.P_entries
        self.is_eligible = is_eligible.copy()
        self.is_eligible[P.rows[P.rows != P.columns]] = False
        self.is_eligible[qp.A_entries.columns[qp.is_far[qp.A_entries.rows]]] = False
        squares = P.take(self.is_eligible[P.rows])
        self.squared = squares.rows  # the column of each row from m on
        self.curvatures = squares.values
        count = len(self.squared)
        self.entries = Entries.joined(
            qp.A_entries, Entries(m + np.arange(count), self.squared, np.ones(count))
        )
        lower = np.full(m + count, -np.inf)
        lower[qp.equalities : m] = 0.0
        self.losses = Losses(
            join(qp.b, np.zeros(count)),
            lower,
            np.full(m + count, np.inf),
            join(np.full(m, np.inf), squares.values),
            np.zeros(m + count, dtype=np.bool_),
        )
        self.c = precise.widen(qp.c)
        self.constant = np.array([qp.constant, 0.0])
        self.c_error = np.zeros(n)
        self.constant_error = 0.0
        self.has_row = np.ones(m + count, dtype=np.bool_)
        self.has_column = np.ones(n, dtype=np.bool_)
        self.steps: list[Step] = []
        self.repeats: list[int] = []  # the floors that were dropped for repeating another
        first, second = qp.opposites
        if len(first):
            self.steps.append(Join(first, second))
            lower[first] = -np.inf
            self.has_row[second] = False
            self.entries = self.entries.take(self.has_row[self.entries.rows])

    def run(self) -> None:
        for _ in range(MAX_ROUNDS):
            if not (self.is_eligible.any() and (self._merge() or self._drop() or self._split())):
                return

    def _touching(self, count: int, or_more: bool = False) -> Index:
        """The entries of the eligible columns that are in so many rows, column by column."""
        columns = self.entries.columns
        counts = np.bincount(columns, minlength=len(self.is_eligible))
        fits = (counts >= count if or_more else counts == count) & self.is_eligible
        found = where((fits & (self.c[1] == 0))[columns])
        return found[np.argsort(columns[found], kind="stable")]

    def _row_lengths(self) -> Index:
        return np.bincount(self.entries.rows, minlength=len(self.has_row))

    def _merge(self) -> bool:
        """Each variable's *base* row goes, and is subtracted from the row that survives."""
        survivor, base = self._couples()
        if not len(base):
            return False
        rows, columns, values = self.entries
        self.has_row[rows[base]] = False
        self.has_column[columns[base]] = self.is_eligible[columns[base]] = False
        is_left = self.has_column[columns]
        is_base = ~self.has_row[rows]
        others = self.entries.take(is_left & is_base)
        merge_of = np.empty(len(self.has_row), dtype=np.intp)
        merge_of[rows[base]] = np.arange(len(base))
        merge = Merge(
            columns[base],
            rows[survivor],
            rows[base],
            values[survivor] / values[base],
            values[base],
            -self.c[0, columns[base]] / values[base],
            self.losses.take(rows[survivor]),
            self.losses.take(rows[base]),
            others._replace(rows=merge_of[others.rows]),
        )
        self.steps.append(merge)
        self.entries = self.entries.take(is_left & ~is_base)
        for field, merged in zip(self.losses, merge.losses, strict=True):
            field[merge.survivor] = merged
        self._subtract_bases(merge)
        return True

    def _couples(self) -> tuple[Index, Index]:
        """The entries of each variable that can be merged now: in the survivor, and in the base."""
        first, second = self._touching(2).reshape(-1, 2).T
        if not len(first):
            return first, second
        rows, _, values = self.entries
        # The base's other terms become linear costs. The smaller they are, the better.
        weights = np.bincount(rows, np.abs(values), len(self.has_row))
        weights[self._row_lengths() == 1] = 0.0
        weights += np.abs(self.losses.b) * TINY
        survivor, base = np.where(
            weights[rows[first]] >= weights[rows[second]], (first, second), (second, first)
        )
        can_merge = self._can_merge(survivor, base)
        survivor, base = survivor[can_merge], base[can_merge]

        # A row takes part in one merge at a time.
        order = np.arange(len(base))
        owner = np.full(len(self.has_row), -1)
        np.maximum.at(owner, join(rows[survivor], rows[base]), join(order, order))
        is_alone = (owner[rows[survivor]] == order) & (owner[rows[base]] == order)
        return survivor[is_alone], base[is_alone]

    def _can_merge(self, survivor: Index, base: Index) -> Mask:
        """Whether the merged row has a box, and each of its numbers needs one rounding at most."""
        rows, columns, values = self.entries
        first, second = self.losses.take(rows[survivor]), self.losses.take(rows[base])
        cost = self.c[0, columns[base]]
        is_bare = (self._row_lengths()[rows[base]] == 1) & (second.b == 0)
        is_exact = _is_power_of_two(values[base]) & (is_bare | _is_power_of_two(values[survivor]))
        ends = _allowed(second, -cost / values[base], values[survivor] / values[base])
        has_box = np.maximum(first.lower, ends[0]) <= np.minimum(first.upper, ends[1])
        is_shifted = second.is_curved & (cost != 0)
        return is_exact & has_box & ~(is_shifted | first.is_rounded | second.is_rounded)

    def _subtract_bases(self, merge: "Merge") -> None:
        self._add_constant(-merge.level, merge.second.b)
        merges, columns, values = merge.others
        if len(values):
            self._add_costs(merge.level[merges], values, columns)
            moved = Entries(merge.survivor[merges], columns, -merge.ratio[merges] * values)
            self.entries, rounded_rows = _summed(Entries.joined(self.entries, moved))
            self.losses.is_rounded[rounded_rows] = True

    def _add_costs(self, factors: Array, values: Array, columns: Index) -> None:
        if factors.any():
            n = len(self.c_error)
            terms = precise.times(precise.widen(factors), precise.widen(values))
            self.c = precise.add(self.c, precise.scatter(terms.ravel(), join(columns, columns), n))
            self.c_error += PRECISE * np.bincount(columns, np.abs(terms[0]), n)

    def _add_constant(self, factors: Array, values: Array) -> None:
        if values.any():
            terms = precise.times(precise.widen(factors), precise.widen(values))
            self.constant = precise.total(join(terms.ravel(), self.constant))
            self.constant_error += PRECISE * float(np.abs(terms[0]).sum())

    def _is_floor(self, entries: Entries) -> Mask:
        """Whether each entry's row holds its variable up, and does nothing else."""
        _, lower, upper, stiffness, is_rounded = self.losses.take(entries.rows)
        is_inequality = (lower == 0) & (upper == np.inf) & (stiffness == np.inf)
        return is_inequality & (entries.values < 0) & ~is_rounded

    def _drop(self) -> bool:
        entries = self.entries.take(self._touching(3, or_more=True))
        rows, columns, values = entries
        losses = self.losses.take(rows)
        is_bare = (self._row_lengths()[rows] == 1) & (losses.b == 0)
        is_floor = self._is_floor(entries)
        level = -self.c[0, columns] / values
        is_valley = is_bare & (losses.lower < level) & (level < losses.upper) & ~is_floor
        is_valley &= (level == 0) | ~losses.is_curved

        n = len(self.is_eligible)
        is_pulled = np.bincount(columns, is_valley, n) == 1
        is_pulled &= np.bincount(columns, ~is_floor, n) == 1
        signs = where(is_bare & is_floor)
        is_repeat = np.diff(columns[signs], prepend=-1) == 0
        dropped = signs[is_repeat | is_pulled[columns[signs]]]
        if not len(dropped):
            return False
        self.steps.append(Drop(entries.take(dropped)))
        self.repeats += rows[signs[is_repeat]].tolist()
        self.has_row[rows[dropped]] = False
        self.entries = self.entries.take(self.has_row[self.entries.rows])
        return True

    def _split(self) -> bool:
        """The second floor gets a twin of the variable, and a twin of its third, lone row."""
        triples = self._touching(3).reshape(-1, 3)
        lone_last = np.argsort(self._row_lengths()[self.entries.rows[triples]] == 1, kind="stable")
        triples = np.take_along_axis(triples, lone_last, axis=1)
        triples = triples[self._can_split(*map(self.entries.take, triples.T))]
        if not len(triples):
            return False
        lone = self.entries.take(triples[:, 2])
        count = len(triples)
        twins = Entries(
            len(self.has_row) + np.arange(count),
            len(self.has_column) + np.arange(count),
            lone.values,
        )
        floors = [self.entries.take(triples[:, k]) for k in range(2)]
        self.steps.append(Split(floors, lone, twins.columns, self.c[0, lone.columns]))

        self.entries = Entries.joined(self.entries, twins)
        self.entries.columns[triples[:, 1]] = twins.columns
        self.losses = self.losses.joined(self.losses.take(lone.rows))
        self.c = np.hstack([self.c, self.c[:, lone.columns]])
        self.c_error = join(self.c_error, self.c_error[lone.columns])
        present = np.ones(count, dtype=np.bool_)
        self.has_row = join(self.has_row, present)
        self.has_column = join(self.has_column, present)
        self.is_eligible = join(self.is_eligible, present)
        return True

    def _can_split(self, first: Entries, second: Entries, lone: Entries) -> Mask:
        """Whether at most one floor is ever above the value that the variable would rather have."""
        fits = self._is_floor(first) & self._is_floor(second) & (first.values == second.values)
        fits &= self._row_lengths()[lone.rows] == 1
        if not fits.any():
            return fits
        b, lower, upper, _, is_rounded = self.losses.take(lone.rows)
        cost = self.c[0, lone.columns]
        level = -cost / lone.values
        fits &= (lower <= level) & (level <= upper) & ~is_rounded
        fits &= (cost == 0) | ((b == 0) & ~self.losses.is_curved[lone.rows])
        meeting = (self.losses.b[first.rows] + self.losses.b[second.rows]) / (2 * first.values)
        fits &= meeting <= b / lone.values
        matrix = self.entries.sparse(len(self.has_row), len(self.has_column))
        both = matrix[first.rows] + matrix[second.rows]
        both.eliminate_zeros()
        return fits & (np.diff(both.indptr) == 1)


@dataclass(frozen=True, eq=False)
class Merge:
    """Stationarity in the variable makes the base's multiplier `level` − `ratio`·α."""

    column: Index
    survivor: Index
    base: Index
    ratio: Array
    pivot: Array  # the variable's coefficient in the base
    level: Array
    first: Losses
    second: Losses
    others: Entries  # the base's other terms, with a row for each merge

    @cached_property
    def losses(self) -> Losses:
        first, second, ratio = self.first, self.second, self.ratio
        b, is_rounded = _difference(first.b, ratio * second.b)
        lower, upper = _allowed(second, self.level, ratio)
        for end in (second.lower, second.upper):
            is_rounded |= _difference(self.level, np.where(np.isinf(end), 0.0, end))[1]
        # The two rows give way like springs in series.
        lent = second.stiffness / ratio**2
        stiffness = np.minimum(first.stiffness, lent)
        both = first.is_curved & second.is_curved
        stiffness[both] = 1 / (1 / first.stiffness[both] + 1 / lent[both])
        is_rounded |= both | ~_is_power_of_two(ratio)
        return Losses(
            b, np.maximum(first.lower, lower), np.minimum(first.upper, upper), stiffness, is_rounded
        )

    def undo(self, values: FullPoint) -> None:
        """Share the merged r out between the two rows, and give the variable what that needs."""
        first, second, ratio = self.first, self.second, self.ratio
        r = values.r[self.survivor]
        alpha = values.alpha[self.survivor]
        values.alpha[self.base] = np.clip(self.level - ratio * alpha, second.lower, second.upper)

        merged = self.losses
        pull = merged.multipliers(r, np.zeros(len(r)))
        # Past a bound of α, the row whose bound that is gives way. If both are hard, the first.
        is_above = r > pull / merged.stiffness
        first_gives = np.where(is_above, first.upper == merged.upper, first.lower == merged.lower)
        of_first = pull / first.stiffness
        of_second = np.where(first_gives, -ratio * pull / second.stiffness, (of_first - r) / ratio)
        values.r[self.survivor] = np.where(first_gives, r + ratio * of_second, of_first)
        values.r[self.base] = of_second
        others = self.others.times(values.x, len(r))
        values.x[self.column] = (of_second + second.b - others) / self.pivot + 0.0


@dataclass(frozen=True, eq=False)
class Join:
    first: Index
    second: Index

    def undo(self, values: FullPoint) -> None:
        _, r, alpha = values
        r[self.second] = -r[self.first]
        alpha[self.second] = np.maximum(-alpha[self.first], 0.0)
        alpha[self.first] = np.maximum(alpha[self.first], 0.0)


@dataclass(frozen=True, eq=False)
class Drop:
    floors: Entries

    def undo(self, values: FullPoint) -> None:
        rows, columns, coefficients = self.floors
        values.r[rows] = coefficients * values.x[columns]
        values.alpha[rows] = 0.0


@dataclass(frozen=True, eq=False)
class Split:
    floors: list[Entries]
    lone: Entries
    twins: Index
    cost: Array

    def undo(self, values: FullPoint) -> None:
        x, r, alpha = values
        own, twin = x[self.lone.columns], x[self.twins]
        higher = np.maximum(own, twin)
        x[self.lone.columns] = higher
        for (rows, _, coefficients), before in zip(
            (*self.floors, self.lone), (own, twin, own), strict=True
        ):
            r[rows] += coefficients * (higher - before)
        lift = sum(floor.values * alpha[floor.rows] for floor in self.floors)
        alpha[self.lone.rows] = -(self.cost + lift) / self.lone.values


def _allowed(base: Losses, level: Array, ratio: Array) -> Array:
    """The lowest and highest α that keep the base's multiplier in its box."""
    one, other = (level - base.lower) / ratio, (level - base.upper) / ratio
    return np.array([np.minimum(one, other), np.maximum(one, other)]) + 0.0


def _is_power_of_two(values: Array) -> Mask:
    return np.abs(np.frexp(values)[0]) == 0.5


def _difference(first: Array, second: Array) -> tuple[Array, Mask]:
    """The difference, and whether it was rounded."""
    difference = first - second
    return difference, (first - difference != second) | (difference + second != first)


def _summed(entries: Entries) -> tuple[Entries, Index]:
    """With entries in one place added up, of which there are two at most; and the rounded rows."""
    places = entries.rows * (entries.columns.max() + 1) + entries.columns
    order = np.argsort(places, kind="stable")
    entries = entries.take(order)
    twice = where(np.diff(places[order]) == 0)
    values = entries.values
    values[twice], is_rounded = _difference(values[twice], -values[twice + 1])
    values[twice + 1] = 0.0
    return entries.take(values != 0), entries.rows[twice[is_rounded]]
