"""Growing one tree with ``MultiwaySplitter``, and the steps that C4.5 adds before and after."""

import time

import numpy as np

from gputree.growth.multiway.splitter import MultiwaySplitter
from gputree.growth.params import TreeParams
from gputree.growth.pruning.pessimistic import finish_c45
from gputree.growth.splitter import grow_levels
from gputree.kernels.backend import Backend
from gputree.kernels.finish import finish
from gputree.kernels.layouts import BinnedData, RawTrees, TreeInputs, Trees, set_words


def grow_multiway(
    backend: Backend, inputs: TreeInputs, params: TreeParams, key: np.ndarray, scale: np.ndarray
) -> Trees:
    """``inputs``, ``key`` and ``scale`` are those of one tree."""
    deadline = time.monotonic() + params.max_time
    c45 = params.multiway.c45 if params.multiway else None
    bins = inputs.bins
    # The builder makes the histograms of all candidate features, and the splitter draws from them.
    all_features = params.split_params._replace(max_features=inputs.features.shape[1])
    inputs = inputs._replace(split_params=all_features)
    row_weight = _row_weight(inputs, float(scale["weight_unit"][0]))
    if c45 is not None:
        inputs, factor = _divisible(inputs)
        row_weight *= factor
        scale = scale.copy()
        scale["weight_unit"] = 1.0 / row_weight
        bins = bins._replace(n_bins=np.maximum(bins.n_bins, c45.arity))

    builder = backend.tree_builder(inputs)
    builder.subtree_max_rows = 0
    # The splitter counts the leaves itself, since a split may add several.
    builder.start(key, scale, params.limits._replace(max_leaves=0), min_set_words=set_words(bins))
    grow_levels(builder, MultiwaySplitter(backend, inputs, builder, params, row_weight), deadline)
    raw_trees = builder.finish()
    del builder

    if c45 is None:
        return finish(raw_trees, bins, params.split_params, scale)
    _cut_at_values(raw_trees, bins)
    at_edges = bins._replace(lossless=np.zeros_like(bins.lossless))
    tree = finish(raw_trees, at_edges, params.split_params, scale)
    return finish_c45(tree, backend, inputs, row_weight, c45)


def _row_weight(inputs: TreeInputs, unit: float) -> float:
    """Weights count as rows, but are scaled up if their mean is under 1. Equal weights are 1."""
    if inputs.row_stats.dtype == np.int32:
        return 1.0
    weights = inputs.row_stats[0, :, 0]
    mean = int(weights.sum()) / int((weights > 0).sum())
    return mean if mean * unit < 1 else 1 / unit


def _divisible(inputs: TreeInputs) -> tuple[TreeInputs, int]:
    """The inputs with weights as large as their sum allows, for fractional rows, and the factor."""
    row_stats = inputs.row_stats.astype(np.int64)
    if inputs.sample_counts is not None:
        row_stats[0, :, 0] *= inputs.sample_counts[0]
    factor = 1 << max(61 - int(row_stats[0, :, 0].sum()).bit_length(), 0)
    row_stats[0, :, 0] *= factor
    return inputs._replace(row_stats=row_stats, sample_counts=None), factor


def _cut_at_values(raw_trees: RawTrees, bins: BinnedData) -> None:
    """C4.5's threshold is the greatest training value that is not above the midpoint."""
    splits = raw_trees.splits
    features = np.unique(splits["feature"][splits["feature"] >= 0])
    for feature in features[~bins.categorical[features]]:
        at = splits["feature"] == feature
        values = bins.bin_upper_bounds[feature]
        low, high = splits["threshold_bin"][at], splits["next_bin"][at]
        with np.errstate(invalid="ignore"):
            above = np.searchsorted(values, 0.5 * values[low] + 0.5 * values[high], "right")
        splits["next_bin"][at] = np.clip(above, low + 1, high)
        splits["threshold_bin"][at] = splits["next_bin"][at] - 1
