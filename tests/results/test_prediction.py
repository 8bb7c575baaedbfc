"""`predict` takes short cuts, which must never change a sign."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import blobs
from numpy.testing import assert_array_equal

import qpforms as qp
from qpforms.data.kernels.float32 import rbf_sums


@pytest.mark.parametrize("seed", range(40))
def test_rough_sums_are_within_their_bound(seed):
    rng = np.random.default_rng(seed)
    d, m, scale = rng.choice([1, 3, 40]), rng.choice([1, 30, 600]), 10.0 ** rng.integers(-20, 20)
    rows = rng.standard_t(rng.choice([1, 30]), (m + 530, d)) + rng.choice([0, 1e9])
    points, X = rows[:m] * scale, np.vstack([rows[m:], rows[:20]]) * scale
    gamma = 10.0 ** rng.choice([-8, -2, 0, 0, 2, 8, 35]) / (d * scale**2)
    w = rng.normal(size=m) * 10.0 ** rng.uniform(-3, 3, m) * 10.0 ** rng.integers(-60, 60)
    truth = np.array([np.exp(-gamma * ((x - points) ** 2).sum(axis=1)) @ w for x in X])
    sums, error = rbf_sums(gamma, points, w, X)
    assert (np.abs(sums - truth) <= error).all()


def test_the_bound_is_tight_on_ordinary_data():
    X, w = blobs(0, n=1000)
    assert rbf_sums(0.3, X, w * 1.0, X)[1].max() < 1e-5 * len(w)


@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5), qp.Polynomial(2, 1, 1)])
@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.asfortranarray, np.float32, pd.DataFrame, scipy.sparse.csr_matrix],
)
def test_predictions_are_the_signs_of_the_scores_even_at_the_boundary(kernel, convert):
    X, y = blobs(1, n=60)
    solution = qp.solve(qp.soft_margin(X, y, C=10, kernel=kernel))
    low, high = X[solution.scores.argmin()], X[solution.scores.argmax()]
    closing_in = []
    for _ in range(60):
        closing_in.append(middle := (low + high) / 2)
        low, high = (middle, high) if solution.decision_function([middle]) < 0 else (low, middle)
    new = convert(np.vstack([X, closing_in, 1e6 * X]))
    assert_array_equal(solution.predict(new), np.where(solution.decision_function(new) < 0, -1, 1))


@pytest.mark.parametrize(("entry", "words"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "1e")])
def test_a_bad_entry_is_named(entry, words):
    X, y = blobs(1, n=200)
    solution = qp.solve(qp.soft_margin(X, y, C=1))
    X[150, 2] = entry
    with pytest.raises(qp.InputError, match=f"{words}.* at row 150, column 2"):
        solution.predict(X)
