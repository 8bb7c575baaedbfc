"""Locate the margin as `smoothing.locate` does, but with one pass for each Newton step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpforms.blocks.block import Block, Multipliers, smoothed
from qpforms.blocks.operator import Operator
from qpforms.core import precise
from qpforms.core.arrays import Array, Index, where
from qpforms.core.form import Form
from qpforms.solvers import native, smoothing
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky, gradient
from qpforms.solvers.hinge_loops import hinge_slope

MAX_STEPS = 72
# Among few distinct rows Newton's method can stray. After this many steps, try without it.
STRAYING_STEPS = 13
TIED_NARROWING = 1e-4
STEP_LENGTHS = 2.0 ** np.concatenate(
    [np.arange(-90, -6, 3), np.arange(-6, 1, 0.5), range(1, 30, 3)]
)
# The leading bits of a float put its size in one of four bins to the octave.
_BIN_SHIFT, _BINS = 50, 2**13


@dataclass(frozen=True, eq=False)
class Zone:
    """A proposal: gather this share of the rows within reach of the margin, and hold the rest."""

    held: Multipliers
    reach: float
    share: float


@dataclass(frozen=True, eq=False)
class _Probe:
    """The rounded hinge at a point. A is the zone's rows in `Coordinates`, and S their caps."""

    x: Array
    h: float
    slope: Array
    gram: Array  # AᵀSA
    tilt: Array  # AᵀSr
    squares: float  # rᵀSr
    weight: float
    count: int
    histogram: Index  # of |r| on all rows

    def holding(self, count: int) -> tuple[float, int]:
        """The greatest width that holds at most `count` rows, and how many it holds."""
        filled = np.append(0, self.histogram.cumsum())
        bins = int(np.searchsorted(filled, min(count, filled[-1] - 1), side="right")) - 1
        return float(np.int64(bins << _BIN_SHIFT).view(np.float64)), int(filled[bins])

    def zone(self, x: Array, budget: int) -> Zone:
        share = 1.0 if self.count <= 1.5 * budget else budget / self.count
        return Zone(Multipliers(x, self.h), max(self.h, self.holding(budget)[0]), share)


