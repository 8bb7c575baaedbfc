"""The propositions in rationals: each side is solved on its own, and they are equal or not."""

import math
from dataclasses import dataclass, replace
from typing import Any

import flint
import numpy as np

from qpforms.core import inputs
from qpforms.core.task import TABLE, Data, Task
from qpforms.engine import Settings
from qpforms.exact import numbers, solver
from qpforms.exact.form import Infeasible, Optimum
from qpforms.exact.solver import Solved
from qpforms.exact.space import Space
from qpforms.rationals import spell
from qpforms.solution import DEGENERATE, Solution
from qpforms.verdicts import NOT_SEPARABLE, UNDEFINED_C, Check, Report, Verdict


@dataclass(frozen=True, eq=False)
class Prover:
    """The data and the solver that both sides of a check share. C and ν are as the caller's."""

    data: Data
    settings: Settings
    space: Space

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "Prover":
        return cls(data, settings, Space(data))

    def proposition_1(self, nu: Any, C: Any = None) -> Check:
        name, nu = "Proposition 1", numbers.rational(nu)
        first = self._solve("one_class_nu", nu)
        if nu == 0:
            return Check(name, Verdict.NOT_APPLICABLE, UNDEFINED_C, self._solutions(first))
        if not np.count_nonzero(_optimum(first).margins):
            reason = f"At ν {_equals(nu)} ≤ ν₀, (1) has {DEGENERATE}."
            return Check(name, Verdict.NOT_APPLICABLE, reason, self._solutions(first))
        optimum = _optimum(first)
        t, kappa = optimum.t, optimum.form.kappa
        if C is not None:
            (low, high), t = optimum.interval, -kappa / numbers.rational(C)
            t = min(t if low is None else max(t, low), high)
        C = kappa / -t if C is None else numbers.rational(C)
        claim = f"w/ρ of (1) and w of (2) at C {_equals(C)}"
        return self._compare(name, claim, first, self._solve("one_class_c", C), -t)

    def proposition_2(self, C: Any) -> Check:
        C = numbers.rational(C)
        paired, no_offset = self._solve("paired", C), self._solve("paired_no_offset", C)
        optimum = _optimum(paired)
        b = optimum.interval[1]
        if b and (candidate := paired.outcome.candidate):
            x = np.append(candidate.x[:-1], numbers.rounded(b))
            candidate = replace(candidate, x=x, xi=None, rounds_witness=False)
            paired = replace(paired, outcome=replace(paired.outcome, candidate=candidate))
            paired = replace(paired, exact=_at_offset(paired, b))

        claim = "w of (4) and w of (7), which is (4) with b = 0,"
        check = self._compare("Proposition 2", claim, paired, no_offset)
        if any(optimum.form.objective(optimum.w, t) != optimum.objective for t in (b, 0)):
            check = replace(check, verdict=Verdict.FAILS, reason="(w, 0) does not solve (4).")
        elif check:
            tried = f"(w, b {_equals(b)}) and (w, 0) both solve (4)"
            tried = tried if b else "A row lies on the margin, so b = 0 is the only optimal offset"
            check = replace(check, reason=f"{tried}; {check.reason}")
        f = self.space.scores(optimum.w)
        cases = np.select([f <= 1 - b, f < 1 + b, f == 1 + b], ["II", "IIIb", "IIIa"], "I")
        return replace(check, b=numbers.rounded(b), cases=cases)

    def proposition_3(self, C: Any, paired_C: Any = None) -> Check:
        C = numbers.rational(C)
        paired_C = C / 2 if paired_C is None else numbers.rational(paired_C)
        claim = f"w of (2) at C {_equals(C)} and w of (7) at C {_equals(paired_C)}"
        sides = self._solve("one_class_c", C), self._solve("paired_no_offset", paired_C)
        return self._compare("Proposition 3", claim, *sides)

    def propositions(self, nu: Any, C: Any) -> Report:
        return Report((self.proposition_1(nu), self.proposition_2(C), self.proposition_3(C)))

    def separable(self) -> Check:
        name, one_class = "Separable case", self._solve("one_class_nu", flint.fmpq(0))
        task = Task(TABLE["hard_margin"], self.data.paired())
        paired = solver.run(task, self.settings, self.space, None)
        if isinstance(paired.answer, Infeasible):
            solutions = self._solutions(one_class, paired)
            return Check(name, Verdict.NOT_APPLICABLE, NOT_SEPARABLE, solutions)
        claim = "w/ρ of (1) at ν = 0 and w of the paired hard margin"
        check = self._compare(name, claim, one_class, paired, -_optimum(one_class).t)
        if _optimum(paired).t != 0:
            return replace(check, verdict=Verdict.FAILS, reason="The hard margin's b is not 0.")
        return check

    def _solve(self, program: str, value: Any) -> Solved:
        read = inputs.read_nu if program == "one_class_nu" else inputs.read_cost
        task = Task(TABLE[program], self.data, read(numbers.rounded(value)))
        return solver.run(task, self.settings, self.space, value)

    def _solutions(self, *sides: Solved) -> tuple[Solution, ...]:
        return tuple(side.solution(self.settings.tol) for side in sides)

    def _compare(
        self, name: str, claim: str, first: Solved, second: Solved, rho: Any = None
    ) -> Check:
        """Compare the first side's w, divided by ρ if it is (1), with the second side's."""
        one, other, divisor = _optimum(first), _optimum(second), rho or 1
        difference = one.w / divisor - other.w
        square = numbers.total(difference * self.space.scores(difference))
        distance = max(float(flint.arb(square).sqrt()), math.ulp(0.0)) if square else 0.0
        verdict = Verdict.FAILS if square else Verdict.HOLDS
        finding = f"differ by {distance:.3g}" if square else "are equal"
        reason = f"{claim} {finding}, in exact arithmetic."
        crossed = (
            one.form.objective(other.w * divisor, -(rho or 0)),
            other.form.objective(one.w / divisor, 0),
        )
        objectives = tuple(
            (numbers.rounded(side.objective), numbers.rounded(value))
            for side, value in zip((one, other), crossed, strict=True)
        )
        solutions, rho = self._solutions(first, second), rho and numbers.rounded(rho)
        return Check(name, verdict, reason, solutions, distance, 0.0, objectives, rho)


def _optimum(side: Solved) -> Optimum:
    assert isinstance(side.answer, Optimum)
    return side.answer


def _at_offset(side: Solved, b: Any) -> Any:
    """The exact solution of (4), moved to another optimal b."""
    assert side.exact is not None
    optimum = _optimum(side)
    r = optimum.r - optimum.form.a * (b - optimum.t)
    xi = side.outcome.task.expand(np.where(r > 0, r, 0))
    return replace(side.exact, b=numbers.fraction(b), xi=numbers.fractions(xi))


def _equals(value: Any) -> str:
    return f"= {spell(numbers.fraction(value))}".replace("= ≈", "≈ ")
