"""Choosing a back end. Each is imported by name when first needed, so CuPy is never required."""

import os
import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import numpy as np

from gputree.kernels import costs, foreign
from gputree.kernels.backend import Backend, CompileError, Loan, Result
from gputree.kernels.cores import allowed_threads, usable_cores
from gputree.kernels.costs import GpuState, Work
from gputree.kernels.tracebacks import forget_variables

# What the driver leaves on Linux, and under WSL.
_NVIDIA_FILES = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
# Giving memory back makes the host wait, so a stream of small predictions keeps this much.
_PREDICTION_SPARE_BYTES = 64 << 20

# Inside ``falling_back``, a loan for each time that a GPU has been chosen.
_loans: ContextVar[list[Loan]] = ContextVar("loans")


def _runtime() -> Any:
    return import_module("gputree.kernels.cuda.runtime.gpu")


def cuda_problem(index: int = 0) -> str | None:
    """Why that GPU cannot be used and what to do about it, or None if it can."""
    return _runtime().unusable_reason(index) or _runtime().compile_problem(index)


def has_driver() -> bool:
    return any(map(os.path.exists, _NVIDIA_FILES))


def gpu_names() -> list[str]:
    return _runtime().gpu_names()


def gpu_identity(index: int) -> str:
    return _runtime().gpu_identity(index)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 are all that the process is allowed, -2 all but one, and so on.

    A positive number overrides OpenMP's limit. Threads beyond the cores would only wait for each
    other, so none are started.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 asks for no threads. Use None for all cores, or a number.")
    if n_jobs is None or n_jobs < 0:
        return max(1, allowed_threads() + 1 + int(n_jobs or -1))
    return min(int(n_jobs), usable_cores())


def cpu(n_jobs: int | None = None) -> Backend:
    return import_module("gputree.kernels.cpu.backend").CpuBackend(thread_count(n_jobs))


def compiling_ahead(backend: Any, *rehearsals: str) -> AbstractContextManager[None]:
    """See ``kernels/cpu/first_fit.py``."""
    if backend.name != "cpu" or backend.n_threads == 1:
        return nullcontext()
    return import_module("gputree.kernels.cpu.first_fit").compiling_ahead(*rehearsals)


def is_surely_cpu(device: str) -> bool:
    """Whether this setting of ``device`` trains on the CPU, whatever the table."""
    return device == "cpu" or (device == "auto" and not has_driver())


def cuda(index: int) -> Backend:
    return import_module("gputree.kernels.cuda.backend").CudaBackend(index)


def gpu_of(array: Any) -> int | None:
    """The GPU that holds an array, or None for one that is on the host or on several devices."""
    if isinstance(array, np.ndarray):
        return None
    if foreign.is_tensor(array):
        return foreign.dlpack_gpu(array)
    if hasattr(array, "__cuda_array_interface__"):
        return _runtime().gpu_at(array.__cuda_array_interface__["data"][0])
    return None


def to_host(array: Any) -> Any:
    """A CUDA array or a tensor as a NumPy array; anything else as it is."""
    if (index := gpu_of(array)) is not None:
        backend = cuda(index)
        return backend.read(backend.adopt(array))
    return np.asarray(foreign.exportable(array)) if foreign.is_tensor(array) else array


def _named_gpu(device: str) -> int | None:
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d{1,4}))?", device)):
        raise ValueError(f"device={device!r} is unknown. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    return int(match[1]) if match[1] else None


def check_choice(device: str, n_jobs: int | None) -> None:
    _named_gpu(device)
    thread_count(n_jobs)


def for_training(device: str, n_jobs: int | None, work: Work | None, holder: int | None) -> Backend:
    """The back end for a fit whose data is on GPU ``holder``, or on the host.

    With no ``work`` to weigh, ``"auto"`` takes any usable GPU.
    """
    host = cpu(n_jobs)
    named = _named_gpu(device)
    if device.startswith("cuda"):
        return _chosen(cuda((holder or 0) if named is None else named))
    if device == "cpu":
        return host
    return _chosen(_gpu_if_better(holder or 0, n_jobs, work if holder is None else None) or host)


def for_prediction(device: str, n_jobs: int | None, work: Work, holder: int | None) -> Backend:
    """As for training, but a model that was trained with ``"cuda"`` also predicts without it."""
    if device == "cpu":
        return cpu(n_jobs)
    if holder is not None:
        return cuda(holder)
    gpu = _gpu_if_better(_named_gpu(device) or 0, n_jobs, work if device == "auto" else None)
    return gpu or cpu(n_jobs)


def _gpu_if_better(index: int, n_jobs: int | None, work: Work | None) -> Backend | None:
    """Each question costs more than the one before: the last ones import CuPy, and start CUDA."""
    n_threads = thread_count(n_jobs)
    if work and not costs.gpu_wins(work, n_threads, GpuState()):
        return None
    runtime = _runtime()
    if work and not costs.gpu_wins(work, n_threads, GpuState(runtime.has_started())):
        return None
    if not (problem := runtime.unusable_reason(index)):
        if work and not costs.gpu_wins(work, n_threads, runtime.gpu_state(index, work.main_file)):
            return None
        try:
            if not (problem := runtime.compile_problem(index)):
                return cuda(index)
        except MemoryError as error:
            problem = str(error)
    if has_driver() or gpu_names():
        _warn(problem)
    return None


def _chosen(backend: Backend) -> Backend:
    if (loans := _loans.get(None)) is not None and (loan := backend.loan()):
        loans.append(loan)
    return backend


def falling_back(device: str, attempt: Callable[[str], Result], spare_bytes: int = 0) -> Result:
    """``attempt(device)``, after which a GPU that it chose gets its memory back.

    Under ``"auto"``, an attempt on a GPU that runs out of memory, or whose kernels do not compile,
    is followed by ``attempt("cpu")``. One that failed on the CPU would only fail again.
    """
    loans: list[Loan] = []
    token = _loans.set(loans)
    try:
        return attempt(device)
    except BaseException as error:
        if device == "auto" and loans and isinstance(error, MemoryError | CompileError):
            problem = str(error) if isinstance(error, CompileError) else "its memory ran out"
        else:
            if any(loan.is_in_use() for loan in loans):
                forget_variables(error)
            raise
    finally:
        _loans.reset(token)
        for loan in loans:
            loan.give_back(spare_bytes)
    _warn(problem)
    return attempt("cpu")


def predict_on(
    backend: Backend, fallback: Backend | None, work: Callable[[Backend], Result]
) -> Result:
    """``work(backend)``, or ``work(fallback)`` if there is one and a GPU fails."""
    if backend.name == "cpu":
        return work(backend)

    def attempt(device: str) -> Result:
        return work(fallback if fallback and device == "cpu" else _chosen(backend))

    return falling_back("auto" if fallback else backend.name, attempt, _PREDICTION_SPARE_BYTES)


def _warn(problem: str) -> None:
    """Python shows a warning once for each place and text, so all come from this place."""
    warnings.warn(f"A GPU is present, but the CPU is used: {problem}", stacklevel=1)
