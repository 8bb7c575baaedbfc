"""The last step: pivot to the exact active set, and refine the point to about 32 digits.

This is a dual active-set method. A basis of independent rows is held on the margin; every other
row keeps its multiplier, at a bound or not, until its shortfall says that it should move. So ties
and repeated rows cost nothing. Steps are solved in float64 and residuals are computed precisely.
"""

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index, length, where
from qpforms.core.certificate import Dual, Proof, Restriction, misplaced, prove, room
from qpforms.core.form import Form, Point
from qpforms.solvers.basis import DEPENDENT, Basis
from qpforms.solvers.clock import Clock
from qpforms.solvers.copies import Merged

# Ties that hold only to rounding take many pivots and gain little, so cap those last steps.
PATIENCE = 60
MAX_REFINEMENTS = 10
PAIR_NOISE = 1e-29


def finish(part: Restriction, point: Point, clock: Clock) -> Proof:
    """Run the active-set method on some rows, and on more until the proof covers all."""
    while True:
        proof, wrong = try_on(part, Point(point.x, point.gamma.take(part.index, axis=1)), clock)
        if not len(wrong):
            return proof
        point = proof.point
        part = Restriction(part.whole, np.union1d(part.index, wrong), proof.gamma)


def try_on(part: Restriction, start: Point, clock: Clock) -> tuple[Proof, Index]:
    """The proof over all rows at a restriction's optimum, and the held rows that object to it."""
    inner, noise = solve(part.form, start, clock)
    proof = part.lift(inner)
    if proof is inner or clock.expired:
        return proof, part.index[:0]
    wrong = misplaced(part.whole, proof.gamma, proof.r, noise)
    return proof, np.setdiff1d(wrong, part.index) if len(wrong) else wrong


def solve(form: Form, start: Point, clock: Clock) -> tuple[Proof, float]:
    """The proof at the optimum, and the size below which its shortfalls are noise."""
    proof, noise = _pivot(form, start, 30 if form.has_slack else np.inf, clock)
    if noise is None and form.has_slack and (merged := Merged.of(form)) is not None:
        # Each copy of a row would take a pivot of its own.
        start = Point.of(proof.x[0], merged.gather(proof.gamma[0]))
        found, _ = _pivot(merged.form, start, np.inf, clock)
        start = Point(found.x, precise.as_pair(merged.share(found.gamma[0])))
        proof, noise = _pivot(form, start, np.inf, clock)
    elif noise is None and form.has_slack:
        proof, noise = _pivot(form, proof.point, np.inf, clock)
    return proof, proof.uncertainty if noise is None else noise


def _pivot(form: Form, start: Point, limit: float, clock: Clock) -> tuple[Proof, float | None]:
    """As `solve`, but the noise is None if it stopped after `limit` steps."""
    x, gamma = start.x, start.gamma.copy()
    freedom = np.minimum(gamma[0], room(form, gamma))
    index, basis = where(freedom > 0), None
    if len(index):
        basis = Basis.among(form, index, freedom[index])
        index = basis.index
    refinements, last_moved, patience = 0, np.inf, 100 + 20 * form.n

    while True:
        proof = prove(form, x, Dual.of(form, gamma))
        r, residual, noise = proof.r, proof.residual, proof.uncertainty
        vanishes = proof.error + length(x[0, :-1]) < 1e-13 * form.delta * form.rows.extent.radius
        if vanishes or is_sharp(proof, 1e-6, np.inf):
            patience = min(patience, PATIENCE + 2 * len(index))
        patience -= 1
        done = is_sharp(proof, 1e-10, 1e-8) and not len(misplaced(form, gamma, r, noise))
        if done or patience < 0 or not clock.tick("active set"):
            return proof, noise
        if (limit := limit - 1) < 0:
            return proof, None
        if basis is None:
            if form.has_offset and not len(index):
                index = _anchor(form, gamma, r, residual[-1])
            basis, refinements, last_moved = Basis(form, index), 0, np.inf

        dx, d_alpha = basis.newton(r, residual)
        # A large residual hides what the step should be, below its own rounding.
        moved = form.margin_size(dx) + EPS * form.rows.score_size(residual[:-1])
        if not moved < np.inf:
            return proof, noise
        floor = PAIR_NOISE * form.margin_size(x[0])
        fraction, blocker = _advance(form, gamma, index, d_alpha / form.kappa, limit=1.0)
        x = precise.add(x, fraction * dx)
        if blocker is not None:
            index, basis = np.delete(index, blocker), None
            continue

        noise = 4 * moved + 64 * float(np.abs(r[index]).max(initial=0.0)) + floor
        wrong = misplaced(form, gamma, r, noise)
        if len(wrong):
            row = int(wrong[np.argmax(np.abs(r[wrong]))])
            entered = _enter(form, gamma, basis, row, np.sign(r[row]))
            if entered is None:
                return proof, noise
            if entered is not index:
                index, basis = entered, None
            refinements, last_moved = 0, np.inf
            continue
        refinements += 1
        stalled = refinements > 5 and moved > last_moved / 4
        if moved <= 100 * floor or stalled or refinements == MAX_REFINEMENTS:
            return prove(form, x, Dual.of(form, gamma)), noise
        last_moved = moved


