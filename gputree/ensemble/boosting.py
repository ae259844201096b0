"""The fit loop of gradient boosting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.data.statistics import relative_weights
from gputree.data.tables import Table
from gputree.ensemble.boosting_round import StepwiseBooster
from gputree.ensemble.callbacks import EarlyStopping
from gputree.ensemble.context import FitContext
from gputree.ensemble.evaluation import EvalSet, Evaluator
from gputree.ensemble.losses import Loss
from gputree.kernels.booster import BoosterInputs, EvalRows
from gputree.kernels.layouts import Array, BoostParams, Trees
from gputree.model.model import Model
from gputree.model.trees import TreeBuffer, take


class BoostingOptions(NamedTuple):
    n_rounds: int
    learning_rate: float
    l2: float
    l1: float
    min_gain: float
    max_step: float
    min_hessian: float | None  # None leaves it to the loss
    subsample: float


class Stopping(NamedTuple):
    """The rule of early stopping."""

    patience: int
    tol: float
    is_relative: bool  # whether ``tol`` is a share of the first score


class TrainingRows(NamedTuple):
    """On the host. Rows of weight 0, such as held-out rows, get raw scores only."""

    targets: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None  # float64 [rows, outputs]


class WarmStart(NamedTuple):
    """An earlier fit to add rounds to."""

    model: Model
    history: dict[str, list[float]]
    table: Table | None  # the training table, unless it came binned


class BoostingFit:
    """The state of one fit."""

    def __init__(
        self,
        context: FitContext,
        loss: Loss,
        rows: TrainingRows,
        options: BoostingOptions,
        warm_start: WarmStart | None,
    ) -> None:
        self._context = context
        self._loss = loss
        self._options = options
        self._warm_start = warm_start
        targets, weights, offset = rows
        weight_unit = 1.0 if weights is None else float(np.abs(weights).max())
        weights = relative_weights(weights)
        if options.min_hessian is None:
            min_hessian = loss.min_hessian(targets, weights)
        else:
            min_hessian = options.min_hessian / weight_unit
        self._params = BoostParams(
            learning_rate=options.learning_rate,
            weight_unit=weight_unit,
            min_hessian=min_hessian,
            l2=options.l2,
            l1=options.l1,
            min_gain=options.min_gain,
            max_step=options.max_step,
            subsample=options.subsample,
            max_leaf_value=loss.max_leaf_value(options.learning_rate),
        )
        select = context.data.shard.select
        own_weights = None if weights is None else select(weights)
        self._labels = loss.kernel_inputs(context.backend, select(targets), own_weights)
        if warm_start:
            self.baseline = warm_start.model.baseline
        elif offset is None:
            self.baseline = loss.baseline(targets, weights)
        else:
            self.baseline = loss.baseline_beside(offset, targets, weights)
        self.history: dict[str, list[float]] = {}
        self._buffer = TreeBuffer(warm_start.model.trees if warm_start else None)
        self._raw_scores = self._initial_scores()
        if offset is not None:
            self._raw_scores += context.upload_rows(offset)

    def _initial_scores(self) -> Array:
        backend, data = self._context[:2]
        n_rows = len(self._context.stored_bins.by_row)
        raw_scores = backend.empty((n_rows, self._loss.n_outputs), np.float64)
        raw_scores[...] = backend.upload(self.baseline)
        if self._warm_start is None:
            return raw_scores
        model, _, table = self._warm_start
        if table is None:
            backend.add_scores(self._context.routing_bins, model.trees, raw_scores)
            return raw_scores
        # Another table has other bins, and the earlier thresholds may fall inside them.
        predictor = model.predictor(backend)
        columns = range(table.n_columns)
        for first, values in table.chunks(backend, model.schema.categories, columns, data.kept):
            if self._context.ranked:
                self._context.ranked.substitute(backend, values, first)
            raw_scores[first : first + len(values)] = predictor(values, model.predict_mode())
        return raw_scores

    def run(self, eval_sets: dict[str, EvalSet], rule: Stopping | None) -> Trees:
        """Grow the rounds. Early stopping follows the last of ``eval_sets``."""
        context = self._context
        evaluators = {
            name: Evaluator(context, self._loss, eval_set, self.baseline)
            for name, eval_set in eval_sets.items()
        }
        stopping = None
        first = self._start_history(evaluators)
        if rule is not None:
            name = list(evaluators)[-1]
            tol = rule.tol * (abs(self.history[name][0]) if rule.is_relative else 1.0)
            stopping = EarlyStopping(name, rule.patience, tol, first)
            context = context._replace(callbacks=(*context.callbacks, stopping))
        number = len(self._buffer) // self._loss.n_outputs
        if context.should_stop(number, self.history):
            return self._buffer.finish()
        n_outputs = self._loss.n_outputs
        for trees, losses in self._batches(number, evaluators, stopping):
            trees = context.model_trees(trees)
            self._buffer.add(trees)
            for i, of_round in enumerate(losses):
                number += 1
                for name, evaluator in evaluators.items():
                    if name in of_round:
                        scores = [-of_round[name]]
                    else:
                        evaluator.add_trees(take(trees, i * n_outputs, (i + 1) * n_outputs))
                        scores = evaluator.evaluate(self._buffer, self._raw_scores)
                    for key, score in zip(evaluator.history_keys(name), scores, strict=True):
                        self.history[key].append(score)
                if context.should_stop(number, self.history):
                    return TreeBuffer(take(self._buffer.finish(), 0, number * n_outputs)).finish()
        return self._buffer.finish()

    def _batches(
        self, number: int, evaluators: dict[str, Evaluator], stopping: EarlyStopping | None
    ) -> Iterator[tuple[Trees, list[dict[str, float]]]]:
        """The trees of a few rounds at a time, with each round's losses from the back end."""
        context = self._context
        has_scorer = any(evaluator.has_scorer for evaluator in evaluators.values())
        eval_rows = {
            name: EvalRows(evaluator.rows, evaluator.labels.weights)
            for name, evaluator in evaluators.items()
            if evaluator.rows is not None and not has_scorer
        }
        inputs = BoosterInputs(
            context.stored_bins,
            context.params.split_params,
            context.params.limits.max_leaves,
            self._labels,
            self._params,
            context.seed,
            self._raw_scores,
            tuple(eval_rows.values()),
        )
        is_fused = self._loss.is_fused and not context.communicator.is_distributed
        booster = context.backend.booster(inputs) if is_fused else None
        if booster is None:
            steps = StepwiseBooster(
                context, self._loss, self._labels, self._params, self._raw_scores
            )
            for n in range(number, self._options.n_rounds):
                yield steps.round(n), [{}]
            return
        while number < self._options.n_rounds:
            # A scorer reads the raw scores of every round.
            n_allowed = 1 if has_scorer else self._options.n_rounds - number
            n_needed = min(n_allowed, stopping.rounds_left(self.history)) if stopping else n_allowed
            trees, losses = booster.run(number, n_needed, n_allowed)
            yield trees, [dict(zip(eval_rows, row, strict=True)) for row in losses.tolist()]
            number += len(losses)

    def _start_history(self, evaluators: dict[str, Evaluator]) -> int:
        """Score the starting point, and return the first score that later ones compare with."""
        first_comparable = 0
        for name, evaluator in evaluators.items():
            earlier: dict[str, list[float]] = {}
            if self._warm_start:
                evaluator.add_trees(self._warm_start.model.trees, self.baseline)
                earlier = self._warm_start.history
            scores = evaluator.evaluate(self._buffer, self._raw_scores)
            for key, score in zip(evaluator.history_keys(name), scores, strict=True):
                self.history[key] = [*earlier.get(key, [])[:-1], score]
            # Scores from before a warm start may be those of other rows, or of another scorer.
            is_same = self.history[name] == earlier.get(name)
            first_comparable = 0 if is_same else len(self.history[name]) - 1
        return first_comparable
