"""The one quadratic program that all six are:

    minimise ½|w|² + δt + κ Σ s_i ξ_i   subject to   <w, z_i> + a_i t ≥ q − ξ_i,   ξ_i ≥ 0,

with z_i = sign_i·x_i. Multipliers are held as γ = α/κ, so that their caps are the weights s
themselves and no rounding comes between the caller's program and the one that is certified.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import Array, Index, join, where
from qpforms.core.rows import Rows


@dataclass(frozen=True, eq=False)
class Point:
    """A primal point x = (w, t) and its multipliers γ, both as pairs (see `precise`)."""

    x: Array
    gamma: Array

    @classmethod
    def of(cls, x: Array, gamma: Array) -> "Point":
        return cls(precise.as_pair(x), precise.as_pair(gamma))


@dataclass(frozen=True, eq=False)
class Form:
    rows: Rows
    sign: Array
    a: Array  # ±1, or all zero in a program without an offset
    caps: Array  # the weights s, or all infinite in a program without slack
    q: float
    cost: tuple[float, float]  # κ, high and low
    # A pair added to (Zᵀγ, aᵀγ): (0, −δ/κ), plus the share of any rows that a `Restriction` holds.
    fixed: Array

    @property
    def n(self) -> int:
        return self.rows.n

    @property
    def kappa(self) -> float:
        return self.cost[0]

    @property
    def delta(self) -> float:
        return 1.0 - self.q

    @cached_property
    def has_offset(self) -> bool:
        return bool(self.a[0])

    @cached_property
    def has_slack(self) -> bool:
        return bool(self.caps[0] < np.inf)

    @cached_property
    def offset_absorbs_shifts(self) -> bool:
        """Whether moving all rows alike changes the shortfalls only as a change of t does."""
        return self.a is self.sign or bool((self.a == self.sign).all())

    @cached_property
    def spread(self) -> Array:
        """For each coordinate of w, how far a unit change can move shortfalls, net of t."""
        extent = self.rows.extent
        return extent.span if self.offset_absorbs_shifts else extent.magnitude

    @cached_property
    def finest(self) -> float:
        """The least spread that is not zero."""
        spreads = self.spread[self.spread > 0]
        return float(spreads.min()) if len(spreads) else 1.0

    def shortfalls(self, x: Array) -> Array:
        """r_i = q − <w, z_i> − a_i t, in plain floats."""
        margins = self.margins(x)
        return np.subtract(self.q, margins, out=margins)

    def margins(self, x: Array) -> Array:
        scores = self.rows.scores(x[:-1])
        if self.offset_absorbs_shifts:
            scores += x[-1]
        scores *= self.sign
        if self.has_offset and not self.offset_absorbs_shifts:
            scores += self.a * x[-1]
        return scores

    def accurate_shortfalls(self, x: Array) -> tuple[Array, Any]:
        """The shortfalls at a pair x, with the error of `Rows.shortfalls`."""
        r = np.empty(self.n)
        return r, self.rows.shortfalls(x, self.q, self.sign, self.a, r)

    def margin_size(self, x: Array) -> float:
        """At least the absolute sum of any margin's terms."""
        return self.rows.score_size(x[:-1]) + abs(float(x[-1]))

    def moment(self, gamma: Array) -> Array:
        """(Zᵀγ, aᵀγ − δ/κ), in plain floats. At the optimum it is (w/κ, 0)."""
        return join(self.rows.combine(self.sign * gamma), self.a @ gamma) + self.fixed[0]

    def precise_moment(self, gamma: Array) -> Array:
        """The moment of γ, given as one row or a pair, as a pair."""
        flat = gamma.ravel()
        entries = where(flat != 0)
        index, coef = entries % self.n if len(gamma) > 1 else entries, flat[entries]
        parts = np.zeros((4, self.rows.d + 1))
        parts[:2, :-1], parts[2:] = (
            self.rows.precise_combine(self.sign[index] * coef, index),
            self.fixed,
        )
        if self.has_offset:
            parts[:2, -1] = precise.total(self.a[index] * coef)
        return precise.add(parts)

    def stationarity(self, x: Array, moment: Array) -> Array:
        """(w − Zᵀα, δ − aᵀα) from pairs, rounded once."""
        parts = np.concatenate([x, moment, moment[:1]])
        parts[:2, -1] = 0.0
        high, low = self.cost
        return precise.weighted_sum(parts, np.array([1.0, 1.0, -high, -high, -low]))[0]

    def objective(self, x: Array, r: Array) -> float:
        """The primal objective with ξ = r⁺. Without slack, feasibility is the caller's concern."""
        slack = self.kappa * float(self.caps.dot(np.maximum(r, 0.0))) if self.has_slack else 0.0
        return self.rows.norm(x[:-1]) ** 2 / 2 + self.delta * float(x[-1]) + slack

    def capped(self) -> "Form":
        """The form with finite caps for an iterative method to start from, and not to meet."""
        if self.q == 0:  # no multiplier can exceed their fixed sum
            return replace(self, caps=np.minimum(self.caps, max(-2 * self.fixed[0, -1], 1e-60)))
        if self.has_slack:
            return self
        return replace(self, caps=np.full(self.n, 1e12 / self.finest**2))

    def take(self, index: Index, fixed: Array | None = None) -> "Form":
        """The program on some rows only."""
        sign = self.sign[index]
        arrays = sign, sign if self.a is self.sign else self.a[index], self.caps[index]
        fixed = self.fixed if fixed is None else fixed
        return Form(self.rows.take(index), *arrays, self.q, self.cost, fixed)
