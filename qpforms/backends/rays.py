"""Exact proofs that a canonical QP is infeasible or unbounded."""

from typing import Any

import numpy as np
import scipy  # which loads scipy.optimize on first use, as it is slow to import
import scipy.sparse as sp

from qpforms.backends.canonical import ROUNDING, CanonicalQP
from qpforms.numerics import nonnegative
from qpforms.numerics.arrays import Array
from qpforms.numerics.clock import Clock

# The largest system, in entries, that is solved in rationals.
MAX_SYSTEM_ENTRIES = 1_000_000
# The arithmetic that may go into mending a wrong guess. Unchecked, that can take minutes.
MAX_PIVOT_WORK = 1_000_000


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


def proves_infeasible(qp: CanonicalQP, clock: Clock) -> bool:
    """Whether some z, non-negative on the inequalities, has Aᵀz = 0 and bᵀz = −1."""
    k = qp.equalities
    rhs = np.append(np.zeros(len(qp.c)), -1.0)
    M = sp.vstack([sp.hstack([qp.A.T, -qp.A[:k].T]), _raised(np.append(qp.b, -qp.b[:k]))])
    return _solvable(M, rhs, clock)


def proves_unbounded(qp: CanonicalQP, clock: Clock) -> bool:
    """Whether there is a feasible point, and a feasible ray d with Pd = 0 and cᵀd = −1."""
    m, n = qp.A.shape
    slacks = sp.eye_array(m + n + 1, format="csc")[:, qp.equalities : m]
    M = sp.vstack([qp.A, qp.P])
    M = sp.vstack([sp.hstack([M, -M]), _raised(np.append(qp.c, -qp.c))])
    system = sp.hstack([M, slacks], format="csr")
    rhs = np.append(np.zeros(m + n), -1.0)
    return _solvable(system, rhs, clock) and _solvable(system[:m], qp.b, clock)


def _raised(constants: Array) -> Any:
    """A row of constants, rounded up: n caps of 1/n are not to blame for summing below 1."""
    return sp.csr_array([constants + ROUNDING * np.abs(constants)])


def _solvable(M: Any, rhs: Array, clock: Clock) -> bool:
    """Whether Mλ = rhs is proven to have a solution λ ≥ 0."""
    if not rhs.any():
        return True
    if not M.shape[1] or (vertex := _vertex(M, rhs, clock)) is None:
        return False
    support = np.flatnonzero(vertex > 0)
    if M.shape[0] * M.shape[1] <= MAX_SYSTEM_ENTRIES:  # leave room to pivot from a wrong vertex
        support = np.arange(M.shape[1])
    M = sp.csr_array(M)[:, support]
    used = np.flatnonzero((np.diff(M.indptr) > 0) | (rhs != 0))
    if len(used) * len(support) > MAX_SYSTEM_ENTRIES:
        return False
    pivots = _Pivots(clock, int(np.count_nonzero(vertex)))
    proof = nonnegative.exact_solution(M[used].toarray(), rhs[used], vertex[support], pivots)
    return proof is not None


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
