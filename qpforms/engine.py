"""Solve a task with qpforms' own solvers. Nothing here or below needs cvxpy."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpforms.classifier import Classifier
from qpforms.core import inputs, threads
from qpforms.core.arrays import frozen
from qpforms.core.certificate import Proof
from qpforms.core.form import Point
from qpforms.core.rows import MatrixRows, without_empty_columns
from qpforms.core.task import Task
from qpforms.errors import InputError
from qpforms.outcome import Candidate, Outcome
from qpforms.solution import Solution
from qpforms.solvers import dual, native
from qpforms.solvers.clock import Clock
from qpforms.solvers.steps import Steps

OWN_SOLVERS = ("auto", "native", "smo")


@dataclass(frozen=True)
class Settings:
    """The validated options of a solve."""

    solver: str = "auto"
    tol: float = 1e-8
    time_limit: float | None = None
    progress: bool | None = None
    solver_options: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.solver, str):
            raise InputError(f"solver must be a name, such as 'auto', not {self.solver!r}.")
        vars(self).update(solver=self.solver.lower(), tol=inputs.read_positive(self.tol, "tol"))
        if self.time_limit is not None and inputs.read_scalar(self.time_limit, "time_limit") < 0:
            raise InputError(f"time_limit must not be negative, but is {self.time_limit}.")
        if not isinstance(self.solver_options, dict | None):
            raise InputError(f"solver_options must be a dict, not {self.solver_options!r}.")

    def clock(self) -> Clock:
        return Clock(self.time_limit, self.progress)


def run(task: Task, settings: Settings, warm: Solution | None = None) -> Outcome:
    """Solve a task, starting from an earlier solution on rows of the same shape if there is one."""
    form, options = task.form, dict(settings.solver_options or {})
    name = "smo" if settings.solver == "smo" or not form.rows.explicit else "native"
    record = bool(name == "smo" and options.pop("record", False))
    if options:
        raise InputError(
            f"solver_options {list(options)} are unknown to the {name} solver. 'record' is for "
            "solver='smo', and a cvxpy solver's options need that solver to be named."
        )
    start, steps, candidate = warm and _warm_start(task, warm), None, None
    with settings.clock() as clock, _serial(task):
        if name == "smo":
            loose = settings.tol if settings.tol > Settings.tol else 0.0
            witness, steps = dual.solve(form, clock, loose, start, record)
        else:
            witness = native.solve(form, clock, start)
    if isinstance(witness, Proof):
        candidate = Candidate.rounding(task, witness)
    steps = steps and _on_callers_rows(task, steps)
    return Outcome(
        task, candidate, witness, name, clock.iterations, clock.seconds, clock.expired, steps
    )


def solve(task: Task, settings: Settings, warm: Solution | None = None) -> Solution:
    """`run`, judged. If most columns are empty, as with hashed features, it works without them."""
    data = task.data
    points, extent = data.points, data.points.extent
    is_plain = data.kernel is None and points.low is None
    if not (points.is_sparse and is_plain) or points.d < max(points.X.size / 4, 1e4):
        with _serial(task):
            return run(task, settings, warm).solution(settings.tol)
    X, columns = without_empty_columns(points.X) if points.X.size else (points.X[:, :1], [0])
    rows = MatrixRows(X, replace(extent, low=extent.low[columns], high=extent.high[columns]))
    narrow = replace(task, data=replace(data, points=rows, all_rows=rows))
    with _serial(narrow):
        solution = run(narrow, settings, warm).solution(settings.tol)
    if solution.classifier is None:
        return replace(solution, data=data)
    w = np.zeros(points.d)
    w[columns] = solution.w
    classifier = Classifier.of(data, w, solution.classifier.offset)
    return replace(solution, data=data, classifier=classifier, _primal={**solution.primal, "w": w})


def _serial(task: Task) -> AbstractContextManager[Any]:
    """One BLAS thread, unless a kernel or many columns give it matrices that are worth sharing."""
    rows = task.data.rows
    wakes_blas = rows.n * rows.d > 2000
    return threads.alone(wakes_blas and rows.explicit and min(rows.n, rows.d) < 200)


def _warm_start(task: Task, warm: Solution) -> Point | None:
    form, classifier = task.form, warm.classifier
    if classifier is None or len(warm.alpha) != task.copies * task.data.all_rows.n:
        return None
    x, gamma = np.zeros(form.rows.d + 1), task.contract(warm.alpha) / form.kappa
    if len(classifier.w) == form.rows.d:
        x = np.append(classifier.w, classifier.offset * form.has_offset)
    if form.has_slack and form.q and warm.beta is not None:  # capped multipliers follow C
        gamma *= form.kappa / (warm.parameter or form.kappa)
    return Point.of(x, gamma)


def _on_callers_rows(task: Task, steps: Steps) -> Steps:
    rows = np.append(np.flatnonzero(task.expand(np.ones(task.form.n))), -1)
    alpha = np.array([task.expand(alpha) for alpha in steps.alpha])
    return Steps(*map(frozen, (rows[steps.pair], alpha, steps.objective, steps.gap)))
