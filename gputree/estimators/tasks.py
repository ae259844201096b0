"""What classifiers share, and what regressors do."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from gputree.data.dataset import Binned
from gputree.kernels import devices
from gputree.kernels.layouts import Array


class Classifier(ClassifierMixin):
    classes_: np.ndarray

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _name_classes(self, places: Array) -> Array:
        """Labels for places in ``classes_``; on their GPU, unless the labels are text."""
        if (gpu := devices.gpu_of(places)) is None or self.classes_.dtype.kind not in "biuf":
            return self.classes_[devices.to_host(places)]
        backend = devices.cuda(gpu)
        with backend.current():
            return backend.upload(self.classes_)[places]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose class is predicted."""
        return self._measure(y, self.predict(X), sample_weight)

    @staticmethod
    def _measure(y: Any, predicted: Any, weights: Any) -> float:
        from sklearn.metrics import accuracy_score

        y, predicted, weights = map(devices.to_host, (y, predicted, weights))
        return accuracy_score(y, predicted, sample_weight=weights)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted R^2 of the predictions."""
        return self._measure(y, self.predict(X), sample_weight)

    @staticmethod
    def _measure(y: Any, predicted: Any, weights: Any) -> float:
        from sklearn.metrics import r2_score

        y, predicted, weights = map(devices.to_host, (y, predicted, weights))
        return r2_score(y, predicted, sample_weight=weights)


def log_of(probabilities: Array) -> Array:
    if (gpu := devices.gpu_of(probabilities)) is not None:
        with devices.cuda(gpu).current():
            return np.log(probabilities)
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def class_factors(class_weight: Any, data: Binned, weighted: bool = False) -> np.ndarray | None:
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
