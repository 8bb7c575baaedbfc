"""A status describes every value that its Solution shows."""

import cvxpy as cp
import flint
import numpy as np
import pytest
from conftest import blobs, build, every_program, may_fall_short

import qpforms as qp

LINE, LABELS = [0, 1, 2, 3, 4], [0, 0, 1, 0, 1]


def solved():
    problem = qp.soft_margin(LINE, LABELS, C=1)
    qp.solve(problem)
    return problem


@may_fall_short
@pytest.mark.parametrize("xi", [0.0, 100.0, -1.0])
def test_inspect_judges_the_slack_that_is_held(xi):
    problem = solved()
    problem.var_dict["xi"].value = np.full(5, xi)
    solution = qp.inspect(problem)
    assert solution.status == "inaccurate"
    assert solution.objective == pytest.approx(problem.objective.value)


@may_fall_short
def test_a_broken_constraint_counts_however_light_its_row():
    problem = qp.soft_margin([0, 1, 3, 4, 4], [0, 0, 1, 1, 0], C=1, weights=[1, 1, 1, 1, 1e-12])
    qp.solve(problem)
    problem.var_dict["xi"].value = np.zeros(5)
    assert qp.inspect(problem).status == "inaccurate"


@may_fall_short
@pytest.mark.parametrize(("constraint", "factor"), [(0, -1), (0, 1000), (1, 0), (1, 50)])
def test_inspect_judges_the_multipliers_that_are_held(constraint, factor):
    problem = solved()
    dual = problem.constraints[constraint].dual_variables[0]
    dual.value = np.where(dual.value == 1, factor, dual.value)
    assert qp.inspect(problem).status == "inaccurate"


@every_program
def test_untouched_values_stay_optimal(name):
    problem = build(name, *blobs(0, separable=True))
    problem.variables()
    qp.solve(problem)
    assert qp.inspect(problem).status == "optimal"


def tangled(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 3, (n, 5))
    return X, np.where(X[:, 0] * X[:, 1] + rng.normal(0, 4, n) > 0, 1, -1)


@may_fall_short
@pytest.mark.parametrize("kernel", [qp.RBF(0.001), qp.RBF(0.1), qp.Polynomial(2, 0.1, 1)])
@pytest.mark.parametrize("C", [1, 1e4, 1e7])
def test_a_kernel_gap_holds_for_the_published_alpha(kernel, C):
    X, y = tangled(0, 200)
    problem = qp.soft_margin(X, y, C=C, kernel=kernel)
    solution = qp.solve(problem)
    assert (
        solution.status
        == qp.certify(problem, alpha=solution.alpha, b=solution.b).status
        == "optimal"
    )

    def k(a, b):
        if isinstance(kernel, qp.RBF):
            return ((a - b) @ (a - b) * -kernel.gamma).exp()
        return (a @ b * kernel.gamma + kernel.coef0) ** kernel.degree

    with flint.ctx.workprec(200):
        balls = np.vectorize(flint.arb, otypes=[object])
        rows, coef = balls(X), balls(y * solution.alpha)
        scores = np.array(
            [sum(coef[j] * k(row, rows[j]) for j in solution.support) for row in rows]
        )
        slack = sum(r for r in 1 - y * (scores + solution.b) if r > 0)
        square = coef @ scores
        imbalance = solution.b * sum(coef)  # α balances only to rounding
        gap = square + C * slack - sum(balls(solution.alpha)) + imbalance
    assert float(gap) <= (solution.gap + 1e-15) * solution.objective


@may_fall_short
def test_degenerate_is_none_when_it_is_unknown():
    problem = qp.one_class_nu([1, 2, 5, 6], 0.5)
    edited = cp.Problem(problem.objective, problem.constraints)
    assert qp.solve(qp.dual(problem)).degenerate is None
    assert qp.solve(edited, time_limit=0).degenerate is None
    assert qp.solve(edited).degenerate is False
    centred = qp.one_class_nu([-0.3, 0.1, 0.2], 0.9)
    assert qp.solve(cp.Problem(centred.objective, centred.constraints)).degenerate is True
    assert qp.solve(problem).degenerate is False
