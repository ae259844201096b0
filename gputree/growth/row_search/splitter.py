"""The ``Splitter`` that searches the rows of a node, in place of its histograms."""

import math

import numpy as np

from gputree.growth.params import TreeParams
from gputree.growth.row_search.search import Columns, NodeRows, search_nodes
from gputree.growth.row_search.sides import Targets
from gputree.growth.splitter import BinarySplitter
from gputree.kernels.backend import Backend
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.layouts import COUNT, SPLIT, SplitInfo, TreeInputs
from gputree.kernels.rules import node_table
from gputree.kernels.spans import offsets_of

_ROWS_PER_CALL = 1 << 17  # This bounds the copies of rows, and the work that Ctrl-C abandons.


class RowSplitter(BinarySplitter):
    """Finds binary splits on the host. The builder's own statistics give only the rows' weights.

    Its gains are in the units of the scaled targets. Start the builder with ``limits``.
    """

    def __init__(self, backend: Backend, inputs: TreeInputs, params: TreeParams) -> None:
        assert params.row_search is not None
        criterion = params.leaf_kind.criterion
        n_classes, values, scales = params.row_search
        values = values / scales if scales else values
        bins = inputs.bins
        by_column = backend.read(bins.by_column)
        self._table = Columns(by_column, bins.n_bins, bins.categorical, bins.bin_centres)
        self._features = inputs.features
        exponent = 0 if n_classes else math.frexp(np.abs(values).max())[1]
        self._targets = Targets(
            criterion.number, criterion.centres_targets, n_classes, np.ldexp(values, -exponent)
        )
        with np.errstate(over="ignore"):
            min_decrease = np.ldexp(params.limits.min_decrease, -criterion.gain_power * exponent)
        self.limits = params.limits._replace(min_decrease=float(min_decrease))

    def find_splits(self, builder: TreeBuilder) -> None:
        if not len(ids := builder.open_nodes):
            return
        calls = np.cumsum(builder.table.totals[ids, COUNT]) // _ROWS_PER_CALL
        for part in np.split(ids, np.flatnonzero(np.diff(calls)) + 1):
            node_table.record_splits(builder.table, part, self._search(builder, part))

    def _search(self, builder: TreeBuilder, ids: np.ndarray) -> SplitInfo:
        nodes = builder.table.nodes[ids]
        indices, row_stats = map(builder.read, builder.node_rows(nodes))
        bounds = offsets_of(nodes["stop"] - nodes["start"])
        rows = NodeRows(bounds, indices, row_stats[:, 0].astype(np.int64))
        found = SplitInfo(
            np.zeros(len(ids), SPLIT),
            np.zeros((len(ids), builder.params.stats.width), np.int64),
            np.zeros((len(ids), builder.set_words), np.uint32),
        )
        search_nodes(self._table, self._targets, builder.params, self._features, nodes, rows, found)
        return found
