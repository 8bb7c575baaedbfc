"""What a primal point and any multipliers prove, from the data alone (see docs/certificate.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Index, Mask, length, ratio, where, within
from qpforms.core.form import Form, Point
from qpforms.core.jit import jit_finite, larger, smaller
from qpforms.core.rows import SCORE_ACCURACY

Sums = tuple[float, ...]  # all that a bound needs of the rows; see `_sums`


@dataclass(frozen=True, eq=False)
class Dual:
    """Multipliers inside their box, and the moment (Zᵀγ, aᵀγ − δ/κ) computed from them."""

    gamma: Array
    moment: Array
    rounded: float = 0.0  # the size of the partial sums that were rounded to pairs on the way

    @classmethod
    def of(cls, form: Form, gamma: Array) -> "Dual":
        gamma = clip(form, gamma)
        return cls(gamma, form.precise_moment(gamma))


class Restriction:
    """The program on some rows, the others being held at their γ, which may be a pair."""

    def __init__(self, whole: Form, index: Index, gamma: Array) -> None:
        self.whole, self.form, self.index = whole, whole, index
        if len(index) < whole.n:
            self._gamma = clip(whole, gamma)
            self._gamma[:, index] = 0.0
            self.form = whole.take(index, whole.precise_moment(self._gamma[: gamma.ndim]))

    def lift(self, proof: "Proof") -> "Proof":
        """The proof over all rows at a point of the restricted program. Call this only once."""
        if self.form is self.whole:
            return proof
        gamma, fixed = vars(self).pop("_gamma"), self.form.fixed[0]
        gamma[:, self.index] = proof.gamma
        rounded = length(fixed[:-1]) / (self.whole.rows.extent.radius or 1.0) + abs(fixed[-1])
        dual = Dual(gamma, proof.dual.moment, proof.dual.rounded + float(rounded))
        return prove(self.whole, proof.x, dual)


@dataclass(frozen=True, eq=False)
class Proof:
    """Bounds that hold for the exact optimum, rounding included."""

    form: Form
    x: Array
    dual: Dual
    r: Array  # the shortfalls at x
    r_error: Any  # one bound, or one for each row
    residual: Array  # of stationarity
    gap: float  # at least objective − optimum, once any shortfall without slack is scaled away
    error: float  # at least |w − w*|
    pinned: bool = False  # whether a free multiplier proves t optimal for w, far below its rounding
    charge: float = 0.0  # the part of the gap that pays for an indefinite Gram matrix

    @property
    def gamma(self) -> Array:
        return self.dual.gamma

    @property
    def point(self) -> Point:
        return Point(self.x, self.gamma)

    @cached_property
    def objective(self) -> float:
        return self.form.objective(self.x[0], self.r)

    @cached_property
    def worst(self) -> float:
        """The largest shortfall."""
        return float(self.r.max())

    def relative_gap(self, tol: float) -> float:
        """The gap over the objective's size; infinite if a constraint without slack is broken."""
        form = self.form
        if not form.has_slack and self.worst > tol * max(form.q, abs(self.x[0, -1]) * form.delta):
            return np.inf
        return ratio(self.gap, self.objective_size(tol))

    def objective_size(self, tol: float) -> float:
        form = self.form
        return max(abs(self.objective), form.delta * tol * form.rows.extent.radius**2)

    @cached_property
    def uncertainty(self) -> float:
        """How far a shortfall can be from its value at the optimum, or is by rounding alone."""
        form = self.form
        reach = form.rows.extent.radius * (2 if form.has_offset else 1)
        if form.offset_absorbs_shifts:
            reach = min(reach, length(form.spread))
        rounding = 2 * EPS * float(form.spread.dot(np.abs(self.x[0, :-1])))
        return self.error * reach + 2 * _largest(self.r_error) + rounding

    @cached_property
    def shifts(self) -> tuple[float, float]:
        """The changes to t that are optimal for this w."""
        if self.pinned or not self.form.has_offset:
            return 0.0, 0.0
        low, high = offsets.best_shifts(self.form, self.r, window=self.uncertainty)
        noise = min(self.uncertainty, EPS * (self.form.q or abs(self.x[0, -1])))
        if high - low <= noise or not self.form.has_slack:  # then the offset is one point
            low = high = offsets.central(low, high)
        return low, high

    def sides(self, shift: float, width: float = 0.0) -> tuple[Mask, Mask]:
        """With t moved by `shift` ± `width`: the rows proven inside the margin, and outside."""
        doubt = self.uncertainty + width + 2 * SCORE_ACCURACY * abs(shift)
        if abs(shift) <= doubt:
            return self.r > doubt + abs(shift), self.r < -doubt - abs(shift)
        r = self.r - self.form.a * shift
        return r > doubt, r < -doubt

    def moved_to(self, x: Array) -> "Proof":
        """The proof at a point in plain floats, which is cheap if that is a rounding of this."""
        return _bound(self.form, precise.as_pair(x), self.dual, *self.shortfalls_at(x))

    def shortfalls_at(self, x: Array) -> tuple[Array, Any]:
        """The shortfalls at a point in plain floats, and their error."""
        form = self.form
        step = (x - self.x[0]) - self.x[1]
        size = form.margin_size(step)
        if not form.rows.explicit or size > 1e-13 * form.margin_size(x):
            return form.accurate_shortfalls(precise.as_pair(x))
        # Far from the margin a step this small is lost in the shortfalls' relative error.
        reach = 4 * size / SCORE_ACCURACY
        if form.n * form.rows.extent.terms < 1e5 or len(near := within(self.r, reach)) > form.n / 8:
            r = self.r - form.margins(step)
        else:
            r = self.r.copy()
            r[near] -= form.take(near).margins(step) if len(near) else 0.0
        return r, self.r_error + 2 * SCORE_ACCURACY * size


