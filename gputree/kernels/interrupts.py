"""Keeping Ctrl-C out of the places where it is not safe.

To hand back a kernel's arrays and named tuples, Numba calls Python, and does not expect an
exception. But that is just where a signal that came during the kernel is handled, so
``KeyboardInterrupt`` would be lost, or would crash the process. Python also discards any exception
in the callback of a weak reference.
"""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.005
_UNSAFE_MODULES = ("numba.core.serialize", "namedtuple_", "weakref", "_weakrefset")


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
