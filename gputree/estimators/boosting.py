"""Gradient boosting for classes and for numbers."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from gputree.data.dataset import TrainingData
from gputree.data.targets import as_floats
from gputree.ensemble import losses
from gputree.estimators.boosted import Boosted
from gputree.estimators.class_weights import class_factors, weights_times
from gputree.estimators.declaring import one_of, parameters, reals
from gputree.estimators.tasks import BoostedClassifier, BoostedRegressor
from gputree.model.model import Link

_REGRESSION_LOSSES: dict[str, type[losses.Loss]] = {
    "squared_error": losses.SquaredError,
    "absolute_error": losses.PinballLoss,
    "quantile": losses.PinballLoss,
    "poisson": losses.PoissonLoss,
    "gamma": losses.GammaLoss,
}


@parameters
class HistGradientBoostingClassifier(BoostedClassifier, Boosted):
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
    device, max_bins, categorical_features, missing_values, n_jobs, random_state, verbose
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

    def _loss(self) -> losses.Loss:
        n_classes = len(self.classes_)
        return losses.MultinomialLogLoss(n_classes) if n_classes > 2 else losses.BinaryLogLoss()

    def _link(self) -> Link:
        return Link.SOFTMAX if self._fitted_model.trees_per_round > 1 else Link.LOGISTIC

    def _encode(self, y: np.ndarray, name: str) -> np.ndarray:
        places = {label: float(place) for place, label in enumerate(self.classes_.tolist())}
        targets = np.array([places.get(label, -1.0) for label in y.tolist()])
        if targets.min() < 0:
            raise ValueError(
                f"Row {targets.argmin()} of {name} holds {y.tolist()[targets.argmin()]!r}, which "
                "is not a class of y. Drop such rows."
            )
        return targets

    def _training_rows(
        self, data: TrainingData
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        weights = weights_times(data.weights, class_factors(self.class_weight, data))
        return data.labels, weights, data.labels


@parameters
class HistGradientBoostingRegressor(BoostedRegressor, Boosted):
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
        "loss": [one_of(*_REGRESSION_LOSSES)],
        "quantile": [reals(0.0, 1.0, "neither"), None],
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if (self.loss == "quantile") != (self.quantile is not None):
            raise ValueError(
                f"loss={self.loss!r} does not go with quantile={self.quantile}. Set both "
                "loss='quantile' and a quantile between 0 and 1, or neither."
            )

    def _loss(self) -> losses.Loss:
        kind = _REGRESSION_LOSSES[self.loss]
        if kind is losses.PinballLoss:
            return losses.PinballLoss(float(self.quantile or 0.5))
        return kind()

    def _link(self) -> Link:
        return _REGRESSION_LOSSES[self._fitted_model.criterion].link

    def _encode(self, y: np.ndarray, name: str) -> np.ndarray:
        targets = as_floats(y, name)
        self._loss().check_targets(targets, name, None)
        return targets

    def _training_rows(
        self, data: TrainingData
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        self._loss().check_targets(data.targets, "y", data.kept)
        return data.targets, data.weights, np.zeros(data.n_rows, np.uint8)
