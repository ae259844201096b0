"""A batch of trees growing on the CPU.

Fast path SUBTRACTION: 1.61 x as fast for a large tree of depth 6.
"""

from concurrent.futures import CancelledError
from threading import Event

import numpy as np

from gputree.kernels.builder import TreeBuilder
from gputree.kernels.cpu.levels.histogram import build_histograms, plan_tasks
from gputree.kernels.cpu.levels.partition import partition_nodes
from gputree.kernels.cpu.levels.split import split_nodes, uniform_targets
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.cpu.sampling.draws import init_roots
from gputree.kernels.cpu.search.squares import level_squares
from gputree.kernels.cpu.subtree.grow import grow_subtrees
from gputree.kernels.cpu.subtree.sparse_trees import grow_sparse_trees
from gputree.kernels.cpu.subtree.stack import RUN
from gputree.kernels.cpu.views import PREFETCH_DISTANCE, RowBuffers, binned_view
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    COUNT,
    NEWTON,
    SPLIT,
    RawTrees,
    SplitInfo,
    TreeInputs,
    empty_raw_trees,
    max_subtree_leaves,
)
from gputree.kernels.spans import buffer_positions

_POOL_BYTES = 256 << 20
# The subtree kernel takes about a second on this many rows, and Ctrl-C waits for it to return.
_MAX_ROWS_PER_CALL = 1 << 21
_LONG_LEVEL = 1 << 28  # rows times features; a subtree costs up to 100 times as much as a level
_MIN_LEVEL_ROWS = 8192  # With fewer rows in a node, the calls of a level cost more than they save.


