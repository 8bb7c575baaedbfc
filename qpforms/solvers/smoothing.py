"""Locate the margin among many rows: Newton steps on a hinge that is rounded off within ±h."""

from dataclasses import replace

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form
from qpforms.core.jit import jit_reordered
from qpforms.solvers import interior
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky, gradient
from qpforms.solvers.interior import Estimate

MAX_STEPS = 80
SAMPLE_RATIO = 8


def origin(form: Form) -> Array:
    """w = 0 with its best offset."""
    x = np.zeros(form.rows.d + 1)
    if form.has_offset and form.has_slack:
        x[-1] = form.q * np.sign(form.a @ form.caps)
    return x


def locate(form: Form, width: int, clock: Clock) -> Estimate:
    """A point near the optimum, at which about `width` multipliers are still undecided."""
    index, weights = representatives(form, max(width, form.n // SAMPLE_RATIO))
    smaller = replace(form.take(index), caps=weights)
    if smaller.n <= 2 * width:
        x = interior.solve(smaller, origin(smaller), 1e-2, clock).x
    else:
        x = locate(smaller, max(width, smaller.n // 16), clock).x

    r = form.shortfalls(x)
    floor = 1e-15 * (float(form.rows.extent.magnitude @ np.abs(x[:-1])) + abs(x[-1])) + 1e-150
    h = max(_width_holding(r, max(width, form.n // 16)), floor)
    gamma, held_before = np.empty(form.n), np.inf
    for _ in range(MAX_STEPS):
        _multipliers(r, form.caps, h, gamma)
        if not clock.tick("locating the margin"):
            break
        zone = np.flatnonzero(np.abs(r) < h)
        slope = gradient(form, x, form.moment(gamma))
        dx = _newton(form, zone if len(zone) else nearest(r, width), h, slope)
        dr = form.margins(dx)
        fraction = _line_search(form, x, dx, r, dr, h, float(slope @ dx))
        x, r = x + fraction * dx, r - fraction * dr
        moved = float(np.abs(dr[zone]).mean()) / h if len(zone) else np.inf
        if moved < 0.4:
            # Ties, or w = 0, keep rows in the zone however narrow it is.
            if len(zone) <= 1.5 * width or len(zone) > 0.8 * held_before or h <= floor:
                if moved < 0.15:
                    break
            else:
                h = max(min(_width_holding(r, max(width, len(zone) // 4)), h / 1.5), h / 16, floor)
                held_before = len(zone)
    _multipliers(r, form.caps, h, gamma)
    return Estimate(x, gamma)


def nearest(r: Array, count: int) -> Index:
    """The rows closest to the margin."""
    return np.argpartition(np.abs(r), count)[:count] if count < len(r) else np.arange(len(r))


def representatives(form: Form, count: int) -> tuple[Index, Array]:
    """About `count` rows, with both classes equally present, and the weight each stands for."""
    caps = form.caps if form.has_slack else np.ones(form.n)
    positive = form.a > 0
    totals = np.array([caps @ ~positive, caps @ positive])
    importance = caps / totals[positive.astype(np.intp)]
    ladder = np.cumsum(importance)
    rung = ladder[-1] / count
    draws = (np.arange(count) + np.random.default_rng(0).random(count)) * rung
    index, repeats = np.unique(np.searchsorted(ladder[:-1], draws), return_counts=True)
    return index, caps[index] * (repeats * rung / importance[index])


def _width_holding(r: Array, count: int) -> float:
    stride = max(1, count // 200)
    some = np.abs(r[::stride])
    rank = min(count // stride, len(some) - 1)
    return float(np.partition(some, rank)[rank])


def _newton(form: Form, zone: Index, h: float, slope: Array) -> Array:
    # The Hessian needs only enough rows to be roughly right, and should cost about one pass.
    stride = max(1, len(zone) // max(20 * form.rows.d, 10 * form.n // form.rows.d))
    index = zone[::stride]
    space = Coordinates.of(form, index)
    weights = form.caps[index] * (len(zone) / len(index) / (2 * h))
    factor = cholesky(space.H, space.A * np.sqrt(weights)[:, None])
    return space.step(-back_substitute(factor, space.gradient(slope)), slope, form.kappa)


def _line_search(
    form: Form, x: Array, dx: Array, r: Array, dr: Array, h: float, initial: float
) -> float:
    """A step length at which the slope has mostly gone."""
    constant = float(gradient(form, x, form.fixed[0]) @ dx)
    curvature = float(dx[:-1] @ dx[:-1]) / form.kappa
    low, high, low_slope, high_slope, fraction = 0.0, 1.0, initial, 0.0, 1.0
    for _ in range(60):
        slope = constant + fraction * curvature - _hinge_slope(r, dr, form.caps, h, fraction)
        if abs(slope) <= 0.2 * abs(initial) or (slope < 0 and fraction == 1) or initial >= 0:
            break
        if slope > 0:
            high, high_slope = fraction, slope
        else:
            low, low_slope = fraction, slope
        fraction = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return fraction


def _multipliers(r: Array, caps: Array, h: float, out: Array) -> None:
    np.multiply(np.clip(r * (0.5 / h) + 0.5, 0.0, 1.0), caps, out=out)


@jit_reordered
def _hinge_slope(r: Array, dr: Array, caps: Array, h: float, fraction: float) -> float:
    total, scale = 0.0, 0.5 / h
    for i in range(len(r)):
        total += caps[i] * dr[i] * min(max((r[i] - fraction * dr[i]) * scale + 0.5, 0.0), 1.0)
    return total
