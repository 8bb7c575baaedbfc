"""Proposition 1 as a map between ν in (1) and C in (2)."""

from __future__ import annotations

from typing import NamedTuple

from numpy.typing import ArrayLike

from qpforms import engine
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.results.degeneracy import DEGENERATE
from qpforms.results.solution import Solution, warn_unless_certified


@public
class Interval(NamedTuple):
    """A closed interval.

    Attributes
    ----------
    low, high : float
        Its ends, which may be equal.
    """

    low: float
    high: float


def nu_to_c(
    X: TableLike, nu: float, *, weights: ArrayLike | None = None, kernel: Kernel | None = None
) -> Interval:
    """Every C at which (2) gives a classifier of (1) at ν: C = 1/(νnρ) for each optimal ρ.

    Parameters
    ----------
    X : table, shape (n, d)
    nu : float
        Above `nu_threshold`, and at most 1. No C corresponds to a smaller ν, where w = 0.
    weights : array_like, shape (n,), optional
    kernel : RBF, Polynomial, Precomputed or callable, optional

    Returns
    -------
    Interval
        Its ends are equal unless ρ fills an interval.

    Examples
    --------
    >>> nu_to_c([1, 2, 3, 4], 0.25)
    Interval(low=0.5, high=1.0)
    """
    if (nu := inputs.read_nu(nu)) == 0:
        raise InputError("No C corresponds to nu = 0, which is the limit as C grows without bound.")
    solution, total = _solve("one_class_nu", X, nu, weights, kernel)
    assert solution.offset_interval is not None
    least, most = solution.offset_interval
    if solution.degenerate or not least > 0:
        cause = f"where (1) has {DEGENERATE}. {solution.advice or ''}".strip()
        raise InputError(f"No C corresponds to nu = {nu:g} ≤ ν₀, {cause}")
    return Interval(1 / (nu * total * most), 1 / (nu * total * least))


def c_to_nu(
    X: TableLike, C: float, *, weights: ArrayLike | None = None, kernel: Kernel | None = None
) -> float:
    """The ν = Σα/(Cn) at which (1) has the classifier of (2) at C among its optima.

    Parameters
    ----------
    X : table, shape (n, d)
    C : float
        The cost of slack in (2).
    weights : array_like, shape (n,), optional
    kernel : RBF, Polynomial, Precomputed or callable, optional

    Returns
    -------
    float

    Examples
    --------
    >>> c_to_nu([1, 2, 3, 4], 0.75)
    0.25
    """
    C = inputs.read_cost(C)
    solution, total = _solve("one_class_c", X, C, weights, kernel)
    assert solution.alpha is not None
    return min(float(solution.alpha.sum()) / (C * total), 1.0)


def _solve(
    name: str, X: TableLike, value: float, weights: ArrayLike | None, kernel: Kernel | None
) -> tuple[Solution, float]:
    data = Data.read(X, None, weights, labelled=False, kernel=kernel, copy=False)
    solution = engine.solve(Task(TABLE[name], data, value), Settings())
    warn_unless_certified(solution)
    return solution, float(data.weights.sum())
