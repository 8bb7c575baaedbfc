"""Exact proofs of infeasibility: non-negative solutions of linear equations, in rationals.

No tolerance tells touching hulls from a thin gap, so floats only suggest where to look.
"""

import math
from typing import Any

import numpy as np
import scipy.linalg

from qpforms.core import integers
from qpforms.core.arrays import Array, length, where
from qpforms.core.form import Form
from qpforms.core.kernels.features import FeatureRows
from qpforms.core.kernels.space import KernelRows
from qpforms.core.repeats import first_copies
from qpforms.core.task import Task
from qpforms.core.unrounded import UnroundedRows
from qpforms.solvers.clock import Clock

# The largest dense system in which an overlap is looked for.
MAX_ENTRIES = 50_000_000
STAGE = "proving infeasibility"


def contradiction(form: Form) -> Array | None:
    """Weights on one point with both labels: how wide data usually overlap, and RBF always."""
    rows = form.rows
    if isinstance(rows, KernelRows):
        point = rows.flip * (rows.index + 1)
    elif isinstance(rows, FeatureRows):  # distinct points may have features that round alike
        point = rows.flip * (first_copies(rows.sources) + 1)
    else:
        point = first_copies(rows.compact(np.arange(form.n))[0])
    plus, minus = where(form.a > 0), where(form.a < 0)
    shared, i, j = np.intersect1d(point[plus], point[minus], return_indices=True)
    return np.isin(np.arange(form.n), [plus[i[0]], minus[j[0]]]) / 2 if len(shared) else None


def overlap(form: Form, clock: Clock) -> Array | None:
    """Weights λ ≥ 0 with Σλ = 1, aᵀλ = 0 and Zᵀλ = 0, or None if none were proven to exist."""
    rows, everything = form.rows, np.arange(form.n)
    if isinstance(rows, KernelRows):
        if (gram := rows.matrix.given) is None or form.n * rows.d > MAX_ENTRIES:
            return None
        # Kv = 0 exactly when v is 0 in feature space.
        X, exact = rows.factor(everything), gram[rows.index] * rows.flip[:, None]
    elif rows.is_sparse and form.n * rows.compact(everything)[0].shape[1] > MAX_ENTRIES:
        return None
    else:
        X = exact = rows.block(everything)[0]

    def equations(X: Any) -> Any:
        return _equations(X, form.sign, form.a)

    X = X - X[0] if form.offset_absorbs_shifts else X
    size = np.abs(X).max(axis=0)
    if (guess := _guess(equations(X[:, size > 0] / size[size > 0]), clock)) is None:
        return None
    if isinstance(rows, FeatureRows):  # its floats are rounded, so go back to their sources
        exact = rows.phi.whole(rows.sources) * rows.flip.astype(int)[:, None]
    rhs = np.append(np.zeros(exact.shape[1] + 1, dtype=int), 1)
    return nonnegative_solution(equations(exact), rhs, guess, clock)


def overlap_survives_rounding(task: Task, weights: Array) -> bool:
    """Whether an overlap of the rows in float64 is one of the caller's own numbers too."""
    points, form = task.data.points, task.form
    if not isinstance(points, UnroundedRows):
        return True
    support = where(weights > 0)
    callers = where(task.expand(weights) > 0)
    X = points.take(callers % points.n).fractions()
    if task.data.kernel is not None:  # only a point with both labels is sure to overlap
        return len(support) == 2 and callers.max() < points.n and bool((X[0] == X[1]).all())
    X = X * math.lcm(*(value.denominator for value in X.flat))
    X = np.vectorize(int, otypes=[object])(X)
    rhs = np.append(np.zeros(X.shape[1] + 1, dtype=int), 1)
    equations = _equations(X, form.sign[support], form.a[support])
    return nonnegative_solution(equations, rhs, weights[support], Clock()) is not None


def _equations(X: Any, sign: Array, a: Array) -> Any:
    """The left-hand sides of Zᵀλ = 0, aᵀλ = 0 and Σλ = 1."""
    whole_sign = sign.astype(int)
    return np.vstack([(X * whole_sign[:, None]).T, a.astype(int), np.abs(whole_sign)])


def _guess(M: Array, clock: Clock) -> Array | None:
    """λ ≥ 0 with Mλ = (0, …, 0, 1) to within rounding, by Lawson and Hanson's method.

    SciPy's nnls can be neither timed nor interrupted, and goes on after separability is plain.
    """
    if len(M) > M.shape[1]:  # the same least squares in fewer rows
        M, target = np.hsplit(
            np.linalg.qr(np.column_stack([M, np.eye(len(M), 1)[::-1]]), "r"), [-1]
        )
    else:
        target = np.eye(len(M), 1)[::-1]
    linalg: Any = scipy.linalg  # its overloads stall the type checker in this loop
    columns, target = np.ascontiguousarray(M.T), target[:, 0]
    lengths = np.linalg.norm(columns, axis=1)
    weights: Array = np.empty(0)
    support: list[int] = []
    Q, R = np.eye(len(M), order="F"), np.empty((len(M), 0))
    for _ in range(10 * len(M)):
        residual = Q[:, len(support) :] @ (target @ Q[:, len(support) :])
        gains = columns @ residual / lengths
        gains[support] = 0.0
        best, left = int(np.argmax(gains)), length(residual)
        if left <= 1e-15 or gains[best] <= 1e-14 * left:
            break
        if not clock.tick(STAGE):
            return None
        Q, R = linalg.qr_insert(Q, R, columns[best], len(support), "col", check_finite=False)
        support, weights = [*support, best], np.append(weights, 0.0)
        while True:
            k = len(support)
            goal = linalg.solve_triangular(R[:k], target @ Q[:, :k], check_finite=False)
            if (goal > 0).all():
                break
            blocked = where(~(goal > 0))
            fractions = weights[blocked] / (weights[blocked] - goal[blocked] + 1e-300)
            leaving = int(blocked[np.argmin(fractions)])
            weights = np.delete(weights + fractions.min() * (goal - weights), leaving)
            Q, R = linalg.qr_delete(Q, R, leaving, 1, "col", check_finite=False)
            del support[leaving]
        weights = goal
    if length(weights @ columns[support] - target) > 1e-10:
        return None
    # A weight of the size of rounding is 0 in exact arithmetic, and would cost a solve to remove.
    guess = np.zeros(len(columns))
    guess[support] = weights * (weights > 1e-13)
    return guess


def nonnegative_solution(M: Array, rhs: Array, guess: Array, clock: Clock) -> Array | None:
    """The rounding of an exact λ ≥ 0 with Mλ = rhs, or None.

    This is Lawson and Hanson's method in rationals. From a right guess it takes one linear solve.
    """
    import flint  # slow to import, and seldom needed

    used, everything = (M != 0).any(axis=1) | (rhs != 0), None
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
