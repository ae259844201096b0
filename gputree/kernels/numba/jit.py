"""The ways in which this package compiles a function with Numba."""

import gc
import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any, TypeAlias

from numba import njit, types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from gputree.kernels.numba.compiler import KernelCompiler
from gputree.kernels.numba.disk_cache import KernelCache
from gputree.kernels.numba.interrupts import call_detached, call_guarded, run_held_handlers

# One element of an array with a record dtype. Compiled code reads its fields as attributes, which
# NumPy's own type for it, ``np.void``, does not have.
Record: TypeAlias = Any


class UnitNotLoaded(Exception):
    """Ends a kernel, since the real error cannot pass through compiled code. See ``units.py``."""

    reason = threading.local()  # It has that ``error``.


class CachedDispatcher(CPUDispatcher):
    """Processes that share a cache on disk never compile the same variant at the same time."""

    def compile(self, signature: Any) -> Any:
        if signature in self.overloads:
            return super().compile(signature)
        # The only lock that is taken within this one is the index's, whose holder waits for none.
        with global_compiler_lock, _not_collecting(), self._cache.locked(signature):
            return super().compile(signature)


class _GuardedDispatcher(CachedDispatcher):
    """A kernel that is safe from signals, whoever calls it. ``interrupts.py`` says why."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return call_guarded(super().__call__, *arguments, **keywords)
        except UnitNotLoaded:
            raise vars(UnitNotLoaded.reason).pop("error") from None

    @cached_property
    def _numba_type_(self) -> Any:
        """Compiled code calls a copy of the kernel, which it links in as it does a routine."""
        options = {name: on for name, on in self.targetoptions.items() if name != "nopython"}
        self._copy = njit(**options | _NOT_FOR_PYTHON)(self.py_func)
        return types.Dispatcher(self._copy)


@contextmanager
def _not_collecting() -> Iterator[None]:
    """The compiler makes so many objects that collections would take a tenth of its time."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_NOT_FOR_PYTHON = {"no_cpython_wrapper": True, "pipeline_class": KernelCompiler}
_INTERNAL = {**_COMMON, **_NOT_FOR_PYTHON, "_nrt": False}
# These files shape the machine code of kernels that import no compiled function from them.
_SHARED_FILES = "layouts.py", "chunks.py", "numba/methods.py", "numba/reference.py"
_SHARED_SOURCE = b"".join((Path(__file__).parents[1] / name).read_bytes() for name in _SHARED_FILES)
_digests: dict[str, str] = {}
KERNELS: list[Any] = []  # all that have been defined


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It may allocate, and is cached on disk."""
    # Numba notices changes to a function's own file only. A hash of all the source that the
    # function can call goes into its cache key, so that the cache cannot go stale.
    function.__qualname__ += "_" + source_digest(function)
    compiled = njit(pipeline_class=KernelCompiler, **_COMMON, **options)(function)
    compiled.__class__ = _GuardedDispatcher
    compiled._cache = KernelCache(function)
    KERNELS.append(compiled)
    return compiled


def long_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that may run for seconds, so Ctrl-C does not wait for it. Only Python calls it."""
    return update_wrapper(partial(call_detached, kernel(function)), function)


def standalone(function: Callable[..., Any]) -> Any:
    """A kernel that counts no references, as a routine does not. It returns no arrays."""
    return kernel(function, _nrt=False)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call. It counts no references, so it cannot allocate."""
    source_digest(function)
    # Unless this is stated, Numba copies the option from an ``inline`` caller.
    return njit(forceinline=False, **_INTERNAL)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a routine into its callers."""
    source_digest(function)
    return njit(forceinline=True, **_INTERNAL)(function)


def source_digest(function: Any) -> str:
    """A hash of a function's file, and of the files whose compiled functions that one imports."""
    module = function.__module__
    if module not in _digests:
        imported = {getattr(value, "__module__", "") for value in function.__globals__.values()}
        dependencies = "".join(_digests[name] for name in sorted(imported & _digests.keys()))
        source = Path(function.__code__.co_filename).read_bytes()
        digest = hashlib.sha256(_SHARED_SOURCE + source + dependencies.encode())
        _digests[module] = digest.hexdigest()[:12]
    return _digests[module]


_NOTICE = (
    "gputree: compiling the kernels that this task needs. They are kept for later runs; "
    "'gputree compile' prepares those of all tasks."
)


class _CompileNotice(event.Listener):
    """Explains the wait, the first time that a kernel is not found in the cache."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__ in _digests:
            self.given = True
            print(_NOTICE, file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Nothing more needs saying."""


class _BetweenPasses(event.Listener):
    """Signals are held while Numba runs, and compiling one kernel can take a minute."""

    def on_start(self, started: event.Event) -> None:
        run_held_handlers()

    def on_end(self, ended: event.Event) -> None:
        """The next pass follows at once, or else the kernel's call."""


event.register("numba:compile", _CompileNotice())
event.register("numba:run_pass", _BetweenPasses())
