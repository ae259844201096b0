"""A batch of trees growing on a GPU."""

from functools import cached_property

import numpy as np

from gputree.kernels.builder import TreeBuilder
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.histogram import build_histograms
from gputree.kernels.cuda.partition import partition_nodes
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.cuda.sampling import init_roots
from gputree.kernels.cuda.split import split_nodes, uniform_targets
from gputree.kernels.cuda.subtree import grow_subtrees, plan_subtrees
from gputree.kernels.cuda.views import Batch, RowBuffers
from gputree.kernels.layouts import COUNT, NEWTON, Array, RawTrees, SplitInfo, TreeInputs
from gputree.kernels.spans import buffer_positions


class CudaTreeBuilder(TreeBuilder):
    """See ``TreeBuilder`` for what each method does."""

    def __init__(self, gpu: Gpu, inputs: TreeInputs) -> None:
        super().__init__(inputs)
        self.speculation = tuning.SPECULATION
        n_trees = len(inputs.features)
        params = inputs.split_params
        self._batch = batch = Batch(gpu, inputs)
        self.root_starts = np.arange(n_trees) * len(inputs.bins.by_row)
        self.root_totals = init_roots(batch, inputs)
        self._plan = plan_subtrees(batch)
        self.subtree_max_rows = 0 if params.criterion == NEWTON else self._plan.capacity
        pool_bytes = min(int(gpu.free_bytes() * tuning.POOL_SHARE), tuning.POOL_BYTES)
        most_nodes = min(
            int(self.root_totals[:, COUNT].sum()), n_trees << min(params.max_depth, 30)
        )
        self.n_slots = max(
            1, min(pool_bytes // (8 * batch.slot_size), most_nodes, tuning.POOL_SLOTS)
        )

    @cached_property
    def _pool(self) -> Array:
        shape = self.params.max_features, self._batch.histogram_length, self.params.stats.width
        return self._batch.gpu.empty((self.n_slots, *shape), np.int64)

    def histogram(self, nodes: np.ndarray, first_rank: int) -> None:
        build_histograms(self._batch, self._pool, nodes, first_rank)

    def pool(self, n_slots: int) -> Array:
        return self._pool

    def upload(self, array: np.ndarray) -> Array:
        return self._batch.gpu.upload(array)

    def read(self, array: Array) -> np.ndarray:
        return self._batch.gpu.read(array)

    def split(self, nodes: np.ndarray, totals: np.ndarray, first_rank: int) -> SplitInfo:
        return split_nodes(self._batch, self._pool, nodes, totals, first_rank)

    def partition(self, nodes: np.ndarray, split_info: SplitInfo) -> Array:
        return partition_nodes(self._batch, nodes, split_info)

    def subtrees(self, nodes: np.ndarray, totals: np.ndarray, spare: int) -> RawTrees:
        """``totals`` is not sent: a block that has loaded the rows sums them sooner."""
        return grow_subtrees(self._batch, self._plan, nodes, spare)

    def node_rows(self, nodes: np.ndarray) -> tuple[Array, Array]:
        rows, row_stats, size = self._batch.row_buffers
        places = self._batch.gpu.upload(buffer_positions(nodes, int(size)))
        return rows[places], row_stats[places]

    def replace_rows(self, row_indices: Array, row_stats: Array) -> None:
        buffers = np.concatenate([row_indices, row_indices]), np.concatenate([row_stats, row_stats])
        self._batch.row_buffers = RowBuffers(*buffers, np.int64(len(row_indices)))

    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        gpu = self._batch.gpu
        return gpu.read(uniform_targets(self._batch, gpu.upload(nodes)))
