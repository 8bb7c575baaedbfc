"""The caller's X and y as the explorer's points, and back.

A point is its coordinates and then ±1. In regression those are x and the target, and then +1.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qpforms.data import frames, inputs
from qpforms.data.data import Data
from qpforms.data.frames import Names
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.form.programs import Program, find_program
from qpforms.numerics.arrays import Array, dense
from qpforms.results import text

MAX_ROWS = 2000

Points = list[list[float]]


@dataclass(frozen=True, eq=False)
class Sheet:
    """What the numbers of a point mean."""

    columns: Names
    axis_names: list[str]
    classes: NDArray
    has_targets: bool

    @classmethod
    def read(cls, X: TableLike, y: ArrayLike | None, program: Program) -> tuple["Sheet", Points]:
        rows, columns = inputs.read_rows(X, copy=False)
        if rows.d > (1 if program.regression else 2):
            most = "one against a regression's targets" if program.regression else "one or two"
            raise InputError(
                f"X has {rows.d} columns, but the explorer draws {most}: choose fewer, or use "
                "qpforms.plot.boundary."
            )
        _require_few(rows.n)
        frames.require_same_order(frames.index_of(X), y, "y")
        places = dense(rows.X)
        names = text.axis_names(columns or frames.series_name(X), rows.d)
        signs = np.ones(rows.n)
        classes = np.array([-1, 1])
        if program.regression:
            places = np.column_stack([places, inputs.read_targets(y, rows.n)])
            names += text.axis_names(frames.series_name(y) or ["target y"], 1)
        elif y is not None:
            signs, classes = inputs.read_labels(y, rows.n)
        sheet = cls(columns, names, classes, program.regression)
        return sheet, np.column_stack([places, signs]).tolist()

    def places(self, points: Points) -> Array:
        """Where the points are drawn."""
        return self._table(points)[:, :-1]

    def X(self, points: Points) -> Array:
        places = self.places(points)
        return places[:, :1] if self.has_targets else places

    def y(self, points: Points) -> NDArray:
        table = self._table(points)
        return table[:, 1] if self.has_targets else self.classes[(table[:, -1] > 0).astype(np.intp)]

    def data(self, points: Points, program: Program, kernel: Kernel | None) -> Data:
        signs = {point[-1] for point in points}
        if len(signs) < (2 if program.labelled else 1):
            needs = "points of both labels" if program.labelled else "a point"
            raise InputError(f"{program.name} needs {needs}: add some with the buttons above.")
        data = Data.read(
            self.X(points),
            self.y(points),
            labelled=program.labelled,
            regression=program.regression,
            kernel=kernel,
        )
        return replace(data, columns=self.columns)

    def suits(self, program: Program) -> bool:
        return program.regression == self.has_targets

    def read_program(self, name: object) -> str:
        program = find_program(name)
        if not self.suits(program):
            kind = "targets" if self.has_targets else "no targets"
            raise InputError(
                f"program {program.name} does not suit this explorer, whose points have {kind}. "
                f"Open another, with qpforms.explore(X, y, program={program.name!r})."
            )
        return program.name

    def read_points(self, points: Any) -> Points:
        table = inputs.read_numbers(points, "points")
        if not table.size:
            return []
        width = len(self.axis_names)
        if table.shape[1:] != (width + 1,) or not (np.abs(table[:, -1]) == 1).all():
            raise InputError(f"points must be rows of {width} coordinates and then ±1.")
        _require_few(len(table))
        inputs.read_rows(table[:, :-1], copy=False)
        return table.tolist()

    def _table(self, points: Points) -> Array:
        return np.reshape(points, (-1, len(self.axis_names) + 1))


def _require_few(n: int) -> None:
    if n > MAX_ROWS:
        raise InputError(
            f"X has {n:,} rows, but the explorer takes at most {MAX_ROWS:,}: pass a sample, or use "
            "qpforms.plot.boundary."
        )
