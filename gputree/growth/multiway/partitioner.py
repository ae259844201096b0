"""Writing multi-way splits to the node table, each as a balanced subtree of binary splits.

    branches 0..3          0..3
                          /    \\
                      0..1      2..3      IS_JOINED
                      /  \\      /  \\
                     0    1    2    3

The back end then partitions the rows as it does for any binary split.
"""

import numpy as np

from gputree.growth.multiway.search import Splits
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.layouts import (
    COUNT,
    IS_JOINED,
    NODE,
    SPLIT,
    SQUARED_ERROR,
    BinnedData,
    SplitInfo,
)
from gputree.kernels.rules import arithmetic
from gputree.kernels.spans import concatenate_ranges, offsets_of


class MultiwayPartitioner:
    """Applies the splits of one tree."""

    def __init__(self, builder: TreeBuilder, bins: BinnedData) -> None:
        self._builder = builder
        self._bins = bins
        self.turns = {0: 0}  # Among nodes of equal gain, the earliest turn is split first.

    def apply(self, splits: Splits) -> None:
        """Add the branches of the splits to the table, move their rows, and open them."""
        builder = self._builder
        parents = builder.table.nodes[splits.nodes]
        depths = builder.table.depths[splits.nodes] + 1
        builder.table.nodes[splits.nodes], unknown = self._set_unknown_aside(parents, splits)
        is_last_level = depths.min() >= builder.params.max_depth
        move_rows = builder.params.criterion == SQUARED_ERROR or not is_last_level
        children = self._add_binary_splits(splits, move_rows)

        owners = np.repeat(np.arange(len(parents)), splits.n_branches)
        branches = np.arange(len(owners)) - offsets_of(splits.n_branches)[owners]
        counters = parents["key"][owners].view(np.int64) + branches
        builder.table.nodes["key"][children] = arithmetic.stream(np.uint64(0), counters)
        builder.table.depths[children] = depths[owners]
        builder.table.totals[children] = splits.stats
        if splits.unknown.any():
            self._open_with_fractional_rows(children, owners, splits, unknown)
        else:
            builder.open(children)

    def _add_binary_splits(self, splits: Splits, move_rows: bool) -> np.ndarray:
        """Halve each split's range of branches until each stands alone, and return those nodes."""
        builder = self._builder
        firsts = offsets_of(splits.n_branches)
        rows_before = offsets_of(splits.stats[:, COUNT])
        children = np.empty(firsts[-1], np.int64)
        ids = splits.nodes
        owners = np.arange(len(ids))
        low, high = firsts[:-1], firsts[1:]
        flags = 0
        while len(ids):
            middle = (low + high) // 2
            tests, sets = self._binary_splits(splits, owners, low, middle, high)
            n_left = rows_before[middle] - rows_before[low]
            if move_rows:
                self._partition(builder.table.nodes[ids], tests, sets, n_left)
            tests["missing_left"] |= flags  # ``finish`` copies this field to the node's flags.
            builder.table.splits[ids] = tests
            builder.table.sets[ids] = sets
            builder.table.left[ids] = 0
            builder.table.left[ids, COUNT] = n_left
            halves = builder.add_children(ids)

            ids = np.append(halves[::2], halves[1::2])
            self.turns.update(zip(ids.tolist(), halves.tolist(), strict=True))
            owners = np.tile(owners, 2)
            low, high = np.append(low, middle), np.append(middle, high)
            done = high - low == 1
            children[low[done]] = ids[done]
            ids, owners, low, high = (array[~done] for array in (ids, owners, low, high))
            flags = IS_JOINED
        return children

    def _binary_splits(
        self,
        splits: Splits,
        owners: np.ndarray,
        low: np.ndarray,
        middle: np.ndarray,
        high: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The splits and bitsets between branches ``low..middle - 1`` and ``middle..high - 1``."""
        edges = offsets_of(splits.n_members)
        members = np.append(splits.members, 0)
        features = splits.features[owners]
        default = (offsets_of(splits.n_branches)[:-1] + splits.defaults)[owners]
        missing_left = (low <= default) & (default < middle)
        tests = _tests(features, members[edges[middle] - 1], missing_left)
        is_empty = splits.n_members[middle] == 0
        tests["next_bin"] = np.where(is_empty, self._bins.n_bins[features], members[edges[middle]])
        others = np.where(missing_left, edges[[middle, high]], edges[[low, middle]])
        return tests, self._sets(tests, members, *others)

    def _sets(
        self, tests: np.ndarray, members: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> np.ndarray:
        """Bitsets that send all bins the way of missing values, except ``members[start:stop]``."""
        categorical = self._bins.categorical[tests["feature"]]
        sets = np.zeros((len(tests), self._builder.table.sets.shape[1]), np.uint32)
        sets[categorical & (tests["missing_left"] != 0)] = 0xFFFFFFFF
        stops = np.where(categorical, stops, starts)
        rows = np.repeat(np.arange(len(tests)), stops - starts)
        bins = members[concatenate_ranges(starts, stops)]
        np.bitwise_xor.at(sets, (rows, bins >> 5), (1 << (bins & 31)).astype(np.uint32))
        return sets

    def _partition(
        self, nodes: np.ndarray, tests: np.ndarray, sets: np.ndarray, n_left: np.ndarray
    ) -> None:
        some = nodes["stop"] > nodes["start"]
        left = np.zeros((some.sum(), self._builder.params.stats.width), np.int64)
        left[:, COUNT] = n_left[some]
        sets = np.ascontiguousarray(sets[some, : self._builder.set_words])
        if len(left):
            self._builder.partition(nodes[some], SplitInfo(tests[some], left, sets))

    def _set_unknown_aside(
        self, nodes: np.ndarray, splits: Splits
    ) -> tuple[np.ndarray, np.ndarray]:
        """Divide each node into the rows that have the split's feature, and those that miss it."""
        known = nodes.copy()
        unknown = nodes.copy()
        unknown["start"] = unknown["stop"]
        if len(some := np.flatnonzero(splits.unknown[:, COUNT])):
            missing = self._bins.n_bins[splits.features[some]].astype(np.int64)
            tests = _tests(splits.features[some], missing - 1, False)
            each = np.arange(len(some))
            n_known = (nodes["stop"] - nodes["start"] - splits.unknown[:, COUNT])[some]
            sets = ~self._sets(tests, missing, each, each + 1)
            self._partition(nodes[some], tests, sets, n_known)
            known["stop"][some] = nodes["start"][some] + n_known
            unknown["start"][some] = known["stop"][some]
            known["depth"][some] += 1
            unknown["depth"][some] += 1
        return known, unknown

    def _open_with_fractional_rows(
        self, children: np.ndarray, owners: np.ndarray, splits: Splits, unknown: np.ndarray
    ) -> None:
        """C4.5 sends a row with a missing value down every branch, with a part of its weight.

        The row buffers are rebuilt for this, with the rows of the open children alone.
        """
        builder = self._builder
        table = builder.table
        weights = splits.stats[:, 1:].sum(1)
        fractions = weights / np.add.reduceat(weights, offsets_of(splits.n_branches)[:-1])[owners]
        added = np.rint(splits.unknown[owners] * fractions[:, None]).astype(np.int64)
        added[:, COUNT] = splits.unknown[owners, COUNT]
        table.totals[children[weights > 0]] += added[weights > 0]
        builder.open(children)
        if not len(ids := builder.open_nodes):
            return

        is_open = np.isin(children, ids)
        ranges = np.empty(2 * len(ids), NODE)  # each child's own rows, then its parent's unknown
        ranges[::2] = table.nodes[ids]
        ranges[1::2] = unknown[owners[is_open]]
        sizes = ranges["stop"] - ranges["start"]
        factors = np.ones(len(ranges))
        factors[1::2] = fractions[is_open]
        row_indices, row_stats = builder.node_rows(ranges)
        row_weights = np.rint(row_stats[:, 0] * builder.upload(np.repeat(factors, sizes)))
        row_stats[:, 0] = np.maximum(row_weights.astype(np.int64), 1)
        builder.replace_rows(row_indices, row_stats)
        bounds = offsets_of(sizes)[::2]
        table.nodes["start"][ids] = bounds[:-1]
        table.nodes["stop"][ids] = bounds[1:]
        table.nodes["depth"][ids] = 0


def _tests(features: np.ndarray, low: np.ndarray, missing_left: np.ndarray | bool) -> np.ndarray:
    tests = np.zeros(len(features), SPLIT)
    tests["feature"] = features
    tests["threshold_bin"] = low
    tests["missing_left"] = missing_left
    return tests
