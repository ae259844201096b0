"""The importance of each feature: by the decrease of impurity, or in boosting by the gain."""

import numpy as np

from gputree.model.model import Aggregation, Model
from gputree.model.tree import Tree
from gputree.model.trees import gather


def feature_importances(model: Model) -> np.ndarray:
    """Shares that add up to 1, or zeros if no split achieves anything."""
    if model.aggregation != Aggregation.SUM:
        totals = np.zeros(model.schema.n_features)
        for t, weight in enumerate(model.weights_or_ones):
            totals += weight * Tree(model.take(t, t + 1)).compute_feature_importances()
    elif model.n_outputs == 1:
        return _gain_shares(model)
    else:  # Each output counts the same, whatever its unit.
        by_output = (np.arange(j, len(model), model.n_outputs) for j in range(model.n_outputs))
        models = (model.with_trees(gather(model.trees, own)) for own in by_output)
        totals = np.sum(list(map(_gain_shares, models)), 0)
    return totals / (totals.sum() or 1.0)


def _gain_shares(model: Model) -> np.ndarray:
    """Each feature's share of the gain of all splits in all of a booster's trees.

    A model holds each leaf's value v and sum of hessians H, and no gains. Without regularisation,
    v is proportional to G / H, so that the gain G_L^2 / H_L + G_R^2 / H_R - G^2 / H is proportional
    to H_L (v_L - v)^2 + H_R (v_R - v)^2, where v is the weighted mean of v_L and v_R.
    """
    # Both units keep squares and products in range, whatever the size of targets and weights.
    value_unit = np.abs(model.leaf_numbers).max() or 1.0
    weight_unit = model.trees.leaf_weights.max()
    totals = np.zeros(model.schema.n_features)
    for t in range(len(model)):
        tree = Tree(model.take(t, t + 1))
        values = tree.value[:, 0, 0] / value_unit
        parents = tree.parent[1:]
        gains = tree.weighted_n_node_samples[1:] / weight_unit * (values[1:] - values[parents]) ** 2
        np.add.at(totals, tree.feature[parents], gains)
    return totals / (totals.sum() or 1.0)