class CpuTreeBuilder(TreeBuilder):
    """See ``TreeBuilder`` for what each method does."""

    speculation = 0.5

    def __init__(self, inputs: TreeInputs, n_threads: int, abandoned: Event) -> None:
        super().__init__(inputs)
        self._abandoned = abandoned
        bins = inputs.bins
        params = inputs.split_params
        self._features = inputs.features
        self._n_threads = n_threads
        self._targets = np.empty(0) if inputs.targets is None else inputs.targets
        self._bins = binned_view(bins)
        self._sparse = bins.sparse
        self._row_buffers, self.root_starts, self.root_totals = init_roots(inputs, n_threads)
        self._slot_shape = (params.max_features, self._bins.histogram_length, params.stats.width)
        self._pool = np.empty((0, *self._slot_shape), np.int64)
        slot_bytes = 8 * params.max_features * self._bins.histogram_length * params.stats.width
        most_nodes = min(self._row_buffers.size, len(self._features) << min(params.max_depth, 30))
        self.n_slots = max(1, min(_POOL_BYTES // slot_bytes, most_nodes, 1 << 14))
        is_narrow = not params.stats.by_class and inputs.row_stats.itemsize == 4
        self._packs = is_narrow and is_on(FastPath.PACKED_SUMS)
        self.subtree_max_rows = self._subtree_max_rows()

    def _subtree_max_rows(self) -> int:
        """Choose the node size at which the subtree kernel takes over from the level kernels.

        The level kernels are faster where they can subtract histograms, or share one tree among
        several threads.
        """
        if self.params.criterion == NEWTON:
            return 0
        n_node_rows = int(self.root_totals[:, COUNT].max())
        if self._sparse is not None:  # The level kernels read dense bins only.
            return n_node_rows
        if not is_on(FastPath.SUBTREES):
            return 0
        subtree_max_rows = _MAX_ROWS_PER_CALL
        if self.params.max_features == self._features.shape[1] and is_on(FastPath.SUBTRACTION):
            subtree_max_rows = min(subtree_max_rows, n_node_rows // 64)
        if len(self._features) < 4 * self._n_threads and self._n_threads > 1:
            subtree_max_rows = min(subtree_max_rows, n_node_rows // (8 * self._n_threads))
        return max(subtree_max_rows, _MIN_LEVEL_ROWS, 4 * self._bins.histogram_length)

    def _threads(self, nodes: np.ndarray, steps_each: int) -> int:
        """The number of threads for the next kernel. Raises if the fit has been abandoned."""
        if self._abandoned.is_set():
            raise CancelledError
        if self._n_threads == 1:
            return 1
        n_node_rows = int((nodes["stop"] - nodes["start"]).sum())
        return threads_for(n_node_rows * steps_each, self._n_threads)

    def histogram(self, nodes: np.ndarray, first_turn: int) -> None:
        self.pool(max(nodes["slot"].tolist(), default=0) + 1)
        n_threads = self._threads(nodes, self.params.max_features)
        shared = self._bins, self.params, self._row_buffers, self._features, self._pool
        long = self._row_buffers.size * self.params.max_features > _LONG_LEVEL
        n_batch_features = min(self.params.max_features, self._features.shape[1] - first_turn)
        tasks = plan_tasks(self._packs, nodes, n_batch_features, n_threads)
        level = nodes, first_turn, tasks, self._packs
        parallel_run(n_threads, build_histograms, *shared, *level, long=long)

    def pool(self, n_slots: int) -> np.ndarray:
        # The pool starts small, so that the allocator reuses its pages from one tree to the next.
        if n_slots > len(self._pool):
            smaller = self._pool
            size = min(max(4 * n_slots, 64), self.n_slots)
            self._pool = np.empty((size, *self._slot_shape), np.int64)
            self._pool[: len(smaller)] = smaller
        return self._pool

    def upload(self, array: np.ndarray) -> np.ndarray:
        return array

    def read(self, array: np.ndarray) -> np.ndarray:
        return array

    def split(
        self, nodes: np.ndarray, totals: np.ndarray, first_turn: int, allowed: np.ndarray
    ) -> SplitInfo:
        n = len(nodes)
        split_info = SplitInfo(
            np.empty(n, SPLIT), np.empty_like(totals), np.empty((n, self.set_words), "u4")
        )
        n_threads = min(n, threads_for(2 * n * self._pool[0].size, self._n_threads))
        shared = self._bins, self.params, self._features, self._pool
        parallel_run(
            n_threads, split_nodes, *shared, nodes, totals, first_turn, allowed, split_info
        )
        return split_info

    def squares(self, nodes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        squares = np.empty((len(nodes), 2), np.int64)
        n_threads = min(len(nodes), self._threads(nodes, 2))
        shared = self.params, self._row_buffers
        parallel_run(n_threads, level_squares, *shared, nodes, totals, squares)
        return squares

    def partition(self, nodes: np.ndarray, split_info: SplitInfo) -> np.ndarray:
        child_sizes = np.zeros((len(nodes), 2), np.int64)
        shared = self._bins, self._row_buffers
        parallel_run(
            self._threads(nodes, 4), partition_nodes, *shared, nodes, split_info, child_sizes
        )
        return child_sizes

    def subtrees(self, nodes: np.ndarray, totals: np.ndarray, spare: int) -> RawTrees:
        table = self._bins._replace(fast_paths=self.fast_paths)
        shared = table, self.params, self._row_buffers, self._features, self._targets
        # A call takes a bounded share of the rows, so that Ctrl-C is handled between calls.
        shares = np.cumsum(totals[:, COUNT]) // (_MAX_ROWS_PER_CALL * self._n_threads)
        cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1), len(nodes)]
        claimed = np.full(2, spare + -spare % RUN)
        size = (
            claimed[0]
            + max_subtree_leaves(nodes, self.params).sum()
            + RUN * len(cuts) * self._n_threads
        )
        raw_trees = empty_raw_trees(len(nodes), int(size), self.params.stats.width, self.set_words)
        for part in map(slice, cuts, cuts[1:]):
            roots = nodes[part], totals[part], claimed
            n_threads = min(len(roots[0]), self._threads(roots[0], 8 * self.params.max_features))
            part_trees = raw_trees._replace(roots=raw_trees.roots[part])
            long = self._row_buffers.size * self.params.max_features > _LONG_LEVEL // 100
            grow = (grow_subtrees,) if self._sparse is None else (grow_sparse_trees, self._sparse)
            parallel_run(n_threads, *grow, *shared, roots, part_trees, long=long)
        return raw_trees

    def node_rows(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions = buffer_positions(nodes, self._row_buffers.size)
        rows, row_stats, _ = self._row_buffers
        return rows[positions], row_stats.take(positions, 0)

    def replace_rows(self, row_indices: np.ndarray, row_stats: np.ndarray) -> None:
        both = np.concatenate(
            [row_indices, row_indices, np.zeros(PREFETCH_DISTANCE, row_indices.dtype)]
        )
        self._row_buffers = RowBuffers(both, np.tile(row_stats, (2, 1)), len(row_indices))

    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        return uniform_targets(self._row_buffers, self._targets, nodes)
