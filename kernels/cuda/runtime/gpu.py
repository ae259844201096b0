"""Devices, memory and launches: the only module that imports CuPy, which it does on first use."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gputree.kernels.backend import CompileError, Result
from gputree.kernels.costs import GpuState
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.compiling import Module, was_compiled
from gputree.kernels.cuda.runtime.launching import Kernel, Launch, Shape
from gputree.kernels.cuda.runtime.sharing import PoolLoan, Shared, borrow
from gputree.kernels.cuda.runtime.sources import as_macros
from gputree.kernels.cuda.runtime.staging import DownloadBuffers, StagingBuffers
from gputree.kernels.devices import gpu_of
from gputree.kernels.layouts import Array
from gputree.kernels.numba.interrupts import raise_if_from_signal

__all__ = ["Gpu", "Kernel", "Launch"]

_LEAST_CAPABILITY = 75  # Turing

# Values of cudaError_t.
_MEMORY_ALLOCATION = 2
_INITIALIZATION_ERROR = 3
_INSUFFICIENT_DRIVER = 35
_NO_DEVICE = 100
_FORKED = (
    "this process was forked from one that had used CUDA, which does not survive a fork; "
    "start it with the 'spawn' or 'forkserver' method of multiprocessing"
)

_owner: int | None = None  # the process in which CUDA was first reached from here
_has_started = False  # whether gputree has used a GPU in that process


def unusable_reason(index: int = 0) -> str | None:
    """Why GPU ``index`` cannot be used and how to mend that, or None if it can. Never raises."""
    if problem := _start_problem():
        return problem
    cuda = sys.modules["cupy"].cuda
    if not 0 <= index < (count := cuda.runtime.getDeviceCount()):
        return f"there is no GPU {index}: CUDA sees {count}, numbered from 0"
    if (capability := int(cuda.Device(index).compute_capability)) < _LEAST_CAPABILITY:
        return (
            f"the {gpu_names()[index]} is too old: it has compute capability {capability / 10}, "
            f"and gputree needs {_LEAST_CAPABILITY / 10}, as a T4, an RTX 20 or any later card "
            "has. Use another GPU, or device='cpu' with the table on the host"
        )
    return None


def _start_problem() -> str | None:
    global _owner
    if _owner not in (None, os.getpid()):
        return _FORKED
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except Exception as error:  # a broken installation can raise anything
        raise_if_from_signal(error)
        return _explain(error)
    _owner = os.getpid()
    return None


@cache
def _import_cupyx() -> None:
    """CuPy would import it at the first NumPy function on a device array.

    Importing it leaves the frames of the importing thread alive, and with them the arrays of a
    whole fit. A new thread has none of ours.
    """
    with ThreadPoolExecutor(1) as thread:
        thread.submit(import_module, "cupyx.scipy.special")


def _explain(error: Exception) -> str:
    install = (
        "pip install 'gputree[cuda12]' or 'gputree[cuda13]', as nvidia-smi's CUDA version says"
    )
    if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
        return f"CuPy is not installed: {install}"
    status = getattr(error, "status", None)
    if status == _INSUFFICIENT_DRIVER:
        return (
            "the NVIDIA driver is missing or too old for this CuPy: install or update it "
            "(in a container, run with --gpus all)"
        )
    if status == _MEMORY_ALLOCATION:
        return "the GPU's memory is full: nvidia-smi shows which programs hold it"
    if status == _NO_DEVICE:
        return "CUDA sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if status == _INITIALIZATION_ERROR:
        return f"CUDA failed to start ({error}), most likely because {_FORKED}"
    return f"CuPy does not work ({type(error).__name__}: {error}); remove it, then {install}"


def compile_problem(index: int) -> str | None:
    """Why a usable GPU cannot run code. Without NVRTC or CUDA's headers, CuPy still imports."""
    try:
        return _trial(sys.modules["cupy"], index)
    except MemoryError:
        return None  # it may pass, and the work that follows says how much it needs


@cache
def _trial(cupy: Any, index: int) -> str | None:
    try:
        gpu = Gpu(index)
        gpu.free_bytes()
        with gpu.current():
            np.negative(gpu.zeros(1, np.float64))  # CuPy's own kernels need NVRTC and the headers
    except MemoryError:
        raise
    except Exception as error:
        raise_if_from_signal(error)
        return _explain(error)
    return None


