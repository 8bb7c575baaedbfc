"""What a primal point and any multipliers prove, from the data alone (see docs/certificate.md)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Index, length
from qpforms.core.form import Form, Point
from qpforms.core.rows import SCORE_ACCURACY


@dataclass(frozen=True, eq=False)
class Dual:
    """Multipliers inside their box, and the moment (Zᵀγ, aᵀγ − δ/κ) computed from them."""

    gamma: Array
    moment: Array

    @classmethod
    def of(cls, form: Form, gamma: Array) -> "Dual":
        gamma = clip(form, gamma)
        return cls(gamma, form.precise_moment(gamma))


@dataclass(frozen=True, eq=False)
class Proof:
    """Bounds that hold for the exact optimum, rounding included."""

    form: Form
    x: Array
    dual: Dual
    r: Array  # the shortfalls at x
    r_error: float
    gap: float  # at least objective − optimum, once any shortfall without slack is scaled away
    error: float  # at least |w − w*|

    @property
    def point(self) -> Point:
        return Point(self.x, self.dual.gamma)

    @cached_property
    def objective(self) -> float:
        return self.form.objective(self.x[0], self.r)

    def relative_gap(self, tol: float) -> float:
        """The gap over the objective's size; infinite if a constraint without slack is broken."""
        form = self.form
        if not form.has_slack and self.r.max() > tol * max(form.q, abs(self.x[0, -1]) * form.delta):
            return np.inf
        size = max(abs(self.objective), form.delta * tol * form.rows.extent.radius**2)
        return self.gap / size if size else (np.inf if self.gap else 0.0)

    @cached_property
    def uncertainty(self) -> float:
        """How far a shortfall can be from its value at the optimum, or is by rounding alone."""
        form = self.form
        reach = form.rows.extent.radius * (2 if form.has_offset else 1)
        if form.offset_absorbs_shifts:
            reach = min(reach, length(form.spread))
        rounding = 2 * EPS * float(form.spread @ np.abs(self.x[0, :-1]))
        return self.error * reach + 2 * self.r_error + rounding

    @cached_property
    def shifts(self) -> tuple[float, float]:
        """The changes to t that are optimal for this w."""
        if not self.form.has_offset:
            return 0.0, 0.0
        low, high = offsets.best_shifts(self.form, self.r, window=self.uncertainty)
        if not self.form.has_slack:  # the offset is unique, and `uncertainty` covers its error
            low = high = offsets.central(low, high)
        return low, high

    def sides(self, shift: float) -> Array:
        """With t moved by `shift`: +1 for rows proven inside the margin, −1 outside, else 0."""
        r = self.r - self.form.a * shift
        return np.sign(r) * (np.abs(r) > self.uncertainty + 2 * SCORE_ACCURACY * abs(shift))


@dataclass(frozen=True, eq=False)
class Overlap:
    """Proof that a hard margin is infeasible: row weights that put one point in both hulls."""

    weights: Array


def prove(form: Form, x: Array, dual: Dual) -> Proof:
    """Bound the gap and the error of a pair x by weak duality, as a sum of non-negative terms."""
    r, errors = form.accurate_shortfalls(x)
    r_error = float(np.max(errors))
    radius = form.rows.extent.radius
    w_norm = form.rows.norm(x[0, :-1])

    # Remove the shortfalls by scaling x up or lowering ρ. That is a must without slack, and with
    # a large C it is cheaper than paying for shortfalls that are only rounding.
    highest = r + errors
    worst = max(float(highest.max()) * (1 + 4 * SCORE_ACCURACY), 0.0)
    gamma, total = dual.gamma, form.kappa * float(dual.gamma[0].sum())
    feasible_r, moved, inside, extra = r, 0.0, 0.0, 0.0
    if form.has_slack and worst > EPS * (form.q or abs(x[0, -1])):
        inside = room(form, gamma) @ np.maximum(highest, 0.0)
    elif form.q * worst >= 1:
        return Proof(form, x, dual, r, r_error, np.inf, np.inf)
    else:
        feasible_r = (r - worst) / (1 - form.q * worst)
        moved = form.q * w_norm * worst / (1 - form.q * worst)
        extra = moved * (w_norm + moved / 2) + form.delta * worst
        if form.has_slack:
            extra = 1.001 * form.kappa * float(form.caps @ np.maximum(highest, 0.0))
    slackness = form.kappa * float(inside + gamma[0] @ np.maximum(errors - feasible_r, 0.0))

    residual = form.stationarity(x, dual.moment)
    rounding = precise.error_factor(2 * form.n + 8) * total
    mismatch = form.rows.norm(residual[:-1]) + form.rows.norm_error(residual[:-1]) + moved
    mismatch += 8 * EPS**2 * w_norm + (rounding + form.rows.entry_error * total) * radius
    imbalance = abs(float(residual[-1])) + 8 * EPS**2 * form.delta + rounding
    imbalance *= form.has_offset

    # The imbalance costs its size times |t − t*|, which is at most max|r| + R·|w − w*|.
    gap = mismatch**2 / 2 + slackness + imbalance * (float(np.abs(feasible_r).max()) + r_error)
    gap *= 1 + 8 * (SCORE_ACCURACY + (form.n + form.rows.d) * EPS)
    error = (2 * gap) ** 0.5 + 2 * imbalance * radius
    if not np.isfinite(error):
        return Proof(form, x, dual, r, r_error, np.inf, np.inf)
    return Proof(form, x, dual, r, r_error, gap + imbalance * radius * error + extra, error + moved)


def room(form: Form, gamma: Array) -> Array:
    """s − γ for a pair γ."""
    return (form.caps - gamma[0]) - gamma[1]


def clip(form: Form, gamma: Array) -> Array:
    """The pair γ, moved into its box."""
    outside = (gamma[0] <= 0) | (room(form, gamma) <= 0)
    return np.array([np.clip(gamma[0], 0.0, form.caps), np.where(outside, 0.0, gamma[1])])


def repair(form: Form, gamma: Array) -> Array:
    """Plain multipliers moved into their box and, up to rounding, onto aᵀα = δ."""
    gamma = np.clip(gamma, 0.0, form.caps)
    excess = float(form.a @ gamma + form.fixed[0, -1])
    if excess == 0:
        return gamma
    # Lower the heavier side. Only in (1) can a lighter side be all there is.
    movable = np.where(form.a * excess > 0, gamma, 0.0)
    if movable.sum() < abs(excess):
        spare = form.caps - gamma if form.has_slack else gamma + (not gamma.any())
        movable = np.where(form.a * excess > 0, gamma, spare)
    return gamma - form.a * excess * movable / (movable.sum() or 1.0)


def misplaced(form: Form, gamma: Array, r: Array, tolerance: float | Array) -> Index:
    """The rows whose multipliers, a pair, contradict the sign of their shortfall."""
    should_rise = (r > tolerance) & (room(form, gamma) > 0)
    return np.flatnonzero(should_rise | ((r < -tolerance) & (gamma[0] > 0)))
