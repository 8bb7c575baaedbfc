import numpy as np
import pytest
from conftest import EXACT_CASES, HARD_INPUTS, blobs, build, build_case, case_name, floats
from numpy.testing import assert_allclose

import qpforms as qp

CASES = EXACT_CASES + [case for case in HARD_INPUTS if "kernel" not in case]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_known_answers(case):
    solution, right = qp.solve(build_case(case), "smo"), case.get("expect") or case["right"]
    assert (solution.solver, solution.status) == ("smo", right["status"])
    if "w" in right:
        w = floats(right["w"])
        assert np.linalg.norm(solution.w - w) <= 1e-9 * np.linalg.norm(w)


@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
@pytest.mark.parametrize("name", qp.PROGRAMS)
def test_recorded_steps_stay_feasible_and_climb(name, kernel):
    X, y = blobs(0, n=12, d=2, separable=True)
    weights = np.resize([1, 0, 2], 12)
    problem = build(name, X, y, weights=weights, kernel=kernel)
    solution = qp.solve(problem, "smo", solver_options={"record": True})
    steps, dual = solution.steps, qp.dual(problem)
    kept = np.resize(weights, len(solution.alpha)) > 0

    assert len(steps) > 1 and (np.diff(steps.objective) >= -1e-14).all()
    assert steps.objective[-1] == pytest.approx(solution.objective, rel=1e-8)
    for k, alpha in enumerate(steps.alpha):
        dual.var_dict["alpha"].value = alpha[kept]
        assert max(np.max(constraint.violation()) for constraint in dual.constraints) < 1e-12
        assert_allclose(dual.objective.value, steps.objective[k], atol=1e-11)
        assert steps.objective[k] + steps.gap[k] >= solution.objective - 1e-11
        if k:
            assert set(np.flatnonzero(alpha != steps.alpha[k - 1])) <= set(steps.pair[k])
