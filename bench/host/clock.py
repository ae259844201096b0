"""A clock for the timer that stops while a stand-in does what a card would do by itself."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Clock:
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
