"""The programs with known rational answers."""

import numpy as np
import pytest
from conftest import EXACT_CASES, HARD_INPUTS, build_case, case_name, floats, may_fall_short
from numpy.testing import assert_allclose

import qpforms as qp

LINEAR_HARD_INPUTS = [case for case in HARD_INPUTS if "kernel" not in case]


def interval(answer):
    ends = answer.get("b_interval") or answer.get("rho_interval")
    return ends and floats(ends)


@may_fall_short
@pytest.mark.parametrize("solver", ["native", "clarabel", "osqp"])
@pytest.mark.parametrize("case", EXACT_CASES, ids=case_name)
def test_exact_case(case, solver):
    solution, expect = qp.solve(build_case(case), solver), case["expect"]
    if expect["status"] == "infeasible":
        assert solution.status == "infeasible"
        assert_allclose(solution.infeasibility, floats(expect["farkas"]))
        return
    excused = solver != "native" and expect["objective"] == "0"
    assert solution.status == "optimal" or (excused and solution.status == "inaccurate")
    assert solution.objective == pytest.approx(floats(expect["objective"]), abs=1e-6)
    assert_allclose(solution.w, floats(expect["w"]), atol=1e-6)
    assert np.linalg.norm(solution.w - floats(expect["w"])) <= solution.w_error + 1e-15
    assert solution.kkt.worst <= 1e-6
    if (ends := interval(expect)) is not None:
        assert_allclose(solution.offset_interval, ends, atol=1e-6)
    if "alpha" in expect:
        assert_allclose(solution.alpha, floats(expect["alpha"]), atol=1e-6)


@pytest.mark.parametrize("case", LINEAR_HARD_INPUTS, ids=case_name)
def test_hard_input(case):
    solution, right = qp.solve(build_case(case)), case["right"]
    assert solution.status == right["status"]
    if right["status"] == "infeasible":
        assert_allclose(2 * solution.infeasibility, floats(right["exact"]["hull_weights"]))
        return
    assert np.linalg.norm(solution.w - right["w"]) <= 1e-9 * np.linalg.norm(right["w"])
    assert solution.objective == pytest.approx(right["objective"], rel=1e-8, abs=0)
    assert solution.on_margin.tolist() == right["on_margin"]
    assert solution.violators.tolist() == right["positive_slack"]
    assert solution.degenerate == right.get("degenerate", False)
    if (ends := interval(right)) is not None:
        assert_allclose(solution.offset_interval, ends, rtol=1e-9)
        offset = "b" if "b" in right else "rho"
        assert getattr(solution, offset) == pytest.approx(right[offset], rel=1e-9, abs=0)
    if "decision" in right:
        assert_allclose(solution.decision_function(case["X"]), right["decision"], rtol=1e-7)
    if "support" in right:
        assert solution.support.tolist() == right["support"]


@may_fall_short
@pytest.mark.parametrize("solver", ["clarabel", "osqp", "scs", "highs"])
@pytest.mark.parametrize("case", LINEAR_HARD_INPUTS, ids=case_name)
def test_named_solver_never_claims_wrongly(case, solver):
    solution, right = qp.solve(build_case(case), solver), case["right"]
    assert solution.status in (right["status"], "inaccurate", "limit")
    if solution.status == "optimal":
        assert solution.objective == pytest.approx(right["objective"], rel=2e-8, abs=1e-14)
    if solution.classifier is not None:
        assert np.linalg.norm(solution.w - right["w"]) <= solution.w_error * (1 + 1e-9) + 1e-15
