"""cvxpy's canonical QP, and what can be checked about it:

minimise ½xᵀPx + cᵀx   subject to   Ax = b in the first rows and Ax ≤ b in the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse as sp

from qpforms.core.arrays import Array, ratio
from qpforms.core.kkt import Residuals
from qpforms.solvers.clock import Clock

# The largest system, in entries, on which infeasibility or unboundedness is proven exactly.
MAX_EXACT_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class CanonicalQP:
    P: Any
    c: Array
    A: Any
    b: Array
    equalities: int

    @cached_property
    def _sizes(self) -> tuple[Any, Any]:
        return abs(self.P), abs(self.A)

    def natural_units(self, x: Array, z: Array) -> tuple[Array, float]:
        """A typical size for each variable, and one for the objective, that follow the units.

        A variable's is its value, or else the change that its constraints would feel.
        """
        P, A = self._sizes
        units, curvature = np.abs(x), P.diagonal()
        if not self.b.any():  # every size may then vanish at the optimum
            free = np.divide(np.abs(self.c), curvature, out=np.zeros(len(x)), where=curvature > 0)
            units = np.maximum(units, free if self.c.any() and curvature.any() else 1.0)
        entries = A.tocoo()
        rows, felt = A @ units + np.abs(self.b), np.zeros(len(x))
        np.maximum.at(felt, entries.col, entries.data)
        if len(rows):
            reach = np.divide(rows.max(), felt, out=np.zeros(len(x)), where=felt > 0)
            # Small sizes are trusted over large ones: that can only make the residuals stricter.
            widest = np.zeros(len(x))
            np.maximum.at(widest, entries.col, rows[entries.row])
            units = np.maximum(units, reach * np.maximum(widest / (rows.max() or 1.0), 1e-4))
        units[units == 0] = 1.0
        costs = curvature * units**2 + np.abs(self.c) * units
        actual = abs(x @ (self.P @ x)) + np.abs(self.c) @ np.abs(x) + abs(self.b @ z)
        return units, max(float(actual), 1e-3 * costs[costs > 0].min() if costs.any() else 1.0)

    def residuals(self, x: Array, z: Array) -> Residuals:
        """Each residual is relative to the terms that make it up, row by row."""
        (P, A), k = self._sizes, self.equalities
        units, objective = self.natural_units(x, z)
        row_sizes = A @ units + np.abs(self.b) + 1e-300
        slack = self.b - self.A @ x
        terms = P @ np.abs(x) + np.abs(self.c) + np.abs(z) @ A
        gradient = np.abs(self.P @ x + self.c + z @ self.A)
        violation = np.append(np.abs(slack[:k]), -slack[k:]) / row_sizes
        products = float(np.abs(z) @ np.abs(slack))
        return Residuals(
            stationarity=float((gradient / np.maximum(terms, objective / units)).max()),
            primal=float(violation.max(initial=0.0)),
            dual=ratio(float((-z * row_sizes)[k:].max(initial=0.0)), objective),
            complementarity=ratio(products, objective),
        )

    def rescaled(self, units: Array, objective: float) -> tuple["CanonicalQP", Array]:
        """The QP in x/units with rows and objective of size 1, and the factors that restore z."""
        columns = sp.diags_array(units)
        rows = self._sizes[1] @ units + np.abs(self.b)
        rows[rows == 0] = 1.0
        P, A = columns @ self.P @ columns / objective, sp.diags_array(1 / rows) @ self.A @ columns
        scaled = CanonicalQP(
            P.tocsc(), self.c * units / objective, A.tocsc(), self.b / rows, self.equalities
        )
        return scaled, objective / rows

    def proves_infeasible(self, clock: Clock) -> bool:
        """Whether some z, non-negative on the inequalities, has Aᵀz = 0 and bᵀz = −1, exactly."""
        M = sp.vstack([self.A.T, sp.csr_array(self.b[None])], format="csc")
        return _solvable(sp.hstack([M, -M[:, : self.equalities]]), _last(-1.0, M.shape[0]), clock)

    def proves_unbounded(self, clock: Clock) -> bool:
        """Whether there is, exactly, a feasible point and a feasible ray with Pd = 0, cᵀd = −1."""
        m, n = self.A.shape
        slacks = sp.eye_array(m + n + 1, format="csc")[:, self.equalities : m]
        M = sp.vstack([self.A, self.P, sp.csr_array(self.c[None])])
        system = sp.hstack([M, -M, slacks], format="csr")
        return _solvable(system, _last(-1.0, m + n + 1), clock) and (
            not self.b.any() or _solvable(system[:m], self.b, clock)
        )


def _last(value: float, size: int) -> Array:
    return np.append(np.zeros(size - 1), value)


def _solvable(M: Any, rhs: Array, clock: Clock) -> bool:
    """Whether Mλ = rhs is proven to have a solution λ ≥ 0. A simplex method suggests a vertex."""
    from qpforms.solvers import farkas

    if not M.shape[1]:
        return False
    vertex = scipy.optimize.linprog(np.ones(M.shape[1]), A_eq=M, b_eq=rhs, method="highs-ds").x
    if vertex is None:
        return False
    M, support = sp.csr_array(M), np.flatnonzero(vertex > 0)
    if M.shape[0] * M.shape[1] <= MAX_EXACT_ENTRIES:  # leave room to pivot from a wrong vertex
        support = np.arange(M.shape[1])
    M = M[:, support]
    used = np.flatnonzero((np.diff(M.indptr) > 0) | (rhs != 0))
    if len(used) * len(support) > MAX_EXACT_ENTRIES:
        return False
    proof = farkas.nonnegative_solution(M[used].toarray(), rhs[used], vertex[support], clock)
    return proof is not None
