"""The offsets t that are optimal for a given w: a weighted quantile of the shortfalls."""

import numpy as np

from qpforms.core.arrays import EPS, Array
from qpforms.core.form import Form


def best_shifts(form: Form, r: Array, window: float = np.inf) -> tuple[float, float]:
    """The interval of changes to t that minimise the objective, given the shortfalls r.

    `window` is a guess at the size of the answer, which saves sorting all rows.
    """
    kinks = form.a * r
    rising = form.a > 0
    if not form.has_slack:
        low = float(kinks[rising].max())
        return low, low if rising.all() else float(kinks[~rising].min())

    inside = np.flatnonzero(np.abs(kinks) <= window)
    inside = inside[np.argsort(kinks[inside])]
    ends = np.concatenate([[-window], kinks[inside], [window]])
    # Between neighbouring kinks, violated rows with a = +1 pull t up, and the others pull it down.
    up = np.append(form.caps[inside] * rising[inside], form.caps @ (rising & (kinks > window)))
    down = np.append(
        form.caps @ (~rising & (kinks < -window)) - form.fixed[0, -1],
        form.caps[inside] * ~rising[inside],
    )
    up, down = np.cumsum(up[::-1])[::-1], np.cumsum(down)
    # Sums of weights that agree but for rounding are equal: 0.07·100 is meant to be 7.
    tie = (form.n + 4) * EPS * np.minimum(up, down)
    first, last = int((up > down + tie).sum()), int((up >= down - tie).sum())
    if window < np.inf and (first == 0 or last == len(up)):
        return best_shifts(form, r)
    return float(ends[first]), float(ends[last])


def central(low: float, high: float) -> float:
    """The midpoint of an interval, or its finite end."""
    if np.isinf(low):
        return high
    return low if np.isinf(high) else (low + high) / 2
