"""Bad input raises InputError, and the message names the cause."""

import cvxpy as cp
import numpy as np
import pandas
import polars
import pytest
import scipy.sparse
from conftest import LABELLED, build

import qpforms as qp

X, y = np.array([[0.0, 1], [1, 1], [3, 2], [4, 0]]), [0, 0, 1, 1]
WITH_NAN = np.where(X == 3, np.nan, X)

BAD_DATA = [
    ({"X": WITH_NAN}, "X has NaN at row 2, column 0"),
    ({"X": np.where(X == 2, -np.inf, X)}, "X has infinity at row 2, column 1"),
    ({"X": scipy.sparse.csc_array(WITH_NAN)}, "X has NaN at row 2, column 0"),
    ({"X": pandas.DataFrame(WITH_NAN, columns=["a", "b"])}, "NaN at row 2, column 'a'"),
    ({"X": pandas.DataFrame({"a": [1, 2, None, 4]}, dtype="Int64")}, "row 2, column 'a'"),
    ({"X": polars.DataFrame({"a": [1, 2, None, 4]})}, "row 2, column 'a'"),
    ({"X": np.ma.masked_equal(X, 3)}, "row 2, column 0"),
    ({"X": pandas.DataFrame({"a": y, "town": list("wxyz")})}, "column 'town'"),
    ({"X": [[1, 2], [3, "4"], [5, 6], [7, 8]]}, "text '4' at row 1, column 1"),
    ({"X": []}, "X is empty"),
    ({"X": np.empty((4, 0))}, "X is empty"),
    ({"X": None}, "X must be numeric"),
    ({"X": [[1, 2], [3]]}, "X is ragged"),
    ({"X": X[None]}, "X must be a table"),
    ({"X": X * 1j}, "X must hold real numbers"),
    ({"X": X * 1e200}, "X has 4e.200 at row 3"),
    ({"X": X * 1e-200}, "X is too small"),
    ({"weights": [1, -1, 1, 1]}, "weights has the negative value -1.0 at row 1"),
    ({"weights": [1, 1, np.nan, 1]}, "weights has NaN at row 2"),
    ({"weights": [0, 0, 0, 0]}, "weights are all zero"),
    ({"weights": [1, 1]}, "weights has length 2"),
]


@pytest.mark.parametrize(("bad", "message"), BAD_DATA)
def test_bad_data(bad, message):
    given = {"X": X} | bad
    for name in qp.PROGRAMS:
        with pytest.raises(qp.InputError, match=message):
            build(name, y=y, **given)
    for call in (qp.check_propositions, qp.check_separable, qp.nu_threshold):
        with pytest.raises(qp.InputError, match=message):
            call(**given)


@pytest.mark.parametrize("name", LABELLED)
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"y": [1, 1, 1, 1]}, "y has one class"),
        ({"y": [0, 1, 2, 1]}, "y has 3 classes"),
        ({"y": [0, 1, 1]}, "y has length 3"),
        ({"y": [0, np.nan, 1, 1]}, "y has .*NaN.* row 1"),
        ({"y": ["a", "b", None, "a"]}, "y has .*missing.* row 2"),
        ({"y": ["a", "a", 1, 1]}, "y .* cannot be put in order"),
        ({"y": [[0, 1], [0, 1]]}, "y must be one-dimensional"),
        ({"y": None}, "y is missing"),
        ({"weights": [0, 0, 1, 1]}, "weights .* one class"),
    ],
)
def test_bad_labels(name, bad, message):
    with pytest.raises(qp.InputError, match=message):
        build(name, X, **{"y": y} | bad)


NOT_NUMBERS = [np.nan, np.inf, None, "1", [1, 1], True, cp.Parameter(2), cp.Variable()]


@pytest.mark.parametrize("C", [0, -1, 1e-300, 10**400, *NOT_NUMBERS], ids=lambda C: f"{C!s:.8}")
def test_bad_c(C):
    for call in (qp.one_class_c, qp.paired, qp.check_proposition_2, qp.check_proposition_3):
        with pytest.raises(qp.InputError, match=r"^C (must|has .* too large)"):
            call(X, C)


@pytest.mark.parametrize("nu", [-0.1, 1.0001, *NOT_NUMBERS])
def test_bad_nu(nu):
    for call in (qp.one_class_nu, qp.check_proposition_1):
        with pytest.raises(qp.InputError, match=r"^nu must"):
            call(X, nu)


@pytest.mark.parametrize(("value", "message"), [(None, "no value"), (0, "positive"), (2, "and 1")])
def test_bad_parameter_value(value, message):
    nu = cp.Parameter(nonneg=True)
    problem = qp.one_class_nu(X, nu)
    nu.value = value
    for call in (qp.solve, type(problem).solve):
        with pytest.raises(qp.InputError, match=f"nu .*{message}"):
            call(problem)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: qp.build("svm", X), "Unknown program 'svm'.*soft_margin"),
        (lambda p: qp.build("paired", X, nu=0.5), "paired.*C"),
        (lambda p: qp.solve(p, "simplex"), "Unknown solver 'simplex'.*clarabel"),
        (lambda p: qp.check_propositions(X, solver="simplex"), "Unknown solver"),
        (lambda p: qp.check_proposition_3(X, 1, paired_C=0), "paired_C must"),
        (lambda p: qp.solve(p, None), "solver must"),
        (lambda p: qp.solve(p, tol=0), "tol must"),
        (lambda p: qp.solve(p, time_limit=-1), "time_limit must"),
        (lambda p: qp.solve(p, solver_options={"speed": 1}), "solver_options"),
        (lambda p: qp.solve(p, "clarabel", solver_options={"speed": 1}), "solver_options"),
        (lambda p: qp.solve(p, "osqp", solver_options={"speed": 1}), "solver_options"),
        (lambda p: qp.solve(X), "problem must"),
        (lambda p: qp.inspect(p), "not been solved"),
        (lambda p: qp.dual(p.objective), "cvxpy Problem"),
        (lambda p: qp.certify(qp.dual(p), w=[1, 1]), "factory"),
        (lambda p: qp.certify(p), "w or alpha"),
        (lambda p: qp.certify(p, w=[1]), "w has length 1"),
        (lambda p: qp.certify(p, w=[1, np.nan]), "w has NaN"),
        (lambda p: qp.certify(p, w=[1, 1], rho=1), "rho"),
        (lambda p: qp.certify(p, alpha=[1, 1]), "alpha has length 2"),
        (lambda p: qp.solve(p).predict([[1, 2, 3]]), "X has 3 columns"),
        (lambda p: qp.solve(p).predict(WITH_NAN), "X has NaN"),
    ],
)
def test_bad_call(call, message):
    with pytest.raises(qp.InputError, match=message):
        call(qp.soft_margin(X, y, 1.0))


def test_exceptions_share_a_root():
    assert issubclass(qp.InputError, ValueError)
    for error in (qp.InputError, qp.NotSeparable, qp.NoClassifier):
        assert issubclass(error, qp.QPFormsError)
