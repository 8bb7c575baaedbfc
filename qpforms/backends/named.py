"""Solve a task's literal Problem with a named cvxpy solver, rescaled where that helps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from qpforms import engine
from qpforms.backends import calls
from qpforms.backends.calls import RawAnswer
from qpforms.backends.compiled import Compiled
from qpforms.certificate.proof import Overlap
from qpforms.data.data import Data
from qpforms.data.inputs import LARGEST, SMALLEST
from qpforms.data.rows import MatrixRows
from qpforms.engine import Settings
from qpforms.form import offsets
from qpforms.form.task import Task
from qpforms.general import search
from qpforms.general.reduction import Reduction
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, centre_of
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
        for found, was_stopped, is_refined in _candidates(plain, settings, clock):
            if isinstance(own.witness, Overlap):  # the solver still runs once, to vet its options
                break
            candidate = in_feature_space(task, found)
            if candidate and is_refined:  # nearest floats may fall short, which a large C punishes
                candidate = Candidate.rounding(task, own.proof_of(candidate))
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
    signs, targets = (None if y is None else y[data.kept] for y in (data.signs, data.targets))
    plain = Data(MatrixRows(data.coordinates), data.weights[data.kept], signs, targets=targets)
    return replace(task, data=replace(plain, embedded=plain.points))


@dataclass(frozen=True, eq=False)
class Units:
    """The same program on rows (x − centre)/length, with scores (f − level)/score.

    Its objective is multiplied by `boost` besides.
    """

    centre: Array
    length: float = 1.0
    level: float = 0.0
    score: float = 1.0
    boost: float = 1.0

    @classmethod
    def natural(cls, task: Task) -> "Units":
        form, data, X = task.form, task.data, task.data.coordinates
        centre = np.zeros(form.d)
        size = form.rows.extent.magnitude.max()
        is_ball = task.program.margin == "half squares"
        if (form.is_shift_invariant or is_ball) and isinstance(X, np.ndarray):
            centre = centre_of(X)
            size = form.rows.extent.span.max()
        length = _power_of_two(size)
        if task.program.parameter == "nu":  # such scores grow with the rows
            return cls(centre, length, score=length**2)
        level = 0.0 if data.targets is None else float(np.median(data.targets))
        score = _power_of_two(form.unit)
        if not SMALLEST**2 < form.kappa * length**2 / score < LARGEST**2:
            length = score = 1.0  # no factory would take the scaled C
        # Solvers' absolute tolerances assume costs that are not far below 1.
        cost = form.kappa * length**2 / score * float(form.caps.max())
        return cls(centre, length, level, score, max(1.0, 1 / cost))

    def statement(self, task: Task) -> Statement:
        data = task.data
        X: Any = data.coordinates - self.centre if self.centre.any() else data.coordinates
        rows = MatrixRows(X / self.length)
        targets = None if data.targets is None else (data.targets - self.level) / self.score
        factors = {"C": self.length**2 / self.score, "epsilon": 1 / self.score, "nu": 1.0}
        values = {name: value * factors[name] for name, value in task.parameters.items()}
        scaled = replace(data, points=rows, embedded=rows, targets=targets)
        return Statement(task.program, scaled, values)

    def restore(self, task: Task, found: Candidate) -> Candidate:
        """A candidate in these units, in the caller's."""
        form = task.form
        multiplier = self.score / (self.length**2 * self.boost)
        w = found.x[0, : form.d] * (self.score / self.length)
        shown = offsets.shown(found.x[:, form.d :]) * self.score
        shown[0] += self.level - self.centre @ w
        if task.program.margin == "half squares":  # w is a point, and moves with the rows
            w = w + self.centre
            shown[0] -= self.centre @ self.centre / 2
        alpha = None if found.alpha is None else found.alpha * multiplier
        xi = None if found.xi is None else found.xi * self.score
        beta = None if found.beta is None else found.beta * multiplier
        return Candidate(np.hstack([precise.widen(w), offsets.from_shown(shown)]), alpha, xi, beta)


def _power_of_two(size: float) -> float:
    return float(2.0 ** np.round(np.log2(size))) if size else 1.0


def _candidates(
    task: Task, settings: Settings, clock: Clock
) -> Iterator[tuple[Candidate | None, bool, bool]]:
    """The solver's answers, in the caller's units, and whether each was cut short or refined."""
    for units in (Units.natural(task), Units(np.zeros(task.form.d))):
        written = literal.written(units.statement(task))
        compiled = Compiled(cp.Problem(units.boost * written.objective, written.constraints))
        for is_refined, (x, z, is_limited) in enumerate(_answers(compiled, settings, clock)):
            compiled.store(x, z)
            found = Values.held_by(written).candidate(task.program)
            yield found and units.restore(task, found), is_limited, bool(is_refined)


def _answers(compiled: Compiled, settings: Settings, clock: Clock) -> Iterator[RawAnswer]:
    """As the solver left it, and then refined."""
    if (answer := calls.solve(compiled.qp, settings, clock)) is None:
        return
    yield answer
    if not calls.is_shown_as_it_is(answer, settings):
        reduction = Reduction.of(compiled.qp, compiled.may_be_slack)
        with search.quietly():
            found = search.from_estimate(reduction, answer.x, answer.z, clock)
        if found.pair is not None and found.doubt < np.inf:
            x, z, _ = reduction.restored(found.pair.x, found.pair.alpha[0])
            yield RawAnswer(x, z, False)
