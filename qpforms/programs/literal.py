"""The programs in cvxpy, term for term as Scott (2012) and the lecture on soft margins print them.

A weight s_i counts a row s_i times, so Σ s_i ξ_i stands for the papers' Σ ξ_i, and Σ s_i for n.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from qpforms.data.data import UsedColumns
from qpforms.numerics.arrays import Array, squared_lengths
from qpforms.programs.statement import Statement
from qpforms.results.solution import NOTHING

Written: TypeAlias = tuple[cp.Minimize, dict[str, Any]]  # an objective, and constraints by label


class Symbols:
    """A statement as the symbols of its program, on the rows of positive weight.

    With a kernel, the rows of a factor F of the Gram matrix K = FFᵀ take the place of X.
    """

    def __init__(
        self, statement: Statement, variables: Mapping[str, cp.Variable] = NOTHING
    ) -> None:
        """`variables` are used again where they fit, so that a pickle keeps them the caller's."""
        data = statement.data
        is_narrowed = isinstance(data.all_rows, UsedColumns)
        self.X = cp.Constant(data.points.X[data.kept] if is_narrowed else data.coordinates)
        self.n, self.d = self.X.shape
        self.s = data.weights[data.kept]
        labels = data.signs if data.targets is None else data.targets
        self.y = np.ones(self.n) if labels is None else labels[data.kept]
        self.C: Any = statement.parameters.get("C")
        self.nu: Any = statement.parameters.get("nu")
        self.epsilon: Any = statement.parameters.get("epsilon")
        self.has_slack = statement.has_slack
        self._is_present = None if isinstance(data.kept, slice) else data.weights > 0
        self._variables = variables

    @property
    def half_squares(self) -> Array:
        """½|x_i|²."""
        return squared_lengths(self.X.value) / 2

    def variable(self, name: str, *shape: int) -> cp.Variable:
        known = self._variables.get(name)
        return known if known is not None and known.shape == shape else cp.Variable(shape, name)

    def mark_rows(self, per_row: cp.Variable | cp.Constraint) -> None:
        """Note which of the caller's rows a variable or constraint covers, for edited programs."""
        if self._is_present is not None:
            vars(per_row)["caller_rows"] = np.tile(self._is_present, per_row.size // self.n)


_WRITERS: dict[str, Callable[[Symbols], Written]] = {}


def _writer(write: Callable[[Symbols], Written]) -> Callable[[Symbols], Written]:
    """Register a program's expressions under its name."""
    _WRITERS[write.__name__] = write
    return write


@_writer
def one_class_nu(given: Symbols) -> Written:
    X, s, nu = given.X, given.s, given.nu
    w = given.variable("w", given.d)
    rho = given.variable("rho")
    xi = given.variable("xi", given.n)

    if not given.has_slack:
        return cp.Minimize(cp.sum_squares(w) / 2 - rho), {"margin": X @ w >= rho}
    return (
        cp.Minimize(cp.sum_squares(w) / 2 + 1 / (nu * s.sum()) * (s @ xi) - rho),  # (1)
        {"margin": X @ w >= rho - xi, "slack": xi >= 0},
    )


@_writer
def one_class_c(given: Symbols) -> Written:
    X, s, C = given.X, given.s, given.C
    w, xi = given.variable("w", given.d), given.variable("xi", given.n)

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ xi)),  # (2)
        {"margin": X @ w >= 1 - xi, "slack": xi >= 0},
    )


@_writer
def soft_margin(given: Symbols) -> Written:
    X, y, s, C = given.X, given.y, given.s, given.C
    w = given.variable("w", given.d)
    b = given.variable("b")
    xi = given.variable("xi", given.n)

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ xi)),  # (3)
        {"margin": cp.multiply(y, X @ w + b) >= 1 - xi, "slack": xi >= 0},
    )


@_writer
def hard_margin(given: Symbols) -> Written:
    X, y = given.X, given.y
    w = given.variable("w", given.d)
    b = given.variable("b")

    return (
        cp.Minimize(cp.sum_squares(w) / 2),  # 31.11
        {"margin": cp.multiply(y, X @ w + b) >= 1},  # 31.4
    )


@_writer
def paired(given: Symbols) -> Written:
    X, s, C, n = given.X, given.s, given.C, given.n
    w = given.variable("w", given.d)
    b = given.variable("b")
    xi = given.variable("xi", 2 * n)

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ (xi[:n] + xi[n:]))),  # (4)
        {
            "margin_plus": X @ w + b >= 1 - xi[:n],  # (5)
            "margin_minus": X @ w - b >= 1 - xi[n:],  # (6)
            "slack": xi >= 0,
        },
    )


@_writer
def paired_no_offset(given: Symbols) -> Written:
    X, s, C, n = given.X, given.s, given.C, given.n
    w = given.variable("w", given.d)
    xi = given.variable("xi", 2 * n)

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ (xi[:n] + xi[n:]))),  # (7)
        {
            "margin_plus": X @ w >= 1 - xi[:n],
            "margin_minus": X @ w >= 1 - xi[n:],
            "slack": xi >= 0,
        },
    )


@_writer
def nu_svc(given: Symbols) -> Written:
    X, y, s, nu = given.X, given.y, given.s, given.nu
    w, xi = given.variable("w", given.d), given.variable("xi", given.n)
    b, rho = given.variable("b"), given.variable("rho")

    return (
        cp.Minimize(cp.sum_squares(w) / 2 - nu * rho + (s @ xi) / s.sum()),
        {"margin": cp.multiply(y, X @ w + b) >= rho - xi, "slack": xi >= 0},
    )


@_writer
def svr(given: Symbols) -> Written:
    return _regression(given, given.epsilon, cost_of_tube=0)


@_writer
def nu_svr(given: Symbols) -> Written:
    epsilon = given.variable("epsilon")
    return _regression(given, epsilon, cost_of_tube=given.C * given.nu * given.s.sum() * epsilon)


def _regression(given: Symbols, epsilon: Any, cost_of_tube: Any) -> Written:
    X, y, s, C, n = given.X, given.y, given.s, given.C, given.n
    w, xi = given.variable("w", given.d), given.variable("xi", 2 * n)
    b = given.variable("b")

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ (xi[:n] + xi[n:])) + cost_of_tube),
        {
            "above": y - X @ w - b <= epsilon + xi[:n],
            "below": X @ w + b - y <= epsilon + xi[n:],
            "slack": xi >= 0,
        },
    )


@_writer
def svdd(given: Symbols) -> Written:
    X, s, nu, q = given.X, given.s, given.nu, given.half_squares
    w, xi = given.variable("w", given.d), given.variable("xi", given.n)
    rho = given.variable("rho")

    if not given.has_slack:
        return cp.Minimize(cp.sum_squares(w) / 2 - rho), {"margin": X @ w >= rho + q}
    return (
        cp.Minimize(cp.sum_squares(w) / 2 - rho + 1 / (nu * s.sum()) * (s @ xi)),
        {"margin": X @ w >= rho + q - xi, "slack": xi >= 0},
    )


def written(statement: Statement, variables: Mapping[str, cp.Variable] = NOTHING) -> cp.Problem:
    given = Symbols(statement, variables)
    objective, constraints = _WRITERS[statement.program.name](given)
    problem = cp.Problem(objective, [each.set_label(label) for label, each in constraints.items()])
    for per_row in (*problem.constraints, *(v for v in problem.variables() if v.name() == "xi")):
        given.mark_rows(per_row)
    return problem
