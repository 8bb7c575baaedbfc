"""Solve and judge an edited program, or any other convex QP written in cvxpy."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution as CvxpySolution

from qpforms.core.arrays import Array, Mask
from qpforms.core.kkt import UNKNOWN, Residuals
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.modeling import backends
from qpforms.modeling.canonical import CanonicalQP
from qpforms.modeling.problem import CVXPY_STATUS
from qpforms.solution import Solution, Status
from qpforms.solvers.clock import Clock

RESCALINGS = 3
CLARABEL = Settings("clarabel")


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
    backends.require_installed(settings.solver)
    with settings.clock() as clock:
        compiled = _Compiled(problem)
        _fill(problem, Status.INFEASIBLE, np.nan)  # so that no earlier solve's values survive
        if settings.solver == "clarabel":
            kkt = compiled.solve(settings, clock)
        else:
            backends.solve(problem, settings, clock)
            kkt = compiled.judge_held_values()
        solution = _solution(problem, compiled, kkt, settings, clock)
    _fill(problem, solution.status, solution.objective, keep=kkt is not UNKNOWN)
    return solution


def inspect(problem: cp.Problem, settings: Settings) -> Solution:
    compiled = _Compiled(problem)
    return _solution(problem, compiled, compiled.judge_held_values(), settings, Clock())


class _Compiled:
    """A Problem's canonical QP, and the way back to its variables and constraints."""

    def __init__(self, problem: cp.Problem) -> None:
        self.problem = problem
        # A fresh Problem leaves the caller's caches alone.
        with backends.calling(CLARABEL):
            compiled: Any = cp.Problem(problem.objective, problem.constraints).get_problem_data(
                cp.CLARABEL, ignore_dpp=True, solver_opts={}
            )
        self.data, self.chain, self.inverse = compiled
        c, A, b = self.data["c"], sp.csr_array(self.data["A"]), self.data["b"]
        P = sp.csc_array(self.data.get("P", (len(c), len(c))))
        if self.data["dims"].zero + self.data["dims"].nonneg < len(b):
            raise InputError("problem is not a convex QP: cvxpy needs a cone to state it.")
        self.binding = b < np.inf  # an infinite bound is no constraint
        if not all(np.isfinite(part).all() for part in (P.data, c, A.data, b[b != np.inf])):
            raise InputError("problem has NaN or infinity among its constants.")
        equalities = self.data["dims"].zero
        self.qp = CanonicalQP(P, c, A[self.binding].tocsc(), b[self.binding], equalities)

    def solve(self, settings: Settings, clock: Clock) -> Residuals:
        """Run Clarabel, and again in the units of its own answer until that is certified."""
        qp, units, z_units, best = self.qp, 1.0, 1.0, UNKNOWN
        for _ in range(1 + RESCALINGS):
            raw = self._run(qp, settings, clock)
            x, z = np.array(raw.x) * units, np.array(raw.z) * z_units
            if "Infeasible" in str(raw.status) or not np.isfinite(np.append(x, z)).all():
                break
            if (kkt := self.qp.residuals(x, z)).worst < best.worst:
                best = kkt
                self._unpack(x, z, limited=str(raw.status) in ("MaxIterations", "MaxTime"))
            if best.worst <= settings.tol / 100 or str(raw.status).startswith("Max"):
                break
            units, objective = self.qp.natural_units(x, z)
            qp, z_units = self.qp.rescaled(units, objective)
        return best

    def judge_held_values(self) -> Residuals:
        """The residuals at the Problem's values. cvxpy's own auxiliaries are chosen optimally."""
        qp, x, z = self.qp, self._held_primal(), self._held_dual()
        if x is None or z is None:
            return UNKNOWN
        hidden, unknown = np.isnan(x), np.isnan(z)
        x[hidden], z[unknown] = 0.0, 0.0
        signed = np.arange(len(z)) >= qp.equalities
        if hidden.any():
            rows = unknown & (abs(qp.A) @ hidden > 0)
            v, P = cp.Variable(int(hidden.sum())), qp.P[hidden][:, hidden]
            linear = (qp.P @ x + qp.c + z @ qp.A)[hidden]
            slack = (qp.b - qp.A @ x)[rows] - qp.A[rows][:, hidden] @ v
            cost = cp.quad_form(v, P, assume_PSD=True) / 2 + linear @ v
            x[hidden] = _minimiser(v, cost, _signs(slack, signed[rows], ~signed[rows]))
        if unknown.any() and not np.isnan(x).any():
            v, (units, objective) = cp.Variable(int(unknown.sum())), qp.natural_units(x, z)
            gradient = qp.P @ x + qp.c + z @ qp.A + qp.A[unknown].T @ v
            slack = np.abs(qp.b - qp.A @ x)[unknown] * signed[unknown]
            cost = (cp.norm1(cp.multiply(units, gradient)) + slack @ v) / objective
            z[unknown] = _minimiser(v, cost, _signs(v, signed[unknown], np.zeros(v.size, bool)))
        return qp.residuals(x, z) if np.isfinite(np.append(x, z)).all() else UNKNOWN

    def _run(self, qp: CanonicalQP, settings: Settings, clock: Clock) -> Any:
        dims = SimpleNamespace(**vars(self.data["dims"]) | {"nonneg": len(qp.b) - qp.equalities})
        data = {"P": qp.P, "c": qp.c, "A": qp.A, "b": qp.b, "dims": dims}
        with backends.calling(settings):
            chosen = backends.options(settings, clock)
            raw = self.chain.solver.solve_via_data(
                data, False, chosen.pop("verbose", False), chosen
            )
        clock.iterations += raw.iterations
        return raw

    def _unpack(self, x: Array, z: Array, limited: bool) -> None:
        all_z = np.zeros(len(self.binding))
        all_z[self.binding] = z
        status = "MaxIterations" if limited else "Solved"
        raw = SimpleNamespace(x=x, z=all_z, status=status, obj_val=0, solve_time=0, iterations=0)
        self.problem.unpack(self.chain.invert(raw, self.inverse))

    def _held_primal(self) -> Array | None:
        """The canonical x, with NaN for the variables that the Problem does not show."""
        x = np.full(len(self.qp.c), np.nan)
        columns, renamed = self.data["param_prob"].var_id_to_col, self.chain.compose_var_id_map()
        for variable in self.problem.variables():
            if variable.value is None or not np.isfinite(value := _dense(variable.value)).all():
                return None
            start = columns.get(renamed.get(variable.id, [variable.id])[0])
            if start is not None:
                entries = _stored_entries(variable, value)
                x[start : start + len(entries)] = entries
        return x

    def _held_dual(self) -> Array | None:
        """The canonical z, with NaN for the constraints that the Problem does not show."""
        renamed = self.chain.compose_constr_id_map()
        held: dict[int, Any] = {
            renamed.get(c.id, c.id): c.dual_value for c in self.problem.constraints
        }
        blocks = [
            np.full(c.size, np.nan) if held.get(c.id) is None else np.ravel(held[c.id], order="F")
            for c in self.data["param_prob"].constraints
        ]
        return np.concatenate([np.empty(0), *blocks])[self.binding]


