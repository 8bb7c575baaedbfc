"""Kernel programs that are large or degenerate enough to need every part of the search.

Each is judged by a duality gap that the test computes from its own Gram matrix.
"""

import tracemalloc
from itertools import count

import numpy as np
import pytest
from conftest import blobs, may_fall_short
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import qpforms as qp
from qpforms.data.kernels import embedding, matrix, rough
from qpforms.data.kernels.tiles import Tiles
from qpforms.data.kernels.values import TiledRBFValues
from qpforms.estimators import OneClassSVM, SoftMarginSVM
from qpforms.numerics.clock import Clock
from qpforms.solvers.dual import face, state


def gaussian(X, gamma):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def assert_optimal(solution, K, y, C, weights=1.0):
    assert solution.status == "optimal"
    alpha = solution.alpha
    assert (
        alpha.min() >= 0 and (alpha <= C * weights).all() and abs(alpha @ y) < 1e-12 * alpha.sum()
    )
    scores = K @ (alpha * y)
    square = scores @ (alpha * y)
    primal = square / 2 + C * (weights * np.maximum(1 - y * (scores + solution.b), 0)).sum()
    assert alpha.sum() - square / 2 == pytest.approx(primal, rel=1e-8)
    assert_allclose(solution.scores, scores + solution.b, atol=1e-9)


@pytest.fixture
def rows_of_values(monkeypatch):
    """Counts the kernel rows that are summed in each precision."""
    counts = {np.float32: 0, np.float64: 0}
    sums = Tiles.sums

    def counted(self, sources, coef):
        counts[sources.dtype.type] += len(sources)
        return sums(self, sources, coef)

    monkeypatch.setattr(Tiles, "sums", counted)
    return counts


def test_float64_passes_over_the_support_about_once(rows_of_values):
    X, y = blobs(0, n=2500, d=4)
    solution = qp.solve(qp.soft_margin(X, y, 10.0, kernel=qp.RBF(0.25)))
    assert_optimal(solution, gaussian(X, 0.25), y, 10.0)
    assert rows_of_values[np.float64] < 1.5 * len(solution.support) < rows_of_values[np.float32]


@pytest.mark.parametrize(
    ("apart", "unit", "C"),
    [(3e3, 1, 1.0), (1e9, 1, 1.0), (0, 1e-30, 1.0), (0, 1e30, 1e-50), (0, 1, 3e3)],
    ids=["blurred", "unresolved", "tiny", "huge", "large C"],
)
def test_data_that_float32_cannot_resolve(monkeypatch, apart, unit, C):
    monkeypatch.setattr(rough, "FEWEST_POINTS", 0)
    X, y = blobs(1, n=600, d=2)
    X[::2] += apart
    X, gamma = X * unit, 1 / unit**2
    solution = qp.solve(qp.soft_margin(X, y, C, kernel=qp.RBF(gamma)))
    assert_optimal(solution, gaussian(X, gamma), y, C)


def test_a_wrong_search_costs_only_time(monkeypatch):
    monkeypatch.setattr(rough, "FEWEST_POINTS", 0)
    scores = rough.RoughScores.scores
    error = np.random.default_rng(0).normal(size=500)
    monkeypatch.setattr(rough.RoughScores, "scores", lambda *given: scores(*given) + error)
    X, y = blobs(2, n=500)
    assert_optimal(qp.solve(qp.soft_margin(X, y, 1.0, kernel=qp.RBF(1))), gaussian(X, 1), y, 1.0)


def test_one_column_under_a_narrow_kernel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1))
    y = np.sign(np.sin(3 * X[:, 0]) + 0.5 * rng.normal(size=1500))
    solution = qp.solve(qp.soft_margin(X, y, 1.0, kernel=qp.RBF(300)))
    assert_optimal(solution, gaussian(X, 300), y, 1.0)


def test_categories_put_every_row_on_the_margin():
    levels = np.eye(4)[np.indices([4] * 5).reshape(5, -1).T].reshape(4**5, -1)
    solution = qp.solve(qp.one_class_nu(np.vstack([levels, levels[::2]]), 0.1, kernel=qp.RBF(0.3)))
    # By symmetry each distinct row has the same multiplier, and the kernel's mean is a product.
    assert solution.status == "optimal" and len(solution.support) == 4**5
    assert solution.rho == pytest.approx(((1 + 3 * np.exp(-0.6)) / 4) ** 5, rel=1e-12)


def test_repeated_rows_with_both_labels_and_any_weights():
    rng = np.random.default_rng(3)
    X = rng.integers(0, 5, (900, 3)).astype(float)
    y = np.sign(X[:, 0] - 1.9 + rng.normal(size=900))
    weights = rng.choice([0, 0.1, 1, 7.3], 900)
    solution = qp.solve(qp.soft_margin(X, y, 0.7, weights=weights, kernel=qp.RBF(0.5)))
    assert_optimal(solution, gaussian(X, 0.5), y, 0.7, weights)


def test_a_regression_merges_only_rows_with_the_same_target():
    rng = np.random.default_rng(4)
    X = rng.integers(0, 4, (120, 2)).astype(float)
    y = X[:, 0] + rng.integers(0, 2, 120)
    problem = qp.nu_svr(X, y, 2.0, 0.4, kernel=qp.RBF(0.5))
    assert qp.solve(problem).objective == pytest.approx(qp.solve(problem, "clarabel").objective)


