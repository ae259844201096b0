"""Calls of the largest kernels with the types that a default fit gives them, for ``first_fit.py``.

Their table has two rows, and is binned by hand, so that they need not wait for binning's kernels.
"""

from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels import layouts
from gputree.kernels.booster import BoosterInputs, LossInputs
from gputree.kernels.cpu.boosting.booster import make_booster
from gputree.kernels.cpu.boosting.rounds import run_rounds
from gputree.kernels.cpu.builder import CpuTreeBuilder
from gputree.kernels.cpu.predict.predictor import CpuPredictor
from gputree.kernels.cpu.subtree.grow import grow_subtrees
from gputree.kernels.finish import _finish, finish
from gputree.kernels.layouts import SplitParams

_BINS = layouts.BinnedData(
    by_row=np.array([[0] * 32, [1] * 32], np.uint8),
    by_column=np.array([[0, 1]], np.uint8),
    n_bins=np.array([2], np.int32),
    categorical=np.array([False]),
    lossless=np.array([True]),
    bin_upper_bounds=np.array([[0.0, 1.0, np.inf, np.inf]]),
    bin_centres=np.array([[0.0, 1.0, 1.0, 1.0]]),
)
_PARAMS = SplitParams(
    layouts.SQUARED_ERROR,
    layouts.WEIGHT_AND_VALUE,
    max_depth=1,
    min_samples_split=2,
    min_samples_leaf=1,
    max_features=1,
    shuffle_features=False,
    random_cuts=False,
    missing_follows_count=False,
)


def _finish_tree() -> layouts.Trees:
    raw_trees = layouts.empty_raw_trees(n_roots=1, size=1, width=3, words=0)
    raw_trees.roots[:], raw_trees.leaves[:], raw_trees.targets[:] = ~0, 1, 0.0
    return finish(raw_trees, _BINS, _PARAMS, layouts.make_scale(1.0))


def _predict() -> None:
    mode = layouts.PredictMode(layouts.SUM_NUMBERS, np.zeros(1), np.empty(0))
    CpuPredictor(_finish_tree(), n_threads=1)(np.zeros((2, 2)), mode)


def _grow_subtree(dtype: type) -> None:
    features = np.zeros((1, 1), np.int32)
    inputs = layouts.TreeInputs(_BINS, _PARAMS, np.ones((1, 2, 2), dtype), None, features, None)
    builder = CpuTreeBuilder(inputs, n_threads=1, abandoned=Event())
    root = np.zeros(1, layouts.NODE)
    root["stop"], root["min_weight"] = 2, 1
    builder.subtrees(root, builder.root_totals, spare=0)


class _ConstantLoss:
    """The kernel calls a loss by its address, so any will do."""

    couples_outputs = False

    @staticmethod
    def derivatives(target: float, score: float, parameter: float) -> tuple[float, float]:
        return 1.0, 1.0


def _run_round() -> None:
    loss: Any = _ConstantLoss
    inputs = BoosterInputs(
        _BINS,
        _PARAMS._replace(criterion=layouts.NEWTON),
        max_leaves=2,
        labels=LossInputs(loss, 0.0, np.zeros(2), None),
        params=layouts.BoostParams._make(1.0 for _ in layouts.BoostParams._fields),
        seed=0,
        raw_scores=np.zeros((2, 1)),
        leaf_offset=np.zeros(1),
        eval_sets=(),
    )
    booster: Any = make_booster(inputs, n_threads=1)
    booster.run(first_round=0, n_needed=1, n_allowed=1)


class Rehearsal(NamedTuple):
    kernel: Any
    run: Callable[[], Any]
    niceness: int = 0  # What is needed last has a lower priority.


REHEARSALS = {
    "rounds": Rehearsal(run_rounds, _run_round),
    "subtrees of int32": Rehearsal(grow_subtrees, partial(_grow_subtree, np.int32)),
    "subtrees of int64": Rehearsal(grow_subtrees, partial(_grow_subtree, np.int64)),
    "finish": Rehearsal(_finish, _finish_tree, niceness=5),
    # Not every fit predicts, so it is ``finish`` that tells whether this one is the first.
    "finish and predict": Rehearsal(_finish, _predict, niceness=5),
}
