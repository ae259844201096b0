"""Sending a raw table's chunk to the device, and launching ``chunks.cu`` and ``counting.cu``."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels import chunks
from gputree.kernels.chunks import Chunk
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import MAX_GRID_Y, pieces, resident_blocks, row_blocks
from gputree.kernels.layouts import Array

_LONG_COLUMN = 1 << 16  # Shorter columns are joined on the host, and go in one upload.
_ALIGNMENT = 128  # of a column in a buffer of several, in bytes, if it is long


class DeviceChunk(NamedTuple):
    """``Chunk`` in ``chunks.cuh``."""

    base: Array
    columns: Array
    constants: Array | None
    n_rows: np.int64
    n_columns: np.int32


def send(gpu: Gpu, chunk: Chunk) -> tuple[DeviceChunk, type]:
    """A chunk of at least one row as kernels take it, and the float type that holds its values."""
    values = chunk.values
    n_rows, n_columns = chunk.shape
    if isinstance(values, np.ndarray) and not chunk.is_by_rows and n_rows >= _LONG_COLUMN:
        values = list(values.T)  # Some rows of such a matrix are contiguous only column by column.
    addresses: Any
    steps: Any
    if isinstance(values, list):
        base, addresses = _join(gpu, values)
        steps = [column.itemsize for column in values]
    else:
        matrix = _matrix_on_device(gpu, chunk)
        base = matrix[:1, :1]
        addresses = matrix.strides[1] * np.arange(n_columns)
        steps = matrix.strides[0]
    columns, constants = chunks.describe(chunk, addresses, steps)
    uploads = gpu.upload(columns), gpu.upload(constants) if len(constants) else None
    sizes = np.int64(n_rows), np.int32(n_columns)
    return DeviceChunk(base, *uploads, *sizes), chunks.float_type(columns)


def _matrix_on_device(gpu: Gpu, chunk: Chunk) -> Array:
    if not isinstance(matrix := chunk.values, np.ndarray):
        return matrix
    return gpu.upload(matrix) if chunk.is_by_rows else gpu.upload(matrix.T).T


def _join(gpu: Gpu, columns: list[Array]) -> tuple[Array, list[int]]:
    """The columns in one buffer of bytes on the device, and where each starts."""
    is_long = len(columns[0]) >= _LONG_COLUMN
    unit = _ALIGNMENT if is_long else 8
    *starts, size = accumulate((unit * pieces(c.nbytes, unit) for c in columns), initial=0)

    def fill(buffer: Array, fetch: Callable[[Array], Array] = lambda column: column) -> Array:
        for column, start in zip(columns, starts, strict=True):
            buffer[start : start + column.nbytes].view(column.dtype)[...] = fetch(column)
        return buffer

    with gpu.current():
        if not isinstance(columns[0], np.ndarray):
            return fill(gpu.empty(size, np.uint8)), starts
        if is_long:
            return fill(gpu.empty(size, np.uint8), gpu.upload), starts
        return gpu.upload(fill(np.zeros(size, np.uint8))), starts


def floats(gpu: Gpu, chunk: Chunk) -> Array:
    n_rows, n_columns = chunk.shape
    if chunk.is_plain_matrix:
        matrix = _matrix_on_device(gpu, chunk)
        with gpu.current():
            return matrix.astype(chunks.exact_float(matrix.dtype), copy=False)
    if not n_rows:
        return gpu.empty(chunk.shape, np.float32)
    sent, dtype = send(gpu, chunk)
    by_column = gpu.empty((n_columns, n_rows), dtype)
    launch = gpu.kernel("binning/chunks", "write_floats", REAL=dtype)
    launch((row_blocks(n_rows), min(n_columns, MAX_GRID_Y)), tuning.BLOCK, sent, by_column)
    return by_column.T


def count_indices(gpu: Gpu, indices: Array, n_values: int) -> np.ndarray:
    if not len(indices) or not n_values:
        return np.zeros(n_values, np.int64)
    counts = gpu.zeros(n_values, np.int64)
    column = send(gpu, Chunk(indices[:, None]))[0]
    n_blocks = resident_blocks(gpu, tuning.BLOCK // 32, row_blocks(len(indices)))
    launch = gpu.kernel("binning/counting", "count_indices")
    launch(n_blocks, tuning.BLOCK, column, np.int64(n_values), counts)
    return gpu.read(counts)
