"""Compiling the kernels of a first fit on several cores.

Numba's compiler holds the GIL, so each further core needs a process. A *helper* imports the kernels
and then forks a child for each task. The children leave what they compile in the cache on disk::

    the fit:  binning, sampling ...................... loads the rest, compiles its optional units
    a child:  the main kernel, by running it on the table of ``rehearsals.py``
    a child:          a ``@unit`` of that kernel, as soon as the types of its call are known
    a child:  ``finish`` and prediction, which are needed last and so give way to the others

They tell each other nothing more: whoever comes second to a function waits for its lock, and then
loads it. So if a helper fails, or is stopped, the fit compiles what is missing by itself.
"""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

from gputree.kernels.cpu.rehearsals import REHEARSALS, finish_tree, predict
from gputree.kernels.numba import units

unchecked = set(REHEARSALS)  # A process looks into the cache only once for each.


@contextmanager
def compiling_ahead(name: str, will_predict: bool) -> Iterator[None]:
    """Surround a fit that will need the kernel of one of the ``REHEARSALS``."""
    kernel = REHEARSALS[name].kernel
    with ExitStack() as stack:
        if name in unchecked:
            unchecked.discard(name)
            is_first = not kernel._cache.has_any(kernel.targetctx)
            # Among the workers of a pool, only one gets this lock and starts a helper.
            if is_first and stack.enter_context(kernel._cache.locked("helper", seconds=0)):
                with suppress(OSError):
                    stack.enter_context(_helper(name, "predict" if will_predict else "finish"))
        yield


@contextmanager
def _helper(*tasks: str) -> Iterator[subprocess.Popen]:
    """A new interpreter, because a fork is unsafe beside threads, and ``multiprocessing`` would
    run the user's script again. It leads a process group, so one signal ends its children too."""
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        raise OSError("Python is embedded in another program.")
    settings = {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        "NUMBA_CACHE_DIR": numba.config.CACHE_DIR,
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *tasks],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is written, so this returns when the parent has died.
    os.killpg(os.getpid(), signal.SIGKILL)


def _giving_way(task: Callable[[], Any]) -> None:
    os.nice(5)
    task()


def _help(name: str, last: str) -> None:
    gc.disable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    kernel, rehearse = REHEARSALS[name]
    kernel.targetctx.refresh()  # Numba's own start is then shared by the children.
    forking = multiprocessing.get_context("fork")
    wanted, started = forking.SimpleQueue(), set()
    units.listeners.append(wanted.put)
    forking.Process(target=rehearse).start()
    forking.Process(
        target=_giving_way, args=[predict if last == "predict" else finish_tree]
    ).start()
    while forking.active_children() or not wanted.empty():
        if wanted.empty():
            time.sleep(0.02)
        elif (description := wanted.get()) not in started:
            started.add(description)
            forking.Process(target=units.load, args=[description]).start()


if __name__ == "__main__":
    _help(*sys.argv[1:])
