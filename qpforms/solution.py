"""The result of a solve: plain numbers, with what is proven about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpforms import text
from qpforms.classifier import Classifier
from qpforms.core.arrays import Array, Index, frozen
from qpforms.core.kkt import UNKNOWN, Residuals
from qpforms.core.task import Data, Program
from qpforms.display import cards
from qpforms.errors import NoClassifier, NotSeparable
from qpforms.rationals import Exact, spell
from qpforms.solvers.steps import Steps

if TYPE_CHECKING:
    import pandas


class Status(StrEnum):
    OPTIMAL = "optimal"
    INACCURATE = "inaccurate"
    LIMIT = "limit"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """Primal values, duals, KKT residuals and a certificate; see docs/reference.md.

    Signs and scaling are the papers'. What a program does not have is None, and an edited or
    foreign QP has only `status`, `objective`, `primal`, `dual` and `kkt`.
    """

    status: Status
    objective: float
    solver: str
    iterations: int
    seconds: float
    kkt: Residuals = UNKNOWN
    dual_objective: float | None = None
    gap: float | None = None
    w_error: float | None = None
    offset_interval: tuple[float, float] | None = None
    support: Index | None = None
    on_margin: Index | None = None
    violators: Index | None = None
    degenerate: bool | None = None
    infeasibility: Array | None = None
    exact: Exact | None = None  # with exact=True
    advice: str | None = None  # why there is no proof, if the caller can mend that

    program: Program | None = None
    parameter: float | None = None  # the value of C or ν
    data: Data | None = None
    index: "pandas.Index | None" = None  # of X, if it had one
    signs: Array | None = None  # the labels, as ±1
    weights: Array | None = None  # if any is 0
    scores: Array | None = None  # the decision function on the program's own rows
    classifier: Classifier | None = None
    steps: Steps | None = None  # with solver_options={"record": True}

    _primal: dict[str, Any] = field(default_factory=dict)
    _dual: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for values in (vars(self), self._primal, self._dual):
            values.update({k: frozen(v) for k, v in values.items() if isinstance(v, np.ndarray)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def primal(self) -> Mapping[str, Any]:
        """Values by variable name."""
        return MappingProxyType(self._primal)

    @property
    def dual(self) -> Mapping[str, Any]:
        """Multipliers by constraint label."""
        return MappingProxyType(self._dual)

    @property
    def w(self) -> Any:
        self._require_separable()
        return self._primal.get("w") if self.kernel is None else None

    @property
    def b(self) -> Any:
        return self._primal.get("b")

    @property
    def rho(self) -> Any:
        return self._primal.get("rho")

    @property
    def xi(self) -> Any:
        return self._primal.get("xi")

    @property
    def alpha(self) -> Any:
        """The multipliers of the margin constraints; 2n of them in a paired program."""
        if "margin_plus" in self._dual and "margin_minus" in self._dual:
            return frozen(np.append(self._dual["margin_plus"], self._dual["margin_minus"]))
        return self._dual.get("margin", self._primal.get("alpha"))

    @property
    def beta(self) -> Any:
        """The multipliers of ξ ≥ 0."""
        return self._dual.get("slack")

    def decision_function(self, X: Any) -> Array:
        """The program's own score. One that is within rounding of 0 is exactly 0."""
        return self._require_classifier().decision_function(X)

    def predict(self, X: Any) -> NDArray:
        """The caller's labels for two classes, and otherwise ±1. A score of 0 predicts +1."""
        if self.degenerate:
            raise NoClassifier(f"Cannot predict: {DEGENERATE}.")
        return self._require_classifier().predict(X)

    def to_frame(self) -> "pandas.DataFrame":
        """One line for each row, on X's index: label, prediction, score, ξ, α, β and KKT case."""
        import pandas

        classes = self._require_classifier().classes
        assert self.scores is not None and self.program is not None
        size, signs, index = len(self.scores), self.signs, self.index
        n = size // 2 if self.program.paired or (index is not None and len(index) < size) else size
        if self.program.paired:
            signs = np.repeat([1.0, -1.0], n)
        values = self.scores, self.xi, self.alpha, self.beta
        columns = row_columns(classes, signs, *values, degenerate=self.degenerate)
        if n < size:
            index, columns["mirrors"] = paired_rows(n, index)
        elif index is None:
            index = pandas.RangeIndex(n, name="row")
        return row_frame(
            columns, row_cases(size, self.on_margin, self.violators, self.weights), index
        )

    @property
    def lists_rows(self) -> bool:
        """Whether per-row results are cheap enough to read that a display may show some."""
        return True

    @property
    def kernel(self) -> Any:
        """The program's kernel, or None if it is linear."""
        source = self.data or self.classifier
        return source and source.kernel

    @property
    def title(self) -> str:
        if self.program is None:
            return "quadratic program"
        return text.title(self.program, self.kernel, self.parameter)

    def summary(self) -> list[tuple[str, str]]:
        """The lines of the printed table."""
        lines = [("status", f"{self.status} ({self.solver}, {self.seconds:.2g} s)")]
        if self.infeasibility is not None:
            proof = "the class hulls meet"
            if self.lists_rows:
                rows = self._listed(np.flatnonzero(self.infeasibility))
                proof += f", in a point made of rows {rows}"
            return [*lines, ("proof", proof)]
        lines.append(("objective", f"{self.objective:.10g}"))
        if self.gap is not None:
            lines += [("gap", f"{self.gap:.1e}"), ("w_error", f"{self.w_error:.1e}")]
        if self.exact is not None:
            lines.append(
                ("exact", f"objective {spell(self.exact.objective)}, gap {self.exact.gap}")
            )
        shown = [item for item in self._primal.items() if item[0] != "xi" or not self.program]
        lines += [(name, text.numbers(value)) for name, value in shown[:8]]
        if self.offset_interval and self.offset_interval[0] < self.offset_interval[1]:
            lines.append(("offset_interval", text.numbers(self.offset_interval)))
        lines.append(("kkt", ", ".join(f"{k} {v:.0e}" for k, v in vars(self.kkt).items())))
        for name in ("support", "on_margin", "violators"):
            if (rows := getattr(self, name)) is not None:
                listed = f": {self._listed(rows)}" if len(rows) and self.lists_rows else ""
                lines.append((name, f"{len(rows):,}{listed}"))
        if self.degenerate:
            lines.append(("degenerate", DEGENERATE))
        if self.advice:
            lines.append(("advice", self.advice))
        return lines

    def row_names(self, rows: Index) -> list[str]:
        """What to call some rows: their positions, or their labels in X's index."""
        if self.index is None:
            return list(map(str, rows))
        n = len(self.index)
        labels = map(text.clip, self.index[rows % n].tolist())
        return [
            label if row < n else f"{label} (mirrored)"
            for row, label in zip(rows, labels, strict=True)
        ]

    def _listed(self, rows: Index) -> str:
        shown = rows[: 2 * text.SHOWN]
        return ", ".join(self.row_names(shown)) + (", ..." if len(shown) < len(rows) else "")

    def __repr__(self) -> str:
        return f"Solution of {self.title}\n{text.table(self.summary(), indent='  ')}"

    def _repr_html_(self) -> str:
        return cards.solution(self)

    def _row_columns(self) -> dict[str, Any]:
        columns = {"score": self.scores, "xi": self.xi, "alpha": self.alpha, "beta": self.beta}
        return {name: values for name, values in columns.items() if values is not None}

    def _require_separable(self) -> None:
        if self.infeasibility is not None:
            raise NotSeparable(
                "No hyperplane separates the classes: `infeasibility` gives a point in both "
                "convex hulls. Use soft_margin(X, y, C=...)."
            )

    def _require_classifier(self) -> Classifier:
        self._require_separable()
        if self.classifier is None:
            cause = "the solver returned no point" if self.program else "it is not a named program"
            raise NoClassifier(f"This solution has no classifier: {cause}.")
        return self.classifier


