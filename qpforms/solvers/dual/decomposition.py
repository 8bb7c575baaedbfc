"""Solve the dual of a large program a block at a time, needing only inner products.

A block holds the free multipliers and the worst violators. So it shrinks onto the rows that still
matter, and the others cost only an update of their gradient.
"""

from dataclasses import dataclass

import numpy as np

from qpforms.certificate.proof import DEFAULT_TOL
from qpforms.data.kernels.rough import RoughScores
from qpforms.form import offsets
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, Index, where
from qpforms.numerics.clock import Clock
from qpforms.solvers.dual.state import DualState

# The fewest rows of each kind that join a block. Beyond that, it takes one for so many rows, and
# one for so many free multipliers. They make up at most this share of the largest block.
NEWCOMERS, ROWS_PER_NEWCOMER, FREE_PER_NEWCOMER, MOST_NEWCOMERS = 96, 60, 8, 0.1
# Blocks that may pass without halving the violation, or gaining this many times the rounding.
MAX_STALLS, CLEAR_GAIN = 30, 1e3
# While violators wait outside a block, solving it exactly would be wasted. It is solved to the
# first share of the violation if they violate by more than the second, and otherwise to that.
ROUGHLY, CLOSELY = 0.2, 0.02
# The gap in plain floats must be this share of the one that is wanted.
GAP_MARGIN = 0.9
# Where no block can hold all free multipliers, each digit is slow, and this gap is enough.
CROWDED_GAP = DEFAULT_TOL / 4
START_SAMPLE = 64  # rows whose mean ranks all the others


@dataclass(frozen=True, eq=False)
class _Violations:
    """The gradient, relative to the level that the free multipliers of each group should share."""

    G: Array
    rising: Array  # G where v can rise, and −∞ elsewhere
    falling: Array  # G where v can fall, and +∞ elsewhere
    free: Index
    extremes: Index  # the steepest riser and faller of each group
    worst: float  # the largest gain that a pair in one group offers
    unit: float  # of the scores

    @classmethod
    def of(cls, state: DualState) -> "_Violations":
        form = state.form
        can_rise, can_fall = state.v < state.high, state.v > state.low
        is_free = can_rise & can_fall
        rising = np.where(can_rise, state.G, -np.inf)
        falling = np.where(can_fall, state.G, np.inf)
        levels = np.zeros(form.groups)
        extremes = []
        worst = 0.0
        for group, rows in enumerate(state.groups):
            riser, faller = rising[rows].argmax(), falling[rows].argmin()
            if isinstance(rows, np.ndarray):
                riser, faller = rows[riser], rows[faller]
            extremes += [riser, faller]
            top, bottom = float(rising[riser]), float(falling[faller])
            if not form.has_offset:
                top, bottom = max(top, 0.0), min(bottom, 0.0)
            elif len(shared := state.G[rows][is_free[rows]]):
                levels[group] = shared.sum() / len(shared)
            else:
                levels[group] = offsets.central(top, bottom)
            worst = max(worst, top - bottom)
        level = levels[form.group]
        rising -= level
        falling -= level
        unit = form.unit or float(np.abs(levels).max())
        free = where(is_free)
        return cls(state.G - level, rising, falling, free, np.array(extremes), worst, unit)

    def outside(self, index: Index) -> float:
        """The worst violation among the rows that are not in a block."""
        pressure = np.maximum(self.rising, -self.falling)
        pressure[index] = -np.inf
        return float(pressure.max())


def solve(state: DualState, clock: Clock, tol: float = 0.0) -> None:
    """Improve the state until its relative gap is below tol or, if that is 0, as far as it goes."""
    if state.rough:
        _improve(state, clock, tol)
        state.sharpen()
    _improve(state, clock, tol)


