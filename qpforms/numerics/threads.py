"""Share compiled loops among as many threads as BLAS may use."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import threadpoolctl

T = TypeVar("T")

# Starting a thread costs about as much as this many simple operations.
WORK_PER_THREAD = 400_000
# A slice takes about half a millisecond. On a busy machine a thread may wait for several of those.
WORK_PER_SLICE, SLICES_PER_THREAD = 800_000, 2
# What limits Apple's Accelerate. joblib sets both in its workers, and Dask the second.
LIMIT_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")


def split(job: Callable[[slice], T], count: int, work: float) -> list[T]:
    """Run job on slices of range(count), in parallel if that pays, and return their results.

    Threads last for one call, so a forked process inherits none.
    """
    threads = min(count, int(work // WORK_PER_THREAD))
    if threads > 1:
        threads = min(threads, _allowed())
    if threads <= 1:
        return [job(slice(0, count))]
    first, *rest = (
        slice(*ends) for ends in pairwise(count * k // threads for k in range(threads + 1))
    )
    with ThreadPoolExecutor(len(rest)) as pool:
        others = [pool.submit(job, part) for part in rest]
        return [job(first), *(future.result() for future in others)]


def share(job: Callable[[slice], object], count: int, work: float) -> None:
    """Run job on slices of range(count), which the threads take in turn.

    A thread whose core is busy then takes fewer, and Ctrl-C waits for one slice only. The result
    must not depend on how the range is cut.
    """
    slices = min(count, int(work // WORK_PER_SLICE))
    if slices <= 1:
        job(slice(0, count))
        return
    waiting = deque(
        slice(*ends) for ends in pairwise(count * k // slices for k in range(slices + 1))
    )

    def take_turns() -> None:
        try:
            while part := _next(waiting):
                job(part)
        finally:  # after an error or Ctrl-C the others stop too
            waiting.clear()

    helpers = min(_allowed(), slices // SLICES_PER_THREAD) - 1
    if helpers < 1:
        take_turns()
        return
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(take_turns) for _ in range(helpers)]
        take_turns()
        for future in others:
            future.result()


def _next(waiting: deque[slice]) -> slice | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def alone(wanted: bool = True) -> AbstractContextManager[None]:
    """Keep BLAS on one thread, but leave `split` its own.

    After a small job BLAS's threads spin, and starve all others: those of `split`, and those of the
    second BLAS, as NumPy and SciPy each bring one.
    """
    return _hold_all() if wanted else contextlib.nullcontext()


@contextlib.contextmanager
def _hold_all() -> Iterator[None]:
    with _PROCESS, _THREAD:
        yield


def _allowed() -> int:
    """The user's limit, whether or not `alone` has lowered BLAS's count."""
    limits = _PROCESS.limits() + _THREAD.limits()
    return max(limits) if limits else _allowed_without_blas()


def _allowed_without_blas() -> int:
    """The cores, or any lower limit that the user has set. threadpoolctl cannot see Accelerate."""
    limits = [_cores()]
    for variable in LIMIT_VARIABLES:
        outermost = os.environ.get(variable, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            limits.append(int(outermost))
    limits += [library.get_num_threads() or 1 for library in _libraries("openmp")]
    return min(limits)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class _Blas:
    """One loaded library's count of threads."""

    count: Callable[[], int]
    set_count: Callable[[int], object]


class _Hold:
    """Holds some libraries to one thread: the first caller sets that, and the last one lifts it."""

    def __init__(self, process_wide: bool) -> None:
        self.process_wide = process_wide
        self.lock = threading.Lock()
        self.callers = 0
        self.lowered: list[tuple[_Blas, int]] = []  # each with the count that it had

    def limits(self) -> list[int]:
        """The libraries' counts, and those that this hold has replaced."""
        with self.lock:
            current = [blas.count() for blas in _blas(self.process_wide)]
            return current + [count for _, count in self.lowered]

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                self._lower()
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self._restore()

    def forget_parent(self) -> None:
        """A forked child has none of the threads that held the limit or the lock."""
        self._restore()
        self.__init__(self.process_wide)

    def _lower(self) -> None:
        for blas in _blas(self.process_wide):
            count = blas.count()
            if count > 1:  # a count of 1 may be another thread's hold, so it is never put back
                self.lowered.append((blas, count))
                blas.set_count(1)

    def _restore(self) -> None:
        for blas, count in self.lowered:
            if blas.count() == 1:  # or else the user has chosen another count meanwhile
                blas.set_count(count)
        self.lowered = []


class _ThreadHold(_Hold, threading.local):
    """A hold for each thread, as MKL and OpenMP keep a count for each."""


@functools.cache
def _blas(process_wide: bool) -> list[_Blas]:
    """The libraries that are known to have one count for the whole process, or else the rest."""
    libraries = list(filter(_has_threads, _libraries("blas")))
    if process_wide:
        return [_openblas(each) for each in libraries if _is_process_wide(each)]
    rest = [each for each in libraries if not _is_process_wide(each)]
    return [_Blas(each.get_num_threads, each.set_num_threads) for each in rest]


def _has_threads(library: Any) -> bool:
    """Some packages, such as SCS, bring a BLAS that is built for one thread. It shows no limit."""
    is_serial = getattr(library, "threading_layer", None) == "disabled"
    return not is_serial and library.get_num_threads() is not None


def _is_process_wide(library: Any) -> bool:
    return library.internal_api == "openblas" and library.threading_layer != "openmp"


def _openblas(library: Any) -> _Blas:
    """OpenBLAS's own functions, under the names that this build gives them.

    threadpoolctl makes the first thread that sets the count its owner, and ignores all others.
    """
    getter = next(name for name in library.check_symbols if hasattr(library.dynlib, name))
    setter = getter.replace("_get_", "_set_")
    return _Blas(getattr(library.dynlib, getter), getattr(library.dynlib, setter))


@functools.cache
def _libraries(api: str) -> list[Any]:
    """threadpoolctl's controllers, whose attributes differ from one library to the next."""
    return threadpoolctl.ThreadpoolController().select(user_api=api).lib_controllers


_PROCESS = _Hold(process_wide=True)
_THREAD = _ThreadHold(process_wide=False)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_PROCESS.forget_parent)
