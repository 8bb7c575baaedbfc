"""What a primal point and any multipliers prove, by weak duality, with rounding included.

docs/certificate.md derives each term of `conclude`, under the names that it has here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpforms.certificate.multipliers import Dual
from qpforms.certificate.shortfalls import Shortfalls
from qpforms.data.rows import SCORE_ACCURACY
from qpforms.form import offsets
from qpforms.form.form import Form, Point
from qpforms.form.offsets import Intervals
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, HUGE, Array, DoubleDouble, ratio
from qpforms.numerics.caching import cached_property
from qpforms.numerics.jit import jit_finite, larger, smaller

DEFAULT_TOL = 1e-8
SHARP_GAP = 2e-12  # a relative gap that proves w to the accuracy of a proposition check
# A free multiplier is more than this share of their sum; a smaller one may mark a tie.
CLEARLY_FREE = 1e-9
# An offset that is proven optimal to this share of a score needs no search: that is EPS/200.
PINNED_SHIFT = 1e-18
UNDERFLOW = 1e-150  # a shorter vector may lose its length when its entries are squared


class RowSums(NamedTuple):
    """All that a bound needs of the rows. r⁺ and r⁻ are at their worst, given their errors."""

    worst: float  # max r⁺
    farthest: float  # max |r|
    freedom: float  # max min(γ, s − γ)
    highest: float  # max r, as computed
    total: float  # Σ γ
    inside: float  # Σ (s − γ)·r⁺
    outside: float  # Σ γ·r⁻
    hinge: float  # Σ s·r⁺
    slack: float  # Σ s·r⁺, as computed

    @classmethod
    def of(cls, shortfalls: Shortfalls, gamma: DoubleDouble) -> "RowSums":
        error = shortfalls.error
        errors = error if isinstance(error, np.ndarray) else np.array([error])
        return cls(*_sums(shortfalls.r, errors, shortfalls.form.caps, gamma))

    @classmethod
    def merged(cls, parts: Sequence["RowSums"]) -> "RowSums":
        """The sums of several sets of rows, as those of their union."""
        columns = list(zip(*parts, strict=True))
        first_sum = cls._fields.index("total")
        return cls(*map(max, columns[:first_sum]), *map(sum, columns[first_sum:]))


@dataclass(frozen=True, eq=False)
class Proof:
    """Bounds that hold for the exact optimum."""

    shortfalls: Shortfalls
    dual: Dual
    sums: RowSums
    residual: Array  # of stationarity
    gap: float  # at least objective − optimum, once any shortfall without slack is removed
    error: float  # at least |w − w*|
    charge: float = 0.0  # the part of the gap that pays for an indefinite Gram matrix

    @property
    def form(self) -> Form:
        return self.shortfalls.form

    @property
    def x(self) -> DoubleDouble:
        return self.shortfalls.x

    @property
    def w(self) -> Array:
        return self.x[0, : self.form.d]

    @property
    def t(self) -> Array:
        return self.x[0, self.form.d :]

    @property
    def r(self) -> Array:
        return self.shortfalls.r

    @property
    def gamma(self) -> DoubleDouble:
        return self.dual.gamma

    @property
    def point(self) -> Point:
        return Point(self.x, self.gamma)

    @cached_property
    def objective(self) -> float:
        return self.form.objective(self.x, self.sums.slack)

    def objective_size(self, tol: float) -> float:
        return max(abs(self.objective), self.form.least_objective(tol))

    def relative_gap(self, tol: float = DEFAULT_TOL) -> float:
        """The gap over the objective's size; infinite if a constraint without slack is broken."""
        form = self.form
        if not form.has_slack and self.sums.highest > tol * form.score_unit(self.x[0]):
            return np.inf
        return ratio(self.gap + form.objective_error(self.x), self.objective_size(tol))

    @cached_property
    def uncertainty(self) -> float:
        """How far a shortfall can be from its value at the optimum."""
        return self.shortfalls.uncertainty(self.error)

    @cached_property
    def shifts(self) -> Intervals:
        """The changes to t that are optimal for this w."""
        form = self.form
        if not form.has_offset or self._pins_offset():
            return Intervals(*np.zeros((2, form.groups)))
        found = offsets.best_shifts(form, self.r, window=self.uncertainty)
        noise = min(self.uncertainty, EPS * form.score_unit(self.x[0]))
        is_point = (found.high - found.low <= noise) | (not form.has_slack)
        return Intervals(*np.where(is_point, found.central(), found))

    def _pins_offset(self) -> bool:
        """Whether t is proven optimal for w. Moving it by s would cost at least κ·freedom·|s|."""
        form, sums = self.form, self.sums
        if form.groups > 1 or not sums.freedom > CLEARLY_FREE * sums.total:
            return False
        return self.gap < PINNED_SHIFT * form.kappa * sums.freedom * form.score_unit(self.x[0])

    def moved_to(self, x: DoubleDouble) -> "Proof":
        """The proof at another point, with the same multipliers."""
        return _of(self.shortfalls.moved_to(x), self.dual)


@dataclass(frozen=True, eq=False)
class Overlap:
    """Proof that a hard margin is infeasible: row weights that put one point in both hulls."""

    weights: Array


