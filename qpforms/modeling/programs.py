"""The programs as they are printed in Scott (2012) and in the lecture on soft margins.

X is an array, a sparse matrix or a dataframe, and y has two labels, of which the larger is +1.
C and nu may be cvxpy Parameters. A weight s_i counts a row s_i times, so Σ s_i ξ_i stands for the
papers' Σ ξ_i, and Σ s_i for their n. The multipliers of `margin` are α, and those of `slack` β.
With a kernel, the rows of a factor F of the Gram matrix K = FFᵀ take the place of X.
"""

import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import cvxpy as cp
from numpy.typing import NDArray

from qpforms.core.arrays import Matrix
from qpforms.core.task import Data, find_program
from qpforms.errors import InputError
from qpforms.modeling.problem import WRITERS, Problem, Statement, Written


def one_class_nu(X: Any, nu: Any, *, weights: Any = None, kernel: Any = None) -> Problem:
    """Program (1), with classifier sign(<w, x> − ρ). ν bounds the share of rows that it flags.

    ρ is left free: the printed ρ > 0 changes no optimum, and has none when w = 0.
    At ν = 0 this is the limit without slack.

    >>> problem = one_class_nu([1, 2, 3, 4], nu=0.5)
    >>> float(problem.solve())
    -1.125
    """

    return Problem(Statement.read("one_class_nu", X, None, nu, weights, kernel))


def _one_class_nu(given: Statement) -> Written:
    X, s, nu = given.X, given.s, given.parameter
    w, rho, xi = (
        cp.Variable(X.shape[1], "w"),
        cp.Variable(name="rho"),
        cp.Variable(len(s), "xi"),
    )

    if not given.has_slack:
        return cp.Minimize(cp.sum_squares(w) / 2 - rho), {"margin": X @ w >= rho}
    return (
        cp.Minimize(cp.sum_squares(w) / 2 + 1 / (nu * s.sum()) * (s @ xi) - rho),
        {"margin": X @ w >= rho - xi, "slack": xi >= 0},
    )


def one_class_c(X: Any, C: Any, *, weights: Any = None, kernel: Any = None) -> Problem:
    """Program (2), with classifier sign(<w, x> − 1)."""

    return Problem(Statement.read("one_class_c", X, None, C, weights, kernel))


def _one_class_c(given: Statement) -> Written:
    X, s, C = given.X, given.s, given.parameter
    w, xi = cp.Variable(X.shape[1], "w"), cp.Variable(len(s), "xi")

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ xi)),
        {"margin": X @ w >= 1 - xi, "slack": xi >= 0},
    )


def soft_margin(X: Any, y: Any, C: Any, *, weights: Any = None, kernel: Any = None) -> Problem:
    """Program (3), the lecture's 31.7, with classifier sign(<w, x> + b).

    >>> problem = soft_margin([0, 1, 3, 4], ["no", "no", "yes", "yes"], C=1)
    >>> float(problem.solve()), problem.constraints[0].dual_value
    (0.5, array([0. , 0.5, 0.5, 0. ]))
    """

    return Problem(Statement.read("soft_margin", X, y, C, weights, kernel))


def _soft_margin(given: Statement) -> Written:
    X, y, s, C = given.X, given.y, given.s, given.parameter
    w, b, xi = cp.Variable(X.shape[1], "w"), cp.Variable(name="b"), cp.Variable(len(s), "xi")

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ xi)),
        {"margin": cp.multiply(y, X @ w + b) >= 1 - xi, "slack": xi >= 0},
    )


def hard_margin(X: Any, y: Any, *, weights: Any = None, kernel: Any = None) -> Problem:
    """The lecture's 31.11 subject to 31.4. It is infeasible unless the classes are separable."""

    return Problem(Statement.read("hard_margin", X, y, None, weights, kernel))


def _hard_margin(given: Statement) -> Written:
    X, y = given.X, given.y
    w, b = cp.Variable(X.shape[1], "w"), cp.Variable(name="b")

    return (
        cp.Minimize(cp.sum_squares(w) / 2),
        {"margin": cp.multiply(y, X @ w + b) >= 1},
    )


def paired(X: Any, C: Any, *, weights: Any = None, kernel: Any = None) -> Problem:
    """Program (4) subject to (5) and (6): program (3) on the data (x_i, +1), (−x_i, −1)."""

    return Problem(Statement.read("paired", X, None, C, weights, kernel))


def _paired(given: Statement) -> Written:
    X, s, C, n = given.X, given.s, given.parameter, len(given.s)
    w, b, xi = cp.Variable(X.shape[1], "w"), cp.Variable(name="b"), cp.Variable(2 * n, "xi")

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ (xi[:n] + xi[n:]))),  # (4)
        {
            "margin_plus": X @ w + b >= 1 - xi[:n],  # (5)
            "margin_minus": X @ w - b >= 1 - xi[n:],  # (6)
            "slack": xi >= 0,
        },
    )


def paired_no_offset(X: Any, C: Any, *, weights: Any = None, kernel: Any = None) -> Problem:
    """Program (7): the paired SVM with b = 0."""

    return Problem(Statement.read("paired_no_offset", X, None, C, weights, kernel))


def _paired_no_offset(given: Statement) -> Written:
    X, s, C, n = given.X, given.s, given.parameter, len(given.s)
    w, xi = cp.Variable(X.shape[1], "w"), cp.Variable(2 * n, "xi")

    return (
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ (xi[:n] + xi[n:]))),
        {
            "margin_plus": X @ w >= 1 - xi[:n],
            "margin_minus": X @ w >= 1 - xi[n:],
            "slack": xi >= 0,
        },
    )


PROGRAMS: Mapping[str, Callable[..., Problem]] = MappingProxyType(
    {
        factory.__name__: factory
        for factory in (
            one_class_nu,
            one_class_c,
            soft_margin,
            hard_margin,
            paired,
            paired_no_offset,
        )
    }
)


WRITERS.update({name: globals()[f"_{name}"] for name in PROGRAMS})


def build(program: str, *args: Any, **kwargs: Any) -> Problem:
    """Call a factory by its name or equation number: `build("(4)", X, C=1.0)`."""
    factory = PROGRAMS[find_program(program).name]
    signature = inspect.signature(factory)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        arguments = ", ".join(signature.parameters)
        raise InputError(f"{factory.__name__}({arguments}): {error}.") from None
    return factory(*args, **kwargs)


def pair(X: Any) -> tuple[Matrix, NDArray]:
    """The paired data: the rows of X labelled +1, then those of −X labelled −1.

    >>> pair([1, 2])[1]
    array([ 1,  1, -1, -1])
    """
    data = Data.read(X, labelled=False, copy=False).paired()
    assert data.signs is not None
    return data.points.X, data.signs.astype(int)
