"""From points and a kernel to rows in feature space."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from qpforms.core import inputs
from qpforms.core.arrays import Array, dense, length
from qpforms.core.kernels.factor import Factor
from qpforms.core.kernels.features import FeatureRows
from qpforms.core.kernels.functions import RBF, Polynomial, Precomputed
from qpforms.core.kernels.matrix import Budget, KernelMatrix
from qpforms.core.kernels.monomials import Monomials
from qpforms.core.kernels.space import KernelRows
from qpforms.core.kernels.tables import CallableTable, PolynomialTable, RBFTable
from qpforms.core.rows import MatrixRows, Rows
from qpforms.errors import InputError

# A callable's Gram matrix, or a sparse one, is formed whole to show that it is a kernel's.
MAX_FORMED_ROWS = 20_000
MAX_MONOMIAL_ENTRIES = 40_000_000


def embed(points: MatrixRows, kernel: Any, budget: Budget) -> Rows:
    X = points.X
    if kernel is None:
        return points
    if isinstance(kernel, RBF):
        return KernelRows.of(KernelMatrix(RBFTable(kernel, X), np.ones(points.n), budget, None), X)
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
    if worthwhile and points.n * phi.count <= MAX_MONOMIAL_ENTRIES:
        return FeatureRows.of(phi, X)
    return KernelRows.of(KernelMatrix(table, norms, budget, None), X)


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
    if is_gram:
        table, gram = None, _checked(dense(points.X), "X")
    else:
        table = CallableTable(kernel, points.X)
        gram = _checked(table.values(points.X), "The kernel's Gram matrix")
    matrix = KernelMatrix.of_gram(gram, table)
    if (phi := Factor.of(gram, matrix.table)) is not None:
        return FeatureRows.of(phi, gram if is_gram else points.X)
    return KernelRows.of(matrix, gram)


def _checked(K: Array, name: str) -> Array:
    """K made exactly symmetric, if it is symmetric and positive semidefinite but for rounding."""
    diagonal = K.diagonal()
    if diagonal.min() < -1e-12 * diagonal.max():
        row = int(diagonal.argmin())
        raise InputError(f"{name} is not positive semidefinite: entry ({row}, {row}) is negative.")
    with np.errstate(over="ignore"):
        rounding = 1e-6 if all((row.astype(np.float32) == row).all() for row in K) else 1e-11
    # Each row is judged on its own scale, so that a large one cannot hide a fault in a small one.
    scales = np.sqrt(np.maximum(diagonal, 1e-4 * diagonal.mean()) + 1e-300)

    work = np.subtract(K, K.T)  # the one n × n array that is made
    work /= scales
    work /= scales[:, None]
    if work.max() > 10 * rounding:
        i, j = np.unravel_index(work.argmax(), K.shape)
        raise InputError(
            f"{name} is not symmetric: entry ({i}, {j}) is {K[i, j]:g}, "
            f"but entry ({j}, {i}) is {K[j, i]:g}."
        )
    np.divide(K, scales, out=work)
    work /= scales[:, None]
    work[np.diag_indices_from(work)] += rounding * (4 + len(K) ** 0.5)
    if failed := lapack.dpotrf(work.T, overwrite_a=True, clean=False)[1]:
        raise InputError(
            f"{name} is not positive semidefinite: its first {failed} rows and columns have a "
            "negative eigenvalue beyond rounding, so it is no kernel and the program is not convex."
        )
    return np.divide(np.add(K, K.T, out=work), 2, out=work)
