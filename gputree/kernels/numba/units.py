"""Calls of a *unit*: a routine that has its own machine code, and its own place in the cache.

A caller is compiled without the unit's code. In its place is this::

    if address is null:
        ask Python to load or compile the unit for these types, and to fill in the address
    call the address

So a fit compiles only the units that it runs, and several processes can compile one kernel.
"""

import base64
import ctypes
import hashlib
import pickle
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, get_args, get_type_hints

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin

from gputree.kernels.numba.disk_cache import KernelCache
from gputree.kernels.numba.interrupts import holding_signals
from gputree.kernels.numba.jit import CachedDispatcher, UnitNotLoaded, routine, source_digest

_SYMBOL = "gputree_load_unit"
_MARK = "unit:"
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
_POINTER = ir.IntType(8).as_pointer()

_units: dict[tuple[str, str], tuple[Any, Any]] = {}  # each one's dispatcher and return type

# These hear the description of a unit that every fit needs, as soon as a caller has its types.
listeners: list[Callable[[str], Any]] = []


def unit(function: Callable[..., Any], is_optional: bool = False) -> Any:
    """A large routine that is compiled and cached apart, so that another core can compile it.

    Nothing of it is inlined, and a call copies each field of a tuple that is passed by value. Its
    result has the type of its annotation: int64, float64, bool, None or a tuple of these.
    """
    compiled = routine(function)
    function.__qualname__ += "_" + source_digest(function)
    compiled.__class__ = _UnitDispatcher
    compiled._cache = _UnitCache(function)
    compiled._numba_type_ = _call_type(compiled, is_optional)
    return compiled


def optional_unit(function: Callable[..., Any]) -> Any:
    """A unit that many fits never run. It is compiled only when it is first called."""
    return unit(function, is_optional=True)


source_digest(unit)  # Callers hold code from this file.


class _UnitDispatcher(CachedDispatcher):
    _numba_type_: Any = None


class _UnitCache(KernelCache):
    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        """A unit also holds the methods of its arguments, whose files it need not import."""
        signature, target, code = super()._index_key(signature, codegen)
        return signature.args, target, (*code, *_digests_of_classes(signature.args))


def _digests_of_classes(kinds: Any) -> Iterator[str]:
    for kind in kinds:
        kind = getattr(kind, "target", kind)  # of a reference
        if isinstance(kind, types.BaseNamedTuple):
            methods = vars(kind.instance_class).values()
            yield from (source_digest(m.py_func) for m in methods if isinstance(m, CPUDispatcher))
        if isinstance(kind, types.BaseTuple):
            yield from _digests_of_classes(kind)


def _call_type(dispatcher: Any, is_optional: bool) -> types.Function:
    """What compiled code sees in place of the unit's dispatcher."""
    function = dispatcher.py_func
    name = function.__module__, function.__qualname__
    result = _numba_type(get_type_hints(function)["return"])
    _units[name] = dispatcher, result

    class Call(AbstractTemplate):
        key = (dispatcher, "unit")

        def generic(self, args: Any, keywords: Any) -> Any:
            fits = not keywords and len(args) == function.__code__.co_argcount
            return result(*args) if fits else None

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        description = _MARK + base64.b64encode(pickle.dumps((name, signature.args))).decode()
        for listener in () if is_optional else listeners:
            listener(description)
        convention = context.call_conv
        shape = convention.get_function_type(result, signature.args)
        callee = builder.bitcast(_emit_address(context, builder, description), shape.as_pointer())
        status, value = convention.call_function(builder, callee, result, signature.args, args)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return value

    return types.Function(Call)


def _numba_type(annotation: Any) -> Any:
    parts = get_args(annotation)
    return types.Tuple([_SCALARS[part] for part in parts]) if parts else _SCALARS[annotation]


def _emit_address(context: Any, builder: Any, description: str) -> Any:
    module = builder.module
    name = "address." + hashlib.sha256(description.encode()).hexdigest()[:16]
    if name not in module.globals:
        variable = cgutils.add_global_variable(module, _POINTER, name)
        variable.linkage, variable.initializer = "internal", _POINTER(None)
    kept = module.globals[name]
    address = cgutils.alloca_once(builder, _POINTER)
    builder.store(builder.load_atomic(kept, "acquire", 8), address)
    with builder.if_then(cgutils.is_null(builder, builder.load(address)), likely=False):
        shape = ir.FunctionType(ir.VoidType(), [_POINTER, address.type])
        ask = cgutils.get_or_insert_function(module, shape, _SYMBOL)
        builder.call(ask, [context.insert_const_string(module, description), address])
        with builder.if_then(cgutils.is_null(builder, builder.load(address))):
            context.call_conv.return_user_exc(builder, UnitNotLoaded, ())
        builder.store_atomic(builder.load(address), kept, "release", 8)
    return builder.load(address)


def load(description: str) -> Any:
    """Numba's record of the compiled unit. It comes from the cache on disk, if it is there."""
    name, args = pickle.loads(base64.b64decode(description.removeprefix(_MARK)))
    import_module(name[0])
    dispatcher, result = _units[name]
    if args not in dispatcher.overloads:
        dispatcher.compile(result(*args))
    return dispatcher.overloads[args]


def load_all_of(compiled: Any) -> None:
    """Load or compile each unit that a compiled kernel may call, directly or through others."""
    for variable in compiled.library._get_module_for_linking().global_variables:
        if variable.name.startswith(f".const.{_MARK}"):  # Numba names a string by its text.
            load_all_of(load(variable.name.split(".")[2]))


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p))
@holding_signals
def _fill_in_address(description: bytes, address: Any) -> None:
    try:
        compiled = load(description.decode())
        address[0] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    except BaseException as error:
        UnitNotLoaded.reason.error = error


binding.add_symbol(_SYMBOL, ctypes.cast(_fill_in_address, ctypes.c_void_p).value)
