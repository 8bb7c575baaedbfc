"""A named kernel is also the function k(A, B)."""

import numpy as np
import pandas
import pytest
import scipy.sparse
from conftest import blobs
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import qpforms as qp

A, B = blobs(0, n=7)[0], blobs(1, n=4)[0]


@pytest.mark.parametrize("second", [np.asarray, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("first", [np.ndarray.tolist, pandas.DataFrame, scipy.sparse.csr_array])
def test_the_values_are_scikit_learns(first, second):
    assert_allclose(qp.RBF(0.3)(first(A), second(B)), rbf_kernel(A, B, gamma=0.3))
    expected = polynomial_kernel(A, B, degree=2, gamma=0.3, coef0=1)
    assert_allclose(qp.Polynomial(2, 0.3, 1)(first(A), second(B)), expected)


def test_rows_far_from_the_origin_keep_their_distances():
    assert_allclose(qp.RBF(1)([1e9, 1e9 + 1], [1e9]), [[1], [np.exp(-1)]])


def test_other_widths_are_refused():
    with pytest.raises(qp.InputError, match="3 columns, but B has 2"):
        qp.RBF()(A, B[:, :2])
