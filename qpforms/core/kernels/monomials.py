"""The feature map of a polynomial kernel, written out.

Its Gram entries can be so large that their differences drown in rounding, where the monomials
keep every digit. They also let the linear solver do the work.
"""

import math
from collections import Counter
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from qpforms.core.arrays import EPS, Array, Index, Matrix, dense
from qpforms.core.kernels.functions import Polynomial
from qpforms.core.rows import Extent, MatrixRows


class Monomials:
    """φ, with <φ(x), φ(y)> = k(x, y), on d columns. A constant column stands for coef0."""

    def __init__(self, kernel: Polynomial, d: int) -> None:
        self.kernel, self.columns = kernel, d + (kernel.coef0 > 0)
        self.count = math.comb(self.columns + kernel.degree - 1, kernel.degree)

    def __call__(self, X: Matrix) -> Array:
        return self.products(self.padded(X)) * self._scales

    def padded(self, X: Matrix) -> Array:
        return np.column_stack([dense(X), np.ones(X.shape[0])])[:, : self.columns]

    def products(self, padded: Any) -> Any:
        """The bare monomials, in whatever arithmetic the array has."""
        result = padded.take(self._factors[:, 0], axis=1)
        for factor in self._factors.T[1:]:
            result *= padded.take(factor, axis=1)
        return result

    @cached_property
    def _factors(self) -> Index:
        return np.array(
            list(combinations_with_replacement(range(self.columns), self.kernel.degree))
        )

    @cached_property
    def _scales(self) -> Array:
        kernel = self.kernel
        orderings = [
            float(
                math.factorial(kernel.degree)
                // math.prod(map(math.factorial, Counter(row).values()))
            )
            for row in self._factors.tolist()
        ]
        weights = np.full(self.columns, kernel.gamma)
        weights[-1] = kernel.coef0 or kernel.gamma
        return np.sqrt(orderings * weights[self._factors].prod(axis=1))


class MonomialRows(MatrixRows):
    """The rows φ(x_i). Each entry was rounded a few times, which the certificate allows for."""

    def __init__(
        self, X: Array, phi: Monomials, padded: Array, flip: Array, extent: Extent | None = None
    ) -> None:
        super().__init__(X, extent)
        self.phi, self.padded, self.flip = phi, padded, flip  # X is flip·φ(padded), rounded
        self.entry_error = (phi.kernel.degree + 1) * EPS

    def take(self, index: Index, resurvey: bool = False) -> "MonomialRows":
        X, extent = dense(self.X[index]), None if resurvey else self.extent
        return MonomialRows(X, self.phi, self.padded[index], self.flip[index], extent)

    def mirrored(self) -> "MonomialRows":
        padded, flip = np.vstack([self.padded] * 2), np.append(self.flip, -self.flip)
        return MonomialRows(dense(super().mirrored().X), self.phi, padded, flip)
