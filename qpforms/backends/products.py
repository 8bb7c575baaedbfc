"""Take each product of a tall table with a vector out of a Problem, before cvxpy compiles it.

Compiling would spend a second on turning the table into a sparse matrix, and we on turning it back.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression

from qpforms.numerics.arrays import Array

LEAST_ENTRIES = 5000


class StandIn(NamedTuple):
    """`output` stands for X @ `vector`."""

    output: cp.Variable
    X: Array
    vector: cp.Variable


def without_products(problem: cp.Problem) -> tuple[cp.Problem, list[StandIn]]:
    """A new Problem, which spares the caller's caches. Its constraints keep their ids."""
    rewriter = _Rewriter()
    objective = rewriter.rewritten(problem.objective)
    constraints = [rewriter.rewritten(constraint) for constraint in problem.constraints]
    if rewriter.stand_ins:
        # A vector that is used nowhere else still needs its columns.
        mention = sum(0 * cp.sum(each.vector) for each in rewriter.stand_ins)
        objective = type(objective)(objective.expr + mention)
        rewritten = cp.Problem(objective, constraints + rewriter.definitions)
        if rewritten.is_dcp():  # which may have rested on a product's sign
            return rewritten, rewriter.stand_ins
    return cp.Problem(problem.objective, problem.constraints), []


class _Rewriter:
    def __init__(self) -> None:
        self.stand_ins: list[StandIn] = []
        self.definitions: list[cp.Constraint] = []
        self._operands: list[cp.Expression] = []
        self._done: dict[int, Any] = {}

    def rewritten(self, node: Any) -> Any:
        if not node.args:
            return node
        if id(node) not in self._done:
            self._done[id(node)] = self._fresh(node)
        return self._done[id(node)]

    def _fresh(self, node: Any) -> Any:
        if type(node) is MulExpression and (factors := _factors(node)) is not None:
            # As an expression, so that cvxpy puts no square on the variable itself.
            return cp.reshape(self._output(*factors), node.shape, order="F")
        args = [self.rewritten(arg) for arg in node.args]
        is_same = all(new is old for new, old in zip(args, node.args, strict=True))
        return node if is_same else node.copy(args)

    def _output(self, X: Array, operand: cp.Expression) -> cp.Variable:
        for known, known_operand in zip(self.stand_ins, self._operands, strict=True):
            if known_operand is operand and np.array_equal(known.X, X):
                return known.output
        vector = operand
        if not isinstance(vector, cp.Variable) or vector._has_dim_reducing_attr:
            vector = cp.Variable(operand.shape)
            self.definitions.append(vector == operand)
        self.stand_ins.append(StandIn(cp.Variable(len(X)), X, vector))
        self._operands.append(operand)
        return self.stand_ins[-1].output


def _factors(product: MulExpression) -> tuple[Array, cp.Expression] | None:
    """X and v, if this is X @ v or v @ Xᵀ for a large, tall, dense and fixed X."""
    left, right = product.args
    table, operand = (left, right) if left.size > right.size else (right, left)
    if table.size < LEAST_ENTRIES or table.ndim != 2 or not table.is_constant():
        return None
    if table.parameters() or operand.is_constant() or not operand.is_affine():
        return None
    values: Any = table.value
    X = values if table is left else values.T
    is_dense = isinstance(X, np.ndarray) and X.dtype == np.float64
    return (X, operand) if is_dense and len(X) >= X.shape[1] == operand.size else None
