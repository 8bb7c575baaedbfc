"""Send a task to the solver that was asked for."""

from qpforms import engine
from qpforms.core.task import Task
from qpforms.outcome import Outcome


def run(task: Task, settings: engine.Settings) -> Outcome:
    if settings.solver in engine.OWN_SOLVERS:
        return engine.run(task, settings)
    from qpforms.modeling import named  # only a named solver pays for importing cvxpy

    return named.run(task, settings)
