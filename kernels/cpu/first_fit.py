"""Compiling the kernels of a first fit on several cores.

Numba's compiler holds the GIL, so each further core needs a process. A *helper* imports the
kernels, and then forks a child for each task. They leave what they compile in the cache on disk::

    the fit:  binning, sampling ...................... loads the rest, compiles its optional units
    a child:  the main kernel, by running it on the table of ``rehearsals.py``
    a child:          a ``@unit`` of that kernel, as soon as the types of its call are known
    a child:  ``finish`` and prediction, which are needed last and so give way to the others

They tell each other nothing more: whoever comes second to a function waits for its lock, and then
loads it. So if a helper fails, or is stopped, the fit compiles what is missing by itself.
"""

import gc
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
import numpy as np

from gputree.kernels.cpu.rehearsals import REHEARSALS
from gputree.kernels.numba import units
from gputree.kernels.numba.jit import routine

unchecked = set(REHEARSALS)  # A process looks into the cache only once for each.
_helpers: ContextVar[subprocess.Popen] = ContextVar("helper")


@contextmanager
def compiling_ahead(*names: str) -> Iterator[None]:
    """Surround work that will need the kernels of some ``REHEARSALS``. It may be nested."""
    with ExitStack() as stack:
        for name in names:
            if _claim(name, stack):
                with suppress(OSError):
                    helper: Any = _helpers.get(None) or stack.enter_context(_helper())
                    helper.stdin.write(f"{name}\n".encode())
        yield


def _claim(name: str, stack: ExitStack) -> bool:
    """Whether the kernel is missing. Among the workers of a pool, only one is told so."""
    if name not in unchecked:
        return False
    unchecked.discard(name)
    kernel = REHEARSALS[name].kernel
    if kernel._cache.has_any(kernel.targetctx):
        return False
    return stack.enter_context(kernel._cache.locked("helper", seconds=0))


@contextmanager
def _helper() -> Iterator[subprocess.Popen]:
    """A new interpreter, because a fork is unsafe beside threads, and ``multiprocessing`` would
    run the user's script again. It leads a process group, so one signal ends its children too."""
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        raise OSError("Python is embedded in another program.")
    settings = {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        "NUMBA_CACHE_DIR": numba.config.CACHE_DIR,
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        process_group=0,
    ) as process:
        token = _helpers.set(process)
        try:
            yield process
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            _helpers.reset(token)


def _listen(put: Callable[[str], None]) -> None:
    """Pass on the names that the fit writes. Its end of the pipe closes even if it is killed."""
    for line in io.FileIO(0):  # A child would wait for the lock of ``sys.stdin`` for ever.
        put(line.decode().strip())
    os.killpg(os.getpid(), signal.SIGKILL)


def _run(task: str) -> None:
    """``task`` is the name of a rehearsal, or the description of a unit."""
    if task in REHEARSALS:
        os.nice(REHEARSALS[task].niceness)
        REHEARSALS[task].run()
    else:
        units.load(task)


@routine
def _exercise(values: np.ndarray) -> int:
    total = 0
    for i in range(len(values[1:])):
        total += min(values[i], 1) * max(i, 1)
    return total


def _help() -> None:
    gc.disable()
    forking = multiprocessing.get_context("fork")
    tasks = forking.SimpleQueue()
    units.listeners.append(tasks.put)
    threading.Thread(target=_listen, args=[tasks.put], daemon=True).start()
    _exercise.compile((numba.int64[::1],))  # Numba's own start is then shared by the children.
    started = set()
    while True:
        if (task := tasks.get()) not in started:
            started.add(task)
            forking.Process(target=_run, args=[task]).start()


if __name__ == "__main__":
    _help()
