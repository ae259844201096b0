"""Whole rounds of gradient boosting on a GPU, queued several at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gputree.kernels.booster import BoostedRounds, BoosterInputs, EvalRows
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.boosting.exchange import Exchange, all_reduce
from gputree.kernels.cuda.boosting.gradients import DeviceLossInputs, at_scores, loss_header
from gputree.kernels.cuda.boosting.round_log import DeviceRoundLog, LoggedRounds, RoundLog
from gputree.kernels.cuda.finish import BinEdges, upload_edges
from gputree.kernels.cuda.levels.loop import DeviceLevels
from gputree.kernels.cuda.levels.planning import MAGNITUDE_BYTES, Card, TreeBounds, plan_rounds
from gputree.kernels.cuda.runtime.gpu import Gpu, Kernel, Launch
from gputree.kernels.cuda.runtime.grids import pieces, resident_blocks, row_blocks
from gputree.kernels.cuda.views import Batch, Shapes
from gputree.kernels.finish import finish
from gputree.kernels.layouts import IS_LEAF, QUANTIZATION_SCALE, Array, BoostParams, TreeInputs
from gputree.kernels.rules.gradient_scales import GradientOverflowError


class _Boosting(NamedTuple):
    labels: DeviceLossInputs
    params: BoostParams
    edges: BinEdges
    raw_scores: Array
    leaf_offset: Array
    derivatives: Array
    softmax: Array | None
    magnitudes: Array
    root_totals: Array
    scales: Array
    route_nodes: Array
    leaf_values: Array
    row_numbers: Array | None
    seed: np.uint64
    n_all_rows: np.int64
    n_sampled: np.int64


class _EvalSets(NamedTuple):
    starts: Array
    sizes: Array
    rows: Array
    weights: Array
    terms: Array


def make_booster(gpu: Gpu, inputs: BoosterInputs) -> "CudaBooster | None":
    """None if the workspace does not fit, or if the host must plan each level."""
    bins, params = inputs.bins, inputs.split_params
    n_outputs = inputs.raw_scores.shape[1]
    features = np.tile(np.arange(len(bins.n_bins), dtype=np.int32), (n_outputs, 1))
    no_rows = np.empty((n_outputs, 0, 2), np.int32)  # Gradients go straight to the row buffers.
    shapes = Shapes(bins, params, len(bins.n_bins), no_rows.dtype)
    shapes.n_all_rows = inputs.n_all_rows
    n_eval_rows = sum(len(eval_set.rows) for eval_set in inputs.eval_sets)
    bounds = plan_rounds(Card.of(gpu), shapes, n_outputs, inputs.max_leaves, n_eval_rows)
    if isinstance(bounds, str):
        inputs.decline(bounds)
        return None
    try:
        batch = Batch(gpu, TreeInputs(bins, params, no_rows, None, features, None))
        with gpu.current():
            booster = CudaBooster(batch, bounds, inputs)
    except MemoryError:
        inputs.decline("the GPU ran out of memory for their workspace")
        return None
    return booster


class CudaBooster:
    """See ``gputree.kernels.booster.Booster``. Its calls must number their rounds consecutively.

    The host cannot know how many levels a round takes. It queues a few more than the longest round
    of the previous read took; ``round_log.cuh`` says why any number gives the same trees. The
    host of a worker in a sharded fit waits for every level instead, to add up the histograms.
    """

    def __init__(self, batch: Batch, bounds: TreeBounds, inputs: BoosterInputs) -> None:
        self._batch = batch
        self._gpu = batch.gpu
        self._inputs = inputs
        n_rows, n_outputs = inputs.raw_scores.shape
        self._levels = DeviceLevels(batch, n_outputs, bounds)
        self._n_levels = bounds.n_levels
        self._exchange = Exchange(batch, self._levels, inputs) if inputs.workers else None
        self._fit = self._allocate()
        self._eval_sets = self._join(inputs.eval_sets) if inputs.eval_sets else None
        self._total_weights = [rows.total_weight for rows in inputs.eval_sets]
        by_work = tuning.VALUES_PER_READ // (n_rows * batch.n_features * n_outputs)
        self._log = RoundLog(
            self._gpu,
            min(tuning.ROUNDS_PER_READ, by_work),
            n_outputs,
            bounds.n_nodes,
            batch.set_words,
            len(inputs.eval_sets),
        )
        self._before = self._start_of_round(self._log.argument)
        self._after = self._end_of_round(self._log.argument)
        self._restart_log = self._kernel("restart_log").bind(1, 1, self._log.argument)
        self._derive = self._update_scores(self._log.argument, adds_trees=False)
        self._has_started = False

    def _allocate(self) -> _Boosting:
        gpu = self._gpu
        inputs = self._inputs
        n_rows, n_outputs = inputs.raw_scores.shape
        n_nodes = n_outputs * self._levels.bounds.n_nodes
        keeps_softmax = n_outputs > 1 and inputs.eval_sets
        return _Boosting(
            labels=at_scores(inputs.labels, inputs.loss_scores),
            params=BoostParams._make(map(np.float64, inputs.params)),
            edges=upload_edges(gpu, inputs.bins),
            raw_scores=inputs.raw_scores,
            leaf_offset=inputs.leaf_offset,
            derivatives=gpu.empty((n_outputs, n_rows, 2), np.float64),
            softmax=gpu.empty((n_rows, 2), np.float64) if keeps_softmax else None,
            magnitudes=gpu.zeros((n_outputs, 2), np.int32),
            root_totals=gpu.zeros((n_outputs, 3), np.int64),
            scales=gpu.empty(n_outputs, QUANTIZATION_SCALE),
            route_nodes=gpu.empty((n_nodes, 4), np.int32),
            leaf_values=gpu.empty(n_nodes, np.float64),
            row_numbers=inputs.workers.row_numbers if inputs.workers else None,
            seed=np.uint64(inputs.seed),
            n_all_rows=np.int64(inputs.n_all_rows),
            n_sampled=np.int64(inputs.n_sampled),
        )

    def _join(self, eval_sets: tuple[EvalRows, ...]) -> _EvalSets:
        gpu = self._gpu
        starts = np.cumsum([0, *(len(rows) for rows, *_ in eval_sets)], dtype=np.int64)
        joined = _EvalSets(
            gpu.upload(starts),
            gpu.upload(np.array([eval_set.n_all_rows for eval_set in eval_sets], np.int64)),
            gpu.empty(int(starts[-1]), np.int64),
            gpu.empty(int(starts[-1]), np.float64),
            gpu.empty(int(starts[-1]), np.float64),
        )
        for i, (rows, weights, *_) in enumerate(eval_sets):
            part = slice(int(starts[i]), int(starts[i + 1]))
            joined.rows[part] = rows
            joined.weights[part] = 1.0 if weights is None else weights
        return joined

    def run(self, first_round: int, n_needed: int, n_allowed: int) -> BoostedRounds:
        """``n_needed`` is ignored, since a few surplus rounds cost less than more reads would."""
        with self._gpu.current():
            logged = self._grow(first_round, min(n_allowed, self._log.capacity))
        self._n_levels = self._levels_to_queue(logged.most_levels())
        inputs = self._inputs
        trees = finish(logged.raw_trees(), inputs.bins, inputs.split_params, logged.scales())
        values = trees.nodes["number"]
        limit = inputs.params.max_leaf_value
        np.clip(values, -limit, limit, out=values, where=trees.nodes["test"] & IS_LEAF != 0)
        return BoostedRounds(trees, logged.losses(self._total_weights))

    def _levels_to_queue(self, most_taken: int) -> int:
        """A spare level costs four idle launches, and one too few costs a whole round of them."""
        wanted = most_taken + 1 + most_taken // 8
        params = self._inputs.split_params
        if self._inputs.max_leaves or params.max_features < self._batch.n_candidates:
            return wanted
        return min(wanted, params.max_depth)

    def _grow(self, first_round: int, n_rounds: int) -> LoggedRounds:
        if not self._has_started:
            self._log.set_round(first_round)
            self._derive()
            self._has_started = True
        elif self._inputs.hessians is not None:  # The last round's end read those of its start.
            self._fit.magnitudes[...] = 0
            self._derive()
        self._restart_log()
        while True:
            levels = (
                (self._exchange.grow,) if self._exchange else self._levels.level * self._n_levels
            )
            one_round = *self._before, *levels, *self._after
            for launch in one_round * n_rounds:
                launch()
            logged = self._log.read(n_rounds)
            if logged.n_rounds:
                return logged
            if logged.overflowed:
                raise GradientOverflowError(first_round)
            self._n_levels *= 2

    def _kernel(self, name: str) -> Kernel:
        loss = loss_header(self._inputs.labels.loss)
        defines = {"LOSS": loss, "ROWS_PER_THREAD": tuning.ROWS_PER_THREAD}
        return self._batch.kernel("boosting/booster", name, **defines)

    def _looping_blocks(self, n_rows: int) -> int:
        return resident_blocks(self._gpu, tuning.BLOCK // 32, row_blocks(max(1, n_rows)))

    def _all_reduce(
        self, combine: Callable[[np.ndarray], np.ndarray], array: Array
    ) -> list[Launch]:
        """The step that combines an array with those of the other workers, if there are any."""
        return [partial(all_reduce, self._gpu, combine, array)] if self._exchange else []

    def _start_of_round(self, log: DeviceRoundLog) -> list[Launch]:
        batch = self._batch
        n_rows, n_outputs = self._inputs.raw_scores.shape
        n_blocks = n_outputs * pieces(n_rows, tuning.BLOCK * tuning.ROWS_PER_THREAD)
        fit, levels = self._fit, self._levels.argument
        fill = self._kernel("fill_gradients").bind(
            n_blocks, tuning.BLOCK, fit, batch.row_buffers, log
        )
        start = self._kernel("start_round").bind(
            1, tuning.BLOCK, fit, batch.device_params, levels, log
        )
        if self._exchange:
            start = partial(self._exchange.start_trees, start, fit.root_totals)
        return [*self._all_reduce(self._inputs.communicator.max, fit.magnitudes), fill, start]

    def _update_scores(self, log: DeviceRoundLog, adds_trees: bool) -> Launch:
        n_rows, n_outputs = self._inputs.raw_scores.shape
        arguments = self._fit, self._batch.table, self._levels.argument, log, np.bool_(adds_trees)
        return self._kernel("update_scores").bind(
            self._looping_blocks(n_rows),
            tuning.BLOCK,
            *arguments,
            shared=MAGNITUDE_BYTES * n_outputs,
        )

    def _end_of_round(self, log: DeviceRoundLog) -> list[Launch]:
        levels = self._levels.argument
        arguments = self._fit, self._batch.table, levels, log
        launches = [
            self._kernel("log_trees").bind(int(levels.n_trees), tuning.BLOCK, *arguments),
            self._update_scores(log, adds_trees=True),
        ]
        if (sets := self._eval_sets) is not None:
            grid = self._looping_blocks(len(sets.rows)), int(log.n_sets)
            find = self._kernel("find_losses")
            add = self._kernel("sum_losses")
            communicator = self._inputs.communicator
            launches += [
                find.bind(grid, tuning.BLOCK, self._fit, sets, levels.counts, log),
                *self._all_reduce(communicator.max, self._log.first_losses("max_abs")),
                add.bind(grid, tuning.BLOCK, sets, levels.counts, log),
                *self._all_reduce(communicator.sum, self._log.first_losses("sum")),
            ]
        return [*launches, self._kernel("end_round").bind(1, 1, levels.counts, log)]
