"""Noticing a regressor that was ruined by leaves whose signed weights almost cancel."""

import numpy as np

from gputree.data.cautions import warn
from gputree.data.training_data import TrainingData
from gputree.kernels.layouts import IS_LEAF
from gputree.model.model import Aggregation, Link, Model

_FAR = 5  # times the range of the targets


def warn_of_cancelled_weights(model: Model, data: TrainingData) -> None:
    """A leaf divides by its sum of weights, so under signed weights its value has no bound."""
    if not data.is_signed or model.classes is not None or model.link != Link.IDENTITY:
        return
    nodes = model.trees.nodes
    values = nodes["number"][nodes["test"] & IS_LEAF != 0]
    if model.has_vector_leaves:
        values = model.trees.fractions
    low, high = data.targets.min(), data.targets.max()
    is_boosted = model.aggregation == Aggregation.SUM
    centre = 0.0 if is_boosted else 0.5 * (low + high)
    if high > low and np.abs(values - centre).max() > _FAR * (high - low):
        remedy = "min_child_weight" if is_boosted else "min_weight_fraction_leaf"
        warn(
            "Positive and negative weights almost cancel in some leaves, whose predictions lie far "
            f"outside the range of y. Raise {remedy} until a leaf needs the weight of about 30 "
            "rows, or use AutoBoostingRegressor."
        )
