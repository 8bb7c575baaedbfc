"""From points and a kernel to rows in feature space."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from qpforms.core import inputs
from qpforms.core.arrays import Array, dense
from qpforms.core.kernels.functions import RBF, Polynomial, Precomputed
from qpforms.core.kernels.matrix import Budget, KernelMatrix
from qpforms.core.kernels.monomials import MonomialRows, Monomials
from qpforms.core.kernels.space import KernelRows
from qpforms.core.kernels.tables import CallableTable, PolynomialTable, RBFTable
from qpforms.core.rows import MatrixRows, Rows
from qpforms.errors import InputError

# A callable's Gram matrix is formed whole, since nothing else shows that it is a kernel.
MAX_CALLABLE_ROWS = 20_000
MAX_MONOMIAL_ENTRIES = 40_000_000


def embed(points: MatrixRows, kernel: Any, budget: Budget) -> Rows:
    X = points.X
    if kernel is None:
        return points
    if isinstance(kernel, RBF):
        return KernelRows.of(KernelMatrix(RBFTable(kernel, X), np.ones(points.n), budget, None))
    if not isinstance(kernel, Polynomial):
        return _given(points, kernel)
    table, phi = PolynomialTable(kernel, X), Monomials(kernel, points.d)
    norms = table.norms()
    if not norms.max() <= inputs.LARGEST:
        raise InputError(f"kernel values exceed {inputs.LARGEST**2:g}; lower gamma or degree.")
    worthwhile = phi.count <= 200 or (norms.max() > 300 and phi.count <= 50_000)
    if worthwhile and points.n * phi.count <= MAX_MONOMIAL_ENTRIES:
        return MonomialRows(phi(X), phi, phi.padded(X), np.ones(points.n))
    return KernelRows.of(KernelMatrix(table, norms, budget, None))


def _given(points: MatrixRows, kernel: Any) -> KernelRows:
    if isinstance(kernel, Precomputed):
        if points.n != points.d:
            raise InputError(f"X must be a square Gram matrix, but its shape is {points.X.shape}.")
        return KernelRows.of_gram(_checked(dense(points.X), "X"))
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            "kernel must be None, RBF(gamma), Polynomial(degree, gamma, coef0), Precomputed() "
            f"or a function k(A, B), not {kernel!r}."
        )
    if points.n > MAX_CALLABLE_ROWS:
        raise InputError(
            f"A callable kernel takes at most {MAX_CALLABLE_ROWS:,} rows, but X has {points.n:,}. "
            "RBF and Polynomial have no limit."
        )
    table = CallableTable(kernel, points.X)
    return KernelRows.of_gram(_checked(table.values(points.X), "The kernel's Gram matrix"), table)


def _checked(K: Array, name: str) -> Array:
    """K made exactly symmetric, if it is symmetric and positive semidefinite but for rounding."""
    diagonal = K.diagonal()
    if diagonal.min() < -1e-12 * diagonal.max():
        row = int(diagonal.argmin())
        raise InputError(f"{name} is not positive semidefinite: entry ({row}, {row}) is negative.")
    with np.errstate(over="ignore"):
        rounding = 1e-6 if (K.astype(np.float32) == K).all() else 1e-11
    # Each row is judged on its own scale, so that a large one cannot hide a fault in a small one.
    scales = np.sqrt(np.maximum(diagonal, 1e-4 * diagonal.mean()) + 1e-300)
    unit = K / scales / scales[:, None]
    asymmetry = np.abs(unit - unit.T)
    if asymmetry.max() > 10 * rounding:
        i, j = np.unravel_index(asymmetry.argmax(), K.shape)
        raise InputError(
            f"{name} is not symmetric: entry ({i}, {j}) is {K[i, j]:g}, "
            f"but entry ({j}, {i}) is {K[j, i]:g}."
        )
    unit[np.diag_indices_from(unit)] += rounding * (4 + len(K) ** 0.5)
    if failed := lapack.dpotrf(unit.T, overwrite_a=True, clean=False)[1]:
        raise InputError(
            f"{name} is not positive semidefinite: its first {failed} rows and columns have a "
            "negative eigenvalue beyond rounding, so it is no kernel and the program is not convex."
        )
    return (K + K.T) / 2
