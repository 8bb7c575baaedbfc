"""Solve a task in floats, then make the answer exact and verify it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from qpforms import engine
from qpforms.backends import dispatch
from qpforms.certificate.multipliers import Dual, room
from qpforms.certificate.proof import Overlap, Proof, prove
from qpforms.data.types import Number
from qpforms.engine import Settings
from qpforms.errors import QPFormsError
from qpforms.exact import pivoting
from qpforms.exact.rational_form import Infeasible, Optimum, RationalForm
from qpforms.exact.space import Space
from qpforms.form.programs import offset_signs
from qpforms.form.task import Task
from qpforms.numerics import rationals
from qpforms.numerics.clock import Clock
from qpforms.numerics.rationals import Rationals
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


def solve(task: Task, settings: Settings, unrounded: Mapping[str, Number]) -> Solution:
    return at_given(task, settings, unrounded).solution(settings.tol)


def at_given(task: Task, settings: Settings, unrounded: Mapping[str, Number]) -> Solved:
    """Solve at the caller's own parameters where they are given, and otherwise at the task's."""
    given = task.parameters | dict(unrounded)
    values = {name: rationals.of_number(value) for name, value in given.items()}
    return run(task, settings, Space(task.data), values)


def run(task: Task, settings: Settings, space: Space, values: Mapping[str, Any]) -> Solved:
    """Solve at the rational `values` of the parameters, which the task has rounded."""
    with settings.clock() as clock:
        form = RationalForm.of(task, space, values)
        outcome = dispatch.run(task, settings)
        answer, pivots = (None, 0) if clock.expired else _answer(form, outcome.witness, clock)
        if answer is None or clock.expired:
            return Solved(outcome, None, None)
        if not answer.is_proven():
            raise QPFormsError("The exact answer failed its own verification; please report this.")
        given = {name: rationals.fraction(value) for name, value in values.items()}
        parameter = given.get(str(task.program.parameter))
        exact = replace(_in_fractions(task, answer), pivots=pivots, parameter=parameter)
        exact = replace(exact, epsilon=given.get("epsilon", exact.epsilon))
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
    t = rationals.double_double(rationals.vector(answer.t))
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
    signs = offset_signs(program).astype(int).tolist()
    t = list(map(rationals.fraction, answer.t))
    shown = t if len(t) == 1 else [(t[0] + t[1]) / 2, (t[0] - t[1]) / 2]
    offsets = {
        name: sign * each for name, sign, each in zip(program.offsets, signs, shown, strict=False)
    }
    interval = None
    if program.offsets:
        lows, highs = zip(*answer.intervals, strict=True)
        low, high = _mean(lows, -np.inf), _mean(highs, np.inf)
        interval = (low, high) if signs[0] > 0 else (-high, -low)
    return Exact(
        objective=rationals.fraction(answer.objective),
        gap=rationals.fraction(answer.gap),
        w=rationals.fractions(form.space.coordinates(answer.w)) if form.space.linear else None,
        b=offsets.get("b"),
        rho=offsets.get("rho"),
        epsilon=offsets.get("epsilon"),
        offset_interval=interval,
        xi=None if form.caps is None else on_callers_rows(np.where(answer.r > 0, answer.r, 0)),
        alpha=on_callers_rows(answer.alpha),
    )


def _mean(ends: Sequence[Any], if_open: float) -> Fraction | float:
    if any(end is None for end in ends):
        return if_open
    return rationals.fraction(sum(ends) / len(ends))
