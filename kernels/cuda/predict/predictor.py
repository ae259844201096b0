"""Launching ``predict/predictor.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.predict.values import strided
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import MAX_GRID_Y, pieces, row_blocks
from gputree.kernels.layouts import FIND_LEAVES, NODES_AT, Array, PredictMode, Trees

# The fast path stages 4 bytes for each column and thread. At these limits that is 64 KB a block,
# which every card has. Wider rows would leave too few threads on a multiprocessor.
_STAGED_THREADS = 128
_MAX_STAGED_COLUMNS = 128
_STAGED_COLUMNS_PER_TREE = 32  # With more, copying a whole row costs more than the trees read.
FLAG_BITS = 3  # of a packed node


class DeviceTrees(NamedTuple):
    starts: Array
    nodes: Array
    sets: Array | None
    fractions: Array | None
    n_trees: np.int32


class _PredictMode(NamedTuple):
    initial: Array
    votes: Array | None
    mode: np.int32
    n_outputs: np.int32


class _PackedTrees(NamedTuple):
    nodes: Array
    child_shift: np.int32


def _upload_unless_empty(gpu: Gpu, array: np.ndarray) -> Array | None:
    return gpu.upload(array) if array.size else None


def upload_trees(gpu: Gpu, trees: Trees) -> DeviceTrees:
    arrays = trees.starts, trees.nodes, trees.sets, trees.fractions
    uploaded = (_upload_unless_empty(gpu, array) for array in arrays)
    return DeviceTrees._make([*uploaded, np.int32(len(trees.starts) - 1)])


class CudaPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, gpu: Gpu, trees: Trees) -> None:
        self._gpu = gpu
        self._trees = upload_trees(gpu, trees)
        self._max_tree_nodes = int(np.diff(trees.starts[:, NODES_AT]).max(initial=0))
        self._packed: _PackedTrees | None = None

    def __call__(self, values: Array, predict_mode: PredictMode) -> Array:
        if predict_mode.mode == FIND_LEAVES:
            return self._find_leaves(values)
        gpu = self._gpu
        n_rows, n_columns = values.shape
        sums = gpu.empty((n_rows, len(predict_mode.initial)), np.float64)
        how = _PredictMode(
            gpu.upload(predict_mode.initial),
            _upload_unless_empty(gpu, predict_mode.votes),
            np.int32(predict_mode.mode),
            np.int32(len(predict_mode.initial)),
        )
        if packed := self._packed_for(values):
            launch = gpu.kernel("predict/predictor", "sum_packed_leaves", REAL=values.dtype)
            arguments = strided(values), self._trees, packed, how, sums
            n_blocks = pieces(n_rows, _STAGED_THREADS)
            launch(n_blocks, _STAGED_THREADS, *arguments, shared=_staged_bytes(n_columns))
        else:
            launch = gpu.kernel("predict/predictor", "sum_leaves", REAL=values.dtype)
            launch(row_blocks(n_rows), tuning.BLOCK, strided(values), self._trees, how, sums)
        return sums

    def _find_leaves(self, values: Array) -> Array:
        n_trees = int(self._trees.n_trees)
        leaves = self._gpu.empty((len(values), n_trees), np.int32)
        launch = self._gpu.kernel("predict/predictor", "find_leaves", REAL=values.dtype)
        grid = row_blocks(len(values)), min(n_trees, MAX_GRID_Y)
        launch(grid, tuning.BLOCK, strided(values), self._trees, leaves)
        return leaves

    def _packed_for(self, values: Array) -> _PackedTrees | None:
        """The 8-byte nodes, packed on first use, or None if the fast path does not suit a table."""
        gpu = self._gpu
        n_rows, n_columns = values.shape
        max_columns = min(_MAX_STAGED_COLUMNS, _STAGED_COLUMNS_PER_TREE * int(self._trees.n_trees))
        child_shift = FLAG_BITS + (n_columns - 1).bit_length()
        if (
            values.dtype != np.float32
            or n_rows < _STAGED_THREADS
            or n_columns > max_columns
            or _staged_bytes(n_columns) > gpu.shared_limit
            or self._max_tree_nodes << child_shift > 1 << 32
        ):
            return None
        if self._packed is None:
            nodes = self._trees.nodes
            try:
                packed = _PackedTrees(gpu.empty(len(nodes), np.uint64), np.int32(child_shift))
            except MemoryError:
                return None
            launch = gpu.kernel("predict/predictor", "pack_nodes", REAL=values.dtype)
            launch(row_blocks(len(nodes)), tuning.BLOCK, nodes, np.int64(len(nodes)), packed)
            self._packed = packed
        return self._packed


def _staged_bytes(n_columns: int) -> int:
    return 4 * n_columns * _STAGED_THREADS
