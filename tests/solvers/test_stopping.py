"""Ctrl-C and the time limit stop each loop, wherever it is, and spoil nothing."""

import signal
import subprocess
import sys
from itertools import count

import numpy as np
import pytest
from conftest import blobs, may_fall_short
from journeys import ROUTES, SOLVES, answer, in_dask

import qpforms as qp
from qpforms.backends.calls import TIME_LIMIT_OPTION
from qpforms.blocks import survey
from qpforms.estimators import SoftMarginSVM
from qpforms.numerics.clock import Clock


@pytest.fixture(autouse=True)
def few_working_rows(monkeypatch):
    monkeypatch.setattr(survey, "WORKING_ROWS", 0)


def watched(call, seconds):
    """Call with clocks whose every reading is seconds(the number of readings so far)."""
    readings = count()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Clock, "seconds", property(lambda _: seconds(next(readings))))
        return call(), next(readings)


def moments(call):
    """The first and last readings of the clock in a call, and some between."""
    _, total = watched(call, lambda _: 0.0)
    return np.unique(np.linspace(0, total - 1, 6).astype(int))


def interrupt(call, moment):
    def seconds(reading):
        if reading == moment:
            signal.raise_signal(signal.SIGINT)
        return 0.0

    with pytest.raises(KeyboardInterrupt):
        watched(call, seconds)


@pytest.mark.parametrize("name", SOLVES)
def test_a_problem_solves_after_ctrl_c(name):
    (build, options), expected = SOLVES[name], answer(name)
    problem = build(0)

    def solve():
        return qp.solve(problem, **options)

    for moment in moments(solve):
        interrupt(solve, moment)
    assert (solve().status, problem.value) == ("optimal", pytest.approx(expected))


@pytest.mark.parametrize("name", [name for name in ROUTES if name not in SOLVES])
def test_ctrl_c_stops_the_other_routes(name):
    expected = answer(name)
    for moment in moments(lambda: answer(name)):
        interrupt(lambda: answer(name), moment)
    assert answer(name) == expected


def test_an_interrupted_fit_leaves_no_model():
    X, y = blobs(0)
    model = SoftMarginSVM().fit(X, y)
    interrupt(lambda: model.fit(X, -y), 0)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(X)


@may_fall_short
@pytest.mark.parametrize("name", [*SOLVES, "Dask"])
def test_the_bounds_hold_wherever_time_runs_out(name):
    build, options = SOLVES.get(name, (None, {}))
    problem = build and build(0)

    def solve():
        return qp.solve(problem, time_limit=1e3, **options) if build else in_dask(0, time_limit=1e3)

    best = solve()
    for moment in moments(solve):
        found, readings = watched(solve, lambda reading, end=moment: 1e4 * (reading >= end))
        assert found.status in ("limit", "optimal") and readings - moment < 50
        if found.status == "optimal":
            assert found.objective == pytest.approx(best.objective, rel=1e-7)
        if found.dual_objective is not None:
            assert found.dual_objective <= best.objective + 1e-9 * abs(best.objective)
        if found.w_error is not None and found.w is not None:
            assert np.linalg.norm(found.w - best.w) <= found.w_error + best.w_error


# These libraries take Ctrl-C for themselves. With these options they would not finish.
ENDLESS = {
    "osqp": {"max_iter": 10**9, "check_termination": 0},
    "scs": {"max_iters": 10**9, "eps_abs": 0.0, "eps_rel": 0.0},
}
INTERRUPTED = """
import os, signal, subprocess, sys, numpy as np, qpforms as qp
X = np.random.default_rng(0).normal(size=(500, 5))
problem = qp.soft_margin(X, X[:, 0] > np.sin(99 * X[:, 1]), 1)
for solver, options in {}.items():
    qp.solve(problem, solver, tol=1)
    press = f"import os, time; time.sleep(0.5); os.kill({{os.getpid()}}, {{signal.SIGINT:d}})"
    try:
        with subprocess.Popen([sys.executable, "-c", press]):
            qp.solve(problem, solver, solver_options=options)
    except KeyboardInterrupt:
        print("stopped", solver, file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_inside_a_solvers_own_library():
    command = [sys.executable, "-c", INTERRUPTED.format(ENDLESS)]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    assert all(f"stopped {solver}" in printed for solver in ENDLESS)


@may_fall_short
@pytest.mark.parametrize("solver", ["native", "smo", *TIME_LIMIT_OPTION])
def test_every_solver_takes_the_least_and_the_greatest_time_limits(solver):
    problem = qp.soft_margin(*blobs(0), 1)
    assert qp.solve(problem, solver, time_limit=0).status == "limit"
    for limit in (1e19, sys.float_info.max, np.inf):
        assert qp.solve(problem, solver, time_limit=limit).status == "optimal"


def test_an_infinite_limit_suits_a_solver_that_takes_none(monkeypatch):
    monkeypatch.delitem(TIME_LIMIT_OPTION, "clarabel")
    problem = qp.soft_margin(*blobs(0), 1)
    assert qp.solve(problem, "clarabel", time_limit=np.inf).status == "optimal"