def has_started() -> bool:
    return _has_started


def gpu_state(index: int, file: str) -> GpuState:
    """What a usable GPU offers to work whose main kernels are in ``<file>.cu``."""
    cupy = sys.modules["cupy"]
    multiprocessors = cupy.cuda.Device(index).attributes["MultiProcessorCount"]
    try:
        is_compiled = was_compiled(cupy, index, file)
    except Exception as error:  # NVRTC is missing, which ``compile_problem`` explains.
        raise_if_from_signal(error)
        is_compiled = False
    return GpuState(_has_started, is_compiled, multiprocessors)


def gpu_names() -> list[str]:
    """The names of the GPUs that CUDA sees, by index."""
    if _start_problem():
        return []
    api = sys.modules["cupy"].cuda.runtime
    return [api.getDeviceProperties(i)["name"].decode() for i in range(api.getDeviceCount())]


def gpu_at(address: int) -> int:
    """The GPU that an address belongs to. An empty array has none, and counts as on the first."""
    if not address or _start_problem():
        return 0
    return sys.modules["cupy"].cuda.runtime.pointerGetAttributes(address).device


def gpu_identity(index: int) -> str:
    """A text that is equal for two processes of one host if they mean the same GPU.

    The slices of a partitioned card differ only in ``CUDA_VISIBLE_DEVICES``. Where a job scheduler
    shows each process its own card as number 0, they differ only in their place on the bus.
    """
    properties = sys.modules["cupy"].cuda.runtime.getDeviceProperties(index)
    place = [value for name, value in properties.items() if name.startswith("pci")]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"{visible.split(',')[index].strip() if visible else index} {place}"


