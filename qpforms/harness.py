"""Solve a Problem, read one that is already solved, or judge a candidate from anywhere."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from qpforms import dispatch, engine
from qpforms.core import frames, inputs, offsets, precise
from qpforms.core.arrays import Array
from qpforms.core.task import Task
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.modeling import foreign
from qpforms.modeling.problem import Problem
from qpforms.outcome import Candidate, warn_unless_certified
from qpforms.solution import Solution


def solve(
    problem: cp.Problem,
    solver: str = "auto",
    *,
    tol: float = 1e-8,
    exact: bool = False,
    time_limit: float | None = None,
    progress: bool | None = None,
    solver_options: dict[str, Any] | None = None,
) -> Solution:
    """Solve a convex QP, fill in its values and duals, and certify the answer.

    `solver` is "auto", "native", "smo" or any installed cvxpy solver, which gets `solver_options`.
    "auto" is the native solver for a factory's program, and Clarabel for any other.
    The status is "optimal" only if qpforms proves a relative gap of at most `tol`.
    `exact` adds `solution.exact`: the optimum in fractions, verified with no tolerance.

    >>> import qpforms as qp
    >>> solution = qp.solve(qp.one_class_nu([1, 2, 5, 6], nu=0.5))
    >>> solution.status, solution.w, solution.offset_interval
    ('optimal', array([1.5]), (3.0, 7.5))
    """
    settings = Settings(solver, tol, time_limit, progress, solver_options)
    if isinstance(problem, Problem):
        task = problem.statement.task()
        if exact:
            from qpforms.exact import solver as exactly  # only exact solves pay for loading FLINT

            solution = exactly.solve(task, settings, problem.statement.unrounded)
        else:
            solution = dispatch.solve(task, settings, problem.warm_start(task))
        problem.fill(solution)
    elif exact:
        raise InputError("exact=True needs a Problem from a qpforms factory, unedited.")
    else:
        solution = foreign.solve(problem, settings)
    warn_unless_certified(solution)
    return solution


def inspect(problem: cp.Problem, *, tol: float = 1e-8) -> Solution:
    """Judge the values that a solved Problem holds, untouched, whatever produced them."""
    settings = Settings(tol=tol)
    if isinstance(problem, Problem) and (last := problem.unseen_solution(tol)):
        return last
    foreign.require_qp(problem)
    if problem.status is None and any(variable.value is None for variable in problem.variables()):
        raise InputError("problem has not been solved, so there is nothing to inspect.")
    stats = problem.solver_stats
    ran = {
        "solver": stats.solver_name.lower() if stats else "unknown",
        "iterations": (stats and stats.num_iters) or 0,
        "seconds": (stats and stats.solve_time) or 0.0,
    }
    if isinstance(problem, Problem):
        outcome = engine.run(problem.statement.task(), settings)
        limited = problem.status == cp.USER_LIMIT
        held = problem.candidate()
        held = held and replace(held, is_held=True)
        outcome = replace(
            outcome, candidate=held and held.lifted(outcome.task), limited=limited, **ran
        )
        solution = outcome.solution(settings.tol)
    else:
        solution = replace(foreign.inspect(problem, settings), **ran)
    warn_unless_certified(solution)
    return solution


def certify(
    problem: cp.Problem,
    *,
    w: Any = None,
    b: Any = None,
    rho: Any = None,
    alpha: Any = None,
    tol: float = 1e-8,
) -> Solution:
    """Judge a candidate for a factory's Problem, which is left as it is.

    A missing offset is chosen optimally, a missing w is Zᵀα, and a missing α is found by qpforms.

    >>> import qpforms as qp
    >>> qp.certify(qp.soft_margin([0, 1, 3, 4], [0, 0, 1, 1], C=1), w=[1]).b
    -2.0
    """
    settings = Settings(tol=tol)
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited; try inspect instead.")
    task = problem.statement.task()
    candidate = _complete(task, w, {"b": b, "rho": rho}, alpha)
    outcome = replace(engine.run(task, settings), candidate=candidate, solver="candidate")
    solution = outcome.solution(settings.tol)
    warn_unless_certified(solution)
    return solution


def _complete(task: Task, w: Any, given: dict[str, Any], alpha: Any) -> Candidate:
    form, program = task.form, task.program
    for name, value in given.items():
        if value is not None and name != program.offset:
            raise InputError(f"{name} was given, but {program.name} has no such variable.")
    if alpha is not None:
        size = task.copies * task.data.all_rows.n
        frames.require_same_order(task.data.index, alpha, "alpha")
        alpha = task.contract(inputs.read_vector(alpha, "alpha", size, "row of the program"))
    if w is not None and task.data.kernel is not None:
        raise InputError("w cannot be given with a kernel, where it has no entries; give alpha.")
    if w is not None:
        w = inputs.read_vector(w, "w", form.rows.d, "column of X")
    elif alpha is not None:
        w = form.rows.precise_combine(form.sign * alpha, np.arange(form.n))[0]
    else:
        raise InputError("certify needs w or alpha.")

    x: Array = np.append(w, 0.0)
    if program.offset and given[program.offset] is not None:
        offset = inputs.read_vector(given[program.offset], program.offset, 1, "program")
        x[-1] = program.offset_sign * offset[0]
    elif program.offset:
        window = np.inf
        for _ in range(2):  # the second pass mends the rounding of large shortfalls
            r, _ = form.accurate_shortfalls(precise.as_pair(x))
            x[-1] += offsets.central(*offsets.best_shifts(form, r, window))
            window = 1e-10 * abs(x[-1])
    return Candidate(x, alpha)
