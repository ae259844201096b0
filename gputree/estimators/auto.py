"""Gradient boosting that chooses its own settings."""

from dataclasses import field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gputree.data.cautions import warn
from gputree.data.statistics import order_free_mean
from gputree.data.training_data import TrainingData
from gputree.ensemble.context import FitContext
from gputree.ensemble.folds import Fold
from gputree.estimators._boosting import auto_rules
from gputree.estimators._boosting.auto_rules import AUTO, TableSize
from gputree.estimators._boosting.auto_search import Fit, Outcome, Search
from gputree.estimators._boosting.booster import NO_EXTRAS, Boosted, FitExtras
from gputree.estimators._boosting.folds import boost_folds, held_out_predictions
from gputree.estimators._core.parameters import parameters
from gputree.estimators.boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from gputree.growth.params import TreeParams
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.model import averaging
from gputree.model.checks import require

_CHOSEN = tuple(auto_rules.pilot_settings(TableSize(1, 1, 1, 1.0)))


@parameters
class Automatic(Boosted):
    """Each of its fits is an ordinary booster's, by a copy in which nothing is left at "auto"."""

    learning_rate: Any = AUTO
    max_iter: Any = AUTO
    max_leaf_nodes: Any = AUTO
    min_samples_leaf: Any = AUTO
    l2_regularization: Any = AUTO
    max_features: Any = AUTO
    subsample: Any = AUTO
    extra_trees: Any = AUTO
    n_iter_no_change: Any = AUTO
    validation_fraction: Any = AUTO
    keep_best: Any = AUTO

    if TYPE_CHECKING:
        chosen_params_: dict[str, Any] = field(init=False)
        n_models_: int = field(init=False)
        _fold: Fold | None = field(init=False)  # the rows that one of its boosters held out

    @property
    def _n_rounds(self) -> int:
        """Where the rounds are still to be chosen, a guess for the progress bar and the device."""
        return 300 if self.max_iter == AUTO else int(self.max_iter)

    def _size(self, data: TrainingData, typical_hessian: float = 1.0) -> TableSize:
        mean_weight = 1.0
        if data.weights is not None:
            mean_weight = order_free_mean(np.abs(data.weights), None, data.communicator)
        shape = data.n_rows, data.schema.n_features, self._n_scores(data)
        return TableSize(*shape, mean_weight * typical_hessian)

    def _settled(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, with the user's own choices in their place."""
        return settings | {name: getattr(self, name) for name in _CHOSEN if self._is_set(name)}

    def _max_exhaustive(self, data: TrainingData) -> int | None:
        """Held-out rows end the fit before it overfits a small table, so the limit is kept."""
        return self.max_exhaustive_categories

    def _tree_params(self, data: TrainingData) -> TreeParams:
        member = self._with(**self._settled(auto_rules.pilot_settings(self._size(data))))
        return Boosted._tree_params(member, data)

    def _may_add_means(self, data: TrainingData) -> bool:
        """Whether there are columns of many categories, and no limit that counts the columns."""
        params = self._tree_params(data)
        has_many = params.ordinals is not None and bool(params.ordinals.many_columns(data.schema))
        return has_many and not params.split_params.constraints.limits_features

    def _member(self, fit: Fit, settings: dict[str, Any]) -> tuple[Self, FitContext]:
        member = self._with(**settings)
        if member.keep_best == AUTO:
            member.keep_best = False
        params = member._tree_params(fit.context.data)
        if params.ordinals is not None:
            params = params._replace(ordinals=params.ordinals._replace(means_seed=fit.means_seed))
        return member, fit.context._replace(params=params)

    def _fit_member(self, fit: Fit, earlier: Any = None, **settings: Any) -> Self:
        member, context = self._member(fit, settings)
        member._fold = member._boost(context, fit.prepared, earlier, fit.extras)
        return member

    def _fit_in_step(self, fit: Fit, folds: list[Fold], **settings: Any) -> list[Self]:
        member, context = self._member(fit, settings)
        return boost_folds(member, context, fit.prepared, fit.extras, folds)[0]

    def _train(self, context: FitContext, earlier: Any, extras: FitExtras = NO_EXTRAS) -> None:
        fit = Fit(context, self._prepare(context), extras)
        size = self._size(context.data, fit.prepared.typical_hessian())
        n_spare_rows = size.n_rows - fit.prepared.division.n_strata
        has_spare_rows = n_spare_rows >= auto_rules.MIN_ROWS_TO_VALIDATE
        if earlier is not None:
            outcome = self._continue(fit, size, earlier)
        elif self.cv is not None or (self._can_score and (has_spare_rows or extras.validation)):
            auto = self
            if self.validation_fraction is None and not extras.validation:
                # The model is to train on all rows, but their own loss cannot choose its rounds.
                auto = self._with(validation_fraction=AUTO, early_stopping=False)
            outcome = Search(auto, fit, size).run()
        else:
            if has_spare_rows and not self._is_set("max_iter"):
                warn(
                    f"The loss {type(self.loss).__name__} has no method value(y, raw), so fixed "
                    "settings are used. To have them chosen from the data, add that method or set "
                    "scoring to a scorer's name."
                )
            chosen = self._settled(auto_rules.unvalidated_settings(size))
            outcome = Outcome(chosen, [self._fit_member(fit, **chosen)])
        self._adopt(outcome)
        judges = [own for own in outcome.tried or outcome.members if own._fold is not None]
        if judges and earlier is None:  # The earlier rounds may have trained on those rows.
            self._fitted_folds = held_out_predictions(judges, context, fit.prepared)

    def _continue(self, fit: Fit, size: TableSize, earlier: Any) -> Outcome:
        """A warm start keeps the earlier choices, and adds rounds as one booster."""
        if not self._is_set("max_iter"):
            raise ValueError("warm_start needs a number of rounds to go on to. Set max_iter.")
        kept = {name: value for name, value in earlier.chosen_params_.items() if name in _CHOSEN}
        chosen = self._settled(auto_rules.final_settings(size, 1) | kept)
        stops = self.early_stopping is True or bool(fit.extras.validation and self.early_stopping)
        return Outcome(chosen, [self._fit_member(fit, earlier, **chosen, early_stopping=stops)])

    def _adopt(self, outcome: Outcome) -> None:
        """Become the mean of the outcome's boosters."""
        settings, members, validated, _ = outcome
        self._take_over(members[0])
        rounds = [member.n_iter_ for member in members]
        if len(members) > 1:
            self._fitted_model = averaging.average([member._model for member in members])
        if validated or len(members) > 1:
            histories = [m._history.until(m.n_iter_).series for m in validated or members]
            self._keep_history(
                {
                    key: averaging.average_scores([own[key] for own in histories], sum(rounds))
                    for key in histories[0]
                }
            )
            self.do_early_stopping_ = True
        self.chosen_params_ = settings | {"max_iter": round(sum(rounds) / len(rounds))}
        del self.chosen_params_["n_iter_no_change"], self.chosen_params_["validation_fraction"]
        self.n_models_ = len(members)

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.chosen_params_, dict), "no chosen parameters")
        require(type(self.n_models_) is int, "an impossible number of boosters")


