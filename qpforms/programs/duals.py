"""The Lagrange dual of each program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from qpforms.form.programs import Program, sides
from qpforms.programs import latex
from qpforms.programs.literal import Symbols
from qpforms.programs.statement import Statement


class NamedDual(cp.Problem):
    """A cvxpy Problem that displays as its formula. Copies and pickles are plain ones."""

    statement: Statement

    def __repr__(self) -> str:
        return latex.dual_in_words(self.statement)

    def _repr_latex_(self) -> str:
        return latex.dual(self.statement)

    def copy(self, args: Sequence[Any] | None = None, id_objects: object = None) -> cp.Problem:
        return cp.Problem(*args) if args else cp.Problem(self.objective, self.constraints)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "statement"}
        return cp.Problem, (cp.Minimize(0),), state


def of_program(statement: Statement) -> cp.Problem:
    """Maximise qᵀα − ½|Zᵀα|² subject to 0 ≤ α ≤ u and aᵀα = δ."""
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
    dual = NamedDual(cp.Maximize(objective), constraints)
    dual.statement = statement
    return dual


def _linear_term(program: Program, given: Symbols, alpha: cp.Variable) -> cp.Expression | float:
    """qᵀα."""
    if program.margin == "targets":
        tube = 0 if given.epsilon is None else given.epsilon * cp.sum(alpha)
        return np.append(given.y, -given.y) @ alpha - tube
    if program.margin == "half squares":
        return given.half_squares @ alpha
    return cp.sum(alpha) if program.margin == "one" else 0.0
