"""Edited programs, and convex QPs that no factory made."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from conftest import IN_THE_NOTE, awkward, blobs, build, every_program, may_fall_short
from numpy.testing import assert_allclose

import qpforms as qp

both_solvers = pytest.mark.parametrize("solver", ["auto", "osqp"])
every_solver = pytest.mark.parametrize("solver", ["auto", "osqp", "native"])
TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}
EDITS = {
    "nonnegative": lambda w: (0, [w >= 0]),
    "equality": lambda w: (0, [w[1] + w[2] == 0.1]),
    "l1": lambda w: (0.05 * cp.norm1(w), []),
    "l1_ball": lambda w: (0, [cp.norm1(w) <= 40, cp.abs(w[1]) <= 0.01]),
}


def least(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def vector(**attributes):
    return cp.Variable(2, "x", **attributes)


def matrix(**attributes):
    return cp.Variable((2, 2), "x", **attributes)


P, M, T = np.array([[2.0, 1], [1, 2]]), np.array([[1.0, 2], [4, -3]]), np.array([3.0, -1])
# name: the Problem as a function of its variable, that variable, its optimum, and the value
KNOWN = {
    "free": (lambda x: least(cp.quad_form(x, P) / 2 - 3 * cp.sum(x)), vector, [1, 1], -3),
    "lp": (lambda x: least(T @ x, x >= 1, x <= 2), vector, [1, 2], 1),
    "maximise": (lambda x: cp.Problem(cp.Maximize(7 + cp.min(x)), [P @ x <= 3]), vector, [1, 1], 8),
    "nonneg": (lambda x: least(cp.sum_squares(x - T)), lambda: vector(nonneg=True), [3, 0], 1),
    "bounds": (lambda x: least(T @ x), lambda: vector(bounds=[-1, 2]), [-1, 2], -5),
    "open_bound": (lambda x: least(cp.sum_squares(x - T), x <= [2, np.inf]), vector, [2, -1], 1),
    "huber": (lambda x: least(cp.sum(cp.huber(x - T)), x[0] == 0), vector, [0, -1], 5),
    "scalar": (lambda x: least(x**2, x >= 1, x >= 1), lambda: cp.Variable(name="x"), 1, 1),
    "matrix": (lambda x: least(cp.sum_squares(x - M), x <= P), matrix, [[1, 1], [1, -3]], 10),
    "symmetric": (
        lambda x: least(cp.sum_squares(x - M)),
        lambda: matrix(symmetric=True),
        [[1, 3], [3, -3]],
        2,
    ),
    "diagonal": (
        lambda x: least(cp.sum_squares(x - M)),
        lambda: matrix(diag=True),
        [[1, 0], [0, -3]],
        20,
    ),
    "parameter": (
        lambda x: least(cp.sum_squares(x), x >= 1 / cp.Parameter(value=0.5)),
        vector,
        [2, 2],
        8,
    ),
    "tiny": (lambda x: least(1e-12 * cp.sum_squares(x), x >= 1e-6), vector, [1e-6, 1e-6], 2e-24),
    "huge": (lambda x: least(1e9 * cp.sum_squares(x), x >= 1e9), vector, [1e9, 1e9], 2e27),
    "mixed": (lambda x: least(cp.sum_squares(x), [1e6, 1e-6] @ x >= 1), vector, [1e-6, 0], 1e-12),
    "zero_fit": (lambda x: least(cp.sum_squares(P @ x - 3)), vector, [1, 1], 0),
    "zero_l1": (lambda x: least(cp.norm1(x - T)), vector, T, 0),
    "zero_cancelling": (lambda x: least(x[0] - x[1], x[0] >= 1, x[1] <= 1), vector, [1, 1], 0),
    "zero_inside": (lambda x: least(cp.sum_squares(x), x <= 1), vector, [0, 0], 0),
    "zero_at_apex": (lambda x: least(cp.sum_squares(x), x >= 0), vector, [0, 0], 0),
    "zero_lp": (lambda x: least(cp.sum(x), x >= 0), vector, [0, 0], 0),
    "feasibility": (lambda x: least(0, P @ x == 3, x >= 0), vector, [1, 1], 0),
}
UNSOLVABLE = [
    (lambda x: least(cp.sum_squares(x), x >= 1, cp.sum(x) <= 1), "infeasible", np.inf),
    (lambda x: least(x[0], x[1] == 1, x[1] == 2), "infeasible", np.inf),
    (lambda x: least(cp.sum_squares(x), x >= 1e-12, x <= 0), "infeasible", np.inf),
    (lambda x: cp.Problem(cp.Maximize(x[0]), [cp.norm1(x) <= -1]), "infeasible", -np.inf),
    (lambda x: least(x[0] ** 2 + x[1]), "unbounded", -np.inf),
    (lambda x: least(x[0] ** 2 + 1e-12 * x[1], x <= 1), "unbounded", -np.inf),
    (lambda x: cp.Problem(cp.Maximize(x[0]), [x[0] - x[1] == 1]), "unbounded", np.inf),
]


@every_solver
@pytest.mark.parametrize("name", KNOWN)
def test_known_optimum(name, solver):
    state, variable, x, value = KNOWN[name]
    problem = state(variable())
    solved = qp.solve(problem, solver)
    for solution in (pickle.loads(pickle.dumps(solved)), qp.inspect(problem)):
        assert solution.status == problem.status == "optimal" and solution.kkt.worst <= 1e-8
        assert solution.objective == problem.value
        assert solution.objective == pytest.approx(value, rel=1e-8, abs=0 if value else 1e-10)
        assert_allclose(solution.primal["x"], x, atol=1e-6 * (np.abs(x).max() or 1))
        assert "optimal" in str(solution)


@may_fall_short
@pytest.mark.parametrize("name", KNOWN)
def test_inspect_rejects_a_moved_point(name):
    state, variable, best, _ = KNOWN[name]
    problem = state(x := variable())
    qp.solve(problem)
    step = np.eye(2) if x.ndim == 2 else np.resize([1, -1], x.shape)
    x.value = x.project(best + 0.01 * (np.abs(best).max() or 1) * step)
    assert qp.inspect(problem).status == "inaccurate"


@every_program
@both_solvers
@pytest.mark.parametrize("edit", EDITS)
def test_edited_program(name, edit, solver):
    original = build(name, *blobs(7, separable=True), nu=0.63)
    penalty, added = EDITS[edit](original.var_dict["w"])
    problem = least(original.objective.expr + penalty, *original.constraints, *added)
    problem.solve(**TIGHT)
    plain, solution = qp.inspect(problem), qp.solve(problem, solver)
    assert plain.status == solution.status == "optimal"
    assert solution.solver in (("clarabel", "native") if solver == "auto" else [solver])
    assert solution.gap <= 1e-8 and solution.w_error <= 1e-8
    assert solution.objective == pytest.approx(plain.objective, rel=1e-8)
    assert_allclose(solution.primal["w"], plain.primal["w"], atol=1e-6)
    assert len(solution.dual) == len(problem.constraints)
    for constraint in original.constraints:
        assert_allclose(solution.dual[constraint.label], constraint.dual_value)


@both_solvers
def test_duals_have_cvxpys_signs_and_labels(solver):
    x = vector()
    problem = least(cp.sum_squares(x), (x[0] >= 1).set_label("floor"), x[1] == 1)
    assert dict(qp.solve(problem, solver).dual) == pytest.approx({"floor": 2, "constraint_1": -2})
    problem.constraints[1].save_dual_value(2.0)
    with pytest.warns(qp.AccuracyWarning, match="inaccurate"):
        kkt = qp.inspect(problem).kkt
    assert kkt.stationarity > 0.1 and kkt.where == ("x", 1)


@every_solver
@pytest.mark.parametrize(("state", "status", "value"), UNSOLVABLE)
def test_unsolvable(state, status, value, solver):
    problem = state(x := vector())
    x.value = np.ones(2)
    for solution in (qp.solve(problem, solver), qp.inspect(problem)):
        assert (solution.status, solution.objective) == (status, value)
        assert (problem.status, problem.value, x.value) == (status, value, None)


@may_fall_short
@pytest.mark.parametrize("seed", range(60))
def test_never_claims_wrongly_on_awkward_data(seed):
    original = build(IN_THE_NOTE[seed % 6], **awkward(seed, n=12))
    right = qp.solve(original)
    problem = cp.Problem(original.objective, original.constraints)
    for rewritten, impossible in ((problem, "infeasible"), (qp.dual(original), "unbounded")):
        for solver in ("clarabel", "osqp"):
            solution = qp.solve(rewritten, solver, solver_options={"max_iter": 500})
            if right.status == "infeasible":
                assert solution.status in (impossible, "inaccurate", "limit")
            elif solution.status not in ("inaccurate", "limit"):
                zero = 1e-12 * np.abs(right.data.X).max() ** 2 * right.degenerate
                assert solution.status == "optimal"
                assert solution.objective == pytest.approx(right.objective, rel=1e-6, abs=zero)


@pytest.mark.parametrize("exact_fit", [False, True])
def test_least_squares_on_timestamps_or_with_no_residual(exact_fit):
    minutes, noise = np.arange(200.0), np.random.default_rng(0).normal(size=200)
    targets, x = 0.01 * minutes + noise * (not exact_fit), vector()
    slope = np.polyfit(minutes, targets, 1)[0] / 60
    times = 60 * minutes + 1.7e9 * (not exact_fit)
    problem = least(cp.sum_squares(x[0] * times + x[1] - targets - 1))
    for solution in (qp.solve(problem), qp.inspect(problem)):
        assert solution.status == "optimal"
        assert solution.primal["x"][0] == pytest.approx(slope, rel=1e-7)


@both_solvers
def test_limit(solver):
    with pytest.warns(qp.AccuracyWarning, match="limit"):
        problem = qp.dual(qp.soft_margin(*blobs(7), C=1))
        assert qp.solve(problem, solver, solver_options={"max_iter": 1}).status == "limit"
        assert qp.solve(problem, solver, time_limit=0).status == "limit"


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda x: least(-cp.sum_squares(x)), "not a convex QP"),
        (lambda x: least(cp.norm(x) ** 2), "not a convex QP"),
        (lambda x: least(x[0], cp.sum_squares(x) <= 1), "not a convex QP"),
        (lambda x: least(cp.quad_form(x, cp.psd_wrap(3 - P)), cp.abs(x) <= 1), "indefinite"),
        (lambda x: least(cp.sum_squares(vector(integer=True))), "integer"),
        (lambda x: least(cp.trace(matrix(PSD=True))), "not a convex QP"),
        (lambda x: least(cp.sum_squares(x - np.nan)), "NaN"),
        (lambda x: least(cp.sum_squares(x - cp.Parameter(name="p"))), "p has no value"),
    ],
)
def test_refuses_what_is_not_a_convex_qp(state, message):
    with pytest.raises(qp.InputError, match=message):
        qp.solve(state(vector()))


def test_own_solvers_state_their_limits():
    with pytest.raises(qp.InputError, match="unedited"):
        qp.solve(least(cp.sum_squares(vector())), "smo")
    large = least(cp.sum_squares(cp.Variable(3001)))
    with pytest.raises(qp.InputError, match="at most 3,000 variables"):
        qp.solve(large, "native")
    with pytest.raises(qp.InputError, match="at most 2,000 variables and constraints"):
        qp.solve(large, exact=True)


def test_osqp_prints_nothing_when_no_constraint_is_active(capfd):
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x) + x[0]), [x >= -9])
    assert qp.solve(problem, "osqp").objective == pytest.approx(-0.25)
    assert capfd.readouterr().out == ""


@pytest.mark.filterwarnings("ignore::qpforms.errors.AccuracyWarning")
@pytest.mark.parametrize(("solver", "unit"), [("highs", 1e9), ("osqp", 1e35)])
def test_valid_input_that_defeats_a_solver_is_not_an_error(solver, unit):
    problem = qp.one_class_c([[unit, 1e9], [1e9 + 1, 1e9], [1e9, 0]], 1e30)
    assert qp.solve(problem, solver).status in ("optimal", "inaccurate", "limit")


@pytest.mark.parametrize(("reward", "status"), [(1.5, "unbounded"), (0.9, "optimal")])
def test_a_ray_through_thousands_of_slacks(reward, status):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = np.sign(X[:, 0] + 0.1 * rng.normal(size=3000))
    w, b, rho = cp.Variable(5), cp.Variable(), cp.Variable()
    losses = cp.pos(rho - cp.multiply(y, X @ w + b))
    objective = cp.sum_squares(w) - reward * rho + cp.mean(losses)
    assert qp.solve(cp.Problem(cp.Minimize(objective))).status == status


def test_a_bound_that_holds_at_zero_counts_for_uniqueness():
    X = [[3e4, 3], [-1e4, -1], [3e4, 1], [-2e4, 2], [3e4, 0]]
    plain = qp.nu_svr(X, 1e6 + np.array([-1, -2, 2, -2, -1]), 1, 0.5)
    problem = cp.Problem(plain.objective, [*plain.constraints, plain.var_dict["w"][0] <= 0])
    assert qp.solve(problem).unique_duals is False
    assert qp.solve(problem, exact=True).unique_duals is False
