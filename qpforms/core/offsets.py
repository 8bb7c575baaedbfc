"""The offsets t that are optimal for a given w: a weighted quantile of the shortfalls."""

import numpy as np

from qpforms.core.arrays import EPS, Array, join, where
from qpforms.core.form import Form


def best_shifts(form: Form, r: Array, window: float = np.inf) -> tuple[float, float]:
    """The interval of changes to t that minimise the objective, given the shortfalls r.

    `window` is a guess at the size of the answer, which saves sorting all rows.
    """
    if not form.has_slack:
        kinks, rising = form.a * r, form.a > 0
        low = float(kinks[rising].max())
        return low, low if rising.all() else float(kinks[~rising].min())

    inside = where(np.abs(r) <= window)
    a = form.a[inside]
    kinks = a * r[inside]
    order = kinks.argsort()
    caps, rising = form.caps[inside[order]], a[order] > 0
    ends = np.concatenate([[-window], kinks[order], [window]])
    # Between neighbouring kinks, violated rows with a = +1 pull t up, and the others pull it down.
    beyond = form.caps * (r > window)
    pull_up = float(beyond @ (form.a > 0))
    pull_down = float(beyond @ (form.a < 0)) - form.fixed[0, -1]
    up = join(caps * rising, pull_up)[::-1].cumsum()[::-1]
    down = np.concatenate([[pull_down], caps * ~rising]).cumsum()
    # Sums of weights that agree but for rounding are equal: 0.07·100 is meant to be 7.
    tie = (form.n + 4) * EPS * np.minimum(up, down)
    first, last = np.count_nonzero(up > down + tie), np.count_nonzero(up >= down - tie)
    if window < np.inf and (first == 0 or last == len(up)):
        nearest = float(np.abs(r).min(where=np.abs(r) > window, initial=np.inf))
        return best_shifts(form, r, max(nearest, window) * 1e3 if len(inside) < 1000 else np.inf)
    return float(ends[first]), float(ends[last])


def central(low: float, high: float) -> float:
    """The midpoint of an interval, or its finite end."""
    if np.isinf(low):
        return high
    return low if np.isinf(high) else (low + high) / 2
