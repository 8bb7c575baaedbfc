"""Solve any Problem, and say what is proven about one variable's optimum."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from qpforms.backends import dispatch, foreign
from qpforms.backends.judging import Judge
from qpforms.checks.comparing import Approximately, Exactly, Located, Unknown
from qpforms.checks.verdicts import ACCURACY
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.numerics.arrays import EPS, length
from qpforms.programs.problem import Problem
from qpforms.results.outcome import Outcome
from qpforms.results.solution import Solution, Status

# An optimum is 0 to rounding if it is this share of the terms that cancel in it, and moves the
# rows by less than the second share of their constants.
CANCELLED, IDLE = 64 * EPS, 1e-9


class Studied(NamedTuple):
    solution: Solution
    optimum: Located
    shape: tuple[int, ...]  # the variable's, or (0,) in a kernel's feature space


def solved(problem: cp.Problem, name: str, settings: Settings, exact: bool) -> Studied:
    if isinstance(problem, Problem):
        statement = problem.statement
        if name == "w":
            size = statement.data.points.d if statement.data.kernel is None else 0
            return Studied(*(_exact_w if exact else _w)(problem, settings), (size,))
        if name == statement.program.offset and not exact:
            return Studied(*_offset(problem, settings), ())
        problem = cp.Problem(problem.objective, problem.constraints)

    variables = [each for each in problem.variables() if each.name() == name]
    if len(variables) != 1:
        names = ", ".join(each.name() for each in problem.variables())
        raise InputError(
            f"on={name!r} must name one variable of each Problem, but one has {names}. "
            f"Write cp.Variable(..., name={name!r})."
        )
    solution, judge = foreign.judged(problem, settings, exact=exact)
    optimum = _no_optimum(solution) or (_exact_variable if exact else _variable)(
        solution, judge, name
    )
    shape = np.shape(solution.primal[name]) if name in solution.primal else variables[0].shape
    return Studied(solution, optimum, shape)


def _no_optimum(solution: Solution) -> Unknown | None:
    if solution.status in (Status.INFEASIBLE, Status.UNBOUNDED):
        return Unknown(f"one program is {solution.status}")
    return (
        Unknown("one program's optimum is not proven") if solution.gap in (None, np.inf) else None
    )


def _run(problem: Problem, settings: Settings) -> tuple[Outcome, Solution]:
    outcome = dispatch.run(problem.statement.task(), settings)
    solution = outcome.solution(settings.tol)
    problem._fill(solution)
    return outcome, solution


def _w(problem: Problem, settings: Settings) -> tuple[Solution, Located]:
    outcome, solution = _run(problem, settings)
    if unknown := _no_optimum(solution):
        return solution, unknown
    form, error = outcome.task.form, solution.w_error
    assert outcome.candidate is not None and error is not None and solution.alpha is not None
    w = outcome.candidate.x[0, : form.d]
    radius = form.rows.extent.radius
    unit = form.unit / radius if form.unit and radius else np.inf
    is_zero = bool(solution.degenerate) or _is_zero(
        form.rows.norm(w), error, float(solution.alpha.sum()) * radius, unit
    )
    if solution.w is not None:
        return solution, Approximately(solution.w, error, is_zero=is_zero)
    return solution, Approximately(w, error, outcome.task.data.all_rows, is_zero=is_zero)


def _offset(problem: Problem, settings: Settings) -> tuple[Solution, Located]:
    """Every optimal offset is in an interval, whose ends are as uncertain as the scores."""
    outcome, solution = _run(problem, settings)
    if unknown := _no_optimum(solution):
        return solution, unknown
    form = outcome.task.form
    assert outcome.candidate and solution.offset_interval and solution.w_error is not None
    value = solution.primal[str(outcome.task.program.offset)]
    terms = form.margin_size(outcome.candidate.x[0]) + form.q_size
    error = max(abs(end - value) for end in solution.offset_interval)
    error += 2 * solution.w_error * form.rows.extent.radius + 4 * EPS * terms
    is_zero = _is_zero(abs(value), error, terms, np.inf)
    return solution, Approximately(np.array([value]), error, is_zero=is_zero)


def _variable(solution: Solution, judge: Judge, name: str) -> Located:
    if (error := solution.error_bounds.get(name)) is None:
        return Unknown(
            f"one objective is not strongly convex in {name}, whose optimum may not be unique; "
            "exact=True can tell"
        )
    value = np.ravel(solution.primal[name])
    return Approximately(value, error, is_zero=_is_zero(length(value), error, *judge.scales(name)))


def _is_zero(norm: float, error: float, terms: float, unit: float) -> bool:
    """`terms` is the size of what cancels in it, and `unit` a size that the rows would feel."""
    is_sharp = error <= ACCURACY * min(terms, unit)
    return is_sharp and norm - error <= min(CANCELLED * terms, IDLE * unit)


def _exact_w(problem: Problem, settings: Settings) -> tuple[Solution, Located]:
    from qpforms.exact import solver  # only exact checks pay for loading FLINT
    from qpforms.exact.rational_form import Optimum

    statement = problem.statement
    found = solver.at_given(statement.task(), settings, statement.unrounded)
    solution = found.solution(settings.tol)
    problem._fill(solution)
    if not isinstance(found.answer, Optimum):
        return solution, Unknown(f"one program is {solution.status}")
    space, w = found.answer.form.space, found.answer.w
    return solution, Exactly(space.coordinates(w)) if space.linear else Exactly(w, space.scores)


def _exact_variable(solution: Solution, judge: Judge, name: str) -> Located:
    from qpforms.general import criss_cross
    from qpforms.numerics import rationals

    answer = judge.finding.exact
    assert answer is not None and solution.exact is not None and solution.exact.primal is not None
    columns = next(each.places for each in judge.compiled.variables if each.name == name)
    if not criss_cross.is_pinned(judge.compiled.qp.written_out(), answer, columns[columns >= 0]):
        return Unknown(f"one program's optimal {name} may not be unique")
    return Exactly(rationals.of_array(np.array(solution.exact.primal[name], dtype=object)))
