"""Collecting the training targets in each leaf of a forest."""

from collections.abc import Iterator

import numpy as np

from gputree.data.binning.binner import dense_bins, take_rows
from gputree.data.statistics import relative_weights
from gputree.ensemble.context import FitContext
from gputree.kernels.cpu.predict.quantiles import sort_into_leaves
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.layouts import BinnedData, Trees
from gputree.model.leaf_targets import LeafTargets
from gputree.model.trees import count, take

_EXPANDED_CELLS = 1 << 27  # of a sparse table, at a time


def collect_targets(context: FitContext, trees: Trees, n_threads: int) -> LeafTargets:
    """Send every training row down each tree, whether or not the tree drew it."""
    backend, data = context[:2]
    entries = np.empty((count(trees), data.n_rows), np.int32)
    for rows, bins in _dense_parts(context):
        for t, leaves in enumerate(entries):
            leaves[rows] = backend.read(backend.route(bins, take(trees, t, t + 1)))

    values, indices = np.unique(data.targets + 0.0, return_inverse=True)  # -0.0 + 0.0 is 0.0.
    order = np.argsort(indices, kind="stable")
    weights = relative_weights(data.weights)
    by_target = order, indices[order], np.empty(0) if weights is None else weights[order]
    starts = np.full(len(trees.leaf_rows) + 1, entries.size)
    shares = np.empty(0 if weights is None else entries.size, np.float32)
    n_threads = threads_for(8 * entries.size, n_threads)
    arguments = trees, by_target, starts, entries, shares
    parallel_run(n_threads, sort_into_leaves, *arguments, long=True)
    return LeafTargets(values, starts, entries.reshape(-1), shares)


def _dense_parts(context: FitContext) -> Iterator[tuple[slice, BinnedData]]:
    backend, data = context[:2]
    bins = data.stored_bins(backend)
    if bins.sparse is None:
        yield slice(None), bins
        return
    step = max(1, _EXPANDED_CELLS // data.schema.n_features)
    for first in range(0, data.n_rows, step):
        rows = np.arange(first, min(first + step, data.n_rows))
        yield slice(first, first + step), dense_bins(backend, take_rows(backend, bins, rows))
