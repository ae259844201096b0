"""Which nodes a worker of a sharded fit expands before it next stops to add up histograms.

All workers have the same node table, and so make the same choice. No choice changes the tree.
"""

import numpy as np

from gputree.kernels.cpu.boosting.workspace import Workspace
from gputree.kernels.rules.best_first import replay
from gputree.kernels.rules.node_table import EXPANDED, FINISHED, READY, new_node_table

_SPECULATION = 0.5  # A guess has at least this share of the best gain in its batch.


class LevelBatches:
    """Without a limit on the leaves, a batch is a whole level, if the pool has room for it."""

    def __init__(self, workspace: Workspace) -> None:
        self._gains = workspace.nodes["gain"][0]
        self._n_slots = workspace.pool.shape[1]
        if self._n_slots < workspace.max_leaves:  # Keep enough to go on depth first.
            self._n_slots -= workspace.split_params.max_depth + 1

    def choose(self, n_nodes: int) -> np.ndarray:
        ready = np.flatnonzero(self._gains[:n_nodes] >= 0)  # Each of these holds a slot.
        return ready[-max(1, self._n_slots - len(ready)) :]


class BestFirstBatches:
    """A batch is the leaf that best-first growth splits next, and guesses at those that follow.

    A guess goes wrong if nodes that are not known yet take its place in the tree. On the generated
    table ``events``, a tree of 31 leaves takes 12 stops, and wrong guesses add 2% to the work on
    rows. Guessing every candidate would take 11, and add 8%.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._table = new_node_table(workspace.nodes.shape[1], 0, 0)
        self._n_guesses_left = 0  # Even if all are wrong, the pool and the node table suffice.

    def choose(self, n_nodes: int) -> np.ndarray:
        ws = self._workspace
        if n_nodes == 1:
            self._n_guesses_left = ws.pool.shape[1] - ws.max_leaves
        self._update_table(n_nodes)
        candidates, in_tree = replay(self._table, n_nodes, 1, ws.max_leaves, 0.0)
        if not len(candidates):
            self._drop_wrong_guesses(in_tree)
            return candidates
        # Leave room in the tree for a child of every second candidate.
        fewer_leaves = ws.max_leaves - max(1, len(candidates) // 2)
        likely, _ = replay(self._table, n_nodes, 1, fewer_leaves, _SPECULATION)
        if not len(likely):
            ws.nodes["is_last"][:, candidates[0]] = len(candidates) == 1
            return candidates[:1]
        chosen = likely[: 1 + self._n_guesses_left]
        self._n_guesses_left -= len(chosen) - 1
        return chosen

    def _update_table(self, n_nodes: int) -> None:
        nodes = self._workspace.nodes[0, :n_nodes]
        splits = self._table.splits[:n_nodes]
        left, gains = nodes["left"], nodes["gain"]
        self._table.states[:n_nodes] = np.select(
            [left > 0, gains >= 0], [EXPANDED, READY], FINISHED
        )
        np.copyto(splits["gain"], gains, where=left == 0)  # An expanded node keeps its entry.
        splits["left"], splits["right"] = left, left + 1

    def _drop_wrong_guesses(self, in_tree: np.ndarray) -> None:
        """They become leaves again, and their descendants have no rows."""
        ws = self._workspace
        nodes = ws.nodes[:, : len(in_tree)]
        nodes["left"][:, ~in_tree] = 0
        ws.ranges[:, 1 + np.flatnonzero(~in_tree[nodes["parent"][0, 1:]])] = 0
