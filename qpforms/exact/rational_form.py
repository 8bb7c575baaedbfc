"""The common form in rationals, and the KKT conditions with no tolerance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import flint
import numpy as np

from qpforms.data import inputs
from qpforms.errors import InputError
from qpforms.exact.space import Space
from qpforms.form.task import Task, nu_too_large
from qpforms.numerics import rationals
from qpforms.numerics.arrays import Index, Mask
from qpforms.numerics.rationals import Rationals


@dataclass(frozen=True, eq=False)
class RationalForm:
    """As `Form`, with z_i = sign_i·φ(x_source[i]) and the multipliers α themselves."""

    space: Space
    source: Index
    sign: Rationals
    a: Rationals
    group: Index
    q: Rationals
    delta: Rationals
    kappa: Any
    caps: Rationals | None  # None without slack

    @classmethod
    def of(cls, task: Task, space: Space, values: Mapping[str, Any]) -> "RationalForm":
        """The task at the rational `values` of its parameters."""
        form, program = task.form, task.program
        kept = np.flatnonzero(space.weights)
        source = np.resize(kept, form.n)
        # Paired rows, however they are written, are z = x twice.
        is_paired = form.n > len(kept) and not program.regression
        signs = np.ones(form.n) if is_paired else form.sign
        sign, a = (each.astype(int).astype(object) for each in (signs, form.a))
        group = np.broadcast_to(form.group, form.n).astype(np.intp)

        nu = values.get("nu", 0)
        if form.fixes_mass and not (0 < nu <= 1 if form.has_slack else nu == 0):
            raise InputError(f"nu must be 0, or between {inputs.SMALLEST:g} and 1 exactly.")
        total = rationals.total(space.weights)
        kappa = program.cost(S=total, **values) if form.has_slack else flint.fmpq(1)
        caps = space.weights[source] * kappa if form.has_slack else None
        share = kappa * nu * total / form.groups if nu else flint.fmpq(int(form.fixes_mass))
        if caps is not None and program.labelled and nu:
            most = min(rationals.total(caps[a > 0]), rationals.total(caps[a < 0]))
            if share > most:
                raise nu_too_large(nu, f"Fraction({(2 * most).p}, {(2 * most).q}) exactly")
        delta = rationals.vector([share, -share][: form.groups])

        q = rationals.zeros(form.n) + int(form.has_unit_margin)
        if program.margin == "targets":
            data = task.data
            y = data.targets if data.exact_targets is None else data.exact_targets
            q = sign * rationals.of_array(y)[source] - values.get("epsilon", 0)
        elif program.margin == "half squares":
            q = space.squares()[source] / 2
        return cls(space, source, sign, a, group, q, delta, kappa, caps)

    @property
    def n(self) -> int:
        return len(self.source)

    @property
    def groups(self) -> range:
        """Those that have an offset."""
        return range(len(self.delta) if self.a[0] else 0)

    def combine(self, alpha: Rationals) -> Rationals:
        """Zᵀα, as coefficients of the points."""
        coef = rationals.zeros(self.space.n)
        used = np.flatnonzero(alpha)
        np.add.at(coef, self.source[used], self.sign[used] * alpha[used])
        return coef

    def margins(self, w: Rationals) -> Rationals:
        """Zw, for w as coefficients of the points."""
        return self.sign * self.space.scores(w)[self.source]

    def incidence(self, index: Index) -> Rationals:
        """The offsets' coefficients in some rows: a line for each row, a column for each group."""
        return self.a[index, None] * (self.group[index, None] == np.array(self.groups)).astype(int)

    def gram(self, index: Index) -> Rationals:
        """Inner products among the rows (z_i, A_i·√unit), in units of `space.unit`.

        It is singular only if those rows are dependent, and acts as ZZᵀ where Aᵀα = 0.
        """
        sign, a, group = self.sign[index], self.a[index], self.group[index]
        of_offsets = np.where(group[:, None] == group, np.outer(a, a), 0)
        return self.space.gram(self.source[index]) * np.outer(sign, sign) + of_offsets

    def imbalance(self, alpha: Rationals, group: int) -> Any:
        """An entry of Aᵀα − δ."""
        return rationals.total((self.a * alpha)[self.group == group]) - self.delta[group]

    def below_caps(self, alpha: Rationals) -> Mask:
        return np.full(self.n, True) if self.caps is None else alpha < self.caps

    def offset_interval(self, alpha: Rationals, r: Rationals, group: int) -> tuple[Any, Any]:
        """The t at which a group's r − a·t are complementary to α. None is an open end."""
        kinks = self.a * r
        plus = self.a > 0
        below = self.below_caps(alpha) & (self.group == group)
        above = (alpha > 0) & (self.group == group)
        low = max(kinks[np.where(plus, below, above)], default=None)
        return low, min(kinks[np.where(plus, above, below)], default=None)

    def objective(self, w: Rationals, t: Sequence[Any]) -> Any:
        """The primal objective with ξ = r⁺. Without slack, feasibility is the caller's concern."""
        scores = self.space.scores(w)
        offsets = rationals.vector(list(t))
        value = rationals.total(w * scores) / 2 + rationals.total(self.delta * offsets)
        if self.caps is None:
            return value
        r = self.q - self.sign * scores[self.source] - self.a * offsets[self.group]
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
    def intervals(self) -> list[tuple[Any, Any]]:
        r = self.form.q - self.margins
        return [self.form.offset_interval(self.alpha, r, group) for group in self.form.groups]

    @cached_property
    def t(self) -> list[Any]:
        finite = ([end for end in ends if end is not None] for ends in self.intervals)
        return [sum(ends, flint.fmpq(0)) / len(ends) for ends in finite] or [flint.fmpq(0)]

    @cached_property
    def r(self) -> Rationals:
        form = self.form
        return form.q - self.margins - form.a * rationals.vector(self.t)[form.group]

    @cached_property
    def objective(self) -> Any:
        return self.form.objective(self.w, self.t)

    @cached_property
    def gap(self) -> Any:
        return self.objective - rationals.total(self.alpha * (self.form.q - self.margins / 2))

    def is_proven(self) -> bool:
        """Dual feasibility, complementarity and a zero gap. The rest holds by construction."""
        form, alpha = self.form, self.alpha
        is_boxed = (alpha >= 0).all() and (form.caps is None or (alpha <= form.caps).all())
        is_balanced = all(form.imbalance(alpha, group) == 0 for group in form.groups)
        misplaced = ((self.r > 0) & form.below_caps(alpha)) | ((self.r < 0) & (alpha > 0))
        return bool(is_boxed and is_balanced and not misplaced.any() and self.gap == 0)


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
