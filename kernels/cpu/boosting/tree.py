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

from gputree.kernels.cpu.boosting.barrier import barrier, call_python, combine, wait_for
from gputree.kernels.cpu.boosting.histogram import build_partial, complete_partial
from gputree.kernels.cpu.boosting.merge import merge
from gputree.kernels.cpu.boosting.partition import init_root, partition
from gputree.kernels.cpu.boosting.search import node_stats_of, scan_feature, score_features
from gputree.kernels.cpu.boosting.workspace import (
    CHOOSE_NODES,
    OTHERS_START,
    START,
    SUM_HISTOGRAMS,
    Team,
    Workspace,
)
from gputree.kernels.cpu.search.scores import gain_of
from gputree.kernels.finish import leaf_value
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.jit import Record, inline, routine
from gputree.kernels.numba.units import optional_unit, unit
from gputree.kernels.rules.arithmetic import LEFT_CHILD, RIGHT_CHILD, random_bits
from gputree.kernels.rules.categories import noise_of
from gputree.kernels.rules.constraints import bound_children, clipped, mark_allowed, step_of
from gputree.kernels.rules.splits import NO_SCORE, feature_at_turn, may_split


@inline
def share(n: int, member: int, size: int) -> tuple[int, int]:
    """The range of ``n`` rows that one of ``size`` threads owns."""
    return n * member // size, n * (member + 1) // size


@inline
def _wait(ws: Workspace, team: Team) -> None:
    barrier(ws.counters, team.thread, team.size)


@inline
def _sum_over_team(ws: Workspace, team: Team, by_thread: np.ndarray, n: int) -> None:
    """The sums go to the row of the team's first thread."""
    combine(ws.counters, team.thread, team.size, by_thread, n, np.bool_(False))


@inline
def _ask_exchange(ws: Workspace, team: Team, request: int, n: int) -> int:
    return call_python(ws.counters, team.thread, team.size, ws.exchange, int64(request), n)


@inline
def _may_split(ws: Workspace, team: Team, node: int) -> bool:
    own = ws.nodes[team.thread, node]
    total = ws.totals[team.thread, node]
    return not own.is_last and may_split(ws.split_params, own.depth, own.min_weight, total)


@inline
def _needing_search(ws: Workspace, team: Team, smaller: int, larger: int) -> int:
    """One bit for each of the two nodes that may be split."""
    return _may_split(ws, team, smaller) + 2 * (larger >= 0 and _may_split(ws, team, larger))


@inline
def _by_size(ws: Workspace, team: Team, left: int) -> tuple[int, int]:
    """A left child and its sibling, the smaller first; or the root and -1.

    The first one's histogram is built from its rows. The other's is their parent's minus that.
    """
    if left == 0:
        return left, int64(-1)
    totals = ws.totals[team.thread]
    is_swapped = int64(totals[left + 1, COUNT] < totals[left, COUNT])
    return left + is_swapped, left + 1 - is_swapped


@inline
def grow_tree(ws: Workspace, team: Team, output: int, key: int, log_index: int) -> None:
    """Grow the tree of one output, and set its ``row_leaves`` and ``leaf_values``."""
    nodes = ws.nodes[team.thread]
    free_slots = ws.free_slots[team.thread]
    start, stop = share(len(ws.raw_scores), team.thread - team.first, team.size)
    init_root(ws, team, output, start, stop)
    _sum_over_team(ws, team, ws.root_sums, int64(3))
    for k in range(3):
        ws.totals[team.thread, 0, k] = ws.root_sums[team.first, k]
    _enter_root(nodes[0], key, ws.scales[team.thread, output])

    first_new = int64(0)
    n_nodes = int64(1)
    n_slots = 1
    n_free = 0
    while first_new < n_nodes:
        if ws.exchange:
            _sum_over_workers(ws, team, output, first_new, n_nodes)
        for left in range(first_new, n_nodes, 2):
            smaller, larger = _by_size(ws, team, left)
            if _has_unbinned(ws):
                _label_rows(ws, team, output, smaller)
            _search(ws, team, output, smaller, larger)
        for node in range(first_new, n_nodes):
            if nodes[node].gain < 0:
                free_slots[n_free] = nodes[node].slot
                n_free += 1

        first_new = n_nodes
        for i in range(_choose_batch(ws, team, n_nodes)):
            # Both children start with their parent's slot and label. The larger one keeps them.
            _expand(ws, team, output, int64(ws.batch[team.thread, i]), n_nodes)
            smaller, _ = _by_size(ws, team, n_nodes)
            n_nodes += 2
            if n_free:
                n_free -= 1
                nodes[smaller].slot = free_slots[n_free]
            else:
                nodes[smaller].slot = n_slots
                n_slots += 1
    _finish(ws, team, output, n_nodes, log_index)
    _wait(ws, team)


