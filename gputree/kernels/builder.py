"""``TreeBuilder``: the state of a batch of growing trees, and the steps of one level."""

from abc import ABC, abstractmethod

import numpy as np

from gputree.kernels.batches import UnreadTrees
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.fit_path import FitPath
from gputree.kernels.layouts import (
    COUNT,
    NEWTON,
    NODE,
    WEIGHT,
    Array,
    RawTrees,
    SplitInfo,
    TreeInputs,
    TreeLimits,
    empty_raw_trees,
    set_words,
)
from gputree.kernels.rules import best_first, node_table
from gputree.kernels.rules.node_table import EXPANDED, FINISHED, READY, SUBTREE
from gputree.kernels.rules.splits import NEARLY

_NO_NODES = np.empty(0, np.int64)
_ALL_ALLOWED = np.empty((0, 0), np.bool_)


class TreeBuilder(ABC):
    """Owns the node table, the row buffers and the pool of histograms of a batch of trees.

    There are two row buffers. Each holds row indices and their statistics, and a node owns a range
    of one of them, in any order. ``growth.splitter.grow_levels`` calls the steps in the first half
    of this class, which name nodes by their index in the node table. Each back end supplies the
    kernels in the second half.
    """

    root_starts: np.ndarray  # int64 [trees]: where the rows of each root start in buffer 0
    root_totals: np.ndarray  # int64 [trees, width]: the sums over those rows
    n_slots: int  # how many nodes' histograms the pool holds; at least 1
    subtree_max_rows: int  # Nodes of up to this many rows are left to the subtree kernels.
    path: FitPath  # The caller sets the planned one, and a back end that leaves it says why.
    fast_paths = 0  # The caller may set the mask of those that the CPU's subtree kernel takes.

    # Best-first growth expands, in one level, all the nodes that may belong to the tree and have
    # at least this share of the best gain among them. It trades wasted work for fewer levels.
    speculation: float

    def __init__(self, inputs: TreeInputs) -> None:
        self.params = inputs.split_params
        self.n_trees, self.n_candidates = inputs.features.shape
        self.set_words = set_words(inputs.bins)

    # The steps of the level loop

    def start(
        self,
        keys: np.ndarray,
        scales: np.ndarray,
        limits: TreeLimits,
        communicator: Communicator = LOCAL,
        min_set_words: int = 0,
    ) -> None:
        """Enter the roots. ``keys`` (uint64) and ``scales`` have an element for each tree."""
        self._reset(limits, communicator, min_set_words)
        self._enter_roots(keys, scales, limits)
        self.open(np.arange(self.n_trees))

    def start_and_grow(self, keys: np.ndarray, scales: np.ndarray, limits: TreeLimits) -> None:
        """``start``, then as many levels of binary splits as a device can take by itself.

        The steps below go on from wherever it stops.
        """
        self.start(keys, scales, limits)

    def _reset(
        self, limits: TreeLimits, communicator: Communicator = LOCAL, min_set_words: int = 0
    ) -> None:
        self._max_leaves = limits.max_leaves
        self._communicator = communicator
        if communicator.is_distributed:
            # Every worker must take the same steps, whatever its device and its memory.
            self.n_slots = int(communicator.min(np.array(self.n_slots)))
            self.speculation = float(communicator.max(np.array(self.speculation)))
        if limits.max_leaves or communicator.is_distributed:
            self.subtree_max_rows = 0
        words = max(self.set_words, min_set_words)
        self.table = node_table.new_node_table(128 * self.n_trees, self.params.stats.width, words)
        self.n_nodes = self.n_trees
        self._slot_owners = np.full(self.n_slots, -1)
        self._in_tree = np.empty(0, np.bool_)  # the nodes that the latest best-first replay split
        self._unsplit = _NO_NODES  # nodes that hold a slot and have found no split so far
        self._first_turn = 0  # of the feature batch that they are searching

    def _new_roots(self, keys: np.ndarray, scales: np.ndarray, limits: TreeLimits) -> np.ndarray:
        """The roots, as far as they do not depend on their sums.

        Except under NEWTON, ``min_gain`` is still to be multiplied by the root's weight.
        """
        roots = np.zeros(self.n_trees, NODE)
        roots["start"] = self.root_starts
        roots["key"] = keys
        roots["tree"] = np.arange(self.n_trees)
        for name in ("l2", "l1", "min_weight", "min_gain"):
            roots[name] = scales[name]
        roots["lower"] = -scales["max_step"]
        roots["upper"] = scales["max_step"]
        if limits.min_decrease:
            with np.errstate(over="ignore"):
                roots["min_gain"] = limits.min_decrease
                for _ in range(limits.gain_power):  # A power of the unit itself could overflow.
                    roots["min_gain"] /= scales["value_unit"]
        return roots

    def _enter_roots(self, keys: np.ndarray, scales: np.ndarray, limits: TreeLimits) -> None:
        n = self.n_trees
        totals = self._communicator.sum(self.root_totals)
        weights = totals[:, 1:].sum(1) if self.params.stats.by_class else totals[:, WEIGHT]
        roots = self.table.nodes[:n]
        roots[:] = self._new_roots(keys, scales, limits)
        roots["stop"] = self.root_starts + self.root_totals[:, COUNT]
        by_fraction = np.ceil(weights * limits.min_weight_fraction).astype(np.int64)
        roots["min_weight"] = np.maximum(by_fraction, roots["min_weight"])
        if limits.min_decrease:
            with np.errstate(over="ignore"):
                roots["min_gain"] = roots["min_gain"] * weights * NEARLY
        self.table.totals[:n] = totals
        self.table.splits["feature"][:n] = -1
        self.table.parents[:n] = -1
        self.table.depths[:n] = 0

    def open(self, ids: np.ndarray) -> None:
        """Set ``open_nodes`` to those of some new nodes that need a search."""
        self.open_nodes = node_table.mark_splittable(
            self.table, self.params, self.subtree_max_rows, ids
        )
        self._n_searched = 0

    def close(self, is_leaf: np.ndarray) -> None:
        """Make leaves of the open nodes in a mask, before they are searched."""
        self.table.states[self.open_nodes[is_leaf]] = FINISHED
        self.open_nodes = self.open_nodes[~is_leaf]

    def build_histograms(self) -> bool:
        """Build the histograms that the search needs next. Returns False if it needs no more.

        One call serves the whole level, unless the pool is too small for all the open nodes, or a
        node finds no split in its feature batch and goes on to the next batch.
        """
        batch_size = self.params.max_features
        if len(self._unsplit) and self._first_turn + batch_size < self.n_candidates:
            self._first_turn += batch_size
            built = self.table.nodes[self._unsplit]
            self._to_scan = built, self.table.totals[self._unsplit]
        elif len(waiting := self.open_nodes[self._n_searched :]):
            subtracts = batch_size == self.n_candidates
            built, nodes, totals = node_table.assign_slots(
                self.table, self._slot_owners, waiting, subtracts
            )
            self._first_turn = 0
            self._to_scan = nodes, totals
            self._unsplit = waiting[: len(nodes)]
            self._n_searched += len(nodes)
        else:
            self._unsplit = _NO_NODES
            return False
        if self._communicator.is_distributed:
            self._all_reduce_histograms(built)
        else:
            self.histogram(built, self._first_turn)
        return True

    def _all_reduce_histograms(self, nodes: np.ndarray) -> None:
        """Sum the workers' histograms of ``nodes``, and only then subtract them from parents."""
        local = nodes[nodes["stop"] > nodes["start"]]
        local["sibling_slot"] = -1
        pool = self.pool(int(nodes["slot"].max()) + 1)
        pool[nodes["slot"]] = 0
        if len(local):
            self.histogram(local, self._first_turn)
        sums = self.upload(self._communicator.sum(self.read(pool[nodes["slot"]])))
        pool[nodes["slot"]] = sums
        if len(smaller := np.flatnonzero(nodes["sibling_slot"] >= 0)):
            pool[nodes["sibling_slot"][smaller]] -= sums[smaller]

    def find_splits(self) -> None:
        """Scan the histograms just built, and write the best split of each node to the table."""
        nodes, totals = self._to_scan
        constraints = self.params.constraints
        allowed = _ALL_ALLOWED
        if constraints.limits_features:
            ids = self._unsplit
            allowed = node_table.allowed_features(self.table, constraints, ids, self.n_candidates)
        if self.params.max_exhaustive:
            squares = self._communicator.sum(self.squares(nodes, totals))
            nodes["squares"], nodes["square_fractions"] = squares.T
        split_info = self.split(nodes, totals, self._first_turn, allowed)
        if self.params.stats.regression:
            split_info.splits["feature"][~np.isnan(self.shared_targets(nodes))] = -1
        self._unsplit = node_table.record_splits(self.table, self._unsplit, split_info)

    def select_nodes(self) -> np.ndarray:
        """The nodes to split next: all that have a split, or the best under ``max_leaves``."""
        if not self._max_leaves:
            return self.open_nodes[self.table.states[self.open_nodes] == READY]
        selected, self._in_tree = best_first.replay(
            self.table, self.n_nodes, self.n_trees, self._max_leaves, self.speculation
        )
        return selected

    def apply_splits(self, ids: np.ndarray) -> None:
        """Add the children of some nodes, partition their rows, and open the children."""
        children = self.add_children(ids)
        nodes, split_info = node_table.splits_to_partition(self.table, self.params, ids)
        if self._communicator.is_distributed:
            self._partition_local_rows(nodes, split_info)
        elif len(nodes):
            self.partition(nodes, split_info)
        self.open(children)

    def add_children(self, ids: np.ndarray) -> np.ndarray:
        """Give nodes the children that their splits describe: left, right, left, right..."""
        first = self.n_nodes
        self.n_nodes += 2 * len(ids)
        if self.n_nodes > len(self.table.states):
            self.table = node_table.enlarged(self.table, 2 * self.n_nodes)
        node_table.add_children(self.table, self.params, ids, first)
        return np.arange(first, self.n_nodes)

    def _partition_local_rows(self, nodes: np.ndarray, info: SplitInfo) -> None:
        """The table has the counts of all workers, so only the partition tells this one's."""
        middles = nodes["start"].copy()
        if len(local := np.flatnonzero(nodes["stop"] > nodes["start"])):
            info.left[:, COUNT] = -1
            sizes = self.partition(nodes[local], SplitInfo._make(part[local] for part in info))
            middles[local] += self.read(sizes)[:, 0]
        self.table.nodes["stop"][info.splits["left"]] = middles
        self.table.nodes["start"][info.splits["right"]] = middles

    def shared_targets(self, nodes: np.ndarray) -> np.ndarray:
        """``uniform_targets`` over the rows of all workers."""
        if not self._communicator.is_distributed:
            return self.uniform_targets(nodes)
        bounds = np.full((2, len(nodes)), -np.inf)  # the greatest target, and minus the least
        if len(local := np.flatnonzero(nodes["stop"] > nodes["start"])):
            targets = self.uniform_targets(nodes[local])
            bounds[:, local] = np.where(np.isnan(targets), np.inf, [targets, -targets])
        greatest, minus_least = self._communicator.max(bounds)
        return np.where(greatest == -minus_least, greatest, np.nan)

    def leaf_targets(self, ids: np.ndarray) -> np.ndarray:
        """``shared_targets`` of some leaves of the table."""
        return self.shared_targets(self.table.nodes[ids])

    def stop(self) -> None:
        """End the growth early: every node that has no children yet becomes a leaf."""
        states = self.table.states[: self.n_nodes]
        states[states != EXPANDED] = FINISHED
        self._in_tree = np.pad(self._in_tree, (0, self.n_nodes - len(self._in_tree)))
        self._in_tree &= states == EXPANDED

    def finish_on_device(self, scales: np.ndarray) -> UnreadTrees | None:
        """The fitted trees, if a device can lay them out itself. Otherwise call ``finish``."""
        return None

    def finish(self) -> RawTrees:
        """Grow the small nodes to their leaves, and return them with the nodes of the table."""
        table = self.table
        n = self.n_nodes
        states = table.states[:n]
        is_split = self._in_tree if self._max_leaves else states == EXPANDED
        references = np.where(is_split, np.arange(n), ~np.arange(n))
        if len(small := np.flatnonzero(states == SUBTREE)):
            raw_trees = self.subtrees(table.nodes[small], table.totals[small], n)
            references[small] = raw_trees.roots
        else:
            raw_trees = empty_raw_trees(0, n, self.params.stats.width, table.sets.shape[1])
        splits = raw_trees.splits[:n]
        splits[:] = table.splits[:n]
        raw_trees.sets[:n] = table.sets[:n]
        raw_trees.leaves[:n] = table.totals[:n]
        for side in ("left", "right"):
            splits[side][is_split] = references[splits[side][is_split]]
        if self.params.criterion == NEWTON:
            node_table.write_steps(table, raw_trees.targets[:n])
        if self.params.stats.regression:
            leaves = np.flatnonzero(~is_split & (states != SUBTREE))
            if len(leaves):
                raw_trees.targets[leaves] = self.leaf_targets(leaves)
        return raw_trees._replace(roots=references[: self.n_trees].astype(np.int32))

    # The kernels of a back end. ``nodes`` is NODE [n], and ``totals`` is int64 [n, width].

    @abstractmethod
    def histogram(self, nodes: np.ndarray, first_turn: int) -> None:
        """Fill each node's slot with the histograms of the feature batch from ``first_turn``.

        Where a node has a ``sibling_slot``, also subtract them from that slot. This is asked for
        only when the batch holds every candidate feature.
        """

    @abstractmethod
    def split(
        self, nodes: np.ndarray, totals: np.ndarray, first_turn: int, allowed: np.ndarray
    ) -> SplitInfo:
        """Find the best split in each node's slot, whatever its ``min_gain``.

        ``allowed`` is bool [n, features], or has no rows if every feature is allowed.
        """

    @abstractmethod
    def squares(self, nodes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Each node's sum of squares, in the two parts of ``rules/categories.py``: int64 [n, 2]."""

    @abstractmethod
    def partition(self, nodes: np.ndarray, split_info: SplitInfo) -> Array:
        """Copy each node's rows to the same range of the other buffer, the left ones first.

        Returns how many went each way: int64 [n, 2]. A caller that does not know this sets the
        counts in ``split_info.left`` to -1.
        """

    @abstractmethod
    def subtrees(self, nodes: np.ndarray, totals: np.ndarray, spare: int) -> RawTrees:
        """Grow each node to its leaves. The first ``spare`` places of each array stay unused."""

    @abstractmethod
    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        """The target that all of a node's rows share, or NaN: float64 [n]."""

    @abstractmethod
    def pool(self, n_slots: int) -> Array:
        """The histograms, with at least ``n_slots``: int64 [slots, max_features, bins, width]."""

    @abstractmethod
    def node_rows(self, nodes: np.ndarray) -> tuple[Array, Array]:
        """Copies of the nodes' rows, end to end: uint32 indices [n], and statistics [n, 2]."""

    @abstractmethod
    def replace_rows(self, row_indices: Array, row_stats: Array) -> None:
        """Replace the buffers with any number of rows, from the start of buffer 0."""

    @abstractmethod
    def upload(self, array: np.ndarray) -> Array: ...

    @abstractmethod
    def read(self, array: Array) -> np.ndarray: ...
