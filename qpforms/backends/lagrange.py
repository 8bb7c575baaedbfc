"""The Lagrange dual of any convex QP, with a variable for each of its constraints."""

from typing import Any

import cvxpy as cp
import numpy as np

from qpforms.backends.compiled import Compiled, NamedPart
from qpforms.general.canonical import Entries
from qpforms.numerics.arrays import where


def dual(problem: cp.Problem) -> cp.Problem:
    """Maximise −½xᵀPx − bᵀz subject to Px + c + Aᵀz = 0, with x eliminated where P is diagonal."""
    compiled = Compiled(problem)
    qp = compiled.qp.written_out()
    z, constraints = _multipliers(compiled)
    pull: Any = qp.A.T @ z + qp.c if len(qp.b) else cp.Constant(qp.c)
    cost: Any = qp.b @ z if len(qp.b) else cp.Constant(0.0)

    rows, columns, _ = qp.P_entries
    diagonal = qp.P.diagonal()
    is_coupled = np.isin(np.arange(len(qp.c)), rows[rows != columns])
    if not len(qp.b):  # a Problem needs a variable
        is_coupled[:] = True
    lone = where((diagonal > 0) & ~is_coupled)
    coupled = where(is_coupled)
    linear = where((diagonal == 0) & ~is_coupled & ((np.diff(qp.A.indptr) > 0) | (qp.c != 0)))
    if len(lone):
        cost += (0.5 / diagonal[lone]) @ cp.square(pull[lone])
    if len(linear):
        constraints.append((-pull[linear] == 0).set_label("balance"))
    if len(coupled):
        P: Any = qp.P[coupled][:, coupled]
        x = cp.Variable(len(coupled), "primal")
        cost += cp.quad_form(x, P, assume_PSD=True) / 2
        constraints.append((-(P @ x + pull[coupled]) == 0).set_label("stationarity"))
    value = qp.constant - cost
    return cp.Problem(
        cp.Maximize(value) if compiled.sense > 0 else cp.Minimize(-value), constraints
    )


def _multipliers(compiled: Compiled) -> tuple[Any, list[cp.Constraint]]:
    """The canonical z, in terms of a variable for each constraint, and those variables' signs."""
    signed = compiled.qp.signed
    hinges = compiled.hinge_rows
    hidden = np.setdiff1d(where(~compiled.is_own_row), hinges)
    taken = {block.name for block in compiled.constraints}
    added = [
        NamedPart(f"{name}_hidden" if name in taken else name, rows, None)
        for name, rows in (("alpha", hinges), ("auxiliary", hidden))
    ]
    variables, constraints, places = [], [], []
    for name, rows, owner in (*compiled.constraints, *added):
        if not rows.size:
            continue
        variable = cp.Variable(rows.shape, name)
        if owner is not None and "caller_rows" in vars(owner):
            vars(variable)["caller_rows"] = vars(owner)["caller_rows"]
        flat, rows = cp.vec(variable, order="F"), rows.ravel(order="F")
        is_signed = np.append(signed, False)[rows]
        if is_signed.any():
            signs = variable if is_signed.all() else flat[where(is_signed)]
            constraints.append((signs >= 0).set_label(f"{name} >= 0"))
        if (rows < 0).any():  # an infinite bound has no price
            constraints.append((flat[where(rows < 0)] == 0).set_label(f"{name} == 0"))
        variables.append(flat)
        places.append(rows)
    if not len(signed):
        return None, constraints
    rows = np.concatenate(places)
    present = where(rows >= 0)
    spread = Entries(rows[present], present, np.ones(len(present))).sparse(len(signed), len(rows))
    return cp.Constant(spread) @ cp.hstack(variables), constraints
