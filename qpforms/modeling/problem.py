"""The cvxpy Problem that factories return, and the passage of values in and out of it."""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.error import DPPError
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution as CvxpySolution
from cvxpy.settings import INF_OR_UNB

from qpforms import engine, text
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

    def mark_rows(self, per_row: cp.Variable | cp.Constraint | None) -> None:
        """Note which of the caller's rows a variable or constraint covers, for edited programs."""
        if per_row is not None and not isinstance(self.data.kept, slice):
            vars(per_row)["caller_rows"] = np.tile(
                self.data.weights > 0, per_row.size // len(self.s)
            )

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
Values = tuple[dict[str, Any], dict[str, Any]]  # of variables by name, and of duals by label

# What cvxpy keeps about the last solve, which needs no expressions.
_RESULTS = ("_status", "_value", "_solver_stats", "_compilation_time")
_CVXPY_STATE = frozenset(vars(cp.Problem(cp.Minimize(0))))
_SOLVE = inspect.signature(cp.Problem._solve)


class Problem(cp.Problem):
    """An ordinary cvxpy Problem that also knows which program it is.

    qpforms' own solvers need no expressions, and these cost a copy of X or a factor of K. So they
    are written when something first asks for them.
    """

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self._last: Solution | None = None
        self._restored: Values | None = None  # from a pickle, until they can be filled in
        self._lock = threading.RLock()
        vars(self).update(dict.fromkeys(_RESULTS))

    def __getattr__(self, name: str) -> Any:
        if name not in _CVXPY_STATE:
            raise AttributeError(f"'Problem' object has no attribute {name!r}", name=name, obj=self)
        with self._lock:
            if not self._is_written:
                self._adopt(self._written())
        return vars(self)[name]

    @property
    def _is_written(self) -> bool:
        return "_objective" in vars(self)

    def _written(self) -> cp.Problem:
        """The literal program, holding the values that are known."""
        from qpforms.modeling import programs  # noqa: F401

        statement = self.statement
        objective, constraints = WRITERS[statement.program.name](statement)
        written = cp.Problem(objective, [c.set_label(label) for label, c in constraints.items()])
        for per_row in (*written.constraints, written.var_dict.get("xi")):
            statement.mark_rows(per_row)
        if (values := self._values()) is not None:
            self._store(written, values, self._status, self._value)
        return written

    def _adopt(self, written: cp.Problem) -> None:
        # In one step, so that another thread sees all of it or none.
        vars(self).update({k: v for k, v in vars(written).items() if k not in _RESULTS})

    def parameters(self) -> list[cp.Parameter]:
        parameter = self.statement.parameter
        return [parameter] if isinstance(parameter, cp.Parameter) else []

    def copy(self, args: Any = None, id_objects: Any = None) -> cp.Problem:
        """A Problem with the same variables, as in cvxpy. With other `args` it is a plain one."""
        if args is not None:
            return cp.Problem(*args)
        twin = Problem(self.statement)
        twin._adopt(cp.Problem(self.objective, self.constraints))
        return twin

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
        call = _SOLVE.bind(self, *args, **kwargs)
        call.apply_defaults()
        given, options = call.arguments, call.arguments["kwargs"]
        chosen = given["solver"], options.pop("method", None), options.pop("solver_path", None)
        if any(chosen) or given["requires_grad"] or given["gp"] or given["nlp"]:
            return super().solve(*args, **kwargs)
        if given["enforce_dpp"] and self.parameters() and self.statement.program.parameter == "nu":
            raise DPPError("The problem is not DPP, as its objective divides by the Parameter nu.")

        verbose = options.pop("solver_verbose", False) or given["verbose"]
        own = {key: options.pop(key) for key in ("tol", "time_limit", "progress") if key in options}
        settings, task = engine.Settings(solver_options=options, **own), self.statement.task()
        solution = engine.solve(
            task, settings, self.warm_start(task) if given["warm_start"] else None
        )
        self.fill(solution)
        if verbose:
            print(solution)
        warn_unless_certified(solution)
        return self.value

    def fill(self, solution: Solution) -> None:
        """Set the variables' values, the dual values, the status and the value."""
        with self._lock:
            self._last = solution
            if self._is_written:
                values = _values_of(self.statement, solution)
                self._store(self, values, CVXPY_STATUS[solution.status], solution.objective)
            report(self, solution)

    def _values(self) -> Values | None:
        """What the variables and constraints hold, or will once they are written."""
        if self._is_written:
            primal = {name: variable.value for name, variable in self.var_dict.items()}
            return primal, {str(c.label): c.dual_value for c in self.constraints}
        return self._restored if self._last is None else _values_of(self.statement, self._last)

    def _store(self, target: cp.Problem, values: Values, status: str | None, value: Any) -> None:
        primal, dual = dict(values[0]), values[1]
        if not self.statement.data.rows.explicit:
            primal["w"] = self._coordinates(dual) if status not in INF_OR_UNB else None
        variables = {v.id: _copied(primal.get(name)) for name, v in target.var_dict.items()}
        duals = {c.id: _copied(dual.get(str(c.label))) for c in target.constraints}
        for variable in target.variables():
            variable.save_value(variables[variable.id])
        for constraint in target.constraints:
            constraint.dual_variables[0].save_value(duals[constraint.id])
        if status is not None:
            target._solution = CvxpySolution(status, value, variables, duals, {})

    def _coordinates(self, dual: dict[str, Any]) -> Array | None:
        """A kernel's w = Zᵀα, in the Problem's factor F."""
        statement = self.statement
        halves = [dual.get(label) for label in statement.program.margin_labels]
        if any(alpha is None for alpha in halves):
            return None
        signed = np.sum(halves, axis=0) * (statement.y if statement.program.labelled else 1.0)
        return signed @ statement.data.features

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

    def __repr__(self) -> str:
        return super().__repr__() if self.statement.data.kernel is None else self._summary()

    def __str__(self) -> str:
        return super().__str__() if self.statement.data.kernel is None else self._summary()

    def _summary(self) -> str:
        """The program without its expressions, which with a kernel hold n × n numbers."""
        program, data, parameter = (
            self.statement.program,
            self.statement.data,
            self.statement.parameter,
        )
        value = getattr(parameter, "value", parameter) if program.parameter else None
        return f"Problem({text.title(program, data.kernel, value)}, on {data.rows.n:,} rows)"

    def __reduce__(self) -> tuple[Any, ...]:
        # Expressions would repeat the data, and a solver's workspace cannot be pickled.
        with self._lock:
            state = {"_status": self._status, "_value": self._value, "_restored": self._values()}
        statement = replace(self.statement, data=replace(self.statement.data.fresh()))
        return _restored, (statement,), state


