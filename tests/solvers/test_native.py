"""Each route through the native solver, on data large or wide enough to take it."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from conftest import IN_THE_NOTE, LABELLED, blobs, build, may_fall_short
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import qpforms as qp
from qpforms.numerics.clock import Clock
from qpforms.solvers.primal import smoothing


def documents(seed, n, d, density):
    rng = np.random.default_rng(seed)
    X = scipy.sparse.random_array((n, d), density=density, rng=rng, format="csr")
    scores = X @ rng.normal(size=d)
    return X, np.where(scores > np.median(scores), 1, -1)


def by_class(X, y):
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def rare_class(X, y):
    keep = (y < 0) | (np.arange(len(y)) < 60)
    return X[keep], y[keep]


def change(X, y, function):
    return function(X), y


TALL = blobs(0, n=40_000, d=4, separable=True)
SHAPES = {
    "tall": lambda: TALL,
    "sorted": lambda: by_class(*TALL),
    "rare": lambda: rare_class(*TALL),
    "repeated": lambda: change(*TALL, lambda X: np.round(X * 3)),
    "decimal ties": lambda: change(*TALL, lambda X: np.round(X * 3) / 10),
    "centred": lambda: change(*TALL, lambda X: X - X.mean(axis=0)),
    "shifted": lambda: change(*TALL, lambda X: X + 1e6),
    "mixed units": lambda: change(*TALL, lambda X: X * [1, 1e-6, 1e3, 1e6]),
    "many columns": lambda: blobs(8, n=900, d=260, separable=True),
    "embeddings": lambda: change(*blobs(9, n=1500, d=130, separable=True), lambda X: X / 30),
    "stiff, many columns": lambda: change(*blobs(9, n=600, d=210), lambda X: np.cumsum(X, axis=1)),
    "heavy tails": lambda: change(*TALL, lambda X: np.sinh(3 * (X - 1)) + 1),
    "wide": lambda: blobs(1, n=80, d=900),
    "wide, shifted": lambda: change(*blobs(1, n=80, d=900), lambda X: X + 1e5),
    "sparse, tall": lambda: documents(2, 4000, 60, 0.1),
    "sparse, wide": lambda: documents(3, 700, 3000, 0.005),
}


def assert_optimal_by_hand(name, X, y, solution, C, nu):
    """The KKT conditions in extended precision, sharing no code with the certificate."""
    X = (X.toarray() if scipy.sparse.issparse(X) else X).astype(np.longdouble)
    Z, a = (X * y[:, None], y) if name in LABELLED else (X, np.ones(len(X)))
    if name.startswith("paired"):
        Z, a = np.vstack([X, X]), np.repeat([1, -1], len(X))
    is_nu, w, alpha = name == "one_class_nu", solution.w, solution.alpha
    t = -solution.rho if is_nu else solution.b or 0.0
    cap = {"one_class_nu": 1 / (nu * len(X)), "hard_margin": np.inf}.get(name, C)
    r, size = (not is_nu) - Z @ w - a * t, np.abs(Z) @ np.abs(w) + abs(t) + (not is_nu)

    assert (alpha >= 0).all() and (alpha <= cap * (1 + 1e-15)).all()
    rounding = np.spacing(np.linalg.norm(w))  # an entry of w below this may be reported as 0
    assert (np.abs(alpha @ Z - w) <= 1e-10 * (alpha @ np.abs(Z)) + rounding).all()
    if solution.offset_interval:
        assert abs(alpha @ a - is_nu) <= 1e-12 * alpha.sum()
    assert (alpha[r > 1e-9 * size] >= cap * (1 - 1e-12)).all()
    assert not alpha[r < -1e-9 * size].any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", IN_THE_NOTE)
def test_every_shape_reaches_the_exact_active_set(name, shape):
    X, y = SHAPES[shape]()
    if name == "soft_margin":
        y = np.where(np.arange(len(y)) % 37 == 5, -y, y)
    solution = qp.solve(build(name, X, y))
    if solution.status == "infeasible":
        weights = solution.infeasibility
        assert name == "hard_margin" and weights.min() >= 0 and weights @ y == pytest.approx(0)
        assert_allclose((weights * y) @ X, 0, atol=1e-12)
        return
    assert solution.status == "optimal"
    assert solution.degenerate or solution.w_error <= (2e-6 * np.linalg.norm(solution.w) or 1e-12)
    assert_optimal_by_hand(name, X, y, solution, C=1.0, nu=0.3)


@pytest.mark.parametrize("C", [1e-12, 1e-4, 1e4, 1e8])
@pytest.mark.parametrize("name", ["one_class_c", "soft_margin", "paired"])
def test_extreme_costs_on_many_rows(name, C):
    X, y = rare_class(*blobs(4, n=30_000))
    solution = qp.solve(build(name, X * 1e-3, y, C=C))
    assert solution.status == "optimal" and solution.iterations < 500
    assert_optimal_by_hand(name, X * 1e-3, y, solution, C, nu=1.0)


@pytest.mark.parametrize("nu", [1e-9, 1e-3, 0.999, 1.0])
def test_extreme_nu_on_many_rows(nu):
    X, y = change(*TALL, lambda X: X + 5)
    assert_optimal_by_hand("one_class_nu", X, y, qp.solve(qp.one_class_nu(X, nu)), 1.0, nu)


def test_labels_without_signal_give_the_majority():
    rng = np.random.default_rng(5)
    solution = qp.solve(qp.soft_margin(rng.normal(size=(30_000, 3)), rng.random(30_000) < 0.1, 1))
    assert solution.status == "optimal" and not solution.w.any() and solution.b == -1


@pytest.mark.parametrize("shape", ["sparse, tall", "sparse, wide", "wide"])
def test_agrees_with_clarabel(shape):
    X, y = SHAPES[shape]()
    problem = qp.soft_margin(X, y, 0.5, weights=np.resize([1, 0.3, 2], len(y)))
    ours = qp.solve(problem)
    assert ours.objective == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-7)
    assert_allclose(ours.w, problem.var_dict["w"].value, atol=1e-4)


@may_fall_short
@pytest.mark.parametrize("kernel", [None, qp.RBF()])
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse, wide"])
def test_time_limit_leaves_a_true_bound(shape, kernel):
    X, y = (part[:2000] for part in SHAPES[shape]())
    problem = qp.soft_margin(X[:400] if kernel else X, y[:400] if kernel else y, 1, kernel=kernel)
    stopped, optimum = qp.solve(problem, time_limit=0), qp.solve(problem).objective
    assert stopped.status == "limit"
    assert stopped.dual_objective <= optimum <= stopped.objective


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse, wide"])
@pytest.mark.parametrize("name", ["one_class_nu", "soft_margin", "paired"])
def test_a_warm_start_gives_the_cold_answer(name, shape):
    X, y = SHAPES[shape]()
    parameter = cp.Parameter(value=0.5)
    problem = build(name, X, y, C=parameter, nu=parameter)
    for value in (0.5, 0.6, 1.0, 0.01):
        parameter.value = value
        warm, cold = qp.solve(problem), qp.solve(build(name, X, y, value, value))
        assert warm.status == "optimal"
        assert np.linalg.norm(warm.w - cold.w) <= warm.w_error + cold.w_error


@pytest.mark.parametrize("name", qp.PROGRAMS)
def test_empty_columns_change_nothing(name):
    X, y = SHAPES["sparse, wide"]()
    hashed = scipy.sparse.csr_array((X.data, 300 * X.indices, X.indptr), shape=(700, 900_000))
    plain, spread = (qp.solve(build(name, rows, y)) for rows in (X, hashed))
    assert spread.status == plain.status == "optimal"
    assert np.count_nonzero(spread.w) == np.count_nonzero(spread.w[::300])
    assert np.linalg.norm(spread.w[::300] - plain.w) <= spread.w_error + plain.w_error
    assert_allclose(spread.decision_function(hashed), plain.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["one_class_nu", "soft_margin", "paired"])
def test_passes_shared_among_threads(name, threads):
    X, y = blobs(3, n=250_000, d=16)
    with threadpool_limits(threads):
        assert_optimal_by_hand(name, X, y, qp.solve(build(name, X, y)), C=1.0, nu=0.3)
        X[-2, 5] = np.nan
        with pytest.raises(qp.InputError, match="NaN at row 249998, column 5"):
            build(name, X, y)


@pytest.mark.parametrize("C", [1e-12, 1e-9, 1e-6])
def test_a_tiny_cost_on_unbalanced_classes_takes_few_steps(C):
    X, y = blobs(6, n=20_000, d=6)
    y = np.where(np.arange(len(y)) % 10 == 0, y, -1)
    solution = qp.solve(qp.soft_margin(X * [1, 1, 1, 1, 30, 30], y, C))
    assert solution.status == "optimal" and solution.iterations < 200


@pytest.mark.parametrize("name", LABELLED)
@pytest.mark.parametrize(("n", "d"), [(2, 3), (30, 110)])
def test_few_rows_with_a_column_of_timestamps(name, n, d):
    X, y = change(*blobs(7, n, d), lambda X: np.round(2 * X) * 1e7)
    shifted = qp.solve(build(name, X + 1.7e15 * np.eye(1, d), y, C=1e3))
    plain = qp.solve(build(name, X, y, C=1e3))
    assert shifted.status == "optimal"
    assert np.linalg.norm(shifted.w - plain.w) <= shifted.w_error + plain.w_error


@pytest.mark.parametrize("nu", [0, 1e-9, 0.2, 1])
def test_rows_that_are_all_zero(nu):
    solution = qp.solve(qp.one_class_nu(np.zeros((3, 2)), nu))
    assert (solution.status, solution.objective, solution.degenerate) == ("optimal", 0, True)


def test_sleeping_rows_are_held_on_their_own_side():
    X, y = blobs(0, n=130_000, d=50)
    located = smoothing.locate(qp.soft_margin(X, y, 1).statement.task().form, 200, Clock())
    r = 1 - y * (X @ located.x[:-1] + located.x[-1])
    far = np.setdiff1d(np.arange(len(y)), located.near)
    assert len(far) > 100_000 and (located.gamma[far] == (r[far] > 0)).all()


def test_one_document_with_both_labels_is_infeasible():
    X, y = documents(6, 9000, 9000, 0.002)
    solution = qp.solve(qp.hard_margin(X[[*range(9000), 7]], np.append(y, -y[7])))
    assert solution.status == "infeasible"
    assert solution.infeasibility[[7, 9000]].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("name", ["soft_margin", "paired"])
def test_ill_conditioned_sparse_data_is_still_certified(name):
    X, y = documents(7, 300, 600, 0.005)
    X = scipy.sparse.csr_array(X * 10.0 ** np.resize(np.arange(-6, 7), 600))
    solution = qp.solve(build(name, X, y))
    assert solution.status == "optimal"
    assert_optimal_by_hand(name, X, y, solution, 1.0, 1.0)


@may_fall_short
def test_an_offset_too_large_for_floats_still_leaves_no_slack():
    X, y = change(*blobs(7, 30, 110), lambda X: np.round(2 * X) * 1e7)
    shifted = qp.solve(qp.soft_margin(X + 2.0**57 * np.eye(1, 110), y, 1e3))
    assert shifted.objective == pytest.approx(
        qp.solve(qp.soft_margin(X, y, 1e3)).objective, 1e-4, 0
    )
