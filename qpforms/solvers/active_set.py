"""The last step: pivot to the exact active set, and refine the point to about 32 digits.

This is a dual active-set method. A basis of independent rows is held on the margin; every other
row keeps its multiplier, at a bound or not, until its shortfall says that it should move. So ties
and repeated rows cost nothing. Steps are solved in float64 and residuals are computed precisely.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qpforms.certificate.multipliers import Dual, misplaced, room
from qpforms.certificate.proof import Proof, prove
from qpforms.certificate.restriction import Restriction
from qpforms.form.basis import DEPENDENT, Basis
from qpforms.form.form import Form, Point
from qpforms.form.merging import Copies
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, HUGE, Array, Index, length, where
from qpforms.numerics.clock import Clock
from qpforms.solvers.accuracy import FINAL_ACCURACY, GOOD_ACCURACY, is_sharp

FINAL_ROW_ACCURACY = 1e-8  # relative, of the rows' sides
# Ties that hold only to rounding take many pivots and gain little. So once w has a good accuracy,
# or is this near 0 for the rows' length, only so many more steps are taken, and two a basis row.
VANISHING_W, PATIENCE = 1e-13, 60
# The most steps in any case: a few, and some for each row.
BASE_STEPS, STEPS_PER_ROW = 100, 20
# After this many steps, look for repeated rows: each copy would take a pivot of its own.
STEPS_BEFORE_MERGING = 30
# Each refinement gains digits by the same factor, so one that gains less than 4 is the last.
MAX_REFINEMENTS, SURE_REFINEMENTS, LEAST_GAIN = 10, 5, 4
# The relative noise in a double-double after a few hundred operations.
DOUBLE_DOUBLE_NOISE = 1e-29


class Pivoted(NamedTuple):
    proof: Proof
    noise: float  # below which its shortfalls mean nothing
    is_cut_short: bool = False  # by a limit on its steps


Method = Callable[[Form, Point, Clock], Pivoted]


def finish(part: Restriction, point: Point, clock: Clock, method: Method | None = None) -> Proof:
    """Run this method, or another, on some rows, and on more until the proof covers all."""
    method = method or solve
    while True:
        start = Point(point.x, point.gamma.take(part.index, axis=1))
        proof, violators = lifted(part, method(part.form, start, clock), clock)
        if not len(violators):
            return proof
        point = proof.point
        part = Restriction.of(part.whole, np.union1d(part.index, violators), proof.gamma)


def lifted(part: Restriction, found: Pivoted, clock: Clock) -> tuple[Proof, Index]:
    """The proof over all rows at a restriction's optimum, and the held rows that violate it."""
    proof = part.lift(found.proof)
    if proof is found.proof or clock.expired:
        return proof, part.index[:0]
    wrong = misplaced(part.whole, proof.gamma, proof.r, found.noise)
    return proof, np.setdiff1d(wrong, part.index) if len(wrong) else wrong


def solve(form: Form, start: Point, clock: Clock) -> Pivoted:
    found = pivot(form, start, clock, STEPS_BEFORE_MERGING if form.has_slack else np.inf)
    if not found.is_cut_short:
        return found
    start = found.proof.point
    if (copies := Copies.likely(form)) is not None:
        merged = copies.merge(form)
        gamma = np.minimum(copies.total(start.gamma[0]), merged.caps)
        proof = pivot(merged, Point.of(start.x[0], gamma), clock).proof
        start = Point(proof.x, precise.widen(copies.share(proof.gamma[0], form.caps)))
    return pivot(form, start, clock)


def pivot(form: Form, start: Point, clock: Clock, max_steps: float = np.inf) -> Pivoted:
    return _Pivoting(form, start).run(clock, max_steps)