@parameters
class AutoBoostingClassifier(Automatic, HistGradientBoostingClassifier):
    """Gradient boosting that chooses its settings from the data.

    A short pilot fit measures how much there is to learn, which sets the learning rate and the size
    of the trees. Held-out rows then choose the rounds. Unless the table is large, they also choose
    between greedy and random cuts, and the model is the mean of three boosters that train on all
    rows. A column of many categories also gives its out-of-fold mean targets and counts, if those
    score better. The result is an ordinary boosted model, with the same file, exports and
    fingerprint on every device.

    It takes every parameter of ``HistGradientBoostingClassifier``. Any that you set is kept.

    Parameters
    ----------
    learning_rate, max_leaf_nodes, min_samples_leaf, l2_regularization, max_features, subsample
        "auto" by default, and so is ``extra_trees``.
    max_iter : int or "auto", default="auto"
        With a number, one booster trains that many rounds on all rows, unless it is given a
        validation set or ``early_stopping=True``.
    n_iter_no_change, validation_fraction
        "auto" by default. A fixed ``validation_fraction``, a validation set or a callback also
        gives one booster in place of three.
    cv : int, scikit-learn splitter, or list of (train, test) rows, optional
        The folds on which every candidate is tried, whatever the size of the table. The model then
        trains on all rows, as it also does when ``fit`` is given ``times``.
    keep_best : bool or "auto", default="auto"
        By default, a booster that stops early drops the rounds after its best.
    max_time : float, optional
        Seconds after which the fit ends with the best model so far.

    Attributes
    ----------
    chosen_params_ : dict
        The settings of each booster, with its mean number of rounds as "max_iter".
        ``HistGradientBoostingClassifier`` takes them as they are.
    n_models_ : int
        The number of boosters of which the model is the mean.
    oof_prediction_ : array
        Out-of-fold predictions, and NaN for the rows that no trial held out. Set ``cv=5`` for all.

    Examples
    --------
    >>> from gputree import AutoBoostingClassifier
    >>> X, y = [[x] for x in range(100)], ["low"] * 50 + ["high"] * 50
    >>> model = AutoBoostingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [90]]), model.n_models_
    (array(['low', 'high'], dtype='<U4'), 3)
    """


@parameters
class AutoBoostingRegressor(Automatic, HistGradientBoostingRegressor):
    """Gradient boosting for numbers that chooses its settings from the data.

    It chooses as ``AutoBoostingClassifier`` does, and takes the losses and the other parameters of
    ``HistGradientBoostingRegressor``.

    Examples
    --------
    >>> from gputree import AutoBoostingRegressor
    >>> X, y = [[x] for x in range(100)], [1.0] * 50 + [3.0] * 50
    >>> AutoBoostingRegressor(random_state=0).fit(X, y).predict([[3], [90]]).round(1)
    array([1., 3.])
    """

    def _training_rows(
        self, data: TrainingData, backend: Backend
    ) -> tuple[Array, np.ndarray | None, Array]:
        """Every booster gets its share of the positive counts.

        One that had none would predict a logarithm of 0, and ruin the mean.
        """
        targets, weights, strata = super()._training_rows(data, backend)
        if self._is_built_in and self._loss().has_events:
            is_positive = targets.reshape(len(targets), -1) > 0
            n_positive = data.communicator.sum(backend.read(is_positive.sum(axis=0)))
            strata = is_positive[:, int(n_positive.argmin())].astype(np.uint8)
        return targets, weights, strata
