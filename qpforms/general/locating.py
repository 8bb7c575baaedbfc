"""Locate the optimum of a dense form with few variables and many rows.

Solve a sample of the rows. In a larger sample, only the rows near a kink can still change sides, so
the interior point solves those, with the others held on their piece (Portnoy and Koenker, 1997).
The constants were tuned on benchmarks/general.py, and affect only the time taken.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.general import interior
from qpforms.general.form import GeneralForm, Losses
from qpforms.general.interior import Coordinates, RoughOptimum
from qpforms.numerics.arrays import TINY, Array, Index, Mask, where
from qpforms.numerics.clock import Clock

# The first sample has this many rows of each kind for each variable, and some. The next are larger
# by this factor.
FIRST_ROWS, SPARE_ROWS, GROWTH = 10, 200, 5
# From the optimum of m rows in d variables, a share of about this times √(d/m) may change sides.
UNDECIDED = 3.0
# A sample's optimum is only a start, so it may have this share of its working rows astray.
ROUGH = 0.1
# After some rows have strayed, this many near rows for each are solved along with them.
FOLLOWERS = 8
# Against the usual size of r: a difference that is a tie, the least size that the working rows' r
# count as, and a step that has run away.
TIED, LEAST_SIZE, RUNAWAY = 1e-4, 0.01, 100.0
# The interior point's tolerance at first, and in the end.
COARSE, FINE = 1e-4, 1e-9


class _Sample(NamedTuple):
    rows: Index | slice
    losses: Losses  # grown to stand for the rows that were left out


def locate(form: GeneralForm, clock: Clock) -> RoughOptimum | None:
    """None if the interior point does not converge, as when there is no optimum."""
    count = FIRST_ROWS * form.n + SPARE_ROWS
    counts = [form.m]
    while counts[-1] > 2 * count:
        counts.append(max(count, counts[-1] // GROWTH))
    coordinates = Coordinates.of(form)
    lengths = coordinates.lengths(form.A) + TINY
    samples = [_drawn(form.losses, lengths, size) for size in reversed(counts[1:])]

    found = None
    solved_rows = 0
    for sample in (*samples, _Sample(slice(None), form.losses)):
        share = UNDECIDED * (form.n / solved_rows) ** 0.5 if found else 1.0
        found = _Level(form, sample, lengths, coordinates, clock).solve(found, share)
        solved_rows = len(sample.losses.b)
    return found


class _Level:
    """A sample, of which the *working* rows are solved. The others are held on their piece."""

    def __init__(
        self,
        form: GeneralForm,
        sample: _Sample,
        lengths: Array,
        coordinates: Coordinates,
        clock: Clock,
    ) -> None:
        self.form = form
        self.A = form.A[sample.rows]
        self.losses = losses = sample.losses
        self.lengths = lengths[sample.rows]
        self.coordinates = coordinates
        self.clock = clock
        self.is_last = isinstance(sample.rows, slice)
        self.is_hard = losses.is_hard
        self.has_kink = ~losses.is_two_sided & (losses.lower < losses.upper)
        # Between these, α is off its bounds. A hard side has no bound to reach.
        self.kinks = [
            np.divide(end, losses.stiffness, out=end.copy(), where=np.isfinite(end))
            for end in (losses.lower, losses.upper)
        ]

    def solve(self, start: RoughOptimum | None, share: float) -> RoughOptimum | None:
        x = start.x if start else self.coordinates.origin
        r = self.A @ x - self.losses.b
        few = FIRST_ROWS * self.form.n + SPARE_ROWS
        count = int(share * len(r)) + self.form.n
        is_kept = self.is_hard & (self.is_hard.sum() <= few)
        is_fine = False  # a coarse solve is enough to tell which few rows need a fine one
        while not self.clock.expired:
            is_working = (is_kept | self._nearest(r, count)) & self.has_kink
            working = np.count_nonzero(is_working)
            is_all = working == np.count_nonzero(self.has_kink)
            is_fine = self.is_last and (is_fine or is_all)
            found = self._solved(x, r, is_working, is_all, FINE if is_fine else COARSE)
            if is_all:
                return found
            new_r = r if found is None else self.A @ found.x - self.losses.b
            is_astray = (self._piece(new_r) != self._piece(r)) | self._is_broken(new_r)
            is_astray &= self.has_kink & ~is_working
            astray = np.count_nonzero(is_astray)
            if found is None or astray > working // 2:
                count = GROWTH * max(count, int(working))
                continue
            if (is_fine and not astray) or (not self.is_last and astray <= ROUGH * count):
                return found
            x, r = found.x, new_r
            is_kept |= is_astray | (found.is_near & is_working & is_fine)  # so that it cannot cycle
            count = min(count, max(FOLLOWERS * int(astray), few))
            is_fine = True
        return None

    def _piece(self, r: Array) -> NDArray[np.int8]:
        """−1 or 1 where r puts α on its lower or upper bound, and otherwise 0."""
        return (r > self.kinks[1]).view(np.int8) - (r <= self.kinks[0]).view(np.int8)

    def _is_broken(self, r: Array) -> Mask:
        return self.is_hard & (self._piece(r) == 0)

    def _nearest(self, r: Array, count: int) -> Mask:
        """About `count` rows that are nearest to another piece, their ties, and the broken rows."""
        if count >= len(r):
            return self.has_kink
        distance = np.minimum(np.abs(r - self.kinks[0]), np.abs(r - self.kinks[1])) / self.lengths
        distance[~self.has_kink] = np.inf
        tie = TIED * float(np.abs(r).sum() / self.lengths.sum())
        return (distance <= np.partition(distance, count)[count] + tie) | self._is_broken(r)

    def _solved(
        self, x: Array, r: Array, is_working: Mask, is_all: bool, tolerance: float
    ) -> RoughOptimum | None:
        """The optimum with the other rows held on the piece that r puts them on."""
        form, losses = self.form, self.losses
        working = where(is_working)
        bent = where((self._piece(r) == 0) & losses.is_curved & ~is_working)
        alpha = losses.multipliers(r, np.where(r > 0, losses.upper, losses.lower))
        alpha[is_working | np.isinf(alpha)] = 0.0

        curvature = self.coordinates.curvature(form.P, self.A, bent, losses.stiffness[bent])
        slope = form.P @ x + form.c[0, :-1] + alpha @ self.A
        part = interior.Part(curvature, slope, self.A[working], r[working], losses.take(working))
        size = float(np.abs(r).mean(where=~self.is_hard | self.is_hard.all())) if len(r) else 0.0
        # Held rows do not resist a step, however far it takes them past their kinks.
        longest = np.inf if is_all else RUNAWAY * size / float(self.lengths.mean())
        limits = interior.Limits(LEAST_SIZE * size, longest, tolerance)
        if (step := interior.solve(part, self.coordinates, limits, self.clock)) is None:
            return None
        if len(bent):
            alpha[bent] += losses.stiffness[bent] * (self.A @ step.x)[bent]
        alpha[working] = step.alpha
        is_near = losses.is_two_sided
        is_near[bent] = True
        is_near[working] = step.is_near
        return RoughOptimum(x + step.x, alpha, is_near)


def _drawn(losses: Losses, lengths: Array, count: int) -> _Sample:
    """About `count` rows of each kind, the costly and the outlying ones more often."""
    width = losses.upper - losses.lower
    is_hard, is_curved = losses.is_hard, losses.is_curved
    costs = np.where(is_hard, 1.0, np.where(is_curved, losses.stiffness, width))
    costs *= lengths
    chance = np.ones(len(costs))
    for kind in (is_hard & ~losses.is_two_sided, is_curved, ~(is_hard | is_curved)):
        if kind.sum() > count and (total := costs[kind].sum()):
            chance[kind] = np.minimum(costs[kind] * (count / total), 1.0)
    # The same numbers serve every sample, so that each holds the smaller ones.
    rows = where(np.random.default_rng(0).random(len(costs)) < chance)
    b, lower, upper, stiffness, is_rounded = losses.take(rows)
    weights = 1 / chance[rows]
    return _Sample(
        rows, Losses(b, lower * weights, upper * weights, stiffness * weights, is_rounded)
    )
