"""The time limit, iteration count and progress bar of one solve."""

import sys
import time
from typing import Any

QUIET_SECONDS = 2.0  # a solve that is over sooner shows no bar


class Clock:
    """With `progress=None`, a bar appears in a terminal or a notebook once the solve is slow."""

    def __init__(self, time_limit: float | None = None, progress: bool | None = False) -> None:
        self.iterations = 0
        self._start = time.perf_counter()
        self._limit = float("inf") if time_limit is None else time_limit
        self._bar: Any = None
        if progress is None:
            watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            self._bar_after = QUIET_SECONDS if watched else float("inf")
        else:
            self._bar_after = 0.0 if progress else float("inf")

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        return self._limit - self.seconds

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def tick(self, stage: str) -> bool:
        """Count one iteration, and say whether there is time for it."""
        self.iterations += 1
        if self.seconds >= self._bar_after:
            if self._bar is None:
                from tqdm.auto import tqdm

                self._bar = tqdm(initial=self.iterations - 1, leave=False)
            self._bar.set_description(stage, refresh=False)
            self._bar.update()
        return not self.expired

    def __enter__(self) -> "Clock":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
