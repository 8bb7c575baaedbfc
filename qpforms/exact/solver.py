"""Solve a task in floats, then make the answer exact and verify it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpforms import dispatch, engine
from qpforms.core.arrays import Array
from qpforms.core.certificate import Dual, Overlap, Proof, prove, room
from qpforms.core.task import Task
from qpforms.errors import QPFormsError
from qpforms.exact import numbers, pivoting
from qpforms.exact.form import Infeasible, Optimum, RationalForm
from qpforms.exact.numbers import Rationals
from qpforms.exact.space import Space
from qpforms.outcome import Candidate, Outcome
from qpforms.rationals import Exact, Fractions
from qpforms.solution import Solution, Status
from qpforms.solvers.clock import Clock
from qpforms.solvers.dual import primal


@dataclass(frozen=True, eq=False)
class Solved:
    """The float outcome, and the proven answer unless time ran out."""

    outcome: Outcome
    answer: Optimum | Infeasible | None
    exact: Exact | None

    def solution(self, tol: float) -> Solution:
        solution = replace(self.outcome.solution(tol), exact=self.exact)
        return replace(solution, status=Status.LIMIT) if self.exact is None else solution


def solve(task: Task, settings: engine.Settings, unrounded: Any) -> Solution:
    """Solve at the caller's own C or ν if it is given, and otherwise at the task's."""
    value = None
    if task.program.parameter:
        value = numbers.rational(task.value if unrounded is None else unrounded)
    return run(task, settings, Space(task.data), value).solution(settings.tol)


def run(task: Task, settings: engine.Settings, space: Space, value: Any) -> Solved:
    """Solve at the rational `value` of C or ν, which the task has rounded."""
    with settings.clock() as clock:
        form, outcome = RationalForm.of(task, space, value), dispatch.run(task, settings)
        answer, pivots = (None, 0) if clock.expired else _answer(form, outcome.witness, clock)
        if answer is None or clock.expired:
            return Solved(outcome, None, None)
        if not answer.is_proven():
            raise QPFormsError("The exact answer failed its own verification; please report this.")
        exact = replace(_in_fractions(task, answer), pivots=pivots)
        exact = replace(exact, parameter=None if value is None else numbers.fraction(value))
        outcome = replace(_reconciled(outcome, answer, settings), seconds=clock.seconds)
    return Solved(outcome, answer, exact)


def _answer(
    form: RationalForm, witness: Proof | Overlap, clock: Clock
) -> tuple[Optimum | Infeasible | None, int]:
    if isinstance(witness, Overlap):
        if found := pivoting.overlap_on(form, np.flatnonzero(witness.weights)):
            return found, 0
        return pivoting.solve(form, numbers.zeros(form.n), np.arange(form.n), clock)

    gamma = np.nan_to_num(witness.dual.gamma, posinf=0.0)
    freedom = np.minimum(gamma[0], room(witness.form, gamma))
    alpha = (numbers.rationals(gamma[0]) + numbers.rationals(gamma[1])) * form.kappa
    if form.caps is not None:
        capped = (room(witness.form, gamma) <= 0) | (alpha > form.caps)
        alpha[capped] = form.caps[capped]
    return pivoting.solve(form, alpha, np.lexsort((np.abs(witness.r), -freedom)), clock)


def _reconciled(
    outcome: Outcome, answer: Optimum | Infeasible, settings: engine.Settings
) -> Outcome:
    """The float outcome, or the exact one rounded if the floats were wrong or fell short."""
    if isinstance(answer, Infeasible):
        return replace(
            outcome, candidate=None, witness=Overlap(_pair(answer.weights)[0], is_exact=True)
        )
    form, found, tol = outcome.task.form, outcome.witness, settings.tol
    if isinstance(found, Proof) and found.relative_gap(tol) <= tol:
        return outcome
    dual = Dual.of(form, _pair(answer.alpha / answer.form.kappa))
    witness = prove(form, primal(form, dual, _pair(numbers.vector([answer.t]))[:, 0]), dual)
    if settings.solver not in engine.OWN_SOLVERS:
        return replace(outcome, witness=witness)
    candidate = Candidate.rounding(outcome.task, witness)
    return replace(outcome, candidate=candidate, witness=witness)


def _pair(values: Rationals) -> Array:
    high = [numbers.rounded(value) for value in values]
    return np.array([high, [numbers.rounded(rest) for rest in values - numbers.rationals(high)]])


def _in_fractions(task: Task, answer: Optimum | Infeasible) -> Exact:
    def on_callers_rows(values: Rationals) -> Fractions:
        return numbers.fractions(task.expand(values))

    if isinstance(answer, Infeasible):
        return Exact(infeasibility=on_callers_rows(answer.weights))
    form, program, found = answer.form, task.program, {}
    if form.space.linear:
        found["w"] = numbers.fractions(form.space.coordinates(answer.w))
    if form.caps is not None:
        found["xi"] = on_callers_rows(np.where(answer.r > 0, answer.r, 0))
    if program.offset:
        sign, ends = int(program.offset_sign), zip(answer.interval, (-np.inf, np.inf), strict=True)
        found[program.offset] = sign * numbers.fraction(answer.t)
        found["offset_interval"] = tuple(
            sorted(sign * (far if end is None else numbers.fraction(end)) for end, far in ends)
        )
    return Exact(
        objective=numbers.fraction(answer.objective),
        gap=numbers.fraction(answer.gap),
        alpha=on_callers_rows(answer.alpha),
        **found,
    )
