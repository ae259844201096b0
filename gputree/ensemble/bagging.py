"""The fit loop of independent trees, each on its own sample: forests, bagging and a single tree."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gputree.data.statistics import (
    Statistics,
    class_pairs,
    class_statistics,
    target_statistics,
    wide_weights,
)
from gputree.ensemble.context import FitContext
from gputree.ensemble.sampling import SamplingRecord, drawn_indices, other_rows_error, sampling_on
from gputree.growth.grow import grow
from gputree.growth.plan import plan
from gputree.kernels.backend import Backend
from gputree.kernels.batches import GrownTrees, TreeWork
from gputree.kernels.layouts import Array, Sampling, TreeInputs, Trees, make_scale
from gputree.kernels.rules.arithmetic import RngStream, tree_keys
from gputree.model.leaves import leaf_values
from gputree.model.model import Aggregation, Model
from gputree.model.trees import TreeBuffer, count, on_host


class BaggingParams(NamedTuple):
    """What each tree sees. All arrays are on the host."""

    weights: np.ndarray | None
    rows: Sampling | None = None
    features: Sampling | None = None
    balanced: bool = False  # whether the classes weigh the same within each tree's sample

    def record(self, context: FitContext, trees: range) -> SamplingRecord:
        n_rows = context.data.n_rows
        n_features = context.data.schema.n_features
        rows = self.rows or Sampling(n_rows, n_rows, False)
        features = self.features or Sampling(n_features, n_features, False)
        kept = context.data.kept
        return SamplingRecord(trees.start, trees.stop, context.seed, rows, features, kept)


def fit_bagged(
    context: FitContext, batches: Iterable[GrownTrees], n_trees: int, earlier: Trees | None = None
) -> Trees:
    """Join batches of trees to any earlier ones, until a callback ends the fit.

    ``n_trees`` counts the earlier trees and those of all the batches.
    """
    # Under a deadline, the number of trees may be only a distant limit.
    n_expected = n_trees if context.deadline == math.inf else 0
    buffer = TreeBuffer(earlier, n_expected, context.backend.n_threads)
    for trees in batches:
        buffer.add(trees)
        del trees  # Free this batch before the next one grows.
        if context.should_stop(len(buffer)):
            break
    return buffer.finish()


def grow_bagged(context: FitContext, bagging: BaggingParams, trees: range) -> Iterator[GrownTrees]:
    """Grow the trees of those numbers, and yield them in order, a batch at a time."""
    context = context.with_ordinal_categories()
    backend = context.backend
    params = context.params.split_params
    paths = plan(context.params, context.data, backend)
    bins = context.stored_bins if paths.trees.name == "cpu_sparse" else context.bins
    n_terms = max(context.data.n_rows, bagging.rows.n_draws if bagging.rows else 0)
    statistics, targets = _row_statistics(context, bagging.weights, n_terms)
    rows = None if bagging.rows is None else sampling_on(backend, bagging.rows)
    balancer = _Balancer(context, statistics, n_terms) if bagging.balanced else None

    def grow_batch(batch_backend: Backend, batch: range) -> GrownTrees:
        scales = np.repeat(make_scale(*statistics[1:]), len(batch))

        def inputs() -> TreeInputs:
            row_stats = statistics.pairs
            counts = None
            if rows is not None:
                counts = batch_backend.draw(rows, tree_keys(context.seed, batch, RngStream.ROWS))
            if balancer is not None:
                row_stats, scales["weight_unit"] = balancer.row_stats(counts)
            features = _features(context, bagging, batch)
            return TreeInputs(bins, params, row_stats, counts, features, targets)

        keys = tree_keys(context.seed, batch, RngStream.ROOT)
        arguments = batch_backend, inputs, context.params, paths, keys, scales
        grown = grow(*arguments, context.communicator, context.note_path)
        return grown if context.ordinals is None else context.model_trees(on_host(grown))

    n_candidates = _features(context, bagging, range(1)).shape[1]
    shape = context.params.limits.max_leaves, n_candidates
    dtype = statistics.pairs.dtype if balancer is None else np.dtype(np.int64)
    sizes = backend.plan_batches(TreeWork(bins, params, *shape, dtype, len(trees)))
    while trees:
        batches = [trees[first : first + sizes.size] for first in range(0, len(trees), sizes.size)]
        try:
            for grown in backend.each(grow_batch, batches, sizes.n_concurrent):
                trees = trees[count(grown) :]
                yield grown
                del grown  # Free this batch before the next one grows.
        except MemoryError:
            if sizes.halved() == sizes:
                raise
            sizes = sizes.halved()


def _row_statistics(
    context: FitContext, weights: np.ndarray | None, n_terms: int
) -> tuple[Statistics, Array | None]:
    """The integer statistics of the rows, and for regression their targets, on the back end."""
    backend, data = context[:2]
    stats = context.params.split_params.stats
    if not stats.regression:
        rows = data.class_indices_on(backend), weights, n_terms
        return class_statistics(backend, *rows, not stats.by_class, data.communicator), None
    # A row search has the targets itself, and takes only the weights from the builder.
    is_row_search = context.params.row_search is not None
    targets = backend.upload(np.zeros(data.n_rows)) if is_row_search else data.targets_on(backend)
    centred = context.params.leaf_kind.criterion.centres_targets
    rows = targets, weights, n_terms
    return target_statistics(backend, *rows, centred, data.communicator), targets


def _features(context: FitContext, bagging: BaggingParams, batch: range) -> np.ndarray:
    if bagging.features is None:
        return context.all_features(len(batch))
    keys = tree_keys(context.seed, batch, RngStream.FEATURES)[:, None]
    return np.array([drawn_indices(bagging.features, key) for key in keys], np.int32)


class _Balancer:
    """Statistics for each tree, under which the classes of its sample weigh the same."""

    def __init__(self, context: FitContext, row_stats: Statistics, n_terms: int) -> None:
        self._backend = context.backend
        self._unit = row_stats.weight_unit
        self._n_terms = n_terms
        self._weights = row_stats.pairs[0, :, 0].astype(np.float64)
        by_output = context.data.class_indices.reshape(context.data.n_rows, -1).T
        self._labels = [context.backend.upload(labels.astype(np.int64)) for labels in by_output]
        self._two_class_gini = not context.params.split_params.stats.by_class

    def row_stats(self, sample_counts: Array) -> tuple[Array, list[float]]:
        pairs = []
        units = []
        for t in range(len(sample_counts)):
            weights = self._weights
            for labels in self._labels:
                weights = weights * self._factors(labels, sample_counts[t])
            whole, unit = wide_weights(weights, self._n_terms)
            # A row search reads only the weights, and a value of 0 cannot overflow.
            classes = self._labels[0] * (len(self._labels) == 1)
            pairs.append(class_pairs(whole, classes, self._two_class_gini))
            units.append(unit * self._unit)
        return np.stack(pairs), units

    def _factors(self, labels: Array, sample_counts: Array) -> Array:
        # Sums of whole numbers this small are exact in float64.
        counts = self._backend.read(np.bincount(labels, sample_counts.astype(np.float64)))
        factors = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1) * (counts > 0)
        return self._backend.upload(factors)[labels]


def _leaf_table(tree: Model) -> np.ndarray:
    """What each leaf adds to a row's sums. In a vote, that is 1 for its heaviest class."""
    table = leaf_values(tree.trees, tree.leaf_kind)
    if tree.aggregation != Aggregation.VOTE:
        return table
    return np.equal.outer(table.argmax(1), range(table.shape[1])) * 1.0


