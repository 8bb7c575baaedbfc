"""The Lagrange dual of each program."""

from typing import Any

import cvxpy as cp
import numpy as np

from qpforms.errors import InputError
from qpforms.modeling.problem import Problem


def dual(problem: Any) -> cp.Problem:
    """The dual of a factory's Problem, in the variable `alpha`; 31.17 for the soft margin.

        maximise q Σα − ½|Zᵀα|²   subject to   0 ≤ α ≤ u,   aᵀα = δ

    The constraints are labelled `lower`, `upper` and `balance`. The multipliers of `upper` are
    ξ, and that of `balance` is b, or −ρ. Parameters are shared with the primal.
    """
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited, to have a dual.")
    given = problem.statement
    program, X, s, n = given.program, given.X, given.s, len(given.s)
    alpha = cp.Variable(2 * n if program.paired else n, "alpha")

    if program.paired:
        w, balance, s = X.T @ (alpha[:n] + alpha[n:]), np.repeat([1, -1], n) @ alpha, np.tile(s, 2)
    elif program.labelled:
        w, balance = X.T @ cp.multiply(given.y, alpha), given.y @ alpha
    else:
        w, balance = X.T @ alpha, cp.sum(alpha)

    objective, delta = cp.sum(alpha) - cp.sum_squares(w) / 2, 0
    if program.parameter == "nu":
        objective, delta = -cp.sum_squares(w) / 2, 1
    constraints: list[cp.Constraint] = [(alpha >= 0).set_label("lower")]
    if given.has_slack:
        cost = 1 / (given.parameter * s.sum()) if program.parameter == "nu" else given.parameter
        constraints.append((alpha <= cost * s).set_label("upper"))
    for per_row in (alpha, *constraints):
        given.mark_rows(per_row)
    if program.offset:
        constraints.append((balance == delta).set_label("balance"))
    return cp.Problem(cp.Maximize(objective), constraints)
