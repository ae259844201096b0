"""Letting Ctrl-C end a long call at once, and keeping it out of the places where it is not safe.

Python handles no signal while its main thread is in a kernel, so a long kernel runs on another.

To hand back a kernel's arrays and named tuples, Numba calls Python, and does not expect an
exception. But that is just where a signal that came during the kernel is handled, so
``KeyboardInterrupt`` would be lost, or would crash the process. Python also discards any exception
in the callback of a weak reference.
"""

import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from types import FrameType
from typing import Any

_RETRY_SECONDS = 0.005
_UNSAFE_MODULES = ("numba.core.serialize", "namedtuple_", "weakref", "_weakrefset")


def call_detached(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function on another thread, and wait. After Ctrl-C, it ends in the background."""
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="gputree", daemon=True).start()
    return outcome.result()


def _is_unsafe(frame: FrameType | None) -> bool:
    modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    return any(module.startswith(_UNSAFE_MODULES) for module in modules)


@contextmanager
def interruptible() -> Iterator[None]:
    """Within it, a Ctrl-C that lands in an unsafe place is sent again a moment later."""
    earlier = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        if _is_unsafe(frame):
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
        else:
            earlier(number, frame)

    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
