"""Solutions λ ≥ 0 of linear equations, by Lawson and Hanson's method: guessed, then made exact.

SciPy's nnls can be neither timed nor interrupted, and goes on after it is plain that none exists.
"""

from typing import Any

import numpy as np
import scipy.linalg

from qpforms.numerics import integers
from qpforms.numerics.arrays import TINY, Array, length, where
from qpforms.numerics.clock import Clock

STAGE = "proving infeasibility"
# For equations with entries of about 1: a residual that is only rounding, the least share of it
# that a new column must explain, and a residual that shows that there is no solution.
SOLVED, LEAST_GAIN, UNSOLVABLE = 1e-15, 1e-14, 1e-10
# A weight this small is 0 in exact arithmetic, and would cost a solve to remove.
NEGLIGIBLE_WEIGHT = 1e-13
STEPS_PER_EQUATION = 10


def guess_solution(M: Array, rhs: Array, clock: Clock) -> Array | None:
    """λ ≥ 0 with Mλ = rhs to within rounding, or None."""
    if len(M) > M.shape[1]:  # the same least squares in fewer rows
        R = np.asarray(np.linalg.qr(np.column_stack([M, rhs]), "r"))
        M = R[:, :-1]
        rhs = R[:, -1]
    fit = _Fit(np.ascontiguousarray(M.T), rhs)
    for _ in range(STEPS_PER_EQUATION * len(M)):
        if (column := fit.best_column()) is None:
            break
        if not clock.tick(STAGE):
            return None
        fit.add(column)
    if length(fit.weights @ fit.columns[fit.support] - rhs) > UNSOLVABLE:
        return None
    guess = np.zeros(len(fit.columns))
    guess[fit.support] = fit.weights * (fit.weights > NEGLIGIBLE_WEIGHT)
    return guess


class _Fit:
    """Positive least-squares weights on some columns, with a QR factorisation of those."""

    def __init__(self, columns: Array, rhs: Array) -> None:
        self.columns = columns
        self.rhs = rhs
        self.lengths = np.linalg.norm(columns, axis=1)
        self.support: list[int] = []
        self.weights: Array = np.empty(0)
        self.Q = np.eye(len(rhs), order="F")
        self.R = np.empty((len(rhs), 0))

    def best_column(self) -> int | None:
        """The column that explains most of the residual, if any does."""
        unused = self.Q[:, len(self.support) :]
        residual = unused @ (self.rhs @ unused)
        gains = self.columns @ residual / self.lengths
        gains[self.support] = 0.0
        best = int(np.argmax(gains))
        left = length(residual)
        return best if left > SOLVED and gains[best] > LEAST_GAIN * left else None

    def add(self, column: int) -> None:
        """Bring in a column, and drop each whose weight falls to 0 on the way to the new fit."""
        linalg: Any = scipy.linalg  # its overloads stall the type checker
        self.Q, self.R = linalg.qr_insert(
            self.Q, self.R, self.columns[column], len(self.support), "col", check_finite=False
        )
        self.support.append(column)
        weights = np.append(self.weights, 0.0)
        while True:
            k = len(self.support)
            goal = linalg.solve_triangular(self.R[:k], self.rhs @ self.Q[:, :k], check_finite=False)
            if (goal > 0).all():
                break
            blocked = where(~(goal > 0))
            fractions = weights[blocked] / (weights[blocked] - goal[blocked] + TINY)
            leaving = int(blocked[np.argmin(fractions)])
            weights = np.delete(weights + fractions.min() * (goal - weights), leaving)
            self.Q, self.R = linalg.qr_delete(self.Q, self.R, leaving, 1, "col", check_finite=False)
            del self.support[leaving]
        self.weights = goal


def exact_solution(M: Array, rhs: Array, guess: Array, clock: Clock) -> Array | None:
    """The rounding of an exact λ ≥ 0 with Mλ = rhs, or None.

    From a right guess it takes one linear solve.
    """
    import flint  # slow to import, and seldom needed

    used = (M != 0).any(axis=1) | (rhs != 0)
    everything = None
    system = integers.whole(np.column_stack([M, rhs])[used], 1)
    target = flint.fmpz_mat(system[:, -1:].tolist())
    weights = {int(j): flint.fmpq(*guess[j].as_integer_ratio()) for j in np.flatnonzero(guess > 0)}
    while weights and clock.tick(STAGE):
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
        numerators, denominator = best.numer_denom()
        residual = target * denominator - columns * numerators
        if not any(residual.entries()):
            solution = np.zeros(M.shape[1])
            solution[list(weights)] = [int(v.p) / int(v.q) for v in weights.values()]
            return solution
        everything = everything or flint.fmpz_mat(system[:, :-1].tolist())
        gains = (residual.transpose() * everything).entries()
        if max(gains) <= 0:
            return None
        weights[gains.index(max(gains))] = flint.fmpq(0)
    return None


def _least_squares(columns: Any, target: Any) -> Any:
    """Normal equations double the digits, so first try as many equations as there are unknowns."""
    rows = integers.independent_columns(columns.transpose())
    if len(rows) == columns.ncols():
        equations, values = columns.tolist(), target.tolist()
        square = type(columns)([equations[i] for i in rows])
        solution = square.solve(type(target)([values[i] for i in rows]))
        numerators, denominator = solution.numer_denom()
        if columns * numerators == target * denominator:
            return solution
    return (columns.transpose() * columns).solve(columns.transpose() * target)
