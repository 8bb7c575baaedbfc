"""Locate the optimum of a dense form with few variables and many rows.

Solve a sample of the rows. In a larger sample, only the rows near a kink can still change sides, so
the interior point solves those, with the others held on their piece (Portnoy and Koenker, 1997).
The constants were tuned on benchmarks/general.py, and affect only the time taken.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpforms.general import interior
from qpforms.general.form import GeneralForm, Losses
from qpforms.general.interior import Coordinates, Estimate
from qpforms.numerics.arrays import Array, Index, Mask, where
from qpforms.numerics.clock import Clock

# The first sample has this many rows of each kind for each variable, and some. The next are larger
# by this factor.
FIRST_ROWS, SPARE_ROWS, GROWTH = 10, 200, 5
# From the optimum of m rows in d variables, a share of about this times √(d/m) may change sides.
UNDECIDED = 1.2
# A sample's optimum is only a start, so it may have this share of its working rows astray.
ROUGH = 0.1


class _Sample(NamedTuple):
    rows: Index | slice
    losses: Losses  # grown to stand for the rows that were left out


def locate(form: GeneralForm, clock: Clock) -> Estimate | None:
    """None if the interior point does not converge, as when there is no optimum."""
    count = FIRST_ROWS * form.n + SPARE_ROWS
    counts = [form.m]
    while counts[-1] > 2 * count:
        counts.append(max(count, counts[-1] // GROWTH))
    samples = [_drawn(form.losses, size) for size in reversed(counts[1:])]
    coordinates = Coordinates.of(form, samples[0].rows if samples else slice(None))

    found = None
    solved_rows = 0
    for rows, losses in (*samples, _Sample(slice(None), form.losses)):
        level = _Level(form, form.A[rows], losses, coordinates, clock)
        share = UNDECIDED * (form.n / solved_rows) ** 0.5 if found else 1.0
        found = level.solve(found, share, is_last=isinstance(rows, slice))
        solved_rows = len(losses.b)
    return found


@dataclass(frozen=True, eq=False)
class _Level:
    form: GeneralForm
    A: Array
    losses: Losses
    coordinates: Coordinates
    clock: Clock

    def solve(self, start: Estimate | None, share: float, is_last: bool) -> Estimate | None:
        x = start.x if start else self.coordinates.origin
        r = self.A @ x - self.losses.b
        count = int(share * len(r)) + self.form.n
        is_few_hard = self.losses.is_hard.sum() <= FIRST_ROWS * self.form.n + SPARE_ROWS
        is_always = self.losses.is_hard & is_few_hard
        is_working = self._nearest(r, count) | is_always
        is_kept = np.zeros(len(r), dtype=np.bool_)  # once astray, so that the search cannot cycle
        while not self.clock.expired:
            found = self._solved(x, r, is_working, is_near=start is not None)
            if found is not None:
                new_r = self.A @ found.x - self.losses.b
                is_astray = (self._piece(new_r) != self._piece(r)) & ~is_working
                is_astray |= self._is_broken(new_r) & ~is_working
                astray = np.count_nonzero(is_astray)
                if astray <= (0 if is_last else ROUGH * count):
                    return found
                if astray <= count // 2:
                    x, r = found.x, new_r
                    is_kept |= is_astray
                    is_working = is_kept | is_always | self._nearest(r, count // 2 + astray)
                    is_kept |= is_working
                    continue
            if (is_working | self.losses.is_two_sided).all():
                return None
            count *= 2
            is_working |= self._nearest(r, count)
        return None

    def _piece(self, r: Array) -> Array:
        """−1 or 1 where r puts α on its lower or upper bound, and otherwise 0."""
        _, lower, upper, stiffness, _ = self.losses
        with np.errstate(invalid="ignore"):  # a hard side has no bound to reach
            return (r > upper / stiffness).astype(np.int8) - (r <= lower / stiffness)

    def _is_broken(self, r: Array) -> Mask:
        return self.losses.is_hard & (self._piece(r) == 0)

    def _nearest(self, r: Array, count: int) -> Mask:
        """About `count` rows that are nearest to another piece, and any broken hard row."""
        _, lower, upper, stiffness, _ = self.losses
        with np.errstate(invalid="ignore"):
            distance = np.fmin(np.abs(r - lower / stiffness), np.abs(r - upper / stiffness))
        if count >= len(r):
            return np.ones(len(r), dtype=np.bool_)
        distance[np.isnan(distance)] = 0.0
        return (distance <= np.partition(distance, count)[count]) | self._is_broken(r)

    def _solved(self, x: Array, r: Array, is_working: Mask, is_near: bool) -> Estimate | None:
        """The optimum with the other rows held on the piece that r puts them on."""
        form, losses = self.form, self.losses
        is_bent = (self._piece(r) == 0) & losses.is_curved
        working = where(is_working & ~losses.is_two_sided)
        is_bent[working] = False
        alpha = losses.multipliers(r, np.where(r > 0, losses.upper, losses.lower))
        alpha[np.isinf(alpha)] = 0.0
        guess = alpha[working] if is_near else None
        alpha[working] = 0.0

        bent = where(is_bent)
        curvature = self.coordinates.curvature(form.P, self.A, bent, losses.stiffness[bent])
        slope = form.P @ x + form.c[0, :-1] + alpha @ self.A
        part = interior.Part(curvature, slope, self.A[working], r[working], losses.take(working))
        if (step := interior.solve(part, self.coordinates, guess, self.clock)) is None:
            return None
        if len(bent):
            alpha[bent] += losses.stiffness[bent] * (self.A @ step.x)[bent]
        alpha[working] = step.alpha
        is_held = np.ones(len(r), dtype=np.bool_)
        is_held[working] = ~step.is_near
        return Estimate(x + step.x, alpha, ~is_held | is_bent | losses.is_two_sided)


def _drawn(losses: Losses, count: int) -> _Sample:
    """About `count` rows of each kind, the costly ones more often."""
    width = losses.upper - losses.lower
    is_hard, is_curved = losses.is_hard, losses.is_curved
    costs = np.where(is_hard, 1.0, np.where(is_curved, losses.stiffness, width))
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
