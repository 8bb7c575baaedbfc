"""The offsets t that are optimal for a given w: in each group, a weighted quantile."""

import math
from typing import NamedTuple

import numpy as np

from qpforms.form.form import Form
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, where

# A window that misses the answer grows by this factor, unless it already holds this many rows.
WINDOW_GROWTH, CROWDED_WINDOW = 1e3, 1000
# After a first guess at an offset, the best one is within this share of it.
SECOND_WINDOW = 1e-10


class Intervals(NamedTuple):
    """For each group, the ends of an interval of changes to its offset."""

    low: Array
    high: Array

    def central(self) -> Array:
        return np.array(list(map(central, self.low.tolist(), self.high.tolist())))


def best_shifts(form: Form, r: Array, window: float = np.inf) -> Intervals:
    """The changes to t that minimise the objective, given the shortfalls r.

    `window` is a guess at the size of the answer, which saves sorting all rows.
    """
    ends = np.zeros((2, form.groups))
    for group in range(form.groups if form.has_offset else 0):
        rows = form.members(group)
        if form.has_slack:
            needed = float(form.needed[group])
            ends[:, group] = _quantile(r[rows], form.a[rows], form.caps[rows], needed, window)
        else:
            ends[:, group] = _feasible(r[rows], form.a[rows])
    return Intervals(*ends)


def with_best_offsets(form: Form, x: DoubleDouble) -> DoubleDouble:
    """x with each offset at the centre of those that are optimal for its w."""
    if not form.has_offset:
        return x
    shift = best_shifts(form, form.accurate_shortfalls(x)[0]).central()
    return precise.add(x, form.point(np.zeros(form.d), shift))


def shown(t: DoubleDouble) -> Array:
    """The floats that stand for t: itself, or of two offsets their mean and half their difference.

    The mean is b, and the half difference is ε or −ρ.
    """
    return t[0].copy() if t.shape[1] == 1 else _sum_and_difference(t)[0] / 2


def from_shown(values: Array) -> DoubleDouble:
    wide = precise.widen(values)
    return wide if len(values) == 1 else _sum_and_difference(wide)


def completed(form: Form, w: Array, given: Array) -> Array:
    """Shown offsets, with those that are NaN chosen as well as they can be for w."""
    is_missing = np.isnan(given)
    values = np.nan_to_num(given)
    window = np.inf
    # The second pass mends the rounding of large shortfalls.
    for _ in range(2 if is_missing.any() and form.has_offset else 0):
        r, _ = form.accurate_shortfalls(np.hstack([precise.widen(w), from_shown(values)]))
        if is_missing.all():
            values += shown(precise.widen(best_shifts(form, r, window).central()))
        elif is_missing[0]:
            values[0] += central(*_quantile(r, form.a, form.caps, 0.0, window))
        else:  # the half difference raises every margin alike
            mass = float(np.abs(form.needed).sum())
            values[1] += central(*_quantile(r, np.ones(form.n), form.caps, mass, window))
        window = SECOND_WINDOW * float(np.abs(values).max())
    return values


def _sum_and_difference(t: DoubleDouble) -> DoubleDouble:
    return precise.add(t[:, [0, 0]], t[:, [1, 1]] * [1.0, -1.0])


def central(low: float, high: float) -> float:
    """The midpoint of an interval, or its finite end."""
    if math.isinf(low):
        return high
    return low if math.isinf(high) else (low + high) / 2


def _feasible(r: Array, a: Array) -> tuple[float, float]:
    """Without slack: the least change that meets the rows with a = +1, and the most for a = −1."""
    kinks = a * r
    low = float(kinks.max(where=a > 0, initial=-np.inf))
    high = float(kinks.min(where=a < 0, initial=np.inf))
    if math.isinf(high - low):  # then δ presses the offset against its one bound
        low = high = central(low, high)
    return low, high


def _quantile(r: Array, a: Array, caps: Array, needed: float, window: float) -> tuple[float, float]:
    inside = where(np.abs(r) <= window)
    kinks = a[inside] * r[inside]
    order = kinks.argsort()
    ends = np.concatenate([[-window], kinks[order], [window]])
    own_caps = caps[inside[order]]
    rises = a[inside[order]] > 0

    # Between neighbouring kinks, violated rows with a = +1 pull t up, and the others pull it down.
    beyond = caps * (r > window)
    always_up = float(beyond @ (a > 0)) + max(-needed, 0.0)
    always_down = float(beyond @ (a < 0)) + max(needed, 0.0)
    up = np.concatenate([own_caps * rises, [always_up]])[::-1].cumsum()[::-1]
    down = np.concatenate([[always_down], own_caps * ~rises]).cumsum()

    # Sums of weights that agree but for rounding are equal: 0.07·100 is meant to be 7.
    tie = (len(r) + 4) * EPS * np.minimum(up, down)
    first = np.count_nonzero(up > down + tie)
    last = np.count_nonzero(up >= down - tie)
    if window < np.inf and (first == 0 or last == len(up)):
        nearest = float(np.abs(r).min(where=np.abs(r) > window, initial=np.inf))
        wider = max(nearest, window) * WINDOW_GROWTH if len(inside) < CROWDED_WINDOW else np.inf
        return _quantile(r, a, caps, needed, wider)
    return float(ends[first]), float(ends[last])
