"""The passage of values between Solutions and cvxpy's variables and constraints."""

from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution as CvxpySolution
from numpy.typing import ArrayLike

from qpforms.certificate import rounding
from qpforms.data.data import Data
from qpforms.form import offsets
from qpforms.form.programs import Program, offset_signs, sides
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array
from qpforms.programs.statement import Statement
from qpforms.results.candidate import Candidate
from qpforms.results.solution import Solution, Status

CVXPY_STATUS = {
    Status.OPTIMAL: cp.OPTIMAL,
    Status.INACCURATE: cp.OPTIMAL_INACCURATE,
    Status.LIMIT: cp.USER_LIMIT,
    Status.INFEASIBLE: cp.INFEASIBLE,
    Status.UNBOUNDED: cp.UNBOUNDED,
}
LARGEST_VALUE = 1e140  # whose square, summed, is still finite


class Values(NamedTuple):
    """On a literal Problem's rows, which are those of positive weight."""

    primal: dict[str, Any]  # by variable name
    dual: dict[str, Any]  # by constraint label

    @classmethod
    def held_by(cls, problem: cp.Problem) -> "Values":
        primal = {name: variable.value for name, variable in problem.var_dict.items()}
        return cls(primal, {str(each.label): each.dual_value for each in problem.constraints})

    @classmethod
    def of(cls, data: Data, solution: Solution) -> "Values":
        def on_kept(values: Array) -> Array:
            return values.reshape(-1, data.points.n)[:, data.kept].ravel()

        if isinstance(solution.infeasibility, np.ndarray):
            return cls({}, {"margin": on_kept(solution.infeasibility)})
        primal = dict(solution.primal)
        if solution.xi is not None:
            primal["xi"] = on_kept(solution.xi)
        if data.kernel is not None and data.rows.explicit and solution.classifier is not None:
            primal["w"] = solution.classifier.w
        return cls(primal, {label: on_kept(values) for label, values in solution.dual.items()})

    def store(
        self, statement: Statement, problem: cp.Problem, status: str | None, value: Any
    ) -> None:
        primal = self.primal
        if primal and not statement.data.rows.explicit:
            primal = primal | {"w": self._in_factor(statement)}
        variables = {each.id: _copied(primal.get(each.name())) for each in problem.variables()}
        duals = {each.id: _copied(self.dual.get(str(each.label))) for each in problem.constraints}
        for variable in problem.variables():
            variable.save_value(variables[variable.id])
        for constraint in problem.constraints:
            constraint.dual_variables[0].save_value(duals[constraint.id])
        if status is not None:
            problem._solution = CvxpySolution(status, value, variables, duals, {})

    def candidate(self, program: Program) -> Candidate | None:
        """In the literal Problem's own coordinates, or None if w or the offset is not finite."""
        w = _joined([self.primal["w"]])
        shown = _joined([self.primal[name] for name in program.offsets] or [0.0])
        if w is None or shown is None:
            return None
        x = np.hstack([precise.widen(w), offsets.from_shown(offset_signs(program) * shown)])
        xi, beta = _joined([self.primal.get("xi")]), _joined([self.dual.get("slack")])
        return Candidate(x, self._alpha(program), xi, beta)

    def _alpha(self, program: Program) -> Array | None:
        return _joined([self.dual.get(label) for label in program.margin_labels])

    def _in_factor(self, statement: Statement) -> Array | None:
        """A kernel's w = Zᵀα, in the Problem's factor F."""
        data = statement.data
        alpha = self._alpha(statement.program)
        if alpha is None or any(
            value is None for name, value in self.primal.items() if name != "w"
        ):
            return None
        sign, _ = sides(statement.program, data)
        return (sign * alpha).reshape(-1, data.rows.n).sum(axis=0) @ data.coordinates


def in_feature_space(task: Task, candidate: Candidate | None) -> Candidate | None:
    """A literal Problem's candidate. A factor of K is not the task's space, so there w is Zᵀα."""
    form = task.form
    if candidate is None or form.rows.explicit:
        return candidate
    if candidate.alpha is None:
        return None
    t = candidate.x[:, -form.groups :]
    w = rounding.spanned(form, candidate.alpha, t)[0, : form.d]
    return replace(candidate, x=np.hstack([precise.widen(w), t]))


def report(problem: cp.Problem, solution: Solution) -> None:
    """Set what cvxpy tells of a Problem's last solve."""
    problem._status = CVXPY_STATUS[solution.status]
    problem._value = solution.objective
    problem._compilation_time = 0.0
    problem._solver_stats = SolverStats(
        solution.solver.upper(), solve_time=solution.seconds, num_iters=solution.iterations
    )


def _copied(value: ArrayLike | None) -> Array | None:
    return None if value is None else np.array(value)


def _joined(parts: list[Any]) -> Array | None:
    if any(part is None for part in parts):
        return None
    joined = np.concatenate([np.ravel(part) for part in parts]).astype(np.float64)
    return joined if (np.abs(joined) < LARGEST_VALUE).all() else None
