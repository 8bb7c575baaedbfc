"""Sides that are solved in floats, by any solver, and compared within their proven errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qpforms.backends import dispatch
from qpforms.blocks import outcome as in_blocks
from qpforms.blocks.survey import Survey
from qpforms.certificate.proof import Proof
from qpforms.checks.comparing import Approximately, Located, Unknown
from qpforms.checks.sides import Objection, OffsetTrial, Rho, Side, Sides, proof_cases
from qpforms.checks.verdicts import ACCURACY, Verdict
from qpforms.data import inputs, sources
from qpforms.data.data import Data
from qpforms.data.rows import SCORE_ACCURACY, Rows
from qpforms.data.types import Number
from qpforms.engine import Settings
from qpforms.form.programs import TABLE, Program
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble
from qpforms.results.outcome import Outcome
from qpforms.results.solution import Solution

# For the few roundings in mapping (1) to (2).
RHO_ROUNDING = 16 * EPS


@dataclass(frozen=True, eq=False)
class InMemory(Sides):
    data: Data
    settings: Settings
    only_zero_offset = "so only b = 0 was tested"

    @property
    def total_weight(self) -> float:
        return float(self.data.weights.sum())

    def number(self, given: Number) -> float:
        return inputs.read_scalar(given, "C")

    def equals(self, value: float) -> str:
        return f"= {value:.6g}"

    def solve(self, program: str, value: float) -> "FloatSide":
        return FloatSide.of(self.run(TABLE[program], value), self)

    def solve_paired_hard_margin(self) -> "FloatSide":
        return self.paired().solve("hard_margin", np.inf)

    def run(self, program: Program, value: float) -> Outcome:
        return dispatch.run(Task(program, self.data, value), self.settings)

    def paired(self) -> "InMemory":
        return replace(self, data=self.data.paired())

    def cases(self, job: Callable[[Rows], NDArray]) -> NDArray:
        return job(self.data.all_rows)


@dataclass(frozen=True, eq=False)
class InBlocks(InMemory):
    """`data` is a sample of the rows, with the extent of all."""

    survey: Survey

    @property
    def total_weight(self) -> float:
        return float(self.survey.total[0])

    def run(self, program: Program, value: float) -> Outcome:
        return in_blocks.run(self.survey, program, value, self.settings)

    def paired(self) -> InMemory:
        return replace(self, survey=self.survey.paired())

    def cases(self, job: Callable[[Rows], NDArray]) -> NDArray:
        return sources.map_rows(self.survey.source, job, "<U4")


@dataclass(frozen=True, eq=False)
class FloatSide(Side):
    outcome: Outcome
    solution: Solution
    sides: InMemory

    @classmethod
    def of(cls, outcome: Outcome, sides: InMemory) -> "FloatSide":
        return cls(outcome, outcome.solution(sides.settings.tol), sides)

    @property
    def has_zero_w(self) -> bool:
        return bool(self.solution.degenerate)

    def optimal_rho(self, wanted: float | None) -> Rho | None:
        witness = self._witness
        candidate = self.outcome.candidate
        form = witness.form
        t = witness.t.item()
        high, low = (-(t + shift.item()) for shift in witness.shifts)
        own = -candidate.x[0, -1] if candidate else np.nan
        rho = float(np.clip(own if wanted is None else wanted, low, high))
        w_norm = form.rows.norm(witness.w)
        if not (w_norm > witness.error and rho > 0):
            return None

        error = witness.uncertainty + 2 * SCORE_ACCURACY * abs(rho + t) + RHO_ROUNDING * rho
        if high - low > error:  # νn may be whole only to within rounding, which moves w a little
            inner = low + min(high - low, low) / 2
            flagged = form.caps * (witness.r + t + inner > 0)
            excess = form.kappa * abs(form.precise_moment(precise.widen(flagged))[0, -1])
            error += 2 * excess * rho * (form.rows.extent.radius / w_norm + 1)
        if wanted is None and candidate is not None:
            # Divided by ρ, a point with gap G has gap G/ρ² in (2), whatever the error in ρ.
            gap = witness.moved_to(self._point(self._w, -rho)).gap + witness.charge
            error = min(error, rho * ((2 * gap) ** 0.5 / (w_norm - witness.error) + RHO_ROUNDING))
        return Rho(rho, error) if rho > error else None

    def at_largest_offset(self) -> OffsetTrial | None:
        if (candidate := self.outcome.candidate) is None:
            return None
        witness, w = self._witness, self._w
        _, end = self.solution.offset_interval or (0.0, 0.0)
        score_error = self._w_error * self.sides.data.rows.extent.radius
        doubt = 2 * (score_error + witness.uncertainty)
        b = 0.0
        if end > doubt:
            b = end - score_error if score_error > 4 * EPS else end

        at_zero = replace(candidate, x=self._point(w, 0.0), xi=None, rounds_witness=False)
        zero_gap = self.outcome.proof_of(at_zero).relative_gap(self.sides.settings.tol)
        side = self
        if b:
            moved = replace(at_zero, x=self._point(w, b))
            side = FloatSide.of(replace(self.outcome, candidate=moved), self.sides)
        objection = None
        if not max(zero_gap, side.solution.gap or 0.0) <= ACCURACY:
            reason = "The solver's (w, b) and (w, 0) could not both be certified in (4)."
            objection = Objection(Verdict.INCONCLUSIVE, reason)
        cases = self.sides.cases(partial(_cases, w, b, doubt + 4 * EPS))
        return OffsetTrial(side, b, cases, objection)

    def nonzero_offset(self) -> Objection | None:
        if abs(self.solution.b or 0.0) <= ACCURACY:
            return None
        return Objection(Verdict.INCONCLUSIVE, "The solver's b is not 0.")

    def optimal_w(self) -> Located:
        if self.outcome.candidate is None:
            return Unknown("the solver returned no point")
        task = self.outcome.task
        rows = task.form.rows
        # So that w = 0 can be compared, its size is taken as at least what the data would give it.
        radius = rows.extent.radius
        reach = task.value * float(task.data.weights.sum()) * radius
        return Approximately(
            self._w, self._w_error, rows, min(1 / radius, reach) if radius else 1.0
        )

    def objective_at(self, other: Side, factor: float, t: float) -> float:
        assert isinstance(other, FloatSide)
        return self.outcome.objective_at(self._point(other._w * factor, t))

    @property
    def _witness(self) -> Proof:
        assert isinstance(self.outcome.witness, Proof)
        return self.outcome.witness

    @property
    def _w(self) -> Array:
        assert self.outcome.candidate is not None
        return self.outcome.candidate.x[0, : self.outcome.task.form.d]

    @property
    def _w_error(self) -> float:
        return np.inf if self.solution.w_error is None else self.solution.w_error

    def _point(self, w: Array, t: float) -> DoubleDouble:
        return precise.widen(self.outcome.task.form.point(w, t))


def _cases(w: Array, b: float, tolerance: float, rows: Rows) -> NDArray[np.str_]:
    return proof_cases(rows.scores(w), b, tolerance)
