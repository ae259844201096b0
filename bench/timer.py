"""The timer of every benchmark, which is that of `gputree.compare`, and a clock for it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gputree.comparison.timer import Timing, timed

__all__ = ["Clock", "Timing", "timed"]


class Clock:
    """It can be stopped while a stand-in does what a card would do by itself."""

    def __init__(self, read: Callable[[], float] = time.process_time) -> None:
        self._read = read
        self._skipped = 0.0
        self._depth = 0

    def __call__(self) -> float:
        return self._read() - self._skipped

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._depth += 1
        start = self._read()
        try:
            yield
        finally:
            self._depth -= 1
            self._skipped += 0.0 if self._depth else self._read() - start

    def skipping(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.stopped()(function)
