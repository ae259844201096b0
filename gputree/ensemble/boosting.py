"""The fit loop of gradient boosting."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from gputree.data.statistics import order_free_mean
from gputree.ensemble.boosted_target import BoostedTarget, WarmStart
from gputree.ensemble.callbacks import EarlyStopping
from gputree.ensemble.context import FitContext
from gputree.ensemble.evaluation import EvalSet, Evaluator
from gputree.kernels.booster import BoostedRounds, Booster, EvalRows
from gputree.kernels.layouts import Array, Trees
from gputree.model.model import Link
from gputree.model.trees import TreeBuffer, count, gather, take


class Stopping(NamedTuple):
    """The rule of early stopping."""

    patience: int
    tol: float
    is_relative: bool  # whether ``tol`` is a share of the first score


class BoostingFit:
    """The state of one fit.

    Each column of ``y`` is boosted by itself, and a round holds their trees in order. They share
    the scores of the rounds, and so stop together. So that no column's unit matters, each one's
    loss is then divided by its ``excess_loss``. Probabilities have no unit, and are left alone.
    """

    def __init__(
        self,
        context: FitContext,
        targets: Sequence[BoostedTarget],
        n_rounds: int,
        warm_start: WarmStart | None,
    ) -> None:
        self._context = context
        self._targets = targets
        self._n_rounds = n_rounds
        self._warm_start = warm_start
        self._raw_scores = [target.raw_scores for target in targets]
        self._buffer = TreeBuffer(warm_start.model.trees if warm_start else None)
        self._loss_units = [1.0] * len(targets)
        self.evaluators: dict[str, Evaluator] = {}
        self.baseline = np.concatenate([target.baseline for target in targets])
        self.history: dict[str, list[float]] = {}
        self.number = len(self._buffer) // len(self.baseline)  # of the finished rounds
        self.first_comparable = 0  # the first score of the history that later ones compare with

    def watch(self, eval_sets: dict[str, EvalSet]) -> None:
        """Score these sets now and after every round. Early stopping follows the last."""
        context = self._context
        losses = [target.loss for target in self._targets]
        if eval_sets and len(losses) > 1 and losses[0].link != Link.LOGISTIC:
            self._loss_units = [target.prepared.excess_loss for target in self._targets]
        self.evaluators = {
            name: Evaluator(context, losses, self._loss_units, eval_set, self.baseline)
            for name, eval_set in eval_sets.items()
        }
        self._start_history()

    def rounds(self, rounds_left: Callable[[], int] | None) -> Iterator[None]:
        """Finish one more round at each step. ``rounds_left`` is how many are sure to be needed."""
        n_outputs = len(self.baseline)
        for trees, known_losses in self._batches(self.number, rounds_left):
            self._buffer.add(trees)
            for i, of_round in enumerate(known_losses):
                self.number += 1
                for name, evaluator in self.evaluators.items():
                    if evaluator.rows is None:
                        evaluator.add_trees(take(trees, i * n_outputs, (i + 1) * n_outputs))
                    scores = evaluator.evaluate(self._buffer, self._raw_scores, of_round.get(name))
                    for key, score in zip(evaluator.history_keys(name), scores, strict=True):
                        self.history[key].append(score)
                yield

    def trees(self) -> Trees:
        """Those of the finished rounds. A back end may have grown more."""
        trees, n_kept = self._buffer.finish(), self.number * len(self.baseline)
        return trees if count(trees) == n_kept else TreeBuffer(take(trees, 0, n_kept)).finish()

    def _batches(
        self, number: int, rounds_left: Callable[[], int] | None
    ) -> Iterator[tuple[Trees, list[dict[str, float]]]]:
        """The trees of a few rounds at a time, with any losses that the back end has found."""
        has_scorer = any(evaluator.has_scorer for evaluator in self.evaluators.values())
        eval_rows = {
            name: self._eval_rows(evaluator.rows, evaluator.weights)
            for name, evaluator in self.evaluators.items()
            if evaluator.rows is not None and evaluator.has_loss
        }
        fused = [target.fused_booster(tuple(eval_rows.values())) for target in self._targets]
        boosters: list[Booster] = [booster for booster in fused if booster is not None]
        del fused
        if len(boosters) < len(self._targets):
            boosters.clear()  # Free any workspaces first.
            boosters += [target.stepwise_booster() for target in self._targets]
        waiting: list[BoostedRounds | None] = [None] * len(boosters)
        while number < self._n_rounds:
            # A scorer reads the raw scores of every round.
            n_allowed = 1 if has_scorer else self._n_rounds - number
            n_needed = min(n_allowed, rounds_left()) if rounds_left else n_allowed
            ready = []
            for j, (target, rounds) in enumerate(zip(self._targets, waiting, strict=True)):
                if rounds is None:
                    trees, losses = target.run(boosters[j], number, n_needed, n_allowed)
                    rounds = BoostedRounds(trees, losses / self._loss_units[j])
                ready.append(rounds)
            (trees, losses), waiting = _common_rounds(ready)
            yield trees, [dict(zip(eval_rows, row, strict=False)) for row in losses.tolist()]
            number += len(losses)

    def _eval_rows(self, rows: Array, weights: Array | None) -> EvalRows:
        communicator = self._context.communicator
        n_rows = communicator.total(len(rows))
        mean_weight = 1 if weights is None else order_free_mean(weights, None, communicator)
        return EvalRows(rows, weights, n_rows, mean_weight * n_rows)

    def _start_history(self) -> None:
        for name, evaluator in self.evaluators.items():
            earlier: dict[str, list[float]] = {}
            if self._warm_start:
                evaluator.add_trees(self._warm_start.model.trees, self.baseline)
                earlier = self._warm_start.history
            scores = evaluator.evaluate(self._buffer, self._raw_scores)
            for key, score in zip(evaluator.history_keys(name), scores, strict=True):
                self.history[key] = [*earlier.get(key, [])[:-1], score]
            # Scores from before a warm start may be those of other rows, or of another scorer.
            is_same = self.history[name] == earlier.get(name)
            self.first_comparable = 0 if is_same else len(self.history[name]) - 1


def boost(
    context: FitContext, fits: Sequence[BoostingFit], rule: Stopping | None
) -> dict[str, list[float]]:
    """Grow the rounds of one fit, or of several folds in step, and return their mean scores.

    The callbacks get those means too, and early stopping follows that of the last set.
    """
    history = {
        key: list(map(_mean, zip(*(fit.history[key] for fit in fits), strict=True)))
        for key in fits[0].history
    }
    rounds_left = None
    if rule is not None:
        watched = list(fits[0].evaluators)[-1]
        tol = rule.tol * (abs(history[watched][0]) if rule.is_relative else 1.0)
        stopping = EarlyStopping(watched, rule.patience, tol, fits[0].first_comparable)
        context = context._replace(callbacks=(*context.callbacks, stopping))
        rounds_left = partial(stopping.rounds_left, history)
    if context.should_stop(fits[0].number, history):
        return history
    for _ in zip(*(fit.rounds(rounds_left) for fit in fits), strict=True):
        for key, scores in history.items():
            scores.append(_mean([fit.history[key][-1] for fit in fits]))
        if context.should_stop(fits[0].number, history):
            break
    return history


def _mean(scores: Sequence[float]) -> float:
    return reduce(add, scores) / len(scores)  # How ``sum`` rounds depends on Python's version.


def _common_rounds(ready: list[BoostedRounds]) -> tuple[BoostedRounds, list[BoostedRounds | None]]:
    """The rounds that all targets have reached, with their mean losses, and the rest of each."""
    if len(ready) == 1:
        return ready[0], [None]
    n = min(len(rounds.losses) for rounds in ready)
    buffer = TreeBuffer()
    for rounds in ready:
        buffer.add(take(rounds.trees, 0, n))
    trees = gather(buffer.finish(), np.arange(n * len(ready)).reshape(-1, n).T.ravel())
    n_sets = min(rounds.losses.shape[1] for rounds in ready)  # A replayed round has no losses.
    losses = np.cumsum([rounds.losses[:n, :n_sets] for rounds in ready], axis=0)[-1] / len(ready)
    left = [
        BoostedRounds(take(own, n, count(own)), own_losses[n:]) if count(own) > n else None
        for own, own_losses in ready
    ]
    return BoostedRounds(trees, losses), left
