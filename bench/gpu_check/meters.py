"""What a fit does on the card: the time of each kernel, and the most memory in use."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from gputree.kernels.cuda.runtime.gpu import Kernel

_SAMPLE_SECONDS = 0.002
_MOST_UNREAD_LAUNCHES = 4096


class KernelTimes:
    """The time between two events around each launch of gputree's kernels, summed by name."""

    def __init__(self) -> None:
        import cupy

        self.seconds: dict[str, float] = {}
        self.launches: Counter[str] = Counter()
        self._cuda = cupy.cuda
        self._unread: deque[tuple[str, Any, Any]] = deque()
        self._lock = threading.Lock()  # Another thread must not launch between the two events.

    @contextmanager
    def recording(self) -> Iterator[None]:
        bind = Kernel.bind

        def bind_timed(kernel: Kernel, *arguments: Any, **options: Any) -> Callable[[], None]:
            launch = bind(kernel, *arguments, **options)
            return lambda: self._time(kernel._function.name, launch)

        with mock.patch.object(Kernel, "bind", bind_timed):
            yield
        while self._unread:
            self._read_oldest()

    def _time(self, name: str, launch: Callable[[], None]) -> None:
        start, stop = self._cuda.Event(), self._cuda.Event()
        with self._lock:
            start.record()
            launch()
            stop.record()
            self._unread.append((name, start, stop))
            if len(self._unread) > _MOST_UNREAD_LAUNCHES:
                self._read_oldest()

    def _read_oldest(self) -> None:
        name, start, stop = self._unread.popleft()
        stop.synchronize()
        milliseconds = self._cuda.get_elapsed_time(start, stop)
        self.seconds[name] = self.seconds.get(name, 0.0) + milliseconds / 1000
        self.launches[name] += 1


class LeastFreeMemory:
    """Samples the card's free bytes, which shows the allocations of any library."""

    def __init__(self) -> None:
        import cupy

        self._ask = cupy.cuda.runtime.memGetInfo
        self._is_over = threading.Event()
        cupy.get_default_memory_pool().free_all_blocks()
        self.bytes: int = self._ask()[0]

    @contextmanager
    def recording(self) -> Iterator[None]:
        sampler = threading.Thread(target=self._sample)
        sampler.start()
        try:
            yield
        finally:
            self._is_over.set()
            sampler.join()

    def _sample(self) -> None:
        while not self._is_over.wait(_SAMPLE_SECONDS):
            self.bytes = min(self.bytes, self._ask()[0])
