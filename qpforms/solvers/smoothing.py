"""Locate the margin among many rows: Newton steps on a hinge that is rounded off within ±h.

It starts on a small sample, and h shrinks as the samples grow. Rows far from the margin sleep.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qpforms.core import threads
from qpforms.core.arrays import Array, Index, join, where, within
from qpforms.core.form import Form
from qpforms.solvers import hinge_loops
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky

MAX_STEPS = 80  # on one sample
SAMPLE_RATIO = 16
HALO = 2.0  # in h; see `hinge_loops.round_off`
# Newton's step, in h, below which the zone may narrow, and below which the last one is settled.
ROUGH, SETTLED = 0.8, 0.2
# From this many entries, sleeping rows are left for the proof to check.
LARGE = 500_000

Sample = tuple[Index, Array]  # rows, and the weights that they stand for


@dataclass(frozen=True, eq=False)
class Located:
    """A point near the optimum, and multipliers that are on a bound except near the margin."""

    x: Array
    gamma: Array
    near: Index
    r: Array  # the shortfalls of those rows


def locate(form: Form, width: int, clock: Clock, start: Array | None = None) -> Located:
    """Narrow the rounded zone until it holds about `width` rows and a step moves them little."""
    samples = [(np.arange(form.n), form.caps)]
    while start is None and (count := len(samples[-1][0])) > 6 * width:
        samples.append(
            hinge_loops.draw(form.a, *samples[-1], max(2 * width, count // SAMPLE_RATIO))
        )
    hinge = _Hinge(form, clock, samples.pop(), start)
    while samples:
        hinge.narrow(max(width, hinge.resolved()))
        hinge.enter(samples.pop())
    hinge.narrow(width, True, start is not None or form.n * form.rows.extent.terms < LARGE)
    return Located(hinge.point(), hinge.gamma, hinge.live, hinge.r)


class _Hinge:
    """Newton's method on the live rows of a sample, in the columns of `Coordinates`."""

    def __init__(self, form: Form, clock: Clock, sample: Sample, start: Array | None) -> None:
        self.form, self.clock, self.sample = form, clock, sample
        self.space = space = Coordinates.of(form)
        columns, size = space.columns, len(space.columns)
        self.Z = space.rows, form.sign, form.a
        self.curvature, self.fixed = (columns < form.rows.d) / form.kappa, form.fixed[0, columns]
        # A rare column may have no row in the zone, and the step along it then needs a brake.
        self.brake = 0.1 if space.stays_sparse else 0.0
        # With fewer live rows a step's time is mostly the Hessian's, so sleep would gain little.
        self.few = (8e4 + size**2 * (80 + 2 * size)) / (form.rows.extent.terms + 8)
        self.reach, self.caution = np.inf, 4.0  # of the live rows; and that, in h, for next time

        zone = int(self.resolved())
        if start is None and form.q == 0:
            mean = form.rows.take(sample[0]).combine(sample[1] / sample[1].sum())
            start, zone = join(mean, -mean.dot(mean)), len(sample[0])
        self.x = np.zeros(size) if start is None else start[columns]
        self.gamma, self.h = np.empty(form.n), 2.0
        self._scan(np.inf)
        if start is not None:
            self.h = width_holding(self.r, zone)
            self.stirred = np.abs(self.r) <= HALO * self.h
            self._rest(self.caution * self.h)

    def resolved(self) -> float:
        """How many rows a zone must hold not to be lost in the sample's own error."""
        return 1.4 * (len(self.curvature) * len(self.sample[0])) ** 0.5

    def enter(self, sample: Sample) -> None:
        """Go on to more rows."""
        # The sample's shortfalls are off by about `error` times h, which may be more than 1.
        pulling, held = np.count_nonzero(self.gamma[self.sample[0]]), len(within(self.r, self.h))
        error = 2 * (len(self.x) * pulling) ** 0.5 / max(held, 1)
        reach = max(self.caution, 1 + 4 * error) * self.h
        is_narrow = self.caps.dot(np.abs(self.r) < reach) < 0.45 * self.sample[1].sum()
        self.sample = sample
        self._scan(reach if is_narrow and len(sample[0]) > self.few else np.inf)

    def point(self) -> Array:
        x = join(self.form.kappa * self.form.fixed[0, :-1], 0.0)
        x[self.space.columns] = self.x
        return x

    def narrow(self, width: float, is_last: bool = False, checks: bool = False) -> None:
        """Shrink h as the steps settle. If `checks`, wake the sleeping rows once at the end."""
        floor = 1e-15 * self.form.margin_size(self.point()) + 1e-150
        self.h, held_before, stalls, checked = max(self.h, floor), np.inf, 0, False
        size_before = 0.0
        for _ in range(MAX_STEPS):
            if not self.clock.tick("locating the margin"):
                break
            h, (held, moved) = self.h, self._step()
            if self.leeway < np.inf and (self.leeway <= 0 or not held or (checked and moved > 3)):
                # Rows fell asleep too soon.
                self.h = h if held > 4 * width else 2.5 * h
                self.caution, held_before, checked = 2 * self.caution, np.inf, False
                self._scan(np.inf)
            elif not held:
                self.h = max(width_holding(self.r, int(width)), 2 * h)
            elif moved > ROUGH:
                continue
            elif stalls < 2 and h > floor and self._is_crowded(held, held_before, 1.3 * width):
                size = self.curvature.dot(self.x * self.x)
                checked &= not self._rest(self.caution * h)
                is_bunched = self._shrink(held, floor)
                # Ties keep rows in the zone however narrow it is, and a w of 0 shrinks with it.
                is_tied = held > 0.85 * held_before and not is_bunched
                stalls = stalls + 1 if is_tied or size < 0.2 * size_before else 0
                held_before, size_before = held, size
            else:
                # A brake hides the step, and a share of the ties must make up for all their γ.
                doubt = (1 + 50 * self.brake) * (max(1, held / (3 * width)) if stalls > 1 else 1)
                if is_last and moved * doubt > SETTLED:
                    continue
                if checked or not (checks and self.leeway < np.inf):
                    break
                self._scan(self.reach)
                checked = True

    def _scan(self, reach: float) -> None:
        """Start afresh on the sample, of which the rows within reach are live."""
        (index, caps), form = self.sample, self.form

        def scan(part: slice) -> tuple[Any, ...]:
            rows = index[part], caps[part]
            return hinge_loops.scan(*self.Z, *rows, form.q, self.x, reach, self.gamma)

        first, *others = threads.split(scan, len(index), len(index) * form.rows.extent.terms / 2)
        moment, self.live, self.caps, self.r = (
            map(np.concatenate, zip(first, *others, strict=True)) if others else first
        )
        self.slope = self.curvature * self.x - self.fixed - moment.sum(axis=0)
        self.leeway, self.halo = np.inf, HALO  # the leeway is how much further live rows may move
        self.stirred = np.abs(self.r) < HALO * self.h  # γ may be out of date on these
        if len(self.live) < len(self.sample[0]):
            self.reach = self.leeway = reach

    def _is_crowded(self, held: int, held_before: float, most: float) -> bool:
        """Whether the zone has too many rows. If they are slow to leave, copies count once."""
        if held > most and 0.4 * held_before < held < len(self.sample[0]) / 4:
            held = len(np.unique(self.r[within(self.r, self.h)]))
        return held > most

    def _shrink(self, held: int, floor: float) -> bool:
        """Narrow the zone. Say whether many rows were bunched in it, as a tiny C has them."""
        form, h = self.form, self.h
        u, v, spread = hinge_loops.zone_shape(form.a, self.live, self.caps, self.r, h)
        is_bunched = form.has_offset and spread < 0.05 * h and held > len(self.sample[0]) / 4
        self.h = max(max(4 * spread, 1e-4 * h) if is_bunched else h / 3, floor)
        if u < -0.2 * h or abs(v) > 0.2 * h:
            # The rows lie to one side of the zone. Scale x and move t so that they stay in it.
            fall = 1 - self.h / h
            scale = 1 + fall * u / (1 - u) if form.q and u < 0 else 1.0
            shift = v * (scale - 1 + fall)
            self.stirred |= np.abs(self.r) < 3 * h
            self.r = scale * self.r + ((1 - scale) - shift * form.a[self.live])
            self.slope += self.curvature * (scale - 1) * self.x
            self.x *= scale
            self.x[-1] += shift
        return is_bunched

    def _rest(self, reach: float) -> bool:
        """Put the rows beyond reach to sleep, if that pays."""
        if len(self.live) < self.few:
            return False
        near = where((np.abs(self.r) < reach) | self.stirred)
        if 2 * len(near) > len(self.live):
            return False
        self.live, self.caps = self.live[near], self.caps[near]
        self.r, self.stirred = self.r[near], self.stirred[near]
        self.reach, self.leeway = reach, min(self.leeway, reach)
        return True

    def _step(self) -> tuple[int, float]:
        """Return the number of rows in the zone, and how far Newton's step moves them, in h."""
        space, h, extent = self.space, self.h, self.form.rows.extent
        state = *self.Z, self.live, self.caps, self.r, h, self.gamma, self.slope
        # The Hessian needs only enough rows to be roughly right.
        enough = max(15.0 * len(self.x), 200.0, 2.0 * len(self.r) / (extent.terms + 1))
        held, *drawn = hinge_loops.round_off(*state, where(self.stirred), self.halo * h, enough)
        if not held:
            self.stirred[:] = True
            return 0, np.inf
        matrix = space.matrix(*drawn)
        if self.brake:
            squares = join(extent.span, 0.0)[space.columns] ** 2
            matrix.ravel()[:: len(matrix) + 1] += squares * (self.brake * self.caps[0] / h)
        step = space.unsheared(back_substitute(cholesky(matrix), -space.sheared(self.slope)))
        self.halo = HALO if held < 8 * enough else 1.0
        moved, length, self.leeway = hinge_loops.move(
            *state, self.curvature, step, self.x, self.leeway, self.halo * h, self.stirred
        )
        if self.brake and not 0.3 <= length <= 0.7:
            self.brake = self.brake / 2 if length > 0.7 else min(max(4 * self.brake, 0.1), 1.0)
        return held, moved


def nearest(r: Array, count: int) -> Index:
    """About `count` rows that are closest to the margin, in order."""
    return within(r, width_holding(r, count))


def representatives(form: Form, count: int) -> Sample:
    """About `count` rows, with both classes equally present, and the weight each stands for."""
    caps = form.caps if form.has_slack else np.ones(form.n)
    return hinge_loops.draw(form.a, np.arange(form.n), caps, count)


def width_holding(r: Array, count: int) -> float:
    """The h for which about `count` rows have |r| ≤ h."""
    if count >= len(r):
        return float(np.abs(r).max())
    stride = 1 + 2 * (count // 400)  # odd, as rows often alternate between classes
    some, rank = np.abs(r[::stride]), count // stride
    some.partition(min(rank, len(some) - 1))
    return float(some[min(rank, len(some) - 1)])
