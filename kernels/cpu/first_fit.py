"""Compiling the kernels of a first fit on two cores.

Numba's compiler holds the GIL, so the second core needs a second process. That *helper* runs the
fit's main kernel on the table of ``rehearsals.py``, and so leaves it in the cache on disk.
Meanwhile this process compiles that kernel's largest routine, and the kernels that follow it::

    helper:        the kernel up to its search ... links the search, the rest of the kernel
    this process:  the search, ``finish``, and then the fit: binning ... loads the kernel

Neither tells the other anything: whoever comes second to a function waits for its lock, and then
loads it. So if the helper fails, or is stopped, the fit compiles what is missing by itself.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numba

from gputree.kernels.cpu.rehearsals import REHEARSALS, predict

unchecked = set(REHEARSALS)  # A process looks into the cache only once for each.


@contextmanager
def compiling_ahead(name: str, will_predict: bool) -> Iterator[None]:
    """Surround a fit that will need the kernel of one of the ``REHEARSALS``."""
    rehearsal = REHEARSALS[name]
    with ExitStack() as stack:
        if name in unchecked:
            unchecked.discard(name)
            kernel, search = rehearsal.kernel, rehearsal.search
            is_first = not any(f._cache.has_any(f.targetctx) for f in (kernel, search))
            # Among the workers of a pool, only one gets this lock and starts a helper.
            if is_first and stack.enter_context(kernel._cache.locked("helper", seconds=0)):
                with suppress(OSError):
                    stack.enter_context(_helper(name))
                rehearsal.compile_search()
                if will_predict:
                    predict()
        yield


@contextmanager
def _helper(name: str) -> Iterator[subprocess.Popen]:
    """A new interpreter, because a fork is unsafe beside threads, and ``multiprocessing`` would
    run the user's script again."""
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        raise OSError("Python is embedded in another program.")
    settings = {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        "NUMBA_CACHE_DIR": numba.config.CACHE_DIR,
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, name],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is written, so this returns when the parent has died.
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    REHEARSALS[sys.argv[1]].run_kernel()