def zones(rows: Operator, clock: Clock) -> Iterator[Zone]:
    """Ever better proposals, for as long as the caller wants another."""
    sample, share = rows.sample.form, min(1.0, rows.budget / rows.n)
    origin = np.zeros((2, sample.rows.d + 1))
    # If nearly all multipliers are at one bound, hold them there and collect the objectors.
    none, full = (Zone(Multipliers(origin, level=level), np.inf, share) for level in (0.0, 1.0))
    if share == 1 or not sample.has_slack:
        yield none
        return
    width = native.working_width(sample.rows.d)
    found = smoothing.locate(sample, max(width, sample.n // 8), clock)
    filled = rows.statement.value if sample.q == 0 else found.gamma.sum() / sample.caps.sum()
    if filled < share / 8:
        yield none
    elif sample.q == 0 and 1 - filled < share / 8:
        yield full
    h = 2 * smoothing.width_holding(sample.shortfalls(found.x), sample.n // 24)
    h = max(h, 1e-15 * sample.margin_size(found.x), 1e-150)
    yield from _newton(rows, _probe(rows, precise.as_pair(found.x), h), none, clock)


def _newton(rows: Operator, probe: _Probe, fallback: Zone, clock: Clock) -> Iterator[Zone]:
    """Narrow the zone, and propose it whenever the next step would leave most of it in place."""
    form, budget = rows.sample.form, rows.budget
    space, count_before, tied = Coordinates.of(form), np.inf, False
    for step in range(1, MAX_STEPS):
        if not clock.tick("locating the margin"):
            break
        if step == STRAYING_STEPS:
            yield from (probe.zone(probe.x, budget), fallback)
        x, h, (reach, within) = probe.x, probe.h, probe.holding(budget)
        crowded = within > budget // 2
        dy = _solve(space, probe.gram / (2 * h), -space.gradient(probe.slope))
        dx = space.step(dy, probe.slope, form.kappa)
        if not probe.count:
            if crowded or np.abs(form.margins(dx)).max() < max(h, reach):
                yield probe.zone(x, budget)
            probe = _search(rows, probe, dx)
            continue

        ahead, in_zone = precise.add(x, dx), (abs(dy @ probe.gram @ dy) / probe.weight) ** 0.5
        moved = max(in_zone, float(np.abs(form.margins(dx)).mean()) / 4) / h
        fits = probe.count <= 1.5 * budget
        if fits and moved * h <= max(h, reach) / 3:
            yield probe.zone(ahead, budget)
        elif fits and crowded and step % 4 == 0:
            yield probe.zone(x, budget)  # with few rows near, Newton's method is slow to settle
        elif (tied or probe.count == count_before) and in_zone < 0.1 * h:
            yield probe.zone(ahead, budget)

        floor = 1e-24 * form.margin_size(x[0]) + 1e-150
        if moved >= (0.1 if tied else 0.5) or probe.count <= budget // 2:
            probe = _step(rows, probe, dx)
        elif h <= floor:
            break
        else:
            # Ties, or w = 0, keep rows in the zone however narrow it is. A share of them can stand
            # for all once h is so small that the rounding of the hinge hardly moves γ.
            tight = h * TIED_NARROWING
            tied = _follow(space, probe, dy, tight) is not None
            holding = probe.holding(max(budget // 2, probe.count // 6))[0]
            narrower = max(tight if tied else min(max(holding, h / 16), h / 2), floor)
            if (follow := _follow(space, probe, dy, narrower)) is not None:
                ahead = precise.add(ahead, space.step(follow, 0 * dx, 0.0))
            probe, count_before = _probe(rows, ahead, narrower), probe.count
    yield from (probe.zone(probe.x, budget), fallback)


def _follow(space: Coordinates, probe: _Probe, dy: Array, h: float) -> Array | None:
    """How the optimum after the step dy moves when the zone narrows to h, if it keeps its rows."""
    pull = (probe.tilt - probe.gram @ dy) * (0.5 / h - 0.5 / probe.h)
    follow = _solve(space, probe.gram / (2 * h), pull)
    step = dy + follow
    squares = probe.squares + step @ (probe.gram @ step - 2 * probe.tilt)
    return follow if (abs(squares) / probe.weight) ** 0.5 < h else None


def _solve(space: Coordinates, curvature: Array, rhs: Array) -> Array:
    return back_substitute(cholesky(space.H + curvature), rhs)


def _step(rows: Operator, probe: _Probe, dx: Array) -> _Probe:
    """Take the whole step, and spend passes on finding its length only if that overshoots."""
    ahead = _probe(rows, precise.add(probe.x, dx), probe.h)
    return ahead if ahead.slope @ dx <= 0.3 * abs(probe.slope @ dx) else _search(rows, probe, dx)


def _search(rows: Operator, probe: _Probe, dx: Array) -> _Probe:
    """Go along dx until the slope has mostly gone. A pass tries many lengths at once."""
    form, initial = rows.sample.form, float(probe.slope @ dx)
    constant = gradient(form, probe.x[0], form.fixed[0]) @ dx
    lengths, length = np.append(0.0, STEP_LENGTHS), 0.0
    for _ in range(6):
        (hinge,) = rows.reduce(partial(_slopes, probe.x, dx, probe.h, lengths), sum)
        slopes = constant + lengths * (dx[:-1] @ dx[:-1]) / form.kappa - hinge
        high = min(max(np.count_nonzero(slopes < 0), 1), len(lengths) - 1)
        ends = slice(high - 1, high + 1)
        length = float(np.interp(0.0, slopes[ends], lengths[ends]))
        if np.abs(slopes[ends]).max() <= 0.5 * abs(initial) or slopes[high] <= 0:
            break
        lengths = np.linspace(lengths[high - 1], lengths[high], len(lengths))
    return _probe(rows, precise.add(probe.x, length * dx), probe.h)


def _probe(rows: Operator, x: Array, h: float) -> _Probe:
    form = rows.sample.form
    moment, *rest = rows.reduce(partial(_measure, x, h), *[sum] * 7)
    probe = _Probe(x, h, gradient(form, x[0], moment + form.fixed[0]), *rest)
    if probe.count:
        return probe
    # An empty zone has no curvature, so the sample's nearest rows lend theirs.
    A = _weighted(form, smoothing.nearest(form.shortfalls(x[0]), native.working_width(form.rows.d)))
    return replace(probe, gram=A.T @ A)


def _weighted(form: Form, index: Index) -> Array:
    """√S·A on some rows."""
    return Coordinates.of(form).block(index, np.sqrt(form.caps[index]))


def _measure(x: Array, h: float, block: Block) -> tuple:
    form = block.form
    r, _ = form.accurate_shortfalls(x)
    size = np.abs(r)
    zone = where(size < h)
    A, roots = _weighted(form, zone), np.sqrt(form.caps[zone])
    bins = size.view(np.int64)
    bins >>= _BIN_SHIFT
    histogram = np.bincount(bins, minlength=_BINS)
    moment, near = form.moment(smoothed(form, r, h)), roots * r[zone]
    return moment, A.T @ A, near @ A, near @ near, roots @ roots, len(zone), histogram


def _slopes(x: Array, dx: Array, h: float, lengths: Array, block: Block) -> tuple[Array]:
    form = block.form
    (r, _), dr = form.accurate_shortfalls(x), form.margins(dx)
    return (np.array([hinge_slope(r, dr, form.caps, h, t) for t in lengths]),)
