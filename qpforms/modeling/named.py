"""Solve a task's literal Problem with a named cvxpy solver, rescaled where that helps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from qpforms.core.arrays import Array
from qpforms.core.certificate import Overlap
from qpforms.core.inputs import LARGEST, SMALLEST
from qpforms.core.task import Task
from qpforms.engine import Settings
from qpforms.modeling import attempts, backends
from qpforms.modeling.compiled import Compiled
from qpforms.modeling.programs import PROGRAMS
from qpforms.outcome import Candidate, Outcome
from qpforms.solvers import native
from qpforms.solvers.clock import Clock


def run(task: Task, settings: Settings) -> Outcome:
    """Try the program in one set of units after another, and keep the solver's best answer."""
    backends.require_installed(settings.solver)
    with settings.clock() as clock:
        witness = native.solve(task.form, Clock(settings.time_limit))
        best, best_gap, limited = None, np.inf, False
        for candidate, stopped in _candidates(task, settings, clock):
            if isinstance(witness, Overlap):  # the solver still runs once, to vet its options
                break
            gap = Outcome(task, candidate, witness, settings.solver).solution(settings.tol).gap
            assert gap is not None
            if gap < best_gap or best is None:
                best, best_gap, limited = candidate, gap, stopped
            if gap <= settings.tol or clock.expired:
                break
    limited = limited or clock.expired
    return Outcome(task, best, witness, settings.solver, clock.iterations, clock.seconds, limited)


@dataclass(frozen=True, eq=False)
class Units:
    """The same program on rows (x − centre)/length, with its objective times `boost`."""

    centre: Array
    length: float
    boost: float

    @classmethod
    def natural(cls, task: Task) -> "Units":
        form, X = task.form, task.data.features
        extent, centre = form.rows.extent, np.zeros(form.rows.d)
        size = extent.magnitude.max()
        if task.program.labelled and isinstance(X, np.ndarray):
            centre, size = extent.centre, extent.span.max()
        length = float(2.0 ** np.round(np.log2(size))) if size else 1.0
        if task.program.parameter == "C" and not SMALLEST**2 < task.value * length**2 < LARGEST**2:
            length = 1.0  # no factory would take the scaled C
        # Solvers' absolute tolerances assume costs that are not far below 1.
        cost = form.kappa * length**2 * float(form.caps.max()) if form.q else np.inf
        return cls(centre, length, max(1.0, 1 / cost))

    def arguments(self, task: Task) -> dict[str, Any]:
        data, program = task.data, task.program
        X = data.features - self.centre if self.centre.any() else data.features
        arguments = {"X": X / self.length, "weights": data.weights[data.kept]}
        if program.labelled:
            arguments["y"] = task.form.sign
        if program.parameter:
            arguments[program.parameter] = task.value * self.length ** (2 * task.form.q)
        return arguments

    def restore(self, task: Task, found: Candidate) -> Candidate:
        """A candidate in these units, in the caller's."""
        score = 1.0 if task.form.q else self.length**2  # in (1), scores grow with the rows
        multiplier = score / (self.length**2 * self.boost)
        w = found.x[:-1] * (score / self.length)
        alpha, xi, beta = (
            None if values is None else values * factor
            for values, factor in (
                (found.alpha, multiplier),
                (found.xi, score),
                (found.beta, multiplier),
            )
        )
        return Candidate(np.append(w, found.x[-1] * score - self.centre @ w), alpha, xi, beta)


def _candidates(
    task: Task, settings: Settings, clock: Clock
) -> Iterator[tuple[Candidate | None, bool]]:
    """The solver's answers, in the caller's units, and whether a limit stopped each."""
    for units in (Units.natural(task), Units(np.zeros(task.form.rows.d), 1.0, 1.0)):
        literal = PROGRAMS[task.program.name](**units.arguments(task))
        compiled = Compiled(cp.Problem(units.boost * literal.objective, literal.constraints))
        for answer in attempts.answers(compiled.qp, settings, clock):
            compiled.store(answer.x, answer.z)
            found = literal.candidate()
            yield found and units.restore(task, found), answer.limited
