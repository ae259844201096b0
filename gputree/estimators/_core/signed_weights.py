"""Keeping signed weights from cancelling in a leaf, whose value divides by their sum."""

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import greatest_size, order_free_mean, value_range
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
    weights = data.weights / greatest_size(data.weights, data.communicator)
    worst = -_WORST_ROWS * value_range(weights, data.communicator)[0]
    least = max(cancellation_floor(Labels(None, weights, shard=data.shard)), worst)
    total = order_free_mean(weights, None, data.communicator) * data.n_rows
    return least / max(total, _MIN_LEAVES * least)


def check_leaves(model: Model, data: TrainingData) -> None:
    """Refuse a regressor that was ruined because the user's own limit on leaves is too low."""
    if not data.is_signed or model.classes is not None or model.link != Link.IDENTITY:
        return
    low, high = value_range(data.targets, data.communicator)
    is_boosted = model.aggregation == Aggregation.SUM
    centre = 0.0 if is_boosted else 0.5 * (low + high)
    if high > low and np.abs(model.leaf_numbers - centre).max() > _FAR * (high - low):
        limit = "min_child_weight" if is_boosted else "min_weight_fraction_leaf"
        raise ValueError(
            "Positive and negative weights almost cancel in some leaves, whose predictions lie far "
            f"outside the range of y. Raise {limit}, or leave it at its default."
        )
