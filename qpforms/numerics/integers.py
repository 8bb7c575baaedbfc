"""Floats as the integers that they are, and exact work on matrices of them."""

from typing import Any

import numpy as np

_PRIME = 2**61 - 1
DIGITS = 53  # binary ones, in a float64


def split(M: Any) -> tuple[Any, Any]:
    """Odd integers and exponents with M = odd·2^exponent. A zero gets the largest exponent."""
    fractions, exponents = np.frexp(M)
    digits = np.ldexp(fractions, DIGITS).astype(np.int64)
    lowest_bit = np.where(digits == 0, 1, digits & -digits)
    exponents = exponents + np.frexp(lowest_bit)[1] - (DIGITS + 1)
    return digits // lowest_bit, np.where(digits == 0, exponents.max(), exponents)


def whole(M: Any, axis: int) -> Any:
    """Each column (axis 0) or row times a power of two that makes it whole, as Python integers."""
    if M.dtype == object:
        return M
    odd, exponents = split(M)
    return odd.astype(object) << (exponents - exponents.min(axis, keepdims=True)).astype(object)


def independent_columns(matrix: Any) -> list[int]:
    """Independent columns of a FLINT integer matrix, the earliest first. It may miss one."""
    import flint  # slow to import, and seldom needed

    # Columns that are independent modulo a prime are independent.
    reduced, rank = flint.nmod_mat(matrix, _PRIME).rref()
    leading = []
    column = 0
    for row in range(rank):
        while reduced[row, column] == 0:
            column += 1
        leading.append(column)
    return leading
