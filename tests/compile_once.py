"""Keeps the processes of ``pytest -n`` from compiling the same kernel at the same time.

The second process waits, and then finds the first one's code in the cache on disk.
"""

import os
from contextlib import contextmanager

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from gputree.kernels.numba.disk_cache import KernelCache


@contextmanager
def one_process_at_a_time(path):
    import fcntl  # Windows lacks it.

    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def share_numba_compilation(folder):
    """A kernel's callees are locked after it, and none calls back, so no lock waits for ever."""
    compile_alone = Dispatcher.compile

    def compile_in_turn(dispatcher, signature):
        if not isinstance(dispatcher._cache, KernelCache):
            return compile_alone(dispatcher, signature)
        function = dispatcher.py_func
        lock = os.path.join(folder, f"{function.__module__}.{function.__name__}.lock")
        with global_compiler_lock, one_process_at_a_time(lock):
            return compile_alone(dispatcher, signature)

    Dispatcher.compile = compile_in_turn
