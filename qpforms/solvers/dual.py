"""The SMO solver from start to proof, for kernel and linear programs alike."""

from dataclasses import replace

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import Array, join, where
from qpforms.core.certificate import Dual, Overlap, Proof, misplaced, prove, repair, room
from qpforms.core.form import Form, Point
from qpforms.core.rows import MatrixRows
from qpforms.errors import InputError
from qpforms.solvers import active_set, decomposition, farkas, wide
from qpforms.solvers.clock import Clock
from qpforms.solvers.decomposition import DualState
from qpforms.solvers.steps import Steps, record_steps

MAX_RECORDED_ROWS = 2000
# The most entries of free rows that the active-set method is asked to factorise.
MAX_BASIS_ENTRIES = 4_000_000
REFINEMENTS = 12
SHARP = 2e-12  # a relative gap that proves w to the accuracy of a proposition check


def solve(
    form: Form, clock: Clock, tol: float, warm: Point | None, record: bool
) -> tuple[Proof | Overlap, Steps | None]:
    """Solve to a relative gap of tol or, if that is 0, to the exact active set."""
    if record and form.n > MAX_RECORDED_ROWS:
        raise InputError(f"record takes at most {MAX_RECORDED_ROWS:,} rows, not {form.n:,}.")
    # With few columns an overlap is quick to find. With many, only a failed solve is worth it.
    is_hard = form.q and not form.has_slack
    is_narrow = form.rows.explicit and not wide.applies(form)
    if is_hard:
        weights = farkas.overlap(form, clock) if is_narrow else farkas.contradiction(form)
        if weights is not None:
            return Overlap(weights), None

    centred, centre = _centred(_capped(form))
    start = decomposition.start(centred) if warm is None else repair(centred, warm.gamma[0])
    state = DualState(centred, start)
    steps = record_steps(state, tol or 1e-9, clock) if record else None
    decomposition.solve(state, clock, 1e-9 if is_narrow else tol)
    found = state.estimate()
    found.x[-1] -= centre @ found.x[:-1]
    point = Point.of(found.x, found.gamma)
    has_failed = is_hard and not is_narrow and form.shortfalls(found.x).max() > 1e-3
    if has_failed and (weights := farkas.overlap(form, clock)) is not None:
        return Overlap(weights), None

    free = int(np.count_nonzero((found.gamma > 0) & (found.gamma < form.caps)))
    columns = min(form.rows.d, free * form.rows.extent.terms)
    if is_narrow or (form.rows.explicit and free * columns <= MAX_BASIS_ENTRIES):
        # Inner products square the conditioning, so explicit rows finish the job.
        return active_set.solve(form, point, clock)[0], steps
    proof = prove(form, point.x, Dual.of(form, point.gamma))
    return _refined(proof, state, tol or SHARP, clock), steps


def _capped(form: Form) -> Form:
    if form.rows.explicit or form.has_slack or not form.q:
        return form.capped()
    # Rounding in the kernel's values hides any margin that needs larger multipliers.
    return replace(form, caps=np.full(form.n, 1e18 / (form.rows.extent.radius or 1.0) ** 2))


def _refined(proof: Proof, state: DualState, tol: float, clock: Clock) -> Proof:
    """Refine multipliers that are too large for float64 to place, until the gap is below tol.

    The shortfalls are precise, and SMO solves for the correction, which is small.
    """
    form, best = proof.form, proof
    for _ in range(REFINEMENTS):
        if best.relative_gap(1e-8) <= tol or clock.expired:
            break
        gamma, space = proof.gamma.copy(), room(form, proof.gamma)
        wrong = misplaced(form, gamma, proof.r * (np.abs(proof.r) > proof.r_error), 0.0)
        index = np.union1d(where((gamma[0] > 0) & (space > 0)), wrong)
        if not len(wrong) or len(index) > decomposition.MAX_BLOCK:
            break
        signs, block = state.signs[index], state.block(index)
        ends = (
            signs * form.kappa * np.array([-gamma[0], np.minimum(space, state.form.caps)])[:, index]
        )
        block.G[:-1], block.v[:] = signs * proof.r[index], 0.0
        block.low[:-1], block.high[:-1] = ends.min(axis=0), ends.max(axis=0)
        block.solve(1e-8 * block.steps(0, 0.0), clock)

        step = block.v[:-1]
        gamma[:, index] = precise.add(gamma[:, index], signs * step / form.kappa)
        gamma[:, index[step == ends[0]]] = 0.0
        capped = index[(step == ends[1]) & form.has_slack]
        gamma[:, capped] = precise.as_pair(form.caps[capped])
        proof = _prove_dual(form, Dual.of(form, gamma), proof.x[:, -1])
        best = min(best, proof, key=lambda found: found.gap)
    return best


def primal(form: Form, dual: Dual, t: Array) -> Array:
    """The pair x = (Zᵀα, t)."""
    x = precise.weighted_sum(np.tile(dual.moment, (2, 1)), np.repeat(form.cost, 2))
    x[:, -1] = t
    return x


def _prove_dual(form: Form, dual: Dual, t: Array) -> Proof:
    """The proof at w = Zᵀα and its best offset, of which t is a guess."""
    x = primal(form, dual, t)
    if form.has_offset:
        shift = offsets.central(*offsets.best_shifts(form, form.accurate_shortfalls(x)[0]))
        x = precise.add(x, join(np.zeros(form.rows.d), shift))
    return prove(form, x, dual)


def _centred(form: Form) -> tuple[Form, Array]:
    rows = form.rows
    movable = form.q and form.offset_absorbs_shifts
    if movable and isinstance(rows, MatrixRows) and isinstance(rows.X, np.ndarray):
        return replace(form, rows=MatrixRows(rows.X - rows.extent.centre)), rows.extent.centre
    return form, np.zeros(rows.d)
