"""The one quadratic program that every named program is:

    minimise ½|w|² + δᵀt + κ Σ s_i ξ_i   subject to   <w, z_i> + a_i·t[g_i] ≥ q_i − ξ_i,   ξ_i ≥ 0,

with z_i = sign_i·x_i. Each row belongs to a group g_i, and touches that group's offset alone. So
the dual has the box 0 ≤ α ≤ κs, and for each group the *balance* Σ a_i α_i = δ_g.

A point is x = (w, t). Multipliers are held as γ = α/κ, so that their caps are the weights s
themselves, and no rounding comes between the caller's program and the one that is certified.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qpforms.data.rows import SCORE_ACCURACY, Rows
from qpforms.numerics import precise
from qpforms.numerics.arrays import (
    EPS,
    Array,
    Bound,
    DoubleDouble,
    Index,
    join,
    length,
    pick,
    where,
)
from qpforms.numerics.caching import cached_property
from qpforms.numerics.halfspaces import Halfspaces

# Caps for a program without slack, over the inverse square of the narrowest column's span. A
# margin that needs larger multipliers is beyond float64.
FINITE_CAPS = 1e12
# Caps stay above this, so that their squares are normal numbers.
LEAST_CAP = 1e-60
# A regression's objective below this share of what q would cost as slack counts as 0. The default
# tol of it is still above the error of shortfalls with 32 digits.
ZERO_OBJECTIVE = 1e-20
# Likewise for a ball's share of the rows' squared extent, where the error is that of floats.
ZERO_BALL = 1e-5


@dataclass(frozen=True, eq=False)
class Point:
    """A primal point x = (w, t) and its multipliers γ."""

    x: DoubleDouble
    gamma: DoubleDouble

    @classmethod
    def of(cls, x: Array, gamma: Array) -> "Point":
        return cls(precise.widen(x), precise.widen(gamma))


@dataclass(frozen=True, eq=False)
class Form:
    """A program without an offset has all a_i = 0, and one idle entry of t."""

    rows: Rows
    halfspaces: Halfspaces
    caps: Array  # the weights s, or all infinite in a program without slack
    cost: tuple[float, float]  # κ, high and low
    demand: DoubleDouble  # δ/κ for each group
    # Unless q is 1 or 0: what float64 drops from it, a bound on what is still missing, and the
    # size of the differences among the scores that it calls for.
    q_low: Array | None = None
    q_error: float = 0.0
    q_spread: float = 0.0
    # In a restriction to some rows: the moment of the others, which are held at their γ.
    held: DoubleDouble | None = None

    # These follow from the fields above. A solve reads them too often for properties.
    if TYPE_CHECKING:
        n: int = field(init=False)
        d: int = field(init=False)
        groups: int = field(init=False)  # the number of entries in t
        q: Array = field(init=False)
        sign: Array = field(init=False)
        a: Array = field(init=False)
        group: NDArray[np.uint8] = field(init=False)
        kappa: float = field(init=False)
        has_offset: bool = field(init=False)
        has_slack: bool = field(init=False)

    def __post_init__(self) -> None:
        q, sign, a, group = self.halfspaces
        vars(self).update(
            n=self.rows.n,
            d=self.rows.d,
            groups=self.demand.shape[1],
            q=q,
            sign=sign,
            a=a,
            group=group,
            kappa=self.cost[0],
            has_offset=bool(len(a) and a[0]),
            has_slack=bool(len(self.caps) and self.caps[0] < np.inf),
        )

    @cached_property
    def delta(self) -> Array:
        return precise.scaled(self.demand, self.cost)[0] if self.fixes_mass else self.demand[0]

    @cached_property
    def fixes_mass(self) -> bool:
        """Whether each group's multipliers have a given sum, as in the ν programs.

        All of a group's a_i then have the sign of its δ, so moving t removes any shortfall.
        """
        return bool(self.demand[0, 0])

    @cached_property
    def mass(self) -> float:
        """Σα where the balances fix it, and otherwise 0."""
        return sum(map(abs, self.delta.tolist())) if self.fixes_mass else 0.0

    @cached_property
    def has_unit_margin(self) -> bool:
        """Whether every q_i is 1 and δ is 0. Scaling x up then removes any shortfall below 1."""
        return self.q_low is None and not self.fixes_mass

    @cached_property
    def q_size(self) -> float:
        return abs(self.q.item()) if len(self.q) == 1 else float(np.abs(self.q).max())

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether q = 0 and the mass is fixed. Then scores have no unit, and w may be 0."""
        return self.q_low is None and self.fixes_mass

    @cached_property
    def unit(self) -> float:
        """The size of a score, or 0 where that depends on the solution."""
        return self.q_spread or self.q_size

    @cached_property
    def offset_absorbs_shifts(self) -> bool:
        """Whether moving all rows alike changes the shortfalls only as a change of t does."""
        return self.a is self.sign or bool((self.a == self.sign).all())

    @cached_property
    def is_shift_invariant(self) -> bool:
        """Whether moving all rows alike leaves the dual as it is, so that they may be centred."""
        return self.offset_absorbs_shifts and not self.demand[0].sum()

    @cached_property
    def spread(self) -> Array:
        """For each coordinate of w, how far a unit change can move shortfalls, net of t."""
        extent = self.rows.extent
        return extent.span if self.offset_absorbs_shifts else extent.magnitude

    @cached_property
    def radius(self) -> float:
        """At least |Zᵀα|/Σα for all feasible multipliers."""
        radius = self.rows.extent.radius
        if self.is_shift_invariant:
            return min(radius, length(self.spread)) or radius or 1.0
        return radius

    @cached_property
    def finest(self) -> float:
        """The least spread that is not zero."""
        spreads = self.spread[self.spread > 0]
        return float(spreads.min()) if len(spreads) else 1.0

    @cached_property
    def constant(self) -> DoubleDouble:
        """The part of the moment that does not depend on these rows' multipliers."""
        if self.held is not None:
            return self.held
        constant = np.zeros((2, self.d + self.groups))
        constant[:, self.d :] -= self.demand
        return constant

    @cached_property
    def needed(self) -> Array:
        """What Σ a_i γ_i over these rows must be, in each group."""
        return -self.constant[0, self.d :]

    def point(self, w: Array, t: Array | float = 0.0) -> Array:
        """x = (w, t)."""
        x = np.empty(self.d + self.groups)
        x[: self.d] = w
        x[self.d :] = t
        return x

    def score_unit(self, x: Array) -> float:
        """The size against which a shortfall at x is small or large."""
        if self.unit:
            return self.unit
        t = x[self.d :].tolist()
        return abs(t[0]) if len(t) == 1 else abs(t[0] - t[1]) / 2

    def offset_terms(self, t: Array) -> Array:
        """a_i·t[g_i] for every row."""
        return self.a * (t if len(t) == 1 else t[self.group])

    def group_sums(self, values: Array) -> Array:
        """Σ a_i·values_i over each group."""
        if self.groups == 1:
            return np.array([self.a.dot(values)])
        sums = np.bincount(np.broadcast_to(self.group, self.n), self.a * values, self.groups)
        return sums.astype(np.float64, copy=False)

    def members(self, group: int) -> Index | slice:
        if self.groups == 1:
            return slice(None)
        return where(np.broadcast_to(self.group == group, self.n))

    def incidence(self, index: Index) -> Array:
        """The offsets' coefficients in some rows: a line for each row, a column for each group."""
        a = self.a[index, None]
        if self.groups == 1:
            return a
        return a * (pick(self.group, index)[:, None] == np.arange(self.groups))

    def margins(self, x: Array) -> Array:
        """<w, z_i> + a_i·t[g_i], in plain floats."""
        scores = self.rows.scores(x[: self.d])
        if self.offset_absorbs_shifts and self.groups == 1:  # which spares a temporary
            scores += x[-1]
            scores *= self.sign
            return scores
        scores *= self.sign
        if self.has_offset:
            scores += self.offset_terms(x[self.d :])
        return scores

    def shortfalls(self, x: Array) -> Array:
        """r_i = q_i less the margin, in plain floats."""
        margins = self.margins(x)
        return np.subtract(self.q, margins, out=margins)

    def accurate_shortfalls(self, x: DoubleDouble) -> tuple[Array, Bound]:
        """The shortfalls and their absolute error, beside a relative one of SCORE_ACCURACY."""
        r = np.empty(self.n)
        error = self.rows.shortfalls(x, self.halfspaces, r)
        if self.q_low is None:
            return r, error
        r += self.q_low
        return r, error + self.q_error

    def margin_size(self, x: Array) -> float:
        """At least the absolute sum of any margin's terms."""
        t_size = abs(x.item(-1)) if self.groups == 1 else max(map(abs, x[self.d :].tolist()))
        return self.rows.score_size(x[: self.d]) + t_size

    def moment(self, gamma: Array) -> Array:
        """(Zᵀγ, Aᵀγ − δ/κ), in plain floats. At the optimum it is (w/κ, 0)."""
        return join(self.rows.combine(self.sign * gamma), self.group_sums(gamma)) + self.constant[0]

    def precise_moment(self, gamma: Array) -> DoubleDouble:
        """The moment of a double-double γ, of which the low row may be left off."""
        flat = gamma.ravel()
        entries = where(flat != 0)
        index = entries % self.n if len(gamma) > 1 else entries
        coef = flat[entries]
        parts = np.zeros((4, self.d + self.groups))
        parts[:2, : self.d] = self.rows.precise_combine(self.sign[index] * coef, index)
        parts[2:] = self.constant
        if self.has_offset and self.groups == 1:
            parts[:2, -1] = precise.total(self.a[index] * coef)
        elif self.has_offset:
            for group, a in enumerate(self.incidence(index).T):
                parts[:2, self.d + group] = precise.total(a * coef)
        return precise.add(parts)

    def stationarity(self, x: DoubleDouble, moment: DoubleDouble) -> Array:
        """(w − Zᵀα, δ − Aᵀα), rounded once."""
        parts = np.concatenate([x, moment, moment[:1]])
        parts[:2, self.d :] = 0.0
        high, low = self.cost
        return precise.weighted_sum(parts, np.array([1.0, 1.0, -high, -high, -low]))[0]

    def objective(self, x: DoubleDouble, slack: float) -> float:
        """The primal objective, where `slack` is Σ s_i ξ_i."""
        value = self.rows.norm(x[0, : self.d]) ** 2 / 2
        if self.is_homogeneous and self.groups == 1:
            value += self.delta.item() * float(x[0, -1])
        elif self.fixes_mass:
            value = self._precise_objective(x, value)
        return value + self.kappa * slack if self.has_slack else value

    def _precise_objective(self, x: DoubleDouble, half_square: float) -> float:
        """½|w|² + δᵀt, whose terms nearly cancel where the rows or the targets are shifted."""
        factors = self.point(x[0, : self.d] / 2, self.delta)
        low_factors = self.point(x[0, : self.d], self.delta)
        terms = join(x[0], x[1])
        if not self.rows.explicit:
            factors[: self.d] = low_factors[: self.d] = 0.0
        total = precise.weighted_sum(terms[:, None], join(factors, low_factors))[0, 0]
        return float(total) + (0.0 if self.rows.explicit else half_square)

    def objective_error(self, x: DoubleDouble) -> float:
        """What a kernel's rounding of |w|² may leave in an objective that is far smaller."""
        if self.rows.explicit or self.q_low is None or not self.fixes_mass:
            return 0.0
        norm, error = self.rows.norm(x[0, : self.d]), self.rows.norm_error(x[0, : self.d])
        return (error + 2 * EPS * norm) * (norm + error)

    def slack(self, r: Array) -> float:
        """Σ s_i ξ_i with ξ = r⁺. Without slack it is 0, and feasibility is the caller's concern."""
        return float(self.caps.dot(np.maximum(r, 0.0))) if self.has_slack else 0.0

    def least_objective(self, tol: float) -> float:
        """The size that stands in for an objective of 0, which a relative gap cannot divide by."""
        if self.is_homogeneous:
            return tol * (self.mass * self.radius) ** 2
        if self.has_unit_margin:
            return 0.0
        if self.fixes_mass and self.groups == 1:
            return ZERO_BALL * self.q_spread
        return ZERO_OBJECTIVE * self.kappa * float(self.caps.sum()) * max(self.q_size, self.unit)

    def vanishes(self, w: Array) -> bool:
        """Whether a homogeneous program's w is 0, to within the rows' rounding."""
        sizes = self.spread if self.is_shift_invariant else self.rows.extent.magnitude
        return self.rows.vanishes(w / self.mass, sizes)

    def with_margins(self, q: DoubleDouble, error: float, spread: float) -> "Form":
        error += 2 * SCORE_ACCURACY * float(np.abs(q[1]).max())  # shortfalls add the low part last
        halfspaces = self.halfspaces._replace(q=np.ascontiguousarray(q[0]))
        return replace(self, halfspaces=halfspaces, q_low=q[1], q_error=error, q_spread=spread)

    def capped(self) -> "Form":
        """The form with finite caps for an iterative method to start from, and not to meet."""
        if self.fixes_mass:  # no multiplier can exceed their fixed sum
            most = max(2 * max(map(abs, self.needed.tolist())), LEAST_CAP)
            is_below = self.caps.max() <= most
            return self if is_below else replace(self, caps=np.minimum(self.caps, most))
        if self.has_slack:
            return self
        return replace(self, caps=np.full(self.n, FINITE_CAPS / self.finest**2))

    def sparsified(self) -> "Form":
        rows = self.rows.sparsified()
        return self if rows is self.rows else replace(self, rows=rows)

    def take(self, index: Index, held: DoubleDouble | None = None) -> "Form":
        """The program on some rows only."""
        return Form(
            self.rows.take(index),
            self.halfspaces.take(index),
            self.caps[index],
            self.cost,
            self.demand,
            None if self.q_low is None else pick(self.q_low, index),
            self.q_error,
            self.q_spread,
            self.held if held is None else held,
        )
