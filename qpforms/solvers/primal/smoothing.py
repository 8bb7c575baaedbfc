"""Locate the margin among many rows: Newton steps on a hinge that is rounded off within ±h.

The rows within ±h are the *zone*. The method starts on a small sample, and h shrinks as the
samples grow. Rows far from the margin are *screened*: held at their bound and not looked at.
The constants were tuned on benchmarks/linear.py, and affect only the time taken.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from qpforms.form import offsets
from qpforms.form.form import Form
from qpforms.numerics import cholesky, threads
from qpforms.numerics.arrays import Array, Index, where, within
from qpforms.numerics.clock import Clock
from qpforms.solvers.primal import hinge_loops
from qpforms.solvers.primal.newton_system import NewtonSystem

MAX_STEPS = 80  # on one sample
# Each sample is this many times smaller than the next, down to this many working sets.
SAMPLE_RATIO, SMALLEST_SAMPLE = 16, 6
# With a unit margin, a zone this wide holds every row at w = 0.
FIRST_WIDTH = 2.0
FRINGE = 2.0  # in h; see `hinge_loops.round_off`
# Newton's step, in h, below which the zone may narrow, and below which the last one has converged.
# One above STRAYED, just after all rows were looked at, shows that some were screened too soon.
ROUGH, CONVERGED, STRAYED = 0.8, 0.2, 3.0
# The factors by which h shrinks, and by which it grows again after screening failed.
NARROWING, WIDENING = 3.0, 2.5
# Rows are screened beyond this many h at first, if under this share of their weight is nearer.
FIRST_REACH, WORTH_SCREENING = 4.0, 0.45
# From this many entries, screened rows are left for the proof to check.
LARGE = 500_000
# A zone is crowded from this multiple of the rows that are wanted. One that keeps this share of its
# rows as it narrows holds ties, and one that keeps the smaller share may hold copies.
CROWDED, KEPT_BY_TIES, KEPT_BY_COPIES = 1.3, 0.85, 0.4
# |w|² falls below this share in one narrowing only if it is heading for 0.
VANISHING = 0.2
MAX_STALLS = 2
# Rows are bunched if they fill under this share of the zone, which then narrows by at most
# BUNCHED_NARROWING. They lie to one side if their centre is this share of h from the margin.
BUNCHED, BUNCHED_NARROWING, OFF_CENTRE = 0.05, 1e-4, 0.2
# A sample of n rows in d columns resolves a zone of about this many times √(nd) rows.
RESOLVED_ROWS = 1.4
# The Hessian needs only enough rows to be roughly right: this many for each column, and in all.
HESSIAN_ROWS_PER_COLUMN, HESSIAN_ROWS = 15.0, 200.0
# A rare column may have no row in the zone, so steps on sparse rows are damped. The damping adapts
# until the line search takes a length in this range. It hides the step by this factor a unit.
FIRST_DAMPING, GOOD_LENGTHS, HIDDEN_BY_DAMPING = 0.1, (0.3, 0.7), 50
STEP_OVERHEAD = 8e4  # of the NumPy calls in one step, in multiplications
# h stays above this share of the margins' terms, and high enough for h² to be a normal number.
LEAST_WIDTH_SHARE, LEAST_WIDTH = 1e-15, 1e-150
# A quantile of |r| is taken from a sample that has about this many rows below it.
QUANTILE_ROWS = 200


class Ending(Enum):
    CONVERGED = auto()
    TIED = auto()  # rows stay in the zone however narrow it is
    CUT_SHORT = auto()


class Sample(NamedTuple):
    rows: Index
    weights: Array  # that the rows stand for


@dataclass(frozen=True, eq=False)
class Located:
    """A point near the optimum, and multipliers that are on a bound except near the margin."""

    x: Array
    gamma: Array
    near: Index
    r: Array  # the shortfalls of those rows
    ending: Ending


def locate(form: Form, width: int, clock: Clock, start: Array | None = None) -> Located:
    """Narrow the zone until it holds about `width` rows and a step moves them little."""
    samples = [Sample(np.arange(form.n), form.caps)]
    while start is None and (count := len(samples[-1].rows)) > SMALLEST_SAMPLE * width:
        wanted = max(2 * width, count // SAMPLE_RATIO)
        samples.append(_drawn(form, samples[-1], wanted))
    hinge = _Hinge(form, clock, samples.pop(), start)
    while samples:
        hinge.narrow(max(width, hinge.resolved()))
        hinge.enter(samples.pop())
    is_cheap = form.n * form.rows.extent.terms < LARGE
    checks_screened = start is not None or is_cheap
    ending = hinge.narrow(width, is_last=True, checks_screened=checks_screened)
    return Located(hinge.point(), hinge.gamma, hinge.live, hinge.r, ending)


@dataclass
class _Progress:
    """What the last narrowing of the zone left."""

    in_zone: float = np.inf
    w_square: float = 0.0
    stalls: int = 0  # narrowings in a row that did not thin the zone out
    has_checked: bool = False  # the screened rows, since they were screened


class _Hinge:
    """Newton's method on the live rows of a sample, in the columns of a `NewtonSystem`."""

    def __init__(self, form: Form, clock: Clock, sample: Sample, start: Array | None) -> None:
        self.form = form
        self.clock = clock
        self.sample = sample
        self.system = system = NewtonSystem.of(form)
        size = len(system.columns)
        self.rows = system.rows, form.sign, form.a, form.group, size - form.groups
        self.curvature = (system.columns < form.d) / form.kappa
        self.constant = form.constant[0, system.columns]
        self.damping = FIRST_DAMPING if system.stays_sparse else 0.0
        # With fewer live rows a step's time is mostly the Hessian's, so screening gains little.
        hessian_cost = STEP_OVERHEAD + size**2 * (80 + 2 * size)
        self.few = hessian_cost / (form.rows.extent.terms + 8)
        self.reach = np.inf  # of the live rows
        self.next_reach = FIRST_REACH  # in h

        zone_rows = int(self.resolved())
        if start is None and not form.has_unit_margin:
            start = cold_start(form, sample)
            zone_rows = len(sample.rows)
        self.x = np.zeros(size) if start is None else start[system.columns]
        self.gamma = np.empty(form.n)
        self.h = FIRST_WIDTH
        self._scan(np.inf)
        if start is not None:
            self.h = width_holding(self.r, zone_rows)
            self.is_stale = np.abs(self.r) <= FRINGE * self.h
            self._screen(self.next_reach * self.h)

    def resolved(self) -> float:
        """How many rows a zone must hold not to be lost in the sample's own error."""
        return RESOLVED_ROWS * (len(self.curvature) * len(self.sample.rows)) ** 0.5

    def point(self) -> Array:
        form = self.form
        x = form.point(form.kappa * form.constant[0, : form.d])
        x[self.system.columns] = self.x
        return x

    def enter(self, sample: Sample) -> None:
        """Go on to more rows."""
        pulling = np.count_nonzero(self.gamma[self.sample.rows])
        in_zone = len(within(self.r, self.h))
        sampling_error = 2 * (len(self.x) * pulling) ** 0.5 / max(in_zone, 1)  # of r, in h
        reach = max(self.next_reach, 1 + 4 * sampling_error) * self.h
        near_weight = self.caps.dot(np.abs(self.r) < reach)
        pays = near_weight < WORTH_SCREENING * self.sample.weights.sum()
        self.sample = sample
        self._scan(reach if pays and len(sample.rows) > self.few else np.inf)

    def narrow(
        self, width: float, *, is_last: bool = False, checks_screened: bool = False
    ) -> Ending:
        """Take Newton steps, and shrink h whenever they have nearly converged."""
        floor = LEAST_WIDTH_SHARE * self.form.margin_size(self.point()) + LEAST_WIDTH
        self.h = max(self.h, floor)
        progress = _Progress()
        for _ in range(MAX_STEPS):
            if not self.clock.tick("locating the margin"):
                break
            in_zone, move = self._step()
            if self._screened_too_soon(in_zone, move, progress):
                self._unscreen(progress, widens=in_zone <= 4 * width)
            elif not in_zone:
                self.h = max(width_holding(self.r, int(width)), 2 * self.h)
            elif move > ROUGH:
                continue
            elif self._can_narrow(in_zone, width, floor, progress):
                self._shrink(in_zone, floor, progress)
            elif is_last and move * self._understatement(in_zone, width, progress) > CONVERGED:
                continue
            elif checks_screened and self._has_screened and not progress.has_checked:
                self._scan(self.reach)
                progress.has_checked = True
            else:
                return Ending.TIED if progress.stalls >= MAX_STALLS else Ending.CONVERGED
        return Ending.CUT_SHORT

    @property
    def _has_screened(self) -> bool:
        return self.leeway < np.inf

    def _screened_too_soon(self, in_zone: int, move: float, progress: _Progress) -> bool:
        has_strayed = progress.has_checked and move > STRAYED
        return self._has_screened and (self.leeway <= 0 or not in_zone or has_strayed)

    def _unscreen(self, progress: _Progress, *, widens: bool) -> None:
        if widens:
            self.h *= WIDENING
        self.next_reach *= 2
        progress.in_zone = np.inf
        progress.has_checked = False
        self._scan(np.inf)

    def _can_narrow(self, in_zone: int, width: float, floor: float, progress: _Progress) -> bool:
        """Whether the zone has too many rows. If they are slow to leave, copies count once."""
        if progress.stalls >= MAX_STALLS or self.h <= floor or in_zone <= CROWDED * width:
            return False
        if KEPT_BY_COPIES * progress.in_zone < in_zone < len(self.sample.rows) / 4:
            in_zone = len(np.unique(self.r[within(self.r, self.h)]))
        return in_zone > CROWDED * width

    def _understatement(self, in_zone: int, width: float, progress: _Progress) -> float:
        """Damping hides the step, and a share of the ties must make up for all their γ."""
        ties = max(1, in_zone / (3 * width)) if progress.stalls >= MAX_STALLS else 1
        return (1 + HIDDEN_BY_DAMPING * self.damping) * ties

    def _shrink(self, in_zone: int, floor: float, progress: _Progress) -> None:
        form, h = self.form, self.h
        w_square = self.curvature.dot(self.x * self.x)
        if self._screen(self.next_reach * h):
            progress.has_checked = False

        level, offset, spread = hinge_loops.zone_shape(form.a, self.live, self.caps, self.r, h)
        # A tiny C bunches many rows together.
        is_bunched = (
            form.has_offset and spread < BUNCHED * h and in_zone > len(self.sample.rows) / 4
        )
        narrower = max(4 * spread, BUNCHED_NARROWING * h) if is_bunched else h / NARROWING
        self.h = max(narrower, floor)
        if level < -OFF_CENTRE * h or abs(offset) > OFF_CENTRE * h:
            self._follow(level, offset, h)

        # Ties keep rows in the zone however narrow it is, and a w of 0 shrinks with it.
        is_tied = in_zone > KEPT_BY_TIES * progress.in_zone and not is_bunched
        is_vanishing = w_square < VANISHING * progress.w_square
        progress.stalls = progress.stalls + 1 if is_tied or is_vanishing else 0
        progress.in_zone = in_zone
        progress.w_square = w_square

    def _follow(self, level: float, offset: float, old_h: float) -> None:
        """Scale x and move t so that rows at r ≈ level + a·offset stay in the narrower zone."""
        form = self.form
        fall = 1 - self.h / old_h
        scale = 1 + fall * level / (1 - level) if form.has_unit_margin and level < 0 else 1.0
        shift = offset * (scale - 1 + fall)
        self.is_stale |= np.abs(self.r) < 3 * old_h
        self.r = scale * self.r + ((1 - scale) - shift * form.a[self.live])
        self.slope += self.curvature * (scale - 1) * self.x
        self.x *= scale
        self.x[-form.groups :] += shift

    def _scan(self, reach: float) -> None:
        """Start afresh on the sample, of which the rows within reach are live."""
        index, weights = self.sample

        def scan(part: slice) -> tuple[Array, Index, Array, Array]:
            own = index[part], weights[part]
            return hinge_loops.scan(*self.rows, *own, self.form.q, self.x, reach, self.gamma)

        parts = threads.split(scan, len(index), len(index) * self.form.rows.extent.terms / 2)
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        moment, self.live, self.caps, self.r = joined
        self.slope = self.curvature * self.x - self.constant - moment.sum(axis=0)
        self.fringe = FRINGE
        self.is_stale = np.abs(self.r) < FRINGE * self.h  # γ may be out of date on these
        self.leeway = np.inf  # how much further rows may move before a screened one could matter
        if len(self.live) < len(index):
            self.reach = self.leeway = reach

    def _screen(self, reach: float) -> bool:
        """Screen the rows beyond reach, if that pays."""
        if len(self.live) < self.few:
            return False
        near = where((np.abs(self.r) < reach) | self.is_stale)
        if 2 * len(near) > len(self.live):
            return False
        self.live = self.live[near]
        self.caps = self.caps[near]
        self.r = self.r[near]
        self.is_stale = self.is_stale[near]
        self.reach = reach
        self.leeway = min(self.leeway, reach)
        return True

    def _step(self) -> tuple[int, float]:
        """Return the number of rows in the zone, and how far Newton's step moves them, in h."""
        system = self.system
        h = self.h
        extent = self.form.rows.extent
        state = *self.rows, self.live, self.caps, self.r, h, self.gamma, self.slope
        as_cheap_as_a_pass = 2.0 * len(self.r) / (extent.terms + 1)
        enough = max(HESSIAN_ROWS_PER_COLUMN * len(self.x), HESSIAN_ROWS, as_cheap_as_a_pass)
        in_zone, *drawn = hinge_loops.round_off(
            *state, where(self.is_stale), self.fringe * h, enough
        )
        if not in_zone:
            self.is_stale[:] = True
            return 0, np.inf

        hessian = system.matrix(*drawn)
        for offset in range(-self.form.groups, 0) if self.form.groups > 1 else ():
            # A group with no row in the zone would take an endless step.
            hessian[offset, offset] = hessian[offset, offset] or self.caps.max() / h
        if self.damping:
            squares = self.form.point(extent.span)[system.columns] ** 2
            hessian.ravel()[:: len(hessian) + 1] += squares * (self.damping * self.caps[0] / h)
        factor = cholesky.ridged_factor(hessian)
        step = system.unsheared(cholesky.solve(factor, -system.sheared(self.slope)))

        self.fringe = FRINGE if in_zone < hinge_loops.MAX_DRAW_RATE * enough else 1.0
        move, length, self.leeway = hinge_loops.move(
            *state, self.curvature, step, self.x, self.leeway, self.fringe * h, self.is_stale
        )
        self._adapt_damping(length)
        return in_zone, move

    def _adapt_damping(self, length: float) -> None:
        short, long = GOOD_LENGTHS
        if self.damping and length > long:
            self.damping /= 2
        elif self.damping and length < short:
            self.damping = min(max(4 * self.damping, FIRST_DAMPING), 1.0)


