"""Sums of products that survive cancellation.

On raw data Zᵀα can be 1e20 times smaller than its terms, so float64 proves nothing about it.
Here every product is split exactly into two floats, and those are added into three accumulators.
A result is a *double-double*: a high and a low row, which add up to about 32 digits.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64
from numba.extending import intrinsic, register_jitable

from qpforms.numerics import threads
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, Index, Matrix, frozen
from qpforms.numerics.jit import INNER, jit
from qpforms.numerics.processor import HAS_FMA
from qpforms.numerics.row_loops import AHEAD, Stored, fetch, row, stored

# Sums of fewer rows than this are over before a second thread could start.
THREADED_ROWS = 5000
# One long chain of additions is slow, so a longer vector is summed as many columns.
LONG_VECTOR, LANES = 1000, 32

_IN_ORDER = np.empty(0, dtype=np.intp)
_ONES = np.ones(16)
_SPLITTER = 2.0**27 + 1
_TERNARY = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)


def error_factor(terms: int) -> float:
    """A sum's double-double is off by at most EPS²·|sum| plus this times Σ|terms|."""
    return ((terms + 2) * EPS) ** 3


def widen(high: Array) -> DoubleDouble:
    wide = np.zeros((2, len(high)))
    wide[0] = high
    return wide


def of_fraction(value: Fraction) -> tuple[float, float]:
    high = float(value)
    numerator, denominator = high.as_integer_ratio()
    rest = value.numerator * denominator - numerator * value.denominator
    return high, rest / (value.denominator * denominator)


def of_fractions(values: Sequence[int | Fraction]) -> DoubleDouble:
    high = [float(value) for value in values]
    low = [v != h and float(v - Fraction(h)) for v, h in zip(values, high, strict=True)]
    return np.array([high, low], dtype=np.float64)


def to_fraction(high_and_low: Iterable[float]) -> Fraction:
    return sum(map(Fraction, high_and_low), Fraction(0))


def weighted_sum(X: Matrix, coef: Array, index: Index | None = None) -> DoubleDouble:
    """Σ coef[k]·X[index[k]]."""
    rows = stored(X)
    coef = np.ascontiguousarray(coef)
    if index is None or len(index) < THREADED_ROWS:
        return _accumulated(rows, _IN_ORDER if index is None else index, coef, X.shape[1])[:2]

    def add_part(part: slice) -> Array:
        return _accumulated(rows, index[part], coef[part], X.shape[1])

    first, *others = threads.split(add_part, len(index), len(index) * X.size / X.shape[0])
    return add(first, *others) if others else first[:2]


def total(values: Array) -> Array:
    """The sum of a vector, high and low."""
    if len(values) > LONG_VECTOR:
        cut = len(values) % LANES
        rows = stored(values[cut:].reshape(-1, LANES))
        lanes = _accumulated(rows, _IN_ORDER, np.ones(len(rows)), LANES)
        values = np.append(lanes, values[:cut])
    return _sum_of_own(values[:, None], np.ones(len(values)))[:, 0]


def scatter(values: Array, index: Index, size: int) -> DoubleDouble:
    """The sums of the values that share an index."""
    one_sparse_row = frozen(values), frozen(index), frozen(np.array([0, len(index)]))
    return _accumulated(one_sparse_row, _IN_ORDER, np.ones(1), size)[:2]


def add(*terms: Array) -> DoubleDouble:
    """The sum of a few double-doubles and plain vectors."""
    stacked = np.concatenate([term if term.ndim == 2 else term[None] for term in terms])
    count = len(stacked)
    return _sum_of_own(stacked, _ONES[:count] if count < len(_ONES) else np.ones(count))


def scaled(vector: DoubleDouble, factor: tuple[float, float]) -> DoubleDouble:
    """A vector times one number, given high and low."""
    high, low = factor
    return weighted_sum(np.concatenate([vector, vector]), np.array([high, high, low, low]))


def times(first: DoubleDouble, second: DoubleDouble) -> DoubleDouble:
    """The product, entry by entry, with an array that broadcasts to the first."""
    out = np.array(first, order="C")
    _multiply(out.reshape(2, -1), np.broadcast_to(second, out.shape).copy().reshape(2, -1))
    return out


