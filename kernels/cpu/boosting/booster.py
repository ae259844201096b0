"""The CPU's ``Booster``: it sizes the workspace, and runs the kernel a few rounds at a time."""

import math
import time
from contextlib import nullcontext
from typing import Any

import numpy as np

from gputree.kernels.booster import BoostedRounds, BoosterInputs
from gputree.kernels.cpu.boosting.barrier import Abandoned, abandon
from gputree.kernels.cpu.boosting.exchange import Exchange
from gputree.kernels.cpu.boosting.layout import FeatureLayout, plan_layout
from gputree.kernels.cpu.boosting.pace import Pace
from gputree.kernels.cpu.boosting.rounds import run_rounds
from gputree.kernels.cpu.boosting.workspace import Workspace, new_workspace
from gputree.kernels.cpu.runtime.thread_pool import parallel_run
from gputree.kernels.cpu.search.newton_cuts import MAX_ROWS
from gputree.kernels.fast_paths import FastPath, mask_without
from gputree.kernels.finish import finish
from gputree.kernels.layouts import IS_LEAF
from gputree.kernels.rules.fixed_point import shift_for
from gputree.kernels.rules.gradient_scales import GradientOverflowError

_MAX_LEAVES = 1 << 15  # so that 16 bits number a tree's nodes
_MAX_BEST_FIRST_LEAVES = 1 << 12  # The next leaf is found by a linear search.
_POOL_BYTES = 512 << 20
_SLOTS_PER_LEAF = 3  # on a worker, whose guesses in best-first growth may be wrong
_LOG_NODES = 1 << 16
_LONG_ROUND = 1 << 28  # rows times features times outputs
_WORK_PER_THREAD = 30_000  # additions to the root's histogram; less does not repay the barriers


def make_booster(inputs: BoosterInputs, n_threads: int) -> "CpuBooster | None":
    params = inputs.split_params
    n_rows = inputs.n_all_rows
    by_size = min(max(1, n_rows // params.min_samples_leaf), 1 << min(params.max_depth, 32))
    max_leaves = min(inputs.max_leaves or by_size, by_size)
    most = _MAX_BEST_FIRST_LEAVES if inputs.max_leaves else _MAX_LEAVES
    if max_leaves > most:
        inputs.decline(f"a tree may have more than {most:,} leaves")
        return None
    layout = plan_layout(inputs.bins, params, n_threads, inputs.communicator)
    n_slots = max_leaves if inputs.max_leaves else min(max_leaves, params.max_depth + 1)
    affordable = _POOL_BYTES // (24 * (int(layout.offsets[-1]) + 1))  # slots
    if n_slots > affordable:
        inputs.decline(f"a tree's histograms take more than {_POOL_BYTES >> 20} MiB")
        return None
    if inputs.workers:  # One team expands several nodes at a time.
        n_slots = min(max_leaves * (_SLOTS_PER_LEAF if inputs.max_leaves else 1), affordable)
        return CpuBooster(inputs, layout, max_leaves, n_slots, n_threads, max_teams=1)
    return CpuBooster(inputs, layout, max_leaves, n_slots, n_threads, affordable // n_slots)


class CpuBooster:
    """See ``gputree.kernels.booster.Booster``."""

    def __init__(
        self,
        inputs: BoosterInputs,
        layout: FeatureLayout,
        max_leaves: int,
        n_slots: int,
        n_threads: int,
        max_teams: int,
    ) -> None:
        self._inputs = inputs
        n_rows, n_outputs = inputs.raw_scores.shape
        work = n_rows * (len(layout.dense_offsets) + 4) + 3 * len(layout.sparse_positions)
        work += 20 * int(layout.run_costs[-1])
        # Whole trees need no barriers, but leave threads idle unless there are enough of them.
        busy_share = n_outputs / (n_threads * math.ceil(n_outputs / n_threads))
        self._one_team = busy_share < 0.75 or max_teams < n_threads or n_threads == 1
        work *= 1 if self._one_team else n_outputs
        n_threads = max(1, min(n_threads, work // _WORK_PER_THREAD))
        max_rounds = min(max(1, _LOG_NODES // (2 * max_leaves * n_outputs)), 256)
        self._pace = Pace(max_rounds, n_threads, has_barriers=self._one_team)
        self._is_long = n_rows * len(layout.default_bins) * n_outputs > _LONG_ROUND
        n_teams = 1 if self._one_team else n_threads
        workspace = new_workspace(
            inputs, layout, max_leaves, n_slots, n_threads, n_teams, max_rounds
        )
        if inputs.n_all_rows >= MAX_ROWS:  # Only the general search is exact for such sums.
            fast_paths = mask_without(FastPath.VECTOR_CUTS, FastPath.RANDOM_SUMS)
            workspace = workspace._replace(table=workspace.table._replace(fast_paths=fast_paths))
        self._workspace = workspace
        self._exchange = Exchange(workspace, inputs.communicator) if inputs.workers else None

    def run(self, first_round: int, n_needed: int, n_allowed: int) -> BoostedRounds:
        self._workspace.counters[:] = 0
        self._workspace.multipliers[:] = self._workspace.multipliers[0]
        n_threads = self._pace.n_threads
        n_rounds = min(n_needed, self._pace.n_rounds)
        exchange = self._exchange
        start = time.perf_counter()
        with exchange.serving() if exchange else nullcontext(self._workspace) as workspace:
            arguments = workspace, first_round, n_rounds, n_threads, self._one_team
            results = parallel_run(n_threads, _timed_rounds, *arguments, long=self._is_long)
        # The thread that waits for other workers is idle, but not for want of a core.
        waited = exchange.seconds if exchange else 0.0
        seconds = time.perf_counter() - start
        self._pace.note(n_rounds, seconds, [cpu + waited for _, cpu in results])
        if not (n_grown := results[0][0]):
            raise GradientOverflowError(first_round)

        n_trees = n_grown * self._inputs.raw_scores.shape[1]
        log = workspace.log._replace(roots=workspace.log.roots[:n_trees])
        trees = finish(log, self._inputs.bins, self._inputs.split_params, workspace.log_scales)
        values = trees.nodes["number"]
        limit = self._inputs.params.max_leaf_value
        np.clip(values, -limit, limit, out=values, where=trees.nodes["test"] & IS_LEAF != 0)
        return BoostedRounds(trees, self._losses(n_grown, n_threads))

    def _losses(self, n_rounds: int, n_threads: int) -> np.ndarray:
        """The last steps of ``order_free_mean``, from the threads' integer sums."""
        eval_sets = self._inputs.eval_sets
        if not eval_sets:
            return np.empty((n_rounds, 0))
        workspace = self._workspace
        losses = workspace.loss_max_abs[:n_rounds, 0].view(np.float64).copy()
        sums = self._inputs.communicator.sum(workspace.loss_sums[:n_rounds, :n_threads].sum(axis=1))
        for index, which in zip(*np.nonzero(np.isfinite(losses)), strict=True):
            shift = shift_for.py_func(losses[index, which], eval_sets[which].n_all_rows)
            mean = int(sums[index, which]) / eval_sets[which].total_weight
            losses[index, which] = math.ldexp(mean, -shift)
        return losses


def _timed_rounds(task_counter: np.ndarray, workspace: Workspace, *rest: Any) -> tuple[int, float]:
    start = time.thread_time()
    try:
        return run_rounds(task_counter, workspace, *rest), time.thread_time() - start
    except Abandoned:
        return 0, 0.0  # The thread that failed raises its error.
    except BaseException:  # such as Ctrl-C while this thread compiles a unit
        abandon(workspace.counters)
        raise