def _improve(state: DualState, clock: Clock, tol: float) -> None:
    """As `solve`, in the precision that the state has."""
    while len(state.pending):
        if not _has_time(state, clock):
            return
        state.enter_batch()

    best = np.inf
    stalls = 0
    were_free = state.form.n
    while stalls < MAX_STALLS and _has_time(state, clock):
        violations = _Violations.of(state)
        floor = state.resolution()
        if _is_solved(state, violations, floor, tol):
            return

        index = _select(state, violations, newly_free=len(violations.free) - were_free)
        were_free = len(violations.free)
        block = state.block(index)
        block.G[:-1] = violations.G[index]  # without its level, it keeps more digits
        worst = violations.worst
        waiting = violations.outside(index)
        share = tol if waiting <= floor else ROUGHLY if waiting > CLOSELY * worst else CLOSELY
        block.solve(max(floor, share * worst), clock)

        gain = (block.v[:-1] - state.v[index]) @ (violations.G[index] + block.G[:-1])
        state.accept(block)
        del block  # so that a larger one can have its memory
        has_progressed = worst < best / 2 or gain > CLEAR_GAIN * floor * np.abs(state.v).sum()
        stalls = 0 if has_progressed else stalls + 1
        best = min(best, worst)


def start(form: Form, rough: RoughScores | None = None) -> Array:
    """Feasible multipliers γ. A fixed mass goes to the rows that fall shortest of a sample's w."""
    gamma = np.zeros(form.n)
    if not form.fixes_mass:
        return gamma
    sample = np.zeros(form.n)
    sample[:: max(1, form.n // START_SAMPLE)] = 1.0
    sample *= form.mass / sample.sum()
    r = form.q - form.sign * (rough or form.rows).scores(form.rows.combine(form.sign * sample))
    for group, mass in enumerate(np.abs(form.needed)):
        rows = np.arange(form.n)[form.members(group)]
        order = rows[np.argsort(-r[rows])]
        caps = form.caps[order]
        gamma[order] = np.clip(mass - (np.cumsum(caps) - caps), 0.0, caps)
    return gamma


def _has_time(state: DualState, clock: Clock) -> bool:
    """A search in float32 must leave time for the pass in float64 that proves its result."""
    return clock.tick("SMO") and not (state.rough and state.rough.precise_seconds > clock.remaining)


def _is_solved(state: DualState, violations: _Violations, floor: float, tol: float) -> bool:
    if violations.worst <= 2 * floor:
        return True
    if len(violations.free) > (1 - 3 * MOST_NEWCOMERS) * state.largest_block:
        tol = max(tol, CROWDED_GAP) if state.form.n > state.largest_block else tol
    if not tol or violations.worst >= violations.unit:
        return False
    value, gap = state.values()
    return gap <= GAP_MARGIN * tol * abs(value)


def _select(state: DualState, violations: _Violations, newly_free: int) -> Index:
    """The next block: the free rows, rows that would rise and fall, and rows next to the margin."""
    n, free = state.form.n, violations.free
    count = max(NEWCOMERS, len(free) // FREE_PER_NEWCOMER, n // ROWS_PER_NEWCOMER, newly_free)
    count = min(count, int(MOST_NEWCOMERS * state.largest_block))
    room = state.largest_block - 3 * count - len(violations.extremes)
    distance = np.abs(violations.G)
    kept = _largest(distance[free], free, room if n > state.largest_block else n)
    is_chosen = np.zeros(n, dtype=np.bool_)
    is_chosen[kept] = True

    top = max(violations.rising[violations.extremes].max(), 0.0)
    bottom = min(violations.falling[violations.extremes].min(), 0.0)
    up = where((violations.rising > bottom) & ~is_chosen)
    down = where((violations.falling < top) & ~is_chosen)
    for rows, pressure in (up, violations.G[up]), (down, -violations.G[down]):
        # The very worst violators tend to be neighbours, and one step mends them all. So mix them.
        luck = np.square(np.square(state.random.random(len(rows)))) + EPS
        is_chosen[_largest(pressure * luck, rows, count)] = True

    # Rows next to the margin are the ones that will absorb the change.
    distance[kept] = np.inf
    is_chosen[distance.argpartition(min(count, n - 1))[:count]] = True
    is_chosen[violations.extremes] = True
    return state.by_group(where(is_chosen))


def _largest(values: Array, rows: Index, count: int) -> Index:
    """The rows whose values are largest."""
    return rows[values.argpartition(-count)[-count:]] if len(rows) > count else rows
