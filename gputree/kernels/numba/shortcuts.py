"""Quicker stand-ins for the parts of Numba's compiler that these kernels use most.

They give the same machine code. They are in place only while a kernel is compiled, when its thread
holds Numba's lock, so the program's other Numba functions never see them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils, errors, event
from numba.core.base import BaseContext
from numba.core.cpu import CPUContext
from numba.np import arrayobj


@contextmanager
def replacing(owner: object, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    try:
        setattr(owner, name, value)
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def taking_shortcuts() -> Iterator[None]:
    with (
        replacing(types.Function, "get_call_type", _remembering_call_types()),
        replacing(BaseContext, "get_abi_sizeof", _remembering_sizes()),
        replacing(arrayobj, "make_array", _make_array),
        # Numba would give ``min``, ``np.empty`` and the like an entry for C, which nothing calls.
        replacing(CPUContext, "create_cfunc_wrapper", lambda *_: None),
        # It would start timers for each function, and tell them all of every call of LLVM.
        replacing(event, "install_timer", lambda *_: nullcontext()),
        # It raises and catches thousands of errors, and would start colorama for each.
        replacing(errors.termcolor(), "errmsg", str),
    ):
        yield


def _remembering_call_types() -> Callable[..., Any]:
    """Numba would try every definition of an operator again, several times for each use of it."""
    resolve = types.Function.get_call_type
    known: dict[tuple[Any, ...], Any] = {}

    def get_call_type(function: Any, context: Any, args: Any, keywords: Any) -> Any:
        module = getattr(function.typing_key, "__module__", None)
        if keywords or module not in ("_operator", "builtins"):
            return resolve(function, context, args, keywords)
        if (key := (function, *args)) not in known:
            known[key] = resolve(function, context, args, keywords)
        return known[key]

    return get_call_type


def _remembering_sizes() -> Callable[..., int]:
    """Numba asks for the size of each variable, and LLVM parses a small module to answer."""
    measure = BaseContext.get_abi_sizeof
    known: dict[str, int] = {}

    def get_abi_sizeof(context: Any, kind: Any) -> int:
        if (name := str(kind)) not in known:
            known[name] = measure(context, kind)
        return known[name]

    return get_abi_sizeof


def _make_array(kind: Any) -> Callable[..., Any]:
    """At each index, Numba would define a class, and copy the array's header to the stack."""

    def make(context: Any, builder: Any, value: Any = None, ref: Any = None) -> Any:
        on_stack = partial(cgutils.create_struct_proxy(kind), context, builder, value, ref)
        if value is None or ref is not None:
            return on_stack()
        return _Header(context.data_model_manager[kind], builder, value, on_stack)

    return make


@dataclass(frozen=True)
class _Header:
    """Reads the fields of an existing array, such as ``data`` and ``shape``. It writes none."""

    _model: Any
    _builder: Any
    _value: Any
    _on_stack: Callable[[], Any]  # Numba's own, for the few callers that need a field's address

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return getattr(self._on_stack(), name)
        return self._builder.extract_value(self._value, self._model.get_field_position(name))
