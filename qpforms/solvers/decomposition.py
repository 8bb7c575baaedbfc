"""Solve the dual of a large program a block at a time, needing only inner products.

A block holds the free multipliers and the worst violators. So it shrinks onto the rows that still
matter, and the others cost only an update of their gradient.
"""

import numpy as np

from qpforms.core import offsets
from qpforms.core.arrays import EPS, Array, Index, length
from qpforms.core.form import Form
from qpforms.solvers.clock import Clock
from qpforms.solvers.interior import Estimate
from qpforms.solvers.smo import Block

MAX_BLOCK = 5000
NEWCOMERS = 96


class DualState:
    """v = signs·α in its box, and the dual's gradient G there. Caps must be finite."""

    def __init__(self, form: Form, gamma: Array) -> None:
        self.form, self.random = form, np.random.default_rng(0)
        self.signs = form.a if form.has_offset else np.ones(form.n)
        self.flips = self.signs * form.sign
        ends = self.signs * form.caps * form.kappa
        self.low, self.high = np.minimum(ends, 0.0), np.maximum(ends, 0.0)
        self.v = self.signs * gamma * form.kappa
        self.G = self._gradient()

    @property
    def w(self) -> Array:
        return self.form.rows.combine(self.flips * self.v)

    def estimate(self) -> Estimate:
        alpha, form = np.abs(self.v), self.form
        gamma = np.where(alpha >= self.high - self.low, form.caps, alpha / form.kappa)
        return Estimate(np.append(self.w, self.offset()), gamma)

    def offset(self) -> float:
        form = self.form
        if not form.has_offset:
            return 0.0
        return offsets.central(*offsets.best_shifts(form, self.signs * self.G))

    def values(self) -> tuple[float, float]:
        """The dual objective, and the gap to the primal one at the best offset."""
        form, alpha = self.form, np.abs(self.v)
        r = self.signs * self.G - form.a * self.offset()
        gap = (self.high - self.low - alpha) @ np.maximum(r, 0) + alpha @ np.maximum(-r, 0)
        return float(form.q * alpha.sum() + self.v @ self.G) / 2, float(gap)

    def block(self, index: Index) -> Block:
        m, spare = len(index), 0.0 if self.form.has_offset else np.inf
        Q = np.empty((m + 1, m + 1))
        self.form.rows.gram(index, self.flips[index], Q)
        Q[m] = Q[:, m] = 0.0
        G, v = np.append(self.G[index], 0.0), np.append(self.v[index], 0.0)
        return Block(
            Q, G, v, np.append(self.low[index], -spare), np.append(self.high[index], spare)
        )

    def accept(self, index: Index, block: Block) -> None:
        self.v[index] = block.v[:-1]
        self.G = self._gradient()

    def _gradient(self) -> Array:
        # Kernel rows remember their last product, so this costs only the rows that moved.
        return self.signs * self.form.q - self.flips * self.form.rows.scores(self.w)

    def resolution(self) -> float:
        """The violation below which rounding decides."""
        extent = self.form.rows.extent
        if self.form.rows.explicit:
            size = extent.radius**2 * length(self.v)
        else:  # the kernel values' roundings add up like a random walk
            size = length(extent.magnitude * self.w)
        return 4 * EPS * (size + (self.form.q or float(np.abs(self.G).max())))


def solve(state: DualState, clock: Clock, tol: float = 0.0) -> None:
    """Improve the state until its relative gap is below tol or, if that is 0, as far as it goes."""
    form, best, stalls = state.form, np.inf, 0
    while stalls < 30 and clock.tick("SMO"):
        rising = np.where(state.v < state.high, state.G, -np.inf)
        falling = np.where(state.v > state.low, state.G, np.inf)
        top, bottom = float(rising.max()), float(falling.min())
        if not form.has_offset:
            top, bottom = max(top, 0.0), min(bottom, 0.0)
        violation, floor = top - bottom, state.resolution()
        if violation <= 2 * floor:
            return
        if tol and violation < (form.q or abs(top)):
            value, gap = state.values()
            if gap <= 0.9 * tol * abs(value):
                return

        index, level = _select(state, rising, falling, top, bottom)
        rising[index], falling[index] = -np.inf, np.inf
        # While violators wait outside the block, solving it exactly would be wasted.
        waiting = max(float(rising.max()) - level, level - float(falling.min()))
        block = state.block(index)
        rough = 0.2 * violation if waiting > 0.02 * violation else 0.02 * violation
        block.solve(max(floor, rough if waiting > floor else tol * violation), clock)
        gain = (block.v[:-1] - state.v[index]) @ (block.G[:-1] + state.G[index] - 2 * level)
        state.accept(index, block)
        progressed = violation < best / 2 or gain > 1e3 * floor * np.abs(state.v).sum()
        best, stalls = min(best, violation), 0 if progressed else stalls + 1


def _select(
    state: DualState, rising: Array, falling: Array, top: float, bottom: float
) -> tuple[Index, float]:
    """The next block, and the level that the gradient of its free multipliers should reach."""
    free = np.flatnonzero((state.v > state.low) & (state.v < state.high))
    level = float(state.G[free].mean()) if len(free) else (top + bottom) / 2
    level *= state.form.has_offset
    n = state.form.n
    count = min(max(NEWCOMERS, len(free) // 8, n // 60), MAX_BLOCK // 10)
    distance = np.abs(state.G - level)
    kept = _largest(distance, free, MAX_BLOCK - 3 * count)
    rising[kept], falling[kept], distance[kept] = -np.inf, np.inf, np.inf
    # The very worst violators tend to be neighbours, and one step mends them all. So mix them.
    luck = np.square(np.square(state.random.random(n))) + 1e-9
    up = _largest((rising - level) * luck, np.flatnonzero(rising > bottom), count)
    down = _largest((level - falling) * luck, np.flatnonzero(falling < top), count)
    worst = [np.argmax(rising), np.argmin(falling)]
    # Rows next to the margin are the ones that will absorb the change.
    near = _largest(-distance, np.arange(n), count)
    return np.unique(np.concatenate([kept, up, down, worst, near])), level


def _largest(values: Array, among: Index, count: int) -> Index:
    return among[np.argpartition(-values[among], count)[:count]] if len(among) > count else among


def start(form: Form) -> Array:
    """Feasible multipliers γ. In (1) they go to the rows that a sample scores lowest."""
    gamma, mass = np.zeros(form.n), -form.fixed[0, -1]
    if mass > 0:
        gamma[:: max(1, form.n // 64)] = 1.0
        order = np.argsort(form.rows.scores(form.rows.combine(gamma)))
        caps = form.caps[order]
        gamma[order] = np.clip(mass - (np.cumsum(caps) - caps), 0.0, caps)
    return gamma
