"""Letting a signal end a long call at once, and keeping it out of the places where it is not safe.

Python handles no signal while its main thread is in a kernel, so a long kernel runs on another.

Any signal's handler may raise, as those of Ctrl-C and of a job's time limit do. To hand back a
kernel's arrays and named tuples, Numba calls Python, and does not expect an exception. But that is
just where a signal that came during the kernel is handled, so the exception would be lost, or would
crash the process. A signal that lands in such a place is therefore held until the next call of
``run_held_handlers``.
"""

import _signal  # ``signal`` makes an enum of each handler, which costs more than a short kernel.
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ContextDecorator, suppress
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any, ClassVar, NamedTuple, TypeVar

Result = TypeVar("Result")

_SIGNALS = sorted(_signal.valid_signals())
# A signal does not end a wait for a lock on Windows, nor elsewhere if it goes to another thread.
_WAIT_SECONDS = 0.05

_held: dict[int, Callable[[], Any]] = {}


class _Guard(NamedTuple):
    """Stands in for the program's own handler of a signal."""

    handler: Callable[[int, FrameType | None], Any]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if interruptible.depth and _is_unsafe(frame):
            _held[number] = lambda: self.run(number, frame)
        else:
            self.run(number, frame)

    def run(self, number: int, frame: FrameType | None) -> None:
        self.handler(number, frame)
        if interruptible.depth:
            _guard_handlers()  # The handler may have installed another.


def _handlers() -> list[tuple[int, Any]]:
    """Each signal that has a handler written in Python, with that handler."""
    handlers = zip(_SIGNALS, map(_signal.getsignal, _SIGNALS), strict=True)
    return [pair for pair in handlers if callable(pair[1])]


def _guard_handlers() -> None:
    for number, handler in _handlers():
        if not isinstance(handler, _Guard):
            _signal.signal(number, _Guard(handler))


def _restore_handlers() -> None:
    for number, handler in _handlers():
        if isinstance(handler, _Guard):
            _signal.signal(number, handler.handler)


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class interruptible(ContextDecorator):
    """Within it, a signal that lands in an unsafe place is held.

    Each call of a kernel enters it. A function that calls many saves time by entering it first.
    """

    depth: ClassVar[int] = 0  # how many of these the main thread is in

    def __enter__(self) -> None:
        if _on_main_thread():
            if not interruptible.depth:
                _guard_handlers()
            interruptible.depth += 1

    def __exit__(self, *exception: object) -> None:
        if _on_main_thread():
            try:
                if interruptible.depth == 1:
                    _restore_handlers()
            finally:
                interruptible.depth -= 1
            run_held_handlers()


# Python discards an exception in the callback of a weak reference.
_UNSAFE_MODULES = ("numba.", "llvmlite.", "namedtuple_", "weakref", "_weakrefset")
# An exception in one of these could leave a lock taken, or a handler replaced.
_UNSAFE_CODE = {
    function.__code__
    for function in (
        threading.Condition.__enter__,
        threading.Condition.__exit__,
        threading.Thread.start,
        interruptible.__enter__,
        interruptible.__exit__,
    )
}


def holding_signals(function: Callable[..., Result]) -> Callable[..., Result]:
    """Mark a callback from compiled code, whose exception Python would print and discard."""
    _UNSAFE_CODE.add(function.__code__)
    return function


def _is_unsafe(frame: FrameType | None) -> bool:
    return frame is not None and any(
        caller.f_code in _UNSAFE_CODE
        or caller.f_globals.get("__name__", "").startswith(_UNSAFE_MODULES)
        for caller, _ in traceback.walk_stack(frame)
    )


def run_held_handlers() -> None:
    """Call it where an exception is safe."""
    if _held and _on_main_thread():
        try:
            _held.pop(next(iter(_held)))()
        finally:
            run_held_handlers()


def call_guarded(function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
    """The same as a call within ``interruptible``, but quicker if the caller is in one already."""
    if not interruptible.depth:
        with interruptible():
            return function(*arguments, **keywords)
    result = function(*arguments, **keywords)
    if _held:
        run_held_handlers()
    return result


def raise_if_from_signal(error: Exception) -> None:
    """For an ``except`` clause that could mistake a handler's exception for the one it expects."""
    run_held_handlers()
    if any(f.f_code is _Guard.run.__code__ for f, _ in traceback.walk_tb(error.__traceback__)):
        raise error


def receive(queue: SimpleQueue[Result]) -> Result:
    """``queue.get()``, in a way that a signal can end on every platform."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=_WAIT_SECONDS)
        run_held_handlers()


def result_of(future: Future[Result]) -> Result:
    """``future.result()``, in a way that a signal can end on every platform."""
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    future.add_done_callback(finished.put)
    del future  # Its error would refer to it through this frame, and the cycle would keep arrays.
    return receive(finished).result()


def call_detached(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function on another thread, and wait. After a signal, it ends in the background."""
    if not _on_main_thread():
        return function(*arguments)
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="gputree", daemon=True).start()
    return result_of(outcome)
