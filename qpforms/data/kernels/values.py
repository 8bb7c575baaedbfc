"""Blocks of kernel values against a fixed set of points, in float64, with bounds on their error."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

from qpforms.data import inputs
from qpforms.data.kernels import precise_values, value_loops
from qpforms.data.kernels.functions import RBF, Polynomial, Precomputed
from qpforms.data.kernels.tiles import Tiles
from qpforms.errors import InputError
from qpforms.numerics import precise, threads
from qpforms.numerics.arrays import (
    EPS,
    Array,
    Bound,
    DoubleDouble,
    Index,
    Matrix,
    dense,
    squared_lengths,
    where,
)

# A piece of this many values stays in the processor's cache between its product and its exp.
PIECE_ENTRIES = 2**17
# Values are held in blocks of this many. With many columns BLAS wants so many rows at a time, as
# long as the block stays within the last number.
BLOCK_ENTRIES, TALL_BLOCK, MAX_BLOCK_ENTRIES = 2**20, 512, 2**22
# With so few columns and so many points, a value is computed about as quickly as it is loaded.
CHEAP_COLUMNS, CHEAP_POINTS = 40, 3000
TILED_COLUMNS = 64  # with more, BLAS and a cache make Gaussian values more quickly
MIRRORED_COLUMNS = 12  # with more, copying a Gaussian value is quicker than making it
DIAGONAL_BLOCK = 64  # rows whose values among themselves cost about as much as the call
# In simple operations: a value beside its product, and the work from which BLAS would start its
# own threads. One such operation takes as long as so many of BLAS's multiplications.
VALUE_WORK, WAKES_BLAS, PRODUCTS_PER_OPERATION = 3, 20_000, 30
SPARSE_COST = 20  # of a multiplication in the sparse loop, in those of BLAS


class KernelValues(ABC):
    """k(·, x_j) for the rows x_j of `points`."""

    is_positive = False  # whether no value is negative

    def __init__(self, kernel: Any, points: Matrix) -> None:
        self.kernel = kernel
        self.points = points
        self.n, self.d = points.shape

    @property
    def is_cheap(self) -> bool:
        """Whether computing a value costs only a few times as much as loading one."""
        return False

    @abstractmethod
    def fill(self, A: Matrix, out: Array, slots: Index) -> None:
        """Set out[slots[i]] to k(A[i], points)."""

    def error(self, A: Matrix, size: Array, absolute_sums: Array, unit: float = EPS / 2) -> Array:
        """A bound on Σ_j size_j·|error of k(A[i], x_j)| in arithmetic that rounds by `unit`.

        `absolute_sums` is Σ_j size_j·k(A[i], x_j). Given values are taken as exact.
        """
        return np.zeros(A.shape[0])

    def diagonal(self, A: Matrix) -> Array:
        """k(A[i], A[i])."""
        blocks = (
            A[start : start + DIAGONAL_BLOCK] for start in range(0, A.shape[0], DIAGONAL_BLOCK)
        )
        return np.concatenate([type(self)(self.kernel, B).values(B).diagonal() for B in blocks])

    def precise_rows(self, rows: Index, columns: Index) -> Iterator[Array]:
        """For each of some points, its values against other points, as a double-double."""
        raise TypeError("this kernel's values are given, not computed")

    def precise_sums(self, rows: Index, columns: Index, coef: Array) -> DoubleDouble:
        """Σ_j coef_j·k(x_i, x_columns[j]) for each i of `rows`."""
        return precise_values.weighted_sums(self.precise_rows(rows, columns), coef)

    @property
    def precise_error(self) -> float:
        """A value's error in `precise_sums`, over the two points' lengths in feature space."""
        return precise_values.PRODUCT_ERROR

    def take(self, index: Index) -> "KernelValues":
        return values_for(self.kernel, self.points[index])

    def values(self, A: Matrix) -> Array:
        out = np.empty((A.shape[0], self.n))
        for block in self.blocks(len(out)):
            self.fill(A[block], out, np.arange(block.start, block.stop))
        return out

    def sums(self, A: Matrix, coef: Array) -> tuple[Array, Array]:
        """Σ_j coef_j·k(A[i], x_j), and the absolute sum of those terms."""
        sizes = np.abs(coef)
        sums, absolute = np.empty((2, A.shape[0]))
        for block in self.blocks(len(sums)):
            values = self.values(A[block])
            sums[block] = values @ coef
            absolute[block] = (values if self.is_positive else np.abs(values)) @ sizes
        return sums, absolute

    def blocks(self, count: int) -> list[slice]:
        """Slices of range(count) that are small for the cache, yet tall enough for BLAS."""
        n = max(self.n, 1)
        tall = min(self.d, TALL_BLOCK, MAX_BLOCK_ENTRIES // n)
        return _slices(count, max(BLOCK_ENTRIES // n, tall, 4))


class _InnerProductValues(KernelValues):
    """A kernel that is a function of inner products, which BLAS or a sparse loop computes."""

    @property
    def is_cheap(self) -> bool:
        return self.d <= CHEAP_COLUMNS and self.n > CHEAP_POINTS

    def _shifted(self, A: Matrix) -> Matrix:
        return A

    def _in_pieces(self, A: Matrix, finish: Callable[[Array, slice, slice], None]) -> None:
        """Call finish(products, rows, columns) on pieces of shifted rows times shifted points.

        A piece stays in the processor's cache, and each goes to one thread from start to end.
        """
        count = A.shape[0]
        if self._is_dense:
            A = dense(A)
            height = max(min(count, TALL_BLOCK), 1)
            width = PIECE_ENTRIES // height
        else:
            A = scipy.sparse.csr_array(A)
            width = max(self.n, 1)
            height = 1 + PIECE_ENTRIES // width
        pieces = list(product(_slices(count, height), _slices(self.n, width)))

        def job(part: slice) -> None:
            for rows, columns in pieces[part]:
                finish(self._products(A, rows, columns), rows, columns)

        work = count * self.n * (VALUE_WORK + self._is_dense * self.d / PRODUCTS_PER_OPERATION)
        with threads.alone(self._is_dense and work > WAKES_BLAS):
            threads.share(job, len(pieces), work)

    def _products(self, A: Any, rows: slice, columns: slice) -> Array:
        points = self._columns
        if isinstance(points, np.ndarray):
            return A[rows] @ points[:, columns]
        out = np.zeros((rows.stop - rows.start, self.n))
        starts = A.indptr[rows.start : rows.stop + 1]
        by_feature = points.data, points.indices, points.indptr
        value_loops.sparse_products(A.data, A.indices, starts, *by_feature, out)
        return out

    @cached_property
    def _terms(self) -> int:
        """The most terms that a product with one of the points can have."""
        if isinstance(self.points, np.ndarray) or self._is_dense:
            return self.d
        return _longest_row(self.points)

    @cached_property
    def _is_dense(self) -> bool:
        if isinstance(self.points, np.ndarray):
            return True
        shares = np.bincount(self.points.indices) / max(self.n, 1)
        return bool(SPARSE_COST * (shares @ shares) > self.d)

    @cached_property
    def _columns(self) -> Matrix:
        points = self._shifted(self.points)
        return dense(points).T if self._is_dense else scipy.sparse.csr_array(points.T)


class RBFValues(_InnerProductValues):
    kernel: RBF
    is_positive = True

    def fill(self, A: Matrix, out: Array, slots: Index) -> None:
        shifted = self._shifted(A)
        gamma = self.kernel.gamma
        sizes = gamma * _squares(shifted)
        others = self._sizes
        rounding = (self.d + 6) * EPS

        is_unsure = np.zeros(len(slots), dtype=np.bool_)

        def finish(products: Array, rows: slice, columns: slice) -> None:
            terms = products, 2 * gamma, sizes[rows], others[columns], rounding
            value_loops.gaussian(*terms, out, slots[rows], columns.start, is_unsure[rows])

        self._in_pieces(shifted, finish)
        # Far from the centre |x|² + |y|² − 2<x, y> cancels, so near neighbours are done directly.
        unsure = where(is_unsure)
        for block in _slices(len(unsure), 1 + BLOCK_ENTRIES // max(self.n, 1)):
            some = unsure[block]
            i, j = np.divmod(np.flatnonzero(out[slots[some], : self.n] < 0), self.n)
            out[slots[some[i]], j] = np.exp(-gamma * self._squared_distances(A, some[i], j))

    def error(self, A: Matrix, size: Array, absolute_sums: Array, unit: float = EPS / 2) -> Array:
        gamma = self.kernel.gamma
        own = self._sizes if A is self.points else gamma * squared_lengths(self._shifted(A))
        own = np.minimum(own, value_loops.FAR)
        # The two squares and the product round apart, so both rows' terms count.
        terms = self._terms + (self.d if self._is_dense else _longest_row(A))
        return gaussian_error(float(size.sum()), absolute_sums, unit, terms, own)

    def diagonal(self, A: Matrix) -> Array:
        return np.ones(A.shape[0])

    def precise_sums(self, rows: Index, columns: Index, coef: Array) -> DoubleDouble:
        if not self._by_differences:
            return super().precise_sums(rows, columns, coef)
        targets, sources = dense(self.points[rows]), dense(self.points[columns])
        return precise_values.gaussian_sums(targets, sources, coef, self.kernel.gamma)

    def precise_rows(self, rows: Index, columns: Index) -> Iterator[Array]:
        X, squares = self.points, self._precise_squares
        transposed = _by_feature(X[columns])
        others = squares[:, columns]
        for i in rows:
            own = np.broadcast_to(squares[:, i, None], others.shape)
            distances = precise.add(own, others, -2 * precise_values.products(X, i, transposed))
            yield precise_values.gaussian(distances, self.kernel.gamma)

    @property
    def precise_error(self) -> float:
        if self._by_differences:  # whose squares' low parts are summed in plain floats
            return precise_values.GAUSSIAN_ERROR + (self.d * EPS) ** 2
        size = self.kernel.gamma * float(self._precise_squares[0].max())
        return precise_values.GAUSSIAN_ERROR + 8 * (self._terms + 8) * EPS**2 * size

    @property
    def _by_differences(self) -> bool:
        return self._is_dense or self.d <= TILED_COLUMNS

    @cached_property
    def _precise_squares(self) -> Array:
        return precise.row_squares(self.points)

    def _squared_distances(self, A: Matrix, i: Index, j: Index) -> Array:
        """|A[i] − points[j]|² for each pair."""
        A = dense(A) if isinstance(self.points, np.ndarray) else scipy.sparse.csr_array(A)
        out = np.empty(len(i))
        step = 1 + BLOCK_ENTRIES // (2 * self._terms)
        for start in range(0, len(i), step):
            part = slice(start, start + step)
            out[part] = _squares(A[i[part]] - self.points[j[part]])
        return out

    def _shifted(self, A: Matrix) -> Matrix:
        return dense(A) - self._centre if self._is_dense else A

    @cached_property
    def _centre(self) -> Array:
        return self.points.sum(axis=0) / max(self.n, 1)

    @cached_property
    def _sizes(self) -> Array:
        return self.kernel.gamma * _squares(
            dense(self._columns).T if self._is_dense else self.points
        )


class TiledRBFValues(RBFValues):
    """With few columns a value is made about as quickly as it is loaded, so none is stored."""

    def fill(self, A: Matrix, out: Array, slots: Index) -> None:
        self._tiles.fill(dense(A), out, slots)

    def error(self, A: Matrix, size: Array, absolute_sums: Array, unit: float = EPS / 2) -> Array:
        return gaussian_error(float(size.sum()), absolute_sums, unit, self.d, 0.0)

    def sums(self, A: Matrix, coef: Array) -> tuple[Array, Array]:
        tiles = Tiles(dense(A), self.rate)
        plus, minus = (
            tiles.sums(self.dense_points[side], coef[side]).sum(axis=0)
            for side in (coef > 0, coef < 0)
        )
        return plus + minus, plus - minus

    def gram(self, index: Index, out: Array) -> None:
        """Fill the top left of `out` with the values among some points."""
        points = self.dense_points.take(index, axis=0)
        by_symmetry = self.d > MIRRORED_COLUMNS
        Tiles(points, self.rate).fill(points, out, np.arange(len(index)), lower=by_symmetry)
        if by_symmetry:
            value_loops.mirror(out, len(index))

    def times(self, w: Array) -> DoubleDouble:
        """K·w."""
        if not len(support := where(w != 0)):
            return np.zeros((2, self.n))
        return self._tiles.sums(self.dense_points.take(support, axis=0), w[support])

    @property
    def rate(self) -> float:
        """gamma, for powers of 2."""
        return self.kernel.gamma / math.log(2)

    @cached_property
    def dense_points(self) -> Array:
        return dense(self.points)

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles(self.dense_points, self.rate)


class PolynomialValues(_InnerProductValues):
    kernel: Polynomial

    def norms(self, A: Matrix | None = None) -> Array:
        squares = squared_lengths(self.points if A is None else A)
        with np.errstate(over="ignore"):
            return (self.kernel.gamma * squares + self.kernel.coef0) ** (self.kernel.degree / 2)

    def fill(self, A: Matrix, out: Array, slots: Index) -> None:
        def finish(base: Array, rows: slice, columns: slice) -> None:
            base *= self.kernel.gamma
            base += self.kernel.coef0
            power = base.copy()
            for _ in range(self.kernel.degree - 1):  # far faster than NumPy's power
                power *= base
            out[slots[rows], columns] = power

        self._in_pieces(A, finish)

    def error(self, A: Matrix, size: Array, absolute_sums: Array, unit: float = EPS / 2) -> Array:
        return unit * self.kernel.degree * (self._terms + 4) * (self.norms() @ size) * self.norms(A)

    def diagonal(self, A: Matrix) -> Array:
        return self.norms(A) ** 2

    def precise_diagonal(self) -> DoubleDouble:
        return self._of_products(precise.row_squares(self.points))

    def precise_rows(self, rows: Index, columns: Index) -> Iterator[Array]:
        transposed = _by_feature(self.points[columns])
        for i in rows:
            yield self._of_products(precise_values.products(self.points, i, transposed))

    def _of_products(self, products: DoubleDouble) -> DoubleDouble:
        kernel = self.kernel
        scaled = precise.times(products, np.array([[kernel.gamma], [0.0]]))
        base = precise.add(scaled, np.full(products.shape[1], kernel.coef0))
        return reduce(precise.times, [base] * kernel.degree)


class CallableValues(KernelValues):
    kernel: Callable[[Any, Any], Any]

    def fill(self, A: Matrix, out: Array, slots: Index) -> None:
        # Copies, so that a kernel that works in place cannot change the data.
        values = inputs.read_numbers(dense(self.kernel(A.copy(), self.points.copy())), "kernel")
        if values.shape != (len(slots), self.n):
            raise InputError(
                f"kernel(A, B) must return one value for each pair of rows, {(len(slots), self.n)} "
                f"in all, but returned the shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise InputError("kernel returned NaN or infinity.")
        out[slots] = values


class GivenValues(KernelValues):
    """A precomputed kernel: a row of A already holds its values, and `points` says which."""

    def fill(self, A: Matrix, out: Array, slots: Index) -> None:
        out[slots] = dense(A)[:, dense(self.points)[:, 0].astype(np.intp)]


def values_for(kernel: Any, points: Matrix) -> KernelValues:
    """A kernel's values against some points. For `Precomputed`, those are positions."""
    if isinstance(kernel, RBF):
        return (TiledRBFValues if points.shape[1] <= TILED_COLUMNS else RBFValues)(kernel, points)
    if isinstance(kernel, Polynomial):
        return PolynomialValues(kernel, points)
    return (GivenValues if isinstance(kernel, Precomputed) else CallableValues)(kernel, points)


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def gaussian_error(total: float, sums: Array, unit: float, terms: int, own: Bound) -> Array:
    """The error of Σ_j size_j·exp(e_j), from those `sums` and the `total` of the sizes.

    Each e_j is off by (terms + 6)·unit·(3·own + 2|e_j|), and Jensen's inequality sums the |e_j|.
    """
    least_sum = EPS**2 * total  # keeps the logarithm finite
    exponent = np.log(total / (sums + least_sum)) if total else 0.0
    relative = unit * (6 + (terms + 6) * (3 * own + 2 * np.abs(exponent)))
    return relative * sums + 2 * np.exp(-value_loops.FAR) * total


def _by_feature(X: Matrix) -> Matrix:
    return np.ascontiguousarray(X.T) if isinstance(X, np.ndarray) else scipy.sparse.csr_array(X.T)


def _squares(X: Matrix) -> Array:
    """`squared_lengths`, without SciPy's overhead on a few sparse rows."""
    if isinstance(X, np.ndarray) or not X.has_canonical_format:
        return squared_lengths(X)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    return np.bincount(rows, X.data * X.data, X.shape[0]).astype(np.float64, copy=False)


def _longest_row(X: Matrix) -> int:
    return int(np.diff(scipy.sparse.csr_array(X).indptr).max(initial=1))
