"""Calls to cvxpy's solvers on a canonical QP."""

import functools
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.settings import SOLUTION_PRESENT

from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.general.canonical import CanonicalQP
from qpforms.numerics.arrays import Array, Mask, join
from qpforms.numerics.clock import Clock


class RawAnswer(NamedTuple):
    x: Array
    z: Array
    is_limited: bool  # stopped by a time or iteration limit


# Tight enough to tell which constraints are active. Refining does the rest.
TIGHT: dict[str, dict[str, Any]] = {
    "clarabel": {
        "tol_gap_abs": 1e-16,
        "tol_gap_rel": 1e-12,
        "tol_feas": 1e-10,
        "tol_infeas_abs": 1e-14,
        "tol_infeas_rel": 1e-14,
        "tol_ktratio": 1e-10,
        "static_regularization_constant": 1e-10,
        "verbose": False,
    },
    "osqp": {
        "eps_abs": 1e-9,
        "eps_rel": 1e-9,
        "eps_prim_inf": 1e-9,
        "eps_dual_inf": 1e-9,
        "max_iter": 50_000,
        "polishing": True,
        "polish_refine_iter": 20,
    },
    "highs": {"qp_regularization_value": 1e-10, "qp_iteration_limit": 100_000},
    "piqp": {"eps_abs": 1e-11, "eps_rel": 1e-12, "eps_duality_gap_rel": 1e-12},
    "scs": {"eps_abs": 1e-11, "eps_rel": 1e-11},
}
LARGEST_VALUE = 1e100
# Where that fails, Clarabel's own, steadier regularisation may not.
STEADY = {"static_regularization_constant": 1e-8}
TIME_LIMIT_OPTION = {
    "clarabel": "time_limit",
    "osqp": "time_limit",
    "highs": "time_limit",
    "scs": "time_limit_secs",
}
LEAST_SECONDS = 1e-6  # SCS takes a limit of 0 for no limit
# These libraries catch Ctrl-C themselves, and only note it in their result.
RAW_STATUS: dict[str, Callable[[Any], str]] = {
    "osqp": lambda raw: raw.info.status,
    "scs": lambda raw: raw["info"]["status"],
}

installed = functools.cache(cp.installed_solvers)


def require_installed(solver: str) -> None:
    if solver not in ("clarabel", "osqp") and solver.upper() not in installed():
        known = ", ".join([*OWN_SOLVERS, *(name.lower() for name in installed())])
        raise InputError(f"Unknown solver {solver!r}. The solvers here are {known}.")


def solve(qp: CanonicalQP, settings: Settings, clock: Clock) -> RawAnswer | None:
    """The solver's last iterate, whatever it says of it, or None if it has none."""
    qp = qp.written_out()
    is_far = qp.is_far
    found = _without(qp, is_far, settings, clock)
    if is_far.any() and (found is None or (qp.A @ found.x > qp.b)[is_far].any()):
        return _without(qp, np.zeros_like(is_far), settings, clock)
    return found


def is_shown_as_it_is(answer: RawAnswer, settings: Settings) -> bool:
    """Whether the caller has limited the solver or set its tolerances, and so wants no refining."""
    options = settings.solver_options or {}
    return any(answer.is_limited or "tol" in name or "eps" in name for name in options)


def _without(qp: CanonicalQP, is_far: Mask, settings: Settings, clock: Clock) -> RawAnswer | None:
    """Opposite inequalities leave no interior, so the solver gets them as equalities."""
    first, second = qp.opposites
    is_inequality = qp.signed & ~is_far
    is_inequality[first] = is_inequality[second] = False
    rows = np.concatenate([np.arange(qp.equalities), first, np.flatnonzero(is_inequality)])
    if (found := _run(qp.take(rows, qp.equalities + len(first)), settings, clock)) is None:
        return None
    z = np.zeros(len(qp.b))
    z[rows] = found.z
    z[first], z[second] = np.maximum(z[first], 0.0), np.maximum(-z[first], 0.0)
    return found._replace(z=z)


