"""Sequential minimal optimisation on a block of the dual, with second-order pair selection.

    maximise  G·Δv − ½ ΔvᵀQΔv   subject to   low ≤ v ≤ high,   ΣΔv = 0

v is α times the signs a. The last variable is a spare with no row in Q. It is free in a program
without an offset, where pairing with it moves one multiplier alone, and fixed otherwise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy.linalg import blas

from qpforms.core.arrays import EPS, Array, Index, length
from qpforms.core.jit import jit_finite, larger, smaller
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import lower_factor

BLOCKED = 1e300
MAX_SIZE = 2**13  # of a block
# Work for the compiled loop between looks at the clock and at Ctrl-C: about 30 ms.
CHUNK = 20_000_000


@dataclass(frozen=True, eq=False)
class Block:
    Q: Array
    G: Array  # the gradient at v; both change in place
    v: Array
    low: Array
    high: Array

    def steps(self, count: int, tol: float, pair: Index | None = None) -> float:
        """Take up to `count` steps, noting the last `pair`. Return the violation that is left."""
        pair = np.empty(2, dtype=np.intp) if pair is None else pair
        work = np.empty((3, len(self.v)))
        return _steps(self.Q, self.G, self.v, self.low, self.high, tol, count, work, pair)

    def solve(self, tol: float, clock: Clock) -> None:
        """Alternate SMO, which finds the free multipliers, with Newton steps, which settle them."""
        m, best, stalls = len(self.v), np.inf, 0
        lengths = np.sqrt(np.abs(self.Q.diagonal()))
        while stalls < 12 and clock.tick("SMO"):
            # As the multipliers grow, so does the violation that rounding alone explains.
            tol = max(tol, EPS * float(lengths.max()) * length(lengths * self.v))
            free = int(np.count_nonzero((self.v > self.low) & (self.v < self.high)))
            count = 4 * m + free**3 // (60 * m)  # about the cost of the Newton step
            violation = np.inf
            for _ in range(1 + count * m // CHUNK):
                if violation > tol and not clock.expired:
                    violation = self.steps(min(count, CHUNK // m), tol)
            if violation <= tol:
                return
            gain = self._newton(clock)
            stalls = 0 if violation < best / 2 or gain > tol else stalls + 1
            best = min(best, violation)

    def _newton(self, clock: Clock) -> float:
        """Maximise over the free multipliers, pinning each that meets a bound. Return a gain.

        With Q = LLᵀ the step is L⁻ᵀy, and each pin is one more direction that y must avoid.
        """
        free = np.flatnonzero(((self.v > self.low) & (self.v < self.high))[:-1])
        balanced = self.high[-1] == 0
        if len(free) <= balanced:
            return 0.0
        rows = self.Q[free]
        factor = _cholesky(rows.take(free, axis=1))
        v, low, high, G = self.v[free], self.low[free], self.high[free], self.G[free]
        y = blas.dtrsv(factor, G - balanced * G.mean(), lower=True)
        pins, pinned, moving = np.empty((len(free), len(free))), 0, np.ones(len(free))
        avoid = np.ones(len(free)) if balanced else None
        while pinned < len(free) and not clock.expired:
            if avoid is not None:
                direction = blas.dtrsv(factor, avoid, lower=True)
                for _ in range(2):
                    direction -= (pins[:pinned] @ direction) @ pins[:pinned]
                pins[pinned] = direction = direction / np.linalg.norm(direction)
                y -= (direction @ y) * direction
                pinned += 1
            step = blas.dtrsv(factor, y, lower=True, trans=1) * moving
            if balanced:
                step -= moving * (step.sum() / moving.sum())
            space = np.where(step > 0, high, low) - v
            fractions = np.divide(space, step, out=np.full(len(v), np.inf), where=step != 0)
            blocker = int(np.argmin(fractions))
            fraction = min(float(fractions[blocker]), 1.0)
            v = np.clip(v + fraction * step, low, high)
            if fraction == 1:
                break
            v[blocker] = (high if step[blocker] > 0 else low)[blocker]
            y *= 1 - fraction
            moving[blocker], avoid = 0.0, np.eye(1, len(v), blocker)[0]
        change = v - self.v[free]
        response = change @ rows
        gain = float(change @ (G - balanced * G.mean() - response[free] / 2))
        if not gain > 0:
            return 0.0
        self.v[free] = v
        self.G[:] -= response
        return gain / float(np.abs(self.v[:-1]).sum() + 1e-300)


def _cholesky(Q: Array) -> Array:
    """The factor of Q plus the least ridge that makes one exist. Q is often singular."""
    diagonal, ridge = Q.diagonal() + 1e-8 * Q.diagonal().max() + 1e-200, 1e-15 * len(Q) ** 0.5
    while True:
        raised = Q.copy()
        raised[np.diag_indices(len(Q))] += ridge * diagonal
        if (factor := lower_factor(raised.T)) is not None:
            return factor
        ridge *= 100


@register_jitable
def _tag(value: float, index: int) -> float:
    """The value with an index in its last bits, so that a vectorised maximum also says where."""
    return np.int64(np.float64(value).view(np.int64) & -MAX_SIZE | index).view(np.float64)


@register_jitable
def _untag(value: float) -> Any:
    return np.float64(value).view(np.int64) & (MAX_SIZE - 1)


@jit_finite
def _steps(
    Q: Array,
    G: Array,
    v: Array,
    low: Array,
    high: Array,
    tol: float,
    count: int,
    work: Array,
    pair: Index,
) -> float:
    m = len(v)
    # Adding these to G hides the variables that cannot rise, or fall, without a branch.
    no_rise, no_fall, diagonal = work[0], work[1], work[2]
    for k in range(m):
        no_rise[k] = 0.0 if v[k] < high[k] else -BLOCKED
        no_fall[k] = 0.0 if v[k] > low[k] else BLOCKED
        diagonal[k] = Q[k, k] * (1 + 1e-15) + 1e-100
    i, j, step, level = 0, 0, 0.0, G[0]
    for taken in range(-1, count + 1):  # the first round only finds the level
        row_i, row_j, top, bottom = Q[i], Q[j], -BLOCKED, BLOCKED
        for k in range(m):
            G[k] = g = G[k] - step * (row_i[k] - row_j[k])
            top, bottom = (
                larger(top, _tag(g - level + no_rise[k], k)),
                smaller(bottom, g + no_fall[k]),
            )
        i, level = _untag(top), bottom if bottom < BLOCKED / 2 else level
        top = G[i] + no_rise[i]
        if taken < 0:
            continue
        if top - bottom <= tol or taken == count:
            return top - bottom

        # The partner is the one that gains most, by the exact quadratic (Fan, Chen and Lin, 2005).
        row_i, own, best = Q[i], diagonal[i], 0.0
        for k in range(m):
            slope = larger(top - (G[k] + no_fall[k]), 0.0)
            gain = slope * slope / larger(own + diagonal[k] - 2 * row_i[k], 1e-16 * own)
            best = larger(best, _tag(gain + 1e-300, k))
        j = _untag(best)
        if top <= G[j] + no_fall[j]:
            return 0.0

        curvature = max(own + diagonal[j] - 2 * row_i[j], 1e-16 * own)
        room_i, room_j = high[i] - v[i], v[j] - low[j]
        step = min((top - G[j]) / curvature, room_i, room_j)
        v[i] = high[i] if step == room_i else min(v[i] + step, high[i])
        v[j] = low[j] if step == room_j else max(v[j] - step, low[j])
        for k in (i, j):
            no_rise[k] = 0.0 if v[k] < high[k] else -BLOCKED
            no_fall[k] = 0.0 if v[k] > low[k] else BLOCKED
        pair[0], pair[1] = i, j
    return 0.0
