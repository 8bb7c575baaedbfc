"""Solve a task's literal Problem with a named cvxpy solver, rescaled where that helps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from qpforms import engine
from qpforms.backends import attempts, calls
from qpforms.backends.compiled import Compiled
from qpforms.certificate.proof import Overlap
from qpforms.data.data import Data
from qpforms.data.inputs import LARGEST, SMALLEST
from qpforms.data.rows import MatrixRows
from qpforms.engine import Settings
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, Matrix, centre_of
from qpforms.numerics.clock import Clock
from qpforms.programs import literal
from qpforms.programs.statement import Statement
from qpforms.programs.values import Values, in_feature_space
from qpforms.results.candidate import Candidate
from qpforms.results.outcome import Outcome, Run


def run(task: Task, settings: Settings) -> Outcome:
    """Try the program in one set of units after another, and keep the solver's best answer."""
    calls.require_installed(settings.solver)
    plain = _on_coordinates(task)
    with settings.clock() as clock:
        own = engine.run(task, Settings(time_limit=settings.time_limit, progress=False))
        best = None
        best_gap = np.inf
        is_limited = False
        for found, was_stopped in _candidates(plain, settings, clock):
            if isinstance(own.witness, Overlap):  # the solver still runs once, to vet its options
                break
            candidate = in_feature_space(task, found)
            gap = replace(own, candidate=candidate).solution(settings.tol).gap
            assert gap is not None
            if gap < best_gap or best is None:
                best = candidate
                best_gap = gap
                is_limited = was_stopped
            if gap <= settings.tol or clock.expired:
                break
    ran = Run(settings.solver, clock.iterations, clock.seconds, is_limited or clock.expired)
    return replace(own, candidate=best, run=ran)


def _on_coordinates(task: Task) -> Task:
    """The linear task that the solver sees. With a kernel its rows are a factor of K."""
    data = task.data
    signs = None if data.signs is None else data.signs[data.kept]
    return replace(task, data=_plain(data.coordinates, data.weights[data.kept], signs))


def _plain(X: Matrix, weights: Array, signs: Array | None) -> Data:
    rows = MatrixRows(X)
    return Data(rows, weights, signs, embedded=rows)


@dataclass(frozen=True, eq=False)
class Units:
    """The same program on rows (x − centre)/length, with its objective times `boost`."""

    centre: Array
    length: float = 1.0
    boost: float = 1.0

    @classmethod
    def natural(cls, task: Task) -> "Units":
        form = task.form
        X = task.data.coordinates
        centre = np.zeros(form.d)
        size = form.rows.extent.magnitude.max()
        if form.is_shift_invariant and isinstance(X, np.ndarray):
            centre = centre_of(X)
            size = form.rows.extent.span.max()
        length = float(2.0 ** np.round(np.log2(size))) if size else 1.0
        if task.program.parameter == "C" and not SMALLEST**2 < task.value * length**2 < LARGEST**2:
            length = 1.0  # no factory would take the scaled C
        if form.is_homogeneous:
            return cls(centre, length)
        # Solvers' absolute tolerances assume costs that are not far below 1.
        cost = form.kappa * length**2 * float(form.caps.max())
        return cls(centre, length, max(1.0, 1 / cost))

    def statement(self, task: Task) -> Statement:
        data = task.data
        X = data.coordinates - self.centre if self.centre.any() else data.coordinates
        scaled: Any = X / self.length
        value = task.value if task.form.is_homogeneous else task.value * self.length**2
        return Statement(task.program, _plain(scaled, data.weights, data.signs), value)

    def restore(self, task: Task, found: Candidate) -> Candidate:
        """A candidate in these units, in the caller's."""
        form = task.form
        score = self.length**2 if form.is_homogeneous else 1.0  # such scores grow with the rows
        multiplier = score / (self.length**2 * self.boost)
        w = found.x[0, : form.d] * (score / self.length)
        t = found.x[0, form.d :] * score - self.centre @ w
        alpha = None if found.alpha is None else found.alpha * multiplier
        xi = None if found.xi is None else found.xi * score
        beta = None if found.beta is None else found.beta * multiplier
        return Candidate(precise.widen(form.point(w, t)), alpha, xi, beta)


def _candidates(
    task: Task, settings: Settings, clock: Clock
) -> Iterator[tuple[Candidate | None, bool]]:
    """The solver's answers, in the caller's units, and whether a limit stopped each."""
    for units in (Units.natural(task), Units(np.zeros(task.form.d))):
        written = literal.written(units.statement(task))
        compiled = Compiled(cp.Problem(units.boost * written.objective, written.constraints))
        for answer in attempts.answers(compiled.qp, settings, clock):
            compiled.store(answer.x, answer.z)
            found = Values.held_by(written).candidate(task.program)
            yield found and units.restore(task, found), answer.limited
