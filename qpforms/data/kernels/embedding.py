"""From points and a kernel to rows in feature space."""

from typing import Any

import numpy as np

from qpforms.data import inputs
from qpforms.data.kernels.defect import read_gram
from qpforms.data.kernels.factor import LowRankFeatures
from qpforms.data.kernels.features import FeatureRows
from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.matrix import Budget, KernelMatrix
from qpforms.data.kernels.monomials import Monomials
from qpforms.data.kernels.values import CallableValues, PolynomialValues, values_for
from qpforms.data.rows import MatrixRows, Rows
from qpforms.data.unrounded import LONG
from qpforms.errors import InputError
from qpforms.numerics.arrays import EPS, dense, length, squared_lengths

# A callable's Gram matrix, or a sparse one, is formed whole to show that it is a kernel's.
MAX_FORMED_ROWS = 20_000
MAX_MONOMIAL_ENTRIES = 40_000_000
# So few monomials are quicker written out. Up to MOST_MONOMIALS are, if that saves digits.
FEW_MONOMIALS, MOST_MONOMIALS = 200, 50_000
# They are written out at once if they have so few entries, or if the rows outnumber them and this.
# Otherwise the Gram matrix is far quicker and mostly suffices, so it is tried first.
FEW_ENTRIES, SHORT_TABLE = 50_000, 2000
# Points this many times longer than their differences lose five digits in the Gram matrix.
LOSSY_LENGTH = 300


def embed(points: MatrixRows, kernel: Kernel, budget: Budget) -> Rows:
    """The points in the kernel's feature space: written out where that is better, or implicit."""
    if isinstance(kernel, RBF):
        return _rbf(points, kernel, budget)
    if isinstance(kernel, Polynomial):
        return _polynomial(points, kernel, budget)
    return _given(points, kernel)


def _rbf(points: MatrixRows, kernel: RBF, budget: Budget) -> Rows:
    # Rounding that moves x by s moves φ(x) by at most √(2·gamma)·s.
    step = 0.0 if points.low is None else squared_lengths(points.low).max() ** 0.5
    matrix = KernelMatrix(values_for(kernel, points.X), np.ones(points.n), budget)
    return KernelRows.of(matrix, points.X, (2 * kernel.gamma) ** 0.5 * step)


def _polynomial(points: MatrixRows, kernel: Polynomial, budget: Budget) -> Rows:
    table = PolynomialValues(kernel, points.X)
    norms = table.norms()
    if not norms.max() <= inputs.LARGEST:
        raise InputError(f"kernel values exceed {inputs.LARGEST**2:g}; lower gamma or degree.")
    count = Monomials(kernel, points.d).count
    size = points.n * count
    if count <= FEW_MONOMIALS and size <= MAX_MONOMIAL_ENTRIES:
        return _monomials(points, kernel)
    is_tall = points.n > max(count, SHORT_TABLE)
    if (size <= FEW_ENTRIES or is_tall) and (rows := careful_rows(points, kernel)) is not None:
        return rows
    matrix = KernelMatrix(table, norms, budget)
    return KernelRows.of(matrix, points.X, _input_error(points, kernel))


def careful_rows(points: MatrixRows, kernel: Kernel | None) -> Rows | None:
    """A polynomial's monomials, if they keep digits that its Gram matrix loses, and fit."""
    if not isinstance(kernel, Polynomial):
        return None
    count = Monomials(kernel, points.d).count
    if count > MOST_MONOMIALS or points.n * count > MAX_MONOMIAL_ENTRIES:
        return None
    extent = points.extent
    point_length = (extent.radius**2 + kernel.coef0 / kernel.gamma) ** 0.5
    are_alike = LOSSY_LENGTH * length(extent.span) < point_length
    are_long = PolynomialValues(kernel, points.X).norms().max() > LOSSY_LENGTH
    return _monomials(points, kernel) if are_alike or are_long else None


def _monomials(points: MatrixRows, kernel: Polynomial) -> Rows:
    return FeatureRows.of(Monomials(kernel, points.d), points.X, _input_error(points, kernel))


def _input_error(points: MatrixRows, kernel: Polynomial) -> float:
    return 0.0 if points.low is None else kernel.degree * EPS


def _given(points: MatrixRows, kernel: Any) -> Rows:
    is_gram = isinstance(kernel, Precomputed)
    if is_gram and points.n != points.d:
        raise InputError(f"X must be a square Gram matrix, but its shape is {points.X.shape}.")
    if not is_gram and (isinstance(kernel, type) or not callable(kernel)):
        raise InputError(
            "kernel must be None, RBF(gamma), Polynomial(degree, gamma, coef0), Precomputed() "
            f"or a function k(A, B), not {kernel!r}."
        )
    if points.n > MAX_FORMED_ROWS and (points.is_sparse or not is_gram):
        raise InputError(
            f"A callable kernel or a sparse Gram matrix takes at most {MAX_FORMED_ROWS:,} rows, "
            f"but X has {points.n:,}. RBF and Polynomial have no limit."
        )
    if points.low is not None and points.extent.magnitude.max() >= LONG:
        raise InputError(
            "X has integers above 2**53, which float64 rounds, and a precomputed or callable "
            "kernel cannot allow for that. Subtract a common offset, or convert X to floats."
        )
    if is_gram:
        table = None
        gram, defect = read_gram(dense(points.X), "X")
    else:
        table = CallableValues(kernel, points.X)
        gram, defect = read_gram(table.values(points.X), "The kernel's Gram matrix")
    matrix = KernelMatrix.of_gram(gram, table, defect if defect.any() else None)
    if (phi := LowRankFeatures.of(gram, matrix.table)) is not None:
        return FeatureRows.of(phi, gram if is_gram else points.X)
    return KernelRows.of(matrix, gram)
