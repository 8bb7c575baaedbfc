"""The passage between any cvxpy QP and its canonical form."""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from qpforms.backends.canonical import CanonicalQP
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array, dense


class Compiled:
    """A Problem's canonical QP, and the way back to its variables and constraints."""

    def __init__(self, problem: cp.Problem) -> None:
        self.problem = problem
        fresh = cp.Problem(problem.objective, problem.constraints)  # spares the caller's caches
        try:
            compiled: Any = fresh.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts={})
        except ValueError as error:
            raise InputError(f"problem cannot be compiled: {error}") from error
        data, self._chain, self._inverse = compiled
        self._layout = data["param_prob"]
        dims = data["dims"]
        c = data["c"]
        A = sp.csr_array(data["A"])
        b = data["b"]
        P = sp.csr_array(data.get("P", (len(c), len(c))))
        if dims.zero + dims.nonneg < len(b):
            raise InputError("problem is not a convex QP: cvxpy needs a cone to state it.")
        # An infinite bound is no constraint.
        self._binding = (b != np.inf) | (np.arange(len(b)) < dims.zero)
        A, b = A[self._binding], b[self._binding]
        if not all(np.isfinite(part).all() for part in (P.data, c, A.data, b)):
            raise InputError("problem has NaN or infinity among its constants.")
        self.qp = CanonicalQP((P + P.T) / 2, c, A, b, dims.zero)
        if not self.qp.is_convex():
            raise InputError("problem is not a convex QP: its quadratic form is indefinite.")

    def store(self, x: Array, z: Array) -> None:
        """Give the Problem's variables and constraints these canonical values."""
        all_z = np.zeros(len(self._binding))
        all_z[self._binding] = z
        raw = SimpleNamespace(x=x, z=all_z, status="Solved", obj_val=0, solve_time=0, iterations=0)
        self.problem.unpack(self._chain.invert(raw, self._inverse))

    def held_primal(self) -> Array | None:
        """The Problem's x, if it has one, with NaN for the variables that cvxpy added."""
        x = np.full(len(self.qp.c), np.nan)
        columns = self._layout.var_id_to_col
        renamed = self._chain.compose_var_id_map()
        for variable in self.problem.variables():
            if variable.value is None or not np.isfinite(value := copied(variable.value)).all():
                return None
            start = columns.get(renamed.get(variable.id, [variable.id])[0])
            if start is not None:
                entries = _stored_entries(variable, value)
                x[start : start + len(entries)] = entries
        return x

    def held_dual(self) -> Array:
        """The Problem's z, with NaN where it has none, as for the constraints that cvxpy added."""
        renamed = self._chain.compose_constr_id_map()
        held: dict[int, Any] = {
            renamed.get(c.id, c.id): c.dual_value for c in self.problem.constraints
        }
        blocks = [
            np.full(c.size, np.nan) if held.get(c.id) is None else np.ravel(held[c.id], order="F")
            for c in self._layout.constraints
        ]
        return np.concatenate([np.empty(0), *blocks])[self._binding]


def copied(value: Any) -> Array:
    """A copy of a variable's or a constraint's value, as an array."""
    return np.array(dense(value), dtype=float)


def _stored_entries(variable: cp.Variable, value: Array) -> Array:
    """The entries of a variable that cvxpy's canonical form keeps."""
    if variable.attributes["diag"]:
        return value.diagonal()
    if variable.attributes["symmetric"]:
        return value[np.triu_indices(len(value))]
    return value.ravel(order="F") if variable.sparse_idx is None else value[variable.sparse_idx]
