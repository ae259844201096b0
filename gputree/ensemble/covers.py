"""The sample weight in each leaf of a boosted model, over which SHAP values average.

Growth counts a leaf's rows, but the weights that it sums are hessians, or a round's own. So the
rows are sent down the finished trees again, and a leaf's cover is its count times their mean
weight. In a large table a sample gives that mean, so that the cost does not grow with the rows.
"""

from dataclasses import replace

import numpy as np

from gputree.data.binning.binner import dense_bins, spread_rows, take_rows
from gputree.data.shard import among_all
from gputree.data.statistics import greatest_size, value_range
from gputree.ensemble.context import FitContext
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import IS_LEAF, LEAVES_AT, BinnedData, Trees
from gputree.model.model import Model
from gputree.model.trees import count, take

_SAMPLE_ROWS = 1 << 15
_SAMPLE_CELLS = 1 << 27  # A very wide table gives fewer rows.
_WEIGHT_BITS = 36  # Whole numbers of this size add up exactly, in any order.
_TREES_AT_ONCE = 32


def with_covers(
    model: Model, context: FitContext, weights: np.ndarray | None, earlier: Model | None
) -> Model:
    """The model, with ``mean_weights``. The trees of a warm start's ``earlier`` keep theirs."""
    n_earlier = 0 if earlier is None else min(len(earlier), len(model))
    means = np.ones(len(model.trees.leaf_rows))
    first = model.trees.starts[n_earlier, LEAVES_AT]
    if earlier is not None and len(earlier.mean_weights):
        means[:first] = earlier.mean_weights[:first]
    low, high = (1, 1) if weights is None else value_range(weights, context.communicator)
    if weights is not None and low < high:
        means[first:] = _mean_weights(context, take(model.trees, n_earlier, len(model)), weights)
    return model if (means == 1).all() else replace(model, mean_weights=means, cache={})


def _mean_weights(context: FitContext, trees: Trees, weights: np.ndarray) -> np.ndarray:
    backend, data = context[:2]
    size = max(1, min(_SAMPLE_ROWS, _SAMPLE_CELLS // data.schema.n_features))
    weightless = np.flatnonzero(weights == 0)
    weighted = data.shard.drop(weightless)
    n_weighted = weighted.total(len(weights) - len(weightless))
    positions = among_all(weighted.locate(spread_rows(n_weighted, size))[1], weightless)
    heaviest = greatest_size(weights[positions], data.communicator)
    whole = np.rint(weights[positions] / heaviest * 2.0**_WEIGHT_BITS)
    totals = np.zeros((2, len(trees.leaf_rows)), np.int64)
    if len(positions):
        bins = take_rows(backend, data.stored_bins(backend), positions)
        bins = bins if bins.sparse is None else dense_bins(backend, bins)
        _count_rows(backend, bins, trees, whole, totals)
    n_rows, sums = context.communicator.sum(totals)
    usual = context.communicator.total(int(np.abs(whole).sum())) / min(n_weighted, size)
    means = np.where(n_rows > 0, sums / np.maximum(n_rows, 1), usual)
    return np.maximum(means, 1.0) / usual  # Signed weights may cancel, but a cover is above 0.


def _count_rows(
    backend: Backend, bins: BinnedData, trees: Trees, weights: np.ndarray, totals: np.ndarray
) -> None:
    """Write each leaf's number of rows and sum of weights to ``totals``, [2, leaves]."""
    nodes = trees.nodes.copy()
    is_leaf = nodes["test"] & IS_LEAF != 0
    nodes["number"][is_leaf] = nodes["child"][is_leaf]  # A tree's score is then its leaf's index.
    numbered = trees._replace(nodes=nodes)
    bounds = trees.starts[:, LEAVES_AT]
    for first in range(0, count(trees), _TREES_AT_ONCE):
        batch = take(numbered, first, min(first + _TREES_AT_ONCE, count(trees)))
        scores = backend.empty((len(weights), count(batch)), np.float64)
        scores[...] = 0.0
        backend.add_scores(bins, batch, scores)
        for t, leaves in enumerate(backend.read(scores).T.astype(np.intp, order="C"), first):
            own = totals[:, bounds[t] : bounds[t + 1]]
            own[0] = np.bincount(leaves, None, own.shape[1])
            own[1] = np.bincount(leaves, weights, own.shape[1])
