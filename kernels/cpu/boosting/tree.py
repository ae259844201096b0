"""One boosted tree, a split at a time.

Each thread of a team owns a range of rows, which it alone partitions and sums, and a range of
features, which it alone merges and scores. A split costs the team two barriers:

    choose a node -> partition -> partial histogram | merge, subtract, score | compare the results

A worker of a sharded fit has only some of the rows, so it must stop between the merge and the
subtraction, to add up the histograms of all workers. It expands a batch of nodes for each stop,
which ``batches.py`` chooses. A batch in one process is a single node.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.node_gains import by_size, find_gains, sum_over_workers
from gputree.kernels.cpu.boosting.partition import init_root, partition
from gputree.kernels.cpu.boosting.search import scan_feature, score_features
from gputree.kernels.cpu.boosting.team import ask_exchange, share, sum_over_team, wait
from gputree.kernels.cpu.boosting.workspace import (
    CHOOSE_NODES,
    OTHERS_START,
    START,
    Team,
    Workspace,
)
from gputree.kernels.finish import leaf_value
from gputree.kernels.layouts import VALUE, WEIGHT
from gputree.kernels.numba.jit import Record, inline, routine
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules.arithmetic import LEFT_CHILD, RIGHT_CHILD, random_bits
from gputree.kernels.rules.constraints import bound_children, clipped, step_of
from gputree.kernels.rules.splits import NO_SCORE


@inline
def grow_tree(ws: Workspace, team: Team, output: int, key: int, log_index: int) -> None:
    """Grow the tree of one output, and set its ``row_leaves`` and ``leaf_values``."""
    nodes = ws.nodes[team.thread]
    free_slots = ws.free_slots[team.thread]
    start, stop = share(len(ws.raw_scores), team.thread - team.first, team.size)
    init_root(ws, team, output, start, stop)
    sum_over_team(ws, team, ws.root_sums, int64(3))
    for k in range(3):
        ws.totals[team.thread, 0, k] = ws.root_sums[team.first, k]
    _enter_root(nodes[0], key, ws.scales[team.thread, output])

    first_new = int64(0)
    n_nodes = int64(1)
    n_slots = 1
    n_free = 0
    while first_new < n_nodes:
        if ws.exchange:
            sum_over_workers(ws, team, output, first_new, n_nodes)
        for left in range(first_new, n_nodes, 2):
            smaller, larger = by_size(ws, team, left)
            if _has_unbinned(ws):
                _label_rows(ws, team, output, smaller)
            find_gains(ws, team, output, smaller, larger)
        for node in range(first_new, n_nodes):
            if nodes[node].gain < 0:
                free_slots[n_free] = nodes[node].slot
                n_free += 1

        first_new = n_nodes
        for i in range(_choose_batch(ws, team, n_nodes)):
            # Both children start with their parent's slot and label. The larger one keeps them.
            _expand(ws, team, output, int64(ws.batch[team.thread, i]), n_nodes)
            smaller, _ = by_size(ws, team, n_nodes)
            n_nodes += 2
            if n_free:
                n_free -= 1
                nodes[smaller].slot = free_slots[n_free]
            else:
                nodes[smaller].slot = n_slots
                n_slots += 1
    _finish(ws, team, output, n_nodes, log_index)
    wait(ws, team)


@inline
def _has_unbinned(ws: Workspace) -> bool:
    return ws.bounds.shape[2] > 0


@optional_unit
def _label_rows(ws: Workspace, team: Team, output: int, node: int) -> None:
    """Give a root or a smaller child a new label, and forget the bounds in its slot."""
    own = ws.nodes[team.thread, node]
    own.label = node
    wait(ws, team)  # Another thread may still be scanning a column for the parent.
    _write_rows(ws, team, output, node, START)
    bounds = ws.bounds[team.first, own.slot]
    start, stop = share(len(bounds), team.thread - team.first, team.size)
    for feature in range(start, stop):
        bounds[feature].deviation = np.inf


@inline
def _write_rows(ws: Workspace, team: Team, output: int, node: int, which: int) -> None:
    """Write a node's number to ``row_leaves``, for one of this thread's two ranges of rows."""
    ranges = ws.ranges[team.thread, node]
    rows = ws.row_indices[team.first, ranges[which] : ranges[which + 1]]
    row_leaves = ws.row_leaves[output]
    for i in range(uint64(len(rows))):
        row_leaves[rows[i]] = node


@inline
def _enter_root(root: Record, key: int, scale: Record) -> None:
    root.key = key
    root.gain = NO_SCORE
    root.depth = 0
    root.slot = 0
    root.left = 0
    root.is_last = False
    root.min_weight = scale.min_weight
    root.l2 = scale.l2
    root.l1 = scale.l1
    root.lower = -scale.max_step
    root.upper = scale.max_step


@inline
def _enter_child(nodes: np.ndarray, parent: int, side: int) -> None:
    index = nodes[parent].left + side
    nodes[index] = nodes[parent]
    child = nodes[index]
    child.key = random_bits(child.key, side)
    child.depth += 1
    child.parent = parent
    child.left = 0


@inline
def _choose_batch(ws: Workspace, team: Team, n_nodes: int) -> int:
    """Write the nodes to expand next to ``batch``, and return their number.

    In one process that is the leaf of greatest gain, and the earliest in a tie. Without a limit on
    the leaves the order does not matter, and the latest leaf needs the fewest slots.
    """
    if ws.exchange:
        return ask_exchange(ws, team, CHOOSE_NODES, n_nodes)
    nodes = ws.nodes[team.thread]
    if nodes[n_nodes - 1].is_last:
        return 0
    best = -1
    best_gain = 0.0
    for i in range(n_nodes - 1, -1, -1):
        if nodes[i].gain >= best_gain:
            best = i
            best_gain = nodes[i].gain
            if not ws.is_best_first:
                break
    if best < 0:
        return 0
    nodes[best].is_last = n_nodes + 2 == 2 * ws.max_leaves - 1
    ws.batch[team.thread, 0] = best
    return 1


@inline
def _expand(ws: Workspace, team: Team, output: int, parent: int, left: int) -> None:
    """Work out a node's split, give it children at ``left``, and partition its rows."""
    nodes = ws.nodes[team.thread]
    totals = ws.totals[team.thread]
    node = nodes[parent]
    feature = ws.layout.runs[node.run]
    while feature + 1 < ws.layout.runs[node.run + 1]:
        if score_features(ws, team, output, parent, feature, feature + 1, node.score) == node.score:
            break
        feature += 1
    node.left = left
    scan_feature(ws, team, output, parent, feature, np.bool_(True))
    ws.splits[team.thread, parent].gain = node.gain
    node.gain = NO_SCORE
    for k in range(3):
        totals[left + 1, k] = totals[parent, k] - totals[left, k]
    _enter_child(nodes, parent, LEFT_CHILD)
    _enter_child(nodes, parent, RIGHT_CHILD)
    right = left + 1
    bound_children(ws.split_params, feature, nodes[left], nodes[right], totals[left], totals[right])
    partition(ws, team, parent)