@inline
def _has_unbinned(ws: Workspace) -> bool:
    return ws.bounds.shape[2] > 0


@optional_unit
def _label_rows(ws: Workspace, team: Team, output: int, node: int) -> None:
    """Give a root or a smaller child a new label, and forget the bounds in its slot."""
    own = ws.nodes[team.thread, node]
    own.label = node
    _wait(ws, team)  # Another thread may still be scanning a column for the parent.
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
        return _ask_exchange(ws, team, CHOOSE_NODES, n_nodes)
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


@inline
def _own_runs(ws: Workspace, team: Team) -> tuple[int, int]:
    """The runs of features that this thread merges and scores: an equal share of the cost."""
    costs = ws.layout.run_costs
    low, high = share(2 * costs[-1] + 1, team.thread - team.first, team.size)
    return _runs_before(costs, low), _runs_before(costs, high)


@inline
def _runs_before(costs: np.ndarray, twice_cost: int) -> int:
    low, high = 0, len(costs) - 1
    while low < high:
        middle = (low + high) // 2
        if costs[middle] + costs[middle + 1] < twice_cost:
            low = middle + 1
        else:
            high = middle
    return low


@optional_unit
def _sum_over_workers(ws: Workspace, team: Team, output: int, first: int, stop: int) -> None:
    """Fill the slots of the new nodes ``first..stop - 1`` from the rows of all workers.

    The root's totals are summed along with its histogram, so it gets one even if it cannot split.
    """
    first_run, stop_run = _own_runs(ws, team)
    n = int64(0)
    for left in range(first, stop, 2):
        smaller, larger = _by_size(ws, team, left)
        if left == 0 or _needing_search(ws, team, smaller, larger):
            _sum_rows(ws, team, output, smaller)
            _wait(ws, team)
            complete_partial(ws, team, output, smaller, first_run, stop_run)
            _merge_runs(ws, team, smaller, int64(-1), first_run, stop_run)
            _wait(ws, team)
            ws.batch[team.thread, n] = smaller
            n += 1
    if n:
        _ask_exchange(ws, team, SUM_HISTOGRAMS, n)


@routine
def _sum_rows(ws: Workspace, team: Team, output: int, node: int) -> None:
    """Build this thread's partial histogram of a node, and the team's sum of its squares."""
    build_partial(ws, team, output, node)
    if ws.split_params.max_exhaustive:
        _sum_over_team(ws, team, ws.squares, int64(2))
        own = ws.nodes[team.thread, node]
        own.squares = ws.squares[team.first, 0]
        own.square_fractions = ws.squares[team.first, 1]