def row_squares(X: Matrix) -> DoubleDouble:
    """|x_i|² for each row."""
    out = np.zeros((2, X.shape[0]))
    if isinstance(X, np.ndarray):
        _add_squares(frozen(X.ravel()), np.arange(len(X) + 1) * X.shape[1], out)
    else:
        _add_squares(frozen(X.data), X.indptr.astype(np.intp), out)
    return out


def _sum_of_own(X: Array, coef: Array) -> DoubleDouble:
    """`weighted_sum` in fewer calls, for a dense array that nobody else holds."""
    X = np.ascontiguousarray(X)
    X.setflags(write=False)
    accumulators = np.zeros((3, X.shape[1]))
    _add_rows(X, _IN_ORDER, coef, accumulators)
    return accumulators[:2]


def _accumulated(X: Stored, index: Index, coef: Array, width: int) -> Array:
    accumulators = np.zeros((3, width))
    _add_rows(X, index, coef, accumulators)
    return accumulators


@intrinsic
def _fma(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return float64(float64, float64, float64), lambda _, builder, __, args: builder.fma(*args)


@intrinsic
def _fmuladd(_context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        function = builder.module.declare_intrinsic("llvm.fmuladd", [args[0].type], _TERNARY)
        return builder.call(function, args)

    return float64(float64, float64, float64), emit


@register_jitable(**INNER)
def _halves(a: float) -> tuple[float, float]:
    """Two numbers of 26 bits that add up to a (Veltkamp)."""
    raised = _SPLITTER * a
    high = raised - (raised - a)
    return high, a - high


@register_jitable(**INNER)
def _fma_by_halves(a: float, b: float, c: float) -> float:
    """The products of halves are exact, and so give the error of a·b (Dekker)."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    product = a * b
    error = (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low
    total, carry = two_sum(product, c)
    return total + (carry + error)


# a·b + c, rounded once. Without the instruction, EPS² of a·b may be lost too, unless c is −a·b.
fma: Any = _fma if HAS_FMA else _fma_by_halves
# a·b + c, rounded once or twice, whichever is quicker.
mul_add: Any = _fmuladd


@register_jitable
def two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b and its rounding error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@register_jitable
def two_product(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """The product of two double-doubles."""
    high = a * b
    return two_sum(high, fma(a, b_low, fma(a_low, b, fma(a, b, -high))))


@jit
def _add_rows(X: Stored, index: Index, coef: Array, total: Array) -> None:
    high, mid, low = total[0], total[1], total[2]
    for k in range(len(coef)):
        if k + AHEAD < len(index):
            fetch(*row(X, index[k + AHEAD]))
        entries, columns = row(X, index[k] if len(index) else k)
        if coef[k] != 0:
            _add_row(entries, columns, coef[k], high, mid, low)
    for j in range(len(high)):
        top, rest = two_sum(high[j], mid[j])
        rest, low[j] = two_sum(rest, low[j])
        high[j], mid[j] = two_sum(top, rest)


@register_jitable(**INNER)
def _add_row(entries: Array, columns: Any, c: float, high: Array, mid: Array, low: Array) -> None:
    for p in range(len(entries)):
        j = p if columns is None else columns[p]
        entry = entries[p]
        top, middle, bottom = high[j], mid[j], low[j]
        top, carry = two_sum(top, c * entry)
        middle, first = two_sum(middle, carry)
        middle, second = two_sum(middle, fma(c, entry, -(c * entry)))
        high[j] = top
        mid[j] = middle
        low[j] = bottom + (first + second)


@jit
def _multiply(out: DoubleDouble, other: DoubleDouble) -> None:
    for j in range(out.shape[1]):
        out[0, j], out[1, j] = two_product(out[0, j], out[1, j], other[0, j], other[1, j])


@jit
def _add_squares(data: Array, starts: Index, out: DoubleDouble) -> None:
    for i in range(out.shape[1]):
        for value in data[starts[i] : starts[i + 1]]:
            square = value * value
            high, carry = two_sum(out[0, i], square)
            out[0, i], out[1, i] = two_sum(high, out[1, i] + (carry + fma(value, value, -square)))
