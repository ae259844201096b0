"""Passing a named tuple to compiled functions by reference.

Numba passes a tuple by value, as seven machine words for each array in it. For a workspace of
dozens of arrays that makes calls slow, and compiling slower still.
"""

import hashlib
from functools import cache
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

_Class = TypeVar("_Class", bound=type)


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        # Numba copies a type's name into every symbol, so a short one compiles faster.
        super().__init__(f"reference_{hashlib.sha256(str(target).encode()).hexdigest()[:16]}")


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    """A plain pointer, since each use of a typed one would spell out the whole tuple for LLVM."""

    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        fields = kind.target.fields
        return kind.target[fields.index(name)] if name in fields else None


@lower_getattr_generic(_Reference)
def _load_field(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    i = kind.target.fields.index(name)
    field = builder.gep(address, [cgutils.intp_t(_offset(kind, i))], inbounds=True)
    return builder.load(builder.bitcast(field, context.get_value_type(kind.target[i]).as_pointer()))


@cache
def _offset(kind: _Reference, i: int) -> int:
    context = cpu_target.target_context
    fields = ir.LiteralStructType([context.get_value_type(field) for field in kind.target])
    return fields.get_element_offset(context.target_data, i)


def passed_by_reference(cls: _Class) -> _Class:
    """Decorate a ``NamedTuple`` that Python passes to a ``standalone`` kernel.

    Compiled code can only read its fields by name, and the reference ends with the kernel's call.
    """
    as_tuple = typeof_impl.dispatch(tuple)
    typeof_impl.register(cls)(lambda value, context: _Reference(as_tuple(value, context)))
    return cls


@intrinsic
def reference_to(typing: Any, named_tuple: Any) -> Any:
    """A reference to a copy on the caller's stack. It does not keep the tuple's arrays alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, args[0]), cgutils.voidptr_t)

    return _Reference(named_tuple)(named_tuple), emit


@unbox(_Reference)
def _unbox(kind: _Reference, value: Any, c: Any) -> NativeValue:
    with c.builder.goto_entry_block():
        address = c.builder.alloca(c.context.get_value_type(kind.target))
    _unbox_into(address, kind.target, value, c)
    return NativeValue(
        c.builder.bitcast(address, cgutils.voidptr_t), is_error=c.pyapi.c_api_error()
    )


def _unbox_into(address: Any, kind: Any, value: Any, c: Any) -> None:
    """Numba's own code would hold every field in a register, which takes LLVM seconds."""
    if isinstance(kind, types.BaseTuple):
        for i, part in enumerate(kind):
            field = cgutils.gep_inbounds(c.builder, address, 0, i)
            _unbox_into(field, part, c.pyapi.tuple_getitem(value, i), c)
    elif isinstance(kind, types.Array):
        c.pyapi.numba_array_adaptor(value, c.builder.bitcast(address, c.pyapi.voidptr))
    else:
        c.builder.store(c.unbox(kind, value).value, address)
