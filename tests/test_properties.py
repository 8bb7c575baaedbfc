"""Seeded tests of what the mathematics says about any solution."""

import cvxpy as cp
import numpy as np
import pytest
from conftest import IN_THE_NOTE, LABELLED, blobs, build, every_program
from numpy.testing import assert_allclose, assert_array_equal

import qpforms as qp

pytestmark = pytest.mark.parametrize("seed", range(4))


def draw(name, seed):
    """The last seed has enough rows for the native solver to work on a subset."""
    rng = np.random.default_rng(seed)
    X, y = blobs(seed, n=[9, 30, 150, 1200][seed], d=2 + seed, separable=name == "hard_margin")
    return rng, X, y, {"C": 10 ** rng.uniform(-2, 2), "nu": rng.uniform(0.5, 0.95)}


def solved(*args, **keywords):
    return qp.solve(build(*args, **keywords))


def assert_same_classifier(first, X_first, second, X_second):
    scores = first.decision_function(X_first), second.decision_function(X_second)
    assert_allclose(*scores, atol=1e-7 * np.abs(scores).max())


@every_program
def test_native_agrees_with_plain_clarabel(name, seed):
    _, X, y, setting = draw(name, seed)
    problem = build(name, X, y, **setting)
    solution = qp.solve(problem)
    value = problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert solution.objective == pytest.approx(value, rel=1e-8)
    assert_allclose(solution.w, problem.var_dict["w"].value, atol=1e-5)


@every_program
def test_row_order(name, seed):
    rng, X, y, setting = draw(name, seed)
    order = rng.permutation(len(X))
    first, second = solved(name, X, y, **setting), solved(name, X[order], y[order], **setting)
    assert_same_classifier(first, X, second, X)
    for rows in ("on_margin", "violators"):
        assert set(getattr(first, rows) % len(X)) == set(order[getattr(second, rows) % len(X)])


@pytest.mark.parametrize("name", IN_THE_NOTE)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_change_of_units(name, seed, unit):
    _, X, y, setting = draw(name, seed)
    first = solved(name, X, y, **setting)
    second = solved(name, unit * X, y, C=setting["C"] / unit**2, nu=setting["nu"])
    assert_allclose(second.w, first.w * (unit if name == "one_class_nu" else 1 / unit), rtol=1e-8)
    assert_array_equal(second.violators, first.violators)
    assert second.kkt.worst <= 1e-10


@pytest.mark.parametrize("name", LABELLED)
def test_shift_moves_only_b(name, seed):
    rng, X, y, setting = draw(name, seed)
    X, shift = np.round(X * 1024) / 1024, rng.integers(10**7, size=X.shape[1])
    first, second = solved(name, X, y, **setting), solved(name, X + shift, y, **setting)
    assert_allclose(second.w, first.w, rtol=1e-8)
    assert second.b == pytest.approx(first.b - first.w @ shift, rel=1e-8)
    assert_array_equal(second.on_margin, first.on_margin)


@every_program
def test_weights_repeat_rows(name, seed):
    rng, X, y, setting = draw(name, seed)
    counts = np.append([1, 2], rng.integers(4, size=len(X) - 2))
    weighted = solved(name, X, y, **setting, weights=counts)
    repeated = solved(name, X.repeat(counts, axis=0), y.repeat(counts), **setting)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-10)
    assert_same_classifier(weighted, X, repeated, X)


@pytest.mark.parametrize("nu", [0.1, 0.5, 1])
def test_nu_bounds_the_flagged_share(seed, nu):
    X = np.round(draw("one_class_nu", seed)[1] + 4, 1)
    solution = qp.solve(qp.one_class_nu(X, nu))
    assert (solution.predict(X) < 0).sum() <= nu * len(X) <= len(solution.support)
