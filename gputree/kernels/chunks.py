"""Rows of a raw table, in the types that the caller stores them in, and how a kernel reads them.

A kernel turns a stored value into a float in three steps, while the value is in a register or in
the cache. So no column is widened in memory, or on its way to a GPU.

    1. Convert it to float64.
    2. If it equals a marker, or its column's null, it becomes NaN.
    3. If the column has a lookup, replace it with the number that the lookup gives.

``kernels/cpu/binning/chunks.py`` and ``kernels/cuda/binning/chunks.cuh`` take these steps.
"""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.layouts import Array

# The types that kernels read. A column's ``type`` is a position here; booleans count as uint8.
STORED_TYPES = tuple(map(np.dtype, ("f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")))
FLOAT32, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64 = range(10)
_TYPES = {dtype: number for number, dtype in enumerate(STORED_TYPES)}
_TYPES[np.dtype(np.bool_)] = _TYPES[np.dtype(np.uint8)]

NO_LOOKUP, BY_INDEX, BY_KEY = range(3)

# One column, as a kernel sees it. Its markers and its lookup are in a float64 array of constants.
COLUMN = np.dtype(
    [
        ("address", np.int64),  # of the first row's value; on CUDA, counted from a base
        ("step", np.int64),  # in bytes, to the next row's
        ("null", np.float64),  # NaN if it has none
        ("lookup_at", np.int64),  # where its numbers start. NaN follows them, and then any keys
        ("lookup_size", np.int64),
        ("markers_at", np.int32),
        ("n_markers", np.int32),
        ("type", np.uint8),
        ("lookup", np.uint8),
        ("is_float32", np.bool_),  # whether float32 holds every result
    ],
    align=True,
)


class Lookup(NamedTuple):
    """The number that each stored value stands for. A value that it lacks is missing."""

    numbers: np.ndarray  # float32 or float64
    keys: np.ndarray | None = None  # float64, ascending. Without keys, the values are indices


class Chunk(NamedTuple):
    """Its arrays are ``readable``, with any strides, and all on the host or all on one GPU."""

    values: Array | list[Array]  # one matrix [rows, columns], or a list of columns [rows]
    markers: Sequence[float] = ()  # They do not apply to indices.
    nulls: Mapping[int, int] = MappingProxyType({})  # by column: the integer that means "missing"
    lookups: Mapping[int, Lookup] = MappingProxyType({})  # by column
    # Only for the CPU's predictor. With it, the list may hold matrices too, and the fields above
    # number all its columns side by side. These are the numbers of the chunk's own columns.
    order: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        values = self.values
        if self.order is not None:
            return len(values[0]), len(self.order)
        return (len(values[0]), len(values)) if isinstance(values, list) else values.shape

    @property
    def is_plain_matrix(self) -> bool:
        """Whether a cast is all that it takes to make a matrix of floats."""
        return not (isinstance(self.values, list) or self.markers or self.nulls or self.lookups)

    @property
    def is_by_rows(self) -> bool:
        """Whether the values of one row lie together."""
        values = self.values
        return not isinstance(values, list) and values.strides[0] >= values.strides[1]

    def map(self, function: Callable[[Array], Array]) -> "Chunk":
        """The same chunk, with a function applied to its matrix or to each of its columns."""
        values = self.values
        mapped = list(map(function, values)) if isinstance(values, list) else function(values)
        return Chunk(mapped, self.markers, self.nulls, self.lookups, self.order)


def exact_float(dtype: np.dtype) -> type:
    """The narrower of the two float types that holds every value of a numeric dtype."""
    return np.float32 if dtype == np.float32 or dtype.itemsize <= 2 else np.float64


_FITS_FLOAT32 = np.array([exact_float(dtype) is np.float32 for dtype in STORED_TYPES])


def readable(array: Array) -> Array:
    """The array itself, or a copy if kernels cannot read it, as with float16 or packed records."""
    if array.dtype not in _TYPES:
        return array.astype(exact_float(array.dtype))
    return array.copy() if isinstance(array, np.ndarray) and not array.flags.aligned else array


def describe_on_host(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """``describe`` a chunk of NumPy arrays, with no step in Python for each column of a matrix."""
    arrays = chunk.values
    if not isinstance(arrays, list):
        step, gap = arrays.strides
        addresses = arrays.ctypes.data + gap * np.arange(arrays.shape[1])
        return _describe(chunk, addresses, step, _TYPES[arrays.dtype])
    starts, steps, gaps, types, widths = np.array(
        [(a.ctypes.data, a.strides[0], a.strides[-1], _TYPES[a.dtype], _width(a)) for a in arrays]
    ).T
    starts -= gaps * (widths.cumsum() - widths)
    addresses = starts.repeat(widths) + gaps.repeat(widths) * np.arange(widths.sum())
    columns, constants = _describe(chunk, addresses, steps.repeat(widths), types.repeat(widths))
    return columns if chunk.order is None else columns.take(chunk.order), constants


def _width(array: np.ndarray) -> int:
    return array.shape[1] if array.ndim == 2 else 1


def describe(
    chunk: Chunk, addresses: Sequence[int] | np.ndarray, steps: Sequence[int] | int
) -> tuple[np.ndarray, np.ndarray]:
    """A ``COLUMN`` record for each column, and the constants to which they refer."""
    arrays = chunk.values if isinstance(chunk.values, list) else [chunk.values]
    return _describe(chunk, addresses, steps, [_TYPES[array.dtype] for array in arrays])


def _describe(
    chunk: Chunk, addresses: Any, steps: Any, types: Any
) -> tuple[np.ndarray, np.ndarray]:
    columns = np.zeros(len(addresses), COLUMN)
    columns["address"] = addresses
    columns["step"] = steps
    columns["type"] = types
    columns["is_float32"] = _FITS_FLOAT32[types]
    columns["null"] = np.nan
    for j, null in chunk.nulls.items():
        columns["null"][j] = float(null)
    constants = [np.array(chunk.markers, np.float64)]
    if chunk.markers:
        constants.append(_as_float32(constants[0]))
        columns["n_markers"] = len(chunk.markers)
        columns["markers_at"] = len(chunk.markers) * columns["is_float32"]
    at = 2 * len(chunk.markers)
    for j, (numbers, keys) in chunk.lookups.items():
        column = columns[j]
        column["lookup"] = BY_INDEX if keys is None else BY_KEY
        column["lookup_at"] = at
        column["lookup_size"] = len(numbers)
        column["is_float32"] = numbers.dtype == np.float32
        if keys is None:
            column["n_markers"] = 0
        parts = [numbers, _NAN] if keys is None else [numbers, _NAN, keys]
        constants += parts
        at += sum(map(len, parts))
    return columns, np.concatenate(constants)


_NAN = np.array([np.nan])


def _as_float32(markers: np.ndarray) -> np.ndarray:
    """Markers as a float32 column holds them. One that overflows becomes NaN, and matches none."""
    with np.errstate(over="ignore"):
        rounded = markers.astype(np.float32)
    return np.where(np.isfinite(rounded) == np.isfinite(markers), rounded, np.nan)


def float_type(columns: np.ndarray) -> type:
    """The narrower float type that holds all the values of some ``COLUMN`` records."""
    return np.float32 if columns["is_float32"].all() else np.float64
