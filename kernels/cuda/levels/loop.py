"""The level loop on the device: the workspace of ``node_table.cuh``, and its four launches."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.levels.histogram import plan_groups
from gputree.kernels.cuda.levels.planning import REPLAY_BYTES, TreeBounds, table_node
from gputree.kernels.cuda.levels.split import SCAN_WARPS, split_record
from gputree.kernels.cuda.runtime.gpu import Kernel, Launch
from gputree.kernels.cuda.runtime.grids import pieces, resident_blocks, row_blocks
from gputree.kernels.cuda.search.scratch import in_global_memory, plan_scratch
from gputree.kernels.cuda.views import Batch
from gputree.kernels.layouts import Array

_SCAN_BYTES = 16 << 10  # of shared memory for a block; larger scratch goes to global memory
WORK_BITS = 40  # of the size of a work list
TREE_STATE = np.dtype(
    [
        ("n_nodes", np.int32),
        ("first_open", np.int32),  # no earlier node is waiting for a search
        ("n_slots_used", np.int32),  # of the tree's own slots, those that were ever taken
        ("n_free_slots", np.int32),  # of these, those that were given back
        ("n_levels", np.int32),  # that the tree has taken so far
        ("is_growing", np.int32),
    ]
)


class _WorkList(NamedTuple):
    size: Array
    ids: Array
    firsts: Array


class _Levels(NamedTuple):
    nodes: Array
    trees: Array
    counts: Array
    pool: Array
    free_slots: Array
    scores: Array
    candidates: Array
    to_partition: _WorkList
    to_build: _WorkList
    to_search: Array
    speculation: np.float64
    n_trees: np.int32
    tree_capacity: np.int32
    tree_slots: np.int32
    node_size: np.int32
    record_size: np.int32
    max_leaves: np.int32
    subtree_max_rows: np.int32
    partition_tile_rows: np.int32
    node_cost: np.int32


class DeviceLevels:
    """Holds all that the levels of a batch of trees need, so that a level is just four launches.

    ``level`` has those launches in order. The partition comes first, because it also clears the
    slots of the nodes that the previous plan, or the start of the trees, has listed.
    """

    def __init__(self, batch: Batch, n_trees: int, bounds: TreeBounds) -> None:
        self._batch = batch
        self._n_trees = n_trees
        self._node_dtype = table_node(batch)
        self._groups, self._histogram_bytes = plan_groups(batch, 0)
        self.bounds = bounds
        self.argument = self._allocate()
        self.level = self._partition(), self._histogram(), self._score(), self._plan()

    def _allocate(self) -> _Levels:
        gpu = self._batch.gpu
        bounds = self.bounds
        n_slots = self._n_trees * bounds.n_slots
        n_candidates = n_slots * self._batch.split_params.max_features
        node_size = self._node_dtype.itemsize // 8
        record_size = split_record(self._batch).itemsize // 8

        def work_list() -> _WorkList:
            size = gpu.zeros(1, np.uint64)
            return _WorkList(size, gpu.empty(n_slots, np.int32), gpu.empty(n_slots, np.int64))

        return _Levels(
            nodes=gpu.zeros((self._n_trees * bounds.n_nodes, node_size), np.int64),
            trees=gpu.zeros((self._n_trees, TREE_STATE.itemsize // 4), np.int32),
            counts=gpu.zeros(3, np.int32),
            pool=gpu.empty((n_slots, self._batch.slot_size), np.int64),
            free_slots=gpu.empty(n_slots, np.int32),
            scores=gpu.empty(n_candidates, np.float64),
            candidates=gpu.empty((n_candidates, record_size), np.int64),
            to_partition=work_list(),
            to_build=work_list(),
            to_search=gpu.empty(n_slots, np.int32),
            speculation=np.float64(tuning.SPECULATION),
            n_trees=np.int32(self._n_trees),
            tree_capacity=np.int32(bounds.n_nodes),
            tree_slots=np.int32(bounds.n_slots),
            node_size=np.int32(node_size),
            record_size=np.int32(record_size),
            max_leaves=np.int32(bounds.max_leaves),
            subtree_max_rows=np.int32(bounds.subtree_max_rows),
            partition_tile_rows=np.int32(tuning.BLOCK * tuning.ROWS_PER_THREAD),
            node_cost=np.int32(tuning.HISTOGRAM_NODE_COST),
        )

    def _kernel(self, name: str) -> Kernel:
        in_shared = self._histogram_bytes > 0
        macros = {"IN_SHARED_MEMORY": in_shared, "ROWS_PER_THREAD": tuning.ROWS_PER_THREAD}
        return self._batch.kernel("levels/loop", name, **macros)

    def _partition(self) -> Launch:
        batch = self._batch
        n_warps = tuning.BLOCK // 32
        n_tiles = pieces(int(batch.row_buffers.size), int(self.argument.partition_tile_rows))
        wanted = max(n_tiles, pieces(len(self.argument.scores), n_warps))
        arguments = batch.table, batch.device_params, batch.row_buffers, self.argument
        n_blocks = resident_blocks(batch.gpu, n_warps, wanted)
        return self._kernel("partition_level").bind(n_blocks, tuning.BLOCK, *arguments)

    def _histogram(self) -> Launch:
        batch = self._batch
        grid = batch.gpu.multiprocessors * tuning.HISTOGRAM_TILES_PER_SM, tuning.HISTOGRAM_THREADS
        arguments = batch.table, batch.device_params, batch.row_buffers, self.argument
        tiling = self._groups, np.int32(tuning.HISTOGRAM_MIN_TILE)
        kernel = self._kernel("histogram_level")
        return kernel.bind(*grid, *arguments, *tiling, shared=self._histogram_bytes)

    def _score(self) -> Launch:
        batch = self._batch
        layout = plan_scratch(batch, with_histogram=False)
        shared = SCAN_WARPS * int(layout.bytes)
        wanted = pieces(len(self.argument.scores), SCAN_WARPS)
        n_blocks = resident_blocks(batch.gpu, SCAN_WARPS, wanted, shared)
        if shared > _SCAN_BYTES:
            layout = in_global_memory(batch, layout, n_blocks * SCAN_WARPS)
            shared = 0
        arguments = batch.table, batch.device_params, self.argument, layout
        kernel = self._kernel("score_level")
        return kernel.bind(n_blocks, 32 * SCAN_WARPS, *arguments, shared=shared)

    def _plan(self) -> Launch:
        batch = self._batch
        shared = REPLAY_BYTES * self.bounds.n_nodes if self.bounds.max_leaves else 0
        arguments = batch.table, batch.device_params, self.argument
        kernel = batch.kernel("levels/plan", "plan_level")
        return kernel.bind(self._n_trees, tuning.PLAN_THREADS, *arguments, shared=shared)

    def grow(self, roots: np.ndarray, totals: Array, min_weight_fraction: float) -> np.ndarray:
        """Grow trees from ``start_trees`` in ``plan.cu``, and return the number of nodes of each.

        This takes one blocking read, and one more each time that the queued levels were too few.
        """
        batch = self._batch
        gpu = batch.gpu
        arguments = self.argument, gpu.upload(roots), totals, np.float64(min_weight_fraction)
        start = batch.kernel("levels/plan", "start_trees")
        start(row_blocks(self._n_trees), tuning.BLOCK, batch.device_params, *arguments)
        partition, *search = self.level
        n_levels = self.bounds.n_levels
        with gpu.current():
            partition()
            while True:
                for launch in (*search, partition) * n_levels:
                    launch()
                trees = gpu.read(self.argument.trees).reshape(-1).view(TREE_STATE)
                if not trees["is_growing"].any():
                    return trees["n_nodes"].astype(np.int64)
                n_levels *= 2

    def read_nodes(self, trees: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The records of some nodes, each named by its tree and its index there."""
        batch = self._batch
        gpu = batch.gpu
        if batch.table.targets is not None:
            wanted = self._n_trees * (int(indices.max()) + 1)
            n_blocks = resident_blocks(gpu, tuning.BLOCK // 32, wanted)
            grid = self._n_trees, pieces(n_blocks, self._n_trees)
            arguments = batch.table, batch.row_buffers, self.argument
            self._kernel("find_leaf_targets")(grid, tuning.BLOCK, *arguments)
        with gpu.current():
            records = self.argument.nodes[gpu.upload(trees * self.bounds.n_nodes + indices)]
        return gpu.read(records).reshape(-1).view(self._node_dtype)
