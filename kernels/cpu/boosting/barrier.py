"""Barriers for threads that run the same compiled code, and meet every few microseconds."""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.runtime.thread_pool import ABORTED
from gputree.kernels.numba.jit import inline, routine

COUNTER_STRIDE = 16  # int64 from one thread's counter to the next, so that none share a cache line
_VERDICT = 1  # the place, beside thread 0's counter, where it says whether the threads go on
_GO, _STOP = 1, 2
_REPLY = 2  # the place there for the result of ``call_python``
_SPINS_BEFORE_YIELD = 20_000  # about 10 microseconds

PythonCallback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class CallbackFailed(Exception):
    """Ends every thread of a kernel. The callback has kept the real error."""


class Abandoned(Exception):
    """Ends a thread that waits for one that has failed."""


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]]
    )


@intrinsic
def _load_acquire(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.int64), emit


@intrinsic
def _store_release(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], _address(context, builder, signature, args), "release", 8)

    return types.void(array, types.int64, types.int64), emit


@intrinsic
def _yield_core(typing: Any) -> Any:
    """Let the operating system run another thread on this core, if one is waiting."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        shape = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [])

    return types.void(), emit


@intrinsic
def _call(typing: Any, address: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        shape = ir.FunctionType(word, [word, word])
        return builder.call(builder.inttoptr(args[0], shape.as_pointer()), args[1:])

    return types.int64(types.int64, types.int64, types.int64), emit


@routine
def barrier(counters: np.ndarray, thread: int, n_threads: int) -> None:
    """Wait until every thread has called this as often. Their earlier writes are then visible.

    It is a dissemination barrier. Each step doubles the number of threads that a thread has heard
    from, directly or through others, so 64 threads take six steps.
    """
    distance = int64(1)
    while distance < n_threads:
        wait_for(counters, thread, n_threads, distance)
        distance *= 2


@routine
def wait_for(counters: np.ndarray, thread: int, n_threads: int, distance: int) -> int:
    """One step of a barrier. Returns the thread that it waited for."""
    count = counters[thread * COUNTER_STRIDE] + 1
    _store_release(counters, thread * COUNTER_STRIDE, count)
    other = thread + distance - (n_threads if thread + distance >= n_threads else 0)
    n_spins = 0
    while _load_acquire(counters, other * COUNTER_STRIDE) < count:
        n_spins += 1
        if n_spins > _SPINS_BEFORE_YIELD:
            _yield_core()
            if _load_acquire(counters, _VERDICT) == _STOP:
                raise Abandoned
    return other


def abandon(counters: np.ndarray) -> None:
    """Python calls this for a thread that has failed, since the others would wait for ever."""
    counters[_VERDICT] = _STOP


@inline
def _wait_for_first(counters: np.ndarray, thread: int, n_threads: int) -> None:
    wait_for(counters, thread, n_threads, n_threads - thread)


@routine
def combine(
    counters: np.ndarray, thread: int, n_threads: int, rows: np.ndarray, n: int, is_max: bool
) -> None:
    """A barrier that leaves in ``rows[0]`` the sums or the maxima of the first ``n`` columns.

    ``rows`` is int64, with a row from each thread. They are combined in pairs, and then in pairs
    of pairs. Every thread may read the result, so another barrier must come before it changes.
    """
    own = rows[thread]
    distance = int64(1)
    while distance < n_threads:
        other = wait_for(counters, thread, n_threads, distance)
        for i in range(n if thread % (2 * distance) == 0 and other > thread else 0):
            own[i] = max(own[i], rows[other, i]) if is_max else own[i] + rows[other, i]
        distance *= 2
    if n_threads > 1:
        _wait_for_first(counters, thread, n_threads)


@routine
def call_python(
    counters: np.ndarray, thread: int, n_threads: int, address: int, request: int, n: int
) -> int:
    """Thread 0 calls the ``PythonCallback`` at an address, while all the others wait.

    Every thread returns its result, or raises ``CallbackFailed`` if that is negative.
    """
    barrier(counters, thread, n_threads)
    if thread == 0:
        counters[_REPLY] = _call(address, request, n)
    _wait_for_first(counters, thread, n_threads)
    if counters[_REPLY] < 0:
        raise CallbackFailed
    return counters[_REPLY]


@inline
def all_started(
    task_counter: np.ndarray, counters: np.ndarray, thread: int, n_threads: int
) -> bool:
    """Wait until every thread has taken its number. False if a signal ended the call first.

    Thread 0 decides for all, since one that went on alone would wait at a barrier for ever.
    """
    if thread >= ABORTED:
        return False
    if thread == 0:
        while _load_acquire(task_counter, 0) < n_threads:
            _yield_core()
        is_aborted = _load_acquire(task_counter, 0) >= ABORTED
        _store_release(counters, _VERDICT, _STOP if is_aborted else _GO)
    while not _load_acquire(counters, _VERDICT):
        _yield_core()
    return _load_acquire(counters, _VERDICT) == _GO
