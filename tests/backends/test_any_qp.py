"""What is proven about any QP, and what is shown of its duals."""

import csv
import os
import pickle
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import scipy.io
from conftest import may_fall_short
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import qpforms as qp


def least(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def test_an_infeasible_program_is_not_optimal():
    x = cp.Variable()
    assert (
        qp.solve(cp.Problem(cp.Minimize(x), [x >= 1.7e9 + 10, x <= 1.7e9])).status == "infeasible"
    )


def test_a_bound_of_1e20_changes_nothing():
    x = cp.Variable(3)
    bounds = [cp.sum(x) == 1, x >= [-1e20, -1, -1e20], x <= [1, 1e20, 1e20]]
    solution = qp.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - [3, -2, 1])), bounds))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(5))


@may_fall_short
@pytest.mark.parametrize("degree", [6, 14])
def test_least_squares(degree):
    t = np.linspace(0, 1, 100)
    V, f, c = np.vander(t, degree + 1), np.abs(t - 0.4), cp.Variable(degree + 1)
    best = ((V @ np.linalg.lstsq(V, f)[0] - f) ** 2).sum()
    solution = qp.solve(cp.Problem(cp.Minimize(cp.sum_squares(V @ c - f))))
    assert solution.objective < 3 * best and (degree > 10 or solution.status == "optimal")


@may_fall_short
def test_an_ill_conditioned_quadratic_is_right_or_not_optimal():
    t = np.linspace(0, 1, 100)
    V, f, c = np.vander(t, 13), np.abs(t - 0.4), cp.Variable(13)
    objective = cp.quad_form(c, cp.psd_wrap(V.T @ V)) - 2 * (V.T @ f) @ c + f @ f
    solution = qp.solve(cp.Problem(cp.Minimize(objective)))
    assert solution.status != "optimal" or solution.objective < 0.0025


def test_an_optimum_of_zero():
    covariance, x = np.cov(np.random.default_rng(0).normal(0, 0.01, (6, 40)).T), cp.Variable(40)
    problem = cp.Problem(
        cp.Minimize(cp.quad_form(x, cp.psd_wrap(covariance))), [cp.sum(x) == 1, x >= 0]
    )
    assert qp.solve(problem).status == "optimal"


def test_inspect_agrees_with_solve():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    w, b = cp.Variable(10), cp.Variable()
    lasso = cp.Problem(cp.Minimize(cp.sum_squares(X @ w + b - y) / 2 + 1000 * cp.norm1(w)))
    assert (qp.solve(lasso).status, qp.inspect(lasso).status) == ("optimal", "optimal")


def test_error_bounds_cover_the_strongly_convex_variables():
    x, t = cp.Variable(2, "x"), cp.Variable(name="t")
    solution = qp.solve(least(cp.sum_squares(3 * x - 1) + t, t >= x[0]))
    assert set(solution.error_bounds) == {"x"} and solution.w_error is None
    errors = np.array([Fraction(v) for v in solution.primal["x"]]) - [
        Fraction(5, 18),
        Fraction(1, 3),
    ]
    assert 0 < errors @ errors <= Fraction(solution.error_bounds["x"]) ** 2 < 1e-26


def test_an_optimum_without_a_proof_says_so_everywhere():
    F = np.random.default_rng(0).normal(size=(3, 200))
    x = cp.Variable(200, "x")
    solution = qp.solve(least(cp.quad_form(x, cp.psd_wrap(F.T @ F)) - F[0] @ x, cp.abs(x) <= 1))
    assert (solution.status, solution.gap, dict(solution.error_bounds)) == ("optimal", None, {})
    assert solution.objective == pytest.approx(-0.25)
    assert "not proven" in str(solution) and "not proven" in solution._repr_html_()


def test_a_matrix_that_is_worse_than_rounding_is_refused_with_its_defect():
    F = np.random.default_rng(0).normal(size=(3, 30)).astype(np.float32)
    with pytest.raises(qp.InputError, match=r"about -\d.\de-07.*sum_squares"):
        qp.solve(least(cp.quad_form(cp.Variable(30), cp.psd_wrap((F.T @ F).astype(float)))))


def test_hidden_multipliers_and_the_constraint_table():
    x, z = cp.Variable(3, "x", bounds=[0, [1, 5, np.inf]]), cp.Variable(name="z", nonpos=True)
    cap = (cp.norm1(x) <= 10).set_label("cap")
    problem = least(cp.sum_squares(x - [3, -2, 1]) - 5 * z, cap)
    for solution in (
        qp.solve(problem),
        qp.inspect(problem),
        pickle.loads(pickle.dumps(qp.solve(problem))),
    ):
        assert {label: np.ravel(each).tolist() for label, each in solution.dual.items()} == {
            "cap": [0],
            "x >= lower": [0, 4, 0],
            "x <= upper": [4, 0, 0],
            "z <= upper": [5],
        }
        table = solution.constraint_frame()
        assert list(table) == ["constraint", "index", "slack", "dual", "active"]
        assert table.slack.tolist() == [8, 1, 0, 1, 0, 5, np.inf, 0]
        assert table.active.tolist() == (table.slack == 0).tolist()
        assert solution.unique_duals is True
        assert "x >= lower" in str(solution) and "x &gt;= lower" in solution._repr_html_()


