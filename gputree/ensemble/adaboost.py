"""The fit loops of AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers.

Row weights stay on the back end as logarithms, and are quantised again in each round. So none
overflows, and none rounds to zero for good. The trees' weights are on scikit-learn's scale.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gputree.data.statistics import (
    class_pairs,
    greatest_size,
    order_free_mean,
    target_statistics,
    wide_weights,
)
from gputree.ensemble.context import FitContext
from gputree.growth.grow import grow
from gputree.growth.plan import plan
from gputree.kernels.layouts import INDEX_SHIFT, Array, Sampling, TreeInputs, Trees, make_scale
from gputree.kernels.rules import arithmetic
from gputree.kernels.rules.arithmetic import RngStream, tree_keys
from gputree.model.traverse import leaf_nodes
from gputree.model.trees import TreeBuffer, on_host

_ROUNDING = 1e-12  # An error this close to chance counts as chance.


class Round(NamedTuple):
    tree: Trees
    weight: float
    error: float


def fit_adaboost(
    context: FitContext, rounds: Iterable[Round], n_rounds: int
) -> tuple[Trees, np.ndarray, np.ndarray]:
    """The trees, with their weights and errors. Rounds that never ran have 0 and 1."""
    buffer = TreeBuffer()
    weights = np.zeros(n_rounds)
    errors = np.ones(n_rounds)
    for t, (tree, weight, error) in enumerate(rounds):
        buffer.add(tree)
        weights[t] = weight
        errors[t] = error
        if context.should_stop(t + 1):
            break
    return buffer.finish(), weights, errors


def _log(x: float) -> float:
    return float(arithmetic.logs(np.array([x]))[0])


def _initial_log_weights(context: FitContext) -> Array:
    if (weights := context.data.weights) is None:
        return context.backend.upload(np.zeros(context.data.n_own_rows))
    shares = weights / greatest_size(weights, context.communicator)
    return context.backend.upload(arithmetic.logs(shares))


def _row_weights(context: FitContext, log_weights: Array) -> Array:
    greatest = context.communicator.max(np.array(float(log_weights.max())))
    return context.backend.exp(log_weights - float(greatest))


def _grow_tree(context: FitContext, number: int, inputs: TreeInputs, scale: np.ndarray) -> Trees:
    key = tree_keys(context.seed, range(number, number + 1), RngStream.ROOT)
    paths = plan(context.params, context.data, context.backend, needs_dense_bins=True)
    arguments = context.backend, lambda: inputs, context.params, paths, key, scale
    return context.data.shard.grow_round(
        lambda: on_host(grow(*arguments, context.communicator, context.note_path))
    )


def _leaf_value_by_row(context: FitContext, tree: Trees, by_node: np.ndarray) -> Array:
    """For each row, what ``by_node`` holds for its leaf."""
    by_leaf = by_node[leaf_nodes(tree.nodes)]
    return context.backend.upload(by_leaf)[context.backend.route(context.bins, tree)]


def samme(
    context: FitContext, n_rounds: int, learning_rate: float, class_weights: np.ndarray | None
) -> Iterator[Round]:
    """``class_weights``, by row, are the tree's own: they affect its growth, but not the error."""
    communicator = context.communicator
    params = context.params.split_params
    n_rows = context.data.n_rows
    n_classes = len(context.data.classes)
    labels = context.data.class_indices_on(context.backend)
    log_weights = _initial_log_weights(context)
    factors = None if class_weights is None else context.backend.upload(class_weights)
    for t in range(n_rounds):
        weights = _row_weights(context, log_weights)
        integers, unit = wide_weights(weights, n_rows, communicator)
        total = communicator.total(int(integers.sum()))
        tree_integers, tree_unit = integers, unit
        if factors is not None:
            tree_integers, tree_unit = wide_weights(weights * factors, n_rows, communicator)
        row_stats = class_pairs(tree_integers, labels, not params.stats.by_class)[None]
        inputs = TreeInputs(context.bins, params, row_stats, None, context.all_features(1), None)
        tree = _grow_tree(context, t, inputs, make_scale(tree_unit / unit / total))

        classes = (tree.nodes["test"] >> INDEX_SHIFT).astype(labels.dtype)
        wrong = _leaf_value_by_row(context, tree, classes) != labels
        missed = communicator.total(int((integers * wrong).sum()))
        if missed == 0:  # Every row weighs at least 1, so there was no mistake.
            yield Round(tree, 1.0, 0.0)
            return
        if missed / total >= 1 - 1 / n_classes - _ROUNDING:
            if t == 0:
                raise ValueError(
                    "The first tree is no better than chance, so there is nothing to boost. "
                    "Use a deeper estimator, such as DecisionTreeClassifier(max_depth=2)."
                )
            return
        tree_weight = learning_rate * _log((total - missed) * (n_classes - 1) / missed)
        yield Round(tree, tree_weight, missed / total)
        log_weights += wrong * tree_weight


def r2(context: FitContext, n_rounds: int, learning_rate: float, loss: str) -> Iterator[Round]:
    backend = context.backend
    params = context.params.split_params
    n_rows = context.data.n_rows
    targets = context.data.targets_on(backend)
    centred = context.params.leaf_kind.criterion.centres_targets
    statistics = target_statistics(backend, targets, None, n_rows, centred)
    log_weights = _initial_log_weights(context)
    features = context.all_features(1)
    for t in range(n_rounds):
        weights = _row_weights(context, log_weights)
        sampling = Sampling(n_rows, n_rows, True, np.cumsum(wide_weights(weights, n_rows)[0]))
        counts = backend.draw(sampling, tree_keys(context.seed, range(t, t + 1), RngStream.ROWS))
        inputs = TreeInputs(context.bins, params, statistics.pairs, counts, features, targets)
        tree = _grow_tree(context, t, inputs, make_scale(*statistics[1:]))

        errors = np.abs(
            0.5 * _leaf_value_by_row(context, tree, tree.nodes["number"]) - 0.5 * targets
        )
        if (worst := float(errors.max())) == 0:
            yield Round(tree, 1.0, 0.0)
            return
        losses = errors / worst
        if loss == "square":
            losses = losses * losses
        elif loss == "exponential":
            losses = 1.0 - backend.exp(-losses)
        error = order_free_mean(losses, weights)
        if error >= 0.5:
            if t == 0:  # A poor tree is still a better answer than none.
                yield Round(tree, 1.0, error)
            return
        tree_weight = learning_rate * (_log(1 - error) - _log(error))
        yield Round(tree, tree_weight, error)
        log_weights -= (1.0 - losses) * tree_weight
