"""Loops of the subtree kernel that take several numbers at a time.

A node's loops are too short for LLVM's vectoriser, whose checks and remainders would cost more than
the work. These check no bounds, so their arrays are padded to whole vectors.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.numba.intrinsics import Typed, array_arguments
from gputree.kernels.numba.jit import source_digest
from gputree.kernels.numba.lanes import Lanes
from gputree.kernels.rules.arithmetic import ROUNDER, ROUNDER_BITS
from gputree.kernels.rules.splits import NO_SCORE

LANES = 8
PLANE, SHIFT, TOTAL = range(3)  # the columns of ``fields`` in ``score_cuts``
_INT, _LONG, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()


def _constant(builder: Any, element: Any, number: float) -> Lanes:
    return Lanes(builder, ir.VectorType(element, LANES)([number] * LANES))


def _floats(integers: Lanes) -> Lanes:
    """Signed integers of 52 bits, converted. AVX2 has no instruction for that."""
    return (integers ^ ROUNDER_BITS).convert("bitcast", _DOUBLE) - ROUNDER


def _greater(a: Lanes, b: Lanes) -> Lanes:
    return a.where(a > b, b)


def _held(builder: Any, variable: Any) -> Lanes:
    return Lanes(builder, builder.load(variable))


source_digest(_floats)


@intrinsic
def score_cuts(
    typing: Any, words: Any, n: Any, fields: Any, masks: Any, weight: Any, scores: Any
) -> Typed:
    """Write the sum over ``fields`` of (L W - T W_L)^2 / (W_L W_R) for ``n`` cuts; return the top.

    W is ``weight``. A cut's W_L is in its word, under the first of ``masks``. A field has its
    total T, and the plane and shift at which the cut's L lies under the second mask. A cut with an
    empty side gets ``NO_SCORE``.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, n, fields, masks, weight, scores = array_arguments(context, builder, signature, args)
        weight_mask, field_mask = cgutils.unpack_tuple(builder, masks)
        n_fields, n_columns = cgutils.unpack_tuple(builder, fields.shape)
        top = cgutils.alloca_once_value(builder, _constant(builder, _DOUBLE, NO_SCORE).vector)
        _constant(builder, _LONG, 0).store(words.data, n)

        def read_field(i: Any) -> list[Any]:
            field = builder.gep(fields.data, [builder.mul(i, n_columns)])
            return [builder.load(builder.gep(field, [_LONG(k)])) for k in (PLANE, SHIFT, TOTAL)]

        def square(word: Lanes, left_weight: Lanes, shift: Any, total: Any) -> Lanes:
            left = _floats(word >> shift & field_mask)
            excess = left * weight - left_weight * builder.sitofp(total, _DOUBLE)
            return excess * excess

        _, *first_field = read_field(_LONG(0))  # It is always in the first plane.
        with cgutils.for_range_slice(builder, _LONG(0), n, _LONG(LANES)) as (cut, _):
            word = Lanes.load(builder, words.data, cut, LANES)
            left_weight = _floats(word & weight_mask)
            first_square = square(word, left_weight, *first_field)
            squares = cgutils.alloca_once_value(builder, first_square.vector)
            with cgutils.for_range(builder, n_fields, start=_LONG(1)) as loop:
                plane, *field = read_field(loop.index)
                offset = builder.mul(plane, builder.extract_value(words.shape, 1))
                word = Lanes.load(builder, words.data, builder.add(offset, cut), LANES)
                summed = _held(builder, squares) + square(word, left_weight, *field)
                builder.store(summed.vector, squares)
            spread = left_weight * left_weight.rest_of(weight)
            score = (_held(builder, squares) / spread).where(spread > 0.0, NO_SCORE)
            score.store(scores.data, cut)
            builder.store(_greater(score, _held(builder, top)).vector, top)
        tops = _held(builder, top)
        for step in (4, 2, 1):
            tops = _greater(tops, tops.pick([lane ^ step for lane in range(LANES)]))
        return tops[0]

    masks = types.UniTuple(types.int64, 2)
    return types.float64(words, types.int64, fields, masks, types.float64, scores), emit


