"""A fitted decision function, apart from the data that it was fitted to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms import sources
from qpforms.core import frames, inputs
from qpforms.core.arrays import EPS, Array, dense, length, where
from qpforms.core.data import Data
from qpforms.core.kernels import rough
from qpforms.core.kernels.features import FeatureMap, FeatureRows
from qpforms.core.kernels.functions import RBF
from qpforms.core.kernels.space import KernelRows
from qpforms.core.kernels.tables import Table
from qpforms.core.rows import MatrixRows
from qpforms.core.unrounded import LONG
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
        if isinstance(rows, FeatureRows):
            return _Mapped(w.copy(), *common, rows.phi)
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
        return sources.choose(self.classes, self.rough_scores(X) >= 0)

    def rough_scores(self, X: Any) -> Array:
        """Numbers with the signs of `decision_function`, which only doubtful rows pay for."""
        table, columns = frames.read_frame(X) if frames.is_frame(X) else (X, None)
        if not _is_plain(table):
            return self.decision_function(X)
        table = table.astype(np.float64, copy=False)
        with np.errstate(over="ignore"):
            size = length(table.ravel("K") if isinstance(table, np.ndarray) else table.data)
        if not size < LONG:  # there may be a bad entry to name, or an integer that was rounded
            return self.decision_function(X)
        self._check(table.shape[1], columns)
        scores, error = self._estimate(table, size)
        if len(doubtful := where(np.abs(scores) <= error)):
            scores[doubtful] = self.decision_function(table[doubtful])
        return scores

    def _estimate(self, X: Any, size: float) -> tuple[Array, Any]:
        """Quick scores of rows that are at most `size` long, and a bound on their error."""
        return self.decision_function(X), -np.inf  # with no quicker way, no row is in doubt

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
        return _affine(rows, self.w, self.offset, 8 * EPS)

    def _estimate(self, X: Any, size: float) -> tuple[Array, Any]:
        scores = X @ self.w
        scores += self.offset
        return scores, (self.width + 16) * EPS * (size * length(self.w) + abs(self.offset))


@dataclass(frozen=True, eq=False)
class _Mapped(Classifier):
    phi: FeatureMap

    def scores(self, rows: MatrixRows) -> Array:
        step, rounding = 1 + 2**18 // self.phi.count, 8 * EPS + 4 * self.phi.rounding
        blocks = (self.phi(rows.X[start : start + step]) for start in range(0, rows.n, step))
        return np.concatenate(
            [_affine(MatrixRows(b), self.w, self.offset, rounding) for b in blocks]
        )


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

    def _estimate(self, X: Any, size: float) -> tuple[Array, Any]:
        points = self.table.points
        is_full = 0 < self.table.n * self.width <= 20 * points.size
        if not (isinstance(self.kernel, RBF) and is_full and X.shape[0] >= 100):
            return super()._estimate(X, size)
        sums, error = rough.rbf_sums(self.kernel.gamma, dense(points), self.w, X)
        return sums + self.offset, error


def _affine(rows: MatrixRows, w: Array, offset: float, rounding: float) -> Array:
    scores, size = rows.accurate_scores(w, offset)[0], np.abs(w)
    near = where(np.abs(scores) <= 2 * rounding * (rows.extent.magnitude @ size + abs(offset)))
    if len(near):
        own = abs(rows.X[near]) @ size + abs(offset)
        scores[near[np.abs(scores[near]) <= rounding * own]] = 0.0
    return scores


def _is_plain(X: Any) -> bool:
    """Whether X is a table of numbers in memory, which can be multiplied as it is."""
    is_table = type(X) in (np.ndarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix)
    return is_table and X.dtype.kind in "fiub" and X.ndim == 2 and 0 not in X.shape
