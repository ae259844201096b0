"""The ways in which this package compiles a function with Numba."""

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, TypeAlias

from numba import njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from gputree.kernels.numba.disk_cache import KernelCache
from gputree.kernels.numba.interrupts import call_detached, call_guarded, run_held_handlers
from gputree.kernels.numba.link_only import LinkOnlyCompiler, RoutineCache

# One element of an array with a record dtype. Compiled code reads its fields as attributes, which
# NumPy's own type for it, ``np.void``, does not have.
Record: TypeAlias = Any


class _CachedDispatcher(CPUDispatcher):
    """Processes that share a cache on disk never compile the same variant at the same time."""

    def compile(self, signature: Any) -> Any:
        if signature in self.overloads:
            return super().compile(signature)
        # A function's callees are locked after it, and none calls back, so no lock waits for ever.
        with global_compiler_lock, _not_collecting(), self._cache.locked(signature):
            return super().compile(signature)


class _GuardedDispatcher(_CachedDispatcher):
    """A kernel that is safe from signals, whoever calls it. ``interrupts.py`` says why."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return call_guarded(super().__call__, *arguments, **keywords)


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


_COMMON = {"nogil": True, "error_model": "numpy"}
_INTERNAL = {
    **_COMMON,
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkOnlyCompiler,
}
_SHARED_SOURCE = (Path(__file__).parents[1] / "layouts.py").read_bytes()
_digests: dict[str, str] = {}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It may allocate, and is cached on disk."""
    # Numba notices changes to a function's own file only. A hash of all the source that the
    # function can call goes into its cache key, so that the cache cannot go stale.
    function.__qualname__ += "_" + source_digest(function)
    compiled = njit(no_cfunc_wrapper=True, **_COMMON, **options)(function)
    compiled.__class__ = _GuardedDispatcher
    compiled._cache = KernelCache(function)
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


def cached_apart(compiled: Any) -> Any:
    """Give a large routine its own place in the cache, so that another process can compile it.

    It is still linked into its callers. If they also call a large routine that it calls, that one
    must be cached too, or both processes compile it. Its arguments must have no compiled methods,
    because the hash of its source would miss those.
    """
    function = compiled.py_func
    function.__qualname__ += "_" + source_digest(function)
    compiled.__class__ = _CachedDispatcher
    compiled._cache = RoutineCache(function)
    return compiled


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
