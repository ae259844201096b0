"""The level loop on a worker of a sharded fit, whose host adds up the histograms of each level.

Every worker's device makes the same nodes, but its threads number them, and give them slots, in any
order. So the workers list the nodes by their trees and their keys.
"""

from collections.abc import Callable

import numpy as np

from gputree.kernels.booster import BoosterInputs
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.levels.loop import WORK_BITS, DeviceLevels
from gputree.kernels.cuda.levels.planning import table_node
from gputree.kernels.cuda.runtime.gpu import Gpu, Launch
from gputree.kernels.cuda.views import Batch
from gputree.kernels.histogram_sums import HistogramSums
from gputree.kernels.layouts import COUNT, NODE, Array

_SUMS_PER_COPY = 1 << 21  # Gathering them takes memory on the device, beside the pool.
_SQUARES = "squares", "square_fractions"
_WORD_OF = {name: offset // 8 for name, (_, offset, *_) in (NODE.fields or {}).items()}


def all_reduce(gpu: Gpu, combine: Callable[[np.ndarray], np.ndarray], array: Array) -> None:
    array[...] = gpu.upload(combine(gpu.read(array)))


class Exchange:
    """A level takes two blocking reads: one of the nodes, and one of their histograms."""

    def __init__(self, batch: Batch, levels: DeviceLevels, inputs: BoosterInputs) -> None:
        self._gpu = batch.gpu
        self._levels = levels
        self._communicator = inputs.communicator
        self._node_dtype = table_node(batch)
        self._has_squares = batch.split_params.max_exhaustive > 0
        self._n_rows = batch.n_rows
        self._used_sums = self._gpu.upload(_used_sums(batch, inputs.bins.n_bins))
        self._sums = HistogramSums(inputs.communicator, self._used_sums.shape[1])
        place_children = batch.kernel("levels/plan", "place_children")
        self._place_children = place_children.bind(1, tuning.PLAN_THREADS, levels.argument)

    def start_trees(self, start: Launch, root_totals: Array) -> None:
        """Start the roots with the totals of all workers, but with the rows of this one."""
        own = self._gpu.read(root_totals)
        root_totals[...] = self._gpu.upload(self._communicator.sum(own))
        start()
        trees = np.arange(len(own))
        stops = trees * self._n_rows + own[:, COUNT]
        self._write(trees * self._levels.bounds.n_nodes, "stop", stops)

    def grow(self) -> None:
        """Take levels until the trees are complete."""
        partition, histogram, score, plan = self._levels.level
        table = self._levels.argument
        lists = table.to_build.size, table.counts, table.to_build.ids, table.to_search
        while True:
            partition()
            self._place_children()
            histogram()
            words, size, counts, built, searched = self._gpu.read_together(table.nodes, *lists)
            n_growing, n_searched, _ = counts
            if not n_growing:
                return
            if n_searched:
                nodes = words.reshape(-1).view(self._node_dtype)
                self._sum(nodes, built[: int(size[0]) >> WORK_BITS], searched[:n_searched])
            score()
            plan()

    def _sum(self, nodes: np.ndarray, built: np.ndarray, searched: np.ndarray) -> None:
        """Add up the histograms of some nodes, and the squares of those that are new."""
        built = _in_common_order(nodes, built)
        is_new = (nodes["first_turn"][searched] == 0) & self._has_squares
        new = _in_common_order(nodes, searched[is_new])
        squares = np.concatenate([nodes["node"][name][new] for name in _SQUARES])

        # The pool is indexed by slots, since CuPy 14.0 cannot scatter along an axis of 2^31 sums.
        pool = self._levels.argument.pool
        in_pool = self._gpu.upload(nodes["node"]["slot"][built])
        step = max(1, _SUMS_PER_COPY // pool.shape[1])
        parts = [slice(first, first + step) for first in range(0, len(built), step)]
        sums = np.empty((len(built), *self._used_sums.shape), np.int64)
        for part in parts:
            sums[part] = self._gpu.read(pool[in_pool[part]][:, self._used_sums])
        # The scoring kernel subtracts them from their parents'.
        slots = np.column_stack([np.arange(len(built)), np.full(len(built), -1)])
        squares = self._sums.all_reduce(sums, slots, nodes["totals"][built, COUNT], squares)
        for part in parts:
            histograms = pool[in_pool[part]]
            histograms[:, self._used_sums] = self._gpu.upload(sums[part])
            pool[in_pool[part]] = histograms
        for name, values in zip(_SQUARES, np.split(squares, 2), strict=True):
            self._write(new, name, values)

    def _write(self, ids: np.ndarray, field: str, values: np.ndarray) -> None:
        """Set an int64 field of NODE, with which each record of the table begins."""
        if len(ids):
            of_nodes = self._levels.argument.nodes[:, _WORD_OF[field]]
            of_nodes[self._gpu.upload(ids)] = self._gpu.upload(values)


def _in_common_order(nodes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    own = nodes["node"][ids]
    return ids[np.lexsort((own["key"], own["tree"]))]


def _used_sums(batch: Batch, n_bins: np.ndarray) -> np.ndarray:
    """Where the three sums of each bin in use are within a slot: int64 [3, bins].

    If nodes draw their features, any feature may be at any place.
    """
    n_features = batch.split_params.max_features
    if n_features < batch.n_candidates:
        n_bins = np.full(n_features, n_bins.max())
    used = np.flatnonzero(np.arange(batch.histogram_length) <= n_bins[:, None])
    return 3 * used + np.arange(3)[:, None]
