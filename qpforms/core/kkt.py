"""Scale-free residuals of the KKT system, on a solver's raw values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qpforms.core.arrays import Array, ratio
from qpforms.core.form import Form
from qpforms.core.jit import jit_finite, larger


@dataclass(frozen=True)
class Residuals:
    """Backward errors: each is 0 at the optimum, and unchanged by a change of units."""

    stationarity: float
    primal: float
    dual: float
    complementarity: float

    @property
    def worst(self) -> float:
        return float(np.max([self.stationarity, self.primal, self.dual, self.complementarity]))


UNKNOWN = Residuals(np.inf, np.inf, np.inf, np.inf)


def residuals(
    form: Form, x: Array, r: Array, xi: Array, alpha: Array, beta: Array, v: Array | None = None
) -> Residuals:
    """The residuals at x = (w, t) with shortfalls r. Without slack, ξ and β are zero.

    v is Zᵀα, if that is known.
    """
    v = form.rows.combine(form.sign * alpha) if v is None else v
    return conclude(form, x, v, row_sums(form, r, xi, alpha, beta))


def imbalance(form: Form, alpha: Array | None, beta: Array | None) -> float:
    """The relative error of given multipliers in aᵀα = δ and α + β = u."""
    if alpha is None:
        return 0.0
    error = ratio(abs(form.a @ alpha - form.delta), max(np.abs(alpha).sum(), form.delta))
    if beta is None or not form.has_slack:
        return error
    caps = form.kappa * form.caps
    return max(error, float((np.abs(caps - alpha - beta) / caps).max()))


def row_sums(form: Form, r: Array, xi: Array, alpha: Array, beta: Array) -> tuple[float, ...]:
    """All that the residuals need of the rows, beside Zᵀα: three sums, then four maxima."""
    kappa = form.kappa if form.has_slack else 0.0
    return float(form.a @ alpha), *_sums(r, xi, alpha, beta, form.caps, kappa)


def merge_sums(parts: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """The sums of several sets of rows, as those of their union."""
    columns = list(zip(*parts, strict=True))
    return *map(sum, columns[:3]), *map(max, columns[3:])


def conclude(form: Form, x: Array, v: Array, sums: tuple[float, ...]) -> Residuals:
    balance, total, products, box, primal, alpha_sign, beta_sign = sums
    w, radius = x[:-1], form.rows.extent.radius
    w_norm = form.rows.norm(w)
    score_scale = max(form.q, abs(x[-1]), radius * w_norm, form.delta * radius**2)
    return Residuals(
        stationarity=max(
            ratio(form.rows.norm(w - v), max(w_norm, radius * total)),
            ratio(abs(balance - form.delta), total),
            box,
        ),
        primal=ratio(primal, score_scale),
        dual=max(ratio(alpha_sign, total), beta_sign),
        complementarity=ratio(products, total * score_scale),
    )


@jit_finite
def _sums(
    r: Array, xi: Array, alpha: Array, beta: Array, caps: Array, kappa: float
) -> tuple[float, ...]:
    total = products = box = primal = alpha_sign = beta_sign = 0.0
    for i in range(len(r)):
        total += abs(alpha[i])
        products += abs(alpha[i] * (xi[i] - r[i])) + abs(beta[i] * xi[i])
        primal = larger(primal, larger(r[i] - xi[i], -xi[i]))
        alpha_sign = larger(alpha_sign, -alpha[i])
        if kappa:
            cap = kappa * caps[i]
            box = larger(box, abs(cap - alpha[i] - beta[i]) / cap)
            beta_sign = larger(beta_sign, -beta[i] / cap)
    return total, products, box, primal + 0.0, alpha_sign, beta_sign
