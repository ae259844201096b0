"""Launching ``finish.cu``, which turns raw trees into fitted trees without leaving the device."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.batches import UnreadTrees
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import row_blocks
from gputree.kernels.cuda.subtree.grow import raw_leaf_bytes
from gputree.kernels.cuda.views import Batch, Shapes
from gputree.kernels.layouts import (
    FRACTIONS_AT,
    LEAVES_AT,
    NODES_AT,
    SETS_AT,
    TREE_NODE,
    Array,
    BinnedData,
    RawTrees,
    Trees,
)

_ANCESTOR_WORDS = 4  # of 8 bytes


class BinEdges(NamedTuple):
    upper_bounds: Array
    centres: Array
    lossless: Array
    length: np.int32


class _LinkedTrees(NamedTuple):
    roots: Array
    splits: Array
    sets: Array
    leaves: Array
    targets: Array
    ancestors: Array
    leaf_links: Array
    n_bins: Array
    categorical: Array
    n_trees: np.int32
    n_splits: np.int32
    n_leaves: np.int32
    width: np.int32
    set_words: np.int32
    by_class: np.bool_
    regression: np.bool_


def upload_edges(gpu: Gpu, bins: BinnedData) -> BinEdges:
    arrays = bins.bin_upper_bounds, bins.bin_centres, bins.lossless
    return BinEdges._make([*map(gpu.upload, arrays), np.int32(bins.bin_centres.shape[1])])


def finishing_bytes(shapes: Shapes, n_leaves: int) -> int:
    """The most device memory that trees of that many leaves take, as raw and as fitted trees."""
    links = 8 * _ANCESTOR_WORDS + 8
    fitted = 2 * TREE_NODE.itemsize + 12 + 4 * shapes.set_words + 8 * _n_fractions(shapes)
    return n_leaves * (raw_leaf_bytes(shapes) + links + fitted)


def _n_fractions(shapes: Shapes) -> int:
    width = shapes.split_params.stats.width
    return width - 1 if width > 3 else 0


def finish(batch: Batch, raw_trees: RawTrees, bins: BinnedData, scales: np.ndarray) -> UnreadTrees:
    """``gputree.kernels.finish.finish`` of raw trees that are on the device, and have no gaps.

    The trees must be of a kind that the subtree kernels grow. One read learns their sizes.
    """
    gpu = batch.gpu
    params = batch.split_params
    counts = len(raw_trees.roots), len(raw_trees.splits), len(raw_trees.leaves)
    n_trees, n_splits, n_leaves = counts
    linked = _LinkedTrees._make(
        [
            *raw_trees,
            gpu.zeros((n_splits, _ANCESTOR_WORDS), np.int64),
            gpu.empty(n_leaves, np.int64),
            batch.table.n_bins,
            batch.table.categorical,
            *map(np.int32, (*counts, params.stats.width, batch.set_words)),
            *map(np.bool_, (params.stats.by_class, params.stats.regression)),
        ]
    )
    by_split = row_blocks(max(n_splits, n_trees)), tuning.BLOCK
    sizes = gpu.zeros((n_trees, 4), np.int64)
    gpu.kernel("finish", "link_parents")(*by_split, linked)
    gpu.kernel("finish", "measure_trees")(row_blocks(n_leaves), tuning.BLOCK, linked, sizes)
    trees = _empty_trees(batch, gpu.read(sizes))
    arguments = linked, upload_edges(gpu, bins), gpu.upload(scales)
    write = gpu.kernel("finish", "write_nodes")
    write(*by_split, *arguments, trees._replace(starts=gpu.upload(trees.starts)))
    return UnreadTrees(trees, gpu.later_reader())


def _empty_trees(batch: Batch, sizes: np.ndarray) -> Trees:
    gpu = batch.gpu
    sizes[:, NODES_AT] = 2 * sizes[:, LEAVES_AT] - 1
    starts = np.pad(sizes.cumsum(axis=0), ((1, 0), (0, 0)))
    ends = starts[-1].tolist()
    return Trees(
        starts,
        gpu.empty(ends[NODES_AT], TREE_NODE),
        gpu.empty(ends[LEAVES_AT], np.float64),
        gpu.empty(ends[LEAVES_AT], np.uint32),
        gpu.empty(ends[SETS_AT], np.uint32),
        gpu.empty((ends[FRACTIONS_AT], _n_fractions(batch)), np.float64),
    )
