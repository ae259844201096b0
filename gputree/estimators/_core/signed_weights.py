"""Keeping signed weights from cancelling in a leaf, whose value divides by their sum."""

import numpy as np

from gputree.data.statistics import greatest_size, order_free_mean
from gputree.data.training_data import TrainingData
from gputree.losses._weights import cancellation_floor
from gputree.model.model import Aggregation, Link, Model

_WORST_ROWS = 3  # Beside a booster's limit, a leaf must outweigh this many most negative rows.
_MIN_LEAVES = 8  # The limit leaves room for this many leaves.
_FAR = 5  # times the range of the targets


def least_leaf_share(data: TrainingData) -> float:
    """The share of the total weight that a leaf needs, unless the user sets one."""
    if data.weights is None or not data.is_signed:
        return 0.0
    weights = data.weights / greatest_size(data.weights)
    least = max(cancellation_floor(weights), -_WORST_ROWS * float(weights.min()))
    total = order_free_mean(weights, None) * data.n_rows
    return least / max(total, _MIN_LEAVES * least)


def check_leaves(model: Model, data: TrainingData) -> None:
    """Refuse a regressor that was ruined because the user's own limit on leaves is too low."""
    if not data.is_signed or model.classes is not None or model.link != Link.IDENTITY:
        return
    low, high = data.targets.min(), data.targets.max()
    is_boosted = model.aggregation == Aggregation.SUM
    centre = 0.0 if is_boosted else 0.5 * (low + high)
    if high > low and np.abs(model.leaf_numbers - centre).max() > _FAR * (high - low):
        limit = "min_child_weight" if is_boosted else "min_weight_fraction_leaf"
        raise ValueError(
            "Positive and negative weights almost cancel in some leaves, whose predictions lie far "
            f"outside the range of y. Raise {limit}, or leave it at its default."
        )
