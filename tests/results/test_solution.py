"""A Solution as a value: immutable, picklable, printable, and a classifier."""

import pickle

import numpy as np
import pytest
from conftest import IN_THE_NOTE, blobs, build, every_program
from numpy.testing import assert_allclose, assert_array_equal

import qpforms as qp

X, y = blobs(4, separable=True)


@every_program
def test_is_an_immutable_value(name):
    problem = build(name, X, y)
    original = qp.solve(problem)
    stored = pickle.dumps(original)
    assert b"cvxpy" not in stored
    for variable in problem.variables():
        variable.value[...] = 0
    for solution in (original, pickle.loads(stored)):
        assert solution.w.all() and repr(solution) == repr(original)
        assert_array_equal(solution.predict(X), original.predict(X))
        with pytest.raises(AttributeError):
            solution.objective = 0
        with pytest.raises(TypeError):
            solution.primal["w"] = 0
        for array in (solution.w, solution.alpha, solution.support):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


@every_program
def test_absent_quantities_are_none(name):
    problem = build(name, X, y)
    solution = qp.solve(problem)
    for key in ("b", "rho", "xi"):
        assert (getattr(solution, key) is None) == (key not in problem.var_dict)
    assert (solution.beta is None) == (name == "hard_margin")
    assert (solution.offset_interval is None) == (solution.b is solution.rho is None)
    assert solution.infeasibility is None and not solution.degenerate
    assert solution.iterations > 0 and solution.seconds > 0


@every_program
def test_prints_as_a_short_table(name):
    printed = str(qp.solve(build(name, *blobs(4, n=300, d=30, separable=True))))
    assert all(word in printed for word in (name, "optimal", "w_error", "stationarity"))
    assert len(printed) < 1000


@pytest.mark.parametrize("name", IN_THE_NOTE)
def test_decision_function_is_the_programs_own(name):
    solution = qp.solve(build(name, X, y))
    offset = -1 if name == "one_class_c" else (solution.b or 0) - (solution.rho or 0)
    assert_allclose(solution.decision_function(X - 0.5), (X - 0.5) @ solution.w + offset)
    assert_array_equal(solution.predict(X - 0.5), np.sign((X - 0.5) @ solution.w + offset))


def test_rows_on_the_boundary_score_zero_and_predict_plus_one():
    solution = qp.solve(qp.one_class_nu(X + 3, 0.33))
    boundary = (X + 3)[solution.on_margin]
    assert set(solution.decision_function(boundary)) == {0}
    assert set(solution.predict(boundary)) == {1}


@pytest.mark.parametrize("name", ["one_class_nu", "one_class_c", "paired", "paired_no_offset"])
def test_standardised_data_are_degenerate(name):
    solution = qp.solve(build(name, (X - X.mean(axis=0)) / X.std(axis=0), y))
    assert solution.status == "optimal" and solution.degenerate
    with pytest.raises(qp.QPFormsError, match=r"w = 0.*standardising"):
        solution.predict(X)


def test_to_frame():
    problem = qp.one_class_c([1, 4, 8, 3], C=0.1, weights=[1, 1, 1, 0])
    frame = qp.solve(problem).to_frame()
    assert frame["case"].tolist() == ["violator", "on margin", "outside", "zero weight"]
    expected = [[-0.75, 0.75, 0.1, 0], [0, 0, 0.0375, 0.0625], [1, 0, 0, 0.1], [-0.25, 0, 0, 0]]
    assert_allclose(frame[["score", "xi", "alpha", "beta"]], expected, atol=1e-14)
