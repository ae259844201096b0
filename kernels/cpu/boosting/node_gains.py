"""The histograms of a tree's new nodes, and the best gain of each. ``tree.py`` shows the steps."""

import numpy as np
from numba import int64

from gputree.kernels.cpu.boosting.barrier import wait_for
from gputree.kernels.cpu.boosting.histogram import build_partial, complete_partial
from gputree.kernels.cpu.boosting.merge import merge
from gputree.kernels.cpu.boosting.search import node_stats_of, score_features
from gputree.kernels.cpu.boosting.team import ask_exchange, share, sum_over_team, wait
from gputree.kernels.cpu.boosting.workspace import SUM_HISTOGRAMS, Team, Workspace
from gputree.kernels.cpu.search.scores import gain_of
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.jit import Record, inline, routine
from gputree.kernels.numba.units import optional_unit, unit
from gputree.kernels.rules.categories import noise_of
from gputree.kernels.rules.constraints import mark_allowed
from gputree.kernels.rules.splits import NO_SCORE, feature_at_turn, may_split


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
def by_size(ws: Workspace, team: Team, left: int) -> tuple[int, int]:
    """A left child and its sibling, the smaller first; or the root and -1.

    The first one's histogram is built from its rows. The other's is their parent's minus that.
    """
    if left == 0:
        return left, int64(-1)
    totals = ws.totals[team.thread]
    is_swapped = int64(totals[left + 1, COUNT] < totals[left, COUNT])
    return left + is_swapped, left + 1 - is_swapped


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
def sum_over_workers(ws: Workspace, team: Team, output: int, first: int, stop: int) -> None:
    """Fill the slots of the new nodes ``first..stop - 1`` from the rows of all workers.

    The root's totals are summed along with its histogram, so it gets one even if it cannot split.
    """
    first_run, stop_run = _own_runs(ws, team)
    n = int64(0)
    for left in range(first, stop, 2):
        smaller, larger = by_size(ws, team, left)
        if left == 0 or _needing_search(ws, team, smaller, larger):
            _sum_rows(ws, team, output, smaller)
            wait(ws, team)
            complete_partial(ws, team, output, smaller, first_run, stop_run)
            _merge_runs(ws, team, smaller, int64(-1), first_run, stop_run)
            wait(ws, team)
            ws.batch[team.thread, n] = smaller
            n += 1
    if n:
        ask_exchange(ws, team, SUM_HISTOGRAMS, n)


@routine
def _sum_rows(ws: Workspace, team: Team, output: int, node: int) -> None:
    """Build this thread's partial histogram of a node, and the team's sum of its squares."""
    build_partial(ws, team, output, node)
    if ws.split_params.max_exhaustive:
        sum_over_team(ws, team, ws.squares, int64(2))
        own = ws.nodes[team.thread, node]
        own.squares = ws.squares[team.first, 0]
        own.square_fractions = ws.squares[team.first, 1]


@unit
def find_gains(ws: Workspace, team: Team, output: int, smaller: int, larger: int) -> None:
    """Find the gains of two new nodes, or of the root. A worker has their histograms already.

    Child 0 is the smaller and child 1 the larger. ``pending`` has a bit for each with no split.
    """
    pending = _needing_search(ws, team, smaller, larger)
    if not pending:
        return
    is_merged = ws.exchange != 0
    if not is_merged:
        _sum_rows(ws, team, output, smaller)
    if ws.split_params.max_exhaustive:
        _find_noise(ws, team, smaller, larger)
    for child in range(2 if ws.allowed.shape[2] else 0):
        if pending >> child & 1:
            _mark_allowed(ws, team, larger if child else smaller, child)
    layout = ws.layout
    params = ws.split_params
    n_features = len(layout.default_bins)
    first_run, stop_run = _own_runs(ws, team)
    for first_turn in range(0, n_features, params.max_features):
        wait(ws, team)
        if first_turn == 0 and not is_merged:
            complete_partial(ws, team, output, smaller, first_run, stop_run)
        best_runs = ws.best_runs[team.thread]
        best_runs[0].score = NO_SCORE
        best_runs[1].score = NO_SCORE
        sibling = larger if pending & 2 else -1
        for run in range(first_run, stop_run if first_turn == 0 else 0):
            if not is_merged:  # A run is scored while its sums are still in the cache.
                _merge_runs(ws, team, smaller, sibling, run, run + 1)
            for child in range(0 if params.shuffle_features else 2):
                if pending >> child & 1:
                    _try_run(ws, team, output, larger if child else smaller, child, run, run)
        for child in range(2 if params.shuffle_features else 0):  # Then each feature is a run.
            node = larger if child else smaller
            stop_turn = min(first_turn + params.max_features, n_features)
            for turn in range(first_turn, stop_turn if pending >> child & 1 else 0):
                run = feature_at_turn(True, ws.nodes[team.thread, node].key, turn, n_features)
                if first_run <= run < stop_run:
                    _try_run(ws, team, output, node, child, run, turn)
        at = _share_best(ws, team)
        for child in range(2):
            if pending >> child & 1:
                node = larger if child else smaller
                pending ^= _take(ws, team, output, node, best_runs[at + child]) << child
        if not pending:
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
def _mark_allowed(ws: Workspace, team: Team, node: int, child: int) -> None:
    nodes = ws.nodes[team.thread]
    path = ws.path[team.thread, : nodes[node].depth]
    for i in range(len(path)):
        node = nodes[node].parent
        path[i] = ws.splits[team.thread, node].feature
    mark_allowed(ws.split_params.constraints, nodes[0].key, path, ws.allowed[team.thread, child])


@inline
def _try_run(
    ws: Workspace, team: Team, output: int, node: int, child: int, run: int, turn: int
) -> None:
    runs = ws.layout.runs
    if ws.allowed.shape[2] and not ws.allowed[team.thread, child, runs[run]]:
        return
    best = ws.best_runs[team.thread, child]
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
