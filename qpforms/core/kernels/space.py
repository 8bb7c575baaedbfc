"""Rows φ(x_i) that are known through their inner products. A vector holds coefficients of them."""

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index
from qpforms.core.kernels.matrix import KernelMatrix
from qpforms.core.rows import Extent, Rows


class KernelRows(Rows):
    """The rows flip_i·φ(x_index[i]), in a space with one coordinate for each training point."""

    explicit = False

    def __init__(self, matrix: KernelMatrix, index: Index, flip: Array) -> None:
        self.matrix, self.index, self.flip = matrix, index, flip
        self.n, self.d = len(index), matrix.n
        radius = float(matrix.norms[index].max()) * (1 + 1e-12)
        self.extent = Extent(-radius * matrix.norms, radius * matrix.norms, radius)

    def scores(self, w: Array) -> Array:
        return self.flip * self.matrix.times(w)[self.index]

    def accurate_scores(self, w: Array, offsets: Array) -> tuple[Array, Array]:
        product = self.matrix.precise_times(w[0])

        def total(values: Array, rows: Index | slice) -> Array:
            terms = np.concatenate([values * self.flip[rows], offsets[rows].T])
            return precise.weighted_sum(terms, np.ones(len(terms)))[0]

        scores = total(product.values[:, self.index], slice(None))
        error = product.error[self.index]
        wanted = self.matrix.budget.accuracy * float(np.abs(offsets).max())
        doubtful = np.flatnonzero((np.abs(scores) < 4 * error) & (error > wanted))
        if len(doubtful):
            values, error[doubtful] = self.matrix.extended_times(product, self.index[doubtful])
            scores[doubtful] = total(values, doubtful)
        return scores, error + self.extent.magnitude @ np.abs(w[1])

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
        if any(abs(self.matrix.times(unit) @ w) > 1e6 * rounding for unit in units):
            return False
        return self.norm(w) ** 2 <= rounding / 100

    def _norm(self, w: Array) -> tuple[float, float]:
        """|w| and a bound on its error. For mere rounding noise the triangle inequality will do."""
        last, triangle = self.matrix.last, self.unsigned_norm(w)
        if triangle <= (0 if last is None else 64 * EPS * self.unsigned_norm(last.w)):
            return triangle, triangle
        product = self.matrix.precise_times(w)
        self.matrix.last = last or self.matrix.last
        square = float(precise.weighted_sum(product.values[0][:, None], w)[0, 0])
        doubt = float(np.abs(w) @ (product.error + EPS * np.abs(product.values[0])))
        norm = max(square, 0.0) ** 0.5
        return norm, min(doubt**0.5, doubt / norm) if norm else doubt**0.5
