"""Instructions that Numba has no name for. They are LLVM's own, so they work on any processor.

Those that take an array and a position see the array as flat memory, and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.numba.jit import source_digest

_BYTE, _INT, _LONG, _WIDE = (ir.IntType(bits) for bits in (8, 32, 64, 128))
Typed = tuple[Any, Callable[..., Any]]


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """The address of element ``args[1]`` of the array ``args[0]``."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    at = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [at]), pointee.as_pointer())


def array_arguments(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """An intrinsic's arguments, with each array as a structure that has ``data`` and ``shape``."""
    return [
        context.make_array(kind)(context, builder, arg) if isinstance(kind, types.Array) else arg
        for kind, arg in zip(signature.args, args, strict=True)
    ]


def emit_prefetch(builder: Any, address: Any) -> None:
    address = builder.bitcast(address, _BYTE.as_pointer())
    shape = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])


source_digest(_address)


@intrinsic
def float_bits(typing: Any, value: Any) -> Typed:
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], _LONG)


@intrinsic
def bits_float(typing: Any, bits: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), emit


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.uint64(types.uint64), emit


@intrinsic
def leading_zeros(typing: Any, word: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], cgutils.false_bit)

    return types.uint64(types.uint64), emit


@intrinsic
def high_product(typing: Any, a: Any, b: Any) -> Typed:
    """The upper half of the 128-bit product of two unsigned words."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*(builder.zext(arg, _WIDE) for arg in args))
        return builder.trunc(builder.lshr(product, _WIDE(64)), _LONG)

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def cross_difference(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Typed:
    """``a b - c d``, exactly, as the signed words ``(high, low)`` of ``high 2^64 + low``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.sext(arg, _WIDE) for arg in args)
        difference = builder.sub(builder.mul(a, b), builder.mul(c, d))
        low = builder.trunc(difference, _LONG)
        high = builder.trunc(builder.lshr(difference, _WIDE(64)), _LONG)
        high = builder.add(high, builder.lshr(low, _LONG(63)))
        return context.make_tuple(builder, signature.return_type, (high, low))

    return types.UniTuple(types.int64, 2)(*[types.int64] * 4), emit


@intrinsic
def choose(typing: Any, condition: Any, a: Any, b: Any) -> Typed:
    """``a if condition else b``, with no branch to mispredict."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return a(types.boolean, a, a), emit


@intrinsic
def mask_of(typing: Any, condition: Any) -> Typed:
    """A word of all ones or all zeros, for a loop in which even ``choose`` becomes a branch.

    It passes through an empty piece of assembly, which hides its origin from the optimiser.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.sext(args[0], _LONG)
        return builder.asm(ir.FunctionType(_LONG, [_LONG]), "", "=r,0", [mask], side_effect=False)

    return types.uint64(types.boolean), emit


@intrinsic
def fetch_add(typing: Any, array: Any, at: Any, amount: Any) -> Typed:
    """Add to an int64 atomically, and return what it held. It orders memory as a lock does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, _LONG)
        return builder.atomic_rmw("add", address, args[2], "acq_rel")

    return types.int64(array, at, types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_prefetch(builder, _address(context, builder, signature, args, _BYTE))

    return types.void(array, at), emit


@intrinsic
def add_pair(typing: Any, array: Any, at: Any, first: Any, second: Any) -> Typed:
    """Add to two neighbouring int64 with one vector instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_LONG, 2)
        address = _address(context, builder, signature, args, vector)
        pair = builder.insert_element(vector(ir.Undefined), args[2], _INT(0))
        pair = builder.insert_element(pair, args[3], _INT(1))
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.void(array, at, types.int64, types.int64), emit


@intrinsic(prefer_literal=True)
def add_to_run(
    typing: Any, histograms: Any, bins: Any, pairs: Any, where: Any, n: Any, step: Any, bias: Any
) -> Typed:
    """Add one pair of ``pairs``, widened, to the int64 pair of each of some neighbouring bins.

    ``where`` is (the first bin's index, the pair's index). The rest are constants: the number of
    bins, the step between their histograms, and a bias for the pair's first number.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        to_histograms, to_bins, to_pairs = (
            context.make_array(kind)(context, builder, arg).data
            for kind, arg in zip(signature.args[:3], args, strict=False)
        )
        first, at = (builder.extract_value(args[3], k) for k in range(2))
        wide = ir.VectorType(_LONG, 2)
        given = ir.VectorType(ir.IntType(pairs.dtype.bitwidth), 2)
        pair = builder.load(
            builder.gep(builder.bitcast(to_pairs, given.as_pointer()), [at]), align=4
        )
        pair = builder.add(builder.sext(pair, wide), wide([bias.literal_value, 0]))
        to_histograms = builder.bitcast(to_histograms, wide.as_pointer())
        to_bins = builder.gep(to_bins, [first])
        # All bins are read before any sum is written, since a write could alias a later read.
        held = [builder.load(builder.gep(to_bins, [_LONG(j)])) for j in range(n.literal_value)]
        for j, value in enumerate(held):
            histogram = builder.gep(to_histograms, [_LONG(j * step.literal_value)])
            bin_stats = builder.gep(histogram, [builder.zext(value, _LONG)])
            builder.store(builder.add(builder.load(bin_stats, align=8), pair), bin_stats, align=8)

    return types.void(histograms, bins, pairs, where, n, step, bias), emit


@intrinsic
def copy_block(typing: Any, source: Any, at: Any, target: Any, to: Any) -> Typed:
    """Copy 32 bytes from one array to another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = ir.VectorType(_LONG, 4)
        held = builder.load(_address(context, builder, signature, args, block), align=1)
        address = _address(
            context, builder, signature.replace(args=signature.args[2:]), args[2:], block
        )
        builder.store(held, address, align=1)

    return types.void(source, at, target, to), emit


@intrinsic
def copy_pair(typing: Any, array: Any, source: Any, target: Any) -> Typed:
    """Copy two neighbouring elements with one load and one store."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = ir.IntType(2 * array.dtype.bitwidth)
        alignment = array.dtype.bitwidth // 8
        held = builder.load(_address(context, builder, signature, args, pair), align=alignment)
        address = _address(context, builder, signature, args[::2], pair)
        builder.store(held, address, align=alignment)

    return types.void(array, types.uint64, types.uint64), emit


@intrinsic
def count_below(typing: Any, array: Any, at: Any, value: Any) -> Typed:
    """How many of 16 neighbouring floats are less than ``value``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(args[2].type, 16)
        floats = builder.load(_address(context, builder, signature, args, vector), align=4)
        first = builder.insert_element(vector(ir.Undefined), args[2], _INT(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(_INT, 16)(None))
        below = builder.bitcast(builder.fcmp_ordered("<", floats, spread), ir.IntType(16))
        return builder.ctpop(builder.zext(below, _LONG))

    return types.uint64(array, at, array.dtype), emit


@intrinsic
def take_marks(typing: Any, array: Any, at: Any) -> Typed:
    """Clear 64 bytes, and return a word with a bit for each that was 128 or more."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_BYTE, 64)
        address = _address(context, builder, signature, args, vector)
        marked = builder.icmp_signed("<", builder.load(address, align=1), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(marked, _LONG)

    return types.uint64(array, at), emit
