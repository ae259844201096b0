"""A batch of trees growing on a GPU."""

from functools import cached_property

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.entries import Batch, Entries
from gputree.kernels.cuda.histogram import build_histograms
from gputree.kernels.cuda.partition import partition_nodes
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.cuda.sampling import plant
from gputree.kernels.cuda.split import split_nodes, uniform_targets
from gputree.kernels.cuda.subtree import grow_subtrees, plan_subtrees
from gputree.kernels.layouts import NEWTON, ROWS, Array, Found, Grown, Planting
from gputree.kernels.spans import entry_places


class CudaGrove:
    """See ``gputree.kernels.backend.Grove``."""

    def __init__(self, gpu: Gpu, planting: Planting) -> None:
        n_trees, rules = len(planting.features), planting.rules
        self._batch = batch = Batch(gpu, planting)
        self.root_starts = np.arange(n_trees) * len(planting.bins.by_row)
        self.root_totals = plant(batch, planting)
        self._plan = plan_subtrees(batch)
        self.small = 0 if rules.criterion == NEWTON else self._plan.capacity
        pool_bytes = min(int(gpu.free_bytes() * tuning.POOL_SHARE), tuning.POOL_BYTES)
        most_nodes = min(int(self.root_totals[:, ROWS].sum()), n_trees << min(rules.max_depth, 30))
        self.n_slots = max(
            1, min(pool_bytes // (8 * batch.slot_size), most_nodes, tuning.POOL_SLOTS)
        )

    @cached_property
    def _pool(self) -> Array:
        return self._batch.gpu.empty((self.n_slots, self._batch.slot_size), np.int64)

    def histogram(self, nodes: np.ndarray, first_rank: int) -> None:
        build_histograms(self._batch, self._pool, nodes, first_rank)

    def read_slots(self, n: int) -> np.ndarray:
        batch = self._batch
        return batch.gpu.read(self._pool[:n]).reshape(n, -1, batch.n_cells, batch.rules.width)

    def load_histograms(self, histograms: np.ndarray) -> None:
        self._pool = self._batch.gpu.upload(histograms.reshape(len(histograms), -1))

    def split(self, nodes: np.ndarray, totals: np.ndarray, first_rank: int) -> Found:
        return split_nodes(self._batch, self._pool, nodes, totals, first_rank)

    def partition(self, nodes: np.ndarray, found: Found) -> Array:
        return partition_nodes(self._batch, nodes, found)

    def subtrees(self, nodes: np.ndarray, totals: np.ndarray, spare: int) -> Grown:
        """``totals`` is not sent: a block that holds the entries sums them sooner."""
        return grow_subtrees(self._batch, self._plan, nodes, spare)

    def entries(self, nodes: np.ndarray) -> tuple[Array, Array]:
        rows, statistics, size = self._batch.entries
        places = self._batch.gpu.upload(entry_places(nodes, int(size)))
        return rows[places], statistics[places]

    def refill(self, rows: Array, statistics: Array) -> None:
        buffers = np.concatenate([rows, rows]), np.concatenate([statistics, statistics])
        self._batch.entries = Entries(*buffers, np.int64(len(rows)))

    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        gpu = self._batch.gpu
        return gpu.read(uniform_targets(self._batch, gpu.upload(nodes)))
