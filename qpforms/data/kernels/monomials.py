"""The feature map of a polynomial kernel."""

import math
from collections import Counter
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from qpforms.data.kernels import precise_values
from qpforms.data.kernels.functions import Polynomial
from qpforms.numerics import integers, precise
from qpforms.numerics.arrays import EPS, TINY, Array, Index, Matrix, dense


class Monomials:
    """A `FeatureMap` on d columns. In its sources, a constant column stands for coef0."""

    def __init__(self, kernel: Polynomial, d: int) -> None:
        self.kernel = kernel
        self.columns = d + (kernel.coef0 > 0)
        self.count = math.comb(self.columns + kernel.degree - 1, kernel.degree)
        self.rounding = (kernel.degree + 1) * EPS

    def __call__(self, X: Matrix) -> Array:
        return self._products(self.sources(X)) * self._scales[0]

    def sources(self, X: Matrix) -> Array:
        return np.column_stack([dense(X), np.ones(X.shape[0])])[:, : self.columns]

    def whole(self, sources: Array) -> Any:
        return self._products(integers.whole(sources, 0))

    def _products(self, sources: Any) -> Any:
        """The bare monomials, in whatever arithmetic the array has."""
        result = sources.take(self._factors[:, 0], axis=1)
        for factor in self._factors.T[1:]:
            result *= sources.take(factor, axis=1)
        return result

    def precise(self, sources: Array) -> tuple[Array, float]:
        entries = np.stack([sources, np.zeros_like(sources)])
        factors = (entries.take(factor, axis=2) for factor in self._factors.T)
        return precise.times(
            reduce(precise.times, factors), self._scales[:, None]
        ), precise_values.PRODUCT_ERROR

    @cached_property
    def _factors(self) -> Index:
        return np.array(
            list(combinations_with_replacement(range(self.columns), self.kernel.degree))
        )

    @cached_property
    def _scales(self) -> Array:
        """The monomials' coefficients, as a double-double."""
        kernel = self.kernel
        repeats = (Counter(row).values() for row in self._factors.tolist())
        orderings = [
            math.factorial(kernel.degree) // math.prod(map(math.factorial, counts))
            for counts in repeats
        ]
        weights = precise.widen(np.full(self.columns, kernel.gamma))
        weights[0, -1] = kernel.coef0 or kernel.gamma
        factors = (weights[:, factor] for factor in self._factors.T)
        square = reduce(precise.times, factors, precise.of_fractions(orderings))
        root = precise.widen(np.sqrt(square[0]))
        root[1] = precise.add(square, -precise.times(root, root))[0] / (2 * root[0] + TINY)
        return root
