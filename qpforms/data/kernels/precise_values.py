"""Kernel values to about 30 digits, entry by entry."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numba.extending import register_jitable

from qpforms.numerics import precise, threads
from qpforms.numerics.arrays import Array, DoubleDouble, Matrix
from qpforms.numerics.jit import INNER, jit
from qpforms.numerics.precise import fma, mul_add, two_product, two_sum

# The relative error of a few hundred products and sums, and the absolute error of `gaussian`.
PRODUCT_ERROR, GAUSSIAN_ERROR = 1e-28, 1e-26
# exp(x) is found as exp(x/2¹²) squared 12 times, for which 15 terms of the series give 32 digits.
SQUARINGS = 12
_TAYLOR = precise.of_fractions([Fraction(1, math.factorial(k)) for k in range(14, -1, -1)])
NEGLIGIBLE_EXPONENT = -80  # its exp is far below GAUSSIAN_ERROR
_LEAST_SMALL = NEGLIGIBLE_EXPONENT / 2**SQUARINGS
STRIP = 256  # values at a time, whose work stays in the processor's first cache
EXP_COLUMNS = 8  # an exp costs about as much as so many columns


def products(X: Matrix, row: int, columns: Matrix) -> DoubleDouble:
    """The inner products of one row of X with points that are stored feature by feature."""
    if isinstance(X, np.ndarray):
        return precise.weighted_sum(columns, X[row])
    part = slice(X.indptr[row], X.indptr[row + 1])
    return precise.weighted_sum(columns, X.data[part].copy(), X.indices[part].astype(np.intp))


def weighted_sums(rows: Iterable[DoubleDouble], coef: Array) -> DoubleDouble:
    """The product of each row of values with coef."""
    twice = np.tile(coef, 2)
    return np.hstack([precise.weighted_sum(row.reshape(-1, 1), twice) for row in rows])


def gaussian(distances: DoubleDouble, gamma: float) -> DoubleDouble:
    """exp(−gamma·distances)."""
    small = precise.times(distances, np.array([[-gamma / 2**SQUARINGS], [0.0]]))
    negligible = small[0] < _LEAST_SMALL
    small[:, negligible] = 0.0
    values = np.empty_like(small)
    _exponentiate(small, _TAYLOR, values)
    values[:, negligible] = 0.0
    return values


def gaussian_sums(targets: Array, sources: Array, coef: Array, gamma: float) -> DoubleDouble:
    """Σ_j coef_j·exp(−gamma·|target − sources[j]|²) for each target, from exact differences."""
    n, d = sources.shape
    width = min(n + 1, STRIP)
    padding = -n % width
    by_strip = np.pad(sources, ((0, padding), (0, 0))).reshape(-1, width, d)
    strips = np.ascontiguousarray(by_strip.transpose(0, 2, 1))
    weights = np.pad(coef, (0, padding)).reshape(-1, width)
    rate = -gamma / 2**SQUARINGS
    sums = np.zeros((len(targets), 2))

    def job(part: slice) -> None:
        work = np.empty((3, 2, width))
        _add_gaussians(targets[part], strips, weights, rate, _TAYLOR, work, sums[part])

    threads.share(job, len(targets), len(targets) * n * (d + EXP_COLUMNS))
    return sums.T


@jit
def _add_gaussians(
    targets: Array,
    strips: Array,
    weights: Array,
    rate: float,
    series: DoubleDouble,
    work: Array,
    sums: Array,
) -> None:
    small, values, totals = work[0], work[1], work[2]
    width = strips.shape[2]
    for i in range(len(targets)):
        for j in range(width):
            totals[0, j] = totals[1, j] = 0.0
        for strip in range(len(strips)):
            _small_exponents(targets[i], strips[strip], rate, small[0], small[1])
            _exponentiate(small, series, values)
            _add_products(values[0], values[1], weights[strip], totals[0], totals[1])
        for j in range(width):
            sums[i, 0], sums[i, 1] = _plus(sums[i, 0], sums[i, 1], totals[0, j], totals[1, j])


@register_jitable(**INNER)
def _plus(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    high, carry = two_sum(a, b)
    return two_sum(high, carry + (a_low + b_low))


@register_jitable(**INNER)
def _small_exponents(target: Array, strip: Array, rate: float, high: Array, low: Array) -> None:
    for j in range(len(high)):
        high[j] = low[j] = 0.0
    for k in range(len(target)):
        own, column = target[k], strip[k]
        for j in range(len(high)):
            step, step_low = two_sum(column[j], -own)
            square = step * step
            square_low = mul_add(2 * step, step_low, fma(step, step, -square))
            high[j], carry = two_sum(high[j], square)
            low[j] += carry + square_low
    for j in range(len(high)):
        top, rest = two_product(high[j], low[j], rate, 0.0)
        high[j] = top if top > _LEAST_SMALL else _LEAST_SMALL
        low[j] = rest if top > _LEAST_SMALL else 0.0


@register_jitable(**INNER)
def _add_products(values: Array, values_low: Array, coef: Array, high: Array, low: Array) -> None:
    for j in range(len(high)):
        term, term_low = two_product(values[j], values_low[j], coef[j], 0.0)
        high[j], low[j] = _plus(high[j], low[j], term, term_low)


@jit
def _exponentiate(small: DoubleDouble, series: DoubleDouble, out: DoubleDouble) -> None:
    x, x_low = small[0], small[1]
    high, low = out[0], out[1]
    for j in range(len(x)):
        high[j], low[j] = series[0, 0], series[1, 0]
    for k in range(1, series.shape[1]):
        term, term_low = series[0, k], series[1, k]
        for j in range(len(x)):
            top, rest = two_product(high[j], low[j], x[j], x_low[j])
            high[j], carry = two_sum(top, term)
            low[j] = carry + (rest + term_low)
    for _ in range(SQUARINGS):
        for j in range(len(x)):
            high[j], low[j] = two_product(high[j], low[j], high[j], low[j])
