"""The caller's rows, labels, weights and kernel, validated."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qpforms.data import frames, inputs
from qpforms.data.extent import Extent
from qpforms.data.frames import Names
from qpforms.data.kernels.embedding import careful_rows, embed
from qpforms.data.kernels.functions import Kernel
from qpforms.data.kernels.matrix import Budget
from qpforms.data.rows import MatrixRows, Rows, without_empty_columns
from qpforms.data.sources.base import require_fixed_order
from qpforms.data.types import TableLike
from qpforms.data.unrounded import LONG
from qpforms.errors import InputError
from qpforms.numerics import precise, threads
from qpforms.numerics.arrays import Array, DoubleDouble, Index, Matrix, frozen

if TYPE_CHECKING:
    import pandas

MAX_FACTORED_ROWS = 10_000
# Empty columns are left out from this many columns on, if most may be empty, as when hashed.
MANY_COLUMNS, ENTRIES_PER_COLUMN = 10_000, 4
# Rows shorter than this are checked against the least size that the arithmetic allows.
SHORT_ROWS = 1e-15
# BLAS starts its threads from about this many entries, and gains by them from this matrix side.
WAKES_BLAS_ENTRIES, SHARED_SIDE = 2000, 200


@dataclass(frozen=True, eq=False)
class Data:
    """`points` are X. A program sees `rows`: those of positive weight, in feature space."""

    points: MatrixRows
    weights: Array
    signs: Array | None = None
    classes: NDArray | None = None
    columns: Names = None
    index: "pandas.Index | None" = None
    exact_weights: NDArray | None = None  # the caller's own, where floats may have rounded them
    kernel: Kernel | None = None
    is_mirrored: bool = False  # with a kernel: whether −φ(x) follows, for which `points` has no row
    embedded: Rows | None = None  # `all_rows`, if they have been made
    targets: Array | None = None  # of a regression
    exact_targets: NDArray | None = None

    @classmethod
    def read(
        cls,
        X: TableLike,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        labelled: bool,
        regression: bool = False,
        kernel: Kernel | None = None,
        copy: bool = True,
        by_position: bool = False,
    ) -> "Data":
        """`by_position` pairs y and the weights with X even if their pandas indexes disagree."""
        X = frames.with_own_index(X)
        index = frames.index_of(X)
        points, columns = inputs.read_rows(X, copy=copy)
        columns = columns or frames.series_name(X)
        for name, values in (("y", y if labelled or regression else None), ("weights", weights)):
            require_fixed_order(values, name)
            if not by_position:
                frames.require_same_order(index, values, name)
        s = inputs.read_weights(weights, points.n, first=index)
        signs, classes = inputs.read_labels(y, points.n, index) if labelled else (None, None)
        if signs is not None and weights is not None:
            require_both_classes(signs, s)
        data = cls(points, s, signs, classes, columns, index, _unrounded(weights))
        if regression:
            targets = inputs.read_targets(y, points.n, index)
            data = replace(data, targets=targets, exact_targets=_unrounded(y))
        data = data.with_kernel(kernel, Budget())
        if data.all_rows.extent.radius < SHORT_ROWS and points.extent.magnitude.any():
            refuse_tiny(data.all_rows.extent)
        return data

    def with_kernel(self, kernel: Kernel | None, budget: Budget) -> "Data":
        """Data that were read without a kernel, in its feature space."""
        if kernel is None:
            return self
        return replace(self, kernel=kernel, embedded=embed(self.points, kernel, budget))

    def written_out(self) -> "Data | None":
        """The same data on a polynomial's monomials, if its Gram matrix may have lost digits."""
        if self.all_rows.explicit or (rows := careful_rows(self.points, self.kernel)) is None:
            return None
        return replace(self, embedded=rows.mirrored() if self.is_mirrored else rows)

    @property
    def X(self) -> Matrix:
        X = self.points.X
        return frozen(X) if isinstance(X, np.ndarray) else X.copy()

    @cached_property
    def all_rows(self) -> Rows:
        """Every row as the solvers see it, whatever its weight."""
        if self.embedded is not None:
            return self.embedded
        if self.kernel is None:
            return _narrowed(self.points)
        rows = embed(self.points, self.kernel, Budget())
        return rows.mirrored() if self.is_mirrored else rows

    @cached_property
    def kept(self) -> Index | slice:
        """The rows of positive weight: the only ones in a program."""
        return slice(None) if self.weights.min() > 0 else np.flatnonzero(self.weights)

    @cached_property
    def rows(self) -> Rows:
        kept = self.kept
        return self.all_rows if isinstance(kept, slice) else self.all_rows.take(kept, resurvey=True)

    @cached_property
    def coordinates(self) -> Matrix:
        """`rows` as a matrix: with a kernel, a factor F of K = FFᵀ."""
        rows = self.rows
        if isinstance(rows, MatrixRows):
            return rows.X
        require_factorable(rows.n)
        factor = rows.fresh().factor(np.arange(rows.n))
        return factor if factor.shape[1] else np.zeros((rows.n, 1))

    def precise_targets(self) -> DoubleDouble:
        """Those of `rows`."""
        assert self.targets is not None
        if self.exact_targets is None:
            return precise.widen(self.targets[self.kept])
        given = self.exact_targets[self.kept].tolist()
        return precise.of_fractions([Fraction(*_ratio(target)) for target in given])

    def callers_w(self, w: Array) -> Array:
        """A solver's w, with zeros for any empty columns that it went without."""
        if not isinstance(self.all_rows, UsedColumns):
            return w.copy()
        wide = np.zeros(self.points.d)
        wide[self.all_rows.columns] = w
        return wide

    def solvers_w(self, w: Array) -> Array:
        """The entries of a caller's w that the solvers have. See `covering`."""
        return w[self.all_rows.columns] if isinstance(self.all_rows, UsedColumns) else w

    def covering(self, w: Array) -> "Data":
        """The same data, with a column for each entry of w that is not 0."""
        if np.count_nonzero(self.solvers_w(w)) == np.count_nonzero(w):
            return self
        return replace(self, embedded=self.points)

    def blas_limit(self) -> AbstractContextManager[None]:
        """One BLAS thread, unless many columns give it matrices worth sharing."""
        rows = self.rows
        wakes_blas = rows.n * rows.d > WAKES_BLAS_ENTRIES
        is_shared = rows.explicit and min(rows.n, rows.d) >= SHARED_SIDE
        return threads.alone(wakes_blas and not is_shared)

    def fresh(self) -> "Data":
        """The same data without the kernel cache, which belongs to one solve at a time."""
        rows = self.all_rows.fresh()
        return self if rows is self.all_rows else replace(self, embedded=rows)

    def paired(self) -> "Data":
        """(x_i, +1) for every row, then (−x_i, −1); with a kernel, −φ(x_i) and not φ(−x_i)."""
        has_kernel = self.kernel is not None
        return replace(
            self,
            points=self.points if has_kernel else self.points.mirrored(),
            weights=np.tile(self.weights, 2),
            signs=np.repeat([1.0, -1.0], self.points.n),
            classes=np.array([-1, 1]),
            is_mirrored=has_kernel,
            embedded=self.all_rows.mirrored() if has_kernel else None,
        )


