"""Predicting with many small trees: the rows are binned by the trees' thresholds, and routed.

Fast path SWEEP: 2.5 x as fast for a booster's predictions.
"""

from typing import Any

import numpy as np

from gputree.kernels.chunks import Chunk
from gputree.kernels.cpu.binning.bin_values import bin_values
from gputree.kernels.cpu.predict.route import SWEPT_NODES, add_scores
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MAX_BINS,
    NODES_AT,
    BinnedData,
    Trees,
)
from gputree.kernels.sparse import bin_sparse, dense_columns

_MIN_ROWS = 2048
_EXPANDED_BINS = 32 << 20  # of a sparse matrix, at a time


def can_sweep(trees: Trees, values: Any) -> bool:
    """Whether there are enough rows and small trees that it pays to bin the rows first."""
    n_trees = len(trees.starts) - 1
    if (
        not is_on(FastPath.SWEEP)
        or values.shape[0] < _MIN_ROWS
        or n_trees < 8
        or not n_trees < len(trees.nodes) < 2 * MAX_BINS - 2
    ):
        return False
    if np.diff(trees.starts[:, NODES_AT]).max() > SWEPT_NODES:
        return False
    return not isinstance(values, np.ndarray) or len(_used_features(trees)) <= 4 * n_trees


def sweep_values(trees: Trees, values: Any, initial: np.ndarray, n_threads: int) -> np.ndarray:
    """Predict under SUM_NUMBERS, from an array or from a SciPy CSR matrix."""
    n_rows, n_features = values.shape
    used = _used_features(trees)
    if 2 * len(used) < n_features or not isinstance(values, np.ndarray):
        values = values[:, used]
        trees = _renumbered(trees, used)
    edges = _edges(trees, values)
    dtype = edges.by_row.dtype
    sums = np.tile(initial, (n_rows, 1))
    if isinstance(values, np.ndarray):
        bins = _over(edges, np.empty((values.shape[1], n_rows), dtype))
        bin_values(Chunk(values), bins, 0, n_threads)
        add_scores(bins, trees, sums, n_threads)
        return sums
    step = _EXPANDED_BINS // len(used)
    for first in range(0, n_rows, step):
        part = values[first : first + step].tocsc()
        sparse = bin_sparse(part, np.zeros(len(used)), edges)
        bins = _over(edges, dense_columns(sparse, np.arange(len(used)), part.shape[0]))
        add_scores(bins, trees, sums[first : first + step], n_threads)
    return sums


def _over(edges: BinnedData, by_column: np.ndarray) -> BinnedData:
    return edges._replace(
        by_row=np.empty((by_column.shape[1], 0), by_column.dtype), by_column=by_column
    )


def _used_features(trees: Trees) -> np.ndarray:
    tests = trees.nodes["test"]
    return np.flatnonzero(np.bincount(tests[tests & IS_LEAF == 0] >> INDEX_SHIFT))


def _renumbered(trees: Trees, used: np.ndarray) -> Trees:
    """The same trees, for a table that has only the ``used`` features."""
    nodes = trees.nodes.copy()
    tests = nodes["test"]
    renumbered = np.searchsorted(used, tests >> INDEX_SHIFT) << INDEX_SHIFT | tests % (
        1 << INDEX_SHIFT
    )
    nodes["test"] = np.where(tests & IS_LEAF, tests, renumbered)
    return trees._replace(nodes=nodes)


def _edges(trees: Trees, values: Any) -> BinnedData:
    """A table of no rows, with a bin for each threshold, and for each code that ``values`` has."""
    n_features = values.shape[1]
    tests = trees.nodes["test"]
    splits = trees.nodes[tests & (IS_LEAF | IS_CATEGORICAL) == 0]
    # Complex numbers sort by feature, then by threshold.
    pairs = np.empty(len(splits), np.complex128)
    pairs.real = splits["test"] >> INDEX_SHIFT
    pairs.imag = splits["number"]
    pairs = np.unique(pairs[pairs.imag < np.inf])
    features = pairs.real.astype(np.intp)
    n_bins = np.bincount(features, minlength=n_features).astype(np.int32) + 1
    categorical = np.zeros(n_features, np.bool_)
    categorical[tests[tests & (IS_LEAF | IS_CATEGORICAL) == IS_CATEGORICAL] >> INDEX_SHIFT] = True
    for feature in np.flatnonzero(categorical):
        n_bins[feature] = np.fmax.reduce(values[:, feature], initial=0) + 1

    bounds = np.full((n_features, 1 << int(n_bins.max()).bit_length()), np.inf)
    bounds[features, np.arange(len(features)) - np.searchsorted(features, features)] = pairs.imag
    bounds[categorical] = np.arange(bounds.shape[1])
    empty = np.empty((0, 0), np.uint8 if n_bins.max() <= 255 else np.uint16)
    return BinnedData(empty, empty, n_bins, categorical, categorical, bounds, bounds)