def is_sharp(proof: Proof, accuracy: float, row_accuracy: float) -> bool:
    """Whether w, and the side of each row, are known to these relative accuracies."""
    form, w = proof.form, proof.x[0, :-1]
    if proof.error > accuracy * length(w):
        return False
    scores = min(form.q or abs(proof.x[0, -1]), float(form.spread @ np.abs(w)))
    return row_accuracy == np.inf or proof.uncertainty <= row_accuracy * scores


def _anchor(form: Form, gamma: Array, r: Array, imbalance: float) -> Index:
    """The row that is best placed to fix the offset and to absorb an imbalance in aᵀα = δ."""
    direction = form.a * (1.0 if imbalance >= 0 else -1.0)
    movable = np.where(direction > 0, room(form, gamma), gamma[0]) > 0
    if not movable.any():  # ν = 1: all multipliers are capped, and ρ starts at the largest score
        direction, movable = -direction, ~movable
    return np.array([np.argmax(np.where(movable, direction * r, -np.inf))])


def _enter(form: Form, gamma: Array, basis: Basis, row: int, direction: float) -> Index | None:
    """The basis after a row's multiplier is released, or None if the dual is unbounded."""
    index = np.append(basis.index, row)
    coef = basis.express(row)
    if coef is None:
        return index
    # The row adds no new direction: trade its multiplier against the basis, which leaves w alone.
    ray = direction * np.append(-coef, 1.0)
    ray[:-1][np.abs(coef) <= DEPENDENT * np.abs(coef).max(initial=0.0)] = 0.0
    _, blocker = _advance(form, gamma, index, ray, limit=np.inf)
    if blocker is None:
        return None
    return basis.index if index[blocker] == row else np.delete(index, blocker)


def _advance(
    form: Form, gamma: Array, index: Index, step: Array, limit: float
) -> tuple[float, int | None]:
    """Move γ in place by up to limit·step. Return how far it went, and what hit its bound."""
    if not len(index):
        return limit, None
    part, caps = gamma[:, index], form.caps[index]
    space = np.maximum(np.where(step > 0, (caps - part[0]) - part[1], part[0]), 0.0)
    size = np.abs(step)
    leeway = PAIR_NOISE * (part[0].max() + abs(form.fixed[0, -1])) if limit < np.inf else 0.0
    fractions = np.divide(space + leeway, size, out=np.full(len(step), np.inf), where=size > 0)
    blocker = int(np.argmin(fractions))
    fraction = min(float(fractions[blocker]), limit)
    if fraction < np.inf:
        gamma[:, index] = precise.add(part, fraction * step)
    if fraction == limit:
        return limit, None
    gamma[:, index[blocker]] = (caps[blocker] if step[blocker] > 0 else 0.0), 0.0
    return fraction, blocker
