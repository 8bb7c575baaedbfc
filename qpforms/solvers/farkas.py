"""Exact proofs of infeasibility: non-negative solutions of linear equations, in rationals.

No tolerance tells touching hulls from a thin gap, so floats only suggest where to look.
"""

from typing import Any

import flint
import numpy as np
import scipy.optimize

from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form
from qpforms.solvers.clock import Clock


def overlap(form: Form, clock: Clock) -> Array | None:
    """Weights λ ≥ 0 with Σλ = 1, aᵀλ = 0 and Zᵀλ = 0, or None if none were proven to exist."""
    X, _ = form.rows.block(np.arange(form.n))

    def equations(X: Array) -> Array:
        return np.vstack([(X * form.sign[:, None]).T, form.a, np.ones(form.n)])

    rhs = np.append(np.zeros(X.shape[1] + 1), 1.0)
    centred = X - X[0] if form.offset_absorbs_shifts else X
    scaled = equations(centred / (np.abs(centred).max(axis=0) + 1e-300))
    guess, residual = scipy.optimize.nnls(scaled, rhs, maxiter=50 * form.n)
    return None if residual > 1e-10 else nonnegative_solution(equations(X), rhs, guess, clock)


def nonnegative_solution(M: Array, rhs: Array, guess: Array, clock: Clock) -> Array | None:
    """The rounding of an exact λ ≥ 0 with Mλ = rhs, or None.

    This is Lawson and Hanson's method in rationals. From a right guess it takes one linear solve.
    """
    system = _integer_rows(np.column_stack([M, rhs])[M.any(axis=1) | (rhs != 0)])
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


def _integer_rows(M: Array) -> Index:
    """Each row times the power of two that makes it whole, as Python integers."""
    fractions, exponents = np.frexp(M)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    lowest_bit = np.where(digits == 0, 1, digits & -digits)
    exponents = exponents + np.frexp(lowest_bit)[1]
    least = np.where(digits == 0, exponents.max(), exponents).min(axis=1, keepdims=True)
    return (digits // lowest_bit).astype(object) << np.maximum(exponents - least, 0).astype(object)
