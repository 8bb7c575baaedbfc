"""Conversions among the caller's numbers, FLINT's rationals and arrays of them."""

import numbers
from fractions import Fraction
from typing import Any

import flint
import numpy as np
from numpy.typing import NDArray

from qpforms.errors import InputError
from qpforms.numerics.arrays import DoubleDouble

# An object array of FLINT's rationals, which NumPy's operators and masks work on.
Rationals = NDArray[Any]
HUGE_ANSWER = 10**300  # near the end of float64's range


def of_number(value: Any) -> Any:
    """The rational that an integer, float, Fraction or Decimal is."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if isinstance(value, numbers.Rational):
        return flint.fmpq(int(value.numerator), int(value.denominator))
    return flint.fmpq(*value.as_integer_ratio())


def of_array(values: Any) -> Rationals:
    values = np.ravel(values)
    if values.dtype == object:
        return vector([of_number(value) for value in values.tolist()])
    distinct, copies = np.unique(values, return_inverse=True)  # weights and caps mostly repeat
    return vector([flint.fmpq(*value.as_integer_ratio()) for value in distinct.tolist()])[copies]


def vector(entries: list[Any]) -> Rationals:
    return np.fromiter(entries, dtype=object, count=len(entries))


def zeros(size: int) -> Rationals:
    return np.full(size, flint.fmpq(0), dtype=object)


def matrix(array: Rationals) -> Any:
    return flint.fmpq_mat(array.tolist())


def integer_matrix(array: Rationals) -> Any:
    return flint.fmpz_mat(array.tolist())


def entries(matrix: Any) -> Rationals:
    return vector(matrix.entries()).reshape(matrix.nrows(), matrix.ncols())


def total(values: Rationals) -> Any:
    return sum(values.tolist(), flint.fmpq(0))


def fraction(value: Any) -> Fraction:
    return Fraction(int(value.numerator), int(value.denominator))


def fractions(values: Rationals) -> tuple[Fraction, ...]:
    zero = Fraction(0)  # most multipliers or slacks
    return tuple(fraction(value) if value else zero for value in values.tolist())


def rounded(value: Any) -> float:
    if abs(value) > HUGE_ANSWER:
        raise InputError("exact=True found an answer beyond the range of float64; rescale X.")
    return int(value.numerator) / int(value.denominator)


def double_double(values: Rationals) -> DoubleDouble:
    high = [rounded(value) for value in values]
    return np.array([high, [rounded(rest) for rest in values - of_array(high)]])
