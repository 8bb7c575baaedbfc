"""A fitted decision function, apart from the data that it was fitted to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.core import inputs, precise
from qpforms.core.arrays import EPS, Array
from qpforms.core.rows import MatrixRows
from qpforms.errors import InputError


@dataclass(frozen=True, eq=False)
class Classifier:
    """x ↦ sign(<w, x> + offset)."""

    w: Array
    offset: float
    classes: NDArray
    columns: inputs.Names

    def decision_function(self, X: Any) -> Array:
        rows, columns = inputs.read_rows(X, copy=False)
        if rows.d != len(self.w):
            raise InputError(f"X has {rows.d} columns, but the program had {len(self.w)}.")
        if columns and self.columns and columns != self.columns:
            raise InputError(f"X has the columns {columns}, but the program had {self.columns}.")
        return self.scores(rows)

    def predict(self, X: Any) -> NDArray:
        return self.classes[(self.decision_function(X) >= 0).astype(np.intp)]

    def scores(self, rows: MatrixRows) -> Array:
        """Scores, with those that are within rounding of 0 set to 0."""
        offsets = np.full((rows.n, 1), self.offset)
        scores, _ = rows.accurate_scores(precise.as_pair(self.w), offsets)
        size = np.abs(self.w)
        rounding = 16 * EPS * (rows.extent.magnitude @ size + abs(self.offset))
        near = np.flatnonzero(np.abs(scores) <= rounding)
        rounding = 8 * EPS * (abs(rows.X[near]) @ size + abs(self.offset))
        scores[near[np.abs(scores[near]) <= rounding]] = 0.0
        return scores
