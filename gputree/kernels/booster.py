"""``Booster``: whole rounds of gradient boosting inside a back end, and the loss that it takes."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.fit_path import FitPath, NotePath, ignore_path
from gputree.kernels.layouts import Array, BinnedData, BoostParams, SplitParams, Trees


class Formulas(Protocol):
    """The unweighted arithmetic of a loss, as two functions of (target, raw score, parameter).

    The CPU compiles them. CUDA compiles the header in ``kernels/cuda/losses`` that has the name of
    their module. They may use only ``+ - * /`` and the ``exp`` and ``log`` of ``arithmetic.py``.
    """

    derivatives: ClassVar[Callable[..., Any]]  # returns the hessian and the negative gradient
    row_loss: ClassVar[Callable[..., Any]]
    # If so, they take many rows, with scores [rows, outputs], and write to their further arguments:
    # two of [outputs, at least rows], or one of [rows]. ``row_loss`` may overwrite the scores.
    couples_outputs: ClassVar[bool]


class LossInputs(NamedTuple):
    """A loss and the labels of some rows, as the kernels take them."""

    loss: type[Formulas]
    parameter: float  # such as the quantile, Huber's delta or Tweedie's power
    targets: Array  # float64 [rows]; a class is its index
    weights: Array | None  # float64 [rows]


class EvalRows(NamedTuple):
    """Rows of the training table whose mean loss is wanted after each round."""

    rows: Array  # int64 [n], ascending
    weights: Array | None  # float64 [n], at most 1. A held-out row has its weight here alone.
    n_all_rows: int  # This and the next are those of all workers.
    total_weight: float  # what ``order_free_mean`` divides by


class Workers(NamedTuple):
    """How one worker's rows belong to a sharded fit."""

    communicator: Communicator
    n_rows: int  # of all workers
    row_numbers: Array | None  # uint32 [rows]: their places among those; None without subsampling


class BoosterInputs(NamedTuple):
    bins: BinnedData
    split_params: SplitParams
    max_leaves: int  # 0 for no limit
    labels: LossInputs  # Rows of weight 0 are not trained on, but their raw scores are updated.
    params: BoostParams
    seed: int
    raw_scores: Array  # float64 [rows, outputs], which every round updates in place
    leaf_offset: Array  # float64 [1]: added to every leaf. It may change between calls.
    eval_sets: tuple[EvalRows, ...]
    note_path: NotePath = ignore_path
    # float64 [rows, 1], for a loss that reads these in place of the raw scores. They and the
    # targets may change between calls, so each call must be allowed only one round.
    hessians: Array | None = None
    # In a sharded fit, all workers must have the same kind of back end, and must make the same
    # calls, each of which is allowed only one round.
    workers: Workers | None = None

    @property
    def communicator(self) -> Communicator:
        return self.workers.communicator if self.workers else LOCAL

    @property
    def n_all_rows(self) -> int:
        return self.workers.n_rows if self.workers else len(self.raw_scores)

    @property
    def n_sampled(self) -> int:
        """The rows of all workers in each round's subsample."""
        return max(1, int(self.params.subsample * self.n_all_rows))

    @property
    def loss_scores(self) -> Array:
        return self.raw_scores if self.hessians is None else self.hessians

    def decline(self, reason: str) -> None:
        """Note why a back end makes no ``Booster`` for these inputs."""
        self.note_path(FitPath("stepwise_rounds", reason))


class BoostedRounds(NamedTuple):
    trees: Trees  # a tree for each output, round after round
    losses: np.ndarray  # float64 [rounds, evaluation sets]


class Booster(Protocol):
    """Takes the steps of ``ensemble.boosting_round.StepwiseBooster`` without returning to Python.

    It keeps one workspace for the whole fit. Its trees, raw scores and losses have the same bits as
    those of the stepwise rounds.
    """

    def run(self, first_round: int, n_needed: int, n_allowed: int) -> BoostedRounds:
        """Grow at least one round and at most ``n_allowed``, numbered from ``first_round``.

        Early stopping may discard the rounds after the first ``n_needed``, and then ends the fit.
        A call must be short enough for Ctrl-C, deadlines and progress bars. If gradients overflow,
        it returns the rounds before that, or raises ``GradientOverflowError`` if there are none.
        """
