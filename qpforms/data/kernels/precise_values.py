"""Kernel values to about 30 digits, entry by entry."""

import math
from fractions import Fraction

import numpy as np

from qpforms.numerics import precise
from qpforms.numerics.arrays import DoubleDouble, Matrix
from qpforms.numerics.jit import jit
from qpforms.numerics.precise import two_product, two_sum

# The relative error of a few hundred products and sums, and the absolute error of `gaussian`.
PRODUCT_ERROR, GAUSSIAN_ERROR = 1e-28, 1e-26
# exp(x) is found as exp(x/2¹²) squared 12 times, for which 15 terms of the series give 32 digits.
SQUARINGS = 12
_TAYLOR = precise.of_fractions([Fraction(1, math.factorial(k)) for k in range(14, -1, -1)])
NEGLIGIBLE_EXPONENT = -80  # its exp is far below GAUSSIAN_ERROR


def products(X: Matrix, row: int, columns: Matrix) -> DoubleDouble:
    """The inner products of one row of X with points that are stored feature by feature."""
    if isinstance(X, np.ndarray):
        return precise.weighted_sum(columns, X[row])
    part = slice(X.indptr[row], X.indptr[row + 1])
    return precise.weighted_sum(columns, X.data[part].copy(), X.indices[part].astype(np.intp))


def gaussian(distances: DoubleDouble, gamma: float) -> DoubleDouble:
    """exp(−gamma·distances)."""
    small = precise.times(distances, np.array([[-gamma / 2**SQUARINGS], [0.0]]))
    negligible = small[0] < NEGLIGIBLE_EXPONENT / 2**SQUARINGS
    small[:, negligible] = 0.0
    values = np.zeros_like(small)
    _exponentiate(small, _TAYLOR, values)
    values[:, negligible] = 0.0
    return values


@jit
def _exponentiate(small: DoubleDouble, series: DoubleDouble, out: DoubleDouble) -> None:
    x, x_low = small[0], small[1]
    high, low = out[0], out[1]
    for k in range(series.shape[1]):
        term, term_low = series[0, k], series[1, k]
        for j in range(len(x)):
            top, rest = two_product(high[j], low[j], x[j], x_low[j])
            high[j], carry = two_sum(top, term)
            low[j] = carry + (rest + term_low)
    for _ in range(SQUARINGS):
        for j in range(len(x)):
            high[j], low[j] = two_product(high[j], low[j], high[j], low[j])
