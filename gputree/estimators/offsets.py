"""The prediction methods of gradient boosting, which take an offset.

An offset is on the raw scale, and is added to the raw scores before the link function. Its shape is
that of the raw scores. Where none is given, it is 0, whatever the fit had.
"""

from collections.abc import Iterator
from typing import Any

from gputree.data.cautions import warn_of_row_order
from gputree.data.targets import check_offset
from gputree.estimators.tasks import Classifier, Regressor, scored_labels
from gputree.kernels.layouts import Array
from gputree.prediction import outputs
from gputree.prediction.inputs import PredictInput


def _with_offset(booster: Any, X: Any, offset: Any) -> PredictInput:
    rows = booster._predict_input(X)
    if offset is None:
        return rows
    warn_of_row_order(X, offset=offset)
    return rows._replace(offset=check_offset(offset, rows.table.n_rows, rows.model.trees_per_round))


class OffsetClassifier(Classifier):
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The raw scores plus any offset: (n_rows, n_classes), or (n_rows,) for two classes."""
        return _with_offset(self, X, offset).predict(outputs.raw_scores)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class of each row. ``offset`` is added to the raw scores."""
        return self._labels(_with_offset(self, X, offset).predict(outputs.class_indices))

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Each class's probability: (n_rows, n_classes). ``offset`` is added to the raw scores."""
        return _with_offset(self, X, offset).predict(outputs.probabilities)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of ``predict_proba``."""
        return self._logarithms(self.predict_proba(X, offset))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``decision_function`` after each round."""
        return _with_offset(self, X, offset).staged(outputs.raw_scores)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict`` after each round."""
        return map(self._labels, _with_offset(self, X, offset).staged(outputs.class_indices))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict_proba`` after each round."""
        return _with_offset(self, X, offset).staged(outputs.probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The weighted share of rows whose class is predicted."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return self._measure(y, self.predict(X, offset), sample_weight)


class OffsetRegressor(Regressor):
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The predicted number for each row.

        ``offset`` is added to the raw scores. Under the Poisson, gamma and Tweedie losses those are
        logarithms, so an exposure is passed as ``offset=np.log(exposure)``.
        """
        return _with_offset(self, X, offset).predict(outputs.values)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict`` after each round."""
        return _with_offset(self, X, offset).staged(outputs.values)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The weighted R^2 of the predictions."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return self._measure(y, self.predict(X, offset), sample_weight)