WRITERS: dict[str, Callable[[Statement], Written]] = {}


def report(problem: cp.Problem, solution: Solution) -> None:
    """Set what cvxpy tells of a Problem's last solve."""
    problem._status, problem._value = CVXPY_STATUS[solution.status], solution.objective
    problem._compilation_time = 0.0
    problem._solver_stats = SolverStats(
        solution.solver.upper(), solve_time=solution.seconds, num_iters=solution.iterations
    )


def _values_of(statement: Statement, solution: Solution) -> Values:
    """A Solution's values on the Problem's rows, which are those of positive weight."""
    data = statement.data

    def on_kept(values: Array) -> Array:
        return values.reshape(-1, data.points.n)[:, data.kept].ravel()

    if solution.infeasibility is not None:
        return {}, {"margin": on_kept(solution.infeasibility)}
    primal = dict(solution.primal)
    if solution.xi is not None:
        primal["xi"] = on_kept(solution.xi)
    if data.kernel is not None and data.rows.explicit and solution.classifier is not None:
        primal["w"] = solution.classifier.w
    return primal, {label: on_kept(values) for label, values in solution.dual.items()}


def _copied(value: Any) -> Array | None:
    return None if value is None else np.array(value)


def _restored(statement: Statement) -> Problem:
    # cvxpy tells its objects apart by a count, which another process has to carry on from.
    if isinstance(statement.parameter, cp.Parameter):
        ID_COUNTER.count = max(ID_COUNTER.count, statement.parameter.id + 1)
    return Problem(statement)


def _joined(parts: list[Any]) -> Array | None:
    if any(part is None for part in parts):
        return None
    joined = np.concatenate([np.ravel(part) for part in parts]).astype(np.float64)
    return joined if (np.abs(joined) < 1e140).all() else None