@dataclass(frozen=True, eq=False)
class Overlap:
    """Proof that a hard margin is infeasible: row weights that put one point in both hulls."""

    weights: Array
    is_exact: bool = False  # whether it was verified on the caller's numbers, before any rounding


def prove(form: Form, x: Array, dual: Dual) -> Proof:
    """Bound the gap and the error of a pair x by weak duality, as a sum of non-negative terms."""
    return _bound(form, x, dual, *form.accurate_shortfalls(x))


def _bound(form: Form, x: Array, dual: Dual, r: Array, errors: Any) -> Proof:
    return conclude(form, x, dual, r, errors, row_sums(form, dual.gamma, r, errors), form.n)


def row_sums(form: Form, gamma: Array, r: Array, errors: Any) -> Sums:
    each = errors if isinstance(errors, np.ndarray) else np.array([errors])
    return _sums(r, each, form.caps, gamma)


def merge_sums(parts: Sequence[Sums]) -> Sums:
    """The sums of several sets of rows, as those of their union."""
    worst, largest, freedom, *added = zip(*parts, strict=True)
    return max(worst), max(largest), max(freedom), *map(sum, added)


def conclude(form: Form, x: Array, dual: Dual, r: Array, errors: Any, sums: Sums, n: int) -> Proof:
    """The bounds that follow from the moment and the sums of n rows, of which r may cover some."""
    rows, kappa, residual = form.rows, form.kappa, form.stationarity(x, dual.moment)
    radius, w_norm = rows.extent.radius, rows.norm(x[0, :-1])
    worst, largest, freedom, total, inside, outside, hinge = sums

    # Remove the shortfalls by scaling x up or lowering ρ. That is a must without slack, and with
    # a large C it is cheaper than paying for shortfalls that are only rounding.
    worst, moved, extra = worst * (1 + 4 * SCORE_ACCURACY), 0.0, 0.0
    if form.has_slack and worst > EPS * (form.q or abs(x[0, -1])):
        slackness = inside + outside
    elif form.q * worst < 1:
        stretch = 1 / (1 - form.q * worst)
        slackness, largest = (outside + worst * total) * stretch, (largest + worst) * stretch
        moved = form.q * w_norm * worst * stretch
        extra = moved * (w_norm + moved / 2) + form.delta * worst
        extra = 1.001 * kappa * hinge if form.has_slack else extra
    else:
        slackness = np.inf

    rounding = kappa * (precise.error_factor(2 * n + 8) * total + EPS**2 * dual.rounded)
    mismatch = rows.norm(residual[:-1]) + rows.norm_error(residual[:-1]) + moved
    mismatch += 8 * EPS**2 * w_norm + (rounding + rows.entry_error * kappa * total) * radius
    imbalance = form.has_offset * (abs(float(residual[-1])) + 8 * EPS**2 * form.delta + rounding)

    # The imbalance costs its size times |t − t*|, which is at most max|r| + R·|w − w*|.
    gap = mismatch * mismatch / 2 + kappa * slackness + imbalance * largest
    gap *= 1 + 8 * (SCORE_ACCURACY + (n + rows.d) * EPS)
    error = (2 * gap) ** 0.5 + 2 * imbalance * radius
    if not error < np.inf:
        return Proof(form, x, dual, r, errors, residual, np.inf, np.inf)
    gap += imbalance * radius * error + extra
    # Moving t by s would cost at least κ·freedom·|s|. A freedom that is only rounding marks a tie.
    pinned = freedom > 1e-9 * total and gap < 1e-18 * kappa * freedom * (form.q or abs(x[0, -1]))
    return Proof(form, x, dual, r, errors, residual, gap, error + moved, pinned)


