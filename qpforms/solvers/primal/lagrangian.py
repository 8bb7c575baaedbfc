"""The augmented Lagrangian method, with semismooth Newton steps.

Under a penalty ρ, multipliers follow the shortfalls as clip(γ + ρr). Newton's method makes x
stationary for those, and then they replace γ. A step moves every free row at once, so ties cost
nothing, and conjugate gradients find it without a large matrix.

A *round* works in floats on the change from a proven point, so each one gains new digits.
The constants were tuned on benchmarks/cliffs.py, and affect only the time taken.
"""

from dataclasses import dataclass

import numpy as np

from qpforms.certificate.multipliers import Dual, free_rows, room
from qpforms.certificate.proof import Proof, prove
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import TINY, Array, length, where
from qpforms.numerics.clock import Clock
from qpforms.solvers import accuracy
from qpforms.solvers.primal.newton_cg import NewtonCG
from qpforms.solvers.primal.newton_system import NewtonSystem

# The most rounds, updates of the multipliers in a round, and Newton steps for an update.
MAX_ROUNDS, MAX_UPDATES, MAX_STEPS = 4, 100, 30
ROUND_GAIN = 1e-13  # the factor by which floats can reduce the gap
# x is stationary enough once Newton's decrement is this share of the multipliers' move.
INEXACTNESS = 0.01
# ρ grows after an update of at most EASY_STEPS, unless the gap fell to FAST_RATE of itself anyway.
# It leaps if one step was enough and gained little.
GROWTH, EASY_STEPS, FAST_RATE, LEAP = 3.0, 4, 0.03, 10.0
# From a good start, ρr is at first this share of a free multiplier, but ρ at most this many times
# what it would be from none.
WARM_SHARE, WARM_FACTOR = 0.03, 1e3
# So many of the heaviest columns are no guide to a row's length, as they may be in any unit.
OUTLYING_COLUMNS = 30
# Below this relative gap, ties may hold only to rounding, and so many updates may fail to halve it.
ROUNDING_GAP, MAX_STALLS = 1e-14, 8
# Without slack, Σα is |w|² at the optimum. This many times that suggests that there is none.
DIVERGED = 1e8
# The line search: the share of the slope that may remain, the most trials, and the ratio of lengths
# from which their logarithms are bisected.
REMAINING_SLOPE, MAX_TRIALS, FAR_APART = 0.1, 60, 1e3
VISITS_PER_ROW = 20  # what a step's vector operations cost


def solve(start: Proof, clock: Clock, wanted: float, budget: float = np.inf) -> Proof:
    """Improve a proof until w has the `wanted` relative accuracy, or the budget is spent.

    The budget is in visits to a sparse entry.
    """
    best = proof = accuracy.or_at_zero(start)
    has_entries = start.form.rows.extent.radius > 0
    if accuracy.is_sharp_or_zero(best, wanted) or clock.expired or not has_entries:
        return best
    newton = NewtonCG(NewtonSystem.of(start.form))
    squares = newton.squares(np.arange(start.form.n)) * (newton.system.curvature > 0)
    usual_squares = np.minimum(squares, _usual(squares))
    discounts = np.sqrt((usual_squares + TINY) / (squares + TINY))
    rho = _first_penalty(proof, float(usual_squares.sum()) / start.form.n)
    for _ in range(MAX_ROUNDS):
        this_round = _Round(proof, newton, rho, discounts)
        has_converged = this_round.run(clock, wanted, budget)
        rho = this_round.rho
        proof = accuracy.or_at_zero(proven(start.form, this_round.point()))
        if proof.error <= best.error:
            best = proof
        elif (mixed := best.moved_to(proof.x)).error < best.error:  # x gained, but γ did not
            best = mixed
        if not has_converged or accuracy.is_sharp_or_zero(best, wanted):
            break
    return best