def cold_start(form: Form, sample: Sample) -> Array:
    """A point with its best offsets. Without targets, its multipliers follow their caps."""
    if form.is_homogeneous and form.groups == 1 and form.held is None:
        # The rows' mean, on a margin through itself, is as good a start and needs no sorting.
        shares = sample.weights * (form.mass / sample.weights.sum())
        w = form.rows.take(sample.rows).combine(shares)
        return form.point(w, -w.dot(w) / form.mass)
    part = replace(form.take(sample.rows), caps=sample.weights)
    w = np.zeros(form.d)
    if form.is_homogeneous or (form.fixes_mass and form.groups == 1):
        shares = (form.delta / part.group_sums(part.caps))[part.group]
        w = part.rows.combine(part.sign * part.caps * shares)
    r = part.shortfalls(form.point(w))
    if form.has_slack and np.abs(form.needed).max() < np.abs(part.group_sums(part.caps)).min():
        return form.point(w, offsets.best_shifts(part, r).central())
    return form.point(w, np.median(part.a * r))


def nearest(r: Array, count: int) -> Index:
    """About `count` rows that are closest to the margin, in order."""
    return within(r, width_holding(r, count))


def representatives(form: Form, count: int) -> Sample:
    """About `count` rows, with both signs of a equally present, and the weight each stands for."""
    weights = form.caps if form.has_slack else np.ones(form.n)
    return _drawn(form, Sample(np.arange(form.n), weights), count)


def _drawn(form: Form, source: Sample, count: int) -> Sample:
    rows, weights = hinge_loops.draw(form.a, *source, count)
    if form.groups > 1:  # a group with less weight than its mass would make the program unbounded
        totals = np.bincount(form.group[source.rows], source.weights)
        weights *= (totals / np.bincount(form.group[rows], weights))[form.group[rows]]
    return Sample(rows, weights)


def width_holding(r: Array, count: int) -> float:
    """The h for which about `count` rows have |r| ≤ h."""
    if count >= len(r):
        return float(np.abs(r).max())
    stride = 1 + 2 * (count // (2 * QUANTILE_ROWS))  # odd, as rows often alternate between classes
    some = np.abs(r[::stride])
    rank = min(count // stride, len(some) - 1)
    some.partition(rank)
    return float(some[rank])
