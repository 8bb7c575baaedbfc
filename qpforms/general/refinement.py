"""From an approximate optimum to one that meets the KKT conditions to about 30 digits.

This is the proximal method of multipliers (Rockafellar, 1976). Each round takes the residuals in
double-double, and finds the correction in floats, by Newton's method with an exact line search.
Once the free rows are known a round is one solve, as in iterative refinement.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from qpforms.general.form import GeneralForm, Pair
from qpforms.general.newton import Newton, Scaling
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, join, where
from qpforms.numerics.clock import Clock

# Ridges in turn. The first suits a degenerate program, and the later an ill-conditioned one.
RIDGES = (1e-9, 1e-12, 1e-16, 1e-21, 1e-27)
# Residuals against their terms: as small as double-doubles get, small enough to show that the
# conditions have a solution, and what the rounding of a program's constants can leave.
CONVERGED, SOLVED, ROUNDING = 1e-27, 1e-24, 2 * EPS
# In the equations' units, a value below this is only the noise of the others.
NOISE = 1e-29
ZERO = 1e-26  # and a variable or a violation below this counts as 0
# A round must cut the residual to this share, or the ridge is in the way.
PROGRESS = 0.1
# A row that is on the wrong side by this share of the residual is left to the next round.
NEGLIGIBLE = 1e-4
# Factorisations in the first try, and in the second, which starts with larger ridges. Once the
# residuals are down to rounding, a sparse form gets few more, and a dense one several.
FIRST_TRY, SECOND_TRY, AFTER_ROUNDING = 16, 150, (2, 12)
GENTLE = (1e-2, 1e-4, 1e-6)
# Residuals this small against the constants alone are not hidden by huge values that cancel.
GROUNDED = 1e-12
HUGE_STEP = 1e150  # whose square would overflow


class Refined(NamedTuple):
    pair: Pair
    doubt: float  # about how far its residuals could leave the objective from optimal


def refine(form: GeneralForm, x: Array, alpha: Array, clock: Clock) -> Refined | None:
    """The best point found, if its residuals are at most of the size of rounding."""
    losses = form.losses
    alpha = np.clip(alpha, losses.lower, losses.upper)
    found = _from(form, x, alpha, RIDGES, FIRST_TRY, clock)
    if found is None:
        return _from(form, x, alpha, GENTLE + RIDGES, SECOND_TRY, clock)
    modest = np.where(losses.is_hard, np.clip(0.0, losses.lower, losses.upper), alpha)
    if found.doubt <= GROUNDED * (form.column_terms(x, modest) @ np.abs(x) or np.inf):
        return found
    # Where multipliers are not unique, a solver may have let them run away.
    return _from(form, x, modest, GENTLE + RIDGES, SECOND_TRY, clock) or found


def _from(
    form: GeneralForm,
    x: Array,
    alpha: Array,
    ridges: tuple[float, ...],
    allowance: int,
    clock: Clock,
) -> Refined | None:
    b, lower, upper, stiffness, _ = form.losses
    r = form.A @ x - b
    alpha = form.losses.multipliers(r, alpha)
    units = Scaling.of(form, x, alpha)
    # A row is taken to be on a bound if its excess outweighs its multiplier's distance from there.
    pushed = alpha + (r - alpha / stiffness) * (units.alpha / units.excess)
    corrector = _Corrector(form, units, _sides(pushed, lower, upper), clock, allowance)
    best = _iterate(corrector, _Anchor.at(form, units, Pair.of(x, alpha)), ridges)
    return best and best.judged(form, units)


def _iterate(
    corrector: "_Corrector", now: "_Anchor", ridges: tuple[float, ...]
) -> "_Anchor | None":
    form, units = corrector.form, corrector.units
    best = None
    for ridge in ridges:
        corrector.use(ridge)
        slow_rounds = 0
        while slow_rounds < (2 if best is None else 1):
            if (pair := corrector.corrected(now)) is None:
                return best
            before, now = now, _Anchor.at(form, units, pair)
            if now.residual <= (ROUNDING if best is None else PROGRESS * best.residual):
                best = now
                corrector.allowance = min(corrector.allowance, AFTER_ROUNDING[form.is_dense])
            if now.residual <= CONVERGED:
                return best
            slow_rounds += not now.residual <= PROGRESS * before.residual
        if best is not None and best.residual <= SOLVED:
            break
    return best


class _Anchor(NamedTuple):
    """A point with its precise residuals."""

    pair: Pair
    gradient: Array
    excess: Array
    lowest: Array  # the changes to α that its box allows
    highest: Array
    residual: float

    @classmethod
    def at(cls, form: GeneralForm, units: Scaling, pair: Pair) -> "_Anchor":
        x, alpha = pair.x[0], pair.alpha[0]
        gradient = form.gradient(pair)
        excess = form.excess(form.residuals(pair.x), pair.alpha)
        above, below = form.losses.room(pair.alpha)
        inward = np.abs(excess) * (np.where(excess > 0, below, above) > 0)
        by_column = np.abs(gradient) / (form.column_terms(x, alpha) + units.gradient)
        by_row = inward / (form.row_terms(x) + units.excess)
        residual = float(join(by_column, by_row).max(initial=0.0))
        return cls(pair, gradient, excess, -above, below, residual)

    def judged(self, form: GeneralForm, units: Scaling) -> Refined:
        x = self.pair.x[0]
        losses = form.losses
        is_free = (self.lowest < 0) & (self.highest > 0)
        inward = np.abs(self.excess) * np.where(self.excess > 0, self.highest > 0, self.lowest < 0)
        # A variable that P curves cannot run away, so its terms count as constants.
        sides = np.abs(losses.b) + form.A_sizes @ (np.abs(x) * (form.P.diagonal() > 0))
        allowed = max(GROUNDED * _largest(sides * is_free, units.excess), ZERO)
        is_feasible = _largest(inward * losses.is_hard, units.excess) <= allowed
        gradient = np.abs(self.gradient)
        doubt = float(gradient @ np.abs(x) + (gradient * units.x).max(initial=0.0))
        doubt += float(inward @ np.abs(self.pair.alpha[0] * ~losses.is_hard))
        return Refined(self.pair, doubt if is_feasible else np.inf)


class _Step(NamedTuple):
    x: Array
    pull: Array  # the change to α that each row would make if it had no box


class _Corrector:
    """Minimises the augmented Lagrangian around an anchor, and remembers which rows were free."""

    def __init__(
        self, form: GeneralForm, units: Scaling, sides: Array, clock: Clock, allowance: int
    ) -> None:
        self.form = form
        self.units = units
        self.sides = sides
        self.clock = clock
        self.allowance = allowance

    def use(self, ridge: float) -> None:
        units, stiffness = self.units, self.form.losses.stiffness
        self.ridge = ridge
        self.gives = np.where(stiffness < np.inf, 1 / stiffness, ridge * units.excess / units.alpha)
        self.newton: Newton | None = None

    def corrected(self, anchor: _Anchor) -> Pair | None:
        """None if the time or the factorisations have run out, or the equations are singular."""
        step = None
        while True:
            if (goal := self._newton_step(anchor)) is None:
                return None
            if self._fits(anchor, goal):
                return self._moved(anchor, goal)
            if step is None:
                step, inside = goal, goal.pull
            else:
                step, inside = self._searched(anchor, step, goal)
            sides = _sides(inside, anchor.lowest, anchor.highest)
            if np.array_equal(sides, self.sides):
                return self._moved(anchor, step)
            self.sides, self.newton = sides, None

    def _newton_step(self, anchor: _Anchor) -> _Step | None:
        """The minimum, if the rows keep their present sides."""
        form, free = self.form, where(self.sides == 0)
        if self.newton is None:
            if not (self.allowance and self.clock.tick("refining")):
                return None
            self.allowance -= 1
            try:
                self.newton = Newton(form, free, self.units, self.ridge)
            except np.linalg.LinAlgError:
                return None
        to_bound = np.where(self.sides < 0, anchor.lowest, anchor.highest)
        to_bound[free] = 0.0
        gradient = anchor.gradient + to_bound @ form.A if to_bound.any() else anchor.gradient
        dx, d_alpha = self.newton.step(gradient, anchor.excess[free])
        if not np.abs(dx).sum() + np.abs(d_alpha).sum() < HUGE_STEP:
            return None
        pull = (anchor.excess + form.A @ dx) / self.gives
        pull[free] = d_alpha
        return _Step(dx, pull)

    def _fits(self, anchor: _Anchor, step: _Step) -> bool:
        """Whether no row is much on another side than was assumed."""
        allowed = np.clip(step.pull, anchor.lowest, anchor.highest)
        assumed = np.where(self.sides < 0, anchor.lowest, anchor.highest)
        is_free = self.sides == 0
        assumed[is_free] = step.pull[is_free]
        weights = np.where(is_free, 1 / self.units.alpha, self.gives / self.units.excess)
        worst = (np.abs(allowed - assumed) * weights).max(initial=0.0)
        return worst <= max(NEGLIGIBLE * min(anchor.residual, ROUNDING**0.5), NOISE)

    def _searched(self, anchor: _Anchor, start: _Step, goal: _Step) -> tuple[_Step, Array]:
        """The lowest point on the way, and pulls from the middle of the piece that it lies on."""
        dx, change = goal.x - start.x, goal.pull - start.pull
        bend = self.form.P @ dx + self.ridge * self.units.gradient / self.units.x * dx
        weights = self.gives * change
        assumed = np.where(self.sides < 0, anchor.lowest, anchor.highest)
        assumed = np.where(self.sides == 0, goal.pull, assumed)

        def slope(share: float) -> float:  # which would be 0 at the goal if no row changed sides
            pull = np.clip(start.pull + share * change, anchor.lowest, anchor.highest)
            return (share - 1) * float(bend @ dx) + float(weights @ (pull - assumed))

        with np.errstate(all="ignore"):
            kinks = (np.array([anchor.lowest, anchor.highest]) - start.pull) / change
        kinks = np.concatenate([[0.0], np.sort(kinks[(kinks > 0) & (kinks < 1)]), [1.0]])
        after = bisect_left(kinks, 0.0, 1, len(kinks) - 1, key=slope)
        low, high = kinks[after - 1 : after + 1]
        falling, rising = slope(low), slope(high)
        share = high if rising <= 0 else low
        if falling < 0 < rising:
            share = low + (high - low) * falling / (falling - rising)
        lowest = _Step(start.x + share * dx, start.pull + share * change)
        return lowest, start.pull + (low + high) / 2 * change

    def _moved(self, anchor: _Anchor, step: _Step) -> Pair:
        losses, units = self.form.losses, self.units
        x = precise.add(anchor.pair.x, step.x)
        x[:, np.abs(x[0]) <= ZERO * units.x] = 0.0
        alpha = precise.add(anchor.pair.alpha, np.where(self.sides == 0, step.pull, 0.0))
        noise = NOISE * units.alpha
        above, below = losses.room(alpha)
        is_low, is_high = (self.sides < 0) | (above <= noise), (self.sides > 0) | (below <= noise)
        is_zero = np.abs(alpha[0]) <= noise
        alpha *= ~(is_low | is_high | is_zero)
        np.copyto(alpha[0], losses.lower, where=is_low)
        np.copyto(alpha[0], losses.upper, where=is_high)
        return Pair(x, alpha)


def _largest(values: Array, units: Array) -> float:
    return float(np.abs(values / units).max(initial=0.0))


def _sides(values: Array, lower: Array, upper: Array) -> Array:
    """−1 and 1 at or beyond the bounds, and 0 between."""
    return np.where(values <= lower, -1.0, np.where(values >= upper, 1.0, 0.0))
