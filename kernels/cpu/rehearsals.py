"""Calls of the largest kernels with the types that a default fit gives them, for ``first_fit.py``.

Their table has two rows, and is binned by hand, so that they need not wait for binning's kernels.
"""

from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, typeof

from gputree.kernels import layouts
from gputree.kernels.booster import BoosterInputs, LossInputs
from gputree.kernels.cpu.boosting.booster import make_booster
from gputree.kernels.cpu.boosting.rounds import run_rounds
from gputree.kernels.cpu.boosting.search import score_features
from gputree.kernels.cpu.boosting.workspace import Team, Workspace
from gputree.kernels.cpu.builder import CpuTreeBuilder
from gputree.kernels.cpu.predict.predictor import CpuPredictor
from gputree.kernels.cpu.runtime.reference import by_reference
from gputree.kernels.cpu.search.histogram_scan import describe_node
from gputree.kernels.cpu.search.interface import ScanScratch, new_scan_scratch
from gputree.kernels.cpu.subtree.grow import grow_subtrees
from gputree.kernels.cpu.subtree.search import search_marked
from gputree.kernels.cpu.subtree.stack import Stack, new_stack
from gputree.kernels.cpu.subtree.sums import SubtreeScratch, new_subtree_scratch
from gputree.kernels.cpu.views import BinnedView, binned_view
from gputree.kernels.finish import finish
from gputree.kernels.layouts import RawTrees, SplitParams
from gputree.kernels.numba.interrupts import call_guarded
from gputree.kernels.numba.jit import routine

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


def _one_leaf() -> RawTrees:
    raw_trees = layouts.empty_raw_trees(n_roots=1, size=1, width=3, words=0)
    raw_trees.roots[:], raw_trees.leaves[:], raw_trees.targets[:] = ~0, 1, 0.0
    return raw_trees


def _finish_tree() -> layouts.Trees:
    return finish(_one_leaf(), _BINS, _PARAMS, layouts.make_scale(1.0))


def predict() -> None:
    mode = layouts.PredictMode(layouts.SUM_NUMBERS, np.zeros(1), np.empty(0))
    CpuPredictor(_finish_tree(), n_threads=1)(np.zeros((2, 2)), mode)


def _compile(function: Any, *examples: Any) -> None:
    call_guarded(function.compile, tuple(map(typeof, examples)))


# Trees and forests


def _grow_subtree(dtype: type) -> None:
    features = np.zeros((1, 1), np.int32)
    inputs = layouts.TreeInputs(_BINS, _PARAMS, np.ones((1, 2, 2), dtype), None, features, None)
    builder = CpuTreeBuilder(inputs, n_threads=1, abandoned=Event())
    root = np.zeros(1, layouts.NODE)
    root["stop"], root["min_weight"] = 2, 1
    builder.subtrees(root, builder.root_totals, spare=0)


@routine
def _call_search_marked(
    table: BinnedView,
    params: SplitParams,
    memory: tuple[SubtreeScratch, ScanScratch, Stack],
    raw_trees: RawTrees,
) -> None:
    scratch, scan_scratch, stack = memory
    node, total = stack.nodes[0], stack.totals[0]
    node_stats = describe_node(params, node, total, scan_scratch.classes)
    workspace = scratch, scan_scratch, stack.constant[0]
    best_split = raw_trees.splits[0], stack.left, raw_trees.sets[0]
    search_marked(table, params, node, node_stats, total, int64(0), workspace, best_split)


def _compile_subtree_search() -> None:
    _finish_tree()  # This comes first, to leave the next three kernels to the helper.
    stack = new_stack(3, 1, np.zeros(2, np.int64))
    memory = new_subtree_scratch(3, 3, 0), new_scan_scratch(3, 3), stack
    _compile(_call_search_marked, binned_view(_BINS), _PARAMS, memory, _one_leaf())


# Boosting


class _ConstantLoss:
    """The kernel calls a loss by its address, so any will do."""

    couples_outputs = False

    @staticmethod
    def derivatives(target: float, score: float, parameter: float) -> tuple[float, float]:
        return 1.0, 1.0


def _booster() -> Any:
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
    return make_booster(inputs, n_threads=1)


def _run_round() -> None:
    _booster().run(first_round=0, n_needed=1, n_allowed=1)


@routine
def _call_score_features(workspace: Workspace, team: Team, at: int) -> None:
    score_features(by_reference(workspace), team, at, at, at, at, float64(0))


def _compile_boosting_search() -> None:
    _compile(_call_score_features, _booster()._workspace, Team(0, 0, 1), 0)
    _finish_tree()


class Rehearsal(NamedTuple):
    kernel: Any
    run_kernel: Callable[[], None]  # the helper's share
    search: Any  # the kernel's routine that is ``cached_apart``
    compile_search: Callable[[], None]  # the fit's share: that routine, and ``finish``


REHEARSALS = {
    "rounds": Rehearsal(run_rounds, _run_round, score_features, _compile_boosting_search),
    **{
        f"subtrees of {dtype.__name__}": Rehearsal(
            grow_subtrees, partial(_grow_subtree, dtype), search_marked, _compile_subtree_search
        )
        for dtype in (np.int32, np.int64)
    },
}