def _grew_on(tree: Model, leaves: np.ndarray) -> bool:
    """Whether the rows that a tree would have drawn fill its leaves as its training rows did."""
    if tree.mixes_missing and tree.schema.with_missing != ():  # Rows then count in several leaves.
        return True
    counts = tree.trees.leaf_rows
    return np.array_equal(np.bincount(leaves, None, len(counts)), counts)


def out_of_bag(
    context: FitContext, sample_counts: Iterable[Array], model: Model, n_earlier: int
) -> np.ndarray:
    """Each row's mean over the trees that did not draw it; NaN where all did.

    The first ``n_earlier`` trees are those of an earlier fit, which may have had other rows.
    """
    bins = context.bins
    backend = context.backend
    sums = backend.empty((context.data.n_rows, model.leaf_kind.width), np.float64)
    counts = backend.empty((context.data.n_rows, 1), np.float64)
    sums[...] = 0.0
    counts[...] = 0.0
    huge = not model.n_classes and np.abs(context.data.targets).max() > 1e290
    scale = 2.0 ** -len(model).bit_length() if huge else 1.0  # so that no sum overflows
    for t, drawn in enumerate(sample_counts):
        tree = model.take(t, t + 1)
        unseen = (drawn == 0).T
        table = backend.upload(_leaf_table(tree) * scale)
        leaves = backend.route(bins, tree.trees)
        if t < n_earlier and not _grew_on(tree, backend.read(leaves[drawn[0] != 0])):
            raise other_rows_error()
        sums += table[leaves] * unseen
        counts += unseen
    with np.errstate(invalid="ignore"):
        return backend.read(sums) / backend.read(counts) / scale
