"""A kernel's launcher, and the packing of its arguments."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np

Shape: TypeAlias = int | tuple[int, ...]
Launch: TypeAlias = Callable[[], None]


class Kernel:
    """A kernel on one GPU. Only its first launch calls ``load``, which waits for the compiler."""

    def __init__(self, cupy: Any, index: int, load: Callable[[], Any]) -> None:
        self._cupy = cupy
        self._index = index
        self._load = load

    @cached_property
    def _function(self) -> Any:
        return self._load()

    def __call__(self, grid: Shape, block: Shape, *arguments: object, shared: int = 0) -> None:
        if 0 not in _dimensions(grid):
            with self._cupy.cuda.Device(self._index):
                self.bind(grid, block, *arguments, shared=shared)()

    def bind(self, grid: Shape, block: Shape, *arguments: object, shared: int = 0) -> Launch:
        """Pack the arguments once, for a launch that repeats. Call it under ``Gpu.current()``."""
        values = tuple(_argument(value, self._cupy.ndarray) for value in arguments)
        launch = partial(self._launch, _dimensions(grid), _dimensions(block), values, int(shared))
        vars(launch)["arrays"] = arguments  # A packed struct holds only their addresses.
        return launch

    def _launch(self, grid: Shape, block: Shape, values: tuple[object, ...], shared: int) -> None:
        self._function(grid, block, values, shared_mem=shared)


def _dimensions(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)


def _argument(value: object, device_array: type) -> object:
    if isinstance(value, device_array):
        return value
    # CuPy passes a host array of one element by value; that is its way to pass a struct. It reads
    # __array_interface__, which for a record would describe every field anew in Python.
    member = _member(value, device_array)
    return member.view(f"V{member.itemsize}") if isinstance(member, np.ndarray) else member


def _member(value: Any, device_array: Any) -> Any:
    """One argument or field as a NumPy scalar; a struct is a 0-d array of one record."""
    if isinstance(value, np.generic):
        return value
    if value is None:
        return np.uintp(0)
    if isinstance(value, device_array):
        return np.uintp(value.data.ptr)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        members = tuple(_member(field, device_array) for field in value)
        layout = _struct(value._fields, tuple(member.dtype for member in members))
        return np.array(members, layout)
    # CuPy would pass a Python number as 64 bits whatever the kernel takes.
    raise TypeError(
        "A kernel takes device arrays, None, NumPy scalars and named tuples of these, "
        f"not {type(value).__module__}.{type(value).__name__}."
    )


@cache
def _struct(names: tuple[str, ...], dtypes: tuple[np.dtype, ...]) -> np.dtype:
    return np.dtype(list(zip(names, dtypes, strict=True)), align=True)
