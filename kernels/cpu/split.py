"""The best split of each node of a level, from the histograms in the pool."""

import numpy as np

from gputree.kernels.arithmetic import ROUNDER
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
from gputree.kernels.layouts import GRADIENT_BITS, NEWTON, ROWS, VALUE, WEIGHT, Found, Rules

_SCREENED_ROWS = 1 << (51 - GRADIENT_BITS)  # with fewer, every sum suits ``_exact_float``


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
    sums, tops = np.empty((3, table.n_cells), np.int64), np.empty(rules.n_drawn)
    memory = new_search(table.n_cells, rules.width), sums, tops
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
    memory: tuple[Search, np.ndarray, np.ndarray],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Under NEWTON, a quick pass finds most features' best scores, and only the top is searched."""
    search, sums, tops = memory
    parent, split = describe(rules, node, total, search.classes), out[0]
    split.gain, split.feature = NO_SCORE, -1
    n_lot, bar = min(rules.n_drawn, len(candidates) - first_rank), NO_SCORE
    screens = rules.criterion == NEWTON and not rules.random_cuts and parent.rows < _SCREENED_ROWS
    for j in range(n_lot):
        feature, cells = _feature(rules, candidates, histograms, node, first_rank, j)
        tops[j], n_bins = np.inf, table.n_bins[feature]
        if screens and not (table.categorical[feature] or cells[n_bins, ROWS]):
            tops[j] = _top(parent, cells, n_bins, sums)
            bar = max(bar, tops[j])
    for j in range(n_lot):
        if tops[j] < bar:
            continue
        feature, cells = _feature(rules, candidates, histograms, node, first_rank, j)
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
def _feature(
    rules: Rules, candidates: np.ndarray, histograms: np.ndarray, node: Record, first: int, j: int
) -> tuple[int, np.ndarray]:
    """The column at rank ``first + j``, and its cells."""
    index = ranked(rules, node.key, first + j, len(candidates))
    # A lot of all the features is in column order, so that histograms can be subtracted.
    return candidates[index], histograms[index if rules.n_drawn == len(candidates) else j]


@inline
def _exact_float(x: int) -> float:
    """``float(x)`` for |x| < 2^51, by steps that every processor has as vector instructions."""
    return bits_float(x + float_bits(ROUNDER)) - ROUNDER


@routine
def _top(parent: Parent, cells: np.ndarray, n_bins: int, sums: np.ndarray) -> float:
    """A numeric feature's best NEWTON score, from a loop that is vectorised."""
    rows = weight = value = 0
    for at in range(np.uint64(n_bins)):
        rows, weight = rows + cells[at, ROWS], weight + cells[at, WEIGHT]
        value += cells[at, VALUE]
        sums[ROWS, at], sums[WEIGHT, at], sums[VALUE, at] = rows, weight, value
    top, h, g = float_bits(NO_SCORE), float(parent.weight), float(parent.value)
    for at in range(np.uint64(n_bins)):
        h_left, g_left = _exact_float(sums[WEIGHT, at]), _exact_float(sums[VALUE, at])
        score = newton_score(h_left, g_left, h - h_left, g - g_left, parent.l2)
        allowed = is_allowed(parent, sums[ROWS, at], sums[WEIGHT, at])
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
