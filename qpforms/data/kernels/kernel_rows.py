"""Rows φ(x_i) that are known through their inner products. A vector holds coefficients of them."""

import numpy as np

from qpforms.data.extent import Extent
from qpforms.data.kernels.matrix import KernelMatrix, Product
from qpforms.data.kernels.values import PolynomialValues, RBFValues
from qpforms.data.repeats import first_copies
from qpforms.data.rows import Rows
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, Index, Matrix
from qpforms.numerics.halfspaces import Halfspaces

# The relative error of a point's length, and of K·v in plain floats for a v of rounding errors.
LENGTH_ERROR, PLAIN_PRODUCT_ERROR = 1e-12, 1e-9
# An error above this share of a score, in any support row, would show in the objective.
FELT_IN_OBJECTIVE = 1e-8
# |w|² below this share of R² is rounding in the kernel values. A score far above it is not.
ZERO_SQUARE, CLEAR_SCORE = 1e-14, 1e-6
PROBES = 4  # rows whose scores usually show that w is not 0, without all the kernel values


class KernelRows(Rows):
    """The rows flip_i·φ(x_index[i]), in a space with one coordinate for each training point."""

    explicit = False

    def __init__(
        self, matrix: KernelMatrix, index: Index, flip: Array, entry_error: float = 0.0
    ) -> None:
        self.entry_error = entry_error
        self.matrix = matrix
        self.index = index
        self.flip = flip
        self.n = len(index)
        self.d = matrix.n
        radius = float(matrix.norms[index].max()) * (1 + LENGTH_ERROR)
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

    def shortfalls(self, x: DoubleDouble, halfspaces: Halfspaces, r: Array) -> Array:
        matrix, d = self.matrix, self.d
        w, w_low = x[0, :d], x[1, :d]
        factor = -halfspaces.sign * self.flip
        rest = np.empty((3, self.n))  # the terms beside the score
        rest[:2] = -x[:, d:].take(halfspaces.group, axis=1) * halfspaces.a
        rest[2] = halfspaces.q
        if w_low.any():
            rest = np.vstack([rest, factor * matrix.times(w_low)[0, self.index]])

        def fill(product: Product) -> Array:
            r[:] = precise.add(product.values.take(self.index, axis=1) * factor, rest)[0]
            return product.error[self.index]

        product = matrix.precise_times(w)
        error = fill(product)
        t_size = float(np.abs(x[0, d:]).max())
        unit = float(np.abs(halfspaces.q).max()) or t_size or float(np.abs(r).max())
        is_near_margin = np.abs(r) < 4 * error
        is_in_objective = (error > FELT_IN_OBJECTIVE * unit) & (w[self.index] != 0)
        is_coarse = error > matrix.budget.accuracy * unit
        doubtful = self.index[(is_near_margin | is_in_objective) & is_coarse]
        if len(doubtful):
            product = matrix.sharpened(product, np.unique(doubtful))
            error = fill(product)
        if self.entry_error:
            error = error + self.entry_error * self.extent.radius * sum(product.norm)
        return error + PLAIN_PRODUCT_ERROR * self.score_size(w_low) + 4 * EPS**2 * t_size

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

    def half_squares(self) -> tuple[DoubleDouble, float]:
        table, gram = self.matrix.table, self.matrix.given
        if gram is not None:
            return precise.widen(gram.diagonal()[self.index] / 2), 0.0
        if isinstance(table, RBFValues):
            return precise.widen(np.array([0.5])), 0.0
        assert isinstance(table, PolynomialValues)
        error = (table.precise_error + 2 * self.entry_error) * self.extent.radius**2
        return table.precise_diagonal()[:, self.index] / 2, error

    def norm(self, w: Array) -> float:
        return self._norm(w)[0]

    def norm_error(self, w: Array) -> float:
        return self._norm(w)[1]

    def unsigned_norm(self, w: Array) -> float:
        return float(self.matrix.norms @ np.abs(w))

    def vanishes(self, w: Array, sizes: Array | None = None) -> bool:
        square_radius = self.extent.radius**2
        for probe in self.index[:: max(1, self.n // PROBES)]:
            values = self.matrix.times(np.eye(1, self.d, probe)[0])[0]
            if abs(values @ w) > CLEAR_SCORE * square_radius:
                return False
        return self.norm(w) ** 2 <= ZERO_SQUARE * square_radius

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
