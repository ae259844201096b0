"""Launching ``binning/bin_values.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.chunks import Chunk
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.binning.chunks import send
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import MAX_GRID_Y, pieces, row_blocks
from gputree.kernels.layouts import Array, BinnedData

_STRIP_BYTES = 32
_INITIAL_CAPACITY = 1 << 16


class _Edges(NamedTuple):
    values: Array
    counts: Array
    length: np.int32


class _Binned(NamedTuple):
    by_row: Array
    by_column: Array
    n_rows: np.int64
    first_row: np.int64
    row_length: np.int32


class _UnseenValues(NamedTuple):
    n_found: Array
    features: Array
    values: Array
    capacity: np.int64


def _edges(gpu: Gpu, values: np.ndarray, counts: np.ndarray) -> _Edges:
    return _Edges(
        gpu.upload(values), gpu.upload(counts.astype(np.int32)), np.int32(values.shape[1])
    )


def _grid(chunk: Chunk, bin_bytes: int) -> tuple[int, int]:
    n_rows, n_columns = chunk.shape
    n_strips = pieces(n_columns * bin_bytes, _STRIP_BYTES)
    return row_blocks(n_rows), min(n_strips, MAX_GRID_Y)


def bin_values(gpu: Gpu, chunk: Chunk, bins: BinnedData, first_row: int) -> None:
    if not chunk.shape[0]:
        return
    n_rows, row_length = bins.by_row.shape
    dtype = bins.by_row.dtype
    sizes = np.int64(n_rows), np.int64(first_row), np.int32(row_length)
    out = _Binned(bins.by_row, bins.by_column, *sizes)
    bin_upper_bounds = _edges(gpu, bins.bin_upper_bounds, bins.n_bins)
    launch = gpu.kernel("binning/bin_values", "bin_values", BIN=dtype)
    launch(_grid(chunk, dtype.itemsize), tuning.BLOCK, send(gpu, chunk)[0], bin_upper_bounds, out)


def find_unseen_values(
    gpu: Gpu, chunk: Chunk, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    launch = gpu.kernel("binning/bin_values", "find_unseen_values", BIN=np.uint8)
    arguments = send(gpu, chunk)[0], _edges(gpu, known, n_known), gpu.upload(listed)
    capacity = min(_INITIAL_CAPACITY, chunk.shape[0] * chunk.shape[1])
    while True:
        arrays = gpu.empty(capacity, np.int32), gpu.empty(capacity, np.float64)
        out = _UnseenValues(gpu.zeros(1, np.uint64), *arrays, np.int64(capacity))
        launch(_grid(chunk, 1), tuning.BLOCK, *arguments, out)
        n = int(gpu.read(out.n_found)[0])
        if n <= capacity:
            return gpu.read(out.features[:n]), gpu.read(out.values[:n])
        capacity = n