@routine
def _finish(ws: Workspace, team: Team, output: int, n_nodes: int, log_index: int) -> None:
    """Tell this thread's rows their leaves. The first thread also writes the tree to the log."""
    thread = team.thread
    nodes = ws.nodes[thread]
    for i in range(n_nodes):
        if not nodes[i].left:
            for which in (START, OTHERS_START):
                _write_rows(ws, team, output, i, which)
    if thread != team.first:
        return

    log = ws.log
    scale = ws.scales[thread, output]
    limit = ws.params.max_leaf_value
    base = log_index * ws.leaf_values.shape[1]
    ws.log_scales[log_index] = scale
    log.roots[log_index] = base if n_nodes > 1 else ~base
    for i in range(n_nodes):
        total = ws.totals[thread, i]
        left = nodes[i].left
        if left:
            log.splits[base + i] = ws.splits[thread, i]
            log.splits[base + i].left = base + left if nodes[left].left else ~(base + left)
            right = left + 1
            log.splits[base + i].right = base + right if nodes[right].left else ~(base + right)
            for word in range(log.sets.shape[1]):
                log.sets[base + i, word] = ws.sets[thread, i, word]
        else:
            step = step_of(nodes[i], total[WEIGHT], total[VALUE])
            log.targets[base + i] = step
            ws.leaf_values[output, i] = clipped(leaf_value(step, scale), -limit, limit)
            for k in range(3):
                log.leaves[base + i, k] = total[k]
