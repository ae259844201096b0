"""Trees that have been rewritten, once, to predict for many rows."""

from functools import cached_property
from typing import Any

import numpy as np

from gputree.kernels.chunks import Chunk
from gputree.kernels.cpu.binning.chunks import Reading
from gputree.kernels.cpu.predict.keys import keys_for
from gputree.kernels.cpu.predict.packed import Packed, descend_blocks, pack
from gputree.kernels.cpu.predict.program import write_program
from gputree.kernels.cpu.predict.route import LONG_VISITS
from gputree.kernels.cpu.predict.survey import survey
from gputree.kernels.cpu.predict.sweep import TILE, sweep_bins, sweep_rows
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.layouts import MAX_BINS, NODES_AT, BinnedData, PredictMode, Trees
from gputree.kernels.sparse import bin_sparse, dense_columns

_BLOCK_KEYS = 1 << 16  # A block of this many keys stays in the L2 cache from tree to tree.
_BLOCK_PLACES = 8 << 20  # the most rows times trees of a block
_EXPANDED_BINS = 32 << 20  # of a sparse matrix, at a time
_LONG_SWEEP = 16 * LONG_VISITS


class PreparedTrees:
    def __init__(self, trees: Trees, n_threads: int) -> None:
        self._trees = trees
        self._n_trees = len(trees.starts) - 1
        self._n_threads = n_threads
        nodes = np.empty(len(trees.nodes), np.uint64)
        tests, tops = survey(trees, nodes, n_threads)
        keys = keys_for(tests)
        self.features, self._thresholds = keys.features, keys.thresholds
        self._program = write_program(trees, tops, keys, nodes)
        self._packed = Packed(nodes, 31 - len(keys.features).bit_length(), tops.exits)
        pack(trees, keys, self._packed, n_threads)
        largest = int(np.diff(trees.starts[:, NODES_AT]).max())
        self.can_descend = largest <= 1 << self._packed.child_bits
        counts = keys.thresholds.counts
        self.can_sweep_sparse = len(counts) == len(self.features) and (counts < MAX_BINS - 1).all()

    def descend(
        self, chunk: Chunk, predict_mode: PredictMode, sums: np.ndarray, leaves: np.ndarray
    ) -> None:
        """Add to the sums, or write the leaves."""
        n_rows = chunk.shape[0]
        n_threads = threads_for(n_rows * (8 * self._n_trees + len(self.features)), self._n_threads)
        cached = max(TILE, _BLOCK_KEYS // (len(self.features) + 1))
        # Every block reads each tree from memory again, so a large tree gets a row for each node.
        for_trees = min(len(self._trees.nodes) // self._n_trees, 16 * cached)
        most = max(TILE, min(max(min(cached, 4096), for_trees), _BLOCK_PLACES // self._n_trees))
        n_blocks = -(-n_rows // (most * n_threads)) * n_threads
        steps_per_leaf = 1 + self._trees.fractions.shape[1] // 64
        Reading(chunk, self.features).run(
            n_threads,
            descend_blocks,
            -(-n_rows // n_blocks),
            self._trees,
            self._thresholds,
            self._program,
            self._packed,
            predict_mode,
            sums,
            leaves,
            long=n_rows * self._n_trees * steps_per_leaf > LONG_VISITS,
        )

    def sweep(self, chunk: Chunk, sums: np.ndarray) -> None:
        """Add the numbers in the leaves of small trees to the sums."""
        n_steps = len(sums) * (self._n_trees + 2 * len(self.features))
        Reading(chunk, self.features).run(
            threads_for(n_steps, self._n_threads),
            sweep_rows,
            self._thresholds,
            self._program,
            self._leaf_values,
            sums,
            long=n_steps > _LONG_SWEEP,
        )

    def sweep_sparse(self, matrix: Any, sums: np.ndarray) -> None:
        """As ``sweep``, for a SciPy CSR matrix. Only the values that it stores are binned."""
        matrix = matrix[:, self.features]
        n_features = len(self.features)
        step = _EXPANDED_BINS // n_features
        for first in range(0, len(sums), step):
            part, own = matrix[first : first + step].tocsc(), sums[first : first + step]
            sparse = bin_sparse(part, np.zeros(n_features), self._edges)
            # Column 0 is the leaves', and is not read.
            bins = dense_columns(sparse, np.arange(-1, n_features).clip(0), len(own))
            n_visits = len(own) * self._n_trees
            arguments = sweep_bins, bins, self._program, self._leaf_values, own
            n_threads = threads_for(n_visits, self._n_threads)
            parallel_run(n_threads, *arguments, long=n_visits > _LONG_SWEEP)

    @cached_property
    def _leaf_values(self) -> np.ndarray:
        at = self._trees.starts[:-1, NODES_AT, None] + self._packed.exits
        return np.vstack([self._trees.nodes["number"][at], np.full(at.shape[1], -0.0)])

    @cached_property
    def _edges(self) -> BinnedData:
        """The thresholds, in the form that binning takes."""
        values, starts, counts = self._thresholds
        most = int(counts.max()) + 1
        bounds = values[
            starts[0, :, None] + np.arange(1 << most.bit_length()).clip(0, counts[:, None])
        ]
        empty = np.empty((0, 0), np.uint8 if most <= 255 else np.uint16)
        no_sets = np.zeros(len(counts), np.bool_)
        n_bins = (counts + 1).astype(np.int32)
        return BinnedData(empty, empty, n_bins, no_sets, no_sets, bounds, bounds)
