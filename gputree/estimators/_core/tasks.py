"""The prediction methods of classifiers and of regressors. They read only the ``Model``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from gputree.data.cautions import check_row_order
from gputree.data.dataset import Dataset
from gputree.data.labels.targets import (
    as_floats,
    check_n_outputs,
    check_y,
    host_array,
    side_by_side,
)
from gputree.kernels import devices
from gputree.kernels.layouts import Array
from gputree.model.model import model_of
from gputree.prediction import outputs


def scored_labels(X: Any, y: Any, weights: Any) -> tuple[Any, Any]:
    """The targets and weights for ``score``. With no ``y``, a ``Dataset`` supplies both."""
    if y is not None:
        check_row_order(X, y=y, sample_weight=weights)
        return y, weights
    if not isinstance(X, Dataset):
        raise TypeError("score needs y. Only a Dataset holds its own.")
    return X.y, X.sample_weight if weights is None else weights


def _as_in_fit(y: Any, n_rows: int) -> np.ndarray:
    """The targets on the host. Python objects get the type that ``fit`` gives them."""
    array = host_array(y)
    return check_y(array, n_rows) if array.dtype == object and array.ndim == 1 else array


class Classifier(ClassifierMixin):
    _predict: Callable[..., Array]
    classes_: Any  # the labels, or a list of each output's

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    @property
    def n_classes_(self) -> Any:
        """The number of classes, or a list of each output's."""
        classes = self.classes_
        return list(map(len, classes)) if isinstance(classes, list) else len(classes)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row; the first, in a tie."""
        return self._labels(self._predict(X, outputs.class_indices))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability: (n_rows, n_classes), or a list of these for several outputs.

        Trees and forests give the mean class fractions of their leaves or, under
        ``voting="hard"``, each class's share of the votes. AdaBoost gives the softmax of its vote,
        which ranks rows but is not calibrated.
        """
        probabilities = self._predict(X, outputs.probabilities)
        if not isinstance(self.classes_, list):
            return probabilities
        return [probabilities[:, j, :n] for j, n in enumerate(self.n_classes_)]

    @property
    def _is_multilabel(self) -> bool:
        """Whether ``y`` was a matrix of zeros and ones."""
        if not isinstance(self.classes_, list):
            return model_of(self).is_multilabel
        return all(set(own.tolist()) <= {0, 1} for own in self.classes_)

    def _proba_matrix(self, X: Any) -> Array:
        """``predict_proba``, but with a column for each label where that would be a list."""
        probabilities = self.predict_proba(X)
        if not isinstance(probabilities, list):
            return probabilities
        pairs = zip(probabilities, self.classes_, strict=True)  # A label may lack a class.
        return np.stack([shares[:, -1] * float(own[-1]) for shares, own in pairs], axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of ``predict_proba``."""
        return self._logarithms(self.predict_proba(X))

    @staticmethod
    def _logarithms(probabilities: Array) -> Array:
        if isinstance(probabilities, list):
            return list(map(Classifier._logarithms, probabilities))
        if (gpu := devices.gpu_of(probabilities)) is not None:
            with devices.cuda(gpu).current():
                return np.log(probabilities)
        with np.errstate(divide="ignore"):
            return np.log(probabilities)

    def _labels(self, indices: Array) -> Array:
        """Labels for indices in ``classes_``; on their GPU, unless the labels are text."""
        if type(indices) is np.ndarray and not isinstance(self.classes_, list):
            return self.classes_[indices]  # Asking for its device would slow a single row down.
        gpu = devices.gpu_of(indices)
        if isinstance(self.classes_, list):
            by_output = zip(self.classes_, devices.to_host(indices).T, strict=True)
            labels = side_by_side([classes[column] for classes, column in by_output])
            on_host = gpu is None or labels.dtype.kind not in "biuf"
            return labels if on_host else devices.cuda(gpu or 0).upload(labels)
        if gpu is None or self.classes_.dtype.kind not in "biuf":
            return self.classes_[devices.to_host(indices)]
        backend = devices.cuda(gpu)
        with backend.current():
            return backend.upload(self.classes_)[indices]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted share of rows whose class is predicted, in every output."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return self._measure(y, self.predict(X), sample_weight)

    @staticmethod
    def _measure(y: Any, predicted: Any, weights: Any) -> float:
        from sklearn.metrics import accuracy_score

        predicted = devices.to_host(predicted)
        weights = None if weights is None else host_array(weights)
        if predicted.ndim == 2:  # scikit-learn scores several outputs only if all are 0 or 1.
            y = check_y(y, len(predicted), several_outputs=True)
            check_n_outputs(y, predicted.shape[1], "y")
            return float(np.average((y == predicted).all(axis=1), weights=weights))
        return accuracy_score(_as_in_fit(y, len(predicted)), predicted, sample_weight=weights)


class Regressor(RegressorMixin):
    _predict: Callable[..., Array]

    def predict(self, X: Any) -> Array:
        """The predicted numbers: (n_rows,), or (n_rows, n_outputs) for several outputs."""
        return self._predict(X, outputs.values)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted R^2 of the predictions, or its mean over several outputs."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return self._measure(y, self.predict(X), sample_weight)

    @staticmethod
    def _measure(y: Any, predicted: Any, weights: Any) -> float:
        from sklearn.metrics import r2_score

        predicted = devices.to_host(predicted)
        weights = None if weights is None else host_array(weights)
        y = as_floats(_as_in_fit(y, len(predicted)), "y")
        return r2_score(y, predicted, sample_weight=weights)