def test_more_free_multipliers_than_a_block_holds(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ALLOWANCE", 500**2 * state.BYTES_PER_ENTRY)
    X, y = blobs(5, n=1200, d=12)
    solution = SoftMarginSVM(C=10, kernel="rbf", gamma=0.3, cache_size=0.01).fit(X, y).solution_
    assert len(solution.on_margin) > 600
    assert_optimal(solution, gaussian(X, 0.3), y, 10.0)


@pytest.mark.parametrize("d", [12, 80])
def test_memory_stays_within_the_cache_and_the_allowance(monkeypatch, d):
    monkeypatch.setattr(matrix, "BLOCK_ALLOWANCE", 8 * 2**20)
    X, y = blobs(6, n=2000, d=d)
    model = SoftMarginSVM(C=10, kernel="rbf", gamma=8 / d, cache_size=2)
    model.fit(X[:700], y[:700])  # loads the compiled loops
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.support_) > 1500  # whose Gram matrix alone has 17 MiB
    assert peak < 10 * 2**20 + 3 * X.nbytes + 500 * len(X)


@may_fall_short
def test_a_start_that_there_is_no_time_for_is_cut_short(monkeypatch, rows_of_values):
    X, _ = blobs(7, n=3000)
    best = OneClassSVM(kernel="rbf").fit(X).solution_
    monkeypatch.setattr(state, "BATCH_VALUES", 0)
    rows_of_values[np.float64] = 0
    cut = OneClassSVM(kernel="rbf", time_limit=0).fit(X).solution_
    assert cut.status == "limit" and rows_of_values[np.float64] <= 2 * state.LEAST_BATCH
    assert cut.dual_objective <= best.objective <= cut.objective


@may_fall_short
def test_the_bounds_hold_wherever_time_runs_out(monkeypatch):
    monkeypatch.setattr(rough, "FEWEST_POINTS", 0)
    monkeypatch.setattr(state, "BATCH_VALUES", 0)
    monkeypatch.setattr(face, "JOINING_ROWS", 10)
    X, y = blobs(8, n=900)
    problem = qp.nu_svc(np.round(X, 1), y, 0.8, kernel=qp.RBF(2))
    best = qp.solve(problem).objective
    for limit in range(0, 150, 7):
        readings = count()
        monkeypatch.setattr(Clock, "seconds", property(lambda _, r=readings: float(next(r))))
        found = qp.solve(qp.nu_svc(np.round(X, 1), y, 0.8, kernel=qp.RBF(2)), time_limit=limit)
        assert found.status in ("limit", "optimal")
        assert found.dual_objective - 1e-15 <= best <= found.objective + 1e-15


def test_a_path_keeps_its_kernel_rows(monkeypatch):
    X, y = blobs(9, n=100)
    path = qp.path(qp.soft_margin(X, y, 1.0, kernel=qp.RBF(1)), low=0.1, high=10)
    monkeypatch.delattr(TiledRBFValues, "times")
    for C, solution in zip([0.2, 5.0], path.solutions([0.2, 5.0]), strict=True):
        assert_optimal(solution, gaussian(X, 1), y, C)


def test_the_factor_follows_the_face(monkeypatch):
    monkeypatch.setattr(face, "JOINING_ROWS", 16)
    rng = np.random.default_rng(0)
    K = gaussian(rng.normal(size=(200, 6)), 0.5)
    follower = face.Face(200)
    is_free = rng.random(200) < 0.3
    for changes in [0, 3, 1, 5, 40, 2, 2]:
        is_free[rng.choice(200, changes)] ^= True
        rows = rng.permutation(np.flatnonzero(is_free | (rng.random(200) < 0.5)))
        Q = K[np.ix_(rows, rows)]
        members = follower.follow(Q, rows, np.flatnonzero(is_free[rows]), Clock())
        assert sorted(rows[members]) == np.flatnonzero(is_free).tolist()
        R = np.triu(follower.R[: len(members), : len(members)])
        assert_allclose(R.T @ R, Q[np.ix_(members, members)], atol=1e-13)


def raw_table(n, d):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n, d))
    return Z * rng.lognormal(1, 1, d) + 20, np.sign(Z.sum(axis=1) + 2 * rng.normal(size=n))


def test_a_cubic_kernel_on_raw_columns_needs_no_monomials(monkeypatch):
    monkeypatch.delattr(embedding, "FeatureRows")
    X, y = raw_table(300, 45)
    solution = qp.solve(qp.soft_margin(X, y, 1.0, kernel=qp.Polynomial(3, 1 / 45)))
    assert solution.status == "optimal" and (solution.predict(X) == y).all()


def test_monomials_certify_what_the_gram_matrix_cannot(monkeypatch):
    X, y = raw_table(400, 10)
    X += 1e3
    written_out = qp.solve(qp.soft_margin(X, y, 1.0, kernel=qp.Polynomial(3)))
    monkeypatch.setattr(embedding, "FEW_ENTRIES", 0)
    problem = qp.soft_margin(X, y, 1.0, kernel=qp.Polynomial(3))
    solution = qp.solve(problem)
    assert not problem.statement.data.rows.explicit and solution.classifier.phi is not None
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(written_out.objective, rel=1e-8)
