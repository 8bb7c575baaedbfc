"""The cvxpy Problem that factories return."""

import inspect
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
from cvxpy.error import DPPError
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from qpforms import engine
from qpforms.engine import Settings
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.programs import latex, literal
from qpforms.programs.statement import Statement
from qpforms.programs.values import Values, report
from qpforms.results import storage, text
from qpforms.results.solution import Solution, Status, warn_unless_certified
from qpforms.results.storage import State

# What cvxpy keeps about the last solve, which needs no expressions.
_RESULTS = ("_status", "_value", "_solver_stats", "_compilation_time")
_CVXPY_STATE = frozenset(vars(cp.Problem(cp.Minimize(0))))
_SOLVE = inspect.signature(cp.Problem._solve)
_OWN_OPTIONS = ("tol", "time_limit", "progress")


class _Leaves(NamedTuple):
    """The cvxpy objects that hold a Problem's values, and that a caller may refer to."""

    variables: dict[str, cp.Variable]  # by name
    duals: dict[str, cp.Variable]  # by constraint label

    def values(self) -> Values:
        return Values(*({name: leaf.value for name, leaf in each.items()} for each in self))


@public
class Problem(cp.Problem):
    """An ordinary cvxpy Problem that also knows which named program it is.

    Get one from a factory, such as `soft_margin`. qpforms' own solvers need no expressions, and
    these cost a copy of X or a factor of K, so they are written when something first asks for them.

    Attributes
    ----------
    statement
        Internal: the factory's arguments.
    """

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self._last: Solution | None = None
        self._loaded: Values | _Leaves | None = None  # from a file, until expressions can take them
        self._lock = threading.RLock()
        vars(self).update(dict.fromkeys(_RESULTS))

    def solve(self, *args: Any, **kwargs: Any) -> Any:
        """Solve with proof, as `qpforms.solve` does. With a solver named, this is cvxpy's solve.

        Parameters
        ----------
        *args, **kwargs
            Those of `cvxpy.Problem.solve`. Without a solver, also `tol`, `time_limit` and
            `progress`, as in `qpforms.solve`.

        Returns
        -------
        float
            The optimal value.
        """
        call = _SOLVE.bind(self, *args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        options = call.arguments["kwargs"]
        chosen = given["solver"], options.pop("method", None), options.pop("solver_path", None)
        if any(chosen) or given["requires_grad"] or given["gp"] or given["nlp"]:
            return super().solve(*args, **kwargs)
        if given["enforce_dpp"] and self.parameters() and not self.is_dpp():
            raise DPPError("The problem is not DPP: its Parameters do not enter it affinely.")

        is_verbose = options.pop("solver_verbose", False) or given["verbose"]
        own = {name: options.pop(name) for name in _OWN_OPTIONS if name in options}
        settings = Settings.read(solver_options=options, **own)
        task = self.statement.task()
        solution = engine.solve(
            task, settings, self._warm_start(task) if given["warm_start"] else None
        )
        self._fill(solution)
        if is_verbose:
            print(solution)
        warn_unless_certified(solution)
        return self.value

    def parameters(self) -> list[cp.Parameter]:
        """The cvxpy Parameters that were given to the factory.

        Returns
        -------
        list of cvxpy.Parameter
        """
        given = self.statement.parameters.values()
        return list({id(each): each for each in given if isinstance(each, cp.Parameter)}.values())

    def copy(self, args: Sequence[Any] | None = None, id_objects: object = None) -> cp.Problem:
        """A Problem with the same variables, as in cvxpy.

        Parameters
        ----------
        args : list, optional
            Another objective and constraints, which make it a plain cvxpy Problem.
        id_objects
            Unused; cvxpy passes it.

        Returns
        -------
        cvxpy.Problem
        """
        if args is not None:
            return cp.Problem(*args)
        twin = Problem(self.statement)
        twin._adopt(cp.Problem(self.objective, self.constraints))
        return twin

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
        leaves = self._loaded if isinstance(self._loaded, _Leaves) else _Leaves({}, {})
        written = literal.written(self.statement, leaves.variables)
        twin = Problem(self.statement)
        for constraint in written.constraints:  # for `factory_of`. The twin holds no expressions.
            vars(constraint)["factory"] = twin
        for constraint in written.constraints if leaves.duals else ():
            constraint.dual_variables[0] = leaves.duals[str(constraint.label)]
        if (values := self._pending_values()) is not None:
            values.store(self.statement, written, self._status, self._value)
        return written

    def _adopt(self, written: cp.Problem) -> None:
        # In one step, so that another thread sees all of it or none.
        vars(self).update({k: v for k, v in vars(written).items() if k not in _RESULTS})

    def _pending_values(self) -> Values | None:
        if self._last is not None:
            return Values.of(self.statement.data, self._last)
        return self._loaded.values() if isinstance(self._loaded, _Leaves) else self._loaded

    def _fill(self, solution: Solution) -> None:
        """Set the variables' values, the dual values, the status and the value."""
        with self._lock:
            self._last = solution
            report(self, solution)
            if self._is_written:
                values = Values.of(self.statement.data, solution)
                values.store(self.statement, self, self._status, self._value)
            elif isinstance(self._loaded, _Leaves):  # the caller may hold those
                self._adopt(self._written())

    def _unseen_solution(self, tol: float) -> Solution | None:
        """The last Solution, if it is optimal at tol and nothing can have changed since."""
        last = self._last
        if last is None or self._is_written or self.parameters():
            return None
        return last if last.status == Status.OPTIMAL and (last.gap or 0.0) <= tol else None

    def _warm_start(self, task: Task) -> Solution | None:
        """The last certified solution, if a parameter has changed since."""
        last = self._last
        if last is None or last.status != Status.OPTIMAL or last.parameters == task.parameters:
            return None
        return last

    def __repr__(self) -> str:
        return super().__repr__() if self.statement.data.kernel is None else self._summary()

    def __str__(self) -> str:
        return super().__str__() if self.statement.data.kernel is None else self._summary()

    def _summary(self) -> str:
        """The program without its expressions, which with a kernel hold n × n numbers."""
        statement = self.statement
        title = text.title(statement.program, statement.data.kernel, statement.values)
        return f"Problem({title}, on {statement.data.rows.n:,} rows)"

    def _repr_latex_(self) -> str:
        return latex.problem(self.statement)

    def __getstate__(self) -> State:
        # Expressions would repeat the data, and a solver's workspace cannot be pickled.
        statement = self.statement
        with self._lock:
            leaves = self._loaded if isinstance(self._loaded, _Leaves) else None
            if self._is_written:
                duals = {str(each.label): each.dual_variables[0] for each in self.constraints}
                leaves = _Leaves(dict(self.var_dict), duals)
            values = None if leaves else self._pending_values()
            return storage.stamped(
                program=statement.program.name,
                data=storage.pack_data(statement.data),
                parameters=dict(statement.parameters),
                unrounded=dict(statement.unrounded),
                leaves=leaves and tuple(leaves),
                values=values and tuple(values),
                status=self._status,
                value=self._value,
            )

    def __setstate__(self, state: State) -> None:
        storage.require_known(state)
        data = storage.unpack_data(state["data"])
        self.__init__(
            Statement(TABLE[state["program"]], data, state["parameters"], state["unrounded"])
        )
        self._status = state["status"]
        self._value = state["value"]
        self._loaded = state["values"] and Values(*state["values"])
        numbered: list[Any] = self.parameters()
        if state["leaves"]:
            self._loaded = _Leaves(*state["leaves"])
            numbered += [leaf for each in self._loaded for leaf in each.values()]
        # cvxpy tells its objects apart by a count, which another process has to carry on from.
        ID_COUNTER.count = max([ID_COUNTER.count, *(each.id + 1 for each in numbered)])


def factory_of(problem: cp.Problem) -> Problem | None:
    """The one factory's Problem whose margin constraints are all among another Problem's."""
    marked = [each for each in problem.constraints if "factory" in vars(each)]
    factories = {id(each): each for each in (vars(each)["factory"] for each in marked)}
    if len(factories) != 1:
        return None
    [factory] = factories.values()
    program = factory.statement.program
    labels = [each.label for each in problem.constraints]
    names = [each.name() for each in problem.variables()]
    is_whole = {each.label for each in marked}.issuperset(program.margin_labels)
    # Values are looked up by name, so those must be the factory's alone.
    is_clear = all(labels.count(label) <= 1 for label in (*program.margin_labels, "slack"))
    is_clear &= all(names.count(name) <= 1 for name in ("w", "xi", *program.offsets))
    return factory if is_whole and is_clear else None
