"""Exact proofs of infeasibility: non-negative solutions of linear equations, in rationals.

No tolerance tells touching hulls from a thin gap, so floats only suggest where to look.
"""

from itertools import pairwise
from typing import Any

import flint
import numpy as np
import scipy.optimize
import scipy.sparse

from qpforms.core.arrays import Array
from qpforms.core.form import Form
from qpforms.core.kernels.monomials import MonomialRows
from qpforms.core.kernels.space import KernelRows
from qpforms.solvers.clock import Clock

# The most rows of a given Gram matrix on which an exact proof is attempted.
MAX_GRAM = 500


def overlap(form: Form, clock: Clock) -> Array | None:
    """Weights λ ≥ 0 with Σλ = 1, aᵀλ = 0 and Zᵀλ = 0, or None if none were proven to exist."""
    rows = form.rows
    if isinstance(rows, KernelRows):
        gram = rows.matrix.given
        if (weights := _contradiction(form, rows)) is not None or gram is None or form.n > MAX_GRAM:
            return weights
        X = gram[rows.index] * rows.flip[:, None]  # Kv = 0 exactly when v is 0 in feature space
    else:
        X, _ = rows.block(np.arange(form.n))

    def equations(X: Any) -> Any:
        sign = form.sign.astype(int)
        return np.vstack([(X * sign[:, None]).T, form.a.astype(int), np.abs(sign)])

    rhs = np.append(np.zeros(X.shape[1] + 1, dtype=int), 1)
    centred = X - X[0] if form.offset_absorbs_shifts else X
    scaled = equations(centred / (np.abs(centred).max(axis=0) + 1e-300))
    guess, residual = scipy.optimize.nnls(scaled, rhs, maxiter=50 * form.n)
    if residual > 1e-10:
        return None
    if isinstance(rows, MonomialRows):  # its floats are rounded, so multiply out in integers
        X = rows.phi.products(_integer_rows(rows.padded.T).T) * rows.flip.astype(int)[:, None]
    return nonnegative_solution(equations(X), rhs, guess, clock)


def _contradiction(form: Form, rows: KernelRows) -> Array | None:
    """One point with both labels, which is the only way to overlap under the RBF kernel."""
    matrix = rows.matrix
    points = scipy.sparse.csr_array(matrix.table.points if matrix.given is None else matrix.given)
    points, seen = points[rows.index], {}
    points.eliminate_zeros()
    for i, (start, stop) in enumerate(pairwise(points.indptr)):
        key = points.indices[start:stop].tobytes(), points.data[start:stop].tobytes(), rows.flip[i]
        if form.a[first := seen.setdefault(key, i)] != form.a[i]:
            return np.isin(np.arange(form.n), [first, i]) / 2
    return None


def nonnegative_solution(M: Array, rhs: Array, guess: Array, clock: Clock) -> Array | None:
    """The rounding of an exact λ ≥ 0 with Mλ = rhs, or None.

    This is Lawson and Hanson's method in rationals. From a right guess it takes one linear solve.
    """
    system = _integer_rows(np.column_stack([M, rhs])[(M != 0).any(axis=1) | (rhs != 0)])
    target = flint.fmpz_mat(system[:, -1:].tolist())
    weights = {int(j): flint.fmpq(*guess[j].as_integer_ratio()) for j in np.flatnonzero(guess > 0)}
    while weights and clock.tick("proving infeasibility"):
        support = list(weights)
        columns = flint.fmpz_mat(system[:, support].tolist())
        try:
            best = _least_squares(columns, target)
        except ZeroDivisionError:  # the guess has dependent columns
            del weights[min(support, key=weights.__getitem__)]
            continue
        goal = dict(zip(support, best.entries(), strict=True))
        blocked = [weights[j] / (weights[j] - goal[j]) for j in support if goal[j] < 0]
        fraction = min(blocked, default=1)
        moved = {j: weights[j] + fraction * (goal[j] - weights[j]) for j in support}
        weights = {j: value for j, value in moved.items() if value > 0}
        if blocked:
            continue
        residual, _ = (flint.fmpq_mat(target) - flint.fmpq_mat(columns) * best).numer_denom()
        if not any(residual.entries()):
            solution = np.zeros(M.shape[1])
            solution[list(weights)] = [int(v.p) / int(v.q) for v in weights.values()]
            return solution
        gains = (residual.transpose() * flint.fmpz_mat(system[:, :-1].tolist())).entries()
        if max(gains) <= 0:
            return None
        weights[gains.index(max(gains))] = flint.fmpq(0)
    return None


def _least_squares(columns: Any, target: Any) -> Any:
    if columns.nrows() == columns.ncols():
        return columns.solve(target)
    return (columns.transpose() * columns).solve(columns.transpose() * target)


def _integer_rows(M: Any) -> Any:
    """Each row times the power of two that makes it whole, as Python integers."""
    if M.dtype == object:
        return M
    fractions, exponents = np.frexp(M)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    lowest_bit = np.where(digits == 0, 1, digits & -digits)
    exponents = exponents + np.frexp(lowest_bit)[1]
    least = np.where(digits == 0, exponents.max(), exponents).min(axis=1, keepdims=True)
    return (digits // lowest_bit).astype(object) << np.maximum(exponents - least, 0).astype(object)
