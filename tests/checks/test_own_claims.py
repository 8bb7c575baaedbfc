"""`check_equivalent`, `find_counterexample` and `leave_one_out`."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from conftest import blobs, build, every_program
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import qpforms as qp


def by_hand(X, costs, loss=cp.pos, offset=False):
    """One copy of the rows for each cost, with the offset's sign alternating."""
    w = cp.Variable(X.shape[1], "w")
    b = cp.Variable(name="b") if offset else 0
    terms = (C * cp.sum(loss(1 - X @ w - (-1) ** k * b)) for k, C in enumerate(costs))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + sum(terms)))


def squared(r):
    return cp.square(cp.pos(r))


def unequal_costs(X):
    return qp.check_equivalent(by_hand(X, [3]), by_hand(X, [2, 1], offset=True))


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_proposition_3_with_squared_slack(load):
    X = load().data
    one = by_hand(X, [1.0], squared)
    assert qp.check_equivalent(one, by_hand(X, [0.5, 0.5], squared, offset=True))
    assert qp.check_equivalent(one, by_hand(X, [1 / 3, 2 / 3], squared))
    assert qp.check_equivalent(one, by_hand(X, [0.5, 0.5001], squared)).verdict == "fails"


def test_a_difference_that_allclose_misses():
    X = load_wine().data
    one, wrong = by_hand(X, [1.0], squared), by_hand(X, [1.0, 1.0], squared)
    check = qp.check_equivalent(one, wrong)
    assert check.verdict == "fails" and np.allclose(*(each.w for each in check.solutions))


@pytest.mark.parametrize("exact", [False, True])
def test_a_factory_against_its_hand_written_twin(exact):
    X = load_iris().data[::5]
    for C, verdict in ((0.001, "holds"), (0.0011, "fails")):
        check = qp.check_equivalent(qp.one_class_c(X, C), by_hand(X, [0.001]), exact=exact)
        assert check.verdict == verdict


def test_a_rounded_constant_refutes_nothing_unless_the_check_is_exact():
    X = np.array([[1.0, 2], [2, 1]])
    problems = by_hand(X / 10, [0.3]), by_hand(X / 10, [0.1 + 0.2])
    assert [qp.check_equivalent(*problems, exact=exact).verdict for exact in (0, 1)] == [
        "holds",
        "fails",
    ]


def test_scale_and_names():
    X = load_iris().data
    rho = qp.solve(first := qp.one_class_nu(X, 0.31)).rho
    second = qp.one_class_c(X, 1 / (0.31 * 150 * rho))
    assert qp.check_equivalent(first, second, scale=1 / rho)
    assert qp.check_equivalent(first, second, scale=1.001 / rho).verdict == "fails"
    v = cp.Variable(4, "v")
    target = cp.Problem(cp.Minimize(cp.sum_squares(v + qp.solve(first).w)))
    assert qp.check_equivalent(first, target, on=("w", "v"), scale=-1)


@pytest.mark.parametrize("kernel", [qp.RBF(0.5), qp.Polynomial(2)])
def test_kernels(kernel):
    X = load_iris().data[::3]
    one = qp.one_class_c(X, 0.002, kernel=kernel)
    for C, verdict in ((0.001, "holds"), (0.0005, "fails")):
        two = qp.paired(X, C, kernel=kernel)
        assert qp.check_equivalent(one, two).verdict == verdict
        edited = cp.Problem(two.objective, [*two.constraints, two.var_dict["b"] == 0])
        assert qp.check_equivalent(one, edited).verdict == verdict
    for other in (qp.one_class_c(X + 1, 1, kernel=kernel), qp.one_class_c(X, 1)):
        with pytest.raises(qp.InputError, match="same X and the same kernel"):
            qp.check_equivalent(one, other)


def test_optima_of_zero():
    X = load_iris().data
    X = X - X.mean(axis=0)
    check = qp.check_equivalent(qp.one_class_c(X, 1), by_hand(X, [3.0]))
    assert check and "both 0" in check.reason
    assert (
        qp.check_equivalent(*(qp.one_class_c(X + 1, C) for C in (1e-20, 2e-20))).verdict == "fails"
    )


def test_a_side_without_a_proof_decides_nothing():
    x = cp.Variable(2, "x")
    tied = cp.Problem(cp.Minimize(cp.sum(x)), [cp.sum(x) >= 1, x >= 0])
    vertex = cp.Problem(cp.Minimize(x[0] + 2 * x[1]), tied.constraints)
    infeasible = cp.Problem(cp.Minimize(cp.sum_squares(x)), [x >= 1, x <= 0])
    for other in (tied, infeasible):
        for exact in (False, True):
            assert qp.check_equivalent(vertex, other, on="x", exact=exact).verdict == "inconclusive"
    assert qp.check_equivalent(vertex, vertex, on="x").verdict == "inconclusive"
    assert qp.check_equivalent(vertex, vertex, on="x", exact=True)
    with pytest.raises(qp.InputError, match="must name one variable"):
        qp.check_equivalent(vertex, vertex)


def test_offsets():
    X, y = blobs(0)
    one = qp.soft_margin(X, y, 1)
    assert qp.check_equivalent(one, qp.soft_margin(2 * X, y, 1 / 4), on="b")
    assert qp.check_equivalent(one, qp.soft_margin(X + 1, y, 1), on="b").verdict == "fails"


