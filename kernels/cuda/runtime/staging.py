"""Large copies, through buffers of pinned host memory that are used again and again."""

import threading
from itertools import cycle
from typing import Any

import numpy as np

from gputree.kernels.layouts import Array


class _PinnedPair:
    """Two buffers. The host works on one while the other crosses the bus."""

    def __init__(self, cupy: Any, n_bytes: int) -> None:
        self._cupy = cupy
        self._n_bytes = n_bytes
        self._lock = threading.Lock()
        self._buffers = cycle([self._new_buffer(), self._new_buffer()])

    def _new_buffer(self) -> tuple[np.ndarray, Any]:
        """A buffer, and the event that tells when its latest contents have crossed the bus."""
        memory = self._cupy.cuda.alloc_pinned_memory(self._n_bytes)
        crossed = self._cupy.cuda.Event(disable_timing=True)
        return np.frombuffer(memory, np.uint8, self._n_bytes), crossed


class StagingBuffers(_PinnedPair):
    """For uploads. CuPy would pin a copy of the whole array, and send nothing until it had that."""

    def upload(self, source: np.ndarray) -> Array:
        """Copy contiguous bytes, uint8 [n], to the current device."""
        target = self._cupy.empty(len(source), np.uint8)
        stream = self._cupy.cuda.get_current_stream()
        with self._lock:
            for start in range(0, len(source), self._n_bytes):
                piece = source[start : start + self._n_bytes]
                buffer, sent = next(self._buffers)
                sent.synchronize()
                buffer[: len(piece)] = piece
                target[start : start + len(piece)].set(buffer[: len(piece)], stream)
                sent.record(stream)
        return target


class DownloadBuffers(_PinnedPair):
    """For downloads. They have a stream of their own, and so neither stop nor await any kernel."""

    def __init__(self, cupy: Any, n_bytes: int) -> None:
        super().__init__(cupy, n_bytes)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def download(self, source: Array, written: Any, target: np.ndarray) -> None:
        """Copy contiguous bytes, uint8 [n], from the current device after the event ``written``."""

        def request(start: int) -> tuple[np.ndarray, Any]:
            piece = source[start : start + self._n_bytes]
            buffer, arrived = next(self._buffers)
            piece.get(self._stream, out=buffer[: len(piece)], blocking=False)
            arrived.record(self._stream)
            return buffer[: len(piece)], arrived

        with self._lock:
            self._stream.wait_event(written)
            following = request(0)
            for start in range(0, len(target), self._n_bytes):
                buffer, arrived = following
                if (stop := start + len(buffer)) < len(target):
                    following = request(stop)
                arrived.synchronize()
                target[start:stop] = buffer
