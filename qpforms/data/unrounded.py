"""The digits that the caller's numbers lose in float64: long integers, Fractions and Decimals."""

from fractions import Fraction
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from qpforms.data import frames
from qpforms.data.extent import Extent
from qpforms.data.rows import MatrixRows, SplitRows
from qpforms.numerics.arrays import EPS, Array, Index, Matrix, dense

LONG = 2.0**53  # float64 holds every integer up to this


class UnroundedRows(SplitRows):
    """The caller's rows, where float64 cannot hold them.

    X + low is exact for 64-bit integers and long doubles. Python's own numbers may be longer
    still, and are kept in `given`.
    """

    def __init__(
        self, X: Matrix, low: Matrix, given: NDArray | None, extent: Extent | None = None
    ) -> None:
        super().__init__(X, low, EPS**2, extent)
        self.given = given

    def take(self, index: Index, resurvey: bool = False) -> "UnroundedRows":
        assert self.low is not None
        given = None if self.given is None else self.given[index]
        extent = None if resurvey else self.extent
        return UnroundedRows(self.X[index], self.low[index], given, extent)

    def mirrored(self) -> "UnroundedRows":
        assert self.low is not None
        given = None if self.given is None else np.vstack([self.given, -self.given])
        return UnroundedRows(super().mirrored().X, MatrixRows(self.low).mirrored().X, given)

    def fractions(self) -> NDArray:
        """The rows as the caller gave them, as a table of Fractions."""
        if self.given is not None:
            return self.given
        return _fractions(dense(self.X)) + _fractions(dense(self.low))


def with_lost_digits(rows: MatrixRows, X: Any, cells: Any) -> MatrixRows:
    """`rows`, with the digits of X that they lack. `cells` is X as one array, before rounding."""
    is_long = rows.extent.magnitude >= LONG
    if rows.is_sparse:
        return _sparse(rows, cells) if _may_round(cells.dtype, is_long.any()) else rows
    # Beside a float, a long integer is rounded as soon as the two share an array.
    if frames.is_frame(X):
        columns = _frame_columns(X, is_long, cells.dtype)
    elif not hasattr(X, "dtype") and is_long.any():
        columns = dict(enumerate(np.array(X, dtype=object).reshape(rows.X.shape).T))
    elif _may_round(cells.dtype, is_long.any()):
        columns = dict(enumerate(cells.reshape(rows.X.shape).T))
    else:
        return rows
    return _dense(rows, columns) if columns else rows


def _may_round(dtype: np.dtype, is_long: bool | np.bool_) -> bool:
    return dtype.kind == "O" or dtype.itemsize > 8 or (dtype.kind in "iu" and bool(is_long))


def _frame_columns(X: Any, is_long: NDArray, common: np.dtype) -> dict[int, NDArray]:
    """The columns that may have been rounded, by position, each in its own type."""
    if nw.dependencies.is_pandas_dataframe(X) and not (is_long.any() or _may_round(common, False)):
        return {}
    columns = {}
    for j, series in enumerate(nw.from_native(X, eager_only=True).iter_columns()):
        dtype = series.dtype
        if dtype in (nw.Decimal, nw.Object) or (dtype == nw.Int128 and is_long[j]):
            columns[j] = np.array(series.to_list(), dtype=object)
        elif dtype == nw.Unknown or (dtype.is_integer() and is_long[j]):
            columns[j] = series.to_numpy()
    return columns


def _dense(rows: MatrixRows, columns: dict[int, NDArray]) -> MatrixRows:
    X = dense(rows.X)
    low = np.zeros_like(X)
    for j, column in columns.items():
        low[:, j] = _rounding_error(column, X[:, j])
    if not low.any():
        return rows
    given = None
    if any(column.dtype == object for column in columns.values()):
        given = _fractions(X)
        for j, column in columns.items():
            given[:, j] = _fractions(column)
    return UnroundedRows(X, low, given, rows.extent)


def _sparse(rows: MatrixRows, cells: Any) -> MatrixRows:
    low: Any = rows.X.copy()
    low.data = _rounding_error(cells.data, low.data)
    return UnroundedRows(rows.X, low, None, rows.extent) if low.data.any() else rows


def _rounding_error(given: NDArray, rounded: Array) -> Array:
    if given.dtype.kind in "iu":
        tail = given % 2048  # without its last 11 bits, a 64-bit integer fits a float
        return ((given - tail) - rounded) + tail
    if given.dtype != object:
        return (given - rounded).astype(np.float64)
    pairs = zip(map(_python_number, given), rounded.tolist(), strict=True)
    return np.array([0.0 if a == b else float(_fraction(a) - Fraction(b)) for a, b in pairs])


def _python_number(value: Any) -> Any:
    # NumPy compares its integers with floats only after rounding them.
    return value.item() if isinstance(value, np.generic) else value


def _fraction(value: Any) -> Fraction:
    return Fraction(*_python_number(value).as_integer_ratio())


_fractions = np.vectorize(_fraction, otypes=[object])
