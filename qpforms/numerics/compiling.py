"""While loops compile: count the time, say so once if it is long, and collect no garbage."""

import gc
import logging
import threading
import time
from typing import Any

from numba.core import event
from numba.core.caching import NullCache

PACKAGE = __name__.partition(".")[0]
QUIET_SECONDS = 2.0  # compilation that takes less in all goes unmentioned
NOTICE = "qpforms is compiling its loops. This is a one-time step: later runs load them from disk."
UNCACHED_NOTICE = (
    "qpforms is compiling its loops. That is a one-time step if they can be saved: "
    "set NUMBA_CACHE_DIR to a folder that can be written."
)


class _Watch(event.Listener):
    """numba sends these events under its compiler's lock, so from one thread at a time."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.has_told = False
        self._depth = 0  # a loop's helpers compile inside it
        self._started = 0.0
        self._was_collecting = False
        self._timer: threading.Timer | None = None

    def on_start(self, event: Any) -> None:
        dispatcher = event.data["dispatcher"]
        if not self._depth and str(dispatcher.py_func.__module__).partition(".")[0] != PACKAGE:
            return
        self._depth += 1
        if self._depth > 1:
            return
        self._started = time.perf_counter()
        # The compiler makes so many objects that collecting would take a seventh of its time.
        self._was_collecting = gc.isenabled()
        gc.disable()
        if not self.has_told:
            notice = UNCACHED_NOTICE if isinstance(dispatcher._cache, NullCache) else NOTICE
            self._timer = threading.Timer(QUIET_SECONDS - self.seconds, self._tell, [notice])
            self._timer.start()

    def on_end(self, event: Any) -> None:
        if not self._depth:
            return
        self._depth -= 1
        if self._depth:
            return
        self.seconds += time.perf_counter() - self._started
        if self._was_collecting:
            gc.enable()
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()

    def _tell(self, notice: str) -> None:
        self.has_told = True
        logging.getLogger(PACKAGE).warning(notice)


_WATCH = _Watch()
event.register("numba:compile", _WATCH)


def seconds() -> float:
    """How long this process has spent on compiling qpforms' loops."""
    return _WATCH.seconds
