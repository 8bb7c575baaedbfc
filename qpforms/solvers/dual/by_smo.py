"""The SMO route from start to proof, for kernel and linear programs alike."""

from dataclasses import replace

import numpy as np

from qpforms.certificate.multipliers import Dual, balanced, free_rows, misplaced, room
from qpforms.certificate.proof import DEFAULT_TOL, SHARP_GAP, Overlap, Proof, prove
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.rough import RoughScores
from qpforms.data.rows import MatrixRows, Twice
from qpforms.form import offsets
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, Index, centre_of, where
from qpforms.numerics.clock import Clock
from qpforms.solvers import active_set, overlap
from qpforms.solvers.dual import by_descent, copies, decomposition
from qpforms.solvers.dual.state import DualState
from qpforms.solvers.dual.steps import Steps, record_steps, require_recordable
from qpforms.solvers.primal.working_set import INFEASIBLE_SHORTFALL

# The gap at which SMO hands explicit rows to the active-set method, and at which a record ends.
HANDOVER_GAP = 1e-9
# The most entries of free rows that the active-set method is asked to factorise.
MAX_BASIS_ENTRIES = 4_000_000
# Each refinement solves for its correction to this relative accuracy.
MAX_REFINEMENTS, CORRECTION_ACCURACY = 12, 1e-8
FEW_TIES = 50  # so many rows are corrected quickly, however they tie
# Caps for a kernel's hard margin, times R². Rounding in its values hides a thinner margin.
FINITE_KERNEL_CAPS = 1e18


def solve(
    form: Form, clock: Clock, enough_gap: float, warm: Point | None, record: bool
) -> tuple[Proof | Overlap, Steps | None]:
    """Solve to a relative gap of `enough_gap` or, if that is 0, to the exact active set."""
    if record:
        require_recordable(form)
    may_overlap = form.has_unit_margin and not form.has_slack
    is_narrow = form.rows.explicit and not by_descent.is_wide(form)
    if may_overlap:
        # With few columns an overlap is quick to find. With many, only a failed solve is worth it.
        weights = overlap.find(form, clock) if is_narrow else overlap.contradiction(form)
        if weights is not None:
            return Overlap(weights), None

    centred, centre = _centred(_capped(form))
    start = None if warm is None else balanced(centred, warm.gamma[0])
    steps = None
    if record:
        state = DualState(centred, decomposition.start(centred) if start is None else start)
        steps = record_steps(state, enough_gap or HANDOVER_GAP, clock, is_hard=may_overlap)
        start = state.gamma()
    state = _solved(centred, start, HANDOVER_GAP if is_narrow else enough_gap, clock)
    found = state.estimate()
    w, t = found.x[: form.d], found.x[form.d :]
    point = Point.of(form.point(w, t - centre @ w), found.gamma)

    if may_overlap and not is_narrow:
        falls_short = form.shortfalls(point.x[0]).max() > INFEASIBLE_SHORTFALL
        if falls_short and (weights := overlap.find(form, clock)) is not None:
            return Overlap(weights), None
    if is_narrow or _has_small_basis(form, found.gamma):
        # Inner products square the conditioning, so explicit rows finish the job.
        return active_set.solve(form, point, clock).proof, steps
    proof = prove(form, point.x, Dual.of(form, point.gamma))
    return _refined(proof, state, enough_gap or _finest_gap(form), clock), steps


def _solved(form: Form, start: Array | None, tol: float, clock: Clock) -> DualState:
    """The dual's optimum, found with repeated rows merged."""
    if (repeats := copies.find(form)) is not None:
        start = None if start is None else repeats.total(start)
        merged = _solved(repeats.merge(form), start, tol, clock)
        return DualState(form, copies.spread(repeats, merged.gamma(), form.caps))
    rough = RoughScores.of(form.rows)
    if start is None:
        start = decomposition.start(form, rough)
    state = DualState(form, start, in_batches=not form.rows.explicit)
    decomposition.solve(state, clock, tol, rough)
    return state


def _capped(form: Form) -> Form:
    if form.rows.explicit or form.has_slack or form.fixes_mass:
        return form.capped()
    cap = FINITE_KERNEL_CAPS / (form.rows.extent.radius or 1.0) ** 2
    return replace(form, caps=np.full(form.n, cap))


def _centred(form: Form) -> tuple[Form, Array]:
    """A form with the same dual whose inner products keep their digits, and the rows' centre."""
    rows = form.rows
    if not (form.is_shift_invariant and rows.explicit and isinstance(X := rows.table, np.ndarray)):
        return form, np.zeros(rows.d)
    centre = centre_of(X)
    centred = MatrixRows(X - centre)
    return replace(form, rows=Twice(centred) if isinstance(rows, Twice) else centred), centre


def _has_small_basis(form: Form, gamma: Array) -> bool:
    free = len(free_rows(form, gamma))
    columns = min(form.d, free * form.rows.extent.terms)
    return form.rows.explicit and free * columns <= MAX_BASIS_ENTRIES


def _finest_gap(form: Form) -> float:
    """The gap that is worth refining for, given how accurate the scores are asked to be."""
    rows = form.rows.distinct
    return max(SHARP_GAP, rows.matrix.budget.accuracy if isinstance(rows, KernelRows) else 0.0)


def _refined(proof: Proof, state: DualState, enough_gap: float, clock: Clock) -> Proof:
    """Refine multipliers that are too large for float64 to place."""
    form = proof.form
    best = proof
    for _ in range(MAX_REFINEMENTS):
        if best.relative_gap() <= enough_gap or clock.expired:
            break
        free = where((proof.gamma[0] > 0) & (room(form, proof.gamma) > 0))
        clear_r = proof.r * (np.abs(proof.r) > proof.shortfalls.error)
        wrong = misplaced(form, proof.gamma, clear_r, 0.0)
        index = state.by_group(np.union1d(free, wrong))
        # Where most rows tie to within rounding, as at w = 0, there is no active set to refine.
        is_tied = len(index) > 2 * len(free) + FEW_TIES and best.relative_gap() <= DEFAULT_TOL
        if is_tied or not len(wrong) or len(index) > state.largest_block:
            break
        dual = Dual.of(form, _corrected(proof, state, index, clock))
        x = offsets.with_best_offsets(form, dual.primal(form, proof.x[:, form.d :]))
        proof = prove(form, x, dual)
        if best.relative_gap() <= DEFAULT_TOL and not proof.gap < best.gap / 2:
            break
        best = min(best, proof, key=lambda found: found.gap)
    return best


def _corrected(proof: Proof, state: DualState, index: Index, clock: Clock) -> DoubleDouble:
    """Better multipliers. The shortfalls are precise, and SMO solves for the small correction."""
    form = proof.form
    gamma = proof.gamma.copy()
    space = room(form, gamma)
    signs = state.signs[index]
    to_zero = -signs * form.kappa * gamma[0, index]
    to_cap = signs * form.kappa * np.minimum(space, state.form.caps)[index]
    block = state.block(index)
    block.G[:-1] = signs * proof.r[index]
    block.v[:] = 0.0
    block.low[:-1] = np.minimum(to_zero, to_cap)
    block.high[:-1] = np.maximum(to_zero, to_cap)
    block.solve(CORRECTION_ACCURACY * block.violation(), clock)

    step = block.v[:-1]
    gamma[:, index] = precise.add(gamma[:, index], signs * step / form.kappa)
    gamma[:, index[step == to_zero]] = 0.0
    capped = index[(step == to_cap) & form.has_slack]
    gamma[:, capped] = precise.widen(form.caps[capped])
    return gamma
