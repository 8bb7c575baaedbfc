"""Kernels whose feature map is written out, so that the linear solver does the work.

Gram entries can be so large that their differences drown in rounding, where the features keep
every digit.
"""

from typing import Any, Protocol

import numpy as np

from qpforms.core.arrays import EPS, Array, Index, Matrix, dense
from qpforms.core.rows import Extent, MatrixRows


class FeatureMap(Protocol):
    """φ, with <φ(x), φ(y)> = k(x, y). A point's `sources` are the numbers that φ depends on."""

    count: int  # of features
    rounding: float  # their relative error, in floats

    def __call__(self, X: Matrix) -> Array: ...

    def rounded_off(self, sources: Array) -> Array:
        """What the floats φ lack of the true features."""
        ...

    def whole(self, sources: Array) -> Any:
        """Rows of integers that have the same linear dependencies as the true features."""
        ...


class FeatureRows(MatrixRows):
    """The rows flip_i·φ(x_i). They are rounded, which the certificate allows for."""

    def __init__(
        self, X: Array, phi: FeatureMap, sources: Array, flip: Array, extent: Extent | None = None
    ) -> None:
        super().__init__(X, extent)
        self.phi: Any = phi
        self.sources, self.flip, self.entry_error = sources, flip, phi.rounding

    def shortfalls(self, x: Array, q: float, sign: Array, a: Array, r: Array) -> Any:
        error, w, scale = super().shortfalls(x, q, sign, a, r), x[0, :-1], q or abs(x[0, -1])
        if error.max() > 1e-12 * scale:  # the scores cancel, and feel the entries' rounding
            felt = np.flatnonzero((np.abs(r) < 1e3 * error) | ((r > 0) & (error > 1e-9 * scale)))
            r[felt] -= (sign * self.flip)[felt] * (self.phi.rounded_off(self.sources[felt]) @ w)
            error[felt] *= 1e-10
            error[felt] += 2 * EPS**2 * (self.score_size(w) + abs(x[0, -1]) + q)
        return error

    def take(self, index: Index, resurvey: bool = False) -> "FeatureRows":
        X, extent = dense(self.X[index]), None if resurvey else self.extent
        return FeatureRows(X, self.phi, self.sources[index], self.flip[index], extent)

    def mirrored(self) -> "FeatureRows":
        sources, flip = np.vstack([self.sources] * 2), np.append(self.flip, -self.flip)
        return FeatureRows(dense(super().mirrored().X), self.phi, sources, flip)
