"""Solve a Problem, read one that is already solved, judge a candidate, or take its dual."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from qpforms import engine
from qpforms.backends import dispatch, foreign, lagrange
from qpforms.data import frames, inputs
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.form.programs import Program, offset_signs
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array
from qpforms.programs import duals
from qpforms.programs.problem import Problem
from qpforms.programs.values import Values, in_feature_space
from qpforms.results.candidate import Candidate
from qpforms.results.outcome import Run
from qpforms.results.solution import Solution, warn_unless_certified


def solve(
    problem: cp.Problem,
    solver: str = "auto",
    *,
    tol: float = 1e-8,
    exact: bool = False,
    time_limit: float | None = None,
    progress: bool | None = None,
    solver_options: Mapping[str, object] | None = None,
) -> Solution:
    """Solve a convex QP, fill in its values and duals, and certify the answer.

    Parameters
    ----------
    problem : cvxpy.Problem
        A factory's Problem, an edited one, or any other convex QP.
    solver : str, default "auto"
        "native", "smo" or any installed cvxpy solver. "auto" is qpforms' own for a factory's
        program and for any with few variables and many rows, and Clarabel for the rest.
    tol : float, default 1e-8
        The largest proven relative gap that is "optimal".
    exact : bool, default False
        Whether to add `solution.exact`: the optimum in fractions, verified with no tolerance.
    time_limit : float, optional
        In seconds. The bounds of a Solution that it cuts short are still true.
    progress : bool, optional
        Whether to show a bar. By default one appears after two seconds in a terminal or notebook.
    solver_options : dict, optional
        For a named cvxpy solver. If they set a tolerance, its answer is not refined. SMO takes
        ``{"record": True}``.

    Returns
    -------
    Solution

    Warns
    -----
    AccuracyWarning
        If the status is "inaccurate" or "limit".

    Examples
    --------
    >>> import qpforms as qp
    >>> solution = qp.solve(qp.one_class_nu([1, 2, 5, 6], nu=0.5))
    >>> solution.status, solution.w, solution.offset_interval
    ('optimal', array([1.5]), (3.0, 7.5))
    """
    settings = Settings.read(solver, tol, time_limit, progress, solver_options)
    if isinstance(problem, Problem):
        task = problem.statement.task()
        if exact:
            from qpforms.exact import solver as exactly  # only exact solves pay for loading FLINT

            solution = exactly.solve(task, settings, problem.statement.unrounded)
        else:
            solution = dispatch.solve(task, settings, problem._warm_start(task))
        problem._fill(solution)
    else:
        solution = foreign.solve(problem, settings, exact=exact)
    warn_unless_certified(solution)
    return solution


def inspect(problem: cp.Problem, *, tol: float = 1e-8, time_limit: float | None = None) -> Solution:
    """Judge the values that a solved Problem holds, untouched, whatever produced them.

    Parameters
    ----------
    problem : cvxpy.Problem
        Any convex QP whose variables have values.
    tol : float, default 1e-8
        The largest proven relative gap that is "optimal".
    time_limit : float, optional
        In seconds, for finding the optimum that the values are judged by.

    Returns
    -------
    Solution
        With the Problem's own values and duals. Its status covers all of them.

    Examples
    --------
    >>> import qpforms as qp
    >>> problem = qp.soft_margin([0, 1, 3, 4], [0, 0, 1, 1], C=1)
    >>> value = problem.solve(solver="CLARABEL")
    >>> qp.inspect(problem, tol=1e-6).status
    'optimal'
    """
    settings = Settings.read(tol=tol, time_limit=time_limit)
    if isinstance(problem, Problem) and (last := problem._unseen_solution(settings.tol)):
        return last
    foreign.require_qp(problem)
    if problem.status is None and any(variable.value is None for variable in problem.variables()):
        raise InputError("problem has not been solved, so there is nothing to inspect.")
    ran = _last_run(problem)
    if isinstance(problem, Problem):
        task, candidate = _held(problem)
        solution = engine.judge(task, candidate, ran, settings.tol, settings.time_limit)
    else:
        solution = foreign.inspect(problem, settings, ran)
    warn_unless_certified(solution)
    return solution


def certify(
    problem: cp.Problem,
    *,
    w: ArrayLike | None = None,
    b: float | None = None,
    rho: float | None = None,
    epsilon: float | None = None,
    alpha: ArrayLike | None = None,
    tol: float = 1e-8,
) -> Solution:
    """Judge a candidate for a factory's Problem, which is left as it is.

    Parameters
    ----------
    problem : Problem
        From a factory, unedited.
    w : array_like, shape (d,), optional
        By default Zᵀα. With a kernel, give `alpha` instead.
    b, rho, epsilon : float, optional
        The program's offsets. By default the best ones for w.
    alpha : array_like, optional
        The multipliers of the margin constraints. By default qpforms finds the optimal ones.
    tol : float, default 1e-8
        The largest proven relative gap that is "optimal".

    Returns
    -------
    Solution
        At the candidate, with its gap and its distance from the optimum.

    Examples
    --------
    >>> import qpforms as qp
    >>> qp.certify(qp.soft_margin([0, 1, 3, 4], [0, 0, 1, 1], C=1), w=[1]).b
    -2.0
    """
    settings = Settings.read(tol=tol)
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited; try inspect instead.")
    task = problem.statement.task()
    t = _read_offsets(task.program, {"b": b, "rho": rho, "epsilon": epsilon})
    multipliers = None if alpha is None else _read_alpha(task, alpha)
    weights = None
    if w is not None:
        if task.data.kernel is not None:
            raise InputError(
                "w cannot be given with a kernel, where it has no entries; give alpha."
            )
        weights = inputs.read_vector(w, "w", task.data.points.d, "column of X")
        task = replace(task, data=task.data.covering(weights))
        weights = task.data.solvers_w(weights)
    elif alpha is None:
        raise InputError("certify needs w or alpha.")
    candidate = Candidate.completed(task.form, weights, t, multipliers)
    solution = engine.judge(task, candidate, Run("candidate"), settings.tol)
    warn_unless_certified(solution)
    return solution


def dual(problem: cp.Problem) -> cp.Problem:
    """The Lagrange dual of a convex QP; the lecture's 31.17 for the soft margin.

    Parameters
    ----------
    problem : cvxpy.Problem
        A factory's Problem, whose Parameters the dual shares, or any other convex QP, at its
        Parameters' present values.

    Returns
    -------
    cvxpy.Problem
        Its optimal value is the primal's, and its variables are the primal's multipliers.

        A factory's dual has the variable `alpha`, and constraints labelled `lower`, `upper` and
        `balance`. The multipliers of `upper` are ξ, and that of `balance` is b, or −ρ. A program
        with two offsets also has `mass`, which fixes Σα, and whose multiplier is −ρ or ε.

        Any other has a variable for each constraint, named by its label; `alpha` for hinges that
        are written with `cp.pos`; and `auxiliary` for the other constraints that cvxpy adds.

    Examples
    --------
    >>> import qpforms as qp
    >>> x = cp.Variable(name="x")
    >>> primal = cp.Problem(cp.Minimize(x**2), [(x >= 3).set_label("floor")])
    >>> solution = qp.solve(qp.dual(primal))
    >>> solution.objective, solution.primal["floor"]
    (9.0, 6.0)
    """
    if isinstance(problem, Problem):
        return duals.of_program(problem.statement)
    foreign.require_qp(problem)
    return lagrange.dual(problem)


def _last_run(problem: cp.Problem) -> Run:
    is_limited = problem.status == cp.USER_LIMIT
    if (stats := problem.solver_stats) is None:
        return Run("unknown", is_limited=is_limited)
    return Run(stats.solver_name.lower(), stats.num_iters or 0, stats.solve_time or 0.0, is_limited)


def _held(problem: Problem) -> tuple[Task, Candidate | None]:
    """The Problem's task, and the values that it holds in that task's space."""
    task = problem.statement.task()
    if (candidate := Values.held_by(problem).candidate(task.program)) is None:
        return task, None
    x = candidate.x
    if task.data.kernel is None:
        w, t = np.hsplit(x, [task.data.points.d])
        task = replace(task, data=task.data.covering(w[0]))
        x = np.hstack([precise.widen(task.data.solvers_w(w[0])), t])
    return task, in_feature_space(task, replace(candidate, x=x, is_held=True))


def _read_offsets(program: Program, given: Mapping[str, float | None]) -> Array:
    """The shown offsets, with NaN for those that are left to be chosen."""
    shown = np.full(len(program.offsets) or 1, np.nan)
    for name, value in given.items():
        if value is not None and name not in program.offsets:
            raise InputError(f"{name} was given, but {program.name} has no such variable.")
        if value is not None:
            shown[program.offsets.index(name)] = inputs.read_vector(value, name, 1, "program")[0]
    return offset_signs(program) * shown


def _read_alpha(task: Task, alpha: ArrayLike) -> Array:
    frames.require_same_order(task.data.index, alpha, "alpha")
    size = task.program.copies * len(task.data.weights)
    return task.contract(inputs.read_vector(alpha, "alpha", size, "row of the program"))
