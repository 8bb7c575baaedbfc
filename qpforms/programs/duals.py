"""The Lagrange dual of each program."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from qpforms.errors import InputError
from qpforms.form.programs import Program, sides
from qpforms.programs.literal import Symbols
from qpforms.programs.problem import Problem


def dual(problem: cp.Problem) -> cp.Problem:
    """The Lagrange dual of a factory's Problem; the lecture's 31.17 for the soft margin.

    ::

        maximise  qᵀα − ½|Zᵀα|²   subject to   0 ≤ α ≤ u,   aᵀα = δ

    Parameters
    ----------
    problem : Problem
        From a factory, unedited. Its Parameters are shared with the dual.

    Returns
    -------
    cvxpy.Problem
        In the variable `alpha`, with constraints labelled `lower`, `upper` and `balance`. The
        multipliers of `upper` are ξ, and that of `balance` is b, or −ρ. A program with two offsets
        also has `mass`, which fixes Σα, and whose multiplier is −ρ or ε.
    """
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited, to have a dual.")
    statement = problem.statement
    program = statement.program
    given = Symbols(statement)
    sign, a = sides(program, statement.data)
    s = np.tile(given.s, program.copies)
    S = given.s.sum()
    alpha = cp.Variable(len(s), "alpha")

    signed = cp.multiply(sign, alpha)
    w = given.X.T @ (signed[: given.n] + signed[given.n :] if program.copies > 1 else signed)
    objective = _linear_term(program, given, alpha) - cp.sum_squares(w) / 2

    cost = program.cost(S=S, **statement.parameters) if given.has_slack else None
    constraints: list[cp.Constraint] = [(alpha >= 0).set_label("lower")]
    if cost is not None:
        constraints.append((alpha <= cost * s).set_label("upper"))
    for per_row in (alpha, *constraints):
        given.mark_rows(per_row)
    if program.offsets:
        constraints.append((a @ alpha == int(program.offsets == ("rho",))).set_label("balance"))
    if len(program.offsets) > 1:
        constraints.append((cp.sum(alpha) == given.nu * (S * cost)).set_label("mass"))
    return cp.Problem(cp.Maximize(objective), constraints)


def _linear_term(program: Program, given: Symbols, alpha: cp.Variable) -> cp.Expression | float:
    """qᵀα."""
    if program.margin == "targets":
        tube = 0 if given.epsilon is None else given.epsilon * cp.sum(alpha)
        return np.append(given.y, -given.y) @ alpha - tube
    if program.margin == "half squares":
        return given.half_squares @ alpha
    return cp.sum(alpha) if program.margin == "one" else 0.0
