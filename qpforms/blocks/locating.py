"""Locate the margin as `smoothing.locate` does, but with one pass for each Newton step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpforms.blocks.parts import AllMultipliers, Block, smoothed
from qpforms.blocks.passes import Passes
from qpforms.form.form import Form
from qpforms.numerics import cholesky, precise
from qpforms.numerics.arrays import Array, Index, where
from qpforms.numerics.clock import Clock
from qpforms.solvers.primal import smoothing, working_set
from qpforms.solvers.primal.hinge_loops import hinge_slope
from qpforms.solvers.primal.newton_system import NewtonSystem, lagrangian_gradient

MAX_STEPS = 72
# Among few distinct rows Newton's method can stray. After this many steps, try without it.
STRAYING_STEPS = 13
# Steps, in h, below which the zone may narrow: ordinarily, and where it holds ties.
ROUGH, ROUGH_AMONG_TIES = 0.5, 0.1
# A zone narrows by a factor in this range, or by the last if it holds ties.
LEAST_NARROWING, MOST_NARROWING, TIED_NARROWING = 1 / 2, 1 / 16, 1e-4
# A zone fits the driver with this many budgets of rows.
FITTING = 1.5
# If the sample's share of multipliers at a bound leaves under this share of a budget, all are held.
FEW_UNBOUND = 1 / 8
# The first zone is twice as wide as this share of the sample; the last at least this share of the
# margins' terms, which double-doubles still resolve.
FIRST_ZONE, LEAST_ZONE_SHARE = 1 / 24, 1e-24
# A whole step is kept if under this share of the slope comes back; a search ends at this share.
OVERSHOOT, REMAINING_SLOPE, MAX_SEARCHES = 0.3, 0.5, 6
STEP_LENGTHS = 2.0 ** np.concatenate(
    [np.arange(-90, -6, 3), np.arange(-6, 1, 0.5), range(1, 30, 3)]
)
# The leading bits of a float put its size in one of four bins to the octave.
_BIN_SHIFT, _BINS = 50, 2**13


@dataclass(frozen=True, eq=False)
class Zone:
    """A proposal: gather this share of the rows within reach of the margin, and hold the rest."""

    held: AllMultipliers
    reach: float
    share: float


@dataclass(frozen=True, eq=False)
class _Probe:
    """The rounded hinge at a point. A is the zone's rows in `NewtonSystem`, and S their caps."""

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
        share = 1.0 if self.count <= FITTING * budget else budget / self.count
        return Zone(AllMultipliers(x, self.h), max(self.h, self.holding(budget)[0]), share)


