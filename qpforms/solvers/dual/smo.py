"""Sequential minimal optimisation on a block of the dual, with second-order pair selection.

    maximise  G·Δv − ½ ΔvᵀQΔv   subject to   low ≤ v ≤ high,   ΣΔv = 0 in each group

v is α times the signs a. The last variable is a spare with no row in Q. It is free in a program
without an offset, where pairing with it moves one multiplier alone, and fixed otherwise.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy.linalg import blas

from qpforms.numerics.arrays import EPS, HUGE, TINY, Array, Index, length, where
from qpforms.numerics.clock import Clock
from qpforms.numerics.jit import jit_finite, larger, smaller
from qpforms.solvers.dual.face import Face

MAX_SIZE = 2**13  # of a block, so that an index fits in the last bits of a float
# Work for the compiled loop between looks at the clock and at Ctrl-C: about 30 ms.
CHUNK = 20_000_000
# Rounds of SMO and Newton that may pass without halving the violation.
MAX_STALLS = 12
# With f free rows, a factor costs f³/FACTOR_RATE and a removal f²/REMOVAL_RATE, where a step costs
# the size of the block.
FACTOR_RATE, REMOVAL_RATE = 250, 4
# Beside that cost, a round has this many steps for each row if it ends in a new factor, and
# otherwise one for so many rows.
STEPS_PER_ROW, ROWS_PER_STEP = 3, 4
# Raise the diagonal just above its rounding, and above 0, so that every curvature is positive.
DIAGONAL_SLACK, LEAST_CURVATURE = 1 + 1e-15, 1e-100


@dataclass(frozen=True, eq=False)
class DualBlock:
    Q: Array
    G: Array  # the gradient at v; both change in place
    v: Array
    low: Array
    high: Array
    starts: Index  # each group's first variable, and then the number of all
    rows: Index  # of the form, one for each variable but the spare
    face: Face

    def steps(self, count: int, tol: float, pair: Index | None = None) -> float:
        """Take up to `count` steps, noting the last `pair`. Return the violation that is left."""
        pair = np.empty(2, dtype=np.intp) if pair is None else pair
        work = np.empty((3, len(self.v)))
        box = self.low, self.high
        return _steps(self.Q, self.G, self.v, *box, self.starts, tol, count, work, pair)

    def violation(self) -> float:
        return self.steps(0, 0.0)

    def solve(self, tol: float, clock: Clock) -> None:
        """Alternate SMO, which finds the free multipliers, with Newton steps, which place them."""
        best = np.inf
        stalls = 0
        lengths = np.sqrt(np.abs(self.Q.diagonal()))
        while stalls < MAX_STALLS and clock.tick("SMO"):
            # As the multipliers grow, so does the violation that rounding alone explains.
            tol = max(tol, EPS * float(lengths.max()) * length(lengths * self.v))
            violation = self._round(tol, clock)
            if violation <= tol:
                return
            gain = self._newton(clock)
            stalls = 0 if violation < best / 2 or gain > tol else stalls + 1
            best = min(best, violation)

    def _free(self) -> Index:
        return where((self.v > self.low)[:-1] & (self.v < self.high)[:-1])

    def _round(self, tol: float, clock: Clock) -> float:
        """SMO steps that cost about as much as the next Newton step. Return the violation."""
        m = len(self.v)
        free = len(self._free())
        budget = m // ROWS_PER_STEP + free**2 // (REMOVAL_RATE * m) + 1
        if not self.face.is_near(free):
            budget = STEPS_PER_ROW * m + free**3 // (FACTOR_RATE * m)
        while True:
            count = min(budget, m, CHUNK // m)
            violation = self.steps(count, tol)
            if violation <= tol or clock.expired:
                return violation
            budget -= count
            were_free, free = free, len(self._free())
            # SMO goes on while it brings multipliers to their bounds more cheaply than Newton.
            if not budget and (were_free - free) * free**2 > REMOVAL_RATE * count * m:
                budget = count
            if not budget:
                return violation

    def _newton(self, clock: Clock) -> float:
        """Maximise over the free multipliers, and return the gain for each unit of Σα."""
        free = self._free()
        if len(free) <= len(self._balances(free)):
            return 0.0
        # Those near a bound are the likeliest to leave the factor, which is cheapest at its end.
        space = np.minimum(self.v - self.low, self.high - self.v)[free]
        free = self.face.follow(self.Q, self.rows, free[np.argsort(-space)], clock)
        if clock.expired:
            return 0.0
        balances = self._balances(free)
        G = self.G[free]
        for members in balances:  # a level that a balance absorbs would only cost digits
            G -= members * (G @ members / members.sum())
        v = self.face.maximise(G, balances, self.v[free], self.low[free], self.high[free], clock)

        change = np.zeros(len(self.v))
        change[free] = v - self.v[free]
        response = blas.dsymv(1.0, self.Q.T, change)
        gain = float(change[free] @ (G - response[free] / 2))
        if not gain > 0:
            return 0.0
        self.v[free] = v
        self.G[:] -= response
        return gain / float(np.abs(self.v[:-1]).sum() + TINY)

    def _balances(self, free: Index) -> list[Array]:
        """For each balance that binds some of the free variables: 1 on those, and 0 elsewhere."""
        if self.high[-1] > 0:  # the spare is free
            return []
        groups = [(free >= start) & (free < stop) for start, stop in pairwise(self.starts)]
        return [members.astype(np.float64) for members in groups if members.any()]


@register_jitable
def _tag(value: float, index: int | np.int64) -> float:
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
    starts: Index,
    tol: float,
    count: int,
    work: Array,
    pair: Index,
) -> float:
    # Adding these to G hides the variables that cannot rise, or fall, without a branch.
    no_rise, no_fall, diagonal = work[0], work[1], work[2]
    for k in range(len(v)):
        no_rise[k] = 0.0 if v[k] < high[k] else -HUGE
        no_fall[k] = 0.0 if v[k] > low[k] else HUGE
        diagonal[k] = Q[k, k] * DIAGONAL_SLACK + LEAST_CURVATURE
    levels = np.empty(len(starts) - 1)  # taken from G before it is tagged, to keep its digits
    for group in range(len(levels)):
        levels[group] = G[starts[group]]

    i = j = 0
    step = 0.0
    for taken in range(-1, count + 1):  # the first round only finds the levels
        # Apply the last step to G, and find the steepest riser of the group that violates most.
        row_i, row_j = Q[i], Q[j]
        violation = -HUGE
        first, last = np.uint64(0), np.uint64(0)
        for group in range(len(levels)):
            start = np.uint64(starts[group])
            stop = np.uint64(starts[group + 1])
            level = levels[group]
            top = -HUGE
            bottom = HUGE
            for k in range(start, stop):
                G[k] = g = G[k] - step * (row_i[k] - row_j[k])
                top = larger(top, _tag(g - level + no_rise[k], np.int64(k)))
                bottom = smaller(bottom, g + no_fall[k])
            if bottom < HUGE / 2:
                levels[group] = bottom
            riser = _untag(top) if top > -HUGE / 2 else starts[group]
            own = G[riser] + no_rise[riser] - bottom
            if group == 0 or own > violation:
                violation = own
                i = riser
                first = start
                last = stop
        if taken < 0:
            continue
        if violation <= tol or taken == count:
            return violation

        # The partner is the one that gains most, by the exact quadratic (Fan, Chen and Lin, 2005).
        row_i, top = Q[i], G[i]
        least_curvature = EPS / 2 * diagonal[i]
        best = 0.0
        for k in range(first, last):
            slope = larger(top - (G[k] + no_fall[k]), 0.0)
            curvature = larger(diagonal[i] + diagonal[k] - 2 * row_i[k], least_curvature)
            best = larger(best, _tag(slope * slope / curvature + TINY, np.int64(k)))
        j = _untag(best)
        if top <= G[j] + no_fall[j]:
            return 0.0

        curvature = max(diagonal[i] + diagonal[j] - 2 * row_i[j], least_curvature)
        room_i, room_j = high[i] - v[i], v[j] - low[j]
        step = min((top - G[j]) / curvature, room_i, room_j)
        v[i] = high[i] if step == room_i else min(v[i] + step, high[i])
        v[j] = low[j] if step == room_j else max(v[j] - step, low[j])
        for moved in (i, j):
            no_rise[moved] = 0.0 if v[moved] < high[moved] else -HUGE
            no_fall[moved] = 0.0 if v[moved] > low[moved] else HUGE
        pair[0] = i
        pair[1] = j
    return 0.0
