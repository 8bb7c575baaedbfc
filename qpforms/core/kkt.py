"""Scale-free residuals of the KKT system, on a solver's raw values."""

from dataclasses import dataclass

import numpy as np

from qpforms.core.arrays import Array, ratio
from qpforms.core.form import Form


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


def residuals(form: Form, x: Array, r: Array, xi: Array, alpha: Array, beta: Array) -> Residuals:
    """The residuals at x = (w, t) with shortfalls r. Without slack, ξ and β are zero."""
    w, radius = x[:-1], form.rows.extent.radius
    w_norm = form.rows.norm(w)
    alpha_scale = float(np.abs(alpha).sum())
    score_scale = max(form.q, abs(x[-1]), radius * w_norm, form.delta * radius**2)

    mismatch = form.rows.norm(w - form.rows.combine(form.sign * alpha))
    stationarity = max(
        ratio(mismatch, max(w_norm, radius * alpha_scale)),
        ratio(abs(form.a @ alpha - form.delta), alpha_scale),
    )
    dual = ratio(max(0.0, -alpha.min()), alpha_scale)
    if form.has_slack:
        caps = form.kappa * form.caps
        stationarity = max(stationarity, float((np.abs(caps - alpha - beta) / caps).max()))
        dual = max(dual, float(-(beta / caps).min()))
    surplus = xi - r
    primal = ratio(max(0.0, -surplus.min(), -xi.min()), score_scale)
    products = np.abs(alpha) @ np.abs(surplus) + np.abs(beta) @ np.abs(xi)
    return Residuals(stationarity, primal, dual, ratio(products, alpha_scale * score_scale))
