"""Which nodes a worker of a sharded fit expands before it next stops to add up histograms.

All workers have the same node table, and so make the same choice. No choice changes the tree.
``nodes`` and ``ranges`` are those of the ``Workspace``, with a copy for each thread.
"""

import numpy as np

from gputree.kernels.numba.jit import kernel, routine
from gputree.kernels.rules.best_first import replay
from gputree.kernels.rules.node_table import EXPANDED, FINISHED, READY, NodeTable, new_node_table

_SPECULATION = 0.5  # A guess has at least this share of the best gain in its batch.


class LevelBatches:
    """Without a limit on the leaves, a batch is a whole level, if the pool has room for it."""

    def __init__(self, nodes: np.ndarray, max_leaves: int, n_slots: int, max_depth: int) -> None:
        self._gains = nodes["gain"][0]
        # A pool that may run short keeps enough slots to go on depth first.
        self._n_slots = n_slots if n_slots >= max_leaves else n_slots - max_depth - 1

    def choose(self, n_nodes: int) -> np.ndarray:
        ready = np.flatnonzero(self._gains[:n_nodes] >= 0)  # Each of these holds a slot.
        return ready[-max(1, self._n_slots - len(ready)) :]


class BestFirstBatches:
    """A batch is the leaf that best-first growth splits next, and guesses at those that follow.

    A guess is wrong if nodes that are not known yet take its place in the tree. On a million rows
    of the generated table ``events``, a tree of 31 leaves takes 12 batches, and wrong guesses add
    1% to the rows that are summed.
    """

    def __init__(
        self, nodes: np.ndarray, ranges: np.ndarray, max_leaves: int, n_slots: int
    ) -> None:
        self._arguments = nodes, ranges, new_node_table(nodes.shape[1], 0, 0), max_leaves
        self._n_spare_slots = n_slots - max_leaves
        self._n_guesses_left = 0  # Even if all are wrong, the pool and the node table suffice.

    def choose(self, n_nodes: int) -> np.ndarray:
        if n_nodes == 1:
            self._n_guesses_left = self._n_spare_slots
        chosen = _likely_nodes(*self._arguments, n_nodes)[: 1 + self._n_guesses_left]
        self._n_guesses_left -= len(chosen[1:])
        return chosen


@kernel
def _likely_nodes(
    nodes: np.ndarray, ranges: np.ndarray, table: NodeTable, max_leaves: int, n_nodes: int
) -> np.ndarray:
    """The first is certain. If there are none, this undoes the wrong guesses."""
    for i in range(n_nodes):
        node, split = nodes[0, i], table.splits[i]
        table.states[i] = EXPANDED if node.left else READY if node.gain >= 0 else FINISHED
        split.gain = split.gain if node.left else node.gain
        split.left, split.right = node.left, node.left + 1
    one_tree = np.int64(1)
    candidates, in_tree = replay(table, n_nodes, one_tree, max_leaves, 0.0)
    if not len(candidates):
        _undo_wrong_guesses(nodes, ranges, in_tree)
        return candidates
    # Leave room in the tree for a child of every second candidate.
    fewer_leaves = max_leaves - max(1, len(candidates) // 2)
    likely, _ = replay(table, n_nodes, one_tree, fewer_leaves, _SPECULATION)
    if len(likely):
        return likely
    for thread in range(len(nodes)):
        nodes[thread, candidates[0]].is_last = len(candidates) == 1
    return candidates[:1]


@routine
def _undo_wrong_guesses(nodes: np.ndarray, ranges: np.ndarray, in_tree: np.ndarray) -> None:
    """They become leaves again, and their descendants have no rows.

    Only thread 0's nodes are read, since the last threads may take no part in this round.
    """
    for thread in range(len(nodes)):
        for i in range(1, len(in_tree)):
            node = nodes[0, i]
            nodes[thread, i].left = node.left if in_tree[i] else 0
            for k in range(0 if in_tree[node.parent] else ranges.shape[2]):
                ranges[thread, i, k] = 0
