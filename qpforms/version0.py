"""Open the pickles of stored format 0, which name the private modules and fields of qpforms 0.1.

Those modules are gone. A stand-in for each hands pickle classes that only collect their fields.
When an object of a public class is complete, its fields are rewritten as a state of format 1, and
it becomes that class. So nothing here knows the present inside of the package.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

State = dict[str, Any]

# Each stands for its submodules too.
OLD_MODULES = (
    *("core", "modeling", "sources", "classifier", "solution", "rationals", "verdicts"),
    *("solvers.steps", "paths.result", "paths.events", "paths.repeats"),
    *("blocks.block", "blocks.dataset", "blocks.results", "blocks.solution"),
)
# These public classes have kept their fields.
UNCHANGED = (
    *("RBF", "Polynomial", "Precomputed", "Residuals", "Exact", "Steps", "Status"),
    *("Check", "Report", "Verdict", "Event"),
)


class _Fields:
    """Any private object: the fields that it had, or the arguments that it was made from."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments: Any = arguments

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


class _Migrating(_Fields):
    public_name = ""

    def __setstate__(self, fields: State) -> None:
        vars(self).update(fields)
        state = {"format": 1, **self.state()}
        vars(self).clear()
        migrated: Any = self
        migrated.__class__ = _public(self.public_name)
        migrated.__setstate__(state)

    def state(self) -> State:
        raise NotImplementedError


class _OldClassifier(_Migrating):
    public_name = "Classifier"

    def state(self) -> State:
        phi = getattr(self, "phi", None)
        table = getattr(self, "table", None) or getattr(phi, "pivots", None)
        return {
            **_copied(self, "w", "offset", "classes", "width", "columns", "kernel"),
            "points": table and table.arguments[1],
            "region": "halfspace",
            **dict.fromkeys(("radius", "square")),
            "inverse_factor": getattr(phi, "inverse", None),
        }


class _OldSolution(_Migrating):
    public_name = "Solution"

    def state(self) -> State:
        primal, dual = dict(self._primal), dict(self._dual)
        is_lazy = hasattr(self.scores, "dask") or hasattr(self.infeasibility, "dask")
        rows = None
        if self.scores is not None:
            halves = [dual.pop(label) for label in list(dual) if label != "slack"]
            xi, beta = primal.pop("xi", None), dual.pop("slack", None)
            rows = None if is_lazy else self._rows(xi, halves, beta)
        return {
            **_copied(
                self, "objective", "solver", "iterations", "seconds", "dual_objective", "gap"
            ),
            **_copied(self, "w_error", "offset_interval", "classifier"),
            "parameters": _by_name(self.program, self.parameter),
            **dict.fromkeys(("advice", "index", "where", "conflict", "general")),
            "status": str(self.status),
            "route": (),
            "degenerate": None if self.scores is None else self.degenerate,
            "kkt": vars(self.kkt),
            "primal": primal,
            "dual": dual,
            "infeasibility": None if is_lazy else self.infeasibility,
            "exact": self.exact and vars(self.exact),
            "steps": self.steps and vars(self.steps),
            "program": self.program and self.program.name,
            "data": self.data and _data(self.data),
            "rows": rows,
        }

    def _rows(self, xi: Any, halves: list[Any], beta: Any) -> State:
        import numpy as np

        alpha = np.concatenate(halves)
        data = self.data
        is_positive = None if data is None or data.signs is None else data.signs > 0
        if self.program.paired:
            is_positive = np.arange(len(alpha)) < len(halves[0])
        is_absent = None if data is None or data.weights.all() else data.weights == 0
        return {
            **_copied(self, "scores", "support", "on_margin", "violators"),
            "alpha": alpha,
            "xi": xi,
            "beta": beta,
            "is_positive": is_positive,
            "is_absent": is_absent,
            "targets": None,
            "is_doubled": self.program.paired,
        }


class _OldProblem(_Migrating):
    """It was made from a statement, an objective, and constraints by label."""

    public_name = "Problem"

    def state(self) -> State:
        statement, objective, constraints = self.arguments
        parts = [objective, *constraints.values()]
        variables = {each.name(): each for part in parts for each in part.variables()}
        duals = {label: constraint.dual_variables[0] for label, constraint in constraints.items()}
        return {
            "parameters": _by_name(statement.program, statement.parameter),
            "unrounded": _by_name(statement.program, statement.unrounded),
            "program": statement.program.name,
            "data": _data(statement.data),
            "leaves": (variables, duals),
            "values": None,
            "status": self._status,
            "value": self._value,
        }


class _OldPath(_Migrating):
    public_name = "Path"

    def state(self) -> State:
        return {
            **_copied(self, "low", "high", "drift", "seconds"),
            "program": self.program.name,
            "data": _data(self.data),
            "copies": {"first": self._repeats.first, "sets": self._repeats.group},
            "changes": _copied(self._changes, "sides", "values", "rows", "before", "after"),
            "threshold": self._threshold,
        }


def estimator_state(fields: State) -> State:
    """An estimator's class has not moved, so it asks for this itself."""
    fields = dict(fields)
    fitted = {name: fields.pop(name) for name in list(fields) if name.endswith("_")}
    if "class_weight" in fields:  # a classifier, which has gained these parameters
        fields |= {"decision_function_shape": "ovr", "break_ties": False, "random_state": None}
    return {
        "format": 1,
        "scale": fields.pop("_scale", None),
        "support_vectors": fields.pop("_support_vectors", None),
        "fitted": {
            name: None if hasattr(value, "dask") else value for name, value in fitted.items()
        },
        "settings": fields,
    }


def _data(data: Any) -> State:
    n = data.points.n
    has_exact_rows = data.exact_X is not None and len(data.exact_X) == n
    return {
        **_copied(data, "weights", "exact_weights", "signs", "classes", "columns", "kernel"),
        "X": data.points.X,
        **dict.fromkeys(("X_low", "index", "targets", "exact_targets")),
        "X_exact": data.exact_X if has_exact_rows else None,
        "is_mirrored": len(data.weights) > n,
    }


def _by_name(program: Any, value: object) -> State:
    return {program.parameter: value} if value is not None and program.parameter else {}


def _copied(old: Any, *names: str) -> State:
    return {name: getattr(old, name) for name in names}


def _public(name: str) -> Any:
    return getattr(importlib.import_module("qpforms"), name)


_MIGRATING = {
    **dict.fromkeys(("_Linear", "_Mapped", "_Expansion"), _OldClassifier),
    **dict.fromkeys(("Solution", "BlockSolution"), _OldSolution),
    "_restored": _OldProblem,
    "Path": _OldPath,
}


def _old_name(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return _public(name) if name in UNCHANGED else _MIGRATING.get(name, _Fields)


class _StandIns:
    """Finds and loads the stand-in modules. It is asked last, so it hides no real one."""

    def find_spec(self, name: str, *_search: object) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        is_old = any(f"{rest}.".startswith(f"{old}.") for old in OLD_MODULES)
        loader: Any = self
        return (
            ModuleSpec(name, loader, is_package=True) if package == "qpforms" and is_old else None
        )

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _old_name


def install() -> None:
    finder: Any = _StandIns()
    sys.meta_path.append(finder)
