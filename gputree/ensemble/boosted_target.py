"""One column of ``y`` in a fit of gradient boosting: its loss, its raw scores and its booster."""

from typing import NamedTuple

import numpy as np

from gputree.data.statistics import order_free_mean
from gputree.data.tables.table import Table
from gputree.ensemble.boosting_data import PreparedTarget
from gputree.ensemble.boosting_round import StepwiseBooster
from gputree.ensemble.context import FitContext
from gputree.ensemble.coupled import CoupledDerivatives
from gputree.growth.plan import plan
from gputree.kernels.booster import BoostedRounds, Booster, BoosterInputs, EvalRows, Workers
from gputree.kernels.layouts import Array, BoostParams, Trees
from gputree.kernels.rules import arithmetic
from gputree.model.model import Model
from gputree.model.trees import gather


class BoostingOptions(NamedTuple):
    learning_rate: float
    l2: float
    l1: float
    min_gain: float
    max_step: float
    min_hessian: float | None  # None leaves it to the loss
    subsample: float


class WarmStart(NamedTuple):
    """An earlier fit to add rounds to."""

    model: Model
    history: dict[str, list[float]]
    table: Table | None  # the training table, unless it came binned

    def of_output(self, output: int) -> "WarmStart":
        """The part of the earlier model that predicts one column of ``y``."""
        model = self.model
        if model.n_outputs == 1:
            return self
        trees = gather(model.trees, np.arange(output, len(model), model.n_outputs))
        baseline = model.baseline[output : output + 1]
        return self._replace(model=model.with_trees(trees, baseline=baseline, n_outputs=1))


class BoostedTarget:
    """A target of several classes has a raw score for each, and any other target has one."""

    def __init__(
        self,
        context: FitContext,
        prepared: PreparedTarget,
        options: BoostingOptions,
        warm_start: WarmStart | None,
    ) -> None:
        self.context = prepared.with_ordinals(context)
        self.prepared = prepared
        self.loss = loss = prepared.loss
        weight_unit = prepared.weight_unit
        if options.min_hessian is None:
            min_hessian = prepared.min_hessian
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
        self._labels = prepared.labels
        self.baseline = warm_start.model.baseline if warm_start else prepared.baseline
        self.raw_scores = self._initial_scores(warm_start)
        if prepared.offset is not None:
            self.raw_scores += prepared.offset
        self._leaf_offset = self.context.backend.upload(np.zeros(1))
        self._coupled: CoupledDerivatives | None = None
        if prepared.derive is not None:
            self._coupled = CoupledDerivatives(prepared.derive, self.raw_scores)
            self._labels = self._labels._replace(targets=self._coupled.neg_gradients)
        self._hessians = None if self._coupled is None else self._coupled.hessians

    def _initial_scores(self, warm_start: WarmStart | None) -> Array:
        backend, data = self.context[:2]
        n_rows = len(self.context.stored_bins.by_row)
        raw_scores = backend.empty((n_rows, self.loss.n_outputs), np.float64)
        raw_scores[...] = backend.upload(self.baseline)
        if warm_start is None:
            return raw_scores
        model, _, table = warm_start
        if table is None:
            backend.add_scores(self.context.bins, model.trees, raw_scores)
            return raw_scores
        # Another table has other bins, and the earlier thresholds may fall inside them.
        predictor = model.predictor(backend)
        columns = range(table.n_columns)
        for first, values in table.chunks(backend, model.schema.categories, columns, data.kept):
            raw_scores[first : first + len(values)] = predictor(values, model.predict_mode())
        return raw_scores

    def fused_booster(self, eval_rows: tuple[EvalRows, ...]) -> Booster | None:
        """Whole rounds inside the back end, if it can run them."""
        context = self.context
        communicator = context.communicator
        reason = self.loss.reason_for_steps
        on_cpu = context.backend.name == "cpu"
        if communicator.max(np.array([on_cpu, not on_cpu])).all():
            reason = "some workers use a GPU, and others their CPU"
        path = plan(context.params, context.data, context.backend, reason_for_steps=reason).rounds
        context.note_path(path)
        if path.name == "stepwise_rounds":
            return None
        inputs = BoosterInputs(
            context.stored_bins,
            context.params.split_params,
            context.params.limits.max_leaves,
            self._labels,
            self._params,
            context.seed,
            self.raw_scores,
            self._leaf_offset,
            eval_rows,
            context.note_path,
            self._hessians,
            self._workers(),
        )
        booster = context.backend.booster(inputs)
        if communicator.any(booster is None) and booster is not None:
            inputs.decline("another worker had no room for whole rounds")
            return None
        return booster

    def _workers(self) -> Workers | None:
        backend, data = self.context[:2]
        if not self.context.communicator.is_distributed:
            return None
        numbers = backend.upload(data.shard.row_numbers()) if self._params.subsample < 1 else None
        return Workers(self.context.communicator, data.n_rows, numbers)

    def stepwise_booster(self) -> StepwiseBooster:
        state = self._labels, self._params, self.raw_scores, self._leaf_offset
        return StepwiseBooster(self.context, self.loss, *state, self._hessians)

    def run(
        self, booster: Booster, first_round: int, n_needed: int, n_allowed: int
    ) -> BoostedRounds:
        """``Booster.run`` with one of this target's boosters, and trees as a model holds them."""
        if self.loss.keeps_total:
            self._leaf_offset[...] = self._shift_to_keep_total()
            n_needed = n_allowed = 1
        if self._coupled is not None:
            self._coupled.update()
            n_needed = n_allowed = 1
        if self.context.communicator.is_distributed:
            trees, losses = self._recorded_round(booster, first_round)
        else:
            trees, losses = booster.run(first_round, n_needed, n_allowed)
        return BoostedRounds(self.context.model_trees(trees), losses)

    def _recorded_round(self, booster: Booster, number: int) -> BoostedRounds:
        """One round on a worker. A round that is replayed after a death has no losses."""
        context = self.context
        grown: list[BoostedRounds] = []

        def grow() -> Trees:
            grown.append(booster.run(number, 1, 1))
            return grown[0].trees

        trees = context.data.shard.grow_round(grow)
        if grown:
            return grown[0]
        context.backend.add_scores(context.bins, trees, self.raw_scores)
        return BoostedRounds(trees, np.empty((1, 0)))

    def _shift_to_keep_total(self) -> float:
        """What to add to every raw score so that the predictions add up to the targets.

        Unlike the Poisson loss, the gamma and Tweedie losses do not ask for that. Once the trees
        fit noise, the predicted total would fall far below the true one. But a total that is mostly
        outliers is not kept, since every ordinary row would be predicted far too high.
        """
        if not self.prepared.has_reliable_total:
            return 0.0
        predictions = self.context.backend.exp(self.raw_scores)[:, 0]
        predicted = order_free_mean(predictions, self._labels.weights, self.context.communicator)
        if not predicted > 0:  # Signed weights can cancel.
            return 0.0
        return float(arithmetic.logs(np.array([self.prepared.mean_target / predicted]))[0])