@jit_finite
def _sums(r: Array, errors: Array, caps: Array, gamma: Array) -> tuple[float, ...]:
    """With r at its worst: the most r⁺, |r| and min(γ, s − γ); Σγ, Σ(s − γ)r⁺, Σγr⁻, Σsr⁺."""
    worst = largest = freedom = total = inside = outside = hinge = 0.0
    first = errors[0]
    for i in range(len(r)):
        error = errors[i] if len(errors) > 1 else first
        high, low = larger(r[i] + error, 0.0), larger(error - r[i], 0.0)
        cap = caps[i] if caps[i] < 1e300 else 1e300
        worst, largest = larger(worst, high), larger(largest, larger(high, low))
        total, freedom = (
            total + gamma[0, i],
            larger(freedom, smaller(gamma[0, i], cap - gamma[0, i])),
        )
        inside += (larger(cap - gamma[0, i], 0.0) + abs(gamma[1, i])) * high
        outside += gamma[0, i] * low
        hinge += cap * high
    return worst, largest, freedom, total, inside, outside, hinge


def _largest(errors: Any) -> float:
    return float(errors.max() if isinstance(errors, np.ndarray) else errors)


def room(form: Form, gamma: Array) -> Array:
    """s − γ for a pair γ."""
    return (form.caps - gamma[0]) - gamma[1]


def clip(form: Form, gamma: Array) -> Array:
    """γ, which may be a pair, as a pair inside its box."""
    clipped = np.zeros((2, form.n))
    high = np.fmax(gamma if gamma.ndim == 1 else gamma[0], 0.0, out=clipped[0])
    np.minimum(high, form.caps, out=high)
    if gamma.ndim == 2:
        np.copyto(clipped[1], gamma[1], where=(high > 0) & (form.caps - gamma[0] > gamma[1]))
    return clipped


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


def misplaced(form: Form, gamma: Array, r: Array, tolerance: float) -> Index:
    """The rows whose multipliers, a pair, contradict the sign of their shortfall."""
    has_room = (gamma[0] < form.caps) | (gamma[1] < 0)
    return where(((r > tolerance) & has_room) | ((r < -tolerance) & (gamma[0] > 0)))
