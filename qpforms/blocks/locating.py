"""Locate the margin as `smoothing.locate` does, but with one pass for each Newton step."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from qpforms.blocks.block import Block, Multipliers, smoothed
from qpforms.blocks.operator import Operator
from qpforms.core import precise
from qpforms.core.arrays import Array, Index, where
from qpforms.core.certificate import Proof
from qpforms.solvers import native, smoothing
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky, gradient

FIRST_STEPS, MAX_STEPS = 12, 60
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

    def spread_after(self, dy: Array) -> float:
        """The root mean square of the zone's shortfalls after a step."""
        return (
            abs((self.squares + float(dy @ (self.gram @ dy - 2 * self.tilt))) / self.weight) ** 0.5
        )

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
    x, _ = smoothing.guess(sample, width, clock)
    found = smoothing.locate(sample, x, max(width, sample.n // 8), clock, settled=0.3)
    filled = rows.statement.value if sample.q == 0 else found.gamma.sum() / sample.caps.sum()
    if filled < share / 8:
        yield none
    elif sample.q == 0 and 1 - filled < share / 8:
        yield full
    h = 2 * smoothing.width_holding(found.r, sample.n // 24)
    h = max(h, 1e-15 * sample.margin_size(found.x), 1e-150)
    last = yield from _newton(rows, _probe(rows, precise.as_pair(found.x), h), FIRST_STEPS, clock)

    # Among few distinct rows Newton's method can stray, but the sample has the optimum's ties.
    exact = native.solve(sample, clock)
    if isinstance(exact, Proof) and np.mean(np.abs(exact.r) <= 1e-6 * h) * sample.n > width / 2:
        yield from _newton(rows, _probe(rows, exact.x, h / 100), FIRST_STEPS, clock)
    yield none
    yield from _newton(rows, last, MAX_STEPS, clock)


def _newton(
    rows: Operator, probe: _Probe, steps: int, clock: Clock
) -> Generator[Zone, None, _Probe]:
    form, budget = rows.sample.form, rows.budget
    space, count_before, tied = Coordinates.of(form, np.arange(1)), np.inf, False
    for step in range(steps):
        if not clock.tick("locating the margin"):
            break
        x, h, (reach, within) = probe.x, probe.h, probe.holding(budget)
        fits = probe.count <= 1.5 * budget
        if not probe.count:
            near = smoothing.nearest(form.shortfalls(x[0]), native.working_width(form.rows.d))
            dx = smoothing.newton_step(form, near, h, probe.slope)
            if within > budget // 2 or np.abs(form.margins(dx)).max() < max(h, reach):
                yield probe.zone(x, budget)
            probe = _search(rows, probe, dx)
            continue

        dy = _solve(space, probe.gram / (2 * h), -space.gradient(probe.slope))
        dx = space.step(dy, probe.slope, form.kappa)
        ahead, in_zone = precise.add(x, dx), (abs(dy @ probe.gram @ dy) / probe.weight) ** 0.5
        moved = max(in_zone, float(np.abs(form.margins(dx)).mean()) / 4) / h
        if fits and moved * h <= max(h, reach) / 3:
            yield probe.zone(ahead, budget)
        elif fits and within > budget // 2 and step % 4 == 3:
            yield probe.zone(x, budget)  # with few rows near, Newton's method is slow to settle
        elif h <= 4 * reach and within > budget // 2 and moved * h <= reach / 3 and not tied:
            yield Zone(Multipliers(ahead, reach), reach, 1.0)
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
            tied = probe.spread_after(dy + _follow(space, probe, dy, tight)) < tight
            stalled = probe.count > 0.8 * count_before
            narrower = probe.holding(max(budget // 2, probe.count // 6))[0]
            narrower = max(tight if tied else min(max(narrower, h / 16), h / 2), floor)
            narrower = min(narrower, max(h / 8, floor)) if stalled else narrower
            follow = _follow(space, probe, dy, narrower)
            if probe.spread_after(dy + follow) < narrower:
                ahead = precise.add(ahead, space.step(follow, 0 * dx, 0.0))
            probe, count_before = _probe(rows, ahead, narrower), probe.count
    yield probe.zone(probe.x, budget)
    return probe


def _follow(space: Coordinates, probe: _Probe, dy: Array, h: float) -> Array:
    """How the optimum after the step dy moves when the zone narrows to h and keeps its rows."""
    pull = (probe.tilt - probe.gram @ dy) * (0.5 / h - 0.5 / probe.h)
    return _solve(space, probe.gram / (2 * h), pull)


def _solve(space: Coordinates, curvature: Array, rhs: Array) -> Array:
    return back_substitute(cholesky(space.H + curvature, space.A, np.zeros(1)), rhs)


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
    return _Probe(x, h, gradient(form, x[0], moment + form.fixed[0]), *rest)


def _measure(x: Array, h: float, block: Block) -> tuple:
    form = block.form
    r, _ = form.accurate_shortfalls(x)
    size = np.abs(r)
    zone = where(size < h)
    roots = np.sqrt(form.caps[zone])
    A = Coordinates.of(form, zone).A
    A *= roots[:, None]
    bins = size.view(np.int64)
    bins >>= _BIN_SHIFT
    histogram = np.bincount(bins, minlength=_BINS)
    moment, near = form.moment(smoothed(form, r, h)), roots * r[zone]
    return moment, A.T @ A, near @ A, near @ near, roots @ roots, len(zone), histogram


def _slopes(x: Array, dx: Array, h: float, lengths: Array, block: Block) -> tuple[Array]:
    form = block.form
    (r, _), dr = form.accurate_shortfalls(x), form.margins(dx)
    return (np.array([smoothing.hinge_slope(r, dr, form.caps, h, t) for t in lengths]),)
