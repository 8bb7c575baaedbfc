"""Tall programs reach the native solver however they are spelled, and agree with Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes
from spellings import SPELLINGS, spelled

import qpforms as qp

every_spelling = pytest.mark.parametrize("name", SPELLINGS)
TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def assert_proven(problem, solution):
    assert (solution.status, solution.route) == ("optimal", ("interior point",))
    assert solution.gap <= 1e-12 and solution.w_error <= 1e-5 * np.linalg.norm(solution.w) + 1e-8
    assert problem.objective.value == pytest.approx(solution.objective, rel=1e-11)
    assert all(np.max(each.violation()) <= 1e-9 for each in problem.constraints)


@every_spelling
def test_against_clarabel_and_the_dual(name):
    X, y = load_diabetes(return_X_y=True)
    problem = spelled(name, 20 * X[:150], y[:150] / 50)
    solution = qp.solve(problem)
    assert_proven(problem, solution)
    assert qp.inspect(problem).gap == solution.gap

    value = problem.solve(**TIGHT)
    assert solution.objective == pytest.approx(value, rel=1e-9)
    assert_allclose(solution.w, problem.var_dict["w"].value, atol=1e-5)
    assert qp.inspect(problem).status == "optimal"

    dual = qp.solve(qp.dual(problem))
    assert (dual.status, dual.objective) == ("optimal", pytest.approx(solution.objective, rel=1e-9))
    if solution.unique_duals:
        for constraint, values in zip(problem.constraints, solution.dual.values(), strict=False):
            assert_allclose(values, constraint.dual_value, atol=1e-4)
        for label, values in solution.dual.items():
            assert_allclose(dual.primal[label], values, atol=1e-7)
        if solution.alpha is not None:
            assert_allclose(dual.alpha, solution.alpha, atol=1e-7)


@every_spelling
def test_raw_data(name):
    X, y = load_breast_cancer(return_X_y=True)
    problem = spelled(name, X, 1.0 - y)
    assert_proven(problem, qp.solve(problem))


@pytest.mark.parametrize("name", ["signs", "quantile", "huber", "ball", "squared pos", "weighted"])
@pytest.mark.parametrize("kind", ["heavy tails", "ties", "timestamps"])
def test_many_rows_are_sampled(name, kind):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (4000, 4)) * 1.0 if kind == "ties" else rng.standard_t(2, (4000, 4))
    y = X @ [1, -1, 0.5, 0] + rng.normal(size=4000)
    y = np.round(y) if kind == "ties" else y
    if kind == "timestamps":
        X[:, 3] = 1.7e9 + rng.integers(0, 10**5, 4000)
    problem = spelled(name, X, y)
    solution = qp.solve(problem)
    assert (solution.status, solution.route) == ("optimal", ("interior point",))
    assert solution.gap <= 1e-8


def test_a_tall_program_with_no_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    problem = spelled("signs", X, 1.0 - y)
    w = problem.var_dict["w"]
    against = (cp.sum(w) <= -1).set_label("against")
    solution = qp.solve(cp.Problem(problem.objective, [*problem.constraints, against]))
    assert solution.status == "infeasible" and solution.infeasibility["against"] > 0
    tilted = cp.Minimize(problem.objective.expr - 1000 * problem.var_dict["b"])
    assert qp.solve(cp.Problem(tilted)).status == "unbounded"
