"""Scoring a boosted model after each round, for early stopping."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gputree.data.statistics import order_free_mean, relative_weights
from gputree.data.tables import Table
from gputree.ensemble.context import FitContext
from gputree.ensemble.losses import Loss
from gputree.kernels.communicator import LOCAL
from gputree.kernels.layouts import SUM_NUMBERS, Array, PredictMode, Trees
from gputree.model.model import EMPTY
from gputree.model.trees import TreeBuffer

# A score, in place of the loss, from the trees so far and the raw scores of an evaluation set.
Scorer = Callable[[TreeBuffer, np.ndarray], float]


class EvalSet(NamedTuple):
    """Rows to score on, with their labels on the host."""

    source: np.ndarray | Table  # ascending rows of the training table, or another table
    targets: np.ndarray
    weights: np.ndarray | None
    scorer: Scorer | None


class Evaluator:
    """Keeps the raw scores and the labels of one evaluation set on the back end."""

    def __init__(
        self, context: FitContext, loss: Loss, eval_set: EvalSet, baseline: np.ndarray
    ) -> None:
        backend = context.backend
        self._backend = backend
        self._loss = loss
        self.scorer = eval_set.scorer
        self._n_rows = len(eval_set.targets)
        self._own: Any = slice(None)  # those of the set's rows that this worker holds
        self.rows: Array | None = None  # their positions in the training table
        if isinstance(table := eval_set.source, Table):
            self._communicator = LOCAL
            chunks = table.chunks(backend, context.data.schema.categories, range(table.n_columns))
            self._chunks = [values for _, values in chunks]
            self._raw_scores = backend.upload(np.tile(baseline, (table.n_rows, 1)))
        else:
            self._communicator = context.communicator
            self._own, rows = context.data.shard.locate(table)
            self.rows = backend.upload(rows)
        weights = relative_weights(eval_set.weights)
        own_weights = None if weights is None else weights[self._own]
        self.labels = loss.kernel_inputs(backend, eval_set.targets[self._own], own_weights)

    def add_trees(self, trees: Trees, initial: np.ndarray | None = None) -> None:
        """Update the raw scores of another table, or with ``initial`` start them again."""
        if self.rows is not None:
            return
        zeros = np.zeros(self._loss.n_outputs)
        mode = PredictMode(SUM_NUMBERS, zeros if initial is None else initial, EMPTY)
        predictor = self._backend.predictor(trees)
        sums = np.concatenate([predictor(values, mode) for values in self._chunks])
        self._raw_scores = self._raw_scores + sums if initial is None else sums

    def evaluate(self, buffer: TreeBuffer, training_scores: Array) -> float:
        """The score of the trees so far. Higher is better, so a loss is negated."""
        raw_scores = self._raw_scores if self.rows is None else training_scores[self.rows]
        if self.scorer is not None:
            # Each row is zero on all workers but one, so a sum of the bits gathers the rows.
            all_rows = np.zeros((self._n_rows, self._loss.n_outputs))
            all_rows[self._own] = self._backend.read(raw_scores)
            gathered = self._communicator.sum(all_rows.view(np.int64)).view(np.float64)
            return self.scorer(buffer, gathered)
        losses = self.labels.targets
        if len(losses):
            losses = self._loss.value(self._backend, self.labels.targets, raw_scores)
        return -order_free_mean(losses, self.labels.weights, self._communicator)
