"""Locate the margin among many rows: Newton steps on a hinge that is rounded off within ±h."""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.core.arrays import Array, Index, Mask, length, where
from qpforms.core.form import Form
from qpforms.core.jit import jit, jit_reordered
from qpforms.solvers import interior
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky, gradient

MAX_STEPS = 80
SAMPLE_RATIO = 12


@dataclass(frozen=True, eq=False)
class Located:
    """A point near the optimum, its shortfalls, and multipliers of which few are undecided."""

    x: Array
    r: Array
    gamma: Array


def origin(form: Form) -> Array:
    """w = 0 with its best offset."""
    x = np.zeros(form.rows.d + 1)
    if form.has_offset and form.has_slack:
        x[-1] = form.q * np.sign(form.a @ form.caps)
    return x


def guess(form: Form, width: int, clock: Clock) -> tuple[Array, float]:
    """The optimum of a sample, and a shortfall beyond which rows should keep their side.

    That reach is infinite unless most rows are beyond it.
    """
    index, weights = representatives(form, max(width, form.n // SAMPLE_RATIO))
    sample = replace(form.take(index), caps=weights)
    if sample.n <= 3 * width:
        return interior.solve(sample, origin(sample), 3e-2, clock).x, np.inf
    start, _ = guess(sample, width, clock)
    found = locate(sample, start, max(width, sample.n // 16), clock, settled=0.3)
    # Sampling error falls with the square root of the sample's size.
    change = sample.margins(found.x - start)[nearest(found.r, sample.n // 4)]
    reach = 6 * length(change) / (len(change) * SAMPLE_RATIO) ** 0.5
    is_narrow = weights @ (np.abs(found.r) < reach) < 0.4 * weights.sum()
    return found.x, reach if is_narrow else np.inf


def locate(form: Form, x: Array, width: int, clock: Clock, settled: float = 0.1) -> Located:
    """Narrow the rounded zone until it holds about `width` rows and a step moves them little."""
    r, floor = form.shortfalls(x), 1e-15 * form.margin_size(x) + 1e-150
    h = max(width_holding(r, max(width, form.n // 8)), floor)
    gamma, in_zone, held_before = np.empty(form.n), np.empty(form.n, dtype=np.bool_), np.inf
    for _ in range(MAX_STEPS):
        if not clock.tick("locating the margin"):
            break
        _multipliers(r, form.caps, h, gamma, in_zone)
        zone, slope = where(in_zone), gradient(form, x, form.moment(gamma))
        dx = newton_step(form, zone if len(zone) else nearest(r, width), h, slope)
        dr = form.margins(dx)
        moved = length(dr[zone]) / (h * len(zone) ** 0.5) if len(zone) else np.inf
        fraction = _line_search(form, x, dx, r, dr, h, float(slope @ dx))
        x = x + fraction * dx
        dr *= fraction
        r -= dr
        if moved < 0.5:
            # Ties, or w = 0, keep rows in the zone however narrow it is.
            if len(zone) > 1.3 * width and len(zone) <= 0.8 * held_before and h > floor:
                narrower = width_holding(r, max(width, len(zone) // 4))
                h, held_before = max(min(narrower, h / 1.5), h / 16, floor), len(zone)
            elif moved < 2 * settled:
                break
    _multipliers(r, form.caps, h, gamma, in_zone)
    return Located(x, r, gamma)


def nearest(r: Array, count: int) -> Index:
    """About `count` rows that are closest to the margin, in order."""
    return where(np.abs(r) <= width_holding(r, count))


def representatives(form: Form, count: int) -> tuple[Index, Array]:
    """About `count` rows, with both classes equally present, and the weight each stands for."""
    classes = [rows for rows in (where(form.a > 0), where(form.a <= 0)) if len(rows)]
    random, chosen, weights = np.random.default_rng(0), [], []
    for rows in classes:
        smaller = min(len(rows), count // len(classes))
        quota = min(len(rows), max(smaller, count - (form.n - len(rows))))
        # One draw from each stretch of equal weight, so that sorted rows are sampled evenly.
        draws = (np.arange(quota) + random.random(quota)) / quota
        caps = form.caps[rows] if form.has_slack else np.ones(1)
        if caps.min() == caps.max():
            picks, total = (draws * len(rows)).astype(np.intp), caps[0] * len(rows)
        else:
            ladder = caps.cumsum()
            picks, total = np.searchsorted(ladder[:-1], draws * ladder[-1]), ladder[-1]
        chosen.append(rows[picks])
        weights.append(np.full(quota, total / quota))
    return np.concatenate(chosen), np.concatenate(weights)


def width_holding(r: Array, count: int) -> float:
    """The h for which about `count` rows have |r| ≤ h."""
    if count >= len(r):
        return float(np.abs(r).max())
    stride = 1 + 2 * (count // 400)  # odd, as rows often alternate between classes
    some, rank = np.abs(r[::stride]), count // stride
    some.partition(min(rank, len(some) - 1))
    return float(some[min(rank, len(some) - 1)])


def newton_step(form: Form, zone: Index, h: float, slope: Array) -> Array:
    # The Hessian needs only enough rows to be roughly right, and should cost about one pass.
    rows = form.rows
    enough = max(15 * rows.d, 300, min(20 * form.n // rows.extent.terms, form.n // 8))
    index = zone[:: max(1, len(zone) // enough)]
    space = Coordinates.of(form, index)
    weights = form.caps[index] * (len(zone) / len(index) / (2 * h))
    factor = cholesky(space.H, space.A, np.sqrt(weights))
    return space.step(-back_substitute(factor, space.gradient(slope)), slope, form.kappa)


def _line_search(
    form: Form, x: Array, dx: Array, r: Array, dr: Array, h: float, initial: float
) -> float:
    """A step length at which the slope has mostly gone."""
    constant = float(gradient(form, x, form.fixed[0]) @ dx)
    curvature = float(dx[:-1] @ dx[:-1]) / form.kappa
    low, high, low_slope, high_slope, fraction = 0.0, 1.0, initial, 0.0, 1.0
    for _ in range(60):
        slope = constant + fraction * curvature - hinge_slope(r, dr, form.caps, h, fraction)
        if abs(slope) <= 0.2 * abs(initial) or (slope < 0 and fraction == 1) or initial >= 0:
            break
        if slope > 0:
            high, high_slope = fraction, slope
        else:
            low, low_slope = fraction, slope
        fraction = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return fraction


@jit
def _multipliers(r: Array, caps: Array, h: float, gamma: Array, in_zone: Mask) -> None:
    scale = 0.5 / h
    for i in range(len(r)):
        gamma[i] = caps[i] * min(max(r[i] * scale + 0.5, 0.0), 1.0)
        in_zone[i] = abs(r[i]) < h


@jit_reordered
def hinge_slope(r: Array, dr: Array, caps: Array, h: float, fraction: float) -> float:
    total, scale = 0.0, 0.5 / h
    for i in range(len(r)):
        total += caps[i] * dr[i] * min(max((r[i] - fraction * dr[i]) * scale + 0.5, 0.0), 1.0)
    return total