def row_cases(n: int, on_margin: Any, violators: Any, weights: Array | None) -> NDArray:
    """Each row's place in CASES."""
    case = np.zeros(n, dtype=np.int8)
    case[on_margin], case[violators] = 1, 2
    if weights is not None:
        case[np.resize(weights, n) == 0] = 3
    return case


def row_columns(
    classes: NDArray,
    signs: Array | None,
    scores: Array,
    xi: Array | None,
    alpha: Array,
    beta: Array | None,
    *,
    degenerate: bool | None,
) -> dict[str, Any]:
    """The columns of `to_frame` that a program has, in their order."""
    columns = {
        "label": None if signs is None else classes[(signs > 0).astype(np.intp)],
        "prediction": None if degenerate else classes[(scores >= 0).astype(np.intp)],
        "score": scores,
        "xi": xi,
        "alpha": alpha,
        "beta": beta,
    }
    return {name: values for name, values in columns.items() if values is not None}


def paired_rows(n: int, index: "pandas.Index | None", first: int = 0) -> tuple["pandas.Index", Any]:
    """The index of a paired program's 2n rows, and the name of the row that each one mirrors."""
    import pandas

    if index is None:
        names = pandas.array(np.arange(first, first + n))
        both = pandas.RangeIndex(2 * n, name="row")
    else:
        names = (
            index.to_flat_index()
            .to_series()
            .convert_dtypes(convert_integer=index.dtype.kind in "iu")
            .array
        )
        both = index.append(index)
    return both, names.take(np.append(np.full(n, -1), np.arange(n)), allow_fill=True)


def row_frame(columns: dict[str, Any], case: NDArray, index: "pandas.Index") -> "pandas.DataFrame":
    import pandas

    cases = pandas.Categorical.from_codes(case, pandas.Index(CASES))
    return pandas.DataFrame(columns | {"case": cases}, index)


CASES = ("outside", "on margin", "violator", "zero weight")
DEGENERATE = (
    "w = 0, so no classifier exists. The origin lies amid the data, as it does after centring or "
    "standardising; use raw or min-max scaled data, or raise nu above nu_threshold(X)"
)
