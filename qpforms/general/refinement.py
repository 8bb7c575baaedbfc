"""From an approximate optimum to one that meets the KKT conditions to about 30 digits.

Guess which rows are free, and take Newton steps with precise residuals. Where a step would carry a
multiplier out of its box, or a row across its kink, go only that far and change the guess.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpforms.general.form import GeneralForm, Pair
from qpforms.general.newton import Newton, Units
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, TINY, Array, Mask, where
from qpforms.numerics.clock import Clock

STAGE = "refining"
# Ridges in turn. The first suits a singular system, and the later an ill-conditioned one.
RIDGES = (1e-11, 1e-15, 1e-21, 1e-27)
# Residuals against their terms: as small as double-doubles get, small enough to show that the
# equations have a solution, and what the rounding of a program's constants can leave.
CONVERGED, SOLVED, ROUNDING = 1e-30, 1e-24, 4 * EPS
# In the equations' units, a value below this is only the noise of the others.
NOISE = 1e-27
HUGE_STEP = 1e150  # whose square would overflow
DOUBT = 1.0
# A step must cut the residual to this share, or the ridge is in the way.
PROGRESS = 0.1
MAX_STEPS, MAX_CHANGES = 12, 60
# Rows that block a step within this factor of the first, or this early, change along with it.
TOGETHER, EARLY = 10.0, 1e-3


class Refined(NamedTuple):
    pair: Pair
    residual: float  # the worst, against its terms

    @property
    def is_solved(self) -> bool:
        return self.residual <= SOLVED


def refine(form: GeneralForm, x: Array, alpha: Array, clock: Clock) -> Refined | None:
    """The best point found that keeps every sign, if its residuals are at most of rounding."""
    units = Units.of(form, x, alpha)
    search = _Search(form, units, _guess(form, units, x, alpha))
    best = None
    changes = best_changes = 0
    ridges = list(RIDGES)
    while ridges and changes < MAX_CHANGES and not clock.expired:
        try:
            has_changed = search.iterate(ridges[0])
        except np.linalg.LinAlgError:
            break
        if has_changed:
            changes += 1
            if best is not None and changes > best_changes + 2:
                break
            continue
        if search.now.residual <= (ROUNDING if best is None else PROGRESS * best.residual):
            best, best_changes = (
                Refined(_in_box(form, search.now.pair), search.now.residual),
                changes,
            )
        if best is not None and best.is_solved:
            break
        ridges.pop(0)
    return best


class _Guess(NamedTuple):
    pair: Pair
    side: Array  # −1 and 1 for rows on their lower and upper bounds, and 0 for free ones


def _guess(form: GeneralForm, units: Units, x: Array, alpha: Array) -> _Guess:
    """A row is on a bound if its excess outweighs its multiplier's distance from there."""
    b, lower, upper, stiffness, _ = form.losses
    r = form.A @ x - b
    alpha = form.losses.multipliers(r, np.clip(alpha, lower, upper))
    pushed = alpha + (r - alpha / stiffness) * (units.alpha / units.excess)
    side = np.where(pushed <= lower, -1.0, np.where(pushed >= upper, 1.0, 0.0))
    return _Guess(Pair.of(x, np.where(side < 0, lower, np.where(side > 0, upper, alpha))), side)


@dataclass(frozen=True, eq=False)
class _Iterate:
    pair: Pair
    gradient: Array
    excess: Array
    residual: float


class _Search:
    def __init__(self, form: GeneralForm, units: Units, guess: _Guess) -> None:
        self.form = form
        self.units = units
        self.side = guess.side
        self.now = self._at(guess.pair)

    def _at(self, pair: Pair) -> _Iterate:
        form, units = self.form, self.units
        x, alpha = pair.x[0], pair.alpha[0]
        gradient = form.gradient(pair)
        excess = form.excess(form.residuals(pair.x), pair.alpha)
        by_column = np.abs(gradient) / (form.column_terms(x, alpha) + EPS * units.gradient)
        by_row = np.abs(excess) / (form.row_terms(x) + EPS * units.excess)
        residual = max(by_column.max(initial=0.0), by_row[self.side == 0].max(initial=0.0))
        return _Iterate(pair, gradient, excess, residual if residual < np.inf else np.inf)

    def iterate(self, ridge: float) -> bool:
        """Step while that pays. Return whether a row has changed sides."""
        free = where(self.side == 0)
        newton = Newton(self.form, free, self.units, ridge)
        for count in range(MAX_STEPS):
            before = self.now
            dx, d_free = newton.step(before.gradient, before.excess[free])
            d_alpha = np.zeros(self.form.m)
            d_alpha[free] = d_free
            if not np.abs(dx).sum() + np.abs(d_alpha).sum() < HUGE_STEP:
                raise np.linalg.LinAlgError
            after = self._at(self._moved(dx, d_alpha))
            shares = self._shares(after)
            if (share := shares.min(initial=np.inf)) < np.inf:
                self._change(shares <= max(TOGETHER * share, EARLY), share * dx, share * d_alpha)
                return True
            self.now = after
            is_slow = count > 0 and after.residual > PROGRESS * before.residual
            if after.residual <= CONVERGED or is_slow:
                break
        return False

    def _moved(self, dx: Array, d_alpha: Array) -> Pair:
        x = precise.add(self.now.pair.x, dx)
        x[:, np.abs(x[0]) <= NOISE * self.units.x] = 0.0
        alpha = precise.add(self.now.pair.alpha, d_alpha)
        alpha[:, (np.abs(alpha[0]) <= NOISE * self.units.alpha) & (self.side == 0)] = 0.0
        return Pair(x, alpha)

    def _shares(self, after: _Iterate) -> Array:
        """How much of the step to `after` each row allows, where that is not all of it."""
        units, losses = self.units, self.form.losses
        old_room, new_room = losses.room(self.now.pair.alpha), losses.room(after.pair.alpha)
        nearer = new_room.argmin(axis=0), np.arange(self.form.m)
        is_free = self.side == 0
        old = np.where(is_free, old_room[nearer], self.side * self.now.excess)
        new = np.where(is_free, new_room[nearer], self.side * after.excess)
        # A row that is wrong by less than the present error may yet come right.
        doubt = max(NOISE, min(after.residual, EPS) * DOUBT)
        is_wrong = new < -doubt * np.where(is_free, units.alpha, units.excess)
        is_wrong &= losses.lower < losses.upper
        shares = np.full(self.form.m, np.inf)
        ahead = np.maximum(old[is_wrong], 0.0)
        shares[is_wrong] = ahead / (ahead - new[is_wrong] + TINY)
        return shares

    def _change(self, is_changed: Mask, dx: Array, d_alpha: Array) -> None:
        lower, upper = self.form.losses.lower, self.form.losses.upper
        pair = self._moved(dx, d_alpha)
        is_bound = is_changed & (self.side == 0)
        above, below = self.form.losses.room(pair.alpha)
        self.side[is_changed] = 0.0
        self.side[is_bound] = np.where(above <= below, -1.0, 1.0)[is_bound]
        pair.alpha[0, is_bound] = np.where(self.side < 0, lower, upper)[is_bound]
        pair.alpha[1, is_bound] = 0.0
        self.now = self._at(pair)


def _in_box(form: GeneralForm, pair: Pair) -> Pair:
    """With the multipliers that noise has left outside their box put on it."""
    losses = form.losses
    alpha = pair.alpha.copy()
    for end, room in zip((losses.lower, losses.upper), losses.room(alpha), strict=True):
        alpha[0, room < 0] = end[room < 0]
        alpha[1, room < 0] = 0.0
    return Pair(pair.x, alpha)
