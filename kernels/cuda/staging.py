"""Large uploads, through two buffers of pinned host memory that are used again and again."""

import threading
from itertools import cycle
from typing import Any

import numpy as np

from gputree.kernels.layouts import Array


class StagingBuffers:
    """The host fills one buffer while the other crosses the bus.

    Left to itself, CuPy pins a copy of the whole array, and sends nothing until that is complete.
    """

    def __init__(self, cupy: Any, n_bytes: int) -> None:
        self._cupy = cupy
        self._n_bytes = n_bytes
        self._lock = threading.Lock()
        self._buffers = cycle([self._new_buffer(), self._new_buffer()])

    def _new_buffer(self) -> tuple[np.ndarray, Any]:
        """A buffer, and the event that tells when its latest contents have been sent."""
        memory = self._cupy.cuda.alloc_pinned_memory(self._n_bytes)
        sent = self._cupy.cuda.Event(disable_timing=True)
        return np.frombuffer(memory, np.uint8, self._n_bytes), sent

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
