"""The three ways in which this package compiles a function with Numba."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from numba import njit
from numba.core import event

# One element of an array with a record dtype. Compiled code reads its fields as attributes, which
# NumPy's own type for it, ``np.void``, does not have.
Record: TypeAlias = Any

_COMMON = {"nogil": True, "error_model": "numpy"}
_INTERNAL = {**_COMMON, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_LAYOUTS = Path(__file__).with_name("layouts.py").read_bytes()
_digests: dict[str, str] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It may allocate, and is cached on disk."""
    # Numba notices changes to a function's own file only. A hash of all the source that the
    # function can call goes into its cache key, so that the cache cannot go stale.
    function.__qualname__ += "_" + source_digest(function)
    try:
        return njit(cache=True, no_cfunc_wrapper=True, **_COMMON)(function)
    except RuntimeError:  # Numba found no folder that it may write to
        return njit(no_cfunc_wrapper=True, **_COMMON)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call. It counts no references, so it cannot allocate."""
    source_digest(function)
    return njit(**_INTERNAL)(function)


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
        _digests[module] = hashlib.sha256(_LAYOUTS + source + dependencies.encode()).hexdigest()[
            :12
        ]
    return _digests[module]


class _CompileNotice(event.Listener):
    """Explains the one long wait, the first time that a kernel is not found in the cache."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__ in _digests:
            self.given = True
            print("gputree: compiling kernels for this machine, once only...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Nothing more needs saying."""


event.register("numba:compile", _CompileNotice())