def _dense(value: Any) -> Array:
    return np.array(sp.coo_array(value).toarray() if sp.issparse(value) else value, dtype=float)


def _stored_entries(variable: cp.Variable, value: Array) -> Array:
    """The entries of a variable that cvxpy's canonical form keeps."""
    if variable.attributes["diag"]:
        return value.diagonal()
    if variable.attributes["symmetric"]:
        return value[np.triu_indices(len(value))]
    return value.ravel(order="F") if variable.sparse_idx is None else value[variable.sparse_idx]


def _signs(expression: Any, nonnegative: Mask, zero: Mask) -> list[cp.Constraint]:
    signs = [expression[nonnegative] >= 0] if nonnegative.any() else []
    return [*signs, expression[zero] == 0] if zero.any() else signs


def _minimiser(variable: cp.Variable, cost: Any, constraints: list[cp.Constraint]) -> Any:
    backends.solve(cp.Problem(cp.Minimize(cost), constraints), CLARABEL, Clock())
    return np.nan if variable.value is None else variable.value


def _solution(
    problem: cp.Problem, compiled: _Compiled, kkt: Residuals, settings: Settings, clock: Clock
) -> Solution:
    limited = problem.status == cp.USER_LIMIT or clock.expired
    status, objective = Status.LIMIT if limited else Status.INACCURATE, np.nan
    worse = np.inf if isinstance(problem.objective, cp.Minimize) else -np.inf
    if kkt.worst <= settings.tol:
        status = Status.OPTIMAL
    elif kkt.primal > settings.tol and compiled.qp.proves_infeasible(clock):
        status, objective = Status.INFEASIBLE, worse
    elif kkt.stationarity > settings.tol and compiled.qp.proves_unbounded(clock):
        status, objective = Status.UNBOUNDED, -worse

    primal, dual = {}, {}
    if not np.isinf(objective) and all(v.value is not None for v in problem.variables()):
        objective = float(np.asarray(problem.objective.value).item())
        primal = _by_name([(v.name(), v.value) for v in problem.variables()])
        dual = _by_name(
            [
                (c.label or f"constraint_{i}", c.dual_value)
                for i, c in enumerate(problem.constraints)
            ]
        )
    return Solution(
        status=status,
        objective=objective,
        kkt=kkt,
        solver=settings.solver,
        iterations=clock.iterations,
        seconds=clock.seconds,
        _primal=primal,
        _dual=dual,
    )


def _by_name(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """Copies of the values; a repeated name gets its position as a suffix."""
    values: dict[str, Any] = {}
    for position, (name, value) in enumerate(items):
        if value is not None:
            copy = _dense(value)
            values[f"{name}_{position}" if name in values else name] = (
                copy if copy.ndim else float(copy)
            )
    return values


def _fill(problem: cp.Problem, status: Status, objective: float, keep: bool = False) -> None:
    """Give the Problem qpforms' status, with the values that it holds or else with none."""
    values = {v.id: v.value if keep else np.full(v.shape, np.nan) for v in problem.variables()}
    problem.unpack(CvxpySolution(CVXPY_STATUS[status], objective, values, {}, {}))
