"""Kernels whose feature map is written out, so that the linear solver does the work.

Gram entries can be so large that their differences drown in rounding, where the features keep
every digit.
"""

from typing import Any, Protocol

import numpy as np

from qpforms.data.extent import Extent
from qpforms.data.rows import SplitRows
from qpforms.numerics.arrays import Array, Index, Matrix, dense

# Up to this many entries, features are kept to 30 digits.
MAX_PRECISE_ENTRIES = 1_000_000


class FeatureMap(Protocol):
    """φ, with <φ(x), φ(y)> = k(x, y). A point's `sources` are the numbers that φ depends on."""

    count: int  # of features
    rounding: float  # their relative error, in floats

    def __call__(self, X: Matrix) -> Array: ...

    def sources(self, X: Matrix) -> Array: ...

    def precise(self, sources: Array) -> tuple[Array, float]:
        """The features as a double-double, and their error relative to each one's largest value."""
        ...

    def whole(self, sources: Array) -> Any:
        """Rows of integers that have the same linear dependencies as the true features."""
        ...


class FeatureRows(SplitRows):
    """The rows flip_i·φ(x_i), whose error before they were split in two is `feature_error`."""

    def __init__(
        self,
        X: Array,
        low: Array | None,
        feature_error: float,
        phi: FeatureMap,
        sources: Array,
        flip: Array,
        extent: Extent | None = None,
    ) -> None:
        super().__init__(X, low, feature_error, extent)
        self.feature_error = feature_error
        self.phi = phi
        self.sources = sources
        self.flip = flip

    @classmethod
    def of(cls, phi: FeatureMap, X: Matrix, input_error: float = 0.0) -> "FeatureRows":
        """`input_error` is the relative error that the rounding of X causes in a feature."""
        sources = phi.sources(X)
        flip = np.ones(X.shape[0])
        if len(flip) * phi.count > MAX_PRECISE_ENTRIES:
            return cls(phi(X), None, phi.rounding + input_error, phi, sources, flip)
        (high, low), error = phi.precise(sources)
        return cls(high, low, error + input_error, phi, sources, flip)

    def take(self, index: Index, resurvey: bool = False) -> "FeatureRows":
        return self._signed(index, 1.0, None if resurvey else self.extent)

    def mirrored(self) -> "FeatureRows":
        return self._signed(np.tile(np.arange(self.n), 2), np.repeat([1.0, -1.0], self.n), None)

    def _signed(self, index: Index, signs: Any, extent: Extent | None) -> "FeatureRows":
        column = np.reshape(signs, (-1, 1))
        X = dense(self.X[index]) * column
        low = None if self.low is None else dense(self.low[index]) * column
        sources = self.sources[index]
        flip = self.flip[index] * signs
        return FeatureRows(X, low, self.feature_error, self.phi, sources, flip, extent)
