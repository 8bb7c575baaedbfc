"""Calls to cvxpy's solvers, with settings tight enough to be certified."""

import functools
import warnings
from typing import Any

import cvxpy as cp

from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.solvers.clock import Clock

TIGHT: dict[str, dict[str, Any]] = {
    "clarabel": {
        "tol_gap_abs": 1e-16,
        "tol_gap_rel": 1e-13,
        "tol_feas": 1e-13,
        "tol_infeas_abs": 1e-14,
        "tol_infeas_rel": 1e-14,
        "tol_ktratio": 1e-10,
        "max_iter": 400,
        "accept_unknown": True,  # cvxpy then keeps the last iterate of a stalled solve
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

installed = functools.cache(cp.installed_solvers)


def require_installed(solver: str) -> None:
    if solver not in ("clarabel", "osqp") and solver.upper() not in installed():
        known = ", ".join([*OWN_SOLVERS, *(name.lower() for name in installed())])
        raise InputError(f"Unknown solver {solver!r}. The solvers here are {known}.")


def solve(problem: cp.Problem, settings: Settings, clock: Clock, attempt: int) -> None:
    """Solve a fresh Problem, which is left without values if the solver returns no point."""
    chosen = _options(settings, clock, attempt)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # qpforms judges that
        try:
            problem.solve(solver=settings.solver.upper(), **chosen)
        except (TypeError, ValueError, cp.SolverError) as error:
            if isinstance(error, cp.SolverError) and "failed" in str(error):
                return
            cause = "solver_options or this problem" if settings.solver_options else "this problem"
            raise InputError(f"solver {settings.solver} refuses {cause}: {error}") from error
    clock.iterations += problem.solver_stats.num_iters or 0


def _options(settings: Settings, clock: Clock, attempt: int) -> dict[str, Any]:
    """Our tight settings and the time that is left, under the caller's own options."""
    variants = VARIANTS.get(settings.solver, [{}])
    chosen = TIGHT.get(settings.solver, {}) | variants[attempt % len(variants)]
    if settings.time_limit is not None:
        if settings.solver not in TIME_LIMIT_OPTION:
            raise InputError(f"time_limit cannot be set for {settings.solver}; use solver_options.")
        chosen[TIME_LIMIT_OPTION[settings.solver]] = max(clock.remaining, 1e-6)
    return chosen | (settings.solver_options or {})