class Gpu:
    """One GPU. All work goes to CuPy's current stream on it, and so happens in order.

    The methods select the device themselves; operators on its arrays need ``current()``.
    """

    def __init__(self, index: int = 0) -> None:
        global _has_started
        if reason := unusable_reason(index):
            raise RuntimeError(f"Cannot use cuda:{index}: {reason}.")
        import cupy

        _import_cupyx()
        _has_started = True
        self._cupy = cupy
        self.index = index
        attributes = cupy.cuda.Device(index).attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        # Bytes for one block, static and dynamic together.
        self.shared_limit: int = attributes["MaxSharedMemoryPerBlockOptin"]

    def current(self) -> AbstractContextManager[object]:
        """A context in which this is the calling thread's current device."""
        return self._cupy.cuda.Device(self.index)

    def select(self) -> None:
        """Make this the current device of a thread of our own, for good.

        A new thread starts on GPU 0. Leaving ``current()`` would select that GPU again, for which
        CUDA makes a context there, and takes memory.
        """
        self._cupy.cuda.Device(self.index).use()

    def free_bytes(self) -> int:
        """What could still be allocated, counting the idle blocks of CuPy's pool and its limit."""
        with self.current():
            pool = self._cupy.get_default_memory_pool()
            try:
                free = self._cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            except RuntimeError as error:
                if getattr(error, "status", None) != _MEMORY_ALLOCATION:
                    raise
                # This is the first call that needs a context, which takes memory too.
                raise MemoryError(f"Cannot use cuda:{self.index}: {_explain(error)}.") from error
            limit = pool.get_limit()
            return max(0, min(free, limit - pool.used_bytes())) if limit else free

    def loan(self) -> PoolLoan:
        return PoolLoan(self._cupy, self.index)

    def share(self, value: Result) -> AbstractContextManager[Result]:
        return Shared(self._cupy, self.index, value)

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        with self.current():
            return self._cupy.empty(shape, dtype)

    def zeros(self, shape: Shape, dtype: DTypeLike) -> Array:
        with self.current():
            return self._cupy.zeros(shape, dtype)

    def upload(self, array: np.ndarray) -> Array:
        """A C-contiguous copy on the device. Only a large one may wait for earlier launches."""
        array = np.asarray(array, order="C")
        is_large = array.nbytes > tuning.STAGING_BYTES and array.dtype.isnative
        with self.current():
            if array.dtype.names is None and not is_large:
                return self._cupy.asarray(array)
            # Records travel as bytes too, which leaves their padding and alignment alone.
            source = array.reshape(-1).view(np.uint8)
            if is_large:
                raw = _staging(self._cupy, self.index, tuning.STAGING_BYTES).upload(source)
            else:
                raw = self._cupy.asarray(source)
            return self._cupy.ndarray(array.shape, array.dtype, raw.data)

    def read(self, array: Array) -> np.ndarray:
        """A copy on the host, once all earlier work has finished."""
        with self.current():
            return array.get()

    def later_reader(self) -> Callable[[Array, np.ndarray], None]:
        """A function that copies a contiguous array into a host array of the same size.

        Any thread may call it later. It waits only for the work that has been queued by now.
        """
        with self.current():
            written = self._cupy.cuda.Event(disable_timing=True)
            written.record(self._cupy.cuda.get_current_stream())

        def read_into(array: Array, target: np.ndarray) -> None:
            if array.size:
                with self.current():
                    source = self._cupy.ndarray((array.nbytes,), np.uint8, array.data)
                    buffers = _downloads(self._cupy, self.index, tuning.STAGING_BYTES)
                    buffers.download(source, written, target.reshape(-1).view(np.uint8))

        return read_into

    def read_together(self, *arrays: Array) -> list[np.ndarray]:
        """Several contiguous arrays of numbers in one read. List those of wider items first."""
        with self.current():
            parts = [array.reshape(-1).view(np.uint32) for array in arrays if array.size]
            words = self._cupy.concatenate(parts).get()
        stops = np.cumsum([array.nbytes // 4 for array in arrays])
        return [
            part.view(array.dtype).reshape(array.shape)
            for part, array in zip(np.split(words, stops[:-1]), arrays, strict=True)
        ]

    def adopt(self, array: object) -> Array:
        """Any library's CUDA array: in place, or copied from another GPU."""
        home = gpu_of(array) or 0
        with self._cupy.cuda.Device(home):
            there = array if isinstance(array, self._cupy.ndarray) else borrow(self._cupy, array)
            # CuPy's copy between GPUs does not wait for the source's work, and refuses strides.
            return there if home == self.index else self.upload(there.get())

    def kernel(self, file: str, name: str, **defines: object) -> Kernel:
        """The launcher ``(grid, block, *arguments, shared=0)`` of a kernel in ``<file>.cu``.

        ``name`` is an ``extern "C"`` kernel, or an instance of a template, such as ``f<int>``.
        ``defines`` become macros, as in ``source``. An argument is a device array, None for a
        null pointer, a NumPy scalar of the parameter's exact type, or a named tuple of these
        for a struct with the same fields. A grid without blocks launches nothing.

        The file starts to compile now, and the first launch waits for it.
        """
        with _launchers_lock:
            return _launcher(self._cupy, self.index, file, name, **defines)


@cache
def _staging(cupy: Any, index: int, n_bytes: int) -> StagingBuffers:
    """The buffers of the current device, which is ``index``, since an event serves only one."""
    return StagingBuffers(cupy, n_bytes)


@cache
def _downloads(cupy: Any, index: int, n_bytes: int) -> DownloadBuffers:
    return DownloadBuffers(cupy, n_bytes)


_module = cache(Module)
# A forest's threads all ask for the same module at once, and ``cache`` would let each compile it.
_launchers_lock = threading.Lock()


@cache
def _launcher(cupy: Any, index: int, file: str, name: str, **defines: Any) -> Kernel:
    macros = as_macros(defines)
    with _compiling(file):
        module = _module(cupy, index, file, (name,) if "<" in name else (), macros)

    def load() -> Any:
        with _compiling(file):
            return module.function(name)

    return Kernel(cupy, index, load)


@contextmanager
def _compiling(file: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # NVRTC, its loader and the driver each have their own
        raise_if_from_signal(error)
        # ``compile_problem`` has shown that CuPy works, so the fault is the driver's or the file's.
        cause = _explain(error) if hasattr(error, "status") else error
        raise CompileError(f"{file}.cu cannot be compiled: {cause}") from error
