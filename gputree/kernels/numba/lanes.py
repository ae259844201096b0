"""Vectors for intrinsics, where LLVM would vectorise a loop badly or not at all.

``Lanes`` has Python's operators, so an intrinsic can apply the ``py_func`` of a scalar formula to
it. The vectors are LLVM's own, which work on any processor.
"""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gputree.kernels.numba.jit import source_digest

_INT = ir.IntType(32)


class Lanes:
    """A vector of integers or floats. The other operand may be a scalar, or a Python number."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder = builder
        self.vector = vector

    @classmethod
    def load(cls, builder: Any, base: Any, index: Any, width: int) -> "Lanes":
        """``width`` elements from ``base[index]`` on."""
        pointer = ir.VectorType(base.type.pointee, width).as_pointer()
        address = builder.bitcast(builder.gep(base, [index]), pointer)
        return cls(builder, builder.load(address, align=1))

    def store(self, base: Any, index: Any) -> None:
        address = self.builder.gep(base, [index])
        pointer = self.vector.type.as_pointer()
        self.builder.store(self.vector, self.builder.bitcast(address, pointer), align=1)

    def like(self, other: Any) -> Any:
        """``other`` as an LLVM vector of this length."""
        if isinstance(other, Lanes):
            return other.vector
        scalar = other if isinstance(other, ir.Value) else self.vector.type.element(other)
        single = ir.VectorType(scalar.type, 1)(ir.Undefined)
        single = Lanes(self.builder, self.builder.insert_element(single, scalar, _INT(0)))
        return single.pick([0] * self.vector.type.count).vector

    def pick(self, places: list[int], following: "Lanes | None" = None) -> "Lanes":
        """Some lanes of this vector and ``following``, which are numbered as one."""
        order = ir.VectorType(_INT, len(places))(places)
        picked = self.builder.shuffle_vector(self.vector, (following or self).vector, order)
        return Lanes(self.builder, picked)

    def shuffled(self, places: "Lanes") -> "Lanes":
        """``pick`` for places that are known only at run time. With AVX2 it is one instruction."""
        vector = self.vector
        for lane in range(vector.type.count if vector.type.count > 1 else 0):
            vector = self.builder.insert_element(vector, self[places[lane]], _INT(lane))
        return Lanes(self.builder, vector)

    def convert(self, instruction: str, element: Any) -> "Lanes":
        """``instruction`` is one of LLVM's casts, such as "zext" or "bitcast"."""
        kind = ir.VectorType(element, self.vector.type.count)
        return Lanes(self.builder, getattr(self.builder, instruction)(self.vector, kind))

    def where(self, condition: "Lanes", other: Any) -> "Lanes":
        chosen = self.builder.select(condition.vector, self.vector, self.like(other))
        return Lanes(self.builder, chosen)

    def bits(self) -> Any:
        """A 64-bit word with a bit for each lane of a comparison."""
        word = self.builder.bitcast(self.vector, ir.IntType(self.vector.type.count))
        return self.builder.zext(word, ir.IntType(64))

    def __getitem__(self, lane: Any) -> Any:
        lane = lane if isinstance(lane, ir.Value) else _INT(lane)
        return self.builder.extract_element(self.vector, lane)

    def rest_of(self, whole: Any) -> "Lanes":
        """``whole - self``."""
        return Lanes(self.builder, self.like(whole)) - self

    def _apply(self, for_integers: str, for_floats: str, other: Any) -> "Lanes":
        emit = getattr(self.builder, for_integers if self._is_integer else for_floats)
        return Lanes(self.builder, emit(self.vector, self.like(other)))

    def _compare(self, operator: str, other: Any) -> "Lanes":
        emit = self.builder.icmp_signed if self._is_integer else self.builder.fcmp_ordered
        return Lanes(self.builder, emit(operator, self.vector, self.like(other)))

    @property
    def _is_integer(self) -> bool:
        return isinstance(self.vector.type.element, ir.IntType)

    __add__ = partialmethod(_apply, "add", "fadd")
    __sub__ = partialmethod(_apply, "sub", "fsub")
    __mul__ = partialmethod(_apply, "mul", "fmul")
    __truediv__ = partialmethod(_apply, "", "fdiv")
    __and__ = partialmethod(_apply, "and_", "")
    __or__ = partialmethod(_apply, "or_", "")
    __xor__ = partialmethod(_apply, "xor", "")
    __rshift__ = partialmethod(_apply, "lshr", "")  # It fills with zeros.
    __lt__ = partialmethod(_compare, "<")
    __gt__ = partialmethod(_compare, ">")
    __ge__ = partialmethod(_compare, ">=")


def keep_loop_plain(builder: Any) -> None:
    """LLVM neither unrolls nor vectorises a loop that has a piece of assembly, however empty."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


def for_lanes(
    builder: Any, start: Any, stop: Any, width: int, body: Callable[[Any, int], None]
) -> None:
    """Emit ``body(index, width)`` for the whole vectors of a range, and with width 1 for the rest.

    ``width`` is a power of two, and ``start`` is at most ``stop``.
    """
    middle = builder.sub(stop, builder.and_(builder.sub(stop, start), stop.type(width - 1)))
    for first, last, step in ((start, middle, width), (middle, stop, 1)):
        with cgutils.for_range_slice(builder, first, last, stop.type(step)) as (index, _):
            keep_loop_plain(builder)
            body(index, step)


source_digest(for_lanes)
