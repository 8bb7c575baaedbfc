"""Just past each size limit in the docs, a call refuses and names the limit."""

import dask.array as da
import pytest
import scipy.sparse
from conftest import blobs

import qpforms as qp
from qpforms.estimators import OneClassSVM

CUBIC = qp.Polynomial(3, 0.1, 1)


def rows(n, d=2):
    return blobs(0, n, d)[0]


def diagonal(n, d):
    return scipy.sparse.eye_array(n, d, format="csr")


def unaffordable(A, B):
    pytest.fail("the Gram matrix was formed before the refusal")


REFUSALS = {
    "kernel Problem": (lambda: qp.paired(rows(10_001), 1, kernel=qp.RBF()).objective, "10,000"),
    "named solver's check": (
        lambda: qp.check_propositions(rows(10_001), kernel=qp.RBF(), solver="clarabel"),
        "10,000",
    ),
    "named solver's callable": (
        lambda: qp.check_propositions(rows(10_001), kernel=unaffordable, solver="clarabel"),
        "10,000",
    ),
    "callable estimator": (lambda: OneClassSVM(kernel=unaffordable).fit(rows(20_001)), "20,000"),
    "sparse Gram matrix": (
        lambda: OneClassSVM(kernel="precomputed").fit(diagonal(10**6, 10**6)),
        "20,000",
    ),
    "columns": (lambda: qp.paired(diagonal(2, 10**12), 1), "columns"),
    "record": (
        lambda: qp.solve(qp.one_class_c(rows(2001), 1), "smo", solver_options={"record": True}),
        "2,000",
    ),
    "exact entries": (lambda: qp.check_propositions(diagonal(1001, 1000), exact=True), "1,000,000"),
    "exact kernel": (lambda: qp.check_propositions(rows(2001), kernel=CUBIC, exact=True), "2,000"),
    "exact callable": (
        lambda: qp.check_propositions(rows(9), kernel=unaffordable, exact=True),
        "Polynomial",
    ),
    "exact bits": (lambda: qp.check_propositions([1, 1e-300], kernel=CUBIC, exact=True), "4,000"),
    "path": (lambda: qp.path(qp.one_class_c(rows(100_001), 1)), "100,000"),
    "wide path": (lambda: qp.path(qp.one_class_c(diagonal(10_001, 10_001), 1)), "10,000"),
    "explorer": (lambda: qp.explore(rows(2001)), "2,000"),
    "Dask": (lambda: qp.check_propositions(da.ones((10**6, 2001))), "2,000"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(name):
    call, limit = REFUSALS[name]
    with pytest.raises(qp.InputError, match=limit):
        call()
