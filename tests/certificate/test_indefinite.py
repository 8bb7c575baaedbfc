"""A given Gram matrix that rounding has left indefinite gets no false proof."""

import itertools

import numpy as np
import pytest
from conftest import build, every_program, may_fall_short
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import minmax_scale, scale

import qpforms as qp

X, y = load_breast_cancer(return_X_y=True)
GIVEN = qp.Precomputed()


def in_single(rows):
    return rows.astype("f4") @ rows.astype("f4").T


@pytest.mark.parametrize("seed", range(4))
def test_raw_float32_products_are_not_certified(seed):
    order = np.random.default_rng(seed).permutation(len(y))
    problem = qp.soft_margin(in_single(X)[np.ix_(order, order)], y[order], C=10, kernel=GIVEN)
    with pytest.warns(qp.AccuracyWarning, match="indefinite.*float64"):
        solution = qp.solve(problem)
    assert solution.status == "inaccurate" and solution.gap > 0.07  # the spread of local optima


@may_fall_short
def test_no_route_certifies_them():
    problem = qp.soft_margin(in_single(X)[:200, :200], y[:200], C=10, kernel=GIVEN)
    solution = qp.solve(problem)
    others = qp.certify(problem, alpha=solution.alpha), qp.solve(problem, "clarabel")
    assert {each.status for each in (solution, *others)} == {"inaccurate"}


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize(
    "K",
    [in_single(scale(X)), rbf_kernel(scale(X).astype("f4")), X @ X.T],
    ids=["linear", "rbf", "raw64"],
)
def test_harmless_matrices_are_certified(K, C):
    assert qp.solve(qp.soft_margin(K, y, C, kernel=GIVEN)).status == "optimal"


@every_program
def test_every_program_on_a_singular_float32_matrix(name):
    rows = minmax_scale(X)[::4]
    if name == "hard_margin":
        rows[:, 0] += y[::4]
    found = qp.solve(build(name, in_single(rows), y[::4], kernel=GIVEN))
    expected = qp.solve(build(name, rows, y[::4]))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=1e-3)


def best_dual_value(K, C):
    """The global maximum of (2)'s dual, from the stationary points of every face of its box."""
    best = 0.0
    for sides in itertools.product([0, 1, None], repeat=len(K)):
        free = np.array([side is None for side in sides])
        alpha = C * np.array([side or 0.0 for side in sides])
        alpha[free] = np.linalg.lstsq(K[np.ix_(free, free)], 1 - K[free] @ alpha)[0]
        if (alpha >= 0).all() and (alpha <= C).all():
            best = max(best, alpha.sum() - alpha @ K @ alpha / 2)
    return best


@may_fall_short
@pytest.mark.parametrize("C", [1e2, 1e6, 1e8])
@pytest.mark.parametrize("seed", range(6))
def test_the_gap_covers_the_global_optimum(seed, C):
    K = in_single(np.random.default_rng(seed).normal(size=(6, 2))).astype(float)
    K = (K + K.T) / 2
    solution = qp.solve(qp.one_class_c(K, C, kernel=GIVEN))
    distance = abs(solution.objective - best_dual_value(K, C))
    assert distance <= (solution.gap + 1e-7) * solution.objective  # lstsq is good to 1e-7 here