def prove(form: Form, x: DoubleDouble, dual: Dual) -> Proof:
    """Bound the gap and the error of x."""
    return _of(Shortfalls.at(form, x), dual)


def _of(shortfalls: Shortfalls, dual: Dual) -> Proof:
    return conclude(shortfalls, dual, RowSums.of(shortfalls, dual.gamma), shortfalls.form.n)


def conclude(shortfalls: Shortfalls, dual: Dual, sums: RowSums, n: int) -> Proof:
    """The bounds that follow from the moment and from the sums over n rows.

    `shortfalls` may cover only some of those rows.
    """
    form, x = shortfalls.form, shortfalls.x
    rows, kappa, d = form.rows, form.kappa, form.d
    radius = rows.extent.radius
    w_norm = rows.norm(x[0, :d])
    residual = form.stationarity(x, dual.moment)
    relief = _relief(form, x[0], sums, w_norm)

    # The error in the moment, for rows of length 1.
    moment_error = kappa * (precise.error_factor(2 * n + 8) * sums.total + EPS**2 * dual.rounded)

    # |w − Zᵀα|
    mismatch = rows.norm(residual[:d]) + rows.norm_error(residual[:d]) + relief.step
    mismatch += 8 * EPS**2 * w_norm
    mismatch += (moment_error + rows.entry_error * kappa * sums.total) * radius
    has_length = rows.explicit or radius > 0  # or else all coefficients stand for w = 0
    if mismatch < UNDERFLOW and has_length and residual[:d].any():
        mismatch = UNDERFLOW

    # |δ − Aᵀα|₁
    imbalance = 0.0
    if form.has_offset:
        imbalance = sum(map(abs, residual[d:].tolist())) + 8 * EPS**2 * form.mass + moment_error

    # The imbalance costs its size times |t − t*|, which is at most max|r| + R·|w − w*|.
    gap = mismatch * mismatch / 2 + kappa * relief.slackness + imbalance * relief.farthest
    inflation = 1 + 8 * (SCORE_ACCURACY + (n + d) * EPS)  # for relative errors in r and the sums
    gap *= inflation
    error = (2 * gap) ** 0.5 + 2 * imbalance * radius
    if not error < np.inf:
        return Proof(shortfalls, dual, sums, residual, np.inf, np.inf)
    gap += imbalance * radius * error + inflation * relief.cost
    return Proof(shortfalls, dual, sums, residual, gap, error + relief.step)


class _Relief(NamedTuple):
    """The feasible point that stands in for x in the bound."""

    slackness: float  # its Σ (s − γ)·r⁺ + γ·r⁻
    farthest: float  # its max |r|
    step: float  # how far its w is from that of x
    cost: float  # at least the difference between its objective and that of x


def _relief(form: Form, x: Array, sums: RowSums, w_norm: float) -> _Relief:
    """Pay for the shortfalls with slack, or else remove them by scaling x up or by moving t.

    Removing is a must without slack. With a large C it is also cheaper than paying for
    shortfalls that are only rounding.
    """
    worst = sums.worst * (1 + 4 * SCORE_ACCURACY)
    is_removable = form.fixes_mass or (form.has_unit_margin and worst < 1)
    if form.has_slack and not (is_removable and worst <= EPS * form.score_unit(x)):
        return _Relief(sums.inside + sums.outside, sums.farthest, 0.0, 0.0)
    if not is_removable:
        return _Relief(np.inf, sums.farthest, 0.0, 0.0)

    stretch = 1 / (1 - worst) if form.has_unit_margin else 1.0
    step = w_norm * worst * stretch if form.has_unit_margin else 0.0
    if form.has_slack:  # the objective at x pays for its slacks, and the stand-in has none
        cost = form.kappa * sums.hinge
    else:
        cost = step * (w_norm + step / 2) + form.mass * worst
    slackness = (sums.outside + worst * sums.total) * stretch
    return _Relief(slackness, (sums.farthest + worst) * stretch, step, cost)


@jit_finite
def _sums(r: Array, errors: Array, caps: Array, gamma: DoubleDouble) -> tuple[float, ...]:
    """The fields of `RowSums`."""
    worst = farthest = freedom = total = inside = outside = hinge = slack = 0.0
    highest = -HUGE
    common_error = errors[0]
    for i in range(len(r)):
        error = errors[i] if len(errors) > 1 else common_error
        above = larger(r[i] + error, 0.0)
        below = larger(error - r[i], 0.0)
        cap = caps[i] if caps[i] < HUGE else HUGE
        worst = larger(worst, above)
        farthest = larger(farthest, larger(above, below))
        freedom = larger(freedom, smaller(gamma[0, i], cap - gamma[0, i]))
        highest = larger(highest, r[i])
        total += gamma[0, i]
        inside += (larger(cap - gamma[0, i], 0.0) + abs(gamma[1, i])) * above
        outside += gamma[0, i] * below
        hinge += cap * above
        slack += cap * larger(r[i], 0.0)
    return worst, farthest, freedom, highest, total, inside, outside, hinge, slack
