"""An emulated card for every process of a GPU check, with the parts of CuPy that only it uses."""

import atexit
import os
import sys
from contextlib import ExitStack
from time import perf_counter

from tests.emulator import emulated_gpu

_until_exit = ExitStack()
atexit.register(_until_exit.close)


def plug_in(kernel_cache=None):
    card = _until_exit.enter_context(emulated_gpu(checks=False, kernel_cache=kernel_cache))
    cupy = sys.modules["cupy"]

    class TimedEvent(cupy.cuda.Event):
        def record(self, stream=None):
            super().record(stream)
            self.time = perf_counter()

    cupy.cuda.Event = TimedEvent
    cupy.cuda.get_elapsed_time = lambda start, stop: 1000 * (stop.time - start.time)
    cupy.cuda.runtime.driverGetVersion = lambda: 13000
    cupy.cuda.runtime.deviceSynchronize = lambda: cupy.cuda.get_current_stream().synchronize()
    cupy.get_default_memory_pool().set_limit = lambda size: setattr(card, "memory", size)
    cupy.cuda.set_allocator = lambda allocator: None


def work(fault, variables, job, pipe, log):
    """Plug the card into a job's process, which may come from a server that other tests share."""
    from bench.gpu_check import jobs

    os.environ.update(variables)
    plug_in(kernel_cache=log.parent)
    if fault:
        fault()
    jobs._work(job, pipe, log)


def plant_a_wrong_bootstrap():
    """Make the card draw other rows than the CPU does."""
    from gputree.kernels.cuda.backend import CudaBackend

    draw = CudaBackend.draw
    CudaBackend.draw = lambda backend, how, keys: draw(backend, how, keys + 1)
