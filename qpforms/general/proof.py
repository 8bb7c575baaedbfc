"""What a refined point proves about a general form. docs/any-qp.md derives it.

Weak duality needs two things to hold exactly: the hard rows, and stationarity in the *linear*
variables, which P does not curve. The point misses both by a little, so the proof shows that an
exact point and exact multipliers lie nearby, and charges the way there to the gap.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from qpforms.general.form import PRECISE, ROUNDED, GeneralForm, Pair
from qpforms.numerics import definite, inward, precise
from qpforms.numerics.arrays import EPS, Array, Index, Mask, join, length, squared_lengths, where
from qpforms.numerics.clock import Clock

# Bounds are computed in floats, and then grown by this factor for their own rounding.
SAFETY = 1.01
# A hard row is *tight* if it is this near to its bound, against its terms; a multiplier can take
# a correction if it has this much room, against the largest.
TIGHT, ROOMY = 1e-25, 1e-25
# Where those are not independent, the point or the multipliers first leave their bounds by this.
NUDGE = 1e-21
# The multipliers of this many rows for each linear variable, and some, may leave their bounds.
NUDGED_ROWS, SPARE_ROWS = 4, 20
MAX_TIGHTENINGS = 4  # times that rows in the way of a correction are taken as tight too
FEW_ROWS = 100  # which are not worth sorting into settled and near ones
STEEP = 1e-18  # a variable's part of the gap, against the objective, that is worth a second try
FAR = 1e3  # a row this far from its kink, against any row's terms, would cost too much


@dataclass(frozen=True, eq=False)
class Bracket:
    """The optimal value is within `error` of `value`.

    A point within `drift` of x, entry by entry, is feasible and at most `gap` above the optimum.
    """

    pair: Pair
    value: float
    error: float
    gap: float
    drift: Array


def prove(form: GeneralForm, pair: Pair, clock: Clock) -> Bracket | None:
    curvature = curvature_of(form.P)
    if curvature is None:
        return None
    is_linear = curvature == 0
    has_moved_x = has_moved_alpha = False
    while not clock.expired:
        is_settled, room = np.zeros(form.m, dtype=np.bool_), np.inf
        if form.m > FEW_ROWS:
            is_settled, room = form.settled(pair.x[0], pair.alpha[0])
            is_settled &= pair.alpha[1] == 0
        near = form.holding(is_settled, pair.alpha[0])
        point = _Point(near, Pair(pair.x, pair.alpha[:, ~is_settled]))
        if (drift := point.drift()) is None:
            if has_moved_x or (step := point.inward_step(clock)) is None:
                return None
            pair, has_moved_x = Pair(precise.add(pair.x, step), pair.alpha), True
        elif (slip := point.slip(is_linear, drift)) is None:
            if has_moved_alpha or (step := _inward_step(form, pair, is_linear, clock)) is None:
                return None
            pair, has_moved_alpha = Pair(pair.x, precise.add(pair.alpha, step)), True
        elif is_settled.any() and form.magnitudes @ drift > room:
            return None
        else:
            return Bracket(pair, *point.best_bounds(curvature, drift, slip), drift)
    return None


def curvature_of(P: Any) -> Array | None:
    """Proven h with vᵀPv ≥ Σ h_j v_j², which is 0 only in P's empty columns."""
    diagonal = P.diagonal()
    curved = where(diagonal > 0)
    if (P != 0).sum() == len(curved):
        return diagonal
    factors = definite.unit_factors(diagonal[curved])
    block = P if len(curved) == len(diagonal) else P[curved][:, curved]
    least = definite.least_eigenvalue(definite.scaled(block, factors, factors))
    if not least or (block != 0).sum() < (P != 0).sum():
        return None
    curvature = np.zeros(len(diagonal))
    curvature[curved] = least / factors**2
    return curvature


