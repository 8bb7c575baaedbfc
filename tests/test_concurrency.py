"""Solves in threads and in other processes give the answers that they give alone."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cvxpy as cp
import dask
import pytest
import threadpoolctl
from conftest import blobs
from journeys import RBF, ROUTES, answer
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import qpforms as qp
from qpforms.estimators import SoftMarginSVM
from qpforms.numerics import threads

JOBS = [(name, seed) for name in ROUTES for seed in range(2)]
PATIENCE = 300  # seconds; only a deadlock takes this long
with_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


@pytest.fixture(scope="module")
def alone():
    return [answer(*job) for job in JOBS]


def in_threads(job, values):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(job, values))
    finally:
        sys.setswitchinterval(interval)


def in_process(method, job, arguments):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.starmap_async(job, arguments).get(PATIENCE)


def test_threads_share_nothing_and_leave_no_setting_changed(alone):
    with threadpoolctl.threadpool_limits(2):
        before = threadpoolctl.threadpool_info(), list(warnings.filters)
        assert_allclose(in_threads(lambda job: answer(*job), JOBS), alone, rtol=1e-8)
        assert (threadpoolctl.threadpool_info(), warnings.filters) == before


@pytest.mark.parametrize("kernel", [None, RBF])
def test_threads_may_share_a_problem_a_path_and_a_model(kernel):
    X, y = blobs(0, 60)
    problem, model = qp.soft_margin(X, y, 1.0, kernel=kernel), SoftMarginSVM(kernel=kernel)
    path, expected = qp.path(problem), model.fit(X, y).decision_function(X)
    sources = [
        lambda: qp.solve(problem),
        lambda: qp.solve(problem, "clarabel"),
        lambda: path.at(1.0),
        lambda: model,
    ]
    for scores in in_threads(lambda source: source().decision_function(X), sources * 4):
        assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=with_fork), "spawn"])
def test_other_processes(method, alone):
    with dask.config.set(scheduler="sync"):  # Dask's own thread pool does not survive a fork
        assert_allclose(in_process(method, answer, JOBS[::2]), alone[::2], rtol=1e-8)


@with_fork
def test_a_fork_while_another_thread_is_solving():
    expected = answer("many columns")
    inside, finish = threading.Event(), threading.Event()

    def factorise():
        with threads.alone():
            inside.set()
            finish.wait(1)

    other = threading.Thread(target=factorise)
    other.start()
    inside.wait()
    try:
        (found,) = in_process("fork", answer, [("many columns",)])
    finally:
        finish.set()
        other.join()
    assert found == pytest.approx(expected)


EDIT_ELSEWHERE = """
import pickle, sys, cvxpy as cp, qpforms as qp
problem = pickle.load(sys.stdin.buffer)
added = [cp.Variable() for _ in range(20)]
objective = problem.objective + cp.Minimize(sum(cp.square(v) for v in added))
print(qp.solve(cp.Problem(objective, problem.constraints + [v >= 1 for v in added])).objective)
"""


def test_a_problem_from_another_process_can_be_edited():
    """cvxpy numbers its variables from 1 in each process."""
    build = "import pickle, sys, qpforms as qp; X, y = [0, 1, 3, 4], [0, 0, 1, 1];"
    build += "pickle.dump(qp.soft_margin(X, y, 1), sys.stdout.buffer)"
    sent = subprocess.check_output([sys.executable, "-c", build])
    found = subprocess.check_output([sys.executable, "-c", EDIT_ELSEWHERE], input=sent)
    assert float(found) == pytest.approx(20.5)


def test_a_solved_problem_pickles_with_its_parameter():
    C = cp.Parameter(nonneg=True, value=0.01)
    problem = qp.soft_margin(*blobs(0), C)
    problem.solve(solver="OSQP")
    copy = pickle.loads(pickle.dumps(problem))
    copy.parameters()[0].value = 1.0
    assert copy.solve() == pytest.approx(answer("interior point")) and C.value == 0.01


def test_an_install_with_nowhere_to_cache(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    package = Path(qp.__file__).parent
    shutil.copytree(package, tmp_path / "qpforms", ignore=shutil.ignore_patterns("__pycache__"))
    for module in tmp_path.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    script = "import qpforms as qp; print(qp.__file__, qp.pair([1, 2])[0].sum())"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | places, text=True
    )
    assert printed.split() == [str(tmp_path / "qpforms" / "__init__.py"), "0.0"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_solves_leave_the_limit_on_blas_threads_as_it_was():
    X, y = blobs(0, 3000, 5)
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda C: qp.solve(qp.soft_margin(X, y, C)), range(1, 17)))
        with pytest.raises(qp.InputError):
            qp.solve(qp.soft_margin(X, y, 1), solver_options={"unknown": 1})
        assert threadpool_info() == before
        assert len(threads.split(lambda part: part, 100, work=1e9)) == 3
        with threads.alone():
            assert len(threads.split(lambda part: part, 100, work=1e9)) == 3


def blas_counts():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "disabled"}


def parts():
    return len(threads.split(lambda part: part, 100, work=1e9))


def on(thread, job, *arguments):
    return thread.submit(job, *arguments).result(PATIENCE)


@pytest.fixture
def two_threads():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield first, second


@pytest.fixture
def three_blas_threads():
    """A count that no living thread owns, as at the start of a process."""
    if not blas_counts():
        pytest.skip("threadpoolctl sees no BLAS")
    with ThreadPoolExecutor(1) as thread:
        limit = on(thread, threadpool_limits, 3, "blas")
    yield
    with ThreadPoolExecutor(1) as thread:
        on(thread, limit.restore_original_limits)


@pytest.fixture
def libraries(monkeypatch):
    """Stand-ins for all that threadpoolctl finds."""
    found = {"blas": [], "openmp": []}
    monkeypatch.setattr(threads, "_libraries", found.get)
    threads._blas.cache_clear()
    yield found
    threads._blas.cache_clear()


def overlap(two_threads, counts):
    """The first thread in is the first out. Gives the counts that each saw while both were in."""
    holds = {thread: ExitStack() for thread in two_threads}
    for thread, hold in holds.items():
        on(thread, hold.enter_context, threads.alone())
    inside = [on(thread, counts) for thread in holds]
    for thread, hold in holds.items():
        on(thread, hold.close)
    return inside


def test_overlapping_solves_give_blas_back_to_every_thread(three_blas_threads, two_threads):
    def limited():
        with threadpool_limits(2, "blas"):
            return blas_counts()

    before = [on(thread, blas_counts) for thread in two_threads]
    assert overlap(two_threads, blas_counts) == [{1}, {1}]
    assert [on(thread, blas_counts) for thread in two_threads] == before
    assert [limited(), *(on(thread, limited) for thread in two_threads)] == [{2}] * 3


def test_a_limit_that_is_set_during_a_solve_stands(three_blas_threads):
    with threads.alone(), ThreadPoolExecutor(1) as thread:
        on(thread, threadpool_limits, 2, "blas")
    assert blas_counts() == {2}


class SharedBlas:
    internal_api = "mkl"
    count = 4

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


class SerialBlas(SharedBlas):
    threading_layer = "disabled"
    count = 1


class PerThreadBlas(SharedBlas, threading.local):
    pass


@pytest.mark.parametrize("kind", [SharedBlas, PerThreadBlas])
def test_another_blas_gets_its_count_back_whatever_its_scope(kind, libraries, two_threads):
    blas = kind()
    libraries["blas"].append(blas)
    assert overlap(two_threads, blas.get_num_threads) == [1, 1]
    assert [on(thread, blas.get_num_threads) for thread in two_threads] == [4, 4]
    with threads.alone():
        assert parts() == 4


def test_without_a_visible_blas_passes_use_the_cores_that_the_user_allows(libraries, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 6)
    for variable in threads.LIMIT_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    assert parts() == 6
    libraries["blas"].append(SerialBlas())
    threads._blas.cache_clear()
    assert parts() == 6
    libraries["openmp"].append(SharedBlas())
    assert parts() == 4
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert parts() == 3
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "1")
    assert parts() == 1
