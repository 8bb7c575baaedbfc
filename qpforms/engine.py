"""Solve a task with qpforms' own solvers. Nothing here or below needs cvxpy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpforms.certificate.proof import DEFAULT_TOL
from qpforms.data import inputs
from qpforms.errors import InputError
from qpforms.form import offsets
from qpforms.form.form import Point
from qpforms.form.programs import offset_signs
from qpforms.form.task import Task
from qpforms.numerics import threads
from qpforms.numerics.arrays import frozen
from qpforms.numerics.clock import Clock
from qpforms.results.candidate import Candidate
from qpforms.results.outcome import Outcome, Run
from qpforms.results.solution import Solution, Status
from qpforms.solvers import routes
from qpforms.solvers.dual.steps import Steps
from qpforms.solvers.routes import Request

OWN_SOLVERS = ("auto", "native", "smo")


@dataclass(frozen=True)
class Settings:
    """The options of a solve."""

    solver: str = "auto"
    tol: float = DEFAULT_TOL
    time_limit: float | None = None
    progress: bool | None = None
    solver_options: Mapping[str, Any] | None = None
    expects_few_support: bool = False  # a hint from a caller that has solved similar programs

    @classmethod
    def read(
        cls,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        time_limit: float | None = None,
        progress: bool | None = None,
        solver_options: Mapping[str, Any] | None = None,
    ) -> "Settings":
        """From a caller's arguments, validated."""
        if not isinstance(solver, str):
            raise InputError(f"solver must be a name, such as 'auto', not {solver!r}.")
        if (
            time_limit is not None
            and (time_limit := inputs.read_scalar(time_limit, "time_limit")) < 0
        ):
            raise InputError(f"time_limit must not be negative, but is {time_limit:g}.")
        if not isinstance(solver_options, Mapping | None):
            raise InputError(f"solver_options must be a dict, not {solver_options!r}.")
        tol = inputs.read_positive(tol, "tol")
        return cls(solver.lower(), tol, time_limit, progress, solver_options)

    def clock(self) -> Clock:
        return Clock(self.time_limit, self.progress)


def run(task: Task, settings: Settings, warm: Solution | None = None) -> Outcome:
    """Solve a task, starting from an earlier solution on rows of the same shape if there is one."""
    wants_smo = settings.solver == "smo"
    name = "smo" if wants_smo or not task.form.rows.explicit else "native"
    options = dict(settings.solver_options or {})
    record = name == "smo" and bool(options.pop("record", False))
    if options:
        raise InputError(
            f"solver_options {list(options)} are unknown to the {name} solver. 'record' is for "
            "solver='smo', and a cvxpy solver's options need that solver to be named."
        )
    enough_gap = settings.tol if settings.tol > DEFAULT_TOL else 0.0
    start = warm and _warm_start(task, warm)
    request = Request(start, wants_smo, enough_gap, record, settings.expects_few_support)
    with settings.clock() as clock, task.data.blas_limit():
        form = task.form.sparsified()
        # Sparse solvers give BLAS only vectors, and on a busy machine would wait for its threads.
        with threads.alone(form.rows.is_sparse):
            witness, route, steps = routes.solve(form, clock, request)
        ran = Run.of(name, clock, route, steps and _on_callers_rows(task, steps))
        return Outcome.of_witness(task, witness, ran)


def solve(task: Task, settings: Settings, warm: Solution | None = None) -> Solution:
    """The Solution, by way of a polynomial's monomials if its Gram matrix cannot certify one."""
    first = run(task, settings, warm).solution(settings.tol)
    if first.status != Status.INACCURATE or (data := task.data.written_out()) is None:
        return first
    if settings.time_limit is not None:
        settings = replace(settings, time_limit=max(settings.time_limit - first.seconds, 0.0))
    second = run(replace(task, data=data), settings).solution(settings.tol)
    is_worse = second.gap is not None and first.gap is not None and second.gap > first.gap
    return replace(first if is_worse else second, seconds=first.seconds + second.seconds)


def judge(
    task: Task, candidate: Candidate | None, ran: Run, tol: float, time_limit: float | None = None
) -> Solution:
    """The Solution at a point from elsewhere, with qpforms' own optimum as the witness."""
    own = run(task, Settings(tol=tol, time_limit=time_limit))
    ran = replace(ran, route=own.run.route, is_limited=ran.is_limited or own.run.is_limited)
    return replace(own, candidate=candidate, run=ran).solution(tol)


def _warm_start(task: Task, warm: Solution) -> Point | None:
    form, classifier, alpha = task.form, warm.classifier, warm.alpha
    if classifier is None or alpha is None:
        return None
    if len(alpha) != task.program.copies * len(task.data.weights):
        return None
    gamma = task.contract(alpha) / form.kappa
    if form.has_slack and warm.beta is not None and "C" in warm.parameters:
        gamma *= form.kappa / (warm.parameter or form.kappa)  # capped multipliers follow C
    x = np.zeros(form.d + form.groups)
    if len(classifier.w) == (task.data.points.d if task.data.kernel is None else form.d):
        shown = [warm.primal.get(name, 0.0) for name in task.program.offsets] or [0.0]
        t = offsets.from_shown(offset_signs(task.program) * shown)[0]
        x = form.point(task.data.solvers_w(classifier.w), t)
    return Point.of(x, gamma)


def _on_callers_rows(task: Task, steps: Steps) -> Steps:
    rows = np.append(np.flatnonzero(task.expand(np.ones(task.form.n))), -1)
    alpha = np.array([task.expand(alpha) for alpha in steps.alpha])
    return Steps(*map(frozen, (rows[steps.pair], alpha, steps.objective, steps.gap)))
