"""An edited program keeps its data."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from conftest import blobs, build, every_program
from numpy.testing import assert_allclose, assert_array_equal

import qpforms as qp


def edited(problem, *constraints):
    return cp.Problem(problem.objective, [*problem.constraints, *constraints])


@every_program
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5), qp.Polynomial(2, coef0=1)])
def test_an_idle_edit_changes_nothing(name, kernel):
    X, y = blobs(3, separable=name == "hard_margin")
    X = pd.DataFrame(X + 1, [f"r{i}" for i in range(40)], list("abc"))
    weights = np.random.default_rng(0).uniform(0.5, 2, 40) * (np.arange(40) % 7 > 0)
    problem = build(name, X, y, C=0.7, nu=0.43, weights=weights, kernel=kernel)
    right = qp.solve(problem)
    solved = qp.solve(edited(problem, problem.var_dict["w"] <= 1e6))
    for solution in (solved, pickle.loads(pickle.dumps(solved))):
        assert solution.title == f"{right.title}, edited" and solution.gap <= 1e-8
        table, expected = solution.to_frame(), right.to_frame()
        assert solution.unique_duals is right.unique_duals is not None
        same = "^(?!prediction)" if right.unique_duals else "^(?!prediction|alpha|beta)"
        pd.testing.assert_frame_equal(
            table.filter(regex=same), expected.filter(regex=same), atol=1e-5
        )
        assert_allclose(
            solution.decision_function(X + 0.1), right.decision_function(X + 0.1), atol=1e-5
        )
        assert_array_equal(solution.on_margin, right.on_margin)
        assert solution.radius == pytest.approx(right.radius)
    own = right.constraint_frame().drop(columns=[] if right.unique_duals else "dual")
    pd.testing.assert_frame_equal(solved.constraint_frame()[list(own)][: len(own)], own, atol=1e-5)


@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
def test_predictions_are_those_of_the_edited_optimum(kernel):
    X, y = blobs(1, n=200)
    problem = qp.soft_margin(X, np.where(y > 0, "yes", "no"), C=1, kernel=kernel)
    w, b = problem.var_dict["w"], problem.var_dict["b"]
    changed = edited(problem, w >= 0.05, b == -0.5)
    solution = qp.solve(changed)
    margins = problem.constraints[0].args[1].value
    assert solution.objective > qp.solve(problem).objective
    assert_allclose(solution.decision_function(X) * y, margins, atol=1e-7)
    assert_array_equal(solution.predict(X), np.where(margins * y >= 0, "yes", "no"))
    assert_array_equal(solution.violators, np.flatnonzero(margins < 1 - 1e-9))
    again = qp.solve(pickle.loads(pickle.dumps(changed)))
    assert_array_equal(again.predict(X), solution.predict(X))


@pytest.mark.parametrize("name", ["boundary", "scores", "duals", "kkt"])
def test_plots(name):
    problem = qp.soft_margin(*blobs(1, d=2), C=1)
    solution = qp.solve(edited(problem, problem.var_dict["w"][0] == 0))
    assert getattr(qp.plot, name)(solution).has_data()


def test_two_factories_in_one_problem_have_no_single_table():
    first, second = (qp.soft_margin(*blobs(seed), C=1) for seed in (0, 1))
    solution = qp.solve(first + second)
    assert solution.objective == pytest.approx(first.solve() + second.solve())
    with pytest.raises(qp.NoClassifier):
        solution.to_frame()


@every_program
def test_exact_multipliers_are_laid_out_as_the_solutions(name):
    X, y = blobs(3, separable=name == "hard_margin")
    problem = build(name, X[:10] + 1, y[:10], C=0.7, nu=0.43)
    solution = qp.solve(edited(problem, problem.var_dict["w"] <= 1e6), exact=True)
    assert_allclose(np.array(solution.exact.alpha, dtype=float), solution.alpha)


def test_an_infeasible_edit_says_why_it_cannot_predict():
    problem = qp.soft_margin([0, 1], [0, 1], C=1)
    w = problem.var_dict["w"]
    with pytest.raises(qp.NoClassifier, match="the program is infeasible"):
        qp.solve(edited(problem, w >= 1, w <= 0)).predict([0])


def test_a_row_on_the_margin_with_no_multiplier_is_no_support_vector():
    X = 1e4 + np.array([[-1, 2, -1e4], [-1, 1, 1e4], [0, 0, 2e4], [-1, -1, 1e4], [2, 2, -1e4]])
    X = np.vstack([X, [1e4, 9998, 3e4]])
    problem = qp.soft_margin(X, [0, 0, 0, 1, 0, 1], C=1e-4)
    mine = edited(problem, problem.var_dict["w"][0] <= 0)
    exact = qp.solve(mine, exact=True).exact
    assert_array_equal(qp.solve(mine).support, np.flatnonzero(exact.alpha))
