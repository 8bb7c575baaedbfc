"""The Lagrange dual of each program."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from qpforms.errors import InputError
from qpforms.programs.literal import Symbols
from qpforms.programs.problem import Problem


def dual(problem: cp.Problem) -> cp.Problem:
    """The Lagrange dual of a factory's Problem; the lecture's 31.17 for the soft margin.

    ::

        maximise  q Σα − ½|Zᵀα|²   subject to   0 ≤ α ≤ u,   aᵀα = δ

    Parameters
    ----------
    problem : Problem
        From a factory, unedited. Its Parameters are shared with the dual.

    Returns
    -------
    cvxpy.Problem
        In the variable `alpha`, with constraints labelled `lower`, `upper` and `balance`. The
        multipliers of `upper` are ξ, and that of `balance` is b, or −ρ.
    """
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited, to have a dual.")
    program = problem.statement.program
    given = Symbols(problem.statement)
    X = given.X
    s = np.tile(given.s, program.copies)
    n = given.n
    alpha = cp.Variable(len(s), "alpha")

    if program.paired:
        w = X.T @ (alpha[:n] + alpha[n:])
        balance = np.repeat([1, -1], n) @ alpha
    else:
        w = X.T @ cp.multiply(given.y, alpha)
        balance = given.y @ alpha

    objective = cp.sum(alpha) - cp.sum_squares(w) / 2
    delta = 0
    if program.parameter == "nu":
        objective = -cp.sum_squares(w) / 2
        delta = 1
    constraints: list[cp.Constraint] = [(alpha >= 0).set_label("lower")]
    if given.has_slack:
        cost = 1 / (given.parameter * s.sum()) if program.parameter == "nu" else given.parameter
        constraints.append((alpha <= cost * s).set_label("upper"))
    for per_row in (alpha, *constraints):
        given.mark_rows(per_row)
    if program.offset:
        constraints.append((balance == delta).set_label("balance"))
    return cp.Problem(cp.Maximize(objective), constraints)
