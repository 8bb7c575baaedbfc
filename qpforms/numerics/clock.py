"""The time limit, iteration count and progress bar of one solve."""

import sys
import time
from typing import Any

from qpforms.numerics import compiling

QUIET_SECONDS = 2.0  # a solve that is over sooner shows no bar
# A call that cannot be interrupted may take this long, or this share of the time limit. That is
# judged at this many operations a second, which one core of the last ten years can do in BLAS.
LONGEST_CALL, LONGEST_SHARE, OPERATIONS_PER_SECOND = 0.8, 0.2, 2e10


class Clock:
    """With `progress=None`, a bar appears in a terminal or a notebook once the solve is slow."""

    def __init__(self, time_limit: float | None = None, progress: bool | None = False) -> None:
        self.iterations = 0
        self._start = _now()
        self._limit = float("inf") if time_limit is None else time_limit
        self._bar: Any = None
        if progress is None:
            watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            self._bar_after = QUIET_SECONDS if watched else float("inf")
        else:
            self._bar_after = 0.0 if progress else float("inf")

    @property
    def seconds(self) -> float:
        return _now() - self._start

    @property
    def remaining(self) -> float:
        return self._limit - self.seconds

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def allows(self, operations: float) -> bool:
        """Whether one call of this size would overrun the limit by little, if at all."""
        return operations / OPERATIONS_PER_SECOND <= self._grace

    def reserve(self, operations: float) -> bool:
        """Whether a call that nothing can replace would end in time. If not, the time is up."""
        if operations / OPERATIONS_PER_SECOND > self.remaining + self._grace:
            self._limit = 0.0
        return not self.expired

    @property
    def _grace(self) -> float:
        return max(LONGEST_CALL, LONGEST_SHARE * self._limit)

    def tick(self, stage: str) -> bool:
        """Count one iteration, and say whether there is time for it."""
        self.iterations += 1
        if self.seconds >= self._bar_after:
            if self._bar is None:
                self._bar = _open_bar(self.iterations - 1)
            self._bar.set_description_str(stage, refresh=False)
            self._bar.update()
        return not self.expired

    def __enter__(self) -> "Clock":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _now() -> float:
    """The time, which stands still while loops compile."""
    return time.perf_counter() - compiling.seconds()


def _open_bar(done: int) -> Any:
    from tqdm import tqdm

    ipython = sys.modules.get("IPython")
    is_notebook = hasattr(ipython and ipython.get_ipython(), "kernel")
    return tqdm(initial=done, leave=False, file=_NotebookLine() if is_notebook else None)


class _NotebookLine:
    """A line of a cell's output, as a file in which tqdm can rewrite its bar.

    A widget would leave a reference behind, which shows as an error once the notebook is reopened.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle = DisplayHandle()
        self._handle.display({"text/plain": ""}, raw=True)

    def write(self, line: str) -> None:
        words = line.strip()
        self._handle.update({"text/plain": words} if words else {}, raw=True)

    def flush(self) -> None:
        """Each line was sent as it was written."""
