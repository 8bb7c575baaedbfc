"""Share compiled loops among as many threads as BLAS may use."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, TypeVar

import threadpoolctl

T = TypeVar("T")

# Starting a thread costs about as much as this many simple operations.
WORK_PER_THREAD = 400_000

_LIMITING = threading.Lock()  # the limit is process-wide, and must be restored in order
if hasattr(os, "register_at_fork"):  # a child must not inherit it locked
    _free = _LIMITING.release
    os.register_at_fork(before=_LIMITING.acquire, after_in_parent=_free, after_in_child=_free)


def split(job: Callable[[slice], T], count: int, work: float) -> list[T]:
    """Run job on slices of range(count), in parallel if that pays, and return their results.

    Threads last for one call, so a forked process inherits none.
    """
    threads = min(count, int(work // WORK_PER_THREAD))
    if threads > 1:
        threads = min([threads, *(library.num_threads for library in _blas().lib_controllers)])
    if threads <= 1:
        return [job(slice(0, count))]
    first, *rest = (
        slice(*ends) for ends in pairwise(count * k // threads for k in range(threads + 1))
    )
    with ThreadPoolExecutor(len(rest)) as pool:
        others = [pool.submit(job, part) for part in rest]
        return [job(first), *(future.result() for future in others)]


def alone(work: float) -> AbstractContextManager[Any]:
    """Keep a call to SciPy's LAPACK on one thread, if it is large enough to wake others.

    SciPy and NumPy each bring a BLAS, and the idle threads of one starve the other.
    """
    return _one_thread() if work > 4000 else contextlib.nullcontext()


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    with _LIMITING, _blas().limit(limits=1):
        yield


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
