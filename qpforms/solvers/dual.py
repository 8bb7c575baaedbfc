"""The SMO solver from start to proof, for kernel and linear programs alike."""

from dataclasses import replace

import numpy as np

from qpforms.core.arrays import Array
from qpforms.core.certificate import Dual, Overlap, Proof, prove, repair
from qpforms.core.form import Form, Point
from qpforms.core.rows import MatrixRows
from qpforms.errors import InputError
from qpforms.solvers import active_set, decomposition
from qpforms.solvers.clock import Clock
from qpforms.solvers.decomposition import DualState
from qpforms.solvers.steps import Steps, record_steps

MAX_RECORDED_ROWS = 2000


def solve(
    form: Form, clock: Clock, tol: float, warm: Point | None, record: bool
) -> tuple[Proof | Overlap, Steps | None]:
    """Solve to a relative gap of tol or, if that is 0, to the exact active set."""
    if record and form.n > MAX_RECORDED_ROWS:
        raise InputError(f"record takes at most {MAX_RECORDED_ROWS:,} rows, not {form.n:,}.")
    if form.q and not form.has_slack:
        from qpforms.solvers import farkas  # slow to import, and seldom needed

        if (weights := farkas.overlap(form, clock)) is not None:
            return Overlap(weights), None

    centred, centre = _centred(form.capped())
    start = decomposition.start(centred) if warm is None else repair(centred, warm.gamma[0])
    state = DualState(centred, start)
    steps = record_steps(state, tol or 1e-9, clock) if record else None
    if form.rows.explicit:
        # Inner products square the conditioning, so explicit rows finish the job.
        decomposition.solve(state, clock, 1e-9)
        found = state.estimate()
        found.x[-1] -= centre @ found.x[:-1]
        return active_set.solve(form, Point.of(found.x, found.gamma), clock)[0], steps
    decomposition.solve(state, clock, tol)
    found = state.estimate()
    point = Point.of(found.x, found.gamma)
    return prove(form, point.x, Dual.of(form, point.gamma)), steps


def _centred(form: Form) -> tuple[Form, Array]:
    rows = form.rows
    movable = form.q and form.offset_absorbs_shifts
    if movable and isinstance(rows, MatrixRows) and isinstance(rows.X, np.ndarray):
        return replace(form, rows=MatrixRows(rows.X - rows.extent.centre)), rows.extent.centre
    return form, np.zeros(rows.d)
