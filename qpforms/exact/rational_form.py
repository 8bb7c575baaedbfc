"""The common form in rationals, and the KKT conditions with no tolerance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import flint
import numpy as np

from qpforms.data import inputs
from qpforms.errors import InputError
from qpforms.exact import rationals
from qpforms.exact.rationals import Rationals
from qpforms.exact.space import Space
from qpforms.form.task import Task
from qpforms.numerics.arrays import Index, Mask


@dataclass(frozen=True, eq=False)
class RationalForm:
    """As `Form`, with z_i = sign_i·φ(x_source[i]) and the multipliers α themselves."""

    space: Space
    source: Index
    sign: Rationals
    a: Rationals
    q: int
    kappa: Any
    caps: Rationals | None  # None without slack

    @classmethod
    def of(cls, task: Task, space: Space, value: Any) -> "RationalForm":
        """The task at the rational `value` of C or ν."""
        form = task.form
        kept = np.flatnonzero(space.weights)
        source = np.resize(kept, form.n)
        # Paired rows, however they are written, are z = x twice.
        sign = form.sign if form.n == len(kept) else np.ones(form.n)
        if form.fixes_mass and not (0 < value <= 1 if form.has_slack else value == 0):
            raise InputError(f"nu must be 0, or between {inputs.SMALLEST:g} and 1 exactly.")
        kappa = flint.fmpq(1)
        caps = None
        if form.has_slack:
            kappa = 1 / (value * rationals.total(space.weights)) if form.fixes_mass else value
            caps = space.weights[source] * kappa
        whole = (values.astype(int).astype(object) for values in (sign, form.a))
        return cls(space, source, *whole, q=int(form.q_size), kappa=kappa, caps=caps)

    @property
    def n(self) -> int:
        return len(self.source)

    @property
    def has_offset(self) -> bool:
        return bool(self.a[0])

    def combine(self, alpha: Rationals) -> Rationals:
        """Zᵀα, as coefficients of the points."""
        coef = rationals.zeros(self.space.n)
        used = np.flatnonzero(alpha)
        np.add.at(coef, self.source[used], self.sign[used] * alpha[used])
        return coef

    def margins(self, w: Rationals) -> Rationals:
        """Zw, for w as coefficients of the points."""
        return self.sign * self.space.scores(w)[self.source]

    def gram(self, index: Index) -> Rationals:
        """Inner products among the rows (z_i, a_i·√unit), in units of `space.unit`.

        It is singular only if those rows are dependent, and acts as ZZᵀ where aᵀα = 0.
        """
        sign, a = self.sign[index], self.a[index]
        return self.space.gram(self.source[index]) * np.outer(sign, sign) + np.outer(a, a)

    def imbalance(self, alpha: Rationals) -> Any:
        """aᵀα − δ."""
        return rationals.total(self.a * alpha) - (1 - self.q)

    def below_caps(self, alpha: Rationals) -> Mask:
        return np.full(self.n, True) if self.caps is None else alpha < self.caps

    def offset_interval(self, alpha: Rationals, r: Rationals) -> tuple[Any, Any]:
        """The t at which shortfalls r − a·t are complementary to α. None is an open end."""
        kinks = self.a * r
        plus = self.a > 0
        below = self.below_caps(alpha)
        above = alpha > 0
        low = max(kinks[np.where(plus, below, above)], default=None)
        return low, min(kinks[np.where(plus, above, below)], default=None)

    def objective(self, w: Rationals, t: Any) -> Any:
        """The primal objective with ξ = r⁺. Without slack, feasibility is the caller's concern."""
        scores = self.space.scores(w)
        value = rationals.total(w * scores) / 2 + (1 - self.q) * t
        if self.caps is None:
            return value
        r = self.q - self.sign * scores[self.source] - self.a * t
        return value + rationals.total(self.caps[r > 0] * r[r > 0])


@dataclass(frozen=True, eq=False)
class Optimum:
    """Multipliers α, with the primal point that they give: w = Zᵀα and t central."""

    form: RationalForm
    alpha: Rationals

    @cached_property
    def w(self) -> Rationals:
        return self.form.combine(self.alpha)

    @cached_property
    def margins(self) -> Rationals:
        return self.form.margins(self.w)

    @cached_property
    def interval(self) -> tuple[Any, Any]:
        return self.form.offset_interval(self.alpha, self.form.q - self.margins)

    @cached_property
    def t(self) -> Any:
        ends = [end for end in self.interval if end is not None] if self.form.has_offset else [0]
        return sum(ends, flint.fmpq(0)) / len(ends)

    @cached_property
    def r(self) -> Rationals:
        return self.form.q - self.margins - self.form.a * self.t

    @cached_property
    def objective(self) -> Any:
        return self.form.objective(self.w, self.t)

    @cached_property
    def gap(self) -> Any:
        return self.objective - rationals.total(self.alpha * (self.form.q - self.margins / 2))

    def is_proven(self) -> bool:
        """Dual feasibility, complementarity and a zero gap. The rest holds by construction."""
        form, alpha = self.form, self.alpha
        boxed = (alpha >= 0).all() and (form.caps is None or (alpha <= form.caps).all())
        misplaced = ((self.r > 0) & form.below_caps(alpha)) | ((self.r < 0) & (alpha > 0))
        return bool(boxed and form.imbalance(alpha) == 0 and not misplaced.any() and self.gap == 0)


@dataclass(frozen=True, eq=False)
class Infeasible:
    """Row weights that put one point in both class hulls."""

    form: RationalForm
    weights: Rationals

    def is_proven(self) -> bool:
        form, weights = self.form, self.weights
        convex = (weights >= 0).all() and rationals.total(weights) == 1
        # A combination of the rows that is orthogonal to all of them is zero.
        vanishes = not np.count_nonzero(form.margins(form.combine(weights)))
        return bool(convex and vanishes and rationals.total(form.a * weights) == 0)
