"""The cvxpy Problem that factories return, and the passage of values in and out of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from cvxpy.reductions.solution import Solution as CvxpySolution

from qpforms import engine
from qpforms.core import inputs
from qpforms.core.arrays import Array
from qpforms.core.task import TABLE, Data, Program, Task
from qpforms.display import latex
from qpforms.errors import InputError
from qpforms.outcome import Candidate, warn_unless_certified
from qpforms.solution import Solution, Status

CVXPY_STATUS = {
    Status.OPTIMAL: cp.OPTIMAL,
    Status.INACCURATE: cp.OPTIMAL_INACCURATE,
    Status.LIMIT: cp.USER_LIMIT,
    Status.INFEASIBLE: cp.INFEASIBLE,
    Status.UNBOUNDED: cp.UNBOUNDED,
}


@dataclass(frozen=True, eq=False)
class Statement:
    """A factory's arguments, validated. `parameter` is C or ν: a number or a cvxpy Parameter."""

    program: Program
    data: Data
    parameter: Any
    unrounded: Any = None  # C or ν as the caller gave it, which may be a Fraction

    @classmethod
    def read(
        cls, name: str, X: Any, y: Any, parameter: Any, weights: Any, kernel: Any
    ) -> "Statement":
        program = TABLE[name]
        unrounded = parameter.copy() if isinstance(parameter, np.ndarray) else parameter
        if isinstance(parameter, cp.Parameter):
            if parameter.shape:
                raise InputError(f"{program.parameter} must be a scalar, not {parameter.shape}.")
            if parameter.value is not None:
                _value(program, parameter)
        else:
            parameter = _value(program, parameter)
        data = Data.read(X, y, weights, labelled=program.labelled, kernel=kernel)
        return cls(
            program, data, parameter, None if isinstance(unrounded, cp.Parameter) else unrounded
        )

    @property
    def X(self) -> cp.Expression:
        """The rows of positive weight."""
        return cp.Constant(self.data.features)

    @property
    def y(self) -> Array:
        assert self.data.signs is not None
        return self.data.signs[self.data.kept]

    @property
    def s(self) -> Array:
        """The positive weights."""
        return self.data.weights[self.data.kept]

    @property
    def has_slack(self) -> bool:
        return isinstance(self.parameter, cp.Parameter) or 0 < self.parameter < np.inf

    def task(self) -> Task:
        """The program at its Parameter's present value."""
        return Task(self.program, self.data.fresh(), _value(self.program, self.parameter))


def _value(program: Program, parameter: Any) -> float:
    if program.parameter is None:
        return np.inf
    if isinstance(parameter, cp.Parameter):
        if parameter.value is None:
            raise InputError(f"{program.parameter} is a Parameter with no value; set its .value.")
        parameter = np.asarray(parameter.value)
        if program.parameter == "nu" and parameter == 0:
            raise InputError("nu must be positive as a Parameter; pass the number 0 for the limit.")
    return inputs.read_nu(parameter) if program.parameter == "nu" else inputs.read_cost(parameter)


Written = tuple[Any, dict[str, Any]]  # an objective, and constraints by label
_CVXPY_STATE = frozenset(vars(cp.Problem(cp.Minimize(0))))


