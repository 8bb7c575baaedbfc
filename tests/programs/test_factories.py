"""The factories, `build`, `pair`, Parameters and the kinds of input."""

import pickle

import cvxpy as cp
import numpy as np
import pandas
import polars
import pytest
import scipy.sparse
from conftest import IN_THE_NOTE, blobs, build, every_program
from numpy.testing import assert_allclose, assert_array_equal

import qpforms as qp

X, y = blobs(2, n=12, separable=True)
BOTH_MARGINS = ["margin_plus", "margin_minus", "slack"]


@pytest.mark.parametrize(
    ("name", "number", "variables", "labels"),
    [
        ("one_class_nu", "(1)", {"w": 3, "rho": 1, "xi": 12}, ["margin", "slack"]),
        ("one_class_c", "(2)", {"w": 3, "xi": 12}, ["margin", "slack"]),
        ("soft_margin", "(3)", {"w": 3, "b": 1, "xi": 12}, ["margin", "slack"]),
        ("hard_margin", "31.4", {"w": 3, "b": 1}, ["margin"]),
        ("paired", "(4)", {"w": 3, "b": 1, "xi": 24}, BOTH_MARGINS),
        ("paired_no_offset", "(7)", {"w": 3, "xi": 24}, BOTH_MARGINS),
    ],
)
def test_names(name, number, variables, labels):
    problem = build(name, X, y)
    assert isinstance(problem, cp.Problem) and problem.is_qp()
    assert qp.PROGRAMS[name] is getattr(qp, name)
    assert {key: variable.size for key, variable in problem.var_dict.items()} == variables
    assert [constraint.label for constraint in problem.constraints] == labels
    keywords = {"one_class_nu": {"nu": 0.3}, "hard_margin": {"y": y}}.get(name, {"C": 1.0})
    keywords |= {"y": y} if name == "soft_margin" else {}
    assert qp.build(number, X, **keywords).solve() == problem.solve()


def test_nu_zero_has_no_slack():
    problem = qp.one_class_nu([[2, 0], [0, 1], [2, 2]], 0)
    assert set(problem.var_dict) == {"w", "rho"} and len(problem.constraints) == 1
    solution = qp.solve(problem)
    assert_allclose([*solution.w, solution.rho], [0.4, 0.8, 0.8])
    assert solution.xi is solution.beta is None


def test_zero_weight_rows_are_absent():
    problem = qp.paired(X, 1.0, weights=[0, 1, 2] * 4)
    assert problem.var_dict["xi"].size == 16
    assert len(qp.solve(problem).xi) == 24


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_pair(container):
    rows, labels = qp.pair(container(X))
    assert_array_equal(scipy.sparse.csr_array(rows).toarray(), np.vstack([X, -X]))
    assert labels.tolist() == [1] * 12 + [-1] * 12
    two_class, paired = qp.solve(qp.soft_margin(rows, labels, 0.4)), qp.solve(qp.paired(X, 0.4))
    assert_allclose(two_class.w, paired.w, rtol=1e-10)
    assert two_class.objective == pytest.approx(paired.objective)


@pytest.mark.parametrize("name", [name for name in IN_THE_NOTE if name != "hard_margin"])
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_parameter_is_read_at_each_solve(name, solver):
    parameter = cp.Parameter(nonneg=True)
    problem = build(name, X, y, C=parameter, nu=parameter)
    assert problem.is_dpp() == (name != "one_class_nu")
    for parameter.value in (0.6, 0.9):
        expected = build(name, X, y, C=parameter.value, nu=parameter.value).solve()
        assert qp.solve(problem, solver).objective == pytest.approx(expected, rel=1e-8)
        assert problem.solve(solver=cp.CLARABEL, ignore_dpp=True) == pytest.approx(expected)


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "integers": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "csr": scipy.sparse.csr_array,
    "coo_matrix": scipy.sparse.coo_matrix,
    "pandas": pandas.DataFrame,
    "polars": polars.DataFrame,
}


@every_program
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_agree(name, container):
    whole = np.round(8 * X) * [1, 1, 0] + np.eye(12, 3)
    expected = qp.solve(build(name, whole, y))
    for solver in ("auto", "clarabel"):
        solution = qp.solve(build(name, CONTAINERS[container](whole), y), solver)
        assert_allclose(solution.w, expected.w, atol=1e-6)
    scores = expected.decision_function(CONTAINERS[container](whole))
    assert_allclose(scores, expected.decision_function(whole))


@every_program
@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_wide_data(name, container):
    rng = np.random.default_rng(0)
    wide = rng.random((12, 400)) * (rng.random((12, 400)) < 0.05)
    problem = build(name, container(wide), y)
    assert qp.solve(problem).objective == pytest.approx(problem.solve(solver=cp.CLARABEL), abs=1e-7)


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes"), (-7.5, -2.0)])
@pytest.mark.parametrize("container", [list, np.array, pandas.Series, polars.Series])
def test_larger_label_is_positive(labels, container):
    given = [labels[i] for i in (1, 1, 0, 0)]
    solution = qp.solve(qp.hard_margin([0, 1, 3, 4], container(given)))
    assert (solution.w.tolist(), solution.b) == ([-1], 2)
    assert solution.predict([0, 1, 3, 4]).tolist() == given


def test_column_names_are_kept():
    frame = pandas.DataFrame(X, columns=["a", "b", "c"])
    solution = qp.solve(qp.hard_margin(frame, y))
    assert_array_equal(solution.predict(frame), y)
    with pytest.raises(qp.InputError, match="columns"):
        solution.predict(frame[["c", "b", "a"]])


def test_arguments_are_copied_and_left_alone():
    given = [X.copy(), y.astype(float), np.ones(12)]
    problem = qp.soft_margin(*given[:2], 1.0, weights=given[2])
    before = problem.solve()
    for array, original in zip(given, (X, y, 1), strict=True):
        assert_array_equal(array, original)
        array[:5] *= -1
    assert problem.solve() == before == pytest.approx(problem.solve(solver=cp.CLARABEL))


def test_solved_problem_pickles():
    problem = qp.soft_margin(X, y, 1.0)
    value = problem.solve(solver=cp.CLARABEL)
    assert qp.solve(pickle.loads(pickle.dumps(problem))).objective == pytest.approx(value)


@every_program
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
def test_expressions_asked_for_after_a_solve_hold_its_values(name, kernel):
    early, late = (build(name, X, y, kernel=kernel) for _ in range(2))
    assert early.status is None and early.var_dict["w"].value is None
    assert early.solve() == late.solve() and late.status == "optimal"
    assert late.objective.value == pytest.approx(late.value, abs=1e-9)
    for key, variable in early.var_dict.items():
        assert_array_equal(late.var_dict[key].value, variable.value)
    for ours, theirs in zip(late.constraints, early.constraints, strict=True):
        assert_array_equal(ours.dual_value, theirs.dual_value)
    assert not hasattr(late, "no_such_thing")


def test_the_default_solver_takes_a_kernel_problem_too_large_to_factor():
    points = np.repeat([[0.0], [1.0]], 5001, axis=0)
    problem = qp.one_class_nu(points, 0.5, kernel=qp.RBF(1.0))
    assert problem.solve() == pytest.approx(-(1 + np.exp(-1)) / 4) and problem.status == "optimal"
