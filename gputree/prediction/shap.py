"""SHAP values of a model that is a sum or a mean of trees, on either back end.

Each output is written as a constant plus one leaf's value from each tree. The outputs are the raw
scores of boosted models, and the predictions or probabilities of the others.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputree.kernels.backend import Backend
from gputree.kernels.layouts import IS_LEAF, LEAVES_AT, NODES_AT, Array, Trees
from gputree.kernels.shap import find_paths, quadrature
from gputree.kernels.spans import concatenate_ranges
from gputree.model.leaves import leaf_column, votes_for
from gputree.model.model import Aggregation, Link, Model
from gputree.model.traverse import parents_of, sum_subtrees
from gputree.model.trees import gather, tree_of_nodes
from gputree.prediction.inputs import PredictInput

_BATCH_NODES = 1 << 16  # Trees are taken in batches of about this size, which bounds the memory.
_POINTS_AT_ONCE = 16  # of a quadrature rule, since a kernel's stack holds depth x points numbers


class NotAdditiveError(ValueError, AttributeError):
    """A model has no SHAP values. As an AttributeError, it lets ``hasattr`` answer False."""


class _Term(NamedTuple):
    """What some trees add to one output."""

    trees: Trees
    cover: np.ndarray  # float64 [nodes]; 0 at the splits
    values: np.ndarray  # float64 [nodes]; 0 at the splits


def shap_values(rows: PredictInput) -> Array:
    """[rows, features], or [rows, features, outputs] if there are several outputs."""
    model = rows.model
    backend = rows.backend
    n_outputs = len(_constants_and_factors(model)[0])
    shape = rows.table.n_rows, model.schema.n_features, n_outputs
    on_host = rows.table.gpu is None
    with backend.current():
        result = np.empty(shape) if on_host else backend.empty(shape, np.float64)
        first = 0
        for values in rows.chunks(2 * model.schema.n_features):
            for output in range(n_outputs if len(values) else 0):
                sums = _explain_chunk(model, backend, values, output)
                place = slice(first, first + len(values)), slice(None), output
                result[place] = (backend.read(sums) if on_host else sums).T
            first += len(values)
        return result[:, :, 0] if n_outputs == 1 else result


def _explain_chunk(model: Model, backend: Backend, values: Array, output: int) -> Array:
    """float64 [features, rows]."""
    sums = backend.empty((model.schema.n_features, len(values)), np.float64)
    sums.fill(0.0)
    for trees, cover, at_leaves in _terms(model, output):
        parents = parents_of(trees.nodes)
        cover, n_values = sum_subtrees(parents, cover), sum_subtrees(parents, at_leaves != 0)
        paths = find_paths(trees, cover, at_leaves, n_values, model.mixes_missing)
        n_points = (paths.max_features + 1) // 2
        for first in range(0, n_points, _POINTS_AT_ONCE):
            rule = quadrature(n_points)[first : first + _POINTS_AT_ONCE]
            backend.add_shap_values(values, paths, rule, sums)
    return sums


def expected_values(model: Model) -> np.ndarray:
    """Each output's mean when no feature is known, so that every leaf counts by its cover."""
    means = _constants_and_factors(model)[0].copy()
    for output in range(len(means)):
        for trees, cover, values in _terms(model, output):
            tree = tree_of_nodes(trees)
            shares = cover / np.bincount(tree, cover)[tree]
            means[output] += np.bincount(tree, shares * values).cumsum()[-1]
    return means


def _constants_and_factors(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The constant of each output, and the factor on the leaves of each tree."""
    if model.aggregation == Aggregation.MEDIAN:
        raise NotAdditiveError(
            "SHAP values need a sum or a mean of trees, and AdaBoostRegressor takes their weighted "
            "median. Use a forest or gradient boosting, or explain this model with "
            "sklearn.inspection.permutation_importance."
        )
    if model.aggregation == Aggregation.SUM:
        return model.baseline, np.ones(len(model))
    if model.link == Link.IDENTITY:
        return np.zeros(len(_leaf_columns(model))), np.full(len(model), 1 / len(model))
    # AdaBoost's decision function is linear in a class's share of the votes.
    votes = model.tree_weights / model.tree_weights.cumsum()[-1]
    if model.link == Link.LOGISTIC:
        return np.array([-2.0]), 4 * votes
    n = model.n_classes
    return np.full(n, -1 / (n - 1)), n / (n - 1) * votes


def _leaf_columns(model: Model) -> list[int]:
    """For each output, its place among the numbers that a leaf holds."""
    if model.classes is None:
        return list(range(model.n_outputs))
    labels = model.classes if model.has_vector_leaves else [model.classes]
    return [j * model.n_classes + k for j, own in enumerate(labels) for k in range(len(own))]


def _terms(model: Model, output: int) -> Iterator[_Term]:
    if model.trees_per_round > 1:  # A boosted tree adds to one output only.
        own = np.arange(output, len(model), model.trees_per_round)
        bounds = model.trees.starts[:, LEAVES_AT]
        means = model.mean_weights
        means = means[concatenate_ranges(bounds[own], bounds[own + 1])] if len(means) else means
        model = model.with_trees(gather(model.trees, own), mean_weights=means)
    factors = _constants_and_factors(model)[1]
    batch_of_tree = model.trees.starts[:-1, NODES_AT] // _BATCH_NODES
    firsts = np.unique(batch_of_tree, return_index=True)[1].tolist()
    for first, stop in pairwise([*firsts, len(model)]):
        batch = model.take(first, stop)
        trees = batch.trees
        tree = tree_of_nodes(trees)
        is_leaf = trees.nodes["test"] & IS_LEAF != 0
        leaves = trees.starts[tree, LEAVES_AT] + trees.nodes["child"] * is_leaf
        values = np.where(is_leaf, _leaf_values(batch, output), 0.0)
        yield _Term(trees, batch.covers[leaves] * is_leaf, values * factors[first + tree])


def _leaf_values(model: Model, output: int) -> np.ndarray:
    """What each leaf holds for an output: float64 [nodes], with anything at the splits."""
    if model.aggregation == Aggregation.SUM:
        return model.trees.nodes["number"]
    column = 1 if model.link == Link.LOGISTIC else _leaf_columns(model)[output]
    if model.aggregation == Aggregation.VOTE:
        return votes_for(model.trees, column)
    return leaf_column(model.trees, model.leaf_kind, column)
