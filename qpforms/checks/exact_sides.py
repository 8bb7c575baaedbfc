"""Sides that are solved in rationals, and are equal or not."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from qpforms.checks.comparing import Exactly, Located
from qpforms.checks.sides import Objection, OffsetTrial, Rho, Side, Sides, proof_cases
from qpforms.checks.verdicts import Verdict
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.types import Number
from qpforms.engine import Settings
from qpforms.exact import solver
from qpforms.exact.rational_form import Optimum
from qpforms.exact.solver import Solved
from qpforms.exact.space import Space
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.numerics import rationals
from qpforms.results.exact_answer import spell


@dataclass(frozen=True, eq=False)
class InFractions(Sides):
    data: Data
    settings: Settings
    space: Space
    only_zero_offset = "so b = 0 is the only optimal offset"

    @property
    def total_weight(self) -> Fraction:
        return rationals.fraction(rationals.total(self.space.weights))

    def number(self, given: Number) -> Fraction:
        return rationals.fraction(rationals.of_number(given))

    def equals(self, value: Fraction) -> str:
        return f"= {spell(value)}".replace("= ≈", "≈ ")

    def solve(self, program: str, value: Fraction) -> "ExactSide":
        read = inputs.read_nu if TABLE[program].parameter == "nu" else inputs.read_cost
        task = Task(TABLE[program], self.data, read(rationals.rounded(value)))
        return self._side(task, {task.program.parameters[0]: rationals.of_number(value)})

    def solve_paired_hard_margin(self) -> "ExactSide":
        return self._side(Task(TABLE["hard_margin"], self.data.paired()), {})

    def _side(self, task: Task, values: dict[str, Any]) -> "ExactSide":
        return ExactSide(solver.run(task, self.settings, self.space, values), self.settings.tol)


class ExactSide(Side):
    def __init__(self, solved: Solved, tol: float) -> None:
        self.solved = solved
        self.tol = tol
        self.solution = solved.solution(tol)

    @property
    def has_zero_w(self) -> bool:
        return not np.count_nonzero(self._optimum.margins)

    def optimal_rho(self, wanted: Fraction | None) -> Rho | None:
        exact = self.solved.exact
        assert exact is not None and exact.offset_interval is not None
        low, high = exact.offset_interval
        return Rho(exact.rho if wanted is None else min(max(wanted, low), high))

    def at_largest_offset(self) -> OffsetTrial:
        optimum = self._optimum
        b = optimum.intervals[0][1]
        objection = None
        if any(optimum.form.objective(optimum.w, [t]) != optimum.objective for t in (b, 0)):
            objection = Objection(Verdict.FAILS, "(w, 0) does not solve (4).")
        cases = proof_cases(optimum.form.space.scores(optimum.w), b, 0)
        return OffsetTrial(
            self._at_offset(b) if b else self, rationals.fraction(b), cases, objection
        )

    def nonzero_offset(self) -> Objection | None:
        if self._optimum.t == [0]:
            return None
        return Objection(Verdict.FAILS, "The hard margin's b is not 0.")

    def optimal_w(self) -> Located:
        return Exactly(self._optimum.w, self._optimum.form.space.scores)

    def objective_at(self, other: Side, factor: Fraction, t: Fraction) -> float:
        assert isinstance(other, ExactSide)
        w = other._optimum.w * rationals.of_number(factor)
        return rationals.rounded(self._optimum.form.objective(w, [rationals.of_number(t)]))

    @property
    def _optimum(self) -> Optimum:
        assert isinstance(self.solved.answer, Optimum)
        return self.solved.answer

    def _at_offset(self, b: Any) -> "ExactSide":
        """The solution of (4), moved to another optimal b."""
        optimum = self._optimum
        outcome = self.solved.outcome
        exact = self.solved.exact
        if outcome.candidate is None or exact is None:
            return self
        x = outcome.candidate.x.copy()
        x[0, -1] = rationals.rounded(b)
        candidate = replace(outcome.candidate, x=x, xi=None, rounds_witness=False)
        r = optimum.r - optimum.form.a * (b - optimum.t[0])
        xi = rationals.fractions(outcome.task.expand(np.where(r > 0, r, 0)))
        moved = replace(exact, b=rationals.fraction(b), xi=xi)
        return ExactSide(Solved(replace(outcome, candidate=candidate), optimum, moved), self.tol)
