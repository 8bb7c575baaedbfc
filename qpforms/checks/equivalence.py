"""Test the claim that two QPs have one solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np

from qpforms.backends import foreign
from qpforms.checks import optima
from qpforms.checks.comparing import compare
from qpforms.checks.sides import CONFIRMING
from qpforms.checks.verdicts import Check, Verdict
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.types import Number
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.programs.problem import Problem, factory_of

NAME = "Equivalence"
# A constant that had to be rounded, such as C/3, moves an optimum by less than this share.
ROUNDED_CONSTANT = 1e-12


def check_equivalent(
    first: cp.Problem,
    second: cp.Problem,
    *,
    on: str | Sequence[str] = "w",
    scale: Number = 1.0,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that `scale` times the optimal `on` of one Problem is that of another.

    Parameters
    ----------
    first, second : cvxpy.Problem
        Any convex QPs. With a kernel, both come from factories, with one X and one kernel.
    on : str or pair of str, default "w"
        The name of the variable to compare, or one name for each Problem.
    scale : number, default 1
        The factor between the optima.
    solver : str, default "auto"
        As in `solve`.
    exact : bool, default False
        Solve both in fractions. The optima are then equal or not, with no allowance.

    Returns
    -------
    Check
        "holds" if they are proven equal to 1e-5 of their size, or are both 0 to rounding. "fails"
        if they are proven to differ by more than 1e-12 of it. Without a proof, "inconclusive".

    Examples
    --------
    >>> import qpforms as qp
    >>> X = [[1, 2], [3, 1], [4, 5]]
    >>> [check_equivalent(qp.one_class_c(X, 0.1), qp.paired(X, C)).verdict for C in (0.05, 0.1)]
    ['holds', 'fails']
    """
    names = _read_names(on)
    problems = _in_one_space(first, second, names)
    factor = inputs.read_scalar(scale, "scale")
    if not np.isfinite(factor):
        raise InputError(f"scale must be finite, not {factor}.")
    settings = Settings.read(solver)
    exact = exact or CONFIRMING.get()
    one, two = (
        optima.solved(problem, name, settings, exact)
        for problem, name in zip(problems, names, strict=True)
    )
    if _squeezed(one.shape) != _squeezed(two.shape):
        raise InputError(
            f"{names[0]} has the shape {one.shape} in the first Problem, but {names[1]} has "
            f"{two.shape} in the second."
        )

    times = "" if factor == 1 else f"{factor:.6g} times "
    subject = f"{times}{names[0]} of the first program and {names[1]} of the second"
    given = scale if isinstance(scale, int | Fraction) else factor
    found = compare(one.optimum, two.optimum, given, allowance=ROUNDED_CONSTANT)
    check = found.as_check(NAME, subject, one.solution, two.solution)
    statuses = [each.status for each in check.solutions]
    if all(status in ("infeasible", "unbounded") for status in statuses):
        reason = "Neither has an optimum: the first is {}, and the second {}.".format(*statuses)
        return replace(check, verdict=Verdict.NOT_APPLICABLE, reason=reason)
    return check


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    """Without axes of length 1, so that a column can be compared with a vector."""
    return [size for size in shape if size != 1]


def _read_names(on: object) -> tuple[str, str]:
    names = (on, on) if isinstance(on, str) else on
    if not (isinstance(names, Sequence) and [type(name) for name in names] == [str, str]):
        raise InputError(f"on must be a variable's name, or one for each Problem, not {on!r}.")
    return names[0], names[1]


def _in_one_space(
    first: cp.Problem, second: cp.Problem, names: tuple[str, str]
) -> tuple[cp.Problem, cp.Problem]:
    """The Problems, such that their w are in the same coordinates if they have a kernel."""
    for problem in (first, second):
        if not isinstance(problem, Problem):
            foreign.require_qp(problem)
    one, two = (_kernel_data(*each) for each in zip((first, second), names, strict=True))
    if one is None and two is None:
        return first, second
    if one is None or two is None or not _is_same_space(one, two):
        raise InputError(
            "With a kernel, w can be compared only between Problems from factories, edited or "
            "not, that have the same X and the same kernel."
        )
    if isinstance(first, Problem) and isinstance(second, Problem):
        return first, second
    if not np.array_equal(one.weights > 0, two.weights > 0):
        raise InputError("With a kernel, an edited Problem must have the other's rows of weight 0.")
    # An edited Problem's w is in a factor of K, and so is that of the other's expressions.
    return cp.Problem(first.objective, first.constraints), cp.Problem(
        second.objective, second.constraints
    )


def _kernel_data(problem: cp.Problem, name: str) -> Data | None:
    factory = problem if isinstance(problem, Problem) else factory_of(problem)
    if factory is None or name != "w" or factory.statement.data.kernel is None:
        return None
    return factory.statement.data


def _is_same_space(one: Data, two: Data) -> bool:
    X, other = one.points.X, two.points.X
    if one.kernel != two.kernel or X.shape != other.shape:
        return False
    return not abs(X - other).sum()
