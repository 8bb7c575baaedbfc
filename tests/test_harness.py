"""`solve`, `inspect` and `certify` on the factories' Problems."""

import cvxpy as cp
import numpy as np
import pytest
from conftest import blobs, build, every_program, may_fall_short
from numpy.testing import assert_allclose, assert_array_equal

import qpforms as qp

X, y = blobs(3)


def test_plain_solve_takes_the_native_route():
    problem = qp.soft_margin([1.7e9, 1.7e9 + 1, 1.7e9 + 3, 1.7e9 + 4], [0, 0, 1, 1], C=1)
    assert problem.solve() == pytest.approx(0.5, rel=1e-8)
    assert problem.status == qp.inspect(problem).status == "optimal"
    assert_allclose(problem.constraints[0].dual_value, [0, 0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("solver", "limit"),
    [
        ("auto", {"time_limit": 0}),
        ("clarabel", {"time_limit": 0}),
        ("osqp", {"time_limit": 0}),
        ("clarabel", {"solver_options": {"max_iter": 2}}),
        ("osqp", {"solver_options": {"max_iter": 2}}),
    ],
)
def test_limit_warns_and_does_not_stick(solver, limit):
    problem = qp.soft_margin(*blobs(3, n=300), C=1)
    with pytest.warns(qp.AccuracyWarning, match="limit"):
        stopped = qp.solve(problem, solver, **limit)
    assert (stopped.status, problem.status) == ("limit", cp.USER_LIMIT)
    best = qp.solve(problem, solver)
    assert best.status == "optimal"
    assert 1e-6 < np.linalg.norm(stopped.w - best.w) <= stopped.w_error + best.w_error


@may_fall_short
def test_status_follows_tol_and_not_the_solver():
    loose = {"solver_options": {"tol_gap_abs": 1e-3, "tol_gap_rel": 1e-3, "tol_feas": 1e-3}}
    problem = qp.soft_margin(X, y, C=1)
    assert qp.solve(problem, "clarabel", **loose).status == "inaccurate"
    assert problem.status == cp.OPTIMAL_INACCURATE
    assert qp.solve(problem, "clarabel", tol=0.1, **loose).status == "optimal"


@pytest.mark.parametrize("progress", [None, False, True])
def test_progress_bar(progress, capsys):
    qp.solve(qp.soft_margin(X, y, C=1), progress=progress)
    assert bool(capsys.readouterr().err) == bool(progress)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "osqp"])
def test_inseparable_data_end_with_a_certificate(solver):
    problem, weights = qp.hard_margin(X, y, weights=np.arange(40) % 5), np.arange(40) % 5
    solution = qp.solve(problem, solver)
    assert (solution.status, problem.status, problem.value) == ("infeasible", "infeasible", np.inf)
    hull = solution.infeasibility
    assert hull.min() >= 0 and not hull[weights == 0].any()
    assert_allclose([hull.sum(), hull @ y, *(hull * y) @ X], [1, 0, 0, 0, 0], atol=1e-14)
    with pytest.raises(qp.NotSeparable, match="soft_margin"):
        _ = solution.w
    with pytest.raises(qp.NotSeparable):
        solution.predict(X)


@may_fall_short
@every_program
def test_inspect_judges_the_values_untouched(name):
    problem = build(name, *blobs(3, separable=True), nu=0.6)
    best = qp.solve(problem)
    problem.solve(solver=cp.OSQP, eps_abs=1e-2, eps_rel=1e-2, polishing=False)
    held = {key: variable.value.copy() for key, variable in problem.var_dict.items()}
    judged = qp.inspect(problem)
    assert (problem.status, judged.status, judged.solver) == ("optimal", "inaccurate", "osqp")
    for key, value in held.items():
        assert_array_equal(judged.primal[key], value)
        assert_array_equal(problem.var_dict[key].value, value)
    for constraint in problem.constraints:
        assert_array_equal(judged.dual[constraint.label], constraint.dual_value)
    assert np.linalg.norm(judged.w - best.w) <= judged.w_error + best.w_error


@every_program
@pytest.mark.parametrize("given", ["w", "alpha"])
def test_certify_completes_a_candidate(name, given):
    arguments = {"weights": np.arange(40) % 3, "nu": 0.6}
    best, problem = (build(name, *blobs(3, separable=True), **arguments) for _ in range(2))
    best = qp.solve(best)
    judged = qp.certify(problem, **{given: getattr(best, given)})
    assert judged.status == "optimal" and judged.kkt.worst <= 1e-10
    assert_allclose(judged.decision_function(X), best.decision_function(X), atol=1e-9)
    assert problem.status is problem.var_dict["w"].value is None


@may_fall_short
def test_wrong_offset_is_not_repaired():
    judged = qp.certify(qp.soft_margin([0, 1, 3, 4], [0, 0, 1, 1], C=1), w=[1], b=-1.5)
    assert (judged.status, judged.b, judged.objective) == ("inaccurate", -1.5, 1)
    assert judged.gap == pytest.approx(0.5) and judged.xi.tolist() == [0, 0.5, 0, 0]
    assert judged.offset_interval == pytest.approx((-2, -2))


@may_fall_short
@pytest.mark.parametrize(("shortfall", "status"), [(1e-10, "optimal"), (1e-6, "inaccurate")])
def test_hard_margin_forgives_a_shortfall_within_tol(shortfall, status):
    problem = qp.hard_margin([-1, 1], [0, 1])
    judged = qp.certify(problem, w=[1 - shortfall], b=0)
    assert judged.status == status and judged.gap >= shortfall
