"""Send a task to the solver that was asked for."""

from dataclasses import replace

from qpforms import engine
from qpforms.core.data import Data
from qpforms.core.task import Task
from qpforms.outcome import Outcome
from qpforms.solution import Solution


def solve(task: Task, settings: engine.Settings, warm: Solution | None = None) -> Solution:
    if settings.solver in engine.OWN_SOLVERS:
        return engine.solve(task, settings, warm)
    return run(task, settings).solution(settings.tol)


def run(task: Task, settings: engine.Settings) -> Outcome:
    if settings.solver in engine.OWN_SOLVERS:
        return engine.run(task, settings)
    from qpforms.modeling import named  # only a named solver pays for importing cvxpy

    data = task.data
    if data.rows.explicit:
        return named.run(task, settings)
    # The solver sees a factor of the Gram matrix, and its answer is judged on the kernel itself.
    signs = None if data.signs is None else data.signs[data.kept]
    factor = Data.read(data.features, signs, data.weights[data.kept], labelled=signs is not None)
    found = named.run(replace(task, data=factor), settings)
    own = engine.run(task, engine.Settings(time_limit=settings.time_limit, progress=False))
    candidate = found.candidate and found.candidate.lifted(task)
    return replace(found, task=task, candidate=candidate, witness=own.witness)
