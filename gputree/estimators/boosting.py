"""Gradient boosting for classes and for numbers."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from gputree.data.dataset import Binned
from gputree.data.targets import as_floats
from gputree.ensemble.losses import probabilities
from gputree.estimators.boosted import Boosted
from gputree.estimators.declaring import one_of, parameters, reals
from gputree.estimators.tasks import Classifier, Regressor, class_factors, weights_times
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import (
    BINARY_LOSS,
    GAMMA_LOSS,
    MULTICLASS_LOSS,
    POISSON_LOSS,
    QUANTILE_LOSS,
    SQUARED_LOSS,
    Array,
    Objective,
)

_LOSSES = {
    "squared_error": SQUARED_LOSS,
    "absolute_error": QUANTILE_LOSS,
    "quantile": QUANTILE_LOSS,
    "poisson": POISSON_LOSS,
    "gamma": GAMMA_LOSS,
}


@parameters
class HistGradientBoostingClassifier(Classifier, Boosted):
    """Gradient-boosted trees with Newton leaves, for the log loss.

    Parameters
    ----------
    learning_rate : float, default=0.1
    max_iter : int, default=100
        Rounds. With over two classes, each round grows a tree for each class.
    max_leaf_nodes : int or None, default=31
        Trees grow best first.
    max_depth : int, optional
    min_samples_leaf : int, default=20
    l2_regularization : float, default=0.0
        In the units of ``sample_weight``.
    max_features : float, default=1.0
        The share of the features drawn at each node.
    subsample : float, default=1.0
        The share of the rows drawn, without replacement, in each round.
    class_weight : dict or "balanced", optional
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early above 10,000 rows, or when ``fit`` is given ``X_val``.
    scoring : str, callable or None, default="loss"
    validation_fraction : float, int or None, default=0.1
        The rows held out for early stopping. None scores the training rows.
    n_iter_no_change : int, default=10
    tol : float, default=1e-7
    warm_start : bool, default=False
        Add rounds to an earlier fit. The result is the same as that of one longer fit.
    device, max_bins, categorical_features, n_jobs, random_state, verbose
        As for ``DecisionTreeClassifier``.

    Examples
    --------
    >>> from gputree import HistGradientBoostingClassifier
    >>> X, y = [[x] for x in range(60)], ["low"] * 30 + ["high"] * 30
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[3], [50]])
    array(['low', 'high'], dtype='<U4')
    """

    loss: str = field(default="log_loss", kw_only=False)
    class_weight: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Boosted._parameter_constraints,
        "loss": [one_of("log_loss")],
        "class_weight": [dict, one_of("balanced"), None],
    }

    @property
    def _n_outputs(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _objective(self, targets: np.ndarray, weights: np.ndarray | None) -> Objective:
        loss = MULTICLASS_LOSS if len(self.classes_) > 2 else BINARY_LOSS
        return Objective(loss, 0.0, targets, weights)

    def _encode(self, y: np.ndarray, name: str) -> np.ndarray:
        places = {label: float(place) for place, label in enumerate(self.classes_.tolist())}
        targets = np.array([places.get(label, -1.0) for label in y.tolist()])
        if targets.min() < 0:
            raise ValueError(
                f"Row {targets.argmin()} of {name} holds {y.tolist()[targets.argmin()]!r}, which "
                "is not a class of y. Drop such rows."
            )
        return targets

    def _training_rows(self, data: Binned) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        weights = weights_times(data.weights, class_factors(self.class_weight, data))
        return data.labels, weights, data.labels

    def _winners(self, backend: Backend, scores: Array) -> Array:
        if scores.shape[1] > 1:
            return scores.argmax(1)
        return (scores[:, 0] > 0).astype(np.int64) * (len(self.classes_) - 1)

    def _margins(self, backend: Backend, scores: Array) -> Array:
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def _probabilities(self, backend: Backend, scores: Array) -> Array:
        return probabilities(backend, scores) if len(self.classes_) > 1 else scores * 0.0 + 1.0

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        return self._name_classes(self._ask(X, self._winners))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability: (n_rows, n_classes)."""
        return self._ask(X, self._probabilities)

    def decision_function(self, X: Any) -> Array:
        """The summed trees: (n_rows, n_classes), or (n_rows,) log odds of the second of two."""
        return self._ask(X, self._margins)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """``predict`` after each round."""
        return map(self._name_classes, self._ask_in_stages(X, self._winners))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """``predict_proba`` after each round."""
        return self._ask_in_stages(X, self._probabilities)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """``decision_function`` after each round."""
        return self._ask_in_stages(X, self._margins)


@parameters
class HistGradientBoostingRegressor(Regressor, Boosted):
    """Gradient-boosted trees for numbers.

    It takes the parameters of ``HistGradientBoostingClassifier`` but for ``class_weight``, and:

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma"}
        "squared_error" by default. Poisson needs targets of at least 0, and gamma above 0.
    quantile : float, optional
        Between 0 and 1, for ``loss="quantile"``.

    Examples
    --------
    >>> from gputree import HistGradientBoostingRegressor
    >>> X, y = [[x] for x in range(60)], [1.0] * 30 + [3.0] * 30
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[3], [50]]).round(3)
    array([1., 3.])
    """

    loss: str = field(default="squared_error", kw_only=False)
    quantile: float | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Boosted._parameter_constraints,
        "loss": [one_of(*_LOSSES)],
        "quantile": [reals(0.0, 1.0, "neither"), None],
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if (self.loss == "quantile") != (self.quantile is not None):
            raise ValueError(
                f"loss={self.loss!r} does not go with quantile={self.quantile}. Set both "
                "loss='quantile' and a quantile between 0 and 1, or neither."
            )

    def _objective(self, targets: np.ndarray, weights: np.ndarray | None) -> Objective:
        return Objective(_LOSSES[self.loss], float(self.quantile or 0.5), targets, weights)

    def _encode(self, y: np.ndarray, name: str) -> np.ndarray:
        return self._checked(as_floats(y, name), name, None)

    def _checked(self, targets: np.ndarray, name: str, rows: np.ndarray | None) -> np.ndarray:
        if self.loss in ("poisson", "gamma"):
            bad = targets <= 0 if self.loss == "gamma" or not targets.any() else targets < 0
            if bad.any():
                need = "above 0" if self.loss == "gamma" else "of at least 0, not all 0"
                raise ValueError(
                    f"loss={self.loss!r} needs targets {need}, but {name} is {targets[bad][0]} in "
                    f"row {bad.argmax() if rows is None else rows[bad][0]}. Use another loss."
                )
        return targets

    def _training_rows(self, data: Binned) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        targets = self._checked(data.targets, "y", data.kept)
        return targets, data.weights, np.zeros(data.n_rows, np.uint8)

    def _means(self, backend: Backend, scores: Array) -> Array:
        logarithmic = self._model.criterion in ("poisson", "gamma")
        return (backend.exp(scores) if logarithmic else scores)[:, 0]

    def predict(self, X: Any) -> Array:
        """The predicted number for each row."""
        return self._ask(X, self._means)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """``predict`` after each round."""
        return self._ask_in_stages(X, self._means)
