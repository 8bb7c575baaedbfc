"""Solve the dual of a large program a block at a time, needing only inner products.

A block holds the free multipliers and the worst violators. So it shrinks onto the rows that still
matter, and the others cost only an update of their gradient.
"""

from dataclasses import dataclass

import numpy as np

from qpforms.data.kernels.rough import RoughScores
from qpforms.form import offsets
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, Index, length, pick, where
from qpforms.numerics.clock import Clock
from qpforms.solvers.dual.face import Face
from qpforms.solvers.dual.smo import DualBlock
from qpforms.solvers.primal.interior import Estimate

MAX_BLOCK = 5000
# The fewest rows of each kind that join a block. Beyond that, it takes one for so many rows, and
# one for so many free multipliers.
NEWCOMERS, ROWS_PER_NEWCOMER, FREE_PER_NEWCOMER = 96, 60, 8
# Blocks that may pass without halving the violation, or gaining this many times the rounding.
MAX_STALLS, CLEAR_GAIN = 30, 1e3
# While violators wait outside a block, solving it exactly would be wasted. It is solved to the
# first share of the violation if they violate by more than the second, and otherwise to that.
ROUGHLY, CLOSELY = 0.2, 0.02
# The gap in plain floats must be this share of the one that is wanted.
GAP_MARGIN = 0.9
NEAR=1
GROW=1
START_SAMPLE = 64  # rows whose mean ranks all the others


class DualState:
    """v = signs·α in its box, and the dual's gradient G there. Caps must be finite."""

    def __init__(self, form: Form, gamma: Array, rough: RoughScores | None = None) -> None:
        assert form.held is None, "the dual solvers know nothing of held rows"
        self.form = form
        self.rough = rough
        self.random = np.random.default_rng(0)
        self.signs = form.a if form.has_offset else np.ones(form.n)
        self.flips = self.signs * form.sign
        ends = self.signs * form.caps * form.kappa
        self.low = np.minimum(ends, 0.0)
        self.high = np.maximum(ends, 0.0)
        self.v = self.signs * gamma * form.kappa
        self.G = self._gradient()
        self.face = Face(form.n)
        self._space = np.empty(0)

    @property
    def w(self) -> Array:
        return self.form.rows.combine(self.flips * self.v)

    def estimate(self) -> Estimate:
        alpha = np.abs(self.v)
        form = self.form
        gamma = np.where(alpha >= self.high - self.low, form.caps, alpha / form.kappa)
        return Estimate(form.point(self.w, self.offsets()), gamma)

    def offsets(self) -> Array:
        return offsets.best_shifts(self.form, self.signs * self.G).central()

    def values(self) -> tuple[float, float]:
        """The dual objective, and the gap to the primal one at the best offset."""
        form = self.form
        alpha = np.abs(self.v)
        r = self.signs * self.G - form.offset_terms(self.offsets())
        gap = (self.high - self.low - alpha) @ np.maximum(r, 0) + alpha @ np.maximum(-r, 0)
        return float((form.q * alpha).sum() + self.v @ self.G) / 2, float(gap)

    def by_group(self, index: Index) -> Index:
        """Some rows in the order that a block needs."""
        if self.form.groups == 1:
            return index
        return index[np.argsort(self.form.group[index], kind="stable")]

    def block(self, index: Index) -> DualBlock:
        form = self.form
        m = len(index)
        if len(self._space) < (m + 1) ** 2:
            self._space = np.empty(0)
            self._space = np.empty(2 * (m + 1) ** 2)
        Q = self._space[: (m + 1) ** 2].reshape(m + 1, m + 1)
        form.rows.gram(index, self.flips[index], Q)
        Q[m] = Q[:, m] = 0.0
        spare = 0.0 if form.has_offset else np.inf
        _, starts = np.unique(pick(form.group, index), return_index=True)
        return DualBlock(
            Q,
            np.append(self.G[index], 0.0),
            np.append(self.v[index], 0.0),
            np.append(self.low[index], -spare),
            np.append(self.high[index], spare),
            np.append(starts, m + 1),
            index,
            self.face,
        )

    def accept(self, index: Index, block: DualBlock) -> None:
        self.v[index] = block.v[:-1]
        self.G = self._gradient()

    def sharpen(self) -> None:
        """Go on in float64."""
        self.rough = None
        self.G = self._gradient()

    def resolution(self) -> float:
        """The violation below which rounding decides."""
        extent = self.form.rows.extent
        if self.rough:
            return self.rough.noise() + EPS * self.form.q_size
        if self.form.rows.explicit:
            size = extent.radius**2 * length(self.v)
        else:  # the kernel values' roundings add up like a random walk
            size = length(extent.magnitude * self.w)
        return 4 * EPS * (size + (self.form.q_size or float(np.abs(self.G).max())))

    def _gradient(self) -> Array:
        # Kernel rows remember their last product, so this costs only the rows that moved.
        return self.signs * self.form.q - self.flips * (self.rough or self.form.rows).scores(self.w)


