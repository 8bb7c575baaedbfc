"""From points and a kernel to rows in feature space."""

from typing import Any

import numpy as np

from qpforms.core import inputs
from qpforms.core.arrays import EPS, dense, length, squared_lengths
from qpforms.core.kernels.defect import read_gram
from qpforms.core.kernels.factor import Factor
from qpforms.core.kernels.features import FeatureRows
from qpforms.core.kernels.functions import RBF, Polynomial, Precomputed
from qpforms.core.kernels.matrix import Budget, KernelMatrix
from qpforms.core.kernels.monomials import Monomials
from qpforms.core.kernels.space import KernelRows
from qpforms.core.kernels.tables import CallableTable, PolynomialTable, RBFTable
from qpforms.core.rows import MatrixRows, Rows
from qpforms.core.unrounded import LONG
from qpforms.errors import InputError

# A callable's Gram matrix, or a sparse one, is formed whole to show that it is a kernel's.
MAX_FORMED_ROWS = 20_000
MAX_MONOMIAL_ENTRIES = 40_000_000


def embed(points: MatrixRows, kernel: Any, budget: Budget) -> Rows:
    X = points.X
    if kernel is None:
        return points
    if isinstance(kernel, RBF):
        # Moving x by s moves φ(x) by at most √(2·gamma)·s.
        step = 0.0 if points.low is None else squared_lengths(points.low).max() ** 0.5
        matrix = KernelMatrix(RBFTable(kernel, X), np.ones(points.n), budget)
        return KernelRows.of(matrix, X, (2 * kernel.gamma) ** 0.5 * step)
    if not isinstance(kernel, Polynomial):
        return _given(points, kernel)
    table, phi = PolynomialTable(kernel, X), Monomials(kernel, points.d)
    norms = table.norms()
    if not norms.max() <= inputs.LARGEST:
        raise InputError(f"kernel values exceed {inputs.LARGEST**2:g}; lower gamma or degree.")
    # Differences among kernel values round away if those are large, or the points nearly alike.
    extent = points.extent
    alike = 300 * length(extent.span) < (extent.radius**2 + kernel.coef0 / kernel.gamma) ** 0.5
    worthwhile = phi.count <= (50_000 if norms.max() > 300 or alike else 200)
    input_error = 0.0 if points.low is None else kernel.degree * EPS
    if worthwhile and points.n * phi.count <= MAX_MONOMIAL_ENTRIES:
        return FeatureRows.of(phi, X, input_error)
    return KernelRows.of(KernelMatrix(table, norms, budget), X, input_error)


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
        table = CallableTable(kernel, points.X)
        gram, defect = read_gram(table.values(points.X), "The kernel's Gram matrix")
    matrix = KernelMatrix.of_gram(gram, table, defect if defect.any() else None)
    if (phi := Factor.of(gram, matrix.table)) is not None:
        return FeatureRows.of(phi, gram if is_gram else points.X)
    return KernelRows.of(matrix, gram)
