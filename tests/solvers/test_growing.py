"""The growing block, against the decomposition that it stands in for."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from conftest import blobs
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

import qpforms as qp
from qpforms import engine
from qpforms.estimators import SVC
from qpforms.solvers.dual import growing

X, Y = blobs(0, n=150, d=6)
RBF = qp.RBF(0.2)


def both_ways(problem):
    settings = engine.Settings()
    hinted = replace(settings, expects_few_support=True)
    return (engine.solve(problem.statement.task(), each) for each in (hinted, settings))


def assert_same_optimum(found, expected):
    assert found.status == expected.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=1e-10)
    assert_allclose(found.scores, expected.scores, atol=1e-7)


@pytest.mark.parametrize("C", [1e-9, 0.1, 3])
@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        (X, None),
        (X + 1e6, np.resize([0.1, 1, 7], 150)),
        (np.resize(X[:25], X.shape), None),
        (scipy.sparse.csr_array(X * (X > 1)), None),
    ],
    ids=["plain", "shifted and weighted", "copies with both labels", "sparse"],
)
def test_it_finds_the_optimum(rows, weights, C):
    found, expected = both_ways(qp.soft_margin(rows, Y, C, weights=weights, kernel=RBF))
    assert found.route == ("growing block",)
    assert_same_optimum(found, expected)


@pytest.mark.parametrize("limit", ["MOST_MEMBERS", "STEPS_PER_MEMBER", "MOST_ROUNDS", "NOISE"])
def test_an_unfinished_block_is_handed_on(limit, monkeypatch):
    monkeypatch.setattr(growing, limit, {"MOST_MEMBERS": 20, "NOISE": 1e-3}.get(limit, 1))
    found, expected = both_ways(qp.soft_margin(X, Y, 1, kernel=RBF))
    assert found.route == ("growing block", "SMO")
    assert_same_optimum(found, expected)


@pytest.mark.parametrize(
    "problem",
    [
        qp.soft_margin(X, Y, 1),
        qp.soft_margin(X, Y, 1, weights=np.arange(150), kernel=RBF),
        qp.hard_margin(X, Y, kernel=RBF),
        qp.nu_svc(X, Y, 0.5, kernel=RBF),
        qp.paired(X, 1, kernel=RBF),
        qp.svr(X, Y, 1, kernel=RBF),
    ],
)
def test_other_programs_keep_their_route(problem):
    found, expected = both_ways(problem)
    assert found.route == expected.route


def test_pairs_of_classes_give_it_up_if_it_keeps_failing(monkeypatch):
    def routes():
        model = SVC().fit(*make_blobs(200, 6, centers=4, cluster_std=5, random_state=0))
        return [", ".join(solution.route) for solution in model.solutions_.values()]

    assert routes() == 6 * ["growing block"]
    monkeypatch.setattr(growing, "MOST_MEMBERS", 5)
    assert routes() == 2 * ["growing block, SMO"] + 4 * ["SMO"]


@pytest.mark.parametrize("cache_size", [1e-6, 100])
def test_rows_of_many_columns_pass_through_a_cache_of_any_size(cache_size):
    rows, y = make_blobs(120, 80, centers=3, cluster_std=20, random_state=0)
    found = SVC(cache_size=cache_size).fit(rows, y).solutions_[0, 1]
    expected = qp.solve(qp.soft_margin(rows[y < 2], y[y < 2], 1, kernel=found.kernel))
    assert found.route == ("growing block",)
    assert found.objective == pytest.approx(expected.objective, rel=1e-10)