class Problem(cp.Problem):
    """An ordinary cvxpy Problem that also knows which program it is.

    qpforms' own solvers need no expressions, and these cost a copy of X or a factor of K. So they
    are written when something first asks for them.
    """

    def __init__(self, statement: Statement, write: Callable[[Statement], Written]) -> None:
        self.statement, self._write = statement, write
        self._last: Solution | None = None
        self._status = self._value = None

    def __getattr__(self, name: str) -> Any:
        if name not in _CVXPY_STATE or self._is_written:
            raise AttributeError(f"'Problem' object has no attribute {name!r}", name=name, obj=self)
        objective, constraints = self._write(self.statement)
        labelled = [constraint.set_label(label) for label, constraint in constraints.items()]
        results = self._status, self._value
        super().__init__(objective, labelled)
        self._status, self._value = results
        if self._last is not None:
            self.fill(self._last)
        return getattr(self, name)

    @property
    def _is_written(self) -> bool:
        return "_objective" in vars(self)

    def unseen_solution(self, tol: float) -> Solution | None:
        """The last Solution, if it is optimal at tol and nothing can have changed since."""
        last = None if self._is_written else self._last
        if last is None or isinstance(self.statement.parameter, cp.Parameter):
            return None
        return last if last.status == Status.OPTIMAL and (last.gap or 0.0) <= tol else None

    def warm_start(self, task: Task) -> Solution | None:
        """The last certified solution, if C or ν has changed since."""
        last = self._last
        if last is None or last.status != Status.OPTIMAL or last.parameter in (None, task.value):
            return None
        return last

    def solve(self, *args: Any, **kwargs: Any) -> Any:
        """Solve with proof, as `qpforms.solve` does. With a solver named, this is cvxpy's solve."""
        named = [*args[:1], *(kwargs.get(key) for key in ("solver", "method", "solver_path"))]
        if any(choice is not None for choice in named):
            return super().solve(*args, **kwargs)
        for ignored in ("solver", "verbose", "warm_start", "ignore_dpp", "canon_backend"):
            kwargs.pop(ignored, None)
        own = {key: kwargs.pop(key) for key in ("tol", "time_limit", "progress") if key in kwargs}
        settings, task = engine.Settings(solver_options=kwargs, **own), self.statement.task()
        solution = engine.solve(task, settings, self.warm_start(task))
        self.fill(solution)
        warn_unless_certified(solution)
        return self.value

    def fill(self, solution: Solution) -> None:
        """Set the variables' values, the dual values, the status and the value."""
        self._last, status = solution, CVXPY_STATUS[solution.status]
        if self._is_written:
            self._unpack(solution, status)
        self._status, self._value = status, solution.objective

    def _unpack(self, solution: Solution, status: str) -> None:
        value = np.inf if solution.parameter is None else solution.parameter
        task = Task(self.statement.program, self.statement.data, value)
        kept, primal = task.data.kept, dict(solution.primal)
        dual = {label: np.array(solution.dual[label][kept]) for label in self._margins(solution)}
        if solution.infeasibility is not None:
            dual["margin"] = np.array(solution.infeasibility[kept])
        if solution.xi is not None:
            primal["xi"], dual["slack"] = task.contract(solution.xi), task.contract(solution.beta)
        if task.data.kernel is not None and solution.infeasibility is None:
            primal["w"] = self._coordinates(task, solution)
        variables = self.var_dict
        values = {variables[name].id: np.array(value) for name, value in primal.items()}
        duals = {constraint.id: dual[str(constraint.label)] for constraint in self.constraints}
        self.unpack(CvxpySolution(status, solution.objective, values, duals, {}))

    def _coordinates(self, task: Task, solution: Solution) -> Array:
        """A kernel solution's w in the Problem's factor F."""
        if task.data.rows.explicit and solution.classifier is not None:
            return solution.classifier.w
        signed = task.form.sign * task.contract(solution.alpha)
        return signed.reshape(task.copies, -1).sum(axis=0) @ self.statement.data.features

    def _margins(self, solution: Solution) -> list[str]:
        return [label for label in self.statement.program.margin_labels if label in solution.dual]

    def candidate(self) -> Candidate | None:
        """The values that the Problem holds, or None if they are missing or not finite."""
        program = self.statement.program
        values = {name: variable.value for name, variable in self.var_dict.items()}
        duals = {str(constraint.label): constraint.dual_value for constraint in self.constraints}
        offset = values[program.offset] if program.offset else 0.0
        x = _joined([values["w"], offset])
        if x is None:
            return None
        x[-1] *= program.offset_sign
        alpha = _joined([duals[label] for label in program.margin_labels])
        return Candidate(x, alpha, _joined([values.get("xi")]), _joined([duals.get("slack")]))

    def _repr_latex_(self) -> str:
        return latex.problem(self.statement.program, self.statement.data, self.statement.parameter)

    def __reduce__(self) -> tuple[Any, ...]:
        # A solved cvxpy Problem holds its solver's workspace, which cannot be pickled.
        constraints = {constraint.label: constraint for constraint in self.constraints}
        results = {"_status": self._status, "_value": self._value}
        return _restored, (self.statement, self.objective, constraints), results


def _restored(statement: Statement, objective: Any, constraints: dict[str, Any]) -> Problem:
    # cvxpy tells its objects apart by a count, which another process has to carry on from.
    newest = max(constraint.id for constraint in constraints.values())
    ID_COUNTER.count = max(ID_COUNTER.count, newest + 1)
    return Problem(statement, lambda _: (objective, constraints))


def _joined(parts: list[Any]) -> Array | None:
    if any(part is None for part in parts):
        return None
    joined = np.concatenate([np.ravel(part) for part in parts]).astype(np.float64)
    return joined if (np.abs(joined) < 1e140).all() else None
