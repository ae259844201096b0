"""Sharing a GPU with the rest of the program: its streams, its arrays and CuPy's memory pool."""

import threading
import weakref
from typing import Any, Generic, TypeVar

from gputree.kernels import foreign
from gputree.kernels.layouts import Array

Value = TypeVar("Value")

# The handles of CUDA's two default streams.
_LEGACY_STREAM = 1
_PER_THREAD_STREAM = 2


class Shared(Generic[Value]):
    """Device arrays that outlive the call which made them, so that any stream may use them next.

    A ``with`` block gives the value. The work that it queues comes after that of earlier blocks,
    and after the work that made the value. The host waits for none of it.
    """

    _has_moved = False  # whether a second stream has used it

    def __init__(self, cupy: Any, index: int, value: Value) -> None:
        self._cupy = cupy
        self._index = index
        self._value = value
        self._lock = threading.RLock()
        with cupy.cuda.Device(index):
            self._maker = self._user()
            self._latest_use = cupy.cuda.Event(disable_timing=True)
            self._latest_use.record()

    def _user(self) -> tuple[int, int]:
        """One handle stands for the per-thread default streams of all threads."""
        handle = self._cupy.cuda.get_current_stream().ptr
        return handle, threading.get_ident() if handle == _PER_THREAD_STREAM else 0

    def __enter__(self) -> Value:
        self._lock.acquire()
        try:
            with self._cupy.cuda.Device(self._index):
                self._has_moved |= self._user() != self._maker
                self._cupy.cuda.get_current_stream().wait_event(self._latest_use)
        except BaseException:
            self._lock.release()
            raise
        return self._value

    def __exit__(self, *exception: object) -> None:
        try:
            with self._cupy.cuda.Device(self._index):
                self._latest_use.record()
        finally:
            self._lock.release()

    def __del__(self) -> None:
        """A pool hands freed memory out again at once, to work on the stream that allocated it."""
        if self._has_moved:
            self._latest_use.synchronize()


class PoolLoan:
    """What a piece of work takes from CuPy's default memory pool, counted from now.

    The pool keeps freed memory for later arrays, where PyTorch or another process cannot have it.
    Under an allocator of the user's own, this pool does not change, and so nothing is done.
    """

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy = cupy
        self._index = index
        self._pool = cupy.get_default_memory_pool()
        with cupy.cuda.Device(index):
            self._used_bytes = self._pool.used_bytes()
            self._idle_bytes = self._pool.free_bytes()

    def is_in_use(self) -> bool:
        with self._cupy.cuda.Device(self._index):
            return self._pool.used_bytes() > self._used_bytes

    def give_back(self, spare_bytes: int) -> None:
        """Return the pool's idle memory to the driver, if it has grown by over ``spare_bytes``."""
        with self._cupy.cuda.Device(self._index):
            if self._pool.free_bytes() > self._idle_bytes + spare_bytes:
                self._pool.free_all_blocks()


def borrow(cupy: Any, array: Any) -> Array:
    """A view of another library's array on the current device, in order with that library's work.

    The tensors of PyTorch and JAX name no stream in their ``__cuda_array_interface__``. Under
    DLPack, they make our stream wait for theirs.
    """
    stream = cupy.cuda.get_current_stream()
    if foreign.is_tensor(array):
        # PyTorch refuses the per-thread default stream, which waits for the legacy one anyway.
        handle = stream.ptr if stream.ptr > _PER_THREAD_STREAM else _LEGACY_STREAM
        view = cupy.from_dlpack(foreign.exportable(array).__dlpack__(stream=handle))
    else:
        view = cupy.asarray(array)  # This waits for the stream that the interface names.
    # Once we let go, the owner may change or reuse the memory, and it knows nothing of our stream.
    weakref.finalize(view, _finish, cupy, view.device.id, stream).atexit = False
    return view


def _finish(cupy: Any, index: int, stream: Any) -> None:
    with cupy.cuda.Device(index):  # The default stream is that of the current device.
        stream.synchronize()
