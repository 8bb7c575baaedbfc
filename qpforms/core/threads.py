"""Share compiled loops among as many threads as BLAS may use."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
        threads = min([threads, *(library.num_threads for library in _blas_libraries())])
    if threads <= 1:
        return [job(slice(0, count))]
    first, *rest = (
        slice(*ends) for ends in pairwise(count * k // threads for k in range(threads + 1))
    )
    with ThreadPoolExecutor(len(rest)) as pool:
        others = [pool.submit(job, part) for part in rest]
        return [job(first), *(future.result() for future in others)]


@functools.cache
def _blas_libraries() -> list[Any]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