class _Point:
    """The residuals at a point, with bounds on their errors."""

    def __init__(self, form: GeneralForm, pair: Pair) -> None:
        self.form = form
        self.pair = pair
        losses = form.losses
        x, alpha = pair.x[0], pair.alpha[0]
        r = form.residuals(pair.x)
        self.r = r[0]
        self.excess = form.excess(r, pair.alpha)
        self.terms = form.row_terms(x) + np.abs(alpha) / losses.stiffness
        relative = np.where(losses.is_rounded, 2 * ROUNDED, 2 * PRECISE)
        self.excess_error = relative * self.terms + 2 * EPS * np.abs(self.excess)
        self.gradient = np.abs(form.gradient(pair)) + form.c_error[:-1]
        self.gradient += 2 * PRECISE * form.column_terms(x, alpha)
        if losses.is_rounded.any():
            self.gradient += (2 * ROUNDED * losses.is_rounded * np.abs(alpha)) @ form.A_sizes
        self.room = losses.room(pair.alpha)

        self.is_hard = losses.is_hard
        # How far each hard row is broken: negative inside an inequality.
        self.is_open = np.isinf(self.room)
        self.breach = np.where(self.is_open, [-self.excess, self.excess], -np.inf).max(axis=0)
        self.is_tight = self.is_hard & ~(self.breach < -TIGHT * self.terms - self.excess_error)

    def drift(self) -> Array | None:
        """How far x may have to move to meet the tight rows exactly, if the others allow that."""
        form = self.form
        if not (self.excess[self.is_tight].any() or self.excess_error[self.is_tight].any()):
            return np.zeros(form.n)
        for _ in range(MAX_TIGHTENINGS):
            tight = _distinct(form, where(self.is_tight))
            residual = np.abs(self.excess[tight]) + self.excess_error[tight]
            if (correction := _correction(form.A[tight], residual)) is None:
                return None
            reach = self.breach + self.excess_error + form.A_sizes @ correction
            is_in_the_way = self.is_hard & ~self.is_tight & ~(reach <= 0)
            if not is_in_the_way.any():
                return correction
            self.is_tight |= is_in_the_way
        return None

    def inward_step(self, clock: Clock) -> Array | None:
        """A tiny step into as many of the tight inequalities as can be entered."""
        form = self.form
        tight = where(self.is_tight)
        is_signed = ~form.losses.is_two_sided[tight]
        if not is_signed.any():
            return None
        slacks = sp.eye_array(len(tight), format="csc")[:, is_signed]
        sides = np.where(self.is_open[1, tight], 1.0, -1.0)[is_signed]
        A, factors = definite.with_unit_columns(sp.csr_array(form.A[tight]))
        A = definite.scaled(A, definite.unit_factors(squared_lengths(A)), None)
        step = inward.direction(
            sp.hstack([sp.csc_array(A), slacks]), join(np.zeros(form.n), sides), clock
        )
        if step is None:
            return None
        size = float(np.abs(self.pair.x[0] / factors).max()) or 1.0
        return NUDGE * size * factors * step[: form.n]

    def slip(self, is_linear: Mask, drift: Array) -> Array | None:
        """How far each α may have to move to make the linear variables exactly stationary."""
        form = self.form
        slip = np.zeros(form.m)
        gradient = (self.gradient + form.P_sizes @ drift)[is_linear]
        if not gradient.any():
            return slip
        alpha = np.abs(self.pair.alpha[0])
        room = self.room.min(axis=0) - 2 * ROUNDED * form.losses.is_rounded * alpha
        roomy = where(room > ROOMY * alpha.max(initial=0.0))
        M = form.A[roomy] if len(roomy) < form.m else form.A
        M = M if is_linear.all() else M[:, is_linear]
        # A column that no such row touches must be stationary as it is.
        is_needed = (gradient > 0) | (np.ones(len(roomy)) @ abs(M) > 0)
        M = M if is_needed.all() else M[:, is_needed]
        if (correction := _correction(M.T, gradient[is_needed])) is None:
            return None
        slip[roomy] = correction
        return slip if (correction <= room[roomy]).all() else None

    def best_bounds(
        self, curvature: Array, drift: Array, slip: Array
    ) -> tuple[float, float, float]:
        """A gradient that is large for its curvature may be cheaper to cancel with α."""
        found = self.bounds(curvature, drift, slip)
        is_steep = self.gradient**2 > STEEP * abs(found[0]) * curvature
        if (is_steep & (curvature > 0)).any():
            flattened = np.where(is_steep, 0.0, curvature)
            if (wider := self.slip(flattened == 0, drift)) is not None:
                return min(found, self.bounds(flattened, drift, wider), key=lambda each: each[1])
        return found

    def bounds(self, curvature: Array, drift: Array, slip: Array) -> tuple[float, float, float]:
        """The Lagrangian's value here, its distance from the optimal value, and the gap."""
        form = self.form
        stiffness = form.losses.stiffness
        gradient = self.gradient + form.P_sizes @ drift + slip @ form.A_sizes
        is_curved = curvature > 0
        gap = float((gradient[is_curved] ** 2 / curvature[is_curved]).sum()) / 2

        # The excess may point either way by this much, and α could follow it this far.
        doubt = self.excess_error + form.A_sizes @ drift + slip / stiffness
        pulls = np.maximum(np.array([-self.excess, self.excess]) + doubt, 0.0)
        pulls[:, self.is_tight] = 0.0
        ways = np.minimum(self.room + slip, np.where(pulls > 0, stiffness, 0.0) * pulls)
        ways[self.is_open & self.is_hard] = 0.0
        gap += float((ways * pulls).max(axis=0).sum())

        x, alpha = self.pair.x, self.pair.alpha[0]
        shares = alpha * (self.r + self.excess) / 2
        value = float(precise.total(join(form.smooth_part(x), shares))[0])
        size = np.append(np.abs(x[0]), 1.0)
        smooth_terms = size[:-1] @ (form.P_sizes @ size[:-1]) + np.abs(form.c[0]) @ size
        error = gap + gradient @ drift + slip @ (np.abs(self.excess) + doubt)
        error += np.abs(alpha) @ self.excess_error + form.c_error @ size
        error += 2 * EPS * (np.abs(shares).sum() + abs(value)) + 2 * PRECISE * smooth_terms
        return value, SAFETY * float(error), SAFETY * gap