@unit
def _search(ws: Workspace, team: Team, output: int, smaller: int, larger: int) -> None:
    """Find the gains of two new nodes, or of the root. A worker has their histograms already."""
    unsplit = _needing_search(ws, team, smaller, larger)
    if not unsplit:
        return
    is_merged = ws.exchange != 0
    if not is_merged:
        _sum_rows(ws, team, output, smaller)
    if ws.split_params.max_exhaustive:
        _find_noise(ws, team, smaller, larger)
    for side in range(2 if ws.allowed.shape[2] else 0):
        if unsplit >> side & 1:
            _mark_allowed(ws, team, larger if side else smaller, side)
    layout = ws.layout
    params = ws.split_params
    n_features = len(layout.default_bins)
    first_run, stop_run = _own_runs(ws, team)
    for first_turn in range(0, n_features, params.max_features):
        _wait(ws, team)
        if first_turn == 0 and not is_merged:
            complete_partial(ws, team, output, smaller, first_run, stop_run)
        best_runs = ws.best_runs[team.thread]
        best_runs[0].score = NO_SCORE
        best_runs[1].score = NO_SCORE
        sibling = larger if unsplit & 2 else -1
        for run in range(first_run, stop_run if first_turn == 0 else 0):
            if not is_merged:  # A run is scored while its sums are still in the cache.
                _merge_runs(ws, team, smaller, sibling, run, run + 1)
            for side in range(0 if params.shuffle_features else 2):
                if unsplit >> side & 1:
                    _try_run(ws, team, output, larger if side else smaller, side, run, run)
        for side in range(2 if params.shuffle_features else 0):  # Then each feature is a run.
            node = larger if side else smaller
            stop_turn = min(first_turn + params.max_features, n_features)
            for turn in range(first_turn, stop_turn if unsplit >> side & 1 else 0):
                run = feature_at_turn(True, ws.nodes[team.thread, node].key, turn, n_features)
                if first_run <= run < stop_run:
                    _try_run(ws, team, output, node, side, run, turn)
        at = _share_best(ws, team)
        for side in range(2):
            if unsplit >> side & 1:
                node = larger if side else smaller
                unsplit ^= _take(ws, team, output, node, best_runs[at + side]) << side
        if not unsplit:
            return


@inline
def _merge_runs(ws: Workspace, team: Team, node: int, sibling: int, first: int, stop: int) -> None:
    offsets = ws.layout.offsets
    merge(ws, team, node, sibling, offsets[ws.layout.runs[first]], offsets[ws.layout.runs[stop]])


@optional_unit
def _find_noise(ws: Workspace, team: Team, smaller: int, larger: int) -> None:
    """The larger node so far has the squares of its parent."""
    nodes = ws.nodes[team.thread]
    if larger >= 0:
        nodes[larger].squares -= nodes[smaller].squares
        nodes[larger].square_fractions -= nodes[smaller].square_fractions
    for node in (smaller, larger):
        if node >= 0:
            own = nodes[node]
            total = ws.totals[team.thread, node]
            squares = own.squares, own.square_fractions
            own.noise = noise_of(
                ws.split_params, total[COUNT], total[WEIGHT], total[VALUE], squares
            )


@optional_unit
def _mark_allowed(ws: Workspace, team: Team, node: int, side: int) -> None:
    nodes = ws.nodes[team.thread]
    path = ws.path[team.thread, : nodes[node].depth]
    for i in range(len(path)):
        node = nodes[node].parent
        path[i] = ws.splits[team.thread, node].feature
    mark_allowed(ws.split_params.constraints, nodes[0].key, path, ws.allowed[team.thread, side])


@inline
def _try_run(
    ws: Workspace, team: Team, output: int, node: int, side: int, run: int, turn: int
) -> None:
    runs = ws.layout.runs
    if ws.allowed.shape[2] and not ws.allowed[team.thread, side, runs[run]]:
        return
    best = ws.best_runs[team.thread, side]
    score = score_features(ws, team, output, node, runs[run], runs[run + 1], best.score)
    if score > best.score:
        best.score = score
        best.turn = turn
        best.run = run


@inline
def _share_best(ws: Workspace, team: Team) -> int:
    """A barrier whose steps also pass on the best runs so far; the earliest turn wins a tie.

    Returns the place in this thread's ``best_runs`` of the best two of all threads.
    """
    best_runs = ws.best_runs[team.thread]
    at = 0
    distance = int64(1)
    while distance < team.size:
        others = ws.best_runs[wait_for(ws.counters, team.thread, team.size, distance)]
        for k in range(at, at + 2):
            own, other = best_runs[k], others[k]
            wins = other.score > own.score or (other.score == own.score and other.turn < own.turn)
            best_runs[k + 2] = other if wins else own
        at += 2
        distance *= 2
    return at


@inline
def _take(ws: Workspace, team: Team, output: int, node: int, best: Record) -> bool:
    """Note a node's best run. True if it has a gain."""
    if best.score < 0:
        return False
    own = ws.nodes[team.thread, node]
    own.score = best.score
    own.run = best.run
    gain = gain_of(node_stats_of(ws, team, node), best.score)
    own.gain = gain if gain >= ws.scales[team.thread, output].min_gain else NO_SCORE
    return gain >= 0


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
