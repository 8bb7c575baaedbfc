"""A Solution's rows as every picture needs them, whichever program it solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qpforms.data import inputs
from qpforms.data.frames import Names
from qpforms.data.kernels.functions import Kernel, Precomputed
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.form.programs import Program
from qpforms.numerics.arrays import Array, Index, Matrix, dense
from qpforms.plot import style
from qpforms.plot.field import Field
from qpforms.plot.plane import Window, onto_sphere
from qpforms.results import text
from qpforms.results.solution import Solution, Status, require_classifier

HALVINGS = 5  # of a curved field's cells, which makes them no wider than a pixel
RESIDUAL_NAME = "residual: target − prediction"


class Places(NamedTuple):
    """Words for where a row is, in each of the three KKT cases."""

    violator: str
    edge: str
    rest: str


@dataclass(frozen=True, eq=False)
class View:
    """Arrays cover the program's rows: 2n of them for paired data, the mirror images last.

    In regression a row stands for both of its constraints.
    """

    solution: Solution
    given_X: TableLike | None = None
    given_y: ArrayLike | None = None

    def __post_init__(self) -> None:
        require_solution(self.solution)
        if self.solution.program is None:
            raise InputError("solution is of a foreign QP, for which only kkt draws.")
        if inputs.is_dask(self.solution.scores):
            raise InputError("solution's rows are in Dask, where only kkt draws; fit a sample.")

    @property
    def program(self) -> Program:
        assert self.solution.program is not None
        return self.solution.program

    @property
    def title(self) -> str:
        return title(self.solution)

    @cached_property
    def scores(self) -> Array:
        require_classifier(self.solution)
        return np.asarray(self.solution.scores)

    @property
    def alpha(self) -> Array:
        return np.asarray(self.solution.alpha)

    @property
    def targets(self) -> Array:
        rows = self.solution.rows
        assert rows is not None and rows.targets is not None
        return rows.targets

    @property
    def residuals(self) -> Array:
        return self.targets - self.scores

    @property
    def epsilon(self) -> float:
        return float(self.solution.epsilon or 0.0)

    @property
    def overlap(self) -> Array | None:
        """The row weights that prove a hard margin infeasible."""
        weights = self.solution.infeasibility
        return weights if isinstance(weights, np.ndarray) else None

    @property
    def size(self) -> int:
        return len(self.scores if self.overlap is None else self.overlap)

    @property
    def level(self) -> float:
        """The value of y·score on the margin. A one-class margin is the boundary itself."""
        if self.program.one_class:
            return 0.0
        return 1.0 if self.solution.rho is None else float(self.solution.rho)

    @property
    def margin_levels(self) -> list[float]:
        """The scores of the margins that are apart from the boundary."""
        return [self.level, -self.level] if self.level else []

    @property
    def has_kernel(self) -> bool:
        return self.solution.kernel is not None

    @property
    def is_ball(self) -> bool:
        return self.program.margin == "half squares"

    @property
    def shows_origin(self) -> bool:
        return needs_origin(self.program, self.solution.kernel)

    @cached_property
    def table(self) -> tuple[Matrix, Names]:
        """The caller's X, and its column names."""
        data, classifier = self.solution.data, self.solution.classifier
        if self.given_X is None:
            if data is None:
                raise InputError("X is missing: this solution does not keep its data, so pass X=.")
            return data.points.X, data.columns
        rows, columns = inputs.read_rows(self.given_X, copy=False)
        n = data.points.n if data else self.size // (1 + self.program.paired)
        d = classifier.width if classifier else rows.d
        if (rows.n, rows.d) != (n, d):
            raise InputError(f"X has shape {rows.X.shape}, but the program's had {(n, d)}.")
        return rows.X, columns or (classifier.columns if classifier else None)

    @property
    def is_spatial(self) -> bool:
        """Whether the rows can be drawn where they are."""
        return self.table[0].shape[1] <= 2 and not isinstance(self.solution.kernel, Precomputed)

    @property
    def is_planar(self) -> bool:
        return self.is_spatial and self.table[0].shape[1] == 2

    def mirrored(self, values: Array) -> Array:
        """Coordinates of the caller's rows, then those of their mirror images if there are any.

        With a kernel, −φ(x) has no place among the inputs, so its coordinates are NaN.
        """
        if len(values) == self.size:
            return values
        return np.concatenate([values, values * (np.nan if self.has_kernel else -1)])

    @cached_property
    def points(self) -> Array:
        return self.mirrored(dense(self.table[0]))

    @property
    def axis_names(self) -> list[str]:
        X, columns = self.table
        return list(map(style.literal, text.axis_names(columns, X.shape[1])))

    @cached_property
    def signs(self) -> Array:
        solution, program = self.solution, self.program
        if not program.labelled:
            return np.repeat([1.0, -1.0][: 1 + program.paired], self.size // (1 + program.paired))
        if solution.data is not None and solution.data.signs is not None:
            return solution.data.signs
        if solution.rows is not None and solution.rows.signs is not None:
            return solution.rows.signs
        # Only a model in stored format 0 keeps no labels.
        if self.given_y is not None:
            return inputs.read_labels(self.given_y, self.size)[0]
        # ξ = (1 − y·score)⁺ gives the label away, except at a score of 0.
        signs = np.sign(self.scores * (1 if solution.xi is None else 1 - solution.xi))
        if not signs[self.kept].all():
            raise InputError("y is missing: this solution does not keep its labels, so pass y=.")
        return signs

    @property
    def class_names(self) -> dict[int, str]:
        if self.program.one_class or self.program.regression:
            return {1: "data"}
        if self.program.paired:
            return {-1: "−φ(x), label −1" if self.has_kernel else "−x, label −1", 1: "x, label +1"}
        source: Any = self.solution.classifier or self.solution.data
        labels = source.classes
        if labels.tolist() == [-1, 1]:
            return {-1: "label −1", 1: "label +1"}
        low, high = map(style.literal, labels)
        return {-1: f"label {low} (−1)", 1: f"label {high} (+1)"}

    @cached_property
    def caps(self) -> Array:
        """The upper end of each α's box: infinite without slack, and 0 at zero weight."""
        solution = self.solution
        data = self.solution.data
        if data is None:
            if solution.beta is None:
                return np.full(self.size, np.inf)
            return (self.alpha + solution.beta)[: self.size]
        weights = np.tile(data.weights, self.size // len(data.weights))
        if not solution.parameter:
            return np.where(weights > 0, np.inf, 0.0)
        return weights * self.program.cost(S=weights.sum(), **solution.parameters)

    @property
    def product_name(self) -> str:
        return "⟨w, φ(x)⟩" if self.has_kernel else "⟨w, x⟩"

    @property
    def score_name(self) -> str:
        if self.is_ball:
            return f"score ½(R² − ‖{'φ(x)' if self.has_kernel else 'x'} − w‖²)"
        offset = {"b": " + b", "rho": " − ρ", None: " − 1" * self.program.one_class}
        return f"score {self.product_name}{offset[self.program.offset]}"

    @property
    def places(self) -> Places:
        if self.program.regression:
            return Places("outside the tube", "on the tube's edge", "inside the tube")
        if self.is_ball:
            return Places("outside the ball", "on the ball's edge", "inside the ball")
        return Places("violating the margin", "on the margin", "outside the margin")

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        return self.caps > 0

    def among(self, rows: Index | None) -> NDArray[np.bool_]:
        chosen = np.zeros(self.size, dtype=bool)
        chosen[[] if rows is None else rows % self.size] = True
        return chosen

    @property
    def has_row_sets(self) -> bool:
        """Whether these numbers are the optimum's, so that its row sets describe them."""
        return self.solution.status == Status.OPTIMAL and not self.solution.degenerate

    @property
    def hides_mirrors(self) -> bool:
        """Paired with a kernel, a row also stands for its mirror image, which is not drawn."""
        return self.has_kernel and self.program.paired

    @property
    def is_support(self) -> NDArray[np.bool_]:
        chosen = self.among(self.solution.support)
        if self.hides_mirrors:
            chosen |= np.roll(chosen, self.size // 2)
        return chosen

    @property
    def is_on_margin(self) -> NDArray[np.bool_]:
        return self.among(self.solution.on_margin)

    def field(self, window: Window, levels: Sequence[float], halvings: int = HALVINGS) -> Field:
        """The score across a window of X's own columns, accurate at some levels."""
        score = self.solution.decision_function
        if not (self.has_kernel or self.is_ball):
            return Field.affine(score, window)
        shown = self.kept & np.isfinite(self.points).all(axis=1)
        return Field.curved(
            score,
            window,
            levels=levels,
            rows=self.points[shown],
            row_scores=self.scores[shown],
            halvings=halvings,
        )

    @cached_property
    def slacks(self) -> Array:
        """How far each row falls short of its margin, rounding on the margin aside."""
        if self.program.regression:
            shortfalls = np.abs(self.residuals) - self.epsilon
        else:
            shortfalls = self.level - self.signs * self.scores
        slacks = np.maximum(shortfalls, 0.0) * self.kept
        if self.solution.status == Status.OPTIMAL:
            slacks[self.is_on_margin] = 0.0
        return slacks

    @property
    def moves(self) -> Array:
        """The change in each row's score, or in its target, that would leave it no slack."""
        directions = -np.sign(self.residuals) if self.program.regression else self.signs
        return directions * self.slacks

    def slack_strokes(self, window: Window) -> tuple[Array, Array]:
        """Each violator, and the nearest place on its margin. A kernel's margin has no strokes."""
        w = self.solution.w
        short = self.slacks > 0
        starts = self.points[short]
        if w is not None and self.solution.radius is not None:
            return starts, onto_sphere(starts, w, self.solution.radius)
        if w is None or not w.any():
            return starts[:0], starts[:0]
        return starts, window.feet(starts, w, self.moves[short])

    @property
    def no_boundary_note(self) -> str:
        """What to say of a window in which the score does not change sign."""
        if self.hides_mirrors:
            return "No boundary in view: it runs between φ(x) and −φ(x), which is not drawn."
        if self.program.one_class and self.is_on_margin[self.kept].all():
            return "No boundary in view: it has shrunk onto the rows, which all lie on it."
        is_positive = np.median(self.scores[self.kept]) >= 0
        return f"No boundary in view: all of it is predicted {'+1' if is_positive else '−1'}."


def needs_origin(program: Program, kernel: Kernel | None) -> bool:
    """Whether the origin plays a part, as it does where a hyperplane has no second class."""
    return kernel is None and program.margin in ("one", "zero") and not program.labelled


def require_solution(solution: Any) -> Solution:
    if not isinstance(solution, Solution):
        raise InputError(
            f"solution must be a Solution, as from qp.solve(problem) or an estimator's "
            f"solution_, not {type(solution).__name__}."
        )
    return solution


def program_name(solution: Solution) -> str:
    return solution.title.replace(", nu =", ", ν =").replace(", epsilon =", ", ε =")


def title(solution: Solution) -> str:
    """The program, and anything that should make a reader doubt the picture."""
    name = program_name(solution)
    if solution.degenerate:
        return f"{name}: w = 0, no classifier"
    return name if solution.status == Status.OPTIMAL else f"{name}: {solution.status}"
