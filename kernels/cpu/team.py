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


def together(n_threads: int, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Call ``kernel(ticket, *arguments)`` on each thread, this one among them.

    ``ticket`` is a shared counter, from which threads take their tasks with ``fetch_add``. The
    results come back in any order.
    """
    arguments = (np.zeros(1, np.int64), *arguments)
    if n_threads <= 1:
        return [kernel(*arguments)]
    outbox: SimpleQueue = SimpleQueue()
    for _ in range(n_threads - 1):
        _hire().put((kernel, arguments, outbox))
    outcomes = [kernel(*arguments)] + [outbox.get() for _ in range(n_threads - 1)]
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes
