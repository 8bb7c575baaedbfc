"""Proposition 1 as a map between ν in (1) and C in (2)."""

from typing import Any, NamedTuple

from qpforms import engine
from qpforms.core import inputs
from qpforms.core.task import TABLE, Data, Task
from qpforms.errors import InputError
from qpforms.outcome import warn_unless_certified
from qpforms.solution import DEGENERATE, Solution


class Interval(NamedTuple):
    low: float
    high: float


def nu_to_c(X: Any, nu: float, *, weights: Any = None, kernel: Any = None) -> Interval:
    """Every C at which (2) gives a classifier of (1) at ν: C = 1/(νnρ) for each optimal ρ.

    The ends are equal unless ρ fills an interval. No C corresponds to ν ≤ ν₀, where w = 0.

    >>> nu_to_c([1, 2, 3, 4], 0.25)
    Interval(low=0.5, high=1.0)
    """
    if (nu := inputs.read_nu(nu)) == 0:
        raise InputError("No C corresponds to nu = 0, which is the limit as C grows without bound.")
    solution, total = _solve("one_class_nu", X, nu, weights, kernel)
    assert solution.offset_interval is not None
    least, most = solution.offset_interval
    if solution.degenerate or not least > 0:
        raise InputError(f"No C corresponds to nu = {nu:g} ≤ ν₀, where (1) has {DEGENERATE}.")
    return Interval(1 / (nu * total * most), 1 / (nu * total * least))


def c_to_nu(X: Any, C: float, *, weights: Any = None, kernel: Any = None) -> float:
    """The ν = Σα/(Cn) at which (1) has the classifier of (2) at C among its optima.

    >>> c_to_nu([1, 2, 3, 4], 0.75)
    0.25
    """
    C = inputs.read_cost(C)
    solution, total = _solve("one_class_c", X, C, weights, kernel)
    return min(float(solution.alpha.sum()) / (C * total), 1.0)


def _solve(name: str, X: Any, value: float, weights: Any, kernel: Any) -> tuple[Solution, float]:
    data = Data.read(X, None, weights, labelled=False, kernel=kernel, copy=False)
    settings = engine.Settings()
    outcome = engine.run(Task(TABLE[name], data, value), settings)
    warn_unless_certified(solution := outcome.solution(settings.tol))
    return solution, float(data.weights.sum())
