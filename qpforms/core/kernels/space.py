"""Rows φ(x_i) that are known through their inner products. A vector holds coefficients of them."""

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index
from qpforms.core.kernels.functions import Precomputed
from qpforms.core.kernels.matrix import Budget, KernelMatrix
from qpforms.core.kernels.tables import GivenTable, Table
from qpforms.core.rows import Extent, Rows


class KernelRows(Rows):
    """The rows flip_i·φ(x_index[i]), in a space with one coordinate for each training point."""

    explicit = False

    def __init__(self, matrix: KernelMatrix, index: Index, flip: Array) -> None:
        self.matrix, self.index, self.flip = matrix, index, flip
        self.n, self.d = len(index), matrix.n
        radius = float(matrix.norms[index].max()) * (1 + 1e-12)
        self.extent = Extent(-radius * matrix.norms, radius * matrix.norms, radius, self.d)

    @classmethod
    def of(cls, matrix: KernelMatrix) -> "KernelRows":
        return cls(matrix, np.arange(matrix.n), np.ones(matrix.n))

    @classmethod
    def of_gram(cls, gram: Array, table: Table | None = None) -> "KernelRows":
        table = table or GivenTable(Precomputed(), np.arange(len(gram), dtype=np.float64)[:, None])
        return cls.of(KernelMatrix(table, np.sqrt(np.abs(gram.diagonal())), Budget(), gram))

    def scores(self, w: Array) -> Array:
        return self.flip * self.matrix.precise_times(w).values[0, self.index]

    def sharpen(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Array:
        product, factor = self.matrix.precise_times(x[0, :-1]), -sign * self.flip

        def shortfalls(values: Array, rows: Index | slice) -> Array:
            constant = np.full(values.shape[1], q)
            return precise.add(values * factor[rows], -x[:, -1:] * a[rows], constant)[0]

        r[:] = shortfalls(product.values[:, self.index], slice(None))
        error = product.error[self.index]
        wanted = self.matrix.budget.accuracy * (q or abs(x[0, -1]))
        doubtful = np.flatnonzero((np.abs(r) < 4 * error) & (error > wanted))
        if len(doubtful):
            values, error[doubtful] = self.matrix.extended_times(product, self.index[doubtful])
            r[doubtful] = shortfalls(values, doubtful)
        return error + self.score_size(x[1, :-1])

    def combine(self, coef: Array) -> Array:
        return np.bincount(self.index, self.flip * coef, self.d).astype(np.float64)

    def precise_combine(self, coef: Array, index: Index) -> Array:
        return precise.scatter(self.flip[index] * coef, self.index[index], self.d)

    def take(self, index: Index, resurvey: bool = False) -> "KernelRows":
        return KernelRows(self.matrix, self.index[index], self.flip[index])

    def mirrored(self) -> "KernelRows":
        return KernelRows(self.matrix, np.tile(self.index, 2), np.append(self.flip, -self.flip))

    def fresh(self) -> "KernelRows":
        return KernelRows(self.matrix.emptied(), self.index, self.flip)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        self.matrix.gram(self.index[index], signs * self.flip[index], out)

    def norm(self, w: Array) -> float:
        return self._norm(w)[0]

    def norm_error(self, w: Array) -> float:
        return self._norm(w)[1]

    def unsigned_norm(self, w: Array) -> float:
        return float(self.matrix.norms @ np.abs(w))

    def vanishes(self, w: Array) -> bool:
        # Its product with a few rows usually settles this, without all the kernel values.
        rounding, probes = 1e-12 * self.extent.radius**2, self.index[:: max(1, self.n // 4)]
        units = (np.eye(1, self.d, probe)[0] for probe in probes)
        if any(abs(self.matrix.times(unit)[0] @ w) > 1e6 * rounding for unit in units):
            return False
        return self.norm(w) ** 2 <= rounding / 100

    def _norm(self, w: Array) -> tuple[float, float]:
        """|w| and a bound on its error."""
        last = self.matrix.last
        if last is not None and last.w.any():
            # Most vectors asked about are multiples of the solution, but for its rounding.
            factor = float(w @ last.w / (last.w @ last.w))
            rest = self.unsigned_norm(w - factor * last.w)
            if rest <= 64 * EPS * max(abs(factor), 1) * self.unsigned_norm(last.w):
                norm, error = last.norm
                return abs(factor) * norm, abs(factor) * error + 2 * rest
        product = self.matrix.precise_times(w)
        self.matrix.last = last or self.matrix.last
        return product.norm