@dataclass(frozen=True, eq=False)
class _Violations:
    """The gradient, relative to the level that the free multipliers of each group should share."""

    G: Array
    rising: Array  # G where v can rise, and −∞ elsewhere
    falling: Array  # G where v can fall, and +∞ elsewhere
    free: Index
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
        worst = 0.0
        for group in range(form.groups):
            rows = form.members(group)
            top, bottom = float(rising[rows].max()), float(falling[rows].min())
            if not form.has_offset:
                top, bottom = max(top, 0.0), min(bottom, 0.0)
            elif is_free[rows].any():
                levels[group] = state.G[rows][is_free[rows]].mean()
            else:
                levels[group] = offsets.central(top, bottom)
            worst = max(worst, top - bottom)
        level = levels[form.group]
        unit = form.unit or float(np.abs(levels).max())
        return cls(state.G - level, rising - level, falling - level, where(is_free), worst, unit)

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
    best = np.inf
    stalls = 0
    were_free = state.form.n
    while stalls < MAX_STALLS and clock.tick("SMO"):
        violations = _Violations.of(state)
        worst = violations.worst
        floor = state.resolution()
        if worst <= 2 * floor or (tol and worst < violations.unit and _is_within(state, tol)):
            return

        index = _select(state, violations, len(violations.free) - were_free)
        were_free = len(violations.free)
        waiting = violations.outside(index)
        share = tol if waiting <= floor else ROUGHLY if waiting > CLOSELY * worst else CLOSELY
        block = state.block(index)
        block.G[:-1] = violations.G[index]  # without its level, it keeps more digits
        block.solve(max(floor, share * worst), clock)

        mean_slope = (violations.G[index] + block.G[:-1]) / 2
        gain = 2 * (block.v[:-1] - state.v[index]) @ mean_slope
        state.accept(index, block)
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


def _is_within(state: DualState, tol: float) -> bool:
    value, gap = state.values()
    return gap <= GAP_MARGIN * tol * abs(value)


def _select(state: DualState, violations: _Violations, growth: int) -> Index:
    """The next block: the free rows, rows that would rise and fall, and rows next to the margin."""
    form, free = state.form, violations.free
    count = max(NEWCOMERS, len(free) // FREE_PER_NEWCOMER, form.n // ROWS_PER_NEWCOMER, int(GROW*growth))
    count = min(count, MAX_BLOCK // 10)
    rising, falling = violations.rising.copy(), violations.falling.copy()
    top, bottom = max(rising.max(), 0.0), min(falling.min(), 0.0)
    distance = np.abs(violations.G)
    kept = _largest(distance, free, MAX_BLOCK - 3 * count)
    rising[kept] = -np.inf
    falling[kept] = distance[kept] = np.inf

    # The very worst violators tend to be neighbours, and one step mends them all. So mix them.
    luck = np.square(np.square(state.random.random(form.n))) + EPS
    up = _largest(rising * luck, where(rising > bottom), count)
    down = _largest(-falling * luck, where(falling < top), count)
    rows = np.arange(form.n)
    groups = [rows[form.members(group)] for group in range(form.groups)]
    worst_up = [members[np.argmax(rising[members])] for members in groups]
    worst_down = [members[np.argmin(falling[members])] for members in groups]
    # Rows next to the margin are the ones that will absorb the change.
    near = _largest(-distance, rows, int(NEAR*count))
    is_chosen = np.zeros(form.n, dtype=np.bool_)
    is_chosen[np.concatenate([kept, up, down, worst_up, worst_down, near])] = True
    return state.by_group(where(is_chosen))


def _largest(values: Array, among: Index, count: int) -> Index:
    return among[np.argpartition(-values[among], count)[:count]] if len(among) > count else among
