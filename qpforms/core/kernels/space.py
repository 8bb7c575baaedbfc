"""Rows φ(x_i) that are known through their inner products. A vector holds coefficients of them."""

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index, Matrix
from qpforms.core.kernels.matrix import KernelMatrix, Product
from qpforms.core.repeats import first_copies
from qpforms.core.rows import Extent, Rows


class KernelRows(Rows):
    """The rows flip_i·φ(x_index[i]), in a space with one coordinate for each training point."""

    explicit = False

    def __init__(
        self, matrix: KernelMatrix, index: Index, flip: Array, entry_error: float = 0.0
    ) -> None:
        self.entry_error = entry_error
        self.matrix, self.index, self.flip = matrix, index, flip
        self.n, self.d = len(index), matrix.n
        radius = float(matrix.norms[index].max()) * (1 + 1e-12)
        self.extent = Extent(-radius * matrix.norms, radius * matrix.norms, radius, self.d)

    @classmethod
    def of(cls, matrix: KernelMatrix, points: Matrix, entry_error: float = 0.0) -> "KernelRows":
        """Equal points share a coordinate, so that large multipliers on them cancel exactly."""
        return cls(matrix, first_copies(points), np.ones(matrix.n), entry_error)

    @classmethod
    def of_gram(cls, gram: Array) -> "KernelRows":
        return cls(KernelMatrix.of_gram(gram), np.arange(len(gram)), np.ones(len(gram)))

    def scores(self, w: Array) -> Array:
        return self.flip * self.matrix.precise_times(w).values[0, self.index]

    def shortfalls(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Array:
        matrix, factor, scale = self.matrix, -sign * self.flip, q or abs(x[0, -1])
        product, low = matrix.precise_times(x[0, :-1]), x[1, :-1]
        rest = precise.add(
            -x[:, -1:] * a, np.full(self.n, q), factor * matrix.times(low)[0, self.index]
        )

        def shortfalls(product: Product) -> Array:
            return precise.add(product.values[:, self.index] * factor, rest)[0]

        r[:], error = shortfalls(product), product.error[self.index]
        # The gap feels errors near the margin, and the objective large ones in any support row.
        felt = (np.abs(r) < 4 * error) | ((error > 1e-8 * scale) & (x[0, self.index] != 0))
        doubtful = self.index[felt & (error > matrix.budget.accuracy * scale)]
        if len(doubtful):
            product = matrix.sharpened(product, np.unique(doubtful))
            r[:], error = shortfalls(product), product.error[self.index]
        if self.entry_error:
            error = error + self.entry_error * self.extent.radius * sum(product.norm)
        return error + 1e-9 * self.score_size(low) + 4 * EPS**2 * abs(x[0, -1])

    def combine(self, coef: Array) -> Array:
        return np.bincount(self.index, self.flip * coef, self.d).astype(np.float64)

    def precise_combine(self, coef: Array, index: Index) -> Array:
        return precise.scatter(self.flip[index] * coef, self.index[index], self.d)

    def take(self, index: Index, resurvey: bool = False) -> "KernelRows":
        return KernelRows(self.matrix, self.index[index], self.flip[index], self.entry_error)

    def mirrored(self) -> "KernelRows":
        flip = np.append(self.flip, -self.flip)
        return KernelRows(self.matrix, np.tile(self.index, 2), flip, self.entry_error)

    def fresh(self) -> "KernelRows":
        return KernelRows(self.matrix.emptied(), self.index, self.flip, self.entry_error)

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
        if product.norm[1] > product.norm[0] and not self.matrix.table.is_positive:  # as at w = 0
            product = self.matrix.sharpened(product, np.flatnonzero(w))
        self.matrix.last = last or self.matrix.last
        return product.norm
