"""A fitted decision function, apart from the data that it was fitted to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms import sources
from qpforms.core import inputs
from qpforms.core.arrays import EPS, Array
from qpforms.core.data import Data
from qpforms.core.kernels.monomials import MonomialRows, Monomials
from qpforms.core.kernels.space import KernelRows
from qpforms.core.kernels.tables import Table
from qpforms.core.rows import MatrixRows
from qpforms.errors import InputError


@dataclass(frozen=True, eq=False)
class Classifier(ABC):
    """x ↦ sign(<w, φ(x)> + offset)."""

    w: Array
    offset: float
    classes: NDArray
    width: int  # the number of columns of X
    columns: inputs.Names
    kernel: Any

    @staticmethod
    def of(data: Data, w: Array, offset: float) -> "Classifier":
        classes = np.array([-1, 1]) if data.classes is None else data.classes
        rows, common = data.all_rows, (offset, classes, data.points.d, data.columns, data.kernel)
        if isinstance(rows, KernelRows):
            support = np.flatnonzero(w)
            return _Expansion(w[support], *common, rows.matrix.table.take(support))
        if isinstance(rows, MonomialRows):
            return _Polynomial(w.copy(), *common, rows.phi)
        return _Linear(w.copy(), *common)

    def decision_function(self, X: Any) -> Array:
        if sources.is_blocked(X):
            source = sources.open_source(X)
            self._check(source.d, source.columns)
            return sources.map_rows(source, self.scores)
        rows, columns = inputs.read_rows(X, copy=False)
        self._check(rows.d, columns)
        return self.scores(rows)

    def predict(self, X: Any) -> NDArray:
        return sources.choose(self.classes, self.decision_function(X) >= 0)

    def _check(self, width: int, columns: inputs.Names) -> None:
        if width != self.width:
            raise InputError(f"X has {width} columns, but the program had {self.width}.")
        if columns and self.columns and columns != self.columns:
            raise InputError(f"X has the columns {columns}, but the program had {self.columns}.")

    @abstractmethod
    def scores(self, rows: MatrixRows) -> Array:
        """Scores, with those that are within rounding of 0 set to 0."""


@dataclass(frozen=True, eq=False)
class _Linear(Classifier):
    def scores(self, rows: MatrixRows) -> Array:
        return self._scores(rows, 8 * EPS)

    def _scores(self, rows: MatrixRows, rounding: float) -> Array:
        scores, _ = rows.accurate_scores(self.w, self.offset)
        size = np.abs(self.w)
        largest = rows.extent.magnitude @ size + abs(self.offset)
        near = np.flatnonzero(np.abs(scores) <= 2 * rounding * largest)
        own = abs(rows.X[near]) @ size + abs(self.offset)
        scores[near[np.abs(scores[near]) <= rounding * own]] = 0.0
        return scores


@dataclass(frozen=True, eq=False)
class _Polynomial(_Linear):
    phi: Monomials

    def scores(self, rows: MatrixRows) -> Array:
        step, rounding = 1 + 2**18 // self.phi.count, (12 + 4 * self.phi.kernel.degree) * EPS
        blocks = (self.phi(rows.X[start : start + step]) for start in range(0, rows.n, step))
        return np.concatenate([self._scores(MatrixRows(block), rounding) for block in blocks])


@dataclass(frozen=True, eq=False)
class _Expansion(Classifier):
    """w holds the coefficients of the support rows, which are the table's points."""

    table: Table

    def scores(self, rows: MatrixRows) -> Array:
        if not len(self.w):
            return np.full(rows.n, self.offset)
        size, scores, absolute = np.abs(self.w), np.empty(rows.n), np.empty(rows.n)
        for block in self.table.blocks(rows.n):
            values = self.table.values(rows.X[block])
            scores[block] = values @ self.w + self.offset
            absolute[block] = (values if self.table.is_positive else np.abs(values)) @ size
        rounding = self.table.error(rows.X, size, absolute, EPS) * 4
        rounding += (16 + len(size) ** 0.5) * EPS * (absolute + abs(self.offset))
        return np.where(np.abs(scores) <= rounding, 0.0, scores)
