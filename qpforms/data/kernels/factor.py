"""The feature map of a given Gram matrix that has, exactly, a low rank."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.linalg import lapack

from qpforms.data.kernels.values import KernelValues
from qpforms.numerics import integers, precise
from qpforms.numerics.arrays import EPS, TINY, Array, Index, Matrix

# Beyond these, the exact arithmetic that finds the factor takes longer than a solve.
MAX_ROWS, MAX_RANK, MAX_BITS = 300, 32, 200
# A pivot below this share of the largest entry has lost half of its digits.
CLEAR_PIVOT = 1e-9
ALIKE = 0.99  # entries within this share of the largest
ROOT_BITS = 200  # to which square roots are taken


class LowRankFeatures:
    """φ(x) = L⁻¹·k(pivots, x), where LLᵀ is the pivots' Gram matrix."""

    rounding = 2 * EPS

    def __init__(self, pivots: KernelValues, inverse: Array) -> None:
        self.pivots = pivots
        self.count = pivots.n
        self.inverse = inverse  # each row of L⁻¹ as three vectors that add up to it, side by side

    @classmethod
    def of(cls, gram: Array, table: KernelValues) -> "LowRankFeatures | None":
        """None unless the matrix is small, ill-conditioned and exactly semidefinite."""
        if len(gram) > MAX_ROWS or (pivots := _pivots(gram)) is None:
            return None
        inverse = _inverse_factor(gram[np.ix_(pivots, pivots)])
        return None if inverse is None else cls(table.take(pivots), inverse)

    def __call__(self, X: Matrix) -> Array:
        return self.precise(self.sources(X))[0][0]

    def sources(self, X: Matrix) -> Array:
        return self.pivots.values(X)

    def precise(self, sources: Array) -> tuple[Array, float]:
        thrice = np.ascontiguousarray(np.tile(sources, 3).T)
        features = np.stack([precise.weighted_sum(thrice, row) for row in self.inverse], axis=2)
        terms = np.abs(self.inverse) @ np.abs(thrice).max(axis=1)
        cancellation = float((terms / (np.abs(features[0]).max(axis=0) + TINY)).max())
        return features, 4 * EPS**2 + 2 * precise.error_factor(len(thrice)) * cancellation

    def whole(self, sources: Array) -> Any:
        return integers.whole(sources, 0)


def _pivots(gram: Array) -> Index | None:
    """Rows that span all the others exactly, if they are few and floats would lose digits."""
    lower, order, rank, _ = lapack.dpstrf(gram, tol=0.0, lower=True)
    clear = np.count_nonzero(lower.diagonal()[:rank] ** 2 > CLEAR_PIVOT * gram.max())
    if not 0 < clear <= min(MAX_RANK, len(gram) - 1):
        return None
    import flint  # slow to import, and seldom needed

    # A rounded matrix has full rank, which its first rows show.
    for rows in (order[: MAX_RANK + 1] - 1, order - 1):
        odd, exponents = integers.split(gram[np.ix_(rows, rows)])
        if np.ptp(exponents) > MAX_BITS:
            return None
        whole = flint.fmpz_mat(
            (odd.astype(object) << (exponents - exponents.min()).astype(object)).tolist()
        )
        if len(pivots := integers.independent_columns(whole)) > MAX_RANK:
            return None
    # At full rank, small eigenvalues are rounding, unless the points are all nearly alike.
    is_meant = len(pivots) < len(np.unique(gram, axis=0)) or gram.min() > ALIKE * gram.max()
    return order[pivots] - 1 if is_meant and whole.rank() == len(pivots) else None


def _inverse_factor(gram: Array) -> Array | None:
    """`LowRankFeatures.inverse`, or None if the matrix is not positive definite."""
    import flint

    size = len(gram)
    exact = np.array([[flint.fmpq(*v.as_integer_ratio()) for v in row] for row in gram.tolist()])
    inverse = np.zeros((size, 3, size))
    for j in range(size):
        block = flint.fmpq_mat(exact[: j + 1, : j + 1].tolist())
        if block.det() <= 0:
            return None
        solved = block.solve(flint.fmpq_mat(j + 1, 1, [0] * j + [1])).entries()
        column = [Fraction(int(value.p), int(value.q)) for value in solved]
        top, bottom = column[-1].as_integer_ratio()
        root = Fraction(math.isqrt(top * bottom << 2 * ROOT_BITS), bottom << ROOT_BITS)
        for k, value in enumerate(column):
            rest = value / root
            for part in range(3):
                inverse[j, part, k] = float(rest)
                rest -= Fraction(float(rest))
    return inverse.reshape(size, -1)
