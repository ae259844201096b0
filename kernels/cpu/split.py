"""The best split of each node of a level, from the histograms in the pool."""

import numpy as np

from gputree.kernels.cpu.entries import Entries, Table, ranked, span
from gputree.kernels.cpu.scan import (
    Search,
    conclude,
    describe,
    new_search,
    record,
    search_feature,
)
from gputree.kernels.cpu.scores import NO_SCORE
from gputree.kernels.intrinsics import fetch_add
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import ROWS, Found, Rules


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
    search = new_search(table.n_cells, rules.width)
    while True:
        i = fetch_add(ticket, 0, 1)
        if i >= len(nodes):
            break
        node = nodes[i]
        out = found.splits[i], found.left[i], found.sets[i]
        candidates, histograms = features[node.tree], pool[node.slot]
        _split_node(table, rules, candidates, histograms, node, totals[i], first_rank, search, out)


@routine
def _split_node(
    table: Table,
    rules: Rules,
    candidates: np.ndarray,
    histograms: np.ndarray,
    node: Record,
    total: np.ndarray,
    first_rank: int,
    search: Search,
    out: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    parent, split = describe(rules, node, total, search.classes), out[0]
    split.gain, split.feature = NO_SCORE, -1
    for rank in range(first_rank, min(first_rank + rules.n_drawn, len(candidates))):
        index = ranked(rules, node.key, rank, len(candidates))
        feature = candidates[index]
        # A lot of all the features is in column order, so that histograms can be subtracted.
        cells = histograms[index if rules.n_drawn == len(candidates) else rank - first_rank]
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