def test_a_counterexample_is_small_and_exact():
    found = qp.find_counterexample(unequal_costs)
    assert found.X.size <= 2 and abs(found.X).max() <= 2 and found.y is None
    assert found.check.verdict == "fails" and "exact" in found.check.reason
    assert unequal_costs(found.X).verdict == "fails"


def test_a_labelled_counterexample_and_a_true_claim():
    def claim(X, y, C):
        return qp.check_equivalent(qp.soft_margin(X, y, 1 / 8), qp.soft_margin(X + 1, y, C))

    assert qp.find_counterexample(lambda X, y: claim(X, y, 1 / 8), labelled=True, trials=60) is None
    found = qp.find_counterexample(lambda X, y: claim(X, y, 1 / 4), labelled=True)
    assert sorted(found.X.tolist()) == [[0], [1]] and sorted(found.y) == [-1, 1]


def test_a_search_that_tests_nothing_says_so():
    with pytest.raises(qp.InputError, match="must return a Check"):
        qp.find_counterexample(lambda X: True, trials=5)
    with pytest.raises(qp.InputError, match="seed must"):
        qp.find_counterexample(unequal_costs, seed=-1)
    with pytest.warns(qp.AccuracyWarning, match="neither held nor failed"):
        assert qp.find_counterexample(lambda X: qp.check_proposition_1(X, 0), trials=5) is None


def expansion(solution, n):
    """The coefficients of the rows in w."""
    signs = solution.rows.signs if solution.program.labelled else 1
    signs = np.repeat([1, -1], n) if solution.program.regression else signs
    return (signs * solution.alpha).reshape(-1, n).sum(axis=0)


@every_program
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
@pytest.mark.parametrize("C", [0.02, 3.0])
def test_leave_one_out_equals_separate_solves(name, kernel, C):
    X, y = blobs(2, n=24, d=2, separable=name == "hard_margin")
    X = X + 2
    weights = np.resize([1, 1, 2, 1, 0, 1], 24)
    given = {"C": C, "nu": 0.4 if C < 1 else 0.25, "kernel": kernel}
    frame = pd.DataFrame(X, np.arange(24)[::-1] * 10)
    table = qp.leave_one_out(build(name, frame, y, weights=weights, **given))
    whole = qp.solve(build(name, X, y, weights=weights, **given))
    assert table.index.equals(frame.index)
    for row, line in enumerate(table.itertuples()):
        others = np.arange(24) != row
        without = qp.solve(build(name, X[others], y[others], weights=weights[others], **given))
        assert line.score == pytest.approx(without.decision_function(X[[row]])[0], abs=1e-5)
        if kernel is None:
            assert_allclose(line.influence, np.linalg.norm(without.w - whole.w), atol=1e-7)
        else:
            K, v = kernel(X, X), expansion(whole, 24)
            v[others] -= expansion(without, 23)
            assert_allclose(line.influence**2, v @ K @ v, atol=1e-7)
        if abs(line.score) > 1e-5 and not without.degenerate:
            assert line.prediction == pytest.approx(without.predict(X[[row]])[0], abs=1e-5)


def test_leaving_out_the_only_row_of_a_class():
    table = qp.leave_one_out(qp.soft_margin([0, 1, 3], ["a", "a", "b"], C=10))
    assert table.prediction.isna().tolist() == table.score.isna().tolist() == [False, False, True]


def test_leaving_out_a_row_can_free_the_offset():
    X, y = np.array([-1, 0, 3, -1, 1]), np.array([-2, 2, 2, -2, 2])
    given = {"C": 0.05, "epsilon": 0.5, "kernel": qp.RBF(0.5)}
    table = qp.leave_one_out(qp.svr(X, y, **given))
    for row in range(len(X)):
        without = qp.solve(qp.svr(np.delete(X, row), np.delete(y, row), **given))
        assert table.score[row] == pytest.approx(without.predict(X[[row]])[0])


@pytest.mark.parametrize("name", ["one_class_c", "one_class_nu", "svdd"])
def test_a_row_whose_twin_stays_on_the_boundary_is_accepted(name):
    X = np.repeat([[0.0], [2], [5]], 2, axis=0)
    table = qp.leave_one_out(build(name, X, None, C=10, nu=0.1, kernel=qp.RBF(0.5)))
    assert (table.score == 0).all() and (table.prediction == 1).all()


def test_only_variables_of_one_shape_are_compared():
    def nearest(target):
        w = cp.Variable(target.shape, "w")
        return cp.Problem(cp.Minimize(cp.sum_squares(w - target)))

    entries = np.arange(6.0)
    assert qp.check_equivalent(nearest(entries), nearest(entries[:, None]))
    with pytest.raises(qp.InputError, match=r"shape \(2, 3\)"):
        qp.check_equivalent(nearest(entries.reshape(2, 3)), nearest(entries.reshape(3, 2)))


def test_a_check_shows_which_side_is_not_proven():
    w = cp.Variable(3, "w")
    thirds = cp.Problem(cp.Minimize(cp.sum_squares(w)), [w <= 1 / 3, cp.sum(w) == 1])
    check = qp.check_equivalent(thirds, thirds)
    assert "optimal, not proven" in repr(check) and "at the other's" not in repr(check)


def test_leaving_out_one_of_several_equal_rows():
    X, weights = [1, 0, 1, 2, 0, 1, 1, 3], [1, 2, 2, 0, 1, 2, 0, 2]
    table = qp.leave_one_out(qp.svdd(X, 0.25, weights=weights, kernel=qp.RBF(0.5)))
    assert_allclose(table.score[[0, 1, 2, 4, 5]], 0, atol=1e-9)
