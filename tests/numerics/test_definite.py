"""Bounds on eigenvalues and singular values are true, and are 0 for a singular matrix."""

import numpy as np
import pytest
import scipy.sparse

from qpforms.numerics import definite


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("least", [0.3, 1e-3, 1e-5, 0.0])
def test_least_singular_value(container, n, least):
    rng = np.random.default_rng(n)
    U, V = (np.linalg.qr(rng.normal(size=(size, n)))[0] for size in (2 * n, n))
    bound = definite.least_singular_value(container(U * np.append(np.ones(n - 1), least) @ V))
    assert least / 100 <= bound <= least


@pytest.mark.parametrize("bounded", [0, 590, 599, 600])
@pytest.mark.parametrize("chained", [False, True])
def test_a_long_row_beside_bounds_and_chains(bounded, chained):
    n = 600
    rows = [np.ones((1, n)), np.eye(n)[:bounded], np.zeros((n, n))]
    if chained:
        rows.append(np.diff(np.eye(n), axis=0))
    A = np.vstack(rows) / 2
    least = np.linalg.svd(A, compute_uv=False).min()
    bound = definite.least_singular_value(scipy.sparse.csr_array(A))
    if chained or bounded >= n - 1:
        assert least / 1e4 <= bound <= least
    else:
        assert bound == 0
