"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers.

Row weights live on the back end as logarithms and are quantised anew each round, so that none
overflows, and none is lost for good. Votes are on scikit-learn's scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.data.statistics import class_pairs, order_free_mean, target_statistics, wide_weights
from gputree.ensemble.job import ROOT, ROWS, Job, keys
from gputree.growth.course import grow
from gputree.growth.recipe import plain_units
from gputree.kernels import arithmetic
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    LEAF,
    TWO_CLASS_GINI,
    Array,
    Planting,
    Sampling,
    Trees,
)

_ROUNDING = 1e-12  # an error this close to chance is chance


class Round(NamedTuple):
    tree: Trees
    vote: float
    error: float


def _log(x: float) -> float:
    return float(arithmetic.logs(np.array([x]))[0])


def _first_logs(job: Job) -> Array:
    weights = job.data.weights
    logs = (
        np.zeros(job.data.n_rows) if weights is None else arithmetic.logs(weights / weights.max())
    )
    return job.backend.upload(logs)


def _weights(job: Job, logs: Array) -> Array:
    return job.backend.exp(logs - float(logs.max()))


def _leaves_of_rows(job: Job, tree: Trees, by_node: np.ndarray) -> Array:
    """For each row, what ``by_node`` holds for its leaf."""
    is_leaf = tree.nodes["test"] & LEAF != 0
    by_leaf = np.empty(len(tree.leaf_rows), by_node.dtype)
    by_leaf[tree.nodes["child"][is_leaf]] = by_node[is_leaf]
    return job.backend.upload(by_leaf)[job.backend.route(job.bins, tree)]


def samme(
    job: Job, n_rounds: int, learning_rate: float, class_weights: np.ndarray | None
) -> Iterator[Round]:
    """``class_weights``, by row, are the tree's own: they steer its growth, and not the error."""
    backend, rules, n_rows = job.backend, job.recipe.rules, job.data.n_rows
    n_classes, paired = len(job.data.classes), rules.criterion == TWO_CLASS_GINI
    labels, logs = backend.upload(job.data.labels), _first_logs(job)
    factors = None if class_weights is None else backend.upload(class_weights)
    for t in range(n_rounds):
        weights = _weights(job, logs)
        whole, unit = wide_weights(weights, n_rows)
        total = int(whole.sum())
        steering, own_unit = (
            (whole, unit) if factors is None else wide_weights(weights * factors, n_rows)
        )
        pairs = class_pairs(steering, labels, paired)[None]
        planting = Planting(job.bins, rules, pairs, None, job.all_features(1), None)
        units = plain_units(own_unit / unit / total)
        tree = grow(backend, planting, job.recipe, keys(job.seed, range(t, t + 1), ROOT), units)

        classes = (tree.nodes["test"] >> INDEX_SHIFT).astype(job.data.labels.dtype)
        wrong = _leaves_of_rows(job, tree, classes) != labels
        missed = int((whole * wrong).sum())  # every row weighs at least 1, so 0 means no mistake
        if missed == 0:
            yield Round(tree, 1.0, 0.0)
            return
        if missed / total >= 1 - 1 / n_classes - _ROUNDING:
            if t == 0:
                raise ValueError(
                    "The first tree is no better than chance, so there is nothing to boost. "
                    "Use a deeper estimator, such as DecisionTreeClassifier(max_depth=2)."
                )
            return
        vote = learning_rate * _log((total - missed) * (n_classes - 1) / missed)
        yield Round(tree, vote, missed / total)
        logs += wrong * vote


def r2(job: Job, n_rounds: int, learning_rate: float, loss: str) -> Iterator[Round]:
    backend, rules, n_rows = job.backend, job.recipe.rules, job.data.n_rows
    targets = backend.upload(job.data.targets)
    statistics = target_statistics(backend, targets, None, n_rows)
    units, logs = plain_units(*statistics[1:]), _first_logs(job)
    for t in range(n_rounds):
        weights, this = _weights(job, logs), range(t, t + 1)
        sampling = Sampling(n_rows, n_rows, True, np.cumsum(wide_weights(weights, n_rows)[0]))
        draws = backend.draw(sampling, keys(job.seed, this, ROWS))
        planting = Planting(job.bins, rules, statistics.pairs, draws, job.all_features(1), targets)
        tree = grow(backend, planting, job.recipe, keys(job.seed, this, ROOT), units)

        misses = np.abs(0.5 * _leaves_of_rows(job, tree, tree.nodes["number"]) - 0.5 * targets)
        if (worst := float(misses.max())) == 0:
            yield Round(tree, 1.0, 0.0)
            return
        losses = misses / worst
        if loss == "square":
            losses = losses * losses
        elif loss == "exponential":
            losses = 1.0 - backend.exp(-losses)
        error = order_free_mean(losses, weights)
        if error >= 0.5:
            if t == 0:  # a poor tree is still a better answer than none
                yield Round(tree, 1.0, error)
            return
        vote = learning_rate * (_log(1 - error) - _log(error))
        yield Round(tree, vote, error)
        logs -= (1.0 - losses) * vote


def weighted_median(predictions: Array, votes: Array) -> Array:
    """Of each row of [rows, trees]. ``votes`` are int64, so that their sums are exact."""
    order = np.argsort(predictions, axis=1)
    reached = np.cumsum(votes[order], axis=1)
    middle = (2 * reached >= reached[:, -1:]).argmax(axis=1)[:, None]
    return np.take_along_axis(predictions, np.take_along_axis(order, middle, 1), 1)[:, 0]
