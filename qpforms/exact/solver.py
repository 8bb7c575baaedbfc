"""Solve a task in floats, then make the answer exact and verify it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpforms import engine
from qpforms.backends import dispatch
from qpforms.certificate.multipliers import Dual, room
from qpforms.certificate.proof import Overlap, Proof, prove
from qpforms.data.types import Number
from qpforms.engine import Settings
from qpforms.errors import QPFormsError
from qpforms.exact import pivoting, rationals
from qpforms.exact.rational_form import Infeasible, Optimum, RationalForm
from qpforms.exact.rationals import Rationals
from qpforms.exact.space import Space
from qpforms.form.task import Task
from qpforms.numerics.clock import Clock
from qpforms.results.exact_answer import Exact, Fractions
from qpforms.results.outcome import Outcome
from qpforms.results.solution import Solution, Status


@dataclass(frozen=True, eq=False)
class Solved:
    """The float outcome, and the proven answer unless time ran out."""

    outcome: Outcome
    answer: Optimum | Infeasible | None
    exact: Exact | None

    def solution(self, tol: float) -> Solution:
        solution = self.outcome.solution(tol)
        if self.exact is None:
            return replace(solution, status=Status.LIMIT)
        return replace(solution, exact=self.exact)


def solve(task: Task, settings: Settings, unrounded: Number | None) -> Solution:
    """Solve at the caller's own C or ν if it is given, and otherwise at the task's."""
    value = None
    if task.program.parameter:
        value = rationals.of_number(task.value if unrounded is None else unrounded)
    return run(task, settings, Space(task.data), value).solution(settings.tol)


def run(task: Task, settings: Settings, space: Space, value: Any) -> Solved:
    """Solve at the rational `value` of C or ν, which the task has rounded."""
    with settings.clock() as clock:
        form = RationalForm.of(task, space, value)
        outcome = dispatch.run(task, settings)
        answer, pivots = (None, 0) if clock.expired else _answer(form, outcome.witness, clock)
        if answer is None or clock.expired:
            return Solved(outcome, None, None)
        if not answer.is_proven():
            raise QPFormsError("The exact answer failed its own verification; please report this.")
        parameter = None if value is None else rationals.fraction(value)
        exact = replace(_in_fractions(task, answer), pivots=pivots, parameter=parameter)
        outcome = _reconciled(outcome, answer, settings)
    return Solved(replace(outcome, run=replace(outcome.run, seconds=clock.seconds)), answer, exact)


def _answer(
    form: RationalForm, witness: Proof | Overlap, clock: Clock
) -> tuple[Optimum | Infeasible | None, int]:
    if isinstance(witness, Overlap):
        if found := pivoting.overlap_on(form, np.flatnonzero(witness.weights)):
            return found, 0
        return pivoting.solve(form, rationals.zeros(form.n), np.arange(form.n), clock)

    gamma = np.nan_to_num(witness.gamma, posinf=0.0)
    space = room(witness.form, gamma)
    alpha = (rationals.of_array(gamma[0]) + rationals.of_array(gamma[1])) * form.kappa
    if form.caps is not None:
        is_capped = (space <= 0) | (alpha > form.caps)
        alpha[is_capped] = form.caps[is_capped]
    freest_first = np.lexsort((np.abs(witness.r), -np.minimum(gamma[0], space)))
    return pivoting.solve(form, alpha, freest_first, clock)


def _reconciled(outcome: Outcome, answer: Optimum | Infeasible, settings: Settings) -> Outcome:
    """The float outcome, or the exact one rounded if the floats were wrong or fell short."""
    if isinstance(answer, Infeasible):
        weights = rationals.double_double(answer.weights)[0]
        return replace(outcome, candidate=None, witness=Overlap(weights))
    task, found, tol = outcome.task, outcome.witness, settings.tol
    if isinstance(found, Proof) and found.relative_gap(tol) <= tol:
        return outcome
    dual = Dual.of(task.form, rationals.double_double(answer.alpha / answer.form.kappa))
    t = rationals.double_double(rationals.vector([answer.t]))
    witness = prove(task.form, dual.primal(task.form, t), dual)
    if settings.solver not in engine.OWN_SOLVERS:
        return replace(outcome, witness=witness)
    return Outcome.of_witness(task, witness, outcome.run)


def _in_fractions(task: Task, answer: Optimum | Infeasible) -> Exact:
    def on_callers_rows(values: Rationals) -> Fractions:
        return rationals.fractions(task.expand(values))

    if isinstance(answer, Infeasible):
        return Exact(infeasibility=on_callers_rows(answer.weights))
    form, program = answer.form, task.program
    offset = interval = None
    if program.offset:
        sign = int(program.offset_sign)
        offset = sign * rationals.fraction(answer.t)
        low, high = answer.interval
        low = -np.inf if low is None else rationals.fraction(low)
        high = np.inf if high is None else rationals.fraction(high)
        interval = (low, high) if sign > 0 else (-high, -low)
    return Exact(
        objective=rationals.fraction(answer.objective),
        gap=rationals.fraction(answer.gap),
        w=rationals.fractions(form.space.coordinates(answer.w)) if form.space.linear else None,
        b=offset if program.offset == "b" else None,
        rho=offset if program.offset == "rho" else None,
        offset_interval=interval,
        xi=None if form.caps is None else on_callers_rows(np.where(answer.r > 0, answer.r, 0)),
        alpha=on_callers_rows(answer.alpha),
    )
