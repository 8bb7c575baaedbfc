"""The caller's rows, labels, weights and kernel, validated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpforms.core import frames, inputs
from qpforms.core.arrays import Array, Index, Matrix, frozen
from qpforms.core.kernels.embedding import embed
from qpforms.core.kernels.matrix import Budget
from qpforms.core.rows import Extent, MatrixRows, Rows
from qpforms.core.unrounded import LONG
from qpforms.errors import InputError

if TYPE_CHECKING:
    import pandas

MAX_FACTORED_ROWS = 10_000
MAX_EXACT_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Data:
    """All arrays have the caller's length."""

    points: MatrixRows
    all_rows: Rows  # the points, in the kernel's feature space if there is one
    weights: Array
    signs: Array | None = None
    classes: NDArray | None = None
    columns: inputs.Names = None
    kernel: Any = None
    exact_weights: NDArray | None = None  # the caller's own, where floats may have rounded them
    index: "pandas.Index | None" = None

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        labelled: bool,
        kernel: Any = None,
        budget: Budget | None = None,
        copy: bool = True,
        by_position: bool = False,
    ) -> "Data":
        X = frames.with_own_index(X)
        index = frames.index_of(X)
        points, columns = inputs.read_rows(X, copy=copy)
        if not by_position:
            frames.require_same_order(index, y if labelled else None, "y")
            frames.require_same_order(index, weights, "weights")
        s, signs, classes = inputs.read_weights(weights, points.n, first=index), None, None
        if labelled:
            signs, classes = inputs.read_labels(y, points.n, index)
            if weights is not None:
                require_both_classes(signs, s)
        rows = embed(points, kernel, budget or Budget())
        if rows.extent.radius < 1e-15 and points.extent.magnitude.any():
            refuse_tiny(rows.extent)
        return cls(points, rows, s, signs, classes, columns, kernel, _unrounded(weights), index)

    @property
    def X(self) -> Matrix:
        X = self.points.X
        return frozen(X) if isinstance(X, np.ndarray) else X.copy()

    @cached_property
    def kept(self) -> Index | slice:
        """The rows of positive weight: the only ones in a program."""
        return slice(None) if self.weights.min() > 0 else np.flatnonzero(self.weights)

    @cached_property
    def rows(self) -> Rows:
        kept = self.kept
        return self.all_rows if isinstance(kept, slice) else self.all_rows.take(kept, resurvey=True)

    @cached_property
    def features(self) -> Matrix:
        """The kept rows as a matrix: with a kernel, a factor F of K = FFᵀ."""
        rows = self.rows
        if isinstance(rows, MatrixRows):
            return rows.X
        require_factorable(rows.n)
        factor = rows.fresh().factor(np.arange(rows.n))
        return factor if factor.shape[1] else np.zeros((rows.n, 1))

    def fresh(self) -> "Data":
        """The same data without the kernel cache, which belongs to one solve at a time."""
        rows = self.all_rows.fresh()
        return self if rows is self.all_rows else replace(self, all_rows=rows)

    def paired(self) -> "Data":
        """(x_i, +1) for every row, then (−x_i, −1); with a kernel, −φ(x_i) and not φ(−x_i)."""
        rows, signs = self.all_rows.mirrored(), np.repeat([1.0, -1.0], self.all_rows.n)
        points = rows if self.kernel is None and isinstance(rows, MatrixRows) else self.points
        weights, classes = np.tile(self.weights, 2), np.array([-1, 1])
        return replace(
            self, points=points, all_rows=rows, weights=weights, signs=signs, classes=classes
        )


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


def _unrounded(weights: Any) -> NDArray | None:
    """A copy of valid weights that may be Fractions, Decimals or integers too long for a float."""
    if weights is None:
        return None
    array = np.asarray(weights)
    if array.dtype != object and array.max() < LONG:
        return None
    return np.array(weights, dtype=object)
