"""Lets compiled code call the compiled methods of a ``NamedTuple``.

The method is chosen by the tuple's class while the caller is compiled. So one routine can serve
several classes at no cost, as a C++ template does.
"""

import inspect
from typing import Any, TypeVar

from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin

_Class = TypeVar("_Class", bound=type)
_calls: dict[tuple[type, str], type] = {}


def with_methods(cls: _Class) -> _Class:
    """Decorate a ``NamedTuple`` whose methods are routines or units."""
    for name, method in vars(cls).items():
        if isinstance(method, Dispatcher):
            _calls[cls, name] = _call_of(method)
    return cls


def _call_of(method: Dispatcher) -> type:
    """Tell Numba the types of a call of the method, and the code for it."""
    function = method._numba_type_

    class Call(AbstractTemplate):
        key = (method, "method")

        def generic(self, args: Any, keywords: Any) -> Any:
            signature = function.get_call_type(self.context, (self.this, *args), keywords)
            return signature.replace(pysig=inspect.signature(method.py_func)).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(function, signature)(builder, args)

    return Call


@infer_getattr
class _Methods(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        call = _calls.get((owner.instance_class, name))
        return call and types.BoundFunction(call, owner)
