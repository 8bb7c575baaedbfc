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
from qpforms.core.arrays import Array, Index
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
    # A pair added to (Zᵀγ, aᵀγ): (0, −δ/κ), plus the share of any rows left out by `restrict`.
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

    @property
    def has_offset(self) -> bool:
        return bool(self.a[0])

    @property
    def has_slack(self) -> bool:
        return bool(self.caps[0] < np.inf)

    @cached_property
    def offset_absorbs_shifts(self) -> bool:
        """Whether moving all rows alike changes the shortfalls only as a change of t does."""
        return bool((self.a == self.sign).all())

    @cached_property
    def spread(self) -> Array:
        """For each coordinate of w, how far a unit change can move shortfalls, net of t."""
        extent = self.rows.extent
        return extent.span if self.offset_absorbs_shifts else extent.magnitude

    def shortfalls(self, x: Array) -> Array:
        """r_i = q − <w, z_i> − a_i t, in plain floats."""
        return self.q - self.margins(x)

    def margins(self, x: Array) -> Array:
        return self.sign * self.rows.scores(x[:-1]) + self.a * x[-1]

    def accurate_shortfalls(self, x: Array) -> tuple[Array, Any]:
        """The shortfalls at a pair x, with the error of `Rows.accurate_scores`."""
        scores, error = self.rows.accurate_scores(
            x[:, :-1], self._offset_signs * (self.q, x[0, -1], x[1, -1])
        )
        return -self.sign * scores, error

    @cached_property
    def _offset_signs(self) -> Array:
        return np.column_stack([-self.sign, self.a * self.sign, self.a * self.sign])

    def moment(self, gamma: Array) -> Array:
        """(Zᵀγ, aᵀγ − δ/κ), in plain floats. At the optimum it is (w/κ, 0)."""
        return np.append(self.rows.combine(self.sign * gamma), self.a @ gamma) + self.fixed[0]

    def precise_moment(self, gamma: Array) -> Array:
        """The moment of a pair γ, as a pair."""
        high, low = np.flatnonzero(gamma[0] != 0), np.flatnonzero(gamma[1] != 0)
        index, coef = np.concatenate([high, low]), np.concatenate([gamma[0, high], gamma[1, low]])
        parts = np.empty((4, self.rows.d + 1))
        parts[:2, :-1] = self.rows.precise_combine(self.sign[index] * coef, index)
        parts[:2, -1:] = precise.weighted_sum(self.a[:, None], coef, index)
        parts[2:] = self.fixed
        return precise.weighted_sum(parts, np.ones(4))

    def stationarity(self, x: Array, moment: Array) -> Array:
        """(w − Zᵀα, δ − aᵀα) from pairs, rounded once."""
        parts = np.concatenate([x, moment, moment[:1]])
        parts[:2, -1] = 0.0
        high, low = self.cost
        return precise.weighted_sum(parts, np.array([1.0, 1.0, -high, -high, -low]))[0]

    def objective(self, x: Array, r: Array) -> float:
        """The primal objective with ξ = r⁺. Without slack, feasibility is the caller's concern."""
        slack = self.kappa * float(self.caps @ np.maximum(r, 0.0)) if self.has_slack else 0.0
        return self.rows.norm(x[:-1]) ** 2 / 2 + self.delta * float(x[-1]) + slack

    def take(self, index: Index) -> "Form":
        """The program on some rows only."""
        rows = self.rows.take(index)
        return replace(
            self, rows=rows, sign=self.sign[index], a=self.a[index], caps=self.caps[index]
        )

    def restrict(self, index: Index, gamma: Array) -> "Form":
        """The program on some rows, the others being held at their multipliers in the pair γ."""
        if len(index) == self.n:
            return self
        held = gamma.copy()
        held[:, index] = 0.0
        return replace(self.take(index), fixed=self.precise_moment(held))
