"""`dual`: each program's Lagrange dual, as a cvxpy Problem."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from conftest import (
    EXACT_CASES,
    blobs,
    build,
    build_case,
    case_name,
    every_program,
    floats,
    may_fall_short,
)
from numpy.testing import assert_allclose

import qpforms as qp


@may_fall_short
@pytest.mark.parametrize("solver", ["auto", "osqp"])
@pytest.mark.parametrize("case", EXACT_CASES, ids=case_name)
def test_exact_case(case, solver):
    solution, expect = qp.solve(qp.dual(build_case(case)), solver), case["expect"]
    if expect["status"] == "infeasible":
        assert (solution.status, solution.objective) == ("unbounded", np.inf)
        return
    excused = solver == "osqp" and expect["objective"] == "0"
    assert solution.status == "optimal" or (excused and solution.status == "inaccurate")
    assert solution.objective == pytest.approx(floats(expect["objective"]), abs=1e-8)
    if "alpha" in expect and "weights" not in case:
        assert_allclose(solution.primal["alpha"], floats(expect["alpha"]), atol=1e-6)


@every_program
@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_multipliers_are_the_primal_values(name, container):
    X, y = blobs(6, separable=name == "hard_margin")
    weights = np.random.default_rng(0).uniform(0.5, 2, 40)
    problem = build(name, container(X), y, C=0.7, nu=0.43, weights=weights)
    primal, dual = qp.solve(problem), qp.solve(qp.dual(problem))
    assert dual.objective == pytest.approx(primal.objective, rel=1e-8)
    assert qp.certify(problem, alpha=dual.primal["alpha"], tol=1e-6).status == "optimal"
    if primal.xi is not None:
        assert_allclose(dual.dual["upper"], primal.xi, atol=1e-6)
    if primal.offset_interval:
        offset = primal.b if primal.rho is None else -primal.rho
        assert dual.dual["balance"] == pytest.approx(offset, abs=1e-6)


@pytest.mark.parametrize("name", ["one_class_nu", "soft_margin"])
def test_parameter_is_shared(name):
    parameter = cp.Parameter(nonneg=True)
    problem = build(name, *blobs(6), C=parameter, nu=parameter)
    dual = qp.dual(problem)
    for parameter.value in (0.4, 0.9):
        assert qp.solve(dual).objective == pytest.approx(problem.solve(), rel=1e-8)
