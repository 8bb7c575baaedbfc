"""Solve and judge an edited program, or any other convex QP written in cvxpy."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution

from qpforms.backends import attempts, calls, rays
from qpforms.backends.attempts import Answer
from qpforms.backends.compiled import Compiled, copied
from qpforms.certificate.kkt import UNKNOWN
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.numerics.clock import Clock
from qpforms.programs.values import CVXPY_STATUS, report
from qpforms.results.solution import Solution, Status, read_only


def require_qp(problem: Any) -> None:
    if not isinstance(problem, cp.Problem):
        raise InputError(f"problem must be a cvxpy Problem, not {type(problem).__name__}.")
    if not problem.is_dcp():
        raise InputError("problem is not a convex QP: cvxpy's DCP rules do not show it is convex.")
    if problem.is_mixed_integer():
        raise InputError("problem is not a convex QP: it has integer or boolean variables.")
    if not problem.is_qp():
        raise InputError(
            "problem is not a convex QP: it needs a quadratic or piecewise-linear objective "
            "(write sum_squares(w), not norm(w)**2) and piecewise-linear constraints."
        )
    if not problem.variables() or any(variable.is_complex() for variable in problem.variables()):
        raise InputError("problem is not a convex QP: it needs real variables.")
    for parameter in problem.parameters():
        if parameter.value is None:
            raise InputError(f"The Parameter {parameter.name()} has no value; set its .value.")


def solve(problem: cp.Problem, settings: Settings) -> Solution:
    require_qp(problem)
    if settings.solver == "auto":
        settings = replace(settings, solver="clarabel")
    if settings.solver in OWN_SOLVERS:
        raise InputError(
            f"solver {settings.solver!r} takes only a factory's program, unedited; use 'auto'."
        )
    calls.require_installed(settings.solver)
    with settings.clock() as clock:
        compiled = Compiled(problem)
        qp = compiled.qp
        answer = attempts.best(attempts.answers(qp, settings, clock), settings.tol)
        if answer:
            compiled.store(answer.x, answer.z)
        else:  # no earlier solve's values may survive
            compiled.store(np.full(len(qp.c), np.nan), np.full(len(qp.b), np.nan))
        solution = _judge(compiled, answer, settings, clock)
    values = {variable.id: variable.value for variable in problem.variables()}
    problem.unpack(CvxpySolution(CVXPY_STATUS[solution.status], solution.objective, values, {}, {}))
    report(problem, solution)
    return solution


def inspect(problem: cp.Problem, settings: Settings) -> Solution:
    compiled = Compiled(problem)
    clock = Clock()
    answer = None
    if (x := compiled.held_primal()) is not None:
        answer = attempts.complete(compiled.qp, x, compiled.held_dual(), clock)
    answer = answer and replace(answer, limited=problem.status == cp.USER_LIMIT)
    return _judge(compiled, answer, settings, clock)


def _judge(compiled: Compiled, answer: Answer | None, settings: Settings, clock: Clock) -> Solution:
    """The Solution at the values that the Problem holds, which `answer` has in canonical form."""
    problem = compiled.problem
    kkt = answer.kkt if answer else UNKNOWN
    worst_value = np.inf if isinstance(problem.objective, cp.Minimize) else -np.inf
    status = Status.INACCURATE
    objective = np.nan
    primal = {}
    dual = {}
    if kkt.worst <= settings.tol:
        status = Status.OPTIMAL
    elif clock.expired:
        status = Status.LIMIT
    elif kkt.primal > 0 and rays.proves_infeasible(compiled.qp, clock):
        status = Status.INFEASIBLE
        objective = worst_value
    elif max(kkt.stationarity, kkt.dual) > 0 and rays.proves_unbounded(compiled.qp, clock):
        status = Status.UNBOUNDED
        objective = -worst_value
    elif clock.expired or (answer and answer.limited):
        status = Status.LIMIT

    if not np.isinf(objective) and all(v.value is not None for v in problem.variables()):
        objective = float(np.asarray(problem.objective.value).item())
        primal = _by_name([(v.name(), _on_callers_rows(v, v.value)) for v in problem.variables()])
        labelled = enumerate(problem.constraints)
        dual = _by_name(
            [(c.label or f"constraint_{i}", _on_callers_rows(c, c.dual_value)) for i, c in labelled]
        )
    return Solution(
        status=status,
        objective=objective,
        kkt=kkt,
        solver=settings.solver,
        iterations=clock.iterations,
        seconds=clock.seconds,
        primal=read_only(primal),
        dual=read_only(dual),
    )


def _on_callers_rows(owner: cp.Variable | cp.Constraint, values: Any) -> Any:
    """Values with zeros for the rows of weight 0, which a factory leaves out of its Problem."""
    is_present = vars(owner).get("caller_rows")
    if is_present is None or values is None:
        return values
    full = np.zeros(len(is_present))
    full[is_present] = values
    return full


def _by_name(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """Copies of the values; a repeated name gets its position as a suffix."""
    values: dict[str, Any] = {}
    for position, (name, value) in enumerate(items):
        if value is not None:
            copy = copied(value)
            values[f"{name}_{position}" if name in values else name] = (
                copy if copy.ndim else float(copy)
            )
    return values
