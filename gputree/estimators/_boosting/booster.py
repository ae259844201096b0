"""Fitting gradient-boosted trees: what all the boosted estimators share."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from gputree.data.cautions import check_row_order
from gputree.data.dataset import Dataset
from gputree.data.labels.device_y import DeviceY
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import check_offset, host_array
from gputree.data.shard import Shard
from gputree.data.tables.kinds import open_table
from gputree.data.times import match_times
from gputree.data.training_data import TrainingData
from gputree.ensemble.boosted_target import BoostedTarget, WarmStart
from gputree.ensemble.boosting import BoostingFit, Stopping, boost
from gputree.ensemble.boosting_data import BoostingData
from gputree.ensemble.callbacks import UserCallback, checked_callbacks
from gputree.ensemble.context import FitContext
from gputree.ensemble.folds import Fold
from gputree.ensemble.metrics import Metric
from gputree.estimators._boosting.booster_parameters import USER_LOSS, BoostingParameters
from gputree.estimators._boosting.eval_sets import (
    EvalSets,
    KnownScores,
    ValidationRows,
    named_metrics,
    named_sets,
)
from gputree.estimators._boosting.folds import train_by_folds
from gputree.estimators._core.parameters import parameters
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses import Loss
from gputree.losses.user import UserLoss
from gputree.model.model import EMPTY, Aggregation, Link
from gputree.prediction.inputs import PredictInput
from gputree.prediction.outputs import OutputTransform

_AUTO_STOPPING_ABOVE = 10_000  # rows
_DEFAULT_TOL = 1e-7


class FitExtras(NamedTuple):
    """The arguments of ``fit`` that the bins do not hold."""

    X: Any = None
    validation: Mapping[str, ValidationRows] = MappingProxyType({})
    callbacks: Sequence[Callable[..., object]] = ()
    fold: Fold | None = None  # in place of ``validation_fraction``
    refits: bool = True  # whether a fit with ``cv`` ends by training on all rows


NO_EXTRAS = FitExtras()


@parameters
class Boosted(BoostingParameters):
    # Under metadata routing, what divides the rows for a search also divides them inside each fit.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "times": True}

    # What the task decides

    _needs_groups: ClassVar[bool] = False  # whether a scorer is given the groups of its rows

    def _loss(self) -> Loss:
        """The built-in loss that the parameters name."""
        raise NotImplementedError

    def _loss_metric(self, backend: Backend, labels: Labels) -> Metric | None:
        """The negated loss of some rows, if that is not the mean of a loss of each row."""
        return None

    def _link(self) -> Link:
        """The link function of the loss that the model was trained with."""
        raise NotImplementedError

    def _encode(self, backend: Backend, y: np.ndarray | DeviceY, name: str, shard: Shard) -> Array:
        """Validation targets, checked, as a ``Loss`` takes them."""
        raise NotImplementedError

    def _training_rows(
        self, data: TrainingData, backend: Backend
    ) -> tuple[Array, np.ndarray | None, Array]:
        """Targets, weights on the host, and the strata from which rows are held out."""
        raise NotImplementedError

    def _by_output(self, data: TrainingData) -> list[Self]:
        """For each column of the predictions, a booster that has the loss of that one alone."""
        return [self] * data.n_outputs

    # Fitting

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups_val: Any = None,
        eval_set: Any = None,
        callbacks: Any = None,
    ) -> Self:
        """Train on a table.

        Parameters
        ----------
        X : array, sparse matrix, data frame, CUDA array or Dataset
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            For a classifier, several columns are labels, each of which is 0 or 1.
        sample_weight : array of shape (n_rows,), optional
            A ``Dataset`` holds its own, for any that is left out.
        groups : array of shape (n_rows,), optional
            The group of each row, such as a patient: numbers, text or any other names. A group is
            never divided between training and validation.
        times : array of shape (n_rows,), optional
            Numbers or dates, in any order. Validation is then on later rows than training, and rows
            of the same time stay together.
        X_val, y_val, sample_weight_val, offset_val, groups_val : optional
            Rows for early stopping, in place of a held-out share.
        offset : array of shape (n_rows,), (n_rows, n_classes) or (n_rows, n_outputs), optional
            Raw scores that the trees add to, such as the logarithm of an exposure or the output of
            an earlier model. The model then needs an offset in prediction too, which may be 0.
        eval_set : list or dict of tuples, optional
            Validation sets, each ``(X, y)``, which ``sample_weight``, ``offset`` and ``groups`` may
            follow in that order; any of those may be None. Early stopping follows the last, and
            ``evals_result_`` has the scores of all.
        callbacks : list of callables, optional
            Called in this fit, after those of the estimator's own ``callbacks``.
        """
        single = Labels(y_val, sample_weight_val, offset_val, groups_val)
        validation = self._validation_sets(eval_set, X_val, single)
        extras = FitExtras(X, validation, checked_callbacks(callbacks))
        return self._fit(X, Labels(y, sample_weight, offset, groups, times), extras=extras)

    def _validation_sets(
        self, eval_set: Any, X_val: Any, single: Labels
    ) -> dict[str, ValidationRows]:
        validation = named_sets(eval_set, X_val, single)
        if X_val is not None and not (self.early_stopping or self.keep_best):
            raise ValueError(
                "X_val is for early stopping. Set early_stopping=True, or leave it out. To score "
                "rows without stopping, pass them as eval_set."
            )
        if self.cv is not None and (validation or (self.warm_start and self._is_fitted)):
            other = "a validation set" if validation else "a warm start, which has seen its folds"
            raise ValueError(f"cv cannot choose the rounds beside {other}. Set cv=None.")
        return validation

    def _main_kernel(self, n_outputs: int, is_weighted: bool) -> str | None:
        return "rounds"

    def _train(self, context: FitContext, earlier: Any, extras: FitExtras = NO_EXTRAS) -> None:
        prepared = self._prepare(context)
        if self.cv is None:
            self._boost(context, prepared, earlier, extras)
        else:
            train_by_folds(self, context, prepared, extras)

    def _prepare(self, context: FitContext) -> BoostingData:
        backend, data = context[:2]
        targets, weights, strata = self._training_rows(data, backend)
        with data.given.shard.checking():
            offset = check_offset(data.given.offset, data.n_given_rows, self._n_scores(data))
        others = data.of_kept_rows(Labels(None, offset=offset, group=data.given.group))
        rows = replace(replace(others, weight=weights).map(backend.upload), y=targets)
        makers = [partial(own._checked_loss, backend) for own in self._by_output(data)]
        return BoostingData(context, rows, strata, makers)

    def _boost(
        self, context: FitContext, prepared: BoostingData, earlier: Any, extras: FitExtras
    ) -> Fold | None:
        """Train this booster, and return the rows that it held out."""
        stopping = self._stopping(context.data, extras)
        validates = stopping is not None or self.keep_best
        fold = extras.fold if validates else None
        needs_rows = validates and fold is None and not extras.validation
        if needs_rows and self.validation_fraction is not None:
            fold = prepared.hold_out(self.validation_fraction)
        warm_start = None if earlier is None else self._warm_start(earlier, context.data, extras.X)
        has_callbacks = bool(self.callbacks or extras.callbacks)
        is_scored = validates or bool(extras.validation) or (has_callbacks and self._can_score)
        fit = self._start(context, prepared, extras._replace(fold=fold), is_scored, warm_start)
        boost(self._with_callbacks(context, extras), [fit], stopping)
        self._keep_fit(context, fit, earlier)
        self.do_early_stopping_ = stopping is not None
        if self.keep_best:
            self._cut(self.best_iteration_)
        return fold

    def _start(
        self,
        context: FitContext,
        prepared: BoostingData,
        extras: FitExtras,
        is_scored: bool,
        warm_start: WarmStart | None = None,
    ) -> BoostingFit:
        boosted = [
            BoostedTarget(context, target, self._options(), warm_start and warm_start.of_output(j))
            for j, target in enumerate(prepared.targets(extras.fold))
        ]
        fit = BoostingFit(context, boosted, int(self.max_iter), warm_start)
        if is_scored:
            self._check_can_score()
            maker = EvalSets(self, context, fit.baseline, extras.X)
            fit.watch(maker.build(prepared.rows, extras.fold, extras.validation))
        return fit

    def _with_callbacks(self, context: FitContext, extras: FitExtras) -> FitContext:
        functions = [*checked_callbacks(self.callbacks), *extras.callbacks]
        callbacks = [UserCallback(function, context.communicator) for function in functions]
        return context._replace(callbacks=(*context.callbacks, *callbacks))

    def _keep_fit(self, context: FitContext, fit: BoostingFit, earlier: Any = None) -> None:
        self._keep(context, fit.trees(), self._loss_name, baseline=fit.baseline)
        offset = context.data.given.offset
        has_offset = offset is not None and context.communicator.any(host_array(offset).any())
        has_offset |= earlier is not None and earlier._model.schema.has_offset
        self._fitted_model = self._model.with_schema(has_offset=has_offset)
        self._keep_history(fit.history, earlier)

    def _with(self, **settings: Any) -> Self:
        member = copy.copy(self)
        member.__dict__.update(settings)
        return member

    def _n_scores(self, data: TrainingData) -> int:
        """The raw scores of a row."""
        n_classes = data.leaf_classes if is_classifier(self) else 0
        return n_classes if n_classes > 2 else self._n_outputs(data)

    def _checked_loss(self, backend: Backend, rows: Labels) -> Loss:
        """The loss of one column of ``y``."""
        if self.loss == USER_LOSS:
            raise ValueError(
                "loss='custom' stands for a loss of your own, which a model file does not hold. "
                "To train again, pass that object to set_params(loss=...)."
            )
        if isinstance(self.loss, str):
            return self._loss().adapted(backend, rows)
        return UserLoss(self.loss, len(self.classes_) if is_classifier(self) else 0, rows.shard)

    @property
    def _can_score(self) -> bool:
        needs_loss = "loss" in named_metrics(self.scoring).values()
        return isinstance(self.loss, str) or hasattr(self.loss, "value") or not needs_loss

    def _check_can_score(self) -> None:
        if not self._can_score:
            raise ValueError(
                f"The loss {type(self.loss).__name__} has no method value(y, raw), so it cannot "
                "score the rounds. Add one, or set scoring to a scorer's name."
            )

    def _stopping(self, data: TrainingData, extras: FitExtras) -> Stopping | None:
        is_large = data.n_rows > _AUTO_STOPPING_ABOVE and self._can_score
        automatic = is_large or bool(extras.validation) or self.cv is not None
        if not (automatic if self.early_stopping == "auto" else self.early_stopping):
            return None
        if self.tol is None:
            return Stopping(int(self.n_iter_no_change), _DEFAULT_TOL, not is_classifier(self))
        return Stopping(int(self.n_iter_no_change), float(self.tol), is_relative=False)

    def _warm_start(self, earlier: Any, data: TrainingData, X: Any) -> WarmStart:
        model = earlier._model
        if model.schema.has_offset and data.given.offset is None:
            raise ValueError(
                "warm_start goes on from a fit with an offset, but this one has none. Pass the "
                "rows' offset, or offset=0 if theirs is 0."
            )
        if earlier.n_iter_ > self.max_iter or model.criterion != self._loss_name:
            raise ValueError(
                f"warm_start needs the earlier loss, and max_iter={self.max_iter} to be at least "
                f"the {earlier.n_iter_} rounds already grown."
            )
        history = earlier._history_until(earlier.n_iter_)
        table = None
        if X is not None and not isinstance(X, Dataset):
            table = open_table(X, model.schema.names, model.schema.missing_values)
            table.absent_is_missing = model.schema.absent_is_missing
            match_times(table, model.schema)
            table.ignore_text(model.schema.blank)
        return WarmStart(model, history, table)

    # The fitted model

    def without_offset(self) -> Self:
        """A copy that predicts as this model does with ``offset=0``, and needs no offset.

        Use it wherever no offset can be passed: in exports, commands, plots and other libraries.

        Examples
        --------
        >>> from gputree import HistGradientBoostingRegressor
        >>> model = HistGradientBoostingRegressor().fit([[0], [0]], [11, 21], offset=[10, 20])
        >>> model.without_offset().predict([[0]])
        array([1.])
        """
        return self._with_model(self._model.with_schema(has_offset=False))

    def _output_fields(self) -> dict[str, Any]:
        return {"aggregation": Aggregation.SUM, "link": self._link(), "tree_weights": EMPTY}

    def _predict(self, X: Any, transform: OutputTransform, offset: Any = None) -> Array:
        result = self._predict_row(X, transform) if offset is None else None
        return self._with_offset(X, offset).predict(transform) if result is None else result

    def _with_offset(self, X: Any, offset: Any) -> PredictInput:
        """An offset is added to the raw scores. A model that was trained with one needs one."""
        rows = self._predict_input(X)
        if offset is not None:
            check_row_order(X, offset=offset)
            shape = rows.table.n_rows, rows.model.trees_per_round
            return rows._replace(offset=check_offset(offset, *shape))
        if isinstance(rows, PredictInput) and rows.model.schema.has_offset:
            raise ValueError(
                "The model was trained with an offset, so its predictions need one. Pass offset=, "
                "with 0 for the trees' own part, such as a rate. Where a tool can pass none, give "
                "it model.without_offset(); scikit-learn's searches need metadata routing."
            )
        return rows

    def _predict_row(self, X: Any, transform: OutputTransform) -> np.ndarray | None:
        return None if "_known_scores" in vars(self) else super()._predict_row(X, transform)

    def _predict_input(self, X: Any) -> PredictInput:
        known: KnownScores | None = vars(self).get("_known_scores")
        if known is not None and known.X is X:  # A scorer is asking, during the fit.
            return known  # type: ignore[return-value]
        return super()._predict_input(X)
