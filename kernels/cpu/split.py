"""The best split of each node of a level, from the histograms in the pool."""

import numpy as np

from gputree.kernels.cpu.entries import Entries, Table, ranked, span
from gputree.kernels.cpu.scan import (
    Parent,
    Search,
    conclude,
    describe,
    is_allowed,
    new_search,
    record,
    search_feature,
)
from gputree.kernels.cpu.scores import NO_SCORE, newton_score
from gputree.kernels.intrinsics import bits_float, fetch_add, float_bits
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import NEWTON, ROWS, VALUE, WEIGHT, Found, Rules


@kernel
def split_nodes(
    ticket: np.ndarray,
    table: Table,
    rules: Rules,
    features: np.ndarray,
    pool: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
    first_rank: int,
    found: Found,
) -> None:
    """A thread takes a node at a time. ``pool`` is int64 [slots, n_drawn, cells, width]."""
    memory = new_search(table.n_cells, rules.width), np.empty((3, table.n_cells), np.int64)
    while True:
        i = fetch_add(ticket, 0, 1)
        if i >= len(nodes):
            break
        node = nodes[i]
        out = found.splits[i], found.left[i], found.sets[i]
        candidates, histograms = features[node.tree], pool[node.slot]
        _split_node(table, rules, candidates, histograms, node, totals[i], first_rank, memory, out)


@routine
def _split_node(
    table: Table,
    rules: Rules,
    candidates: np.ndarray,
    histograms: np.ndarray,
    node: Record,
    total: np.ndarray,
    first_rank: int,
    memory: tuple[Search, np.ndarray],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    search, sums = memory
    parent, split = describe(rules, node, total, search.classes), out[0]
    split.gain, split.feature = NO_SCORE, -1
    for rank in range(first_rank, min(first_rank + rules.n_drawn, len(candidates))):
        index = ranked(rules, node.key, rank, len(candidates))
        feature = candidates[index]
        # A lot of all the features is in column order, so that histograms can be subtracted.
        cells = histograms[index if rules.n_drawn == len(candidates) else rank - first_rank]
        n_bins = table.n_bins[feature]
        plain = not (rules.random_cuts or table.categorical[feature] or cells[n_bins, ROWS])
        if plain and rules.criterion == NEWTON and _top(parent, cells, n_bins, sums) <= split.gain:
            continue
        n = np.uint64(0)
        for at in range(np.uint64(table.n_bins[feature] + 1)):
            search.order[n] = at
            n += np.uint64(cells[at, ROWS] > 0)
        if n > 1:
            best = search_feature(
                table, rules, parent, search, cells, total, np.int64(n), feature, node.key
            )
            if best[0] > split.gain:
                record(table, rules, parent, search.order, cells, feature, best, out)
    conclude(parent, total, split)


@routine
def _top(parent: Parent, cells: np.ndarray, n_bins: int, sums: np.ndarray) -> float:
    """A numeric feature's best NEWTON score, in a loop that is vectorised, to pass most over."""
    rows = weight = value = 0
    for at in range(np.uint64(n_bins)):
        rows, weight, value = (
            rows + cells[at, ROWS],
            weight + cells[at, WEIGHT],
            value + cells[at, VALUE],
        )
        sums[ROWS, at], sums[WEIGHT, at], sums[VALUE, at] = rows, weight, value
    top = float_bits(NO_SCORE)
    for at in range(np.uint64(n_bins)):
        weight = sums[WEIGHT, at]
        score = newton_score(weight, sums[VALUE, at], parent.weight, parent.value, parent.l2)
        allowed = is_allowed(parent, sums[ROWS, at], weight)
        top = max(top, float_bits(score if allowed else NO_SCORE))
    return bits_float(top)


@inline
def uniform_target(rows: np.ndarray, targets: np.ndarray, start: int, stop: int) -> float:
    first = targets[rows[start]]
    for i in range(start, stop):
        if targets[rows[i]] != first:
            return np.nan
    return first + 0.0  # -0.0 equals 0.0, and which of them comes first must not show


@kernel
def uniform_targets(entries: Entries, targets: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    shared = np.empty(len(nodes))
    for i in range(len(nodes)):
        start, stop = span(entries, nodes[i])
        shared[i] = uniform_target(entries.rows, targets, start, stop)
    return shared
