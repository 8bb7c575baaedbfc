"""Kernel values to about 30 digits, entry by entry, as pairs (see `precise`)."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numba.extending import register_jitable

from qpforms.core import precise
from qpforms.core.arrays import Array, Index, Matrix, frozen
from qpforms.core.jit import jit
from qpforms.core.precise import fma, two_sum

# The relative error of a few hundred products and sums, and the absolute error of `gaussian`.
PRODUCT_ERROR, GAUSSIAN_ERROR = 1e-28, 1e-26
_SQUARINGS = 12


def of(values: list[Any]) -> Array:
    """Integers or Fractions as a pair."""
    high = [float(value) for value in values]
    low = [v != h and float(v - Fraction(h)) for v, h in zip(values, high, strict=True)]
    return np.array([high, low])


_TAYLOR = of([Fraction(1, math.factorial(k)) for k in range(14, -1, -1)])


def products(X: Matrix, row: int, columns: Matrix) -> Array:
    """The inner products of one row of X with points that are stored feature by feature."""
    if isinstance(X, np.ndarray):
        return precise.weighted_sum(columns, X[row])
    part = slice(X.indptr[row], X.indptr[row + 1])
    return precise.weighted_sum(columns, X.data[part].copy(), X.indices[part].astype(np.intp))


def squared_lengths(X: Matrix) -> Array:
    out = np.zeros((2, X.shape[0]))
    if isinstance(X, np.ndarray):
        _add_squares(frozen(X.ravel()), np.arange(len(X) + 1) * X.shape[1], out)
    else:
        _add_squares(frozen(X.data), X.indptr.astype(np.intp), out)
    return out


def gaussian(distances: Array, gamma: float) -> Array:
    """exp(−gamma·distances), from a Taylor series at a small fraction of the exponent."""
    small = times(distances, np.array([[-gamma / 2**_SQUARINGS], [0.0]]))
    negligible = small[0] < -80 / 2**_SQUARINGS
    small[:, negligible] = 0.0
    values = np.zeros_like(small)
    _exponentiate(small, _TAYLOR, values)
    values[:, negligible] = 0.0
    return values


def times(first: Array, second: Array) -> Array:
    """The product of a pair with a pair that broadcasts to it."""
    out = np.array(first, order="C")
    _multiply(out.reshape(2, -1), np.broadcast_to(second, out.shape).copy().reshape(2, -1))
    return out


@register_jitable
def _product(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    high = a * b
    return two_sum(high, fma(a, b_low, fma(a_low, b, fma(a, b, -high))))


@jit
def _multiply(out: Array, other: Array) -> None:
    for j in range(out.shape[1]):
        out[0, j], out[1, j] = _product(out[0, j], out[1, j], other[0, j], other[1, j])


@jit
def _exponentiate(small: Array, series: Array, out: Array) -> None:
    x, x_low, high, low = small[0], small[1], out[0], out[1]
    for k in range(series.shape[1]):
        term, term_low = series[0, k], series[1, k]
        for j in range(len(x)):
            top, rest = _product(high[j], low[j], x[j], x_low[j])
            high[j], carry = two_sum(top, term)
            low[j] = carry + (rest + term_low)
    for _ in range(_SQUARINGS):
        for j in range(len(x)):
            high[j], low[j] = _product(high[j], low[j], high[j], low[j])


@jit
def _add_squares(data: Array, starts: Index, out: Array) -> None:
    for i in range(out.shape[1]):
        for value in data[starts[i] : starts[i + 1]]:
            square = value * value
            high, carry = two_sum(out[0, i], square)
            out[0, i], out[1, i] = two_sum(high, out[1, i] + (carry + fma(value, value, -square)))
