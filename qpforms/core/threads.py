"""Share compiled loops among as many threads as BLAS may use."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, TypeVar

import threadpoolctl

T = TypeVar("T")

# Starting a thread costs about as much as this many simple operations.
WORK_PER_THREAD = 400_000


def split(job: Callable[[slice], T], count: int, work: float) -> list[T]:
    """Run job on slices of range(count), in parallel if that pays, and return their results.

    Threads last for one call, so a forked process inherits none.
    """
    threads = min(count, int(work // WORK_PER_THREAD))
    if threads > 1:
        threads = min(threads, _SERIAL.allowed())
    if threads <= 1:
        return [job(slice(0, count))]
    first, *rest = (
        slice(*ends) for ends in pairwise(count * k // threads for k in range(threads + 1))
    )
    with ThreadPoolExecutor(len(rest)) as pool:
        others = [pool.submit(job, part) for part in rest]
        return [job(first), *(future.result() for future in others)]


def alone(wanted: bool = True) -> AbstractContextManager[Any]:
    """Keep BLAS on one thread, but leave `split` its own.

    After a small job BLAS's threads spin, and starve all others: those of `split`, and those of the
    second BLAS, as NumPy and SciPy each bring one.
    """
    return _SERIAL if wanted else contextlib.nullcontext()


class _Serial:
    """The limit is process-wide, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.before: list[int] = []

    def allowed(self) -> int:
        """The user's limit. Some packages bring a BLAS that is built for one thread."""
        with self.lock:
            return max(self.before or _counts(), default=1)

    def __enter__(self) -> None:
        with self.lock:
            self.callers += 1
            if self.callers == 1:
                self.before = _counts()
                self._set([1] * len(self.before))

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self._set(self.before)
                self.before = []

    def forget_parent(self) -> None:
        """A forked child has none of the threads that held the limit or the lock."""
        self._set(self.before)
        self.__init__()

    def _set(self, counts: list[int]) -> None:
        if max(self.before, default=1) > 1:
            for library, count in zip(_blas(), counts, strict=True):
                library.set_num_threads(count)


def _counts() -> list[int]:
    return [library.get_num_threads() for library in _blas()]


@functools.cache
def _blas() -> list[Any]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


_SERIAL = _Serial()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SERIAL.forget_parent)
