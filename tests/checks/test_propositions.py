"""Propositions 1-3, the separable case and the threshold ν₀."""

import numpy as np
import pytest
import scipy.sparse
from conftest import awkward, blobs, bundled_set
from scipy.optimize import linprog
from sklearn.preprocessing import scale

import qpforms as qp

GRID = [(0.05, 1e-3), (0.5, 1), (1, 1e3)]  # ν serves one proposition, and C the other two
SOLVERS = ["auto", "clarabel", "osqp"]
IRIS = bundled_set("iris", scaled=True)


def verdicts(report):
    return [check.verdict for check in report]


@pytest.mark.parametrize(("nu", "C"), GRID)
@pytest.mark.parametrize("scaled", [False, True], ids=["raw", "scaled"])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_hold_on_bundled_sets(name, scaled, nu, C):
    report = qp.check_propositions(bundled_set(name, scaled), nu=nu, C=C)
    assert verdicts(report) == ["holds"] * 3 and report
    for check in report:
        assert check.distance <= check.bound <= 1e-5 * np.linalg.norm(check.solutions[1].w)
        assert all(side.status == "optimal" and side.kkt.worst < 1e-8 for side in check.solutions)
        for own, other in check.objectives:
            assert own == pytest.approx(other, rel=1e-7)


@pytest.mark.parametrize(("nu", "C"), GRID)
@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
@pytest.mark.parametrize("name", ["iris", "wine"])
def test_hold_through_the_literal_problems(name, solver, nu, C):
    report = qp.check_propositions(bundled_set(name, scaled=True), nu=nu, C=C, solver=solver)
    assert verdicts(report) == ["holds"] * 3
    assert {side.solver for check in report for side in check.solutions} == {solver}
    assert len(report[2].solutions[1].alpha) == 2 * len(report[2].solutions[0].alpha)


@pytest.mark.parametrize("seed", range(40))
def test_hold_on_awkward_data(seed):
    given = awkward(seed, n=25)
    del given["y"]
    first, second, third = qp.check_propositions(**given)
    excused = given["nu"] <= qp.nu_threshold(given["X"], weights=given["weights"]) + 1e-12
    assert first.verdict == ("not_applicable" if excused else "holds")
    assert second and third


def test_hold_on_sparse_data():
    assert qp.check_propositions(scipy.sparse.csr_array(IRIS), weights=np.arange(150) % 3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_wrong_c_fails(solver):
    right = qp.check_proposition_1(IRIS, 0.33).solutions[1].parameter
    assert qp.check_proposition_1(IRIS, 0.33, C=right, solver=solver)
    for check in (
        qp.check_proposition_1(IRIS, 0.33, C=1.1 * right, solver=solver),
        qp.check_proposition_3(IRIS, 1.0, paired_C=1.0, solver=solver),
    ):
        assert check.verdict == "fails" and not check and check.distance > check.bound


def test_wrong_c_on_a_plateau_holds():
    assert qp.check_proposition_3([-1, 2], C=5, paired_C=50)


@pytest.mark.parametrize(("rho", "holds"), [(0.9, False), (3, True), (4.4, True), (9.5, False)])
def test_each_optimal_rho_gives_its_own_c(rho, holds):
    check = qp.check_proposition_1([1, 2, 3, 4], 0.5, C=1 / (2 * rho))
    assert bool(check) == holds and check.rho == pytest.approx(np.clip(rho, 3, 4.5))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("nu", [0.05, 1])
def test_standardised_data(solver, nu):
    report = qp.check_propositions(scale(IRIS), nu=nu, solver=solver)
    assert verdicts(report) == ["not_applicable", "holds", "holds"] and not report
    assert "min-max" in report[0].reason and "not_applicable" in str(report)


def test_nu_zero_points_to_the_separable_case():
    check = qp.check_proposition_1(IRIS, 0)
    assert check.verdict == "not_applicable" and "check_separable" in check.reason


@pytest.mark.parametrize("solver", SOLVERS)
def test_proposition_2_is_tried_at_the_largest_offset(solver):
    check = qp.check_proposition_2([1, 5, 8], C=1 / 8, solver=solver)
    assert check and check.b == check.solutions[0].b == pytest.approx(0.25, abs=1e-6)
    assert check.cases.tolist() == ["II", "IIIa", "I"]
    pinned = qp.check_proposition_2([[2, 0], [0, 1], [2, 2]], C=1 / 4, solver=solver)
    assert pinned and pinned.b == 0 and "only b = 0" in pinned.reason


@pytest.mark.parametrize("solver", SOLVERS)
def test_separable_case(solver):
    check = qp.check_separable([[2, 0], [0, 1], [2, 2]], solver=solver)
    assert check and check.solutions[1].w == pytest.approx([0.5, 1])
    assert qp.check_separable(bundled_set("wine", scaled=True), solver=solver)
    assert qp.check_separable(IRIS - 0.45, solver=solver).verdict == "not_applicable"


@pytest.mark.parametrize("shift", [-1, -0.7, 0, 0.5, 9])
@pytest.mark.parametrize("units", [1, [1e-6, 1, 1e6]])
def test_nu_threshold_is_its_linear_program(shift, units):
    X, weights = blobs(5)[0] + shift, np.arange(40) % 4
    bounds = [(0, weight) for weight in weights]
    expected = -linprog(-np.ones(40), A_eq=X.T, b_eq=np.zeros(3), bounds=bounds).fun / weights.sum()
    assert qp.nu_threshold(X * units, weights=weights) == pytest.approx(expected, abs=1e-9)
    assert qp.check_proposition_1(X, expected + 1e-3, weights=weights)
    below = qp.check_proposition_1(X, max(expected - 1e-3, 0), weights=weights)
    assert below.verdict == "not_applicable"
