"""From ``class_weight`` to a weight for each row."""

from typing import Any

import numpy as np

from gputree.data.labels.classes import count_labels, number_classes
from gputree.data.labels.targets import check_y
from gputree.data.labels.weights import check_weights
from gputree.data.shard import WHOLE_TABLE, Shard
from gputree.data.training_data import TrainingData
from gputree.kernels.communicator import LOCAL, Communicator


def class_factors(
    class_weight: Any, data: TrainingData, weighted: bool = False, labels: np.ndarray | None = None
) -> np.ndarray | None:
    """Each row's class weight. "balanced" counts rows or, if ``weighted``, their weights.

    With several outputs, it is the product of their class weights. Given the ``labels`` of other
    rows, such as a validation set, it returns the weights that their classes have in training.
    """
    if class_weight is None:
        return None
    is_single = data.class_indices.ndim == 1
    classes = [data.classes] if is_single else data.classes
    if isinstance(class_weight, str) or (is_single and not isinstance(class_weight, list)):
        class_weight = [class_weight] * len(classes)
    elif len(class_weight) != len(classes) or not all(isinstance(w, dict) for w in class_weight):
        raise ValueError(
            f"y has {len(classes)} output(s), so class_weight must be a list of as many dicts, or "
            "'balanced'."
        )
    weights = data.weights if weighted else None
    trained = np.atleast_2d(data.class_indices.T)
    wanted = trained if labels is None else np.atleast_2d(labels.T)
    product = None
    for given, known, seen, own in zip(class_weight, classes, trained, wanted, strict=True):
        factors = _factors(given, known, seen, weights, data.shard)[own]
        product = weights_times(product, factors, data.shard.communicator)
    return product


def balanced_weights(y: Any, sample_weight: Any = None) -> np.ndarray:
    """Sample weights under which every class has the same total weight.

    Each class's weights are multiplied by one factor, and the sum of all weights stays the same.
    The result works as ``sample_weight`` in every classifier, and in a ``Dataset``. Use it where
    rows have weights of their own: ``class_weight="balanced"`` then balances the classes' weights
    in a forest, but only their numbers of rows in a single tree and in boosting.

    Parameters
    ----------
    y : array of shape (n_rows,)
    sample_weight : array of shape (n_rows,), optional
        1 for each row by default. Some may be negative, but not the total of a class.

    Examples
    --------
    >>> from gputree import balanced_weights
    >>> balanced_weights(["signal", "background", "background"], [2, 1, 9])
    array([6. , 0.6, 5.4])
    """
    classes, labels = number_classes(check_y(y, len(y)))
    weights = check_weights(sample_weight, len(labels), negative_weights="keep")
    weights = np.ones(len(labels)) if weights is None else weights
    kept = weights != 0
    weights[kept] *= _factors("balanced", classes, labels[kept], weights[kept])[labels[kept]]
    return weights


def _factors(
    class_weight: Any,
    known: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    shard: Shard = WHOLE_TABLE,
) -> np.ndarray:
    """The weight of each class of one output."""
    classes = known.tolist()
    counts = count_labels(labels, len(classes), None, shard.communicator)
    if isinstance(class_weight, str):
        totals = counts if weights is None else shard.sums_in_row_order(labels, weights, len(known))
        lightest = np.flatnonzero(counts)[totals[counts > 0].argmin()]
        if totals[lightest] <= 0:
            raise ValueError(
                f"The weights of class {classes[lightest]!r} add up to {totals[lightest]:g}, so "
                "the classes cannot be balanced. Each needs a positive total."
            )
        mean = np.cumsum(totals)[-1] / np.count_nonzero(totals)
        return np.divide(mean, totals, np.zeros(len(totals)), where=totals != 0)
    unknown = [label for label in class_weight if label not in classes]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(f"class_weight names {unknown[0]!r}, but y's classes are {classes[:20]}.")
    factors = np.array([class_weight.get(label, 1.0) for label in classes], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors[counts > 0].any():
        raise ValueError(
            f"class_weight={class_weight} must be finite, not negative, and not zero for all rows."
        )
    return factors


def weights_times(
    weights: np.ndarray | None, factors: np.ndarray | None, communicator: Communicator = LOCAL
) -> np.ndarray | None:
    if weights is None or factors is None:
        return factors if weights is None else weights
    with np.errstate(over="ignore"):
        product = weights * factors
    greatest = communicator.max(product.max(initial=0))
    if not 0 < greatest < np.finfo(np.float64).max / communicator.total(len(product)):
        raise ValueError("sample_weight times class_weight is out of range. Scale them towards 1.")
    return product