class _Pivoting:
    """The method's state: the point, and the rows `index` that are held on the margin."""

    def __init__(self, form: Form, start: Point) -> None:
        self.form = form
        self.x = start.x
        self.gamma = start.gamma.copy()
        self.patience = BASE_STEPS + STEPS_PER_ROW * form.n
        self.moves: list[float] = []  # of the refinements since the last pivot

        freedom = np.minimum(self.gamma[0], room(form, self.gamma))
        self.index = where(freedom > 0)
        self.basis: Basis | None = None
        if len(self.index):
            self.basis = Basis.among(form, self.index, freedom[self.index])
            self.index = self.basis.index

    def run(self, clock: Clock, max_steps: float) -> Pivoted:
        form = self.form
        # A first step is all but always needed, so nothing is proven before it.
        r, _ = form.accurate_shortfalls(self.x)
        residual = form.stationarity(self.x, form.precise_moment(self.gamma))
        steps = 0
        while clock.tick("active set"):
            steps += 1
            noise = self._iterate(r, residual)
            proof = self._prove()
            if noise is not None:
                return Pivoted(proof, noise if noise < np.inf else proof.uncertainty)
            if self._is_done(proof):
                return Pivoted(proof, proof.uncertainty)
            if steps >= max_steps:
                return Pivoted(proof, proof.uncertainty, is_cut_short=True)
            r = proof.r
            residual = proof.residual
        proof = self._prove()
        return Pivoted(proof, proof.uncertainty)

    def _iterate(self, r: Array, residual: Array) -> float | None:
        """Take a step and at most one pivot. If no more can help, return the shortfalls' noise."""
        basis = self._anchored_basis(r, residual)
        dx, d_alpha = basis.newton(r, residual)
        move = self._size_of(dx, residual)
        if not move < np.inf:
            return np.inf
        floor = DOUBLE_DOUBLE_NOISE * self.form.margin_size(self.x[0])
        if not self._step(dx, d_alpha):
            return None  # a multiplier met its bound, and its row left the basis

        noise = 4 * move + 64 * float(np.abs(r[self.index]).max(initial=0.0)) + floor
        violators = misplaced(self.form, self.gamma, r, noise)
        if not len(violators):
            return noise if self._is_refined(move, floor) else None
        row = int(violators[np.argmax(np.abs(r[violators]))])
        return None if self._enter(basis, row, np.sign(r[row])) else noise

    def _prove(self) -> Proof:
        return prove(self.form, self.x, Dual.of(self.form, self.gamma))

    def _is_done(self, proof: Proof) -> bool:
        form = self.form
        w_norm = length(proof.w)
        is_good = proof.error <= GOOD_ACCURACY * w_norm
        if is_good or proof.error + w_norm < VANISHING_W * form.mass * form.radius:
            self.patience = min(self.patience, PATIENCE + 2 * len(self.index))
        self.patience -= 1
        if self.patience < 0:
            return True
        if not is_good or not is_sharp(proof, FINAL_ACCURACY, FINAL_ROW_ACCURACY):
            return False
        return not len(misplaced(form, self.gamma, proof.r, proof.uncertainty))

    def _is_refined(self, move: float, floor: float) -> bool:
        self.moves.append(move)
        count = len(self.moves)
        has_stalled = count > SURE_REFINEMENTS and move > self.moves[-2] / LEAST_GAIN
        return move <= 100 * floor or has_stalled or count == MAX_REFINEMENTS

    def _size_of(self, dx: Array, residual: Array) -> float:
        """How far a step moves the margins. A large residual hides a step below its rounding."""
        hidden = EPS * self.form.rows.score_size(residual[: self.form.d])
        return self.form.margin_size(dx) + hidden

    def _anchored_basis(self, r: Array, residual: Array) -> Basis:
        """The basis, with a row in every group to fix that group's offset."""
        if self.basis is not None and self.basis.fixes_offsets:
            return self.basis
        form = self.form
        anchors_in_group = np.count_nonzero(form.incidence(self.index), axis=0)
        for group in where(anchors_in_group == 0).tolist() if form.has_offset else ():
            anchor = self._anchor(group, r, float(residual[form.d + group]))
            self.index = np.append(self.index, anchor)
        self.basis = Basis(form, self.index)
        self.moves = []
        return self.basis

    def _anchor(self, group: int, r: Array, imbalance: float) -> int:
        """The row that is best placed to fix a group's offset and to absorb its imbalance."""
        form = self.form
        is_member = np.broadcast_to(form.group == group, form.n)
        direction = form.a * (1.0 if imbalance >= 0 else -1.0)
        can_move = is_member & (np.where(direction > 0, room(form, self.gamma), self.gamma[0]) > 0)
        if not can_move.any():  # all are capped, as at ν = 1, where ρ starts at the largest score
            direction = -direction
            can_move = is_member
        return int(np.argmax(np.where(can_move, direction * r, -np.inf)))

    def _step(self, dx: Array, d_alpha: Array) -> bool:
        """Take Newton's step as far as the box allows, and say whether that was all of it."""
        fraction, blocker = self._advance(self.index, d_alpha / self.form.kappa, limit=1.0)
        self.x = precise.add(self.x, fraction * dx)
        if blocker is not None:
            self._hold(np.delete(self.index, blocker))
        return blocker is None

    def _enter(self, basis: Basis, row: int, direction: float) -> bool:
        """Release a row's multiplier. Return False if the dual is unbounded."""
        self.moves = []
        index = np.append(self.index, row)
        coef = basis.express(row)
        if coef is None:
            self._hold(index)
            return True
        # The row adds no new direction: trade its multiplier against the basis, keeping w.
        ray = direction * np.append(-coef, 1.0)
        ray[:-1][np.abs(coef) <= DEPENDENT * np.abs(coef).max(initial=0.0)] = 0.0
        _, blocker = self._advance(index, ray, limit=np.inf)
        if blocker is not None and index[blocker] != row:
            self._hold(np.delete(index, blocker))
        return blocker is not None

    def _hold(self, index: Index) -> None:
        self.index = index
        self.basis = None

    def _advance(self, index: Index, step: Array, limit: float) -> tuple[float, int | None]:
        """Move γ by up to limit·step. Return how far it went, and the position that hit a bound."""
        if not len(index):
            return limit, None
        part = self.gamma.take(index, axis=1)
        caps = self.form.caps[index]
        space = np.maximum(np.where(step > 0, (caps - part[0]) - part[1], part[0]), 0.0)
        size = np.abs(step)
        if limit < np.inf and (limit * size < space).all():
            self.gamma[:, index] = precise.add(part, limit * step)
            return limit, None
        if limit < np.inf:  # a bound that only noise would cross does not block
            space += DOUBLE_DOUBLE_NOISE * (part[0].max() + np.abs(self.form.needed).max())
        is_moving = size > space / HUGE  # or else the fraction would overflow
        fractions = np.divide(space, size, out=np.full(len(step), np.inf), where=is_moving)
        blocker = int(np.argmin(fractions))
        fraction = min(float(fractions[blocker]), limit)
        if fraction < np.inf:
            self.gamma[:, index] = precise.add(part, fraction * step)
        if fraction == limit:
            return limit, None
        self.gamma[0, index[blocker]] = caps[blocker] if step[blocker] > 0 else 0.0
        self.gamma[1, index[blocker]] = 0.0
        return fraction, blocker