class UsedColumns(MatrixRows):
    """Sparse rows on the `columns` that they use."""

    def __init__(self, points: MatrixRows) -> None:
        if points.X.size:
            X, self.columns = without_empty_columns(points.X)
        else:
            X = points.X[:, :1]
            self.columns = np.arange(1)
        extent = points.extent
        low, high = extent.low[self.columns], extent.high[self.columns]
        super().__init__(X, replace(extent, low=low, high=high))


def _narrowed(points: MatrixRows) -> MatrixRows:
    is_mostly_empty = points.d >= max(MANY_COLUMNS, points.X.size / ENTRIES_PER_COLUMN)
    is_plain = points.is_sparse and points.low is None
    return UsedColumns(points) if is_plain and is_mostly_empty else points


def require_factorable(n: int) -> None:
    if n > MAX_FACTORED_ROWS:
        raise InputError(
            f"X has {n:,} rows, but a kernel Problem's expressions hold n × n numbers, "
            f"and take at most {MAX_FACTORED_ROWS:,}. The default solver needs no expressions."
        )


def require_both_classes(signs: Array, weights: Array) -> None:
    if not (weights @ (signs > 0) and weights @ (signs < 0)):
        raise InputError("weights are zero on a whole class of y, which leaves one class.")


def refuse_tiny(extent: Extent) -> None:
    if 0 < extent.magnitude.max() < inputs.SMALLEST:
        raise InputError(f"X is too small: its entries are all below {inputs.SMALLEST:g}.")


def _unrounded(values: Any) -> NDArray | None:
    """A copy of a valid vector that may hold Fractions, Decimals or very long integers."""
    if values is None:
        return None
    array = np.asarray(values)
    if array.dtype != object and array.min() > -LONG and array.max() < LONG:
        return None
    return np.array(values, dtype=object).ravel()


def _ratio(number: Any) -> tuple[int, int]:
    is_whole = isinstance(number, np.integer | np.bool_)
    return (int(number), 1) if is_whole else number.as_integer_ratio()
