"""The ``Splitter`` for multi-way splits, ID3, C4.5 and the criteria that the kernels lack."""

import heapq

import numpy as np

from gputree.growth.multiway.partitioner import MultiwayPartitioner
from gputree.growth.multiway.search import MultiwaySearch, Splits, each_split
from gputree.growth.params import TreeParams
from gputree.kernels.backend import Backend
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.layouts import MAX_ROWS, TreeInputs

_NO_NODES = np.empty(0, np.int64)


class MultiwaySplitter:
    """Reads the histograms of one tree's nodes, and chooses their splits on the host."""

    def __init__(
        self,
        backend: Backend,
        inputs: TreeInputs,
        builder: TreeBuilder,
        params: TreeParams,
        row_weight: float,
    ) -> None:
        self._search = MultiwaySearch(backend, inputs, builder, params, row_weight)
        self._partitioner = MultiwayPartitioner(builder, inputs.bins)
        self._is_regression = inputs.targets is not None
        self._is_best_first = params.limits.max_leaves > 0
        # The leaf limit allows the next split this many branches.
        self._max_branches = params.limits.max_leaves or MAX_ROWS
        self._splits: Splits | None = None  # those of the latest search, or the selected one
        self._queue: list[tuple[float, int, Splits]] = []  # best first: -gain, turn, split

    def find_splits(self, builder: TreeBuilder) -> None:
        if self._is_regression and len(builder.open_nodes):
            nodes = builder.table.nodes[builder.open_nodes]
            builder.close(~np.isnan(builder.uniform_targets(nodes)))
        self._search_nodes(builder, builder.open_nodes)

    def _search_nodes(self, builder: TreeBuilder, ids: np.ndarray) -> None:
        self._splits = None
        if not len(ids) or self._max_branches < 2:
            return
        table = builder.table
        splits = self._search.search(table.nodes[ids], table.totals[ids], self._max_branches)
        self._splits = splits._replace(nodes=ids[splits.nodes])
        for split in each_split(self._splits) if self._is_best_first else ():
            turn = self._partitioner.turns[int(split.nodes[0])]
            heapq.heappush(self._queue, (-split.weighted_gains[0], turn, split))

    def select_nodes(self, builder: TreeBuilder) -> np.ndarray:
        if not self._is_best_first:
            return _NO_NODES if self._splits is None else self._splits.nodes
        while self._queue and self._max_branches > 1:
            *_, split = heapq.heappop(self._queue)
            if split.n_branches[0] <= self._max_branches:
                self._max_branches -= int(split.n_branches[0]) - 1
                self._splits = split
                return split.nodes
            # The split has too many branches by now. Queue the node's best split that fits.
            self._search_nodes(builder, split.nodes)
        return _NO_NODES

    def apply_splits(self, builder: TreeBuilder, ids: np.ndarray) -> None:
        assert self._splits is not None
        self._partitioner.apply(self._splits)
