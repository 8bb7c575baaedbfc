"""One contract for every program and solver: a Solution solves the literal Problem."""

import cvxpy as cp
import numpy as np
import pytest
from conftest import blobs, build, every_program
from numpy.testing import assert_allclose, assert_array_equal

import qpforms as qp


@every_program
@pytest.mark.parametrize("solver", ["auto", "native", "Clarabel", "OSQP"])
@pytest.mark.parametrize("weights", [None, np.resize([1, 0, 2.5], 40)], ids=["plain", "weighted"])
def test_contract(name, solver, weights):
    X, y = blobs(1, separable=name == "hard_margin")
    problem, plain = (build(name, X, y, C=0.7, nu=0.63, weights=weights) for _ in range(2))
    solution = qp.solve(problem, solver)
    plain.solve(solver=cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)

    assert solution.status == problem.status == "optimal"
    assert solution.solver == solver.lower().replace("auto", "native")
    assert solution.gap <= 1e-8 and solution.kkt.worst <= 1e-8
    values = [solution.objective, solution.dual_objective, problem.value, problem.objective.value]
    assert_allclose(values, plain.value, rtol=1e-8)
    assert_allclose(solution.w, plain.var_dict["w"].value, atol=1e-6)
    assert_array_equal(solution.w, problem.var_dict["w"].value)
    assert max(np.max(constraint.violation()) for constraint in problem.constraints) <= 1e-8

    # cvxpy's own Lagrangian is stationary at the values and duals that were filled in.
    terms = [constraint.dual_value @ constraint.expr for constraint in problem.constraints]
    for gradient in (problem.objective.expr + sum(terms)).grad.values():
        assert abs(gradient).max() <= 1e-7 if np.ndim(gradient) else abs(gradient) <= 1e-7
    assert max(abs(term.value) for term in terms) <= 1e-7

    assert set(solution.primal) == set(problem.var_dict)
    assert set(solution.dual) == {constraint.label for constraint in problem.constraints}
    kept = np.resize(np.ones(40) if weights is None else weights, len(solution.alpha)) > 0
    margins = [c.dual_value for c in problem.constraints if c.label != "slack"]
    assert_array_equal(solution.alpha[kept], np.concatenate(margins))
    for values in (solution.alpha, solution.beta, solution.xi):
        assert values is None or not values[~kept].any()
    assert kept[[*solution.support, *solution.on_margin, *solution.violators]].all()
