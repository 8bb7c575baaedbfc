"""Scale-free residuals of the KKT system, on a solver's raw values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpforms.form.form import Form
from qpforms.naming import public
from qpforms.numerics.arrays import Array, ratio
from qpforms.numerics.jit import jit_finite, larger

# A variable's name or a constraint's label, and an index into it, which is () for a scalar.
Place = tuple[str, int | tuple[int, ...]]


class _Placed:
    __slots__ = ("_where",)  # so that `vars` of the residuals holds numbers alone


@public
@dataclass(frozen=True)
class Residuals(_Placed):
    """How far a point is from meeting the KKT conditions.

    These are backward errors: each is 0 at the optimum, and unchanged by a change of units. Only
    a Solution's `gap` and `w_error` bound its distance from the optimum.

    Attributes
    ----------
    stationarity : float
        The gradient of the Lagrangian.
    primal : float
        The most by which a constraint is broken.
    dual : float
        The most by which a multiplier has the wrong sign.
    complementarity : float
        The products of the multipliers with their constraints' slack.
    """

    stationarity: float
    primal: float
    dual: float
    complementarity: float

    @property
    def worst(self) -> float:
        """The largest of the four."""
        return float(np.max([self.stationarity, self.primal, self.dual, self.complementarity]))

    @property
    def where(self) -> Place | None:
        """The variable or constraint with the worst residual, and the position in it, if known."""
        return getattr(self, "_where", None)

    def at(self, where: Place | None) -> "Residuals":
        """The same residuals, with the place of the worst.

        Parameters
        ----------
        where : tuple
            A name or label, and an index.

        Returns
        -------
        Residuals
        """
        placed = Residuals(**vars(self))
        object.__setattr__(placed, "_where", where)
        return placed

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_where": self.where}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)


UNKNOWN = Residuals(np.inf, np.inf, np.inf, np.inf)


class RowValues(NamedTuple):
    """On a form's rows. Without slack, ξ and β are zero."""

    xi: Array
    alpha: Array
    beta: Array


class KKTSums(NamedTuple):
    """All that the residuals need of the rows, beside Zᵀα."""

    balance: Array  # Aᵀα
    total: float  # Σ |α|
    products: float  # Σ |α·(ξ − r)| + |β·ξ|
    box: float  # max |u − α − β|/u
    violation: float  # max (r − ξ)⁺ and ξ⁻
    negative_alpha: float  # max α⁻
    negative_beta: float  # max β⁻/u

    @classmethod
    def of(cls, form: Form, r: Array, values: RowValues) -> "KKTSums":
        kappa = form.kappa if form.has_slack else 0.0
        return cls(form.group_sums(values.alpha), *_sums(r, *values, form.caps, kappa))

    @classmethod
    def merged(cls, parts: Sequence["KKTSums"]) -> "KKTSums":
        """The sums of several sets of rows, as those of their union."""
        balances, totals, products, *maxima = zip(*parts, strict=True)
        return cls(np.sum(balances, axis=0), sum(totals), sum(products), *map(max, maxima))

    def imbalance(self, form: Form) -> float:
        """The relative error in Aᵀα = δ and α + β = u."""
        excess = max(map(abs, (self.balance - form.delta).tolist()))
        return max(ratio(excess, self.total or form.mass), self.box)


def residuals(form: Form, x: Array, v: Array, sums: KKTSums) -> Residuals:
    """The residuals at x = (w, t), where v is Zᵀα."""
    w = x[: form.d]
    w_norm = form.rows.norm(w)
    radius = form.rows.extent.radius
    t_size = max(map(abs, x[form.d :].tolist()))
    score_scale = max(form.q_size, t_size, radius * w_norm)
    if form.is_homogeneous:
        score_scale = max(score_scale, form.mass * radius**2)
    mismatch = ratio(form.rows.norm(w - v), max(w_norm, radius * sums.total))
    return Residuals(
        stationarity=max(mismatch, sums.imbalance(form)),
        primal=ratio(sums.violation, score_scale),
        dual=max(ratio(sums.negative_alpha, sums.total), sums.negative_beta),
        complementarity=ratio(sums.products, sums.total * score_scale),
    )


@jit_finite
def _sums(
    r: Array, xi: Array, alpha: Array, beta: Array, caps: Array, kappa: float
) -> tuple[float, ...]:
    total = products = box = violation = negative_alpha = negative_beta = 0.0
    for i in range(len(r)):
        total += abs(alpha[i])
        products += abs(alpha[i] * (xi[i] - r[i])) + abs(beta[i] * xi[i])
        violation = larger(violation, larger(r[i] - xi[i], -xi[i]))
        negative_alpha = larger(negative_alpha, -alpha[i])
        if kappa:
            cap = kappa * caps[i]
            box = larger(box, abs(cap - alpha[i] - beta[i]) / cap)
            negative_beta = larger(negative_beta, -beta[i] / cap)
    return total, products, box, violation + 0.0, negative_alpha, negative_beta