def proven(form: Form, point: Point) -> Proof:
    """The proof at a point, once the freest multiplier of each group has taken up its imbalance."""
    gamma = point.gamma.copy()
    freedom = np.minimum(gamma[0], room(form, gamma))
    for group in range(form.groups if form.has_offset else 0):
        a = form.a * (form.group == group)
        total = precise.total((a * gamma).ravel())
        excess = precise.add(total[:, None], form.constant[:, [form.d + group]])
        freest = int(np.argmax(freedom * np.abs(a)))
        if abs(excess[0, 0]) < freedom[freest]:
            gamma[:, [freest]] = precise.add(gamma[:, [freest]], -a[freest] * excess)
    return prove(form, point.x, Dual.of(form, gamma))


def _usual(squares: Array) -> float:
    """The largest of the columns' squares that is not outlying."""
    used = np.sort(squares[squares > 0])
    return float(used[: max(len(used) - OUTLYING_COLUMNS, len(used) // 2) + 1].max(initial=0.0))


def _first_penalty(start: Proof, row_square: float) -> float:
    """As gentle as a step of coordinate descent, unless the free rows are near the margin."""
    form = start.form
    cold = 1 / (form.kappa * (row_square or 1.0))
    if form.unit:
        cold = min(cold, float(np.median(form.caps)) / form.unit)
    free = free_rows(form, start.gamma[0])
    multipliers = float(start.gamma[0, free].sum())
    warm = WARM_SHARE * multipliers / (float(np.abs(start.r[free]).sum()) + TINY)
    return min(max(warm, cold), WARM_FACTOR * cold)


@dataclass
class _Stalls:
    """Updates that fail to halve the gap, once it is so small that it might fall no further."""

    floor: float
    least: float = np.inf
    count: int = 0

    def are_too_many(self, gap: float) -> bool:
        if gap < self.least / 2 or self.least > self.floor:
            self.least = min(gap, self.least)
            self.count = 0
        else:
            self.count += 1
        return self.count > MAX_STALLS


class _Round:
    """The changes from a proven point: y in x, and `change` in γ, between `low` and `high`.

    A raw column's error in w − Zᵀα is huge, though a tiny change in γ would mend it. So progress
    is judged with each column's error times its entry of `discounts`.
    """

    def __init__(self, base: Proof, newton: NewtonCG, rho: float, discounts: Array) -> None:
        self.discounts = discounts
        self.base = base
        self.form = form = base.form
        self.newton = newton
        self.system = system = newton.system
        self.rho = rho
        self.y = np.zeros(len(system.columns))
        self.change = np.zeros(form.n)
        self.low = -base.gamma[0]
        self.high = room(form, base.gamma)
        self.r = base.r.copy()
        self.gradient = system.gradient(base.residual) / form.kappa

    def run(self, clock: Clock, wanted: float, budget: float) -> bool:
        """Say whether the point became as good as is wanted, or as one round can make it."""
        goal = ROUND_GAIN * self._gap(self.discounts)
        stalls = _Stalls(ROUNDING_GAP * abs(self.base.objective))
        largest_rho = self.rho / ROUND_GAIN
        gap = np.inf
        for _ in range(MAX_UPDATES):
            steps = self._update_multipliers(clock, budget)
            previous = gap
            gap = self._gap(self.discounts)
            if clock.expired or not gap < np.inf:
                return False
            if gap <= goal or self._is_accurate(wanted):
                return True
            if stalls.are_too_many(gap) or self.newton.work > budget or self._has_diverged():
                return False
            if steps == 1 and gap > previous / 2:
                self.rho *= LEAP
            elif steps <= EASY_STEPS and gap > FAST_RATE * previous:
                self.rho *= GROWTH
            if self.rho > largest_rho:  # the round's floats can no longer resolve ρr
                return False
        return False

    def point(self) -> Point:
        gamma = precise.add(self.base.gamma, self.change)
        is_capped = self.change >= self.high
        gamma[:, is_capped | (self.change <= self.low)] = 0.0
        gamma[0, is_capped] = self.form.caps[is_capped]
        return Point(precise.add(self.base.x, self._step()), gamma)

    def _update_multipliers(self, clock: Clock, budget: float) -> int:
        """Minimise the augmented Lagrangian over x. Return the number of Newton steps."""
        newton = self.newton
        centre = self.change
        pulled = self._follow(centre)
        steps = 0
        while steps < MAX_STEPS and newton.work <= budget and clock.tick("augmented Lagrangian"):
            steps += 1
            free = where((pulled > self.low) & (pulled < self.high))
            dy = newton.solve(free, self.rho, -self.gradient, clock)
            dr = newton.A.dot(dy)
            bend = self.system.curved(dy)
            size = self._line_search(pulled, dr, self.gradient.dot(dy), bend.dot(dy))

            self.y += size * dy
            self.r -= size * dr
            self.gradient += size * bend
            pulled = self._follow(centre)
            newton.work += self.form.n * (2 * newton.row_cost + VISITS_PER_ROW)

            move = length(self.change - centre) ** 2 / self.rho
            if not size or newton.decrement(self.gradient) <= INEXACTNESS * move:
                break
        return steps

    def _follow(self, centre: Array) -> Array:
        """Let the multipliers follow the shortfalls. Return their change before it was clipped."""
        pulled = centre + self.rho * self.r
        change = self._clipped(pulled)
        self.gradient -= self.newton.transposed.dot(change - self.change)
        self.change = change
        return pulled

    def _clipped(self, change: Array) -> Array:
        return np.minimum(np.maximum(change, self.low), self.high)

    def _line_search(self, pulled: Array, dr: Array, initial: float, bend: float) -> float:
        """A length at which little is left of the `initial` slope.

        The slope is piecewise linear, and may be steep, so secants take turns with bisection.
        """
        if not initial < 0:
            return 0.0
        short, short_slope = 0.0, initial
        long, long_slope = np.inf, 0.0
        size = 1.0
        for trial in range(MAX_TRIALS):
            change = self._clipped(pulled - size * self.rho * dr) - self.change
            slope = float(initial + size * bend - change.dot(dr))
            if abs(slope) <= -REMAINING_SLOPE * initial:
                return size
            if slope < 0:
                short, short_slope = size, slope
            else:
                long, long_slope = size, slope
            if long == np.inf:
                size *= 2
            elif trial % 2 == 0:
                size = short + (long - short) * short_slope / (short_slope - long_slope)
            elif long > FAR_APART * short > 0:
                size = (short * long) ** 0.5
            else:
                size = (short + long) / 2
        return short if long < np.inf else 0.0

    def _step(self) -> Array:
        """The change in x."""
        kappa = self.form.kappa
        return self.system.step(self.y, self.base.residual / kappa, kappa)

    def _total(self) -> float:
        """Σγ."""
        return float((self.change - self.low).sum())

    def _gap(self, discounts: Array | float = 1.0) -> float:
        """The duality gap, in plain floats and without the imbalance."""
        short = np.maximum(self.r, 0.0)
        outside = (self.change - self.low).dot(short - self.r)
        if self.form.has_slack:
            inside = (self.high - self.change).dot(short)
        else:
            inside = self._total() * short.max()
        mismatch = self.form.kappa * length((discounts * self.gradient)[self.system.curvature > 0])
        return float(self.form.kappa * (inside + outside)) + mismatch * mismatch / 2

    def _is_accurate(self, wanted: float) -> bool:
        """Whether the proof should be sharp, with a factor of 2 to spare: at this w, or at 0."""
        form = self.form
        v = self.base.x[0] + self._step()  # w at first, and then Zᵀα
        if (2 * self._gap()) ** 0.5 <= wanted * length(v[: form.d]) / 2:
            return True
        v[self.system.columns] -= form.kappa * self.gradient
        return accuracy.is_negligible(form, 2 * v[: form.d], self._total(), wanted)

    def _has_diverged(self) -> bool:
        form = self.form
        if form.has_slack or not form.has_unit_margin:
            return False
        return self._total() > DIVERGED * length((self.base.x[0] + self._step())[: form.d]) ** 2