def _correction(M: Any, residual: Array) -> Array | None:
    """Bounds on a v that gives Mv any value within ±residual, if M's rows are independent."""
    M, units = definite.with_unit_columns(M)
    columns, factors = definite.with_unit_columns(M.T)
    if not (least := definite.least_singular_value(columns)):
        return None
    size = SAFETY * length(residual * factors) / least
    is_used = np.ones(M.shape[0]) @ abs(M) > 0
    return size * units * is_used


def _distinct(form: GeneralForm, rows: Index) -> Index:
    """One of each set of rows that are equal or opposite, and so hold exactly together."""
    A, b = form.A[rows], form.losses.b[rows]
    keys = A @ np.cos(np.arange(form.n)) + b
    order = np.argsort(np.abs(keys))
    alike = where(np.diff(np.abs(keys[order])) <= 1e3 * EPS * np.abs(keys[order[1:]]))
    if not len(alike):
        return rows
    first, second = order[alike], order[alike + 1]
    signs = np.where(keys[first] * keys[second] < 0, -1.0, 1.0)
    differences = abs(A[first] - definite.scaled(A[second], signs, None)) @ np.ones(form.n)
    is_exact = ~form.losses.is_rounded[rows]
    is_copy = (differences == 0) & (b[first] == signs * b[second])
    return np.delete(rows, second[is_copy & is_exact[first] & is_exact[second]])


def _inward_step(form: GeneralForm, pair: Pair, is_linear: Mask, clock: Clock) -> Array | None:
    """A tiny step off their bounds for the multipliers of the rows that are nearest to a kink."""
    losses = form.losses
    x, alpha = pair.x[0], pair.alpha[0]
    above, below = losses.room(pair.alpha)
    size = float(np.abs(alpha).max(initial=0.0)) or 1.0
    sides = np.where(above <= ROOMY * size, 1.0, np.where(below <= ROOMY * size, -1.0, 0.0))
    M = form.A[:, is_linear]
    is_useful = (abs(M) @ np.ones(M.shape[1]) > 0) & (losses.lower < losses.upper)
    distance = np.abs(form.A @ x - losses.b - alpha / losses.stiffness)
    is_useful &= distance <= FAR * (form.magnitudes @ np.abs(x) or 1.0)
    rows = [where(is_useful & (sides == 0))]
    leaning = np.sign(M @ np.cos(np.arange(M.shape[1]))) * sides
    for lean in (-1.0, 1.0):  # a correction needs rows that push each way
        bound = where(is_useful & (leaning == lean))
        rows.append(bound[np.argsort(distance[bound])[: NUDGED_ROWS * M.shape[1] + SPARE_ROWS]])
    rows = np.concatenate(rows)
    if not sides[rows].any() or (found := inward.direction(M[rows].T, sides[rows], clock)) is None:
        return None
    if not (found * sides[rows]).any():
        return None
    step = np.zeros(form.m)
    step[rows] = NUDGE * size * found / np.abs(found[sides[rows] * found > 0]).min()
    moved = losses.room(precise.add(pair.alpha, step))
    return step if (moved >= 0).all() else None
