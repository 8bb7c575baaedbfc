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
# one for so many free multipliers. But it takes no more than the last number.
NEWCOMERS, ROWS_PER_NEWCOMER, FREE_PER_NEWCOMER, MOST_NEWCOMERS = 96, 60, 8, 500
# While this share of the newcomers' number violate by that share of the worst, the free rows have
# not settled, and a block keeps only so many of them.
MANY_WAITING, CLEAR_VIOLATION, UNSETTLED_FREE = 0.3, 0.05, 400
# Blocks that may pass without halving the violation, or gaining this many times the rounding.
MAX_STALLS, CLEAR_GAIN = 30, 1e3
# Float32 rounds far more, and a crowded block gains far less, so there it is enough that the
# multipliers climb a slope of this many roundings.
CLEAR_SLOPE = 4
# While violators wait outside a block, solving it exactly would be wasted. It is solved to the
# first share of the violation if they violate by more than the second, and otherwise to that.
ROUGHLY, CLOSELY = 0.15, 0.02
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

    def outside(self, index: Index) -> Array:
        """Each row's violation, or −∞ for those in a block."""
        pressure = np.maximum(self.rising, -self.falling)
        pressure[index] = -np.inf
        return pressure


def solve(
    state: DualState, clock: Clock, tol: float = 0.0, rough: RoughScores | None = None
) -> None:
    """Improve the state until its relative gap is below tol or, if that is 0, as far as it goes."""
    while len(state.pending):
        if clock.expired:
            return
        state.enter_batch()
    if rough:
        state.coarsen(rough)
        _improve(state, clock, tol)
        state.sharpen()
    _improve(state, clock, tol)


def _improve(state: DualState, clock: Clock, tol: float) -> None:
    """As `solve`, in the precision that the state has."""
    best = np.inf
    stalls = 0
    affordable = NEWCOMERS
    while stalls < MAX_STALLS and _has_time(state, clock):
        started = clock.seconds
        violations = _Violations.of(state)
        floor = state.resolution()
        is_crowded = len(violations.free) > _room(state, 0)
        if _is_solved(state, violations, floor, max(tol, CROWDED_GAP) if is_crowded else tol):
            return

        count = int(min(_newcomers(state, len(violations.free)), affordable))
        index = _select(state, violations, count)
        change, gain = _solve_block(state, violations, index, clock, tol, floor)

        has_progressed = violations.worst < best / 2 or gain > CLEAR_GAIN * floor * _sum(state.v)
        if state.rough or is_crowded:
            has_progressed |= gain > CLEAR_SLOPE * floor * _sum(change)
        stalls = 0 if has_progressed else stalls + 1
        best = min(best, violations.worst)
        pace = (clock.seconds - started + EPS) / count
        affordable = max(clock.remaining / 2 / pace, NEWCOMERS)


def _solve_block(
    state: DualState, violations: _Violations, index: Index, clock: Clock, tol: float, floor: float
) -> tuple[Array, float]:
    """Solve a block as closely as is worthwhile. Return its change, and twice the dual's gain."""
    worst = violations.worst
    waiting = violations.outside(index).max()
    share = tol if waiting <= floor else ROUGHLY if waiting > CLOSELY * worst else CLOSELY
    block = state.block(index)
    block.G[:-1] = violations.G[index]  # without its level, it keeps more digits
    block.solve(max(floor, share * worst), clock)
    change = block.v[:-1] - state.v[index]
    state.accept(block)
    return change, float(change @ (violations.G[index] + block.G[:-1]))


def start(form: Form, rough: RoughScores | None = None) -> Array:
    """Feasible multipliers γ. A fixed mass goes to the rows that fall shortest of a sample's w."""
    gamma = np.zeros(form.n)
    if not form.fixes_mass:
        return gamma
    sample = np.arange(0, form.n, max(1, form.n // START_SAMPLE))
    coef = form.sign[sample] * form.mass / len(sample)
    if rough:
        scores = rough.scores(sample, coef)
    else:
        on_all_rows = np.zeros(form.n)
        on_all_rows[sample] = coef
        scores = form.rows.scores(form.rows.combine(on_all_rows))
    r = form.q - form.sign * scores
    for group, mass in enumerate(np.abs(form.needed)):
        rows = np.arange(form.n)[form.members(group)]
        order = rows[np.argsort(-r[rows])]
        caps = form.caps[order]
        gamma[order] = np.clip(mass - (np.cumsum(caps) - caps), 0.0, caps)
    return gamma


def _has_time(state: DualState, clock: Clock) -> bool:
    """A search in float32 must leave time for the pass in float64 that proves its result."""
    return clock.tick("SMO") and state.seconds_to_sharpen() <= clock.remaining


def _is_solved(state: DualState, violations: _Violations, floor: float, tol: float) -> bool:
    if violations.worst <= 2 * floor:
        return True
    if not tol or violations.worst >= violations.unit:
        return False
    value, gap = state.values()
    return gap <= GAP_MARGIN * tol * abs(value)


def _newcomers(state: DualState, free: int) -> int:
    """The number of rows of each kind that join a block."""
    n, largest = state.form.n, state.largest_block
    wanted = max(NEWCOMERS, n // ROWS_PER_NEWCOMER, free // FREE_PER_NEWCOMER)
    fitting = max(NEWCOMERS, (largest - free) // 5) if n > largest else n
    return min(wanted, fitting, MOST_NEWCOMERS)


def _room(state: DualState, count: int) -> int:
    """The most free rows that fit in a block beside the newcomers."""
    if state.form.n <= state.largest_block:
        return state.form.n
    return state.largest_block - 4 * max(count, NEWCOMERS) - 2 * state.form.groups


def _select(state: DualState, violations: _Violations, count: int) -> Index:
    """The next block: the free rows, rows that would rise and fall, and rows next to the margin."""
    n, free = state.form.n, violations.free
    room = _room(state, count)
    if _is_unsettled(state, violations, count):
        room = min(room, UNSETTLED_FREE)
    distance = np.abs(violations.G)
    kept = _largest(distance[free], free, room)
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
    distance[free] = np.inf
    near = int(state.neighbours * count)
    is_chosen[_largest(-distance, np.arange(n), near)] = True
    is_chosen[violations.extremes] = True
    return state.by_group(where(is_chosen))


def _is_unsettled(state: DualState, violations: _Violations, count: int) -> bool:
    needs_newton = len(state.face.rows) > 0  # which must see all free rows at once
    if len(violations.free) <= UNSETTLED_FREE or needs_newton:
        return False
    is_waiting = violations.outside(violations.free) > CLEAR_VIOLATION * violations.worst
    return bool(np.count_nonzero(is_waiting) > MANY_WAITING * count)


def _sum(values: Array) -> float:
    return float(np.abs(values).sum())


def _largest(values: Array, rows: Index, count: int) -> Index:
    """The rows whose values are largest."""
    return rows[values.argpartition(-count)[-count:]] if len(rows) > count else rows
