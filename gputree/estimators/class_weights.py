"""From ``class_weight`` to a weight for each row."""

from typing import Any

import numpy as np

from gputree.data.training_data import TrainingData


def class_factors(
    class_weight: Any, data: TrainingData, weighted: bool = False
) -> np.ndarray | None:
    """Each row's class weight. "balanced" counts rows or, if ``weighted``, their weights."""
    if class_weight is None:
        return None
    classes = data.classes.tolist()
    if isinstance(class_weight, str):
        totals = np.bincount(data.labels, data.weights if weighted else None, len(classes))
        return (np.cumsum(totals)[-1] / np.count_nonzero(totals)) / totals[data.labels]
    unknown = [label for label in class_weight if label not in classes]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(f"class_weight names {unknown[0]!r}, but y's classes are {classes[:20]}.")
    factors = np.array([class_weight.get(label, 1.0) for label in classes], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors[data.labels].any():
        raise ValueError(
            f"class_weight={class_weight} must be finite, not negative, and not zero for all rows."
        )
    return factors[data.labels]


def weights_times(weights: np.ndarray | None, factors: np.ndarray | None) -> np.ndarray | None:
    if weights is None or factors is None:
        return factors if weights is None else weights
    with np.errstate(over="ignore"):
        product = weights * factors
    if not 0 < product.max() < np.finfo(np.float64).max / len(product):
        raise ValueError("sample_weight times class_weight is out of range. Scale them towards 1.")
    return product
