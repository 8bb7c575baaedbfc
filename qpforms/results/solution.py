"""The result of a solve: plain numbers, with what is proven about them."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpforms.certificate.kkt import UNKNOWN, Residuals
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.errors import AccuracyWarning, InputError, NoClassifier, NotSeparable
from qpforms.form.programs import TABLE, Program, stored_program
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.numerics.arrays import Array, Index, frozen
from qpforms.results import constraints, display, storage, text
from qpforms.results.classifier import Classifier
from qpforms.results.constraints import Constraint
from qpforms.results.degeneracy import DEGENERATE
from qpforms.results.exact_answer import Exact
from qpforms.results.general_results import GeneralResults
from qpforms.results.row_results import CASES, IN_BALL, OUTSIDE, RowResults
from qpforms.results.storage import State
from qpforms.solvers.dual.steps import Steps

if TYPE_CHECKING:
    import pandas

NOTHING: Mapping[str, Any] = MappingProxyType({})
# Fields that are stored as they are.
_PLAIN = (
    *("objective", "solver", "iterations", "seconds", "route", "dual_objective", "gap", "w_error"),
    *("offset_interval", "degenerate", "advice", "index", "classifier"),
)


@public
class Status(StrEnum):
    """What is proven about a Solution. Each member equals its name in lower case."""

    OPTIMAL = "optimal"
    INACCURATE = "inaccurate"
    LIMIT = "limit"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"

    def __repr__(self) -> str:
        return repr(self.value)


@public
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """Primal values, duals, KKT residuals and a certificate.

    Signs and scaling are the papers'. What a program does not have, or what is not known, is None.
    A Solution is immutable, can be pickled, and holds no cvxpy object.

    Attributes
    ----------
    status : Status
        "optimal", "inaccurate", "limit", "infeasible" or "unbounded".
    objective, dual_objective : float
        The primal and dual values.
    gap : float
        A proven bound on the objective's relative distance from the optimum. It is None for a QP
        whose optimum meets the KKT conditions but is not proven.
    w_error : float
        A proven bound on the distance from w to the optimal w.
    kkt : Residuals
        The KKT residuals, recomputed from the data.
    primal : mapping
        Values by variable name.
    dual : mapping
        Multipliers by constraint label, with cvxpy's signs. Those of a variable x's own bounds are
        "x >= lower" and "x <= upper".
    offset_interval : tuple of float
        The lowest and highest optimal b, or ρ in a program without b.
    degenerate : bool
        Whether a one-class, paired or ν-SVC program has w = 0, so that no classifier exists.
    infeasibility : ndarray or mapping
        For an infeasible hard margin, row weights that put one point in both class hulls. For any
        other QP, multipliers by label with which its constraints add up to 0 ≤ a negative number.
    exact : Exact
        The optimum in fractions, with ``exact=True``.
    steps : Steps
        SMO's steps, with ``solver_options={"record": True}``.
    advice : str
        Why there is no proof or no classifier, if you can mend that.
    solver : str
        The solver whose values these are.
    route : tuple of str
        The methods that qpforms' own solver used, in order.
    iterations : int
        The steps that the solver took.
    seconds : float
        The time that it took.
    program : Program
        The named program that was solved, or that an edited Problem started from.
    parameters : mapping
        Its C, ν and ε by name.
    classifier : Classifier
        The decision function alone.
    index : pandas.Index
        The index of X, by which tables and displays name the rows.
    data, rows, general
        Internal: the training data, which an estimator's Solution does not keep; the values behind
        `scores`, `alpha` and the row sets; and those of a QP that is not a factory's as it came.
    """

    status: Status
    objective: float
    solver: str
    iterations: int
    seconds: float
    route: tuple[str, ...] = ()
    kkt: Residuals = UNKNOWN
    primal: Mapping[str, Any] = field(default_factory=lambda: NOTHING)
    dual: Mapping[str, Any] = field(default_factory=lambda: NOTHING)
    dual_objective: float | None = None
    gap: float | None = None
    w_error: float | None = None
    offset_interval: tuple[float, float] | None = None
    degenerate: bool | None = None
    infeasibility: Array | Mapping[str, Any] | None = None
    exact: Exact | None = None
    steps: Steps | None = None
    advice: str | None = None
    program: Program | None = None
    parameters: Mapping[str, float] = field(default_factory=lambda: NOTHING)
    classifier: Classifier | None = None
    index: "pandas.Index | None" = None
    data: Data | None = None
    rows: RowResults | None = None
    general: GeneralResults | None = None

    @property
    def w(self) -> Array | None:
        """The weights of X's columns. None with a kernel."""
        self._require_separable()
        return self.primal.get("w") if self.kernel is None else None

    @property
    def b(self) -> float | None:
        """The offset of a two-class, paired or regression program."""
        return self.primal.get("b")

    @property
    def rho(self) -> float | None:
        """The threshold ρ of a ν program."""
        return self.primal.get("rho")

    @property
    def epsilon(self) -> float | None:
        """The half width of a regression's tube."""
        return self.primal.get("epsilon", self.parameters.get("epsilon"))

    @property
    def radius(self) -> float | None:
        """The radius of the ball of `svdd`."""
        return self.classifier and self.classifier.radius

    @property
    def parameter(self) -> float | None:
        """The program's C, or else its ν."""
        return next(iter(self.parameters.values()), None)

    @property
    def xi(self) -> Array | None:
        """The slacks ξ; 2n of them in a paired or regression program."""
        return self.primal.get("xi")

    @property
    def alpha(self) -> Array | None:
        """The multipliers α of the margin constraints, laid out as `xi` is.

        In a QP of your own, they are those of the hinges that are written with `cp.pos`.
        """
        if self.rows is not None:
            return self.rows.alpha
        for labels in {program.margin_labels for program in TABLE.values()}:
            if all(label in self.dual for label in labels):
                return frozen(np.concatenate([np.ravel(self.dual[label]) for label in labels]))
        return self.primal.get("alpha", self.general and self.general.hinges)

    @property
    def error_bounds(self) -> Mapping[str, float]:
        """Proven bounds on each strongly convex variable's distance from its optimum, by name."""
        if self.general is not None:
            return self.general.error_bounds
        return NOTHING if self.w_error is None else MappingProxyType({"w": self.w_error})

    @property
    def unique_duals(self) -> bool | None:
        """Whether these multipliers are the only optimal ones, or None if that is not known."""
        if self.general is not None:
            return self.general.unique_duals
        if not (self.program and self.data and self.rows) or self.status != Status.OPTIMAL:
            return None
        task = Task.at(self.program, self.data.fresh(), self.parameters)
        return constraints.has_unique_duals(task, self.rows)

    @property
    def beta(self) -> Array | None:
        """The multipliers β of ξ ≥ 0."""
        return self.dual.get("slack")

    @property
    def scores(self) -> Array | None:
        """The decision function on the program's own rows."""
        return self.rows and self.rows.scores

    @property
    def support(self) -> Index | None:
        """The positions of the rows with α > 0, less any that are proven outside the margin."""
        return self.rows and self.rows.sets.support

    @property
    def on_margin(self) -> Index | None:
        """The positions of the rows that are on the margin, as far as the proof can tell."""
        return self.rows and self.rows.sets.on_margin

    @property
    def violators(self) -> Index | None:
        """The positions of the rows that are proven inside the margin."""
        return self.rows and self.rows.sets.violators

    @property
    def kernel(self) -> Kernel | None:
        """The program's kernel, or None if it is linear."""
        source = self.data or self.classifier
        return source and source.kernel

    @property
    def title(self) -> str:
        """The program's name and number, with its parameter and kernel."""
        if self.program is None:
            return "quadratic program"
        title = text.title(self.program, self.kernel, self.parameters)
        return title if self.general is None else f"{title}, edited"

    def decision_function(self, X: TableLike) -> Array:
        """The program's own score of each row. One that is within rounding of 0 is exactly 0.

        Parameters
        ----------
        X : table, shape (rows, d)
            With a precomputed kernel, k(new rows, training rows).

        Returns
        -------
        ndarray, shape (rows,)
        """
        return require_classifier(self).decision_function(X)

    def predict(self, X: TableLike) -> NDArray:
        """Your labels for two classes, values in regression, and otherwise ±1.

        A score of 0 predicts +1.

        Parameters
        ----------
        X : table, shape (rows, d)

        Returns
        -------
        ndarray, shape (rows,)

        Raises
        ------
        NoClassifier
            If w = 0, or the QP is not a named program.
        """
        if self.degenerate:
            raise NoClassifier(f"Cannot predict: {DEGENERATE}. {self.advice or ''}".strip())
        return require_classifier(self).predict(X)

    def to_frame(self) -> "pandas.DataFrame":
        """A table with a line for each row, on X's index.

        Returns
        -------
        pandas.DataFrame
            The columns `label`, `prediction`, `score`, `xi`, `alpha`, `beta` and `case`, as far as
            the program has them. A paired program has each row twice, and `mirrors` names the row
            behind each line of the second half. Regression has `target`, `prediction`,
            `residual`, `xi`, `alpha_above`, `alpha_below` and `case`. With Dask input it is a Dask
            dataframe.
        """
        classes = require_classifier(self).classes
        if self.rows is None:
            raise NoClassifier("This solution's rows were in a Dask graph that no longer opens.")
        table = self.rows.to_frame(classes, self.index, predicts=not self.degenerate)
        if self.radius is not None:
            table["case"] = table["case"].cat.rename_categories({CASES[OUTSIDE]: IN_BALL})
        return table

    def constraint_frame(self) -> "pandas.DataFrame":
        """A table with a line for each scalar constraint.

        Returns
        -------
        pandas.DataFrame
            The columns `constraint` (its label), `index` (the entry's position in it), `slack`
            (its larger side less its smaller one), `dual` and `active`.
        """
        if self.rows is not None and self.rows.is_lazy:
            raise InputError("This solution's rows are in Dask; use to_frame(), which is lazy.")
        return constraints.table(self._constraints())

    def _constraints(self) -> dict[str, Constraint]:
        program, rows = self.program, self.rows
        if program is None or self.general is not None:
            return constraints.of_any_qp(self.dual, self.general)
        if rows is None or rows.is_lazy:
            return {}
        return constraints.of_program(program, rows, self._shortfalls())

    def _shortfalls(self) -> Array:
        assert self.program is not None and self.rows is not None
        level = self.epsilon if self.program.regression else self.primal.get("rho", 1.0)
        return constraints.shortfalls(self.rows, level or 0.0)

    def __repr__(self) -> str:
        return display.as_text(self, self._constraints())

    def _repr_html_(self) -> str:
        return display.as_card(self, self._constraints())

    def _require_separable(self) -> None:
        if self.program is not None and self.status == Status.INFEASIBLE:
            raise NotSeparable(
                "No hyperplane separates the classes: `infeasibility` gives a point in both "
                "convex hulls. Use soft_margin(X, y, C=...)."
            )

    def __getstate__(self) -> State:
        per_row = []
        if self.rows and self.program and not self.general:
            per_row = ["xi", "slack", *self.program.margin_labels]
        proof = self.infeasibility
        is_by_label = isinstance(proof, Mapping)
        return storage.stamped(
            **{name: getattr(self, name) for name in _PLAIN},
            status=str(self.status),
            parameters=dict(self.parameters),
            kkt=asdict(self.kkt),
            primal={k: storage.pack(v) for k, v in self.primal.items() if k not in per_row},
            dual={k: storage.pack(v) for k, v in self.dual.items() if k not in per_row},
            where=self.kkt.where,
            infeasibility=None if is_by_label else storage.pack(proof),
            conflict=dict(proof) if is_by_label else None,
            general=self.general and self.general.stored(),
            exact=self.exact and dict(vars(self.exact)),
            steps=self.steps and dict(vars(self.steps)),
            program=self.program and self.program.name,
            data=self.data and storage.pack_data(self.data),
            rows=self.rows and self.rows.stored(),
        )

    def __setstate__(self, state: State) -> None:
        storage.require_known(state)
        program = state["program"] and stored_program(state["program"])
        rows = state["rows"] and RowResults.restored(state["rows"])
        primal = {name: storage.unpack(value) for name, value in state["primal"].items()}
        dual = {name: storage.unpack(value) for name, value in state["dual"].items()}
        if rows and program and not state["general"]:
            slacks, multipliers = by_label(program, rows.xi, rows.alpha, rows.beta)
            primal, dual = primal | slacks, multipliers | dual
        proof = _frozen(storage.unpack(state["infeasibility"]))
        self.__init__(
            **{name: state[name] for name in _PLAIN},
            status=Status(state["status"]),
            parameters=read_only(state["parameters"]),
            kkt=Residuals(**state["kkt"]).at(state["where"]),
            primal=read_only(primal),
            dual=read_only(dual),
            infeasibility=proof if state["conflict"] is None else read_only(state["conflict"]),
            general=state["general"] and GeneralResults.restored(state["general"]),
            exact=state["exact"] and Exact(**state["exact"]),
            steps=state["steps"] and Steps(**read_only(state["steps"])),
            program=program,
            data=state["data"] and storage.unpack_data(state["data"]),
            rows=rows,
        )


def by_label(
    program: Program, xi: Array | None, alpha: Array, beta: Array | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The per-row entries of `primal` and of `dual`."""
    n = len(alpha) // program.copies
    dual = {label: alpha[k * n : (k + 1) * n] for k, label in enumerate(program.margin_labels)}
    if xi is None:
        return {}, dual
    return {"xi": xi}, dual | {"slack": beta}


def read_only(values: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType({name: _frozen(value) for name, value in values.items()})


def require_classifier(solution: Solution) -> Classifier:
    solution._require_separable()
    if solution.classifier is None:
        cause = "the solver returned no point" if solution.program else "it is not a named program"
        if solution.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            cause = f"the program is {solution.status}"
        raise NoClassifier(f"This solution has no classifier: {cause}.")
    return solution.classifier


def warn_unless_certified(solution: Solution) -> None:
    if solution.status not in (Status.INACCURATE, Status.LIMIT):
        return
    evidence = f"the worst KKT residual is {solution.kkt.worst:.1e}"
    if solution.gap is not None:
        evidence = f"the proven gap is {solution.gap:.1e}"
    message = f"{solution.title} by {solution.solver}: status {solution.status!r}; {evidence}."
    advice = f" {solution.advice}" if solution.advice else ""
    warnings.warn(message + advice, AccuracyWarning, stacklevel=3)


def _frozen(value: Any) -> Any:
    return frozen(value) if isinstance(value, np.ndarray) else value
