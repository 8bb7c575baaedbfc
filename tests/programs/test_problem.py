"""A factory's Problem behaves as cvxpy documents."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from conftest import blobs
from numpy.testing import assert_allclose

import qpforms as qp

LINE, LABELS = [0, 1, 2, 3, 4], [0, 0, 1, 0, 1]


def line(C=1):
    return qp.soft_margin(LINE, LABELS, C=C)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda p: p.copy()])
def test_a_copy_is_still_the_named_program(duplicate):
    problem = line()
    twin = duplicate(problem)
    solution = qp.solve(twin)
    assert solution.gap < 1e-12 and solution.objective == pytest.approx(qp.solve(line()).objective)
    shares_variables = twin.var_dict["w"] is problem.var_dict["w"]
    assert shares_variables == (duplicate is not copy.deepcopy)


def test_a_tree_copy_solves():
    assert line().tree_copy().solve(cp.CLARABEL) == pytest.approx(line().solve())


@pytest.mark.parametrize(
    "keywords",
    [
        {"enforce_dpp": True, "gp": False, "qcp": True},
        {"solver": None, "method": None, "solver_path": None, "warm_start": False},
        {"requires_grad": False, "ignore_dpp": True, "canon_backend": "SCIPY", "bibtex": False},
    ],
)
def test_the_keywords_of_solve(keywords):
    problem = line()
    assert problem.solve(**keywords) == pytest.approx(line().solve(cp.CLARABEL))
    assert problem.solver_stats.solver_name == "NATIVE" and problem.solver_stats.solve_time > 0


def test_keywords_that_rule_a_program_out():
    with pytest.raises(cp.error.DGPError):
        line().solve(gp=True)
    with pytest.raises(cp.error.DPPError):
        qp.one_class_nu(LINE, cp.Parameter(pos=True, value=0.5)).solve(enforce_dpp=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda p: p.solve(verbose=True),
        lambda p: p.solve(solver_verbose=True),
        lambda p: p.solve(None, True, True),
    ],
)
def test_verbose(call, capsys):
    call(line())
    assert "optimal" in capsys.readouterr().out


def test_solver_stats_are_those_of_the_last_solve():
    problem = line()
    assert problem.solver_stats is None
    problem.solve(cp.OSQP)
    qp.solve(problem, "clarabel")
    assert problem.solver_stats.solver_name == "CLARABEL"


def test_threads_that_read_a_problem_get_one_set_of_variables():
    def read(problem):
        return id(problem.var_dict["w"]), problem.constraints[0].dual_value.sum()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            for _ in range(20):
                problem = line()
                problem.solve()
                assert len(set(pool.map(read, [problem] * 4))) == 1
    finally:
        sys.setswitchinterval(interval)


def test_a_large_kernel_problem_prints_and_pickles():
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    problem = qp.one_class_nu(X, cp.Parameter(value=0.1), kernel=qp.RBF(1))
    assert "12,000 rows" in repr(problem) == str(problem) and len(problem.parameters()) == 1
    assert len(pickle.dumps(problem)) < 5 * X.nbytes


@pytest.mark.parametrize("kernel", [None, qp.RBF(1), qp.Polynomial(2)])
@pytest.mark.parametrize("solver", [None, cp.CLARABEL])
def test_a_pickled_problem_keeps_its_values(kernel, solver):
    problem = qp.soft_margin(*blobs(0, 150), 1, kernel=kernel)
    problem.solve(solver)
    stored = pickle.dumps(problem)
    loaded = pickle.loads(stored)
    assert (loaded.status, loaded.value) == (problem.status, problem.value) and len(
        stored
    ) < 100_000
    for name, variable in problem.var_dict.items():
        assert_allclose(loaded.var_dict[name].value, variable.value, atol=1e-7)
    assert_allclose(loaded.constraints[0].dual_value, problem.constraints[0].dual_value)
