"""Compiling is mentioned once if it is slow, and is not counted towards a time limit."""

import gc
from types import SimpleNamespace

import numba
import pytest

from qpforms.numerics import clock, compiling


@pytest.fixture
def watch(monkeypatch):
    for name, value in {"seconds": 0.0, "has_told": False}.items():
        monkeypatch.setattr(compiling._WATCH, name, value)


def compile_a_loop(module):
    def loop(x):
        return x + 1

    loop.__module__ = module
    assert numba.njit(loop)(1) == 2


@pytest.mark.parametrize(("quiet", "count"), [(0.0, 1), (1e3, 0)])
def test_the_notice_comes_once_and_only_when_slow(watch, monkeypatch, caplog, quiet, count):
    monkeypatch.setattr(compiling, "QUIET_SECONDS", quiet)
    for _ in range(3):
        compile_a_loop(compiling.__name__)
    assert caplog.text.count("one-time step") == count and gc.isenabled()


def test_only_the_packages_own_loops_are_counted(watch):
    compile_a_loop(__name__)
    assert compiling.seconds() == 0
    compile_a_loop(compiling.__name__)
    assert compiling.seconds() > 0


def test_the_clock_stands_still_meanwhile(watch, monkeypatch):
    time = SimpleNamespace(perf_counter=lambda: 0.0)
    monkeypatch.setattr(clock, "time", time)
    running = clock.Clock(5)
    time.perf_counter = lambda: 10.0
    assert running.expired
    compiling._WATCH.seconds = 8.0
    assert running.remaining == 3
