"""Independent trees, each on its own draw of rows and features: forests, and the single tree."""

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
from gputree.ensemble.job import FEATURES, ROOT, ROWS, Job, keys
from gputree.growth.course import grower_for
from gputree.growth.recipe import plain_units
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import (
    SQUARED_ERROR,
    TWO_CLASS_GINI,
    Array,
    Planting,
    Sampling,
    Trees,
)
from gputree.model.model import Model
from gputree.model.tree import Tree
from gputree.model.trees import count


class Bag(NamedTuple):
    """What each tree sees. All arrays are on the host."""

    weights: np.ndarray | None
    rows: Sampling | None = None
    features: Sampling | None = None
    balanced: bool = False  # weigh the classes equally within each tree's draw


def drawn_indices(sampling: Sampling, key: np.ndarray) -> np.ndarray:
    """What one key, in an array of its own, draws: ascending, with repeats."""
    return np.repeat(np.arange(sampling.n_rows), devices.cpu(1).draw(sampling, key)[0])


def sampling_on(backend: Backend, sampling: Sampling) -> Sampling:
    if sampling.cumulative is None:
        return sampling
    return sampling._replace(cumulative=backend.upload(sampling.cumulative))


def grow_bagged(job: Job, bag: Bag, trees: range) -> Iterator[Trees]:
    """Grow the trees of those numbers, and yield them in order, a batch at a time."""
    backend, data, rules, bins = job.backend, job.data, job.recipe.rules, job.bins
    n_terms = max(data.n_rows, bag.rows.n_draws if bag.rows else 0)
    if rules.criterion == SQUARED_ERROR:
        targets = backend.upload(data.targets)
        statistics = target_statistics(backend, targets, bag.weights, n_terms)
    else:
        targets, paired = None, rules.criterion == TWO_CLASS_GINI
        statistics = class_statistics(backend, data.labels, bag.weights, n_terms, paired)
    rows = None if bag.rows is None else sampling_on(backend, bag.rows)
    balancer = _Balancer(job, statistics, n_terms) if bag.balanced else None

    def planting(share: Backend, batch: range, units: np.ndarray) -> Planting:
        draws = None if rows is None else share.draw(rows, keys(job.seed, batch, ROWS))
        pairs = statistics.pairs
        if balancer is not None:
            pairs, units["weight_unit"] = balancer.statistics(draws)
        return Planting(bins, rules, pairs, draws, _features(job, bag, batch), targets)

    def work(share: Backend, batch: range) -> Trees:
        units = np.repeat(plain_units(*statistics[1:]), len(batch))
        roots, grow = keys(job.seed, batch, ROOT), grower_for(job.recipe)
        # The planting gets no name here, so that the grower can let its draws go.
        return grow(share, planting(share, batch, units), job.recipe, roots, units)

    size = backend.batch_size(bins, rules, len(trees))
    while trees:
        batches = [trees[first : first + size] for first in range(0, len(trees), size)]
        try:
            for grown in backend.each(work, batches, bins):
                trees = trees[count(grown) :]
                job.advance(count(grown), None)
                yield grown
                del grown  # before the next batch grows
        except MemoryError:
            if size == 1:
                raise
            size //= 2


def _features(job: Job, bag: Bag, batch: range) -> np.ndarray:
    if bag.features is None:
        return job.all_features(len(batch))
    each_key = keys(job.seed, batch, FEATURES)[:, None]
    return np.array([drawn_indices(bag.features, key) for key in each_key], np.int32)


class _Balancer:
    """Statistics for each tree, under which the classes of its draw weigh the same."""

    def __init__(self, job: Job, statistics: Statistics, n_terms: int) -> None:
        self._backend, self._unit, self._n_terms = job.backend, statistics.weight_unit, n_terms
        self._weights = statistics.pairs[0, :, 0].astype(np.float64)
        self._labels = job.backend.upload(job.data.labels).astype(np.int64)
        self._paired = job.recipe.rules.criterion == TWO_CLASS_GINI

    def statistics(self, draws: Array) -> tuple[Array, list[float]]:
        pairs, units = [], []
        for t in range(len(draws)):
            # Sums of whole numbers this small are exact in float64.
            counts = self._backend.read(np.bincount(self._labels, draws[t].astype(np.float64)))
            factors = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1) * (counts > 0)
            weights = self._weights * self._backend.upload(factors)[self._labels]
            whole, unit = wide_weights(weights, self._n_terms)
            pairs.append(class_pairs(whole, self._labels, self._paired))
            units.append(unit * self._unit)
        return np.stack(pairs), units


def leaf_table(tree: Model, votes: bool) -> np.ndarray:
    """Each leaf's value or class fractions, or with ``votes`` a 1 for its heaviest class."""
    view = Tree(tree, as_stored=True)
    table = np.empty((view.n_leaves, view.value.shape[2]))
    table[tree.trees.nodes["child"][view.is_leaf]] = view.value[view.is_leaf, 0]
    return np.equal.outer(table.argmax(1), range(table.shape[1])) * 1.0 if votes else table


def out_of_bag(job: Job, draws: Iterable[Array], model: Model, votes: bool) -> np.ndarray:
    """Each row's mean over the trees that did not draw it; NaN where all did."""
    backend = job.backend
    sums = backend.empty((job.data.n_rows, max(model.n_classes, 1)), np.float64)
    counts = backend.empty((job.data.n_rows, 1), np.float64)
    sums[...] = counts[...] = 0.0
    huge = not model.n_classes and np.abs(job.data.targets).max() > 1e290
    scale = 2.0 ** -len(model).bit_length() if huge else 1.0  # so that no sum overflows
    for t, drawn in enumerate(draws):
        tree, unseen = model.take(t, t + 1), (drawn == 0).T
        table = backend.upload(leaf_table(tree, votes) * scale)
        sums += table[backend.route(job.bins, tree.trees)] * unseen
        counts += unseen
    with np.errstate(invalid="ignore"):
        return backend.read(sums) / backend.read(counts) / scale
