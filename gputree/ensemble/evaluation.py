"""Scoring a boosted model after each round."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import OrderFreeMean, relative_weights
from gputree.data.tables.table import Table
from gputree.ensemble.context import FitContext
from gputree.kernels.layouts import SUM_NUMBERS, Array, PredictMode, Trees
from gputree.losses import Loss
from gputree.model.model import EMPTY
from gputree.model.trees import TreeBuffer

# A score, in place of the loss, from the trees so far and the raw scores of an evaluation set.
# Those are on the back end, and in a cluster are of this worker's rows.
Scorer = Callable[[TreeBuffer, Array], float]


class EvalSet(NamedTuple):
    """This worker's share of some rows to score on. Their arrays are on the back end."""

    source: Array | Table  # ascending positions in the training table, or another table
    labels: Labels
    scorers: dict[str, Scorer | None]  # by the name of the metric; None is the loss


class Evaluator:
    """Keeps the raw scores and the labels of one evaluation set on the back end.

    ``losses`` has the loss of each column of ``y``. The loss of a row is their mean, after each
    has been divided by its element of ``units``.
    """

    def __init__(
        self,
        context: FitContext,
        losses: Sequence[Loss],
        units: Sequence[float],
        eval_set: EvalSet,
        baseline: np.ndarray,
    ) -> None:
        backend = context.backend
        self._backend = backend
        self._losses = losses
        self._units = units
        self._n_outputs = len(baseline)
        self._scorers = eval_set.scorers
        labels = eval_set.labels
        self.has_scorer = any(eval_set.scorers.values())
        self.has_loss = None in eval_set.scorers.values()
        self.rows: Array | None = None  # the set's positions in the training table
        if isinstance(table := eval_set.source, Table):
            self._offset = labels.offset
            chunks = table.chunks(backend, context.data.schema.categories, range(table.n_columns))
            self._chunks = [values for _, values in chunks]
            self._raw_scores = np.tile(backend.upload(baseline), (table.n_rows, 1))
            self._add_offset()
        else:
            self.rows = table
        weights = relative_weights(labels.weight, labels.communicator)
        columns = np.atleast_2d(labels.y.T).copy()
        self._labels = [
            loss.kernel_inputs(column, weights)
            for loss, column in zip(losses, columns, strict=True)
        ]
        self.weights = self._labels[0].weights
        self._mean = OrderFreeMean(len(labels), self.weights, labels.communicator)

    def _add_offset(self) -> None:
        if self._offset is not None:
            self._raw_scores += self._offset

    def add_trees(self, trees: Trees, initial: np.ndarray | None = None) -> None:
        """Update the raw scores of another table, or with ``initial`` start them again."""
        if self.rows is not None:
            return
        zeros = np.zeros(self._n_outputs)
        mode = PredictMode(SUM_NUMBERS, zeros if initial is None else initial, EMPTY)
        predictor = self._backend.predictor(trees)
        sums = np.concatenate([predictor(values, mode) for values in self._chunks])
        if initial is None:
            self._raw_scores += sums
        else:
            self._raw_scores = sums
            self._add_offset()

    def history_keys(self, name: str) -> list[str]:
        """The key of each metric in the history, if the set has this name."""
        return [name, *(f"{name}/{metric}" for metric in list(self._scorers)[1:])]

    def evaluate(
        self, buffer: TreeBuffer, training_scores: Sequence[Array], loss: float | None = None
    ) -> list[float]:
        """Each metric's score of the trees so far. Higher is better, so the loss is negated.

        A back end's booster may have found the ``loss`` already.
        """
        if loss is not None and not self.has_scorer:
            return [-loss] * len(self._scorers)
        if self.rows is None:
            raw_scores = self._raw_scores
        else:
            by_target = [scores.take(self.rows, axis=0) for scores in training_scores]
            raw_scores = np.concatenate(by_target, axis=1)
        if loss is None:
            loss = self._mean_loss(raw_scores) if self.has_loss else math.nan
        return [
            scorer(buffer, raw_scores) if scorer else -loss for scorer in self._scorers.values()
        ]

    def _mean_loss(self, raw_scores: Array) -> float:
        total = 0.0
        for j, (loss, labels) in enumerate(zip(self._losses, self._labels, strict=True)):
            own = raw_scores if len(self._losses) == 1 else raw_scores[:, j : j + 1].copy()
            losses = labels.targets  # It stands in as the empty array if this worker has no rows.
            if len(losses):
                losses = loss.value(self._backend, labels.targets, own)
            total += self._mean(losses) / self._units[j]
        return total / len(self._losses)
