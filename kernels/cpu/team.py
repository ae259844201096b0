"""Threads that run one kernel together.

Numba's own thread pools abort or hang in a forked child, and an executor's futures cost more than
a level of a small tree. These threads wait on a bare queue, and a child starts its own.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

# Under this many simple steps, waking another thread (about 50 us) costs more than it saves.
_WORTH_A_THREAD = 100_000

_idle: list[SimpleQueue] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue) -> None:
    while True:
        function, arguments, outbox = inbox.get()
        try:
            outcome = function(*arguments)
        except BaseException as error:
            outcome = error
        del function, arguments
        _idle.append(inbox)
        outbox.put(outcome)
        del outcome


def _hire() -> SimpleQueue:
    try:
        return _idle.pop()
    except IndexError:
        inbox: SimpleQueue = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="gputree", daemon=True).start()
        return inbox


def threads_for(steps: int, n_threads: int) -> int:
    return max(1, min(n_threads, steps // _WORTH_A_THREAD))


def together(
    n_threads: int, kernel: Callable[..., Any], *arguments: Any, long: bool = False
) -> list[Any]:
    """Call ``kernel(ticket, *arguments)`` on each thread, this one among them.

    ``ticket`` is a shared counter, from which threads take their tasks with ``fetch_add``. The
    results come back in any order. In a ``long`` call this thread only waits, since Ctrl-C cannot
    reach it inside a kernel.
    """
    ticket = np.zeros(1, np.int64)
    if n_threads <= 1 and not long:
        return [kernel(ticket, *arguments)]
    outbox: SimpleQueue = SimpleQueue()
    n_hired = n_threads if long else n_threads - 1
    try:
        for _ in range(n_hired):
            _hire().put((kernel, (ticket, *arguments), outbox))
        outcomes = [] if long else [kernel(ticket, *arguments)]
        outcomes += [outbox.get() for _ in range(n_hired)]
    except KeyboardInterrupt:
        ticket[0] = 1 << 62  # the others take no further task
        raise
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes
