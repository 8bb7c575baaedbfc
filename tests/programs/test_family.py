"""ν-SVC, regression and SVDD: their known equivalences, and what only they have."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas
import pytest
import scipy.sparse
from conftest import blobs, may_fall_short
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import qpforms as qp

FOUR = list(qp.PROGRAMS)[6:]
CANCER = load_breast_cancer(return_X_y=True)
DIABETES = load_diabetes(return_X_y=True, scaled=False)
kernels = pytest.mark.parametrize("kernel", [None, qp.RBF(0.05), qp.Polynomial(2, 0.1, 1)], ids=str)


def problem(name, X, y, nu=0.6, C=2.0, epsilon=0.2, **keywords):
    noise = np.random.default_rng(0).normal(size=len(y))
    targets = X @ np.cos(np.arange(X.shape[1])) + y + noise
    arguments = {
        "nu_svc": (y, nu),
        "svr": (targets, C, epsilon),
        "nu_svr": (targets, C, nu),
        "svdd": (nu,),
    }
    return qp.build(name, X, *arguments[name], **keywords)


def solved(program, **options):
    solution = qp.solve(program, **options)
    assert solution.status == "optimal"
    return solution


def assert_close(first, second, share=1e-6):
    assert_allclose(first, second, atol=share * np.abs(second).max())


@kernels
def test_nu_svc_is_the_soft_margin_at_its_own_rho(kernel):
    X, y = CANCER if kernel is None else (scale(CANCER[0]), CANCER[1])
    nu = solved(qp.nu_svc(X, y, 0.2, kernel=kernel))
    soft = solved(qp.soft_margin(X, y, 1 / (len(X) * nu.rho), kernel=kernel))
    assert_close(nu.decision_function(X) / nu.rho, soft.decision_function(X))


@kernels
def test_nu_svr_is_svr_at_its_own_epsilon(kernel):
    X, y = DIABETES if kernel is None else (scale(DIABETES[0]), DIABETES[1])
    nu = solved(qp.nu_svr(X, y, 10, 0.3, kernel=kernel))
    fixed = solved(qp.svr(X, y, 10, nu.epsilon, kernel=kernel))
    assert_close(nu.predict(X) - nu.b, fixed.predict(X) - fixed.b)
    assert len(nu.violators) <= 0.3 * len(X) <= len(nu.support) and fixed.epsilon == nu.epsilon


def test_svdd_is_the_one_class_svm_under_rbf():
    X, kernel = scale(load_wine().data), qp.RBF(0.1)
    ball, plane = (solved(each(X, 0.2, kernel=kernel)) for each in (qp.svdd, qp.one_class_nu))
    assert_close(ball.decision_function(X + 0.1), plane.decision_function(X + 0.1))
    assert_array_equal(ball.predict(X + 0.1), plane.predict(X + 0.1))
    assert ball.rho == pytest.approx(plane.rho - 0.5)


def test_scikit_learn_agrees_on_standardised_data():
    X, y = scale(DIABETES[0]), scale(DIABETES[1])
    ours = solved(qp.svr(X, y, 3, 0.2, kernel=qp.RBF(0.1)))
    assert_close(
        ours.predict(X), svm.SVR(C=3, epsilon=0.2, gamma=0.1, tol=1e-9).fit(X, y).predict(X), 1e-5
    )
    ours = solved(qp.nu_svr(X, y, 3, 0.4, kernel=qp.RBF(0.1)))
    assert_close(
        ours.predict(X), svm.NuSVR(C=3, nu=0.4, gamma=0.1, tol=1e-9).fit(X, y).predict(X), 1e-5
    )


def documents():
    X = scipy.sparse.random_array((300, 900), density=0.02, format="csr", rng=0)
    return X, np.resize([1, -1, -1], 300)


SHAPES = {
    "tall": lambda: blobs(0, 9000, 4),
    "heavy tails": lambda: (np.sinh(3 * blobs(1, 9000, 3)[0] - 3), blobs(1, 9000, 3)[1]),
    "repeated": lambda: (np.round(blobs(2, 5000, 2)[0]), blobs(2, 5000, 2)[1]),
    "wide": lambda: blobs(3, 60, 200),
    "sparse": documents,
}


@pytest.mark.parametrize("shape", list(SHAPES))
@pytest.mark.parametrize("name", FOUR)
def test_every_route_closes_the_gap_of_the_literal_program_and_its_dual(name, shape):
    program = problem(name, *SHAPES[shape]())
    solution = solved(program)
    dual = qp.dual(program)
    dual.var_dict["alpha"].value = solution.alpha
    for each in (program, dual):
        assert each.objective.value == pytest.approx(solution.objective, rel=1e-8, abs=1e-14)
        rounding = 1e-12 * max(np.abs(solution.scores).max(), 1e3)
        assert max(np.max(constraint.violation()) for constraint in each.constraints) < rounding


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize("kernel", [None, qp.RBF(1.0)], ids=str)
def test_a_nu_beyond_the_classes_is_refused_with_one_that_works(n, kernel):
    X, y = blobs(0, n)[0], np.resize([1, -1, -1], n)
    X[:, 0] += y
    with pytest.raises(qp.InputError, match=r"at most 0\.6666666666666666,"):
        qp.nu_svc(X, y, 0.67)
    solution = solved(qp.nu_svc(X, y, 0.6666666666666666, kernel=kernel))
    assert_allclose(solution.alpha[y > 0], 1 / n)
    assert solution.offset_interval[0] == -np.inf


def test_advice_on_a_zero_w_names_only_what_can_help():
    X, y = blobs(0, 200)
    small = solved(qp.nu_svc(X, y, 0.05))
    assert small.degenerate and "largest is 1.0" in small.advice
    with pytest.raises(qp.NoClassifier, match="Raise it"):
        small.predict(X)
    assert "for any other" in solved(qp.nu_svc([0, 1, 2, 3], [0, 1, 1, 0], 0.5)).advice

    centred, shifted = (solved(qp.one_class_nu(scale(X) + shift, 0.05)) for shift in (0, 0.1))
    assert "svdd" in centred.advice and "raise nu" not in centred.advice
    assert "svdd" in shifted.advice and "raise nu" in shifted.advice
    assert "nu" not in solved(qp.paired(scale(X), 1)).advice


@may_fall_short
@pytest.mark.parametrize("shift", [0, 1e3, 1.7e9])
def test_the_ball_is_where_it_is_however_far_from_the_origin(shift):
    solution = qp.solve(qp.svdd(np.array([[-1, 0], [0, 0.5], [3, 0]]) + shift, 0))
    assert solution.radius == pytest.approx(2) and solution.w == pytest.approx([shift + 1, shift])
    new = np.array([[1, 0], [3, 0], [1, 2.5]]) + shift
    assert solution.decision_function(new) == pytest.approx([2, 0, -1.125])
    assert solution.predict(new).tolist() == [1, 1, -1]


def test_a_ball_scores_new_rows_with_every_kind_of_kernel():
    X, new = np.round(blobs(0, 20)[0] * 4), blobs(1, 7, 3)[0]
    X[:, 2] = 0  # so that the new rows leave the training rows' span
    plain = solved(qp.svdd(X, 0.33)).decision_function(new)
    for kernel in (qp.Polynomial(1, 1, 0), lambda A, B: A @ B.T):
        assert_close(solved(qp.svdd(X, 0.33, kernel=kernel)).decision_function(new), plain)
    with pytest.raises(qp.InputError, match=r"k\(x, x\)"):
        solved(qp.svdd(X @ X.T, 0.33, kernel=qp.Precomputed())).predict(new @ X.T)
    given = solved(qp.svdd(rbf_kernel(X, gamma=0.1), 0.33, kernel=qp.Precomputed()))
    named = solved(qp.svdd(X, 0.33, kernel=qp.RBF(0.1)))
    assert_close(given.decision_function(rbf_kernel(new, X, 0.1)), named.decision_function(new))


def test_exact_answers():
    tube = qp.solve(qp.svr([0, 1, 2], [0, 2, 4], 10, Fraction(1, 3)), exact=True).exact
    assert (tube.w, tube.b, tube.epsilon) == ((Fraction(5, 3),), Fraction(1, 3), Fraction(1, 3))
    chosen = qp.solve(qp.nu_svr([0, 0, 1], [0, 2, 1], 1, Fraction(1, 3)), exact=True).exact
    assert (chosen.w, chosen.b, chosen.epsilon) == ((0,), 1, 1)
    margin = qp.solve(qp.nu_svc([0, 1, 3, 4], [0, 0, 1, 1], Fraction(1, 4)), exact=True).exact
    assert (margin.w, margin.b, margin.rho) == ((Fraction(1, 4),), Fraction(-1, 2), Fraction(1, 4))
    ball = qp.solve(qp.svdd([-1, 0, 3], 0), exact=True).exact
    assert (ball.w, ball.rho) == ((1,), Fraction(-3, 2))


@may_fall_short
def test_long_targets_are_not_rounded_into_a_proof():
    solution = qp.solve(qp.svr([0, 1, 2], [2**60, 2**60 + 2, 2**60 + 4], 10, 1))
    assert abs(solution.w[0] - 1) <= solution.w_error < 1e-3 and solution.status == "inaccurate"


@pytest.mark.parametrize("name", ["nu_svc", "nu_svr"])
def test_certify_chooses_whichever_offset_is_missing(name):
    program = problem(name, *blobs(0, 41))
    best = solved(program)
    other = "rho" if name == "nu_svc" else "epsilon"
    for given in ({}, {"b": best.b}, {other: best.primal[other]}):
        judged = qp.certify(program, w=best.w, **given)
        assert judged.status == "optimal" and judged.objective == pytest.approx(best.objective)
    with pytest.warns(qp.AccuracyWarning):
        assert qp.certify(program, w=best.w, b=best.b + 0.1).gap > 1e-4


@pytest.mark.parametrize("name", FOUR)
@pytest.mark.parametrize("n", [40, 3000])
def test_parameters_are_read_at_each_solve(name, n):
    X, y = blobs(0, n)
    given = {key: cp.Parameter(nonneg=True) for key in ("C", "nu", "epsilon")}
    program = problem(name, X, y, **given)
    for values in ({"C": 1, "nu": 0.7, "epsilon": 0}, {"C": 1, "nu": 0.8, "epsilon": 1}):
        for key, value in values.items():
            given[key].value = value
        assert solved(program).objective == pytest.approx(
            solved(problem(name, X, y, **values)).objective
        )


def test_a_regression_table_has_a_line_for_each_row():
    X = pandas.DataFrame({"x": [0, 1, 2, 3, 4]}, index=list("abcde"))
    solution = solved(qp.svr(X, [0, 1, 5, 3, 4], 10, 0.5, weights=[1, 1, 0.01, 1, 0]))
    frame = solution.to_frame()
    assert frame["case"].tolist() == [
        "on margin",
        "in tube",
        "violator",
        "on margin",
        "zero weight",
    ]
    assert_allclose(frame["prediction"], solution.predict(X))
    assert frame.loc["c", "xi"] == pytest.approx(frame.loc["c", "residual"] - 0.5)
    assert "c (above)" in repr(solution) and "c (above)" in solution._repr_html_()


@kernels
@pytest.mark.parametrize("name", FOUR)
def test_saving(name, kernel):
    X, y = blobs(0)
    program = problem(name, X, y, kernel=kernel)
    solution = solved(program)
    program, copy = pickle.loads(pickle.dumps((program, solution)))
    assert copy.to_frame().equals(solution.to_frame()) and repr(copy) == repr(solution)
    assert_array_equal(copy.predict(X + 1), solution.predict(X + 1))
    assert solved(program).objective == solution.objective


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: qp.svr([0, 1], ["a", "b"], 1), "y must be numeric"),
        (lambda: qp.svr([0, 1], [0, np.nan], 1), "y has NaN at row 1"),
        (lambda: qp.svr([0, 1], None, 1), "y is missing"),
        (lambda: qp.svr([0, 1], [0, 1], 1, -1), "epsilon must be between"),
        (lambda: qp.nu_svr([0, 1], [0, 1], 1, 0), "nu must be positive"),
        (lambda: qp.nu_svc([0, 1], [0, 1], 0), "nu must be positive"),
        (lambda: qp.path(qp.svdd([0, 1], 0.5)), "not svdd"),
        (lambda: qp.certify(qp.svr([0, 1], [0, 1], 1), w=[1], epsilon=1), "no such variable"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(qp.InputError, match=cause):
        call()
