"""A batch of trees growing on a GPU."""

from functools import cached_property

import numpy as np

from gputree.kernels.batches import UnreadTrees
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.finish import finish, finishing_bytes
from gputree.kernels.cuda.levels.histogram import build_histograms
from gputree.kernels.cuda.levels.loop import DeviceLevels
from gputree.kernels.cuda.levels.partition import partition_nodes
from gputree.kernels.cuda.levels.planning import Card, plan_bounds, subtree_rows
from gputree.kernels.cuda.levels.split import split_nodes, sum_squares, uniform_targets
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.sampling.draws import init_roots
from gputree.kernels.cuda.subtree.grow import (
    grow_on_device,
    grow_subtrees,
    plan_subtrees,
    subtree_kernels,
)
from gputree.kernels.cuda.views import Batch, RowBuffers
from gputree.kernels.fit_path import FitPath, slowest
from gputree.kernels.layouts import (
    Array,
    RawTrees,
    SplitInfo,
    TreeInputs,
    TreeLimits,
    max_subtree_leaves,
)
from gputree.kernels.rules.node_table import EXPANDED, READY, SUBTREE, new_node_table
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
        self._root_totals = init_roots(batch, inputs)
        self._bins = inputs.bins
        self._plan = plan_subtrees(batch, gpu.shared_limit)
        self.subtree_max_rows = subtree_rows(batch, gpu.shared_limit)
        most_nodes = min(int(batch.row_buffers.size), n_trees << min(params.max_depth, 30))
        fitting = int(gpu.free_bytes() * tuning.POOL_SHARE) // (8 * batch.slot_size)
        self.n_slots = max(1, min(fitting, most_nodes, tuning.POOL_SLOTS))
        self._known_targets: np.ndarray | None = None  # of every node, if the device found them

    @cached_property
    def root_totals(self) -> np.ndarray:  # type: ignore[override]
        return self.read(self._root_totals)

    def start_and_grow(self, keys: np.ndarray, scales: np.ndarray, limits: TreeLimits) -> None:
        subtree_max_rows = 0 if limits.max_leaves else self.subtree_max_rows
        if self._batch.n_rows >> min(self.params.max_depth - 1, 32) < subtree_max_rows:
            # These compile while the levels' kernels do.
            subtree_kernels(self._batch, self._plan)
            self._batch.gpu.kernel("finish", "write_nodes")
        if self._batch.n_rows <= subtree_max_rows:
            self.path = FitPath("device_subtrees")
            self.start(keys, scales, limits)
            return
        card = Card.of(self._batch.gpu)
        bounds = plan_bounds(card, self._batch, self.n_trees, limits.max_leaves, subtree_max_rows)
        if isinstance(bounds, str):
            self.path = FitPath("host_levels", bounds)
            self.start(keys, scales, limits)
            return
        self.path = FitPath("device_levels")
        self._reset(limits)
        levels = DeviceLevels(self._batch, self.n_trees, bounds)
        roots = self._new_roots(keys, scales, limits)
        self._load(levels, levels.grow(roots, self._root_totals, limits.min_weight_fraction))

    def _load(self, levels: DeviceLevels, n_nodes: np.ndarray) -> None:
        """Copy the device's nodes to the host's table, the roots first."""
        n_trees = self.n_trees
        offsets = n_trees - 1 + np.cumsum(n_nodes - 1) - (n_nodes - 1)  # from an index in a tree
        trees = np.concatenate([np.arange(n_trees), np.repeat(np.arange(n_trees), n_nodes - 1)])
        indices = np.arange(len(trees)) - offsets[trees]
        indices[:n_trees] = 0
        records = levels.read_nodes(trees, indices)

        self.n_nodes = len(records)
        self.table = table = new_node_table(len(records), self.params.stats.width, self.set_words)
        table.states[:] = records["state"]
        table.nodes[:] = records["node"]
        table.totals[:] = records["totals"]
        table.parents[:] = -1  # No parent's histogram is in the host's pool.
        table.depths[:] = table.nodes["depth"]
        table.splits[:] = records["split"]
        table.splits["left"] += offsets[trees]
        table.splits["right"] += offsets[trees]
        table.sets[:] = records["set"]
        # A tree that filled its part of the device's table goes on under the host's steps.
        self.open(np.flatnonzero(table.states == READY))
        if len(self.open_nodes):
            reason = "a very unbalanced tree filled its part of the node table"
            self.path = FitPath("host_levels", reason)
        else:
            self._known_targets = records["target"]

    def finish_on_device(self, scales: np.ndarray) -> UnreadTrees | None:
        states = self.table.states[: self.n_nodes]
        small = np.flatnonzero(states == SUBTREE)
        if not len(small):  # The host has every node already.
            return None
        batch = self._batch
        splits = np.flatnonzero(states == EXPANDED)
        leaves = np.flatnonzero((states != EXPANDED) & (states != SUBTREE))
        roots = self.table.nodes.take(small)
        room = int(max_subtree_leaves(roots, self.params).sum()) + len(leaves)
        card = Card.of(batch.gpu)
        if (n_bytes := finishing_bytes(batch, room)) > card.workspace_bytes:
            on_host = FitPath("host_layout", card.shortage("the nodes", n_bytes))
            self.path = slowest([self.path, on_host])
            return None
        below, n_splits, n_leaves = grow_on_device(batch, self._plan, roots, room)

        # The nodes of the table go after those of the subtrees.
        references = np.empty(self.n_nodes, np.int32)
        references[small] = below.roots
        references[splits] = n_splits + np.arange(len(splits))
        references[leaves] = ~(n_leaves + np.arange(len(leaves)))
        upper_splits = self.table.splits.take(splits)
        for side in ("left", "right"):
            upper_splits[side] = references[upper_splits[side]]
        targets = below.targets
        if len(leaves) and self.params.stats.regression:
            targets = self._append(targets, n_leaves, self.leaf_targets(leaves))
        raw_trees = RawTrees(
            self.upload(references[: self.n_trees]),
            self._append(below.splits, n_splits, upper_splits[:, None].view(np.int64)),
            self._append(below.sets, n_splits, self.table.sets[splits]),
            self._append(below.leaves, n_leaves, self.table.totals[leaves]),
            targets,
        )
        return finish(batch, raw_trees, self._bins, scales)

    def _append(self, array: Array, n_used: int, rows: np.ndarray) -> Array:
        """The start of a device array, with some more rows written after it."""
        stop = n_used + len(rows)
        if rows.size:
            array[n_used:stop] = self.upload(rows)
        return array[:stop]

    def leaf_targets(self, ids: np.ndarray) -> np.ndarray:
        if self._known_targets is None:
            return super().leaf_targets(ids)
        return self._known_targets[ids]

    @cached_property
    def _pool(self) -> Array:
        shape = self.params.max_features, self._batch.histogram_length, self.params.stats.width
        return self._batch.gpu.empty((self.n_slots, *shape), np.int64)

    def histogram(self, nodes: np.ndarray, first_turn: int) -> None:
        build_histograms(self._batch, self._pool, nodes, first_turn)

    def pool(self, n_slots: int) -> Array:
        return self._pool

    def upload(self, array: np.ndarray) -> Array:
        return self._batch.gpu.upload(array)

    def read(self, array: Array) -> np.ndarray:
        return self._batch.gpu.read(array)

    def split(
        self, nodes: np.ndarray, totals: np.ndarray, first_turn: int, allowed: np.ndarray
    ) -> SplitInfo:
        return split_nodes(self._batch, self._pool, nodes, totals, first_turn, allowed)

    def squares(self, nodes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return sum_squares(self._batch, nodes, totals)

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
