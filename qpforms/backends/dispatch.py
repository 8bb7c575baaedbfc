"""Send a task to the solver that was asked for."""

from qpforms import engine
from qpforms.engine import Settings
from qpforms.form.task import Task
from qpforms.results.outcome import Outcome
from qpforms.results.solution import Solution


def solve(task: Task, settings: Settings, warm: Solution | None = None) -> Solution:
    if settings.solver in engine.OWN_SOLVERS:
        return engine.solve(task, settings, warm)
    return run(task, settings).solution(settings.tol)


def run(task: Task, settings: Settings, warm: Solution | None = None) -> Outcome:
    if settings.solver in engine.OWN_SOLVERS:
        return engine.run(task, settings, warm)
    from qpforms.backends import named  # only a named solver pays for importing cvxpy

    return named.run(task, settings)
