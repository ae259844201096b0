"""Threads that run one kernel together.

Numba's own thread pools abort or hang in a forked child, and an executor's futures cost more than
a level of a small tree. These threads wait on a bare queue, and a child starts its own.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.cpu.runtime.spin_wait import spin_wait
from gputree.kernels.numba.interrupts import receive

# Under this many simple steps, waking another thread (about 50 us) costs more than it saves.
_MIN_STEPS_PER_THREAD = 100_000
ABORTED = 1 << 62  # the task counter after a signal, so that no thread takes a further task


class _Worker(NamedTuple):
    inbox: SimpleQueue
    wake_flag: np.ndarray  # int64 [1]: zero until there is work


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue) -> None:
    while True:
        function, arguments, outbox, n_done = inbox.get()
        try:
            outcome = function(*arguments)
        except BaseException as error:
            outcome = error
        del function, arguments
        wake_flag = np.zeros(1, np.int64)
        _idle.append(_Worker(inbox, wake_flag))
        outbox.put(outcome)
        del outcome
        spin_wait(n_done, wake_flag, 1)


def _acquire_worker() -> _Worker:
    try:
        return _idle.pop()
    except IndexError:
        # Compile it on this thread. Otherwise a fork could happen while the new thread holds the
        # compiler's lock.
        spin_wait(*np.zeros((2, 1), np.int64), 0)
        inbox: SimpleQueue = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="gputree", daemon=True).start()
        return _Worker(inbox, np.zeros(1, np.int64))


def threads_for(steps: int, n_threads: int) -> int:
    return max(1, min(n_threads, steps // _MIN_STEPS_PER_THREAD))


def parallel_run(
    n_threads: int, function: Callable[..., Any], *arguments: Any, long: bool = False
) -> list[Any]:
    """Call ``function(task_counter, *arguments)`` on each thread, this one among them.

    Threads take their tasks from the shared ``task_counter`` with ``fetch_add``. The results come
    back in any order. In a ``long`` call this thread only waits, because no signal can interrupt
    it inside a kernel.
    """
    if n_threads <= 1 and not long:
        return [function(np.zeros(1, np.int64), *arguments)]
    outbox: SimpleQueue = SimpleQueue()
    workers = [_acquire_worker() for _ in range(n_threads if long else n_threads - 1)]
    # Worker 0 spins on the task counter, so it starts only after this thread releases the GIL.
    task_counter = workers[0].wake_flag
    n_done = np.zeros(1, np.int64)
    try:
        for inbox, wake_flag in workers:
            inbox.put((function, (task_counter, *arguments), outbox, n_done))
            if wake_flag is not task_counter:
                wake_flag[0] = 1
        outcomes = [] if long else [function(task_counter, *arguments)]
        spin_wait(n_done, n_done, len(workers) + 1)  # this thread counts too
        outcomes += [receive(outbox) for _ in workers]
    except BaseException:
        task_counter[0] = ABORTED
        raise
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes
