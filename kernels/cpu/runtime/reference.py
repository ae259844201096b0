"""Passing a named tuple to compiled functions by reference.

Numba passes a tuple by value, as seven machine words for each array in it. For a workspace of
dozens of arrays that makes calls slow, and compiling slower still.
"""

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        # Numba copies a type's name into every symbol, so a short one compiles faster.
        super().__init__(f"reference_{hashlib.sha256(str(target).encode()).hexdigest()[:16]}")


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        fields = kind.target.fields
        return kind.target[fields.index(name)] if name in fields else None


@lower_getattr_generic(_Reference)
def _load_field(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name)))


@intrinsic
def by_reference(typing: Any, named_tuple: Any) -> Any:
    """A reference with the tuple's fields. It is valid until the calling function returns.

    It counts no references, so only a ``routine`` may read an array from it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _Reference(named_tuple)(named_tuple), emit