def _run(qp: CanonicalQP, settings: Settings, clock: Clock) -> RawAnswer | None:
    name = settings.solver
    options = _options(settings, clock)
    try:
        if name == "clarabel":
            found = _clarabel(qp, options, clock)
        else:
            found = _other(qp, name, options, clock)
    except (AttributeError, TypeError, ValueError, cp.SolverError) as error:
        cause = "solver_options or this problem" if settings.solver_options else "this problem"
        raise InputError(f"solver {name} refuses {cause}: {error}") from error
    is_finite = found is not None and (np.abs(join(found.x, found.z)) < LARGEST_VALUE).all()
    return found if is_finite else None


def _clarabel(qp: CanonicalQP, options: dict[str, Any], clock: Clock) -> RawAnswer | None:
    """Called directly, since only its callback lets it show progress and hear Ctrl-C."""
    api: Any = clarabel
    chosen = api.DefaultSettings()
    interrupts = []
    for key, value in options.items():
        setattr(chosen, key, value)
    cones = [api.ZeroConeT(qp.equalities), api.NonnegativeConeT(len(qp.b) - qp.equalities)]
    solver = api.DefaultSolver(qp.P, qp.c, qp.A, qp.b, cones, chosen)  # which reads P's upper half

    def stops() -> Generator[bool, Any, None]:
        # Clarabel swallows a callback's exceptions, and only a generator resumes inside its try.
        try:
            yield False
            yield False  # the call before the first iteration
            while True:
                clock.tick("Clarabel")
                yield False
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            yield True

    next(callback := stops())
    solver.set_termination_callback(callback.send)
    found = solver.solve()
    if interrupts:
        raise interrupts[0]
    status = str(found.status)
    if "Infeasible" in status:
        return None
    return RawAnswer(np.array(found.x), np.array(found.z), status in ("MaxIterations", "MaxTime"))


def _other(qp: CanonicalQP, name: str, options: dict[str, Any], clock: Clock) -> RawAnswer | None:
    x = cp.Variable(len(qp.c))
    k = qp.equalities
    A: Any = qp.A
    objective = qp.c @ x + (cp.quad_form(x, qp.P, assume_PSD=True) / 2 if qp.P.nnz else 0)
    constraints: list[Any] = [A[:k] @ x == qp.b[:k]] if k else []
    if qp.signed.any():
        constraints.append(A[k:] @ x <= qp.b[k:])
    # OSQP prints a notice whenever no constraint is active, so give it one that is.
    always_active = [cp.Variable() == 0] if name == "osqp" else []
    problem = cp.Problem(cp.Minimize(objective), [*constraints, *always_active])

    # Problem.solve would warn of inaccuracy, which qpforms judges, and hide a Ctrl-C.
    general = {key: options.pop(key, False) for key in ("verbose", "warm_start")}
    compiled: Any = problem.get_problem_data(name.upper(), solver_opts=options)
    data, chain, inverse = compiled
    raw = chain.solve_via_data(problem, data, solver_opts=options, **general)
    if name in RAW_STATUS and "interrupted" in RAW_STATUS[name](raw):
        raise KeyboardInterrupt
    found = chain.invert(raw, inverse)
    clock.iterations += found.attr.get("num_iters") or 0
    if found.status not in SOLUTION_PRESENT or any(
        c.id not in found.dual_vars for c in constraints
    ):
        return None
    z = np.concatenate([np.empty(0), *(np.ravel(found.dual_vars[c.id]) for c in constraints)])
    return RawAnswer(np.asarray(found.primal_vars[x.id]), z, found.status == cp.USER_LIMIT)


def _options(settings: Settings, clock: Clock) -> dict[str, Any]:
    """Our tight settings and the time that is left, under the caller's own options."""
    chosen = dict(TIGHT.get(settings.solver, {}))
    if clock.remaining < np.inf:  # an infinite limit is none, and SCS refuses it
        if settings.solver not in TIME_LIMIT_OPTION:
            raise InputError(f"time_limit cannot be set for {settings.solver}; use solver_options.")
        chosen[TIME_LIMIT_OPTION[settings.solver]] = max(clock.remaining, LEAST_SECONDS)
    return chosen | dict(settings.solver_options or {})
