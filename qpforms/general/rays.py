"""Proofs that a canonical QP is infeasible or unbounded."""

from typing import Any

import numpy as np
import scipy  # which loads scipy.optimize on first use, as it is slow to import
import scipy.sparse as sp

from qpforms.general.canonical import CanonicalQP
from qpforms.general.form import ROUNDED, GeneralForm
from qpforms.numerics import nonnegative
from qpforms.numerics.arrays import EPS, Array, Mask
from qpforms.numerics.clock import Clock

# A constant may be this far from what was meant: n caps of 1/n may well sum to less than 1.
ROUNDING = 8 * EPS
# The largest system, in entries, that is solved in rationals.
MAX_SYSTEM_ENTRIES = 1_000_000
# The arithmetic that may go into mending a wrong guess. Unchecked, that can take minutes.
MAX_PIVOT_WORK = 1_000_000
# Losses nest their slack variables at most this deep.
MAX_DEPTH = 4


class _Pivots(Clock):
    """A clock that allows one exact solve, and more while they stay within MAX_PIVOT_WORK."""

    def __init__(self, clock: Clock, columns: int) -> None:
        super().__init__(clock.remaining)
        self._columns = columns
        self._work = 0

    def tick(self, stage: str) -> bool:
        affordable = self._work <= MAX_PIVOT_WORK
        self._work += (self._columns + self.iterations) ** 3  # each pivot can add a column
        return super().tick(stage) and affordable


def conflict(qp: CanonicalQP, clock: Clock) -> Array | None:
    """The rounding of a z, not negative on the inequalities, with Aᵀz = 0 and bᵀz < 0."""
    can_conflict = _can_conflict(qp)
    part = qp.take(np.flatnonzero(can_conflict)).written_out()
    k = part.equalities
    rhs = np.append(np.zeros(len(qp.c)), -1.0)
    sides = sp.hstack([part.A.T, -part.A[:k].T])
    found = _solution(sp.vstack([sides, _raised(np.append(part.b, -part.b[:k]))]), rhs, clock)
    if found is None:
        return None
    found[:k] -= found[len(part.b) :]
    z = np.zeros(len(qp.b))
    z[can_conflict] = found[: len(part.b)]
    return z


def is_unbounded(qp: CanonicalQP, form: GeneralForm, clock: Clock) -> bool:
    """Whether the QP, which reduces to the form, has a feasible point and a ray that descends."""
    if not (_has_clear_ray(form, clock) or _has_exact_ray(qp.written_out(), clock)):
        return False
    part = qp.take(np.flatnonzero(_can_conflict(qp))).written_out()
    slacks = sp.eye_array(len(part.b), format="csc")[:, part.equalities :]
    return _solution(sp.hstack([part.A, -part.A, slacks]), part.b, clock) is not None


def _has_clear_ray(form: GeneralForm, clock: Clock) -> bool:
    """A ray that rounding cannot spoil, which needs no unknown for each row's loss."""
    is_linear = form.P_sizes @ np.ones(form.n) == 0
    if not is_linear.any():
        return False
    A, c = sp.csr_array(form.A[:, is_linear]), form.c[0, :-1][is_linear]
    lower, upper = form.losses.lower, form.losses.upper
    # The steepest ray is the multiplier of the least |Aᵀα + c| over the boxes.
    identity = sp.eye_array(len(c))
    system: Any = sp.hstack([A.T, identity, -identity])
    found = scipy.optimize.linprog(
        np.append(np.zeros(form.m), np.ones(2 * len(c))),
        A_eq=system,
        b_eq=-c,
        bounds=[*zip(lower, upper, strict=True), *[(0, None)] * (2 * len(c))],
        options={"time_limit": max(clock.remaining, 0.0)},
    )
    if not found.success:
        return False
    ray = found.eqlin.marginals
    rounding = (form.m + len(c)) * EPS + 2 * ROUNDED
    rates, errors = A @ ray, rounding * (abs(A) @ np.abs(ray))
    # Far along the ray, each loss climbs at the end of its box that the row moves toward.
    ends = np.array([rates - errors, rates + errors])
    slopes = (np.where(ends > 0, upper, np.where(ends < 0, lower, 0.0)) * ends).max(axis=0)
    error = rounding * (np.abs(slopes).sum() + np.abs(c) @ np.abs(ray))
    error += form.c_error[:-1][is_linear] @ np.abs(ray)
    return bool(c @ ray + slopes.sum() + 2 * error < 0)


def _has_exact_ray(qp: CanonicalQP, clock: Clock) -> bool:
    """A feasible ray d with Pd = 0 and cᵀd < 0, in rationals."""
    m, n = qp.A.shape
    slacks = sp.eye_array(m + n + 1, format="csc")[:, qp.equalities : m]
    M = sp.vstack([qp.A, qp.P])
    M = sp.vstack([sp.hstack([M, -M]), _raised(np.append(qp.c, -qp.c))])
    system = sp.hstack([M, slacks], format="csr")
    rhs = np.append(np.zeros(m + n), -1.0)
    return _solution(system, rhs, clock) is not None


def _can_conflict(qp: CanonicalQP) -> Mask:
    """All rows but those that some variable can always satisfy, as a slack variable does."""
    n = len(qp.c)
    is_left = np.ones(len(qp.b), dtype=np.bool_)
    is_tied = np.zeros(n, dtype=np.bool_)
    for product in qp.products:
        is_tied[product.outputs] = is_tied[product.inputs] = True
    for _ in range(MAX_DEPTH):
        rows, columns, values = qp.A_entries.take(is_left[qp.A_entries.rows])
        counts = np.bincount(columns, minlength=n)
        leaning = np.bincount(columns, np.sign(values) * qp.signed[rows], n)
        is_loose = ((counts == 1) | (np.abs(leaning) == counts)) & ~is_tied
        is_left[rows[is_loose[columns]]] = False
    return is_left


def _raised(constants: Array) -> Any:
    return sp.csr_array([constants + ROUNDING * np.abs(constants)])


def _solution(M: Any, rhs: Array, clock: Clock) -> Array | None:
    """The rounding of a proven solution λ ≥ 0 of Mλ = rhs."""
    solution = np.zeros(M.shape[1])
    if not rhs.any():
        return solution
    if not M.shape[1] or (vertex := _vertex(M, rhs, clock)) is None:
        return None
    support = np.flatnonzero(vertex > 0)
    if M.shape[0] * M.shape[1] <= MAX_SYSTEM_ENTRIES:  # leave room to pivot from a wrong vertex
        support = np.arange(M.shape[1])
    M = sp.csr_array(M)[:, support]
    used = np.flatnonzero((np.diff(M.indptr) > 0) | (rhs != 0))
    if len(used) * len(support) > MAX_SYSTEM_ENTRIES:
        return None
    pivots = _Pivots(clock, int(np.count_nonzero(vertex)))
    exact = nonnegative.exact_solution(M[used].toarray(), rhs[used], vertex[support], pivots)
    if exact is None:
        return None
    solution[support] = exact
    return solution


def _vertex(M: Any, rhs: Array, clock: Clock) -> Array | None:
    """A guess at λ, from the simplex method on the equilibrated system."""
    rows = 1 / _or_one(abs(M).max(axis=1).toarray())
    M = sp.diags_array(rows) @ M
    rhs = rows * rhs
    columns = 1 / _or_one(abs(M).max(axis=0).toarray())
    size = np.abs(rhs).max()
    found = scipy.optimize.linprog(
        np.ones(len(columns)),
        A_eq=M @ sp.diags_array(columns),
        b_eq=rhs / size,
        method="highs-ds",
        options={"time_limit": max(clock.remaining, 0.0)},
    )
    return found.x * columns * size if found.x is not None else None


def _or_one(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1.0)
