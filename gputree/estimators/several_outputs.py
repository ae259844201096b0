"""The prediction methods of classifiers that also take a ``y`` of several columns."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from gputree.data.targets import side_by_side
from gputree.estimators.tasks import Classifier
from gputree.kernels import devices
from gputree.kernels.layouts import Array


class SeveralOutputsClassifier(Classifier):
    """With several outputs, ``classes_`` and the probabilities are lists, as in scikit-learn."""

    classes_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def n_classes_(self) -> Any:
        """The number of classes, or a list of each output's."""
        classes = self.classes_
        return list(map(len, classes)) if isinstance(classes, list) else len(classes)

    def predict_proba(self, X: Any) -> Any:
        """Each class's probability: (n_rows, n_classes), or a list of these for several outputs.

        It is the mean class fraction of the row's leaves or, under ``voting="hard"``, the class's
        share of the votes.
        """
        return self._by_output(super().predict_proba(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of ``predict_proba``."""
        probabilities = self.predict_proba(X)
        if isinstance(probabilities, list):
            return list(map(self._logarithms, probabilities))
        return self._logarithms(probabilities)

    def _by_output(self, probabilities: Array) -> Any:
        if not isinstance(self.classes_, list):
            return probabilities
        return [probabilities[:, j, :n] for j, n in enumerate(self.n_classes_)]

    def _labels(self, indices: Array) -> Array:
        if not isinstance(self.classes_, list):
            return super()._labels(indices)
        by_output = zip(self.classes_, devices.to_host(indices).T, strict=True)
        labels = side_by_side([classes[column] for classes, column in by_output])
        if (gpu := devices.gpu_of(indices)) is None or labels.dtype.kind not in "biuf":
            return labels
        return devices.cuda(gpu).upload(labels)

    @staticmethod
    def _measure(y: Any, predicted: Any, weights: Any) -> float:
        """With several outputs, a row is right only if all of them are."""
        if predicted.ndim == 1:
            return Classifier._measure(y, predicted, weights)
        y = np.asarray(devices.to_host(y))
        if y.shape != predicted.shape:
            raise ValueError(
                f"y has shape {y.shape}, but the predictions have {predicted.shape}. "
                "Give a column for each output."
            )
        is_right = (y == devices.to_host(predicted)).all(axis=1)
        return Classifier._measure(np.ones_like(is_right), is_right, weights)
