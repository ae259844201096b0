"""Gradient boosting for classes and for numbers."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from gputree.data.labels.classes import number_classes
from gputree.data.labels.device_y import DeviceY, on_host
from gputree.data.labels.indicators import check_indicators, rarest_labels
from gputree.data.labels.targets import as_floats
from gputree.data.row_errors import ROW, RowError
from gputree.data.shard import Shard
from gputree.data.training_data import TrainingData
from gputree.ensemble.context import FitContext
from gputree.estimators._boosting.booster import Boosted
from gputree.estimators._boosting.booster_parameters import USER_LOSS, USER_LOSS_CONSTRAINTS
from gputree.estimators._boosting.eval_sets import named_metrics
from gputree.estimators._boosting.quantiles import check_quantile_metrics, listed_quantiles, mean_d2
from gputree.estimators._core.class_weights import class_factors, weights_times
from gputree.estimators._core.parameters import one_of, parameter, parameters, reals
from gputree.estimators._core.tasks import Classifier, Regressor, scored_labels
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array, Trees
from gputree.losses import REGISTRY, Loss, class_loss, find_loss, loss_names
from gputree.model.checks import require
from gputree.model.model import Link
from gputree.prediction import outputs


@parameters
class HistGradientBoostingClassifier(MultiOutputMixin, Classifier, Boosted):
    """Gradient-boosted trees with Newton leaves, for the log loss.

    A ``y`` of several columns of zeros and ones gives each row several labels, and each round then
    grows a tree for each label. As in ``OneVsRestClassifier``, ``classes_`` numbers the labels, and
    every kind of prediction has a column for each.

    Parameters
    ----------
    loss : "log_loss" or object, default="log_loss"
        An object of your own has a method ``gradients(y, raw)`` that returns each row's gradient
        and hessian. ``y`` holds the indices of the classes. To score the rounds, it also needs a
        method ``value(y, raw)`` that returns each row's loss.
    learning_rate : float, default=0.1
        A factor for the value of every leaf. A smaller one needs more rounds.
    max_iter : int, default=100
        The most rounds. With over two classes, each round grows a tree for each class.
    max_leaf_nodes : int or None, default=31
        The most leaves in a tree. Trees grow best first.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0.0
        Is added to each leaf's sum of weighted hessians, which shrinks its value.
    l1_regularization : float, default=0.0
        Moves each leaf's sum of gradients towards 0 by this much.
    min_child_weight : float, optional
        The least sum of weighted hessians in a leaf. By default it follows the loss and the data.
    min_split_gain : float, default=0.0
        The least gain of a split, on the scale of XGBoost's ``gamma``.
    max_delta_step : float, optional
        The greatest size of a leaf's step, before the learning rate. None or 0 is no limit.
    max_features, max_features_per_tree : float, default=1.0
        The share of the features drawn at each node, and for each tree. A node uses the features
        that are in both draws.
    subsample : float, default=1.0
        The share of the rows drawn, without replacement, in each round.
    extra_trees : bool, default=False
        Whether a node tries one random cut of each feature, in place of all cuts. The model is
        smoother, and needs more rounds.
    class_weight : dict or "balanced", optional
        A factor for the weights of each class's rows. "balanced" counts rows, whatever they weigh;
        see ``balanced_weights``. Several labels take a list of dicts, and a row gets the product.
    monotonic_cst : array of shape (n_features,) or dict, optional
        1 where the prediction must rise with a column, -1 where it must fall, and otherwise 0.
    interaction_cst : list of lists of columns, "pairwise" or "no_interactions", optional
        The features on the way to a leaf all belong to one group. Unlisted features form a group.
    max_exhaustive_categories, category_smoothing
        As for ``DecisionTreeClassifier``. On a table of under 10,000 rows, the first is lowered in
        proportion to the rows, but not below 2.
    early_stopping : "auto" or bool, default="auto"
        Whether to end the fit once the score no longer improves. "auto" stops early above 10,000
        rows, with ``cv``, or when ``fit`` is given a validation set.
    scoring : str, callable, None, or a list or dict of them, default="loss"
        The metrics to record after each round: "loss", "error_rate", the name of a scikit-learn
        scorer, a function ``scorer(model, X, y)``, or None for the method ``score``. Early stopping
        follows the first metric. AUC, average precision, accuracy, the error rate, RMSE, MSE and
        MAE are built in, and run on the device of the fit.
    validation_fraction : float, int or None, default=0.1
        The rows held out for early stopping. None scores the training rows.
    cv : int, scikit-learn splitter, or list of (train, test) rows, optional
        Folds whose mean score chooses the number of rounds, in place of ``validation_fraction``.
        The model then trains that many on all rows. A number of folds follows the ``groups`` and
        ``times`` of ``fit``. Scores and callbacks get the folds' means. A model file keeps no
        splitter.
    n_iter_no_change : int, default=10
        How many rounds in a row without improvement end the fit.
    tol : float, optional
        The least improvement that counts, in the units of the score. By default it is 1e-7, or in
        regression that share of the first score, so that the unit of ``y`` does not matter.
    keep_best : bool, default=False
        Drop the rounds after ``best_iteration_``. Rows are held out even without early stopping.
    callbacks : list of callables, optional
        Each is called after every round as ``callback(round_number, scores)``, and a true result
        ends the fit. Rounds count from 1. ``scores`` maps "train" and the names of the validation
        sets to their latest scores, where higher is better. A model file keeps no callable.
    warm_start : bool, default=False
        Add rounds to an earlier fit. The result is the same as that of one longer fit.
    max_time : float, optional
        Seconds after which no further round begins. The model then depends on the machine.
    verbose : int, default=0
        Whether to show a progress bar, and then ``path_``.
    device, max_bins, categorical_features, missing_values, negative_weights, n_jobs, random_state
        As for ``DecisionTreeClassifier``.

    Attributes
    ----------
    train_score_, validation_score_ : array
        The first metric's score before the first round and after each, on the training rows and on
        the last validation set. Higher is better. They are empty if nothing was scored.
    do_early_stopping_ : bool
        Whether the fit used early stopping.

    Examples
    --------
    >>> from gputree import HistGradientBoostingClassifier
    >>> X, y = [[x] for x in range(60)], ["low"] * 30 + ["high"] * 30
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[3], [50]])
    array(['low', 'high'], dtype='<U4')
    >>> labels = [[x < 40, x >= 20] for x in range(60)]
    >>> HistGradientBoostingClassifier().fit(X, labels).predict([[3], [30]])
    array([[1, 0],
           [1, 1]])
    """

    loss: Any = parameter(
        one_of(*loss_names("two classes", "over two classes")),
        *USER_LOSS_CONSTRAINTS,
        default="log_loss",
        kw_only=False,
    )
    class_weight: Any = parameter(dict, list, one_of("balanced"), default=None)

    def _loss(self) -> Loss:
        return class_loss(self.loss, len(self.classes_))

    def _link(self) -> Link:
        model = self._fitted_model
        return Link.SOFTMAX if model.trees_per_round > model.n_outputs else Link.LOGISTIC

    def _as_trained(self, data: TrainingData) -> TrainingData:
        return data if data.n_outputs == 1 else data.as_indicators()

    def _check_outputs(self, data: TrainingData) -> None:
        if data.n_outputs > 1 and "neg_log_loss" in named_metrics(self.scoring).values():
            raise ValueError(
                "scoring='neg_log_loss' would take several labels for the classes of one target. "
                "Use 'loss', which is their mean log loss."
            )

    def _classes(self, data: TrainingData) -> Any:
        return data.classes if data.n_outputs == 1 else np.arange(data.n_outputs)

    def _labels(self, indices: Array) -> Array:
        return indices if indices.ndim == 2 else super()._labels(indices)

    def _by_output(self, data: TrainingData) -> list[Self]:
        return [self] if data.n_outputs == 1 else [self._with(classes_=own) for own in data.classes]

    def _encode(self, backend: Backend, y: np.ndarray | DeviceY, name: str, shard: Shard) -> Array:
        with shard.checking():
            return self._class_indices(backend, y, name)

    def _class_indices(self, backend: Backend, y: np.ndarray | DeviceY, name: str) -> Array:
        if isinstance(y, np.ndarray) and y.ndim == 2:
            return backend.upload(check_indicators(y, name))
        places = {label: float(place) for place, label in enumerate(self.classes_.tolist())}
        with suppress(ValueError):  # Fractions, or too many values. The row is found below.
            classes, labels = y.numbered() if isinstance(y, DeviceY) else number_classes(y)
            by_class = np.array([places.get(label, -1.0) for label in classes.tolist()])
            if (by_class >= 0).all():
                return backend.upload(by_class)[labels]
        row, label = next(pair for pair in enumerate(on_host(y).tolist()) if pair[1] not in places)
        raise RowError(
            row, f"Row {ROW} of {name} holds {label!r}, which is not a class of y. Drop such rows."
        )

    def _training_rows(
        self, data: TrainingData, backend: Backend
    ) -> tuple[Array, np.ndarray | None, Array]:
        factors = class_factors(self.class_weight, data)
        indices = strata = data.class_indices_on(backend)
        if data.n_outputs > 1:
            strata = backend.upload(rarest_labels(data.class_indices, data.communicator))
        return indices, weights_times(data.weights, factors, data.communicator), strata

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The raw scores plus any offset: (n_rows, n_classes or n_labels), or (n_rows,) for two."""
        return self._predict(X, outputs.raw_scores, offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class of each row. ``offset`` is added to the raw scores."""
        return self._labels(self._predict(X, outputs.class_indices, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each class or label. ``offset`` is added to the raw scores."""
        return self._predict(X, outputs.probabilities, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of ``predict_proba``."""
        return self._logarithms(self.predict_proba(X, offset))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``decision_function`` after each round."""
        return self._with_offset(X, offset).staged(outputs.raw_scores)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict`` after each round."""
        return map(self._labels, self._with_offset(X, offset).staged(outputs.class_indices))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict_proba`` after each round."""
        return self._with_offset(X, offset).staged(outputs.probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The weighted share of rows whose class is predicted, or all of whose labels are."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return self._measure(y, self.predict(X, offset), sample_weight)


@parameters
class HistGradientBoostingRegressor(MultiOutputMixin, Regressor, Boosted):
    """Gradient-boosted trees for numbers.

    With a ``y`` of several columns, each round grows a tree for each of them. They share the
    parameters, and early stopping follows their mean loss.

    It takes the parameters of ``HistGradientBoostingClassifier`` but for ``class_weight``, and:

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"}
        "squared_error" by default. It may also be "cross_entropy", for targets that are
        probabilities from 0 to 1, or an object of your own. Poisson and Tweedie need targets of at
        least 0, and gamma above 0.
    quantile : float or list of floats, optional
        Between 0 and 1, for ``loss="quantile"``. With an ascending list, each round grows a tree
        for each quantile, and ``predict`` has a column for each. It sorts each row, so they never
        cross. A list of one quantile is the same as that number.
    huber_delta : float, optional
        The error beyond which ``loss="huber"`` is linear. By default it is the median distance of
        ``y`` from its median.
    tweedie_variance_power : float, optional
        For ``loss="tweedie"``: between 1, which is Poisson, and 2, which is gamma. 1.5 by default.

    Attributes
    ----------
    quantiles_ : array of shape (n_outputs,)
        The quantile of each predicted column. It exists only if there are several.

    Examples
    --------
    >>> from gputree import HistGradientBoostingRegressor
    >>> X, y = [[x] for x in range(60)], [1.0] * 30 + [3.0] * 30
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[3], [50]]).round(3)
    array([1., 3.])
    >>> band = HistGradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.5, 0.9])
    >>> band.fit([[0]] * 100, range(1, 101)).predict([[0]])
    array([[10., 50., 90.]])
    """

    loss: Any = parameter(
        one_of(*loss_names("regression")),
        *USER_LOSS_CONSTRAINTS,
        default="squared_error",
        kw_only=False,
    )
    quantile: Any = parameter(reals(0.0, 1.0, "neither"), "array-like", None, default=None)
    huber_delta: float | None = parameter(reals(0.0, None, "neither"), default=None)
    tweedie_variance_power: float | None = parameter(reals(1.0, 2.0, "neither"), default=None)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        own_option = self._loss().option if self._is_built_in else ""
        for kind in REGISTRY.values():
            value = getattr(self, kind.option, None)
            if value is not None and kind.option != own_option:
                raise ValueError(
                    f"{kind.option} is for loss={kind.name!r}. Set that loss, or leave out "
                    f"{kind.option}={value}."
                )
        if self._quantiles:
            check_quantile_metrics(self.scoring)

    @property
    def _quantiles(self) -> list[float]:
        """Those that the parameters ask for, if they are several."""
        listed = listed_quantiles(self.quantile)
        return listed if len(listed) > 1 else []

    def _check_outputs(self, data: TrainingData) -> None:
        if self._quantiles and data.n_outputs > 1:
            raise ValueError(
                f"Several quantiles need a y of one column, but it has {data.n_outputs}. Fit a "
                "model to each column."
            )
        fitted = list(getattr(self, "quantiles_", ()))
        if self.warm_start and self._is_fitted and fitted != self._quantiles:
            raise ValueError(
                f"warm_start needs the quantiles of the earlier fit, and not {self.quantile}. "
                "Pass the same, or set warm_start=False."
            )

    def _n_outputs(self, data: TrainingData) -> int:
        return len(self._by_output(data))

    def _by_output(self, data: TrainingData) -> list[Self]:
        return [self._with(quantile=q) for q in self._quantiles] or super()._by_output(data)

    def _for_each_quantile(self, targets: Array) -> Array:
        return np.stack([targets] * len(self._quantiles), axis=1) if self._quantiles else targets

    def _keep(self, context: FitContext, trees: Trees, criterion: str, **fields: Any) -> None:
        if self._quantiles:
            self.quantiles_ = np.array(self._quantiles)
        super()._keep(context, trees, criterion, **fields)

    def _check_state(self) -> None:
        super()._check_state()
        if hasattr(self, "quantiles_"):
            n_listed = len(listed_quantiles(self.quantiles_))
            require(n_listed == self.n_outputs_ > 1, "the wrong number of quantiles")

    @property
    def _is_built_in(self) -> bool:
        return self._loss_name != USER_LOSS

    def _loss(self) -> Loss:
        kind = find_loss(self.loss, "regression")
        if kind.option == "quantile":  # Of several, ``_by_output`` gives each its own loss.
            return kind(min(listed_quantiles(self.quantile), default=None))
        return kind(getattr(self, kind.option) if kind.option else None)

    def _link(self) -> Link:
        if hasattr(self, "quantiles_"):
            return Link.SORT
        model = self._fitted_model
        if model.criterion == USER_LOSS:  # An imported one may predict the exponential of its sum.
            return Link.EXP if model.link == Link.EXP else Link.IDENTITY
        return find_loss(model.criterion, "regression").link

    def _check_targets(self, targets: Array, name: str, communicator: Communicator) -> None:
        if self._is_built_in:
            self._loss().check_targets(targets, name, communicator)

    def _encode(self, backend: Backend, y: np.ndarray | DeviceY, name: str, shard: Shard) -> Array:
        with shard.checking():
            targets = (
                y.floats(name) if isinstance(y, DeviceY) else backend.upload(as_floats(y, name))
            )
        with shard.checking():
            self._check_targets(targets, name, shard.communicator)
        return self._for_each_quantile(targets)

    def _training_rows(
        self, data: TrainingData, backend: Backend
    ) -> tuple[Array, np.ndarray | None, Array]:
        targets = data.targets_on(backend)
        with data.checking():
            self._check_targets(targets, "y", data.communicator)
        strata = np.zeros_like(targets, np.uint8, shape=len(targets))
        return self._for_each_quantile(targets), data.weights, strata

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The predicted number for each row, or a column for each output or quantile.

        ``offset`` is added to the raw scores. Under the Poisson, gamma and Tweedie losses those are
        logarithms, so an exposure is passed as ``offset=np.log(exposure)``.
        """
        return self._predict(X, outputs.values, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict`` after each round."""
        return self._with_offset(X, offset).staged(outputs.values)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The weighted R^2 of the predictions.

        For several quantiles it is their mean ``d2_pinball_score``: 1 for exact predictions, and 0
        for those of the best constants.
        """
        y, sample_weight = scored_labels(X, y, sample_weight)
        if hasattr(self, "quantiles_"):
            return mean_d2(y, self.predict(X, offset), sample_weight, self.quantiles_)
        return self._measure(y, self.predict(X, offset), sample_weight)