def zones(rows: Passes, clock: Clock) -> Iterator[Zone]:
    """Ever better proposals, for as long as the caller wants another."""
    sample = rows.sample.form
    share = min(1.0, rows.budget / rows.n)
    origin = np.zeros((2, sample.d + 1))
    # If nearly all multipliers are at one bound, hold them there and collect the violators.
    all_zero = Zone(AllMultipliers(origin, level=0.0), np.inf, share)
    all_capped = Zone(AllMultipliers(origin, level=1.0), np.inf, share)
    if share == 1 or not sample.has_slack:
        yield all_zero
        return
    width = working_set.dense_width(sample.d)
    found = smoothing.locate(sample, max(width, sample.n // 8), clock)
    filled = rows.stated.value if sample.fixes_mass else found.gamma.sum() / sample.caps.sum()
    if filled < FEW_UNBOUND * share:
        yield all_zero
    elif sample.fixes_mass and 1 - filled < FEW_UNBOUND * share:
        yield all_capped
    h = 2 * smoothing.width_holding(sample.shortfalls(found.x), int(FIRST_ZONE * sample.n))
    h = max(h, smoothing.LEAST_WIDTH_SHARE * sample.margin_size(found.x), smoothing.LEAST_WIDTH)
    yield from _newton(rows, _probe(rows, precise.widen(found.x), h), all_zero, clock)


def _newton(rows: Passes, probe: _Probe, fallback: Zone, clock: Clock) -> Iterator[Zone]:
    """Narrow the zone, and propose it whenever the next step would leave most of it in place."""
    form = rows.sample.form
    budget = rows.budget
    system = NewtonSystem.of(form)
    count_before = np.inf
    is_tied = False
    for step in range(1, MAX_STEPS):
        if not clock.tick("locating the margin"):
            break
        if step == STRAYING_STEPS:
            yield from (probe.zone(probe.x, budget), fallback)
        x, h = probe.x, probe.h
        reach, within_reach = probe.holding(budget)
        is_crowded = within_reach > budget // 2
        dy = _solve(system, probe.gram / (2 * h), -system.gradient(probe.slope))
        dx = system.step(dy, probe.slope, form.kappa)
        moves = np.abs(form.margins(dx))
        if not probe.count:
            if is_crowded or moves.max() < max(h, reach):
                yield probe.zone(x, budget)
            probe = _search(rows, probe, dx)
            continue

        ahead = precise.add(x, dx)
        zone_move = (abs(dy @ probe.gram @ dy) / probe.weight) ** 0.5
        move = max(zone_move, float(moves.mean()) / 4)
        fits = probe.count <= FITTING * budget
        if fits and move <= max(h, reach) / 3:
            yield probe.zone(ahead, budget)
        elif fits and is_crowded and step % 4 == 0:
            yield probe.zone(x, budget)  # with few rows near, Newton's method is slow to converge
        elif (is_tied or probe.count == count_before) and zone_move < ROUGH_AMONG_TIES * h:
            yield probe.zone(ahead, budget)

        floor = LEAST_ZONE_SHARE * form.margin_size(x[0]) + smoothing.LEAST_WIDTH
        if move >= (ROUGH_AMONG_TIES if is_tied else ROUGH) * h or probe.count <= budget // 2:
            probe = _step(rows, probe, dx)
        elif h <= floor:
            break
        else:
            # Ties, or w = 0, keep rows in the zone however narrow it is. A share of them can stand
            # for all once h is so small that the rounding of the hinge hardly moves γ.
            is_tied = _follow(system, probe, dy, TIED_NARROWING * h) is not None
            narrower = max(TIED_NARROWING * h if is_tied else _narrower(probe, budget), floor)
            if (follow := _follow(system, probe, dy, narrower)) is not None:
                ahead = precise.add(ahead, system.step(follow, np.zeros_like(dx), 0.0))
            count_before = probe.count
            probe = _probe(rows, ahead, narrower)
    yield from (probe.zone(probe.x, budget), fallback)


def _narrower(probe: _Probe, budget: int) -> float:
    wanted, _ = probe.holding(max(budget // 2, probe.count // 6))
    return min(max(wanted, MOST_NARROWING * probe.h), LEAST_NARROWING * probe.h)


def _follow(system: NewtonSystem, probe: _Probe, dy: Array, h: float) -> Array | None:
    """How the optimum after the step dy moves when the zone narrows to h, if it keeps its rows."""
    pull = (probe.tilt - probe.gram @ dy) * (0.5 / h - 0.5 / probe.h)
    follow = _solve(system, probe.gram / (2 * h), pull)
    step = dy + follow
    squares = probe.squares + step @ (probe.gram @ step - 2 * probe.tilt)
    return follow if (abs(squares) / probe.weight) ** 0.5 < h else None


def _solve(system: NewtonSystem, curvature: Array, rhs: Array) -> Array:
    return cholesky.solve(cholesky.ridged_factor(system.H + curvature), rhs)


def _step(rows: Passes, probe: _Probe, dx: Array) -> _Probe:
    """Take the whole step, and spend passes on finding its length only if that overshoots."""
    ahead = _probe(rows, precise.add(probe.x, dx), probe.h)
    return (
        ahead if ahead.slope @ dx <= OVERSHOOT * abs(probe.slope @ dx) else _search(rows, probe, dx)
    )


def _search(rows: Passes, probe: _Probe, dx: Array) -> _Probe:
    """Go along dx until the slope has mostly gone. A pass tries many lengths at once."""
    form = rows.sample.form
    initial = float(probe.slope @ dx)
    constant = lagrangian_gradient(form, probe.x[0], form.constant[0]) @ dx
    lengths = np.append(0.0, STEP_LENGTHS)
    length = 0.0
    for _ in range(MAX_SEARCHES):
        (hinge,) = rows.reduce(partial(_slopes, probe.x, dx, probe.h, lengths), sum)
        slopes = constant + lengths * (dx[:-1] @ dx[:-1]) / form.kappa - hinge
        high = min(max(np.count_nonzero(slopes < 0), 1), len(lengths) - 1)
        ends = slice(high - 1, high + 1)
        length = float(np.interp(0.0, slopes[ends], lengths[ends]))
        if np.abs(slopes[ends]).max() <= REMAINING_SLOPE * abs(initial) or slopes[high] <= 0:
            break
        lengths = np.linspace(lengths[high - 1], lengths[high], len(lengths))
    return _probe(rows, precise.add(probe.x, length * dx), probe.h)


def _probe(rows: Passes, x: Array, h: float) -> _Probe:
    form = rows.sample.form
    moment, *rest = rows.reduce(partial(_measure, x, h), *[sum] * 7)
    probe = _Probe(x, h, lagrangian_gradient(form, x[0], moment + form.constant[0]), *rest)
    if probe.count:
        return probe
    # An empty zone has no curvature, so the sample's nearest rows lend theirs.
    A = _weighted(form, smoothing.nearest(form.shortfalls(x[0]), working_set.dense_width(form.d)))
    return replace(probe, gram=A.T @ A)


def _weighted(form: Form, index: Index) -> Array:
    """√S·A on some rows."""
    return NewtonSystem.of(form).block(index, np.sqrt(form.caps[index]))


def _measure(x: Array, h: float, block: Block) -> tuple:
    form = block.form
    r, _ = form.accurate_shortfalls(x)
    size = np.abs(r)
    zone = where(size < h)
    A = _weighted(form, zone)
    roots = np.sqrt(form.caps[zone])
    bins = size.view(np.int64)
    bins >>= _BIN_SHIFT
    histogram = np.bincount(bins, minlength=_BINS)
    moment = form.moment(smoothed(form, r, h))
    near = roots * r[zone]
    return moment, A.T @ A, near @ A, near @ near, roots @ roots, len(zone), histogram


def _slopes(x: Array, dx: Array, h: float, lengths: Array, block: Block) -> tuple[Array]:
    form = block.form
    (r, _) = form.accurate_shortfalls(x)
    dr = form.margins(dx)
    return (np.array([hinge_slope(r, dr, form.caps, h, t) for t in lengths]),)
