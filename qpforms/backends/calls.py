"""Calls to cvxpy's solvers on a canonical QP, with settings tight enough to be certified."""

import functools
from collections.abc import Callable, Generator
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.settings import SOLUTION_PRESENT

from qpforms.backends.canonical import CanonicalQP
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array
from qpforms.numerics.clock import Clock

RawAnswer = tuple[Array, Array, bool]  # x and z, NaN if there are none, and whether a limit was met

TIGHT: dict[str, dict[str, Any]] = {
    "clarabel": {
        "tol_gap_abs": 1e-16,
        "tol_gap_rel": 1e-13,
        "tol_feas": 1e-13,
        "tol_infeas_abs": 1e-14,
        "tol_infeas_rel": 1e-14,
        "tol_ktratio": 1e-10,
        "max_iter": 400,
        "verbose": False,
    },
    "osqp": {
        "eps_abs": 1e-11,
        "eps_rel": 1e-11,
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
# No one setting suits every problem, so successive attempts take these in turn.
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "clarabel": [
        {"static_regularization_constant": 1e-11},
        {},
        {
            "static_regularization_constant": 1e-15,
            "equilibrate_enable": False,
            "iterative_refinement_reltol": 1e-16,
            "iterative_refinement_abstol": 1e-16,
            "tol_feas": 1e-15,
            "tol_gap_rel": 1e-15,
        },
    ],
    "osqp": [
        {"eps_abs": 1e-7, "eps_rel": 1e-7, "max_iter": 20_000},  # often enough for polishing
        {},
        {"eps_abs": 1e-14, "eps_rel": 1e-14, "scaling": 0, "delta": 1e-9},
    ],
}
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


def solve(qp: CanonicalQP, settings: Settings, clock: Clock, attempt: int) -> RawAnswer:
    name = settings.solver
    options = _options(settings, clock, attempt)
    try:
        run = (
            _clarabel(qp, options, clock)
            if name == "clarabel"
            else _other(qp, name, options, clock)
        )
    except (AttributeError, TypeError, ValueError, cp.SolverError) as error:
        cause = "solver_options or this problem" if settings.solver_options else "this problem"
        raise InputError(f"solver {name} refuses {cause}: {error}") from error
    return run or (np.full(len(qp.c), np.nan), np.full(len(qp.b), np.nan), False)


def _clarabel(qp: CanonicalQP, options: dict[str, Any], clock: Clock) -> RawAnswer | None:
    """Called directly, since only its callback lets it show progress and hear Ctrl-C."""
    api: Any = clarabel
    chosen = api.DefaultSettings()
    interrupts = []
    for key, value in options.items():
        setattr(chosen, key, value)
    cones = [api.ZeroConeT(qp.equalities), api.NonnegativeConeT(len(qp.b) - qp.equalities)]
    solver = api.DefaultSolver(sp.triu(qp.P, format="csc"), qp.c, qp.A.tocsc(), qp.b, cones, chosen)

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
    if "Infeasible" in status or status == "NumericalError":
        return None
    return np.array(found.x), np.array(found.z), status in ("MaxIterations", "MaxTime")


def _other(qp: CanonicalQP, name: str, options: dict[str, Any], clock: Clock) -> RawAnswer | None:
    x = cp.Variable(len(qp.c))
    k = qp.equalities
    objective = qp.c @ x + (cp.quad_form(x, qp.P, assume_PSD=True) / 2 if qp.P.nnz else 0)
    constraints: list[Any] = [qp.A[:k] @ x == qp.b[:k]] if k else []
    if qp.signed.any():
        constraints.append(qp.A[k:] @ x <= qp.b[k:])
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
    return np.asarray(found.primal_vars[x.id]), z, found.status == cp.USER_LIMIT


def _options(settings: Settings, clock: Clock, attempt: int) -> dict[str, Any]:
    """Our tight settings and the time that is left, under the caller's own options."""
    variants = VARIANTS.get(settings.solver, [{}])
    chosen = TIGHT.get(settings.solver, {}) | variants[attempt % len(variants)]
    if clock.remaining < np.inf:  # an infinite limit is none, and SCS refuses it
        if settings.solver not in TIME_LIMIT_OPTION:
            raise InputError(f"time_limit cannot be set for {settings.solver}; use solver_options.")
        chosen[TIME_LIMIT_OPTION[settings.solver]] = max(clock.remaining, LEAST_SECONDS)
    return chosen | dict(settings.solver_options or {})