def test_a_hinge_written_with_pos_has_alpha():
    X, y = np.array([[0.0], [1], [3], [4], [0]]), np.array([-1, -1, 1, 1, 1])
    w, b = cp.Variable(1, "w"), cp.Variable()
    hinges = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    solution = qp.solve(least(cp.sum_squares(w) / 2 + 0.3 * hinges + cp.abs(b) / 100, w >= -9))
    assert_allclose((solution.alpha * y) @ X, solution.w)
    assert solution.alpha.shape == (5,) and solution.alpha.max() == 0.3


@pytest.mark.parametrize(
    ("constraints", "is_unique"),
    [
        (lambda x: [x >= 1], True),
        (lambda x: [x >= 1, x[0] >= 1], False),
        (lambda x: [x >= 1, cp.sum(x) >= 2], False),
        (lambda x: [x >= 0, cp.sum(x) >= 0], True),  # dependent, but all must be 0
        (lambda x: [x >= 0, cp.sum(x) <= 0], False),
        (lambda x: [x[0] >= 1, x[0] <= 1], False),
        (lambda x: [x[0] == 1, 2 * x[0] == 2], False),
    ],
)
def test_unique_duals(constraints, is_unique):
    x = cp.Variable(2)
    assert qp.solve(least(cp.sum_squares(x), *constraints(x))).unique_duals is is_unique


@pytest.mark.parametrize("size", [3, 300])
def test_an_infeasible_program_names_its_conflict(size):
    x = cp.Variable(size, "x", nonneg=True)
    budget, floor = (cp.sum(x) <= 1).set_label("budget"), (x[1] >= 2).set_label("floor")
    solution = qp.solve(least(cp.sum_squares(x), budget, floor, (x <= 9).set_label("idle")))
    z = pickle.loads(pickle.dumps(solution)).infeasibility
    assert_allclose(z["budget"] - z["x >= lower"] - z["floor"] * (np.arange(size) == 1), 0)
    assert z["budget"] - 2 * z["floor"] < 0 and not z["idle"].any()
    assert "budget; floor; x >= lower [0, 2" in str(solution) and "idle" not in str(solution)


def test_exact_answers():
    x = cp.Variable(2, "x")
    total = (cp.sum(x) == 1).set_label("total")
    exact = qp.solve(
        cp.Problem(cp.Maximize(-(x[0] ** 2) - 2 * x[1] ** 2), [total]), exact=True
    ).exact
    assert exact.objective == Fraction(-2, 3) and exact.gap == 0
    assert exact.primal == {"x": (Fraction(2, 3), Fraction(1, 3))}
    assert exact.dual == {"total": Fraction(-4, 3)}


def test_a_program_that_only_rounding_makes_infeasible():
    x = cp.Variable(3)
    problem = least(cp.sum_squares(x), x <= 1 / 3, cp.sum(x) == 1)
    solution = qp.solve(problem)
    assert (solution.status, solution.gap) == ("optimal", None)
    assert qp.solve(problem, exact=True).status == "infeasible"


def test_a_parameter_change_reuses_the_compilation(monkeypatch):
    x, target = cp.Variable(2, "x"), cp.Parameter(2, value=[1, 2])
    problem = least(cp.sum_squares(x - target), x >= 0)
    qp.solve(problem)
    monkeypatch.delattr(cp.reductions.chain.Chain, "apply")
    target.value = [-1, 5]
    assert qp.solve(problem).primal["x"].tolist() == [0, 5]


@may_fall_short
def test_inspect_takes_a_time_limit():
    x = cp.Variable(200)
    problem = least(cp.sum_squares(x - 1), x >= 2)
    problem.solve(solver="CLARABEL")
    assert qp.inspect(problem, time_limit=0).status == "limit"


@pytest.mark.parametrize("name", ["DUALC2", "QAFIRO", "QFORPLAN", "QSCORPIO", "QSCTAP2", "YAO"])
def test_maros_meszaros_as_two_sided_bounds(name):
    if "QPFORMS_DATA" not in os.environ:
        pytest.skip("QPFORMS_DATA is not set")
    folder = Path(os.environ["QPFORMS_DATA"]) / "maros"
    with (folder / "published.csv").open() as file:
        optimum = {line["name"]: float(line["optimum"]) for line in csv.DictReader(file)}[name]
    stored = scipy.io.loadmat(folder / f"{name}.mat")
    P, q, r, A, low, high = (stored[key].astype(float) for key in "PqrAlu")
    x = cp.Variable(len(q))
    objective = cp.quad_form(x, cp.psd_wrap(P)) / 2 + q.ravel() @ x + r.item()
    solution = qp.solve(least(objective, A @ x >= low.ravel(), A @ x <= high.ravel()))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, rel=1e-6))