@intrinsic
def bits_at_least(typing: Any, numbers: Any, at: Any, least: Any) -> Typed:
    """A bit for each of ``LANES`` neighbouring numbers that is at least ``least``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers, at, least = array_arguments(context, builder, signature, args)
        return (Lanes.load(builder, numbers.data, at, LANES) >= least).bits()

    return types.uint64(numbers, types.int64, numbers.dtype), emit


@intrinsic
def fill(typing: Any, floats: Any, at: Any, number: Any) -> Typed:
    """Set ``LANES`` neighbouring floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        floats, at, number = array_arguments(context, builder, signature, args)
        Lanes(builder, _constant(builder, _DOUBLE, 0.0).like(number)).store(floats.data, at)

    return types.void(floats, types.int64, types.float64), emit


@intrinsic
def bits_not_zero(typing: Any, words: Any, at: Any) -> Typed:
    """A bit for each of 64 neighbouring integers that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, at = array_arguments(context, builder, signature, args)
        vector = Lanes.load(builder, words.data, at, 64).vector
        are_zero = Lanes(builder, builder.icmp_signed("==", vector, vector.type(None)))
        # Empty assembly hides the word's origin. Where a branch chooses between two such words,
        # LLVM would otherwise choose between the vectors, a lane at a time.
        hiding = ir.FunctionType(_LONG, [_LONG])
        return builder.not_(builder.asm(hiding, "", "=r,0", [are_zero.bits()], side_effect=False))

    return types.uint64(words, types.int64), emit


@intrinsic
def permute_lanes(typing: Any, bits: Any, odd: Any, first: Any, n: Any, places: Any) -> Typed:
    """``arithmetic.permute`` for ``LANES`` indices from ``first``, into those uint32 ``places``.

    ``odd`` is ``bits * GOLDEN``.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        bits, odd, first, n, places = array_arguments(context, builder, signature, args)
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(bits, wide), builder.zext(n, wide))
        rotation = builder.trunc(builder.lshr(product, wide(64)), _INT)
        n = builder.trunc(n, _INT)
        unused = builder.ctlz(builder.or_(builder.sub(n, _INT(1)), _INT(7)), cgutils.true_bit)
        mask, half = builder.lshr(_INT(-1), unused), builder.sub(_INT(33), unused)
        half = builder.lshr(half, _INT(1))

        def part(word: Any, shift: int) -> Any:
            return builder.trunc(builder.lshr(word, _LONG(shift)), _INT)

        indices = Lanes(builder, ir.VectorType(_INT, LANES)(list(range(LANES))))
        indices += builder.trunc(first, _INT)
        start = indices.where(indices < n, 0)  # From beyond n, a walk may never end.
        before, walk, done = (
            builder.block,
            builder.append_basic_block(),
            builder.append_basic_block(),
        )
        builder.branch(walk)
        builder.position_at_end(walk)
        held, finished = (builder.phi(start.vector.type) for _ in range(2))
        x = Lanes(builder, held)
        for shift in (0, 14, 28):
            x = (x + part(bits, shift)) * builder.or_(part(odd, shift + 8), _INT(1)) & mask
            x ^= x >> half
        # ``finished`` has each lane's first result that is below n, or else its latest.
        result = Lanes(builder, finished).where(Lanes(builder, finished) < n, x)
        held.add_incoming(start.vector, before)
        held.add_incoming(x.vector, walk)
        finished.add_incoming(_constant(builder, _INT, 1 << 30).vector, before)
        finished.add_incoming(result.vector, walk)
        builder.cbranch(builder.icmp_signed("!=", (result >= n).bits(), _LONG(0)), walk, done)
        builder.position_at_end(done)
        result += rotation
        result.where(result < n, result - n).store(places.data, first)

    return types.void(types.uint64, types.uint64, types.int64, types.int64, places), emit
