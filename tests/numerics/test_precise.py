"""The sums that every proof rests on, against fractions."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from qpforms.data.rows import SCORE_ACCURACY, MatrixRows
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS
from qpforms.numerics.halfspaces import ONE_GROUP, Halfspaces

exact = np.vectorize(Fraction, otypes=[object])
stores = pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])


@stores
@pytest.mark.parametrize("d", [1, 3, 40, 700])
@pytest.mark.parametrize("seed", range(4))
def test_shortfalls_that_cancel_are_within_their_stated_error(seed, d, store):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-8, 9, d)
    X = (
        rng.normal(size=d) + 10.0 ** -rng.integers(0, 17, (12, 1)) * rng.normal(size=(12, d))
    ) * unit
    w = rng.normal(size=d) / unit * 1e9
    x = precise.add(np.append(w, 1 - X[0] @ w), EPS / 4 * rng.normal(size=d + 1) * np.append(w, 0))
    sign, r = np.resize([1.0, -1.0], 12), np.empty(12)
    error = MatrixRows(store(X)).shortfalls(x, Halfspaces(np.ones(1), sign, sign, ONE_GROUP), r)

    point = exact(x).sum(axis=0)
    truth = 1 - exact(sign) * (exact(X) @ point[:-1] + point[-1])
    assert (abs(exact(r) - truth) <= error + SCORE_ACCURACY * abs(r)).all()
    assert error <= 1e-30 * (np.abs(X).max(axis=0) @ np.abs(w))


@stores
@pytest.mark.parametrize("n", [5, 6001])
def test_weighted_sums_that_cancel(n, store):
    rng = np.random.default_rng(n)
    X, coef = rng.normal([1.7e9, 0], size=(n, 2)), rng.normal(size=n)
    coef -= coef.mean()
    for pair, terms in [
        (precise.weighted_sum(store(X), coef, np.arange(n)), exact(coef)[:, None] * exact(X)),
        (precise.total(coef), exact(coef)),
    ]:
        truth = terms.sum(axis=0)
        bound = EPS**2 * abs(truth) + precise.error_factor(n) * abs(terms).sum(axis=0)
        assert np.all(abs(exact(pair).sum(axis=0) - truth) <= bound)
