"""From the inputs of a batch of trees to fitted trees: grow them as planned, and prune."""

import time
from collections.abc import Callable

import numpy as np

from gputree.growth import min_impurity
from gputree.growth.monotonic import clip_leaves, clip_medians
from gputree.growth.multiway.tree import grow_multiway
from gputree.growth.params import TreeParams
from gputree.growth.plan import Plan
from gputree.growth.pruning.complexity import prune_at_alpha
from gputree.growth.pruning.pruning_tree import assemble, to_pruning_tree
from gputree.growth.row_search.leaves import with_leaves
from gputree.growth.row_search.splitter import RowSplitter
from gputree.growth.splitter import BinarySplitter, Splitter, grow_levels
from gputree.kernels.backend import Backend
from gputree.kernels.batches import GrownTrees
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.finish import finish
from gputree.kernels.fit_path import NotePath, ignore_path
from gputree.kernels.layouts import BinnedData, TreeInputs, Trees
from gputree.model.trees import TreeBuffer, count, on_host, take


def grow(
    backend: Backend,
    make_inputs: Callable[[], TreeInputs],
    params: TreeParams,
    plan: Plan,
    keys: np.ndarray,
    scales: np.ndarray,
    communicator: Communicator = LOCAL,
    note_path: NotePath = ignore_path,
) -> GrownTrees:
    """Grow a batch of trees. ``keys`` (uint64) and ``scales`` have an element for each.

    The result may still be on the device. ``on_host`` or a ``TreeBuffer`` reads it.

    The inputs come from a function, so that the caller keeps no reference to them. They are then
    freed as soon as the builder has copied them to its row buffers.
    """
    if not (params.multiway or params.excluded_features or params.min_impurity):
        trees, bins = _grow_binary(
            backend, make_inputs, params, plan, keys, scales, communicator, note_path
        )
    else:
        inputs = make_inputs()
        bins = inputs.bins
        buffer = TreeBuffer()
        for t in range(len(keys)):
            one = slice(t, t + 1)
            own = _select(inputs, one)
            buffer.add(_grow_one(backend, own, params, plan, keys[one], scales[one], note_path))
        trees = buffer.finish()
    directions = params.split_params.constraints.monotonic
    if len(directions) and params.criterion:  # Newton steps are clipped as the tree grows.
        trees = on_host(trees)
        clip_leaves(trees, directions, params.criterion.for_classes)
        if params.row_search:
            clip_medians(trees)
    return _pruned(on_host(trees), bins, params) if params.ccp_alpha else trees


def _grow_binary(
    backend: Backend,
    make_inputs: Callable[[], TreeInputs],
    params: TreeParams,
    plan: Plan,
    keys: np.ndarray,
    scales: np.ndarray,
    communicator: Communicator,
    note_path: NotePath,
) -> tuple[GrownTrees, BinnedData]:
    deadline = time.monotonic() + params.max_time
    inputs = make_inputs()
    if plan.trees.name == "row_search":
        note_path(plan.trees)
        return _grow_from_rows(backend, inputs, params, keys, scales, deadline), inputs.bins
    builder = backend.tree_builder(inputs)
    if not params.min_impurity:
        inputs = inputs._replace(row_stats=None, sample_counts=None)
    builder.subtree_max_rows = min(builder.subtree_max_rows, plan.subtree_max_rows)
    splitter: Splitter = BinarySplitter()
    if params.min_impurity and params.limits.max_leaves:
        splitter = min_impurity.MinImpuritySplitter(backend, inputs, params)

    builder.path = plan.trees
    builder.fast_paths = plan.fast_paths
    if plan.trees.name == "device_levels":
        builder.start_and_grow(keys, scales, params.limits)
    else:
        builder.start(keys, scales, params.limits, communicator)
    grow_levels(builder, splitter, deadline, communicator)
    unread = None if params.min_impurity else builder.finish_on_device(scales)
    note_path(builder.path)
    if unread is not None:
        return unread, inputs.bins
    raw_trees = builder.finish()
    del builder  # Free the row buffers before the fitted trees are allocated.

    if params.min_impurity and not params.limits.max_leaves:
        raw_trees = min_impurity.prune(backend, inputs, raw_trees, scales, params)
    return finish(raw_trees, inputs.bins, params.split_params, scales), inputs.bins


def _grow_from_rows(
    backend: Backend,
    inputs: TreeInputs,
    params: TreeParams,
    keys: np.ndarray,
    scales: np.ndarray,
    deadline: float,
) -> Trees:
    assert params.row_search is not None
    scales = scales.copy()
    scales["value_unit"] = 1.0  # The splitter has its own units.
    splitter = RowSplitter(backend, inputs, params)
    builder = backend.tree_builder(inputs)
    builder.subtree_max_rows = 0
    builder.start(keys, scales, splitter.limits)
    grow_levels(builder, splitter, deadline)
    trees = finish(builder.finish(), inputs.bins, params.split_params, scales)
    return with_leaves(backend, inputs, trees, params.row_search.targets, params.leaf_kind)


def _select(inputs: TreeInputs, trees: slice) -> TreeInputs:
    return inputs._replace(
        row_stats=inputs.row_stats[trees] if len(inputs.row_stats) > 1 else inputs.row_stats,
        sample_counts=None if inputs.sample_counts is None else inputs.sample_counts[trees],
        features=inputs.features[trees],
    )


def _grow_one(
    backend: Backend,
    inputs: TreeInputs,
    params: TreeParams,
    plan: Plan,
    key: np.ndarray,
    scale: np.ndarray,
    note_path: NotePath,
) -> GrownTrees:
    """One tree alone, since excluded features leave each tree its own number of candidates."""
    usable = ~np.isin(inputs.features[0], params.excluded_features)
    if usable.any():
        max_features = min(params.split_params.max_features, int(usable.sum()))
        params = params.with_split_params(max_features=max_features)
        inputs = inputs._replace(features=np.ascontiguousarray(inputs.features[:, usable]))
    else:
        params = params.with_split_params(max_depth=0)
    inputs = inputs._replace(split_params=params.split_params)
    if plan.trees.name == "host_search":
        note_path(plan.trees)
        return grow_multiway(backend, inputs, params, key, scale)
    return _grow_binary(backend, lambda: inputs, params, plan, key, scale, LOCAL, note_path)[0]


def _pruned(trees: Trees, bins: BinnedData, params: TreeParams) -> Trees:
    buffer = TreeBuffer()
    for t in range(count(trees)):
        tree = to_pruning_tree(take(trees, t, t + 1), params.leaf_kind, bins.n_bins)
        buffer.add(assemble(tree, prune_at_alpha(tree, params.ccp_alpha)))
    return buffer.finish()
