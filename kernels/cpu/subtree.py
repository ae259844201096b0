"""Whole subtrees, depth first, each on one thread."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.arithmetic import LEFT_CHILD, RIGHT_CHILD, random_bits
from gputree.kernels.cpu.entries import Entries, Table, ranked, span
from gputree.kernels.cpu.partition import goes_left, is_member, move
from gputree.kernels.cpu.random_cuts import can_cut, search_random
from gputree.kernels.cpu.scan import Search, conclude, describe, new_search
from gputree.kernels.cpu.scores import NO_SCORE
from gputree.kernels.cpu.search import (
    GROUP,
    Desk,
    can_count,
    is_constant,
    locate,
    new_desk,
    search_cells,
    search_counts,
)
from gputree.kernels.cpu.split import uniform_target
from gputree.kernels.intrinsics import choose, fetch_add
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import NODE, ROWS, SQUARED_ERROR, Grown, Rules
from gputree.kernels.stopping import may_split

RUN = 256  # places of ``Grown`` that a thread claims at once, so that few pages are touched
_DEPTH = 40  # the smaller child goes first, so the stack is no deeper than log2 of the rows


class _Stack(NamedTuple):
    nodes: np.ndarray  # NODE [_DEPTH]
    totals: np.ndarray  # int64 [_DEPTH, width]
    links: np.ndarray  # int64 [_DEPTH]: twice the parent's split, plus 1 on the right; or -1
    constant: np.ndarray  # uint64 [_DEPTH, words]: the features that an ancestor found constant
    left: np.ndarray  # int64 [width]
    free: np.ndarray  # int64 [2]: this thread's next place for a split, and for a leaf


@kernel
def grow_subtrees(
    ticket: np.ndarray,
    table: Table,
    rules: Rules,
    entries: Entries,
    features: np.ndarray,
    targets: np.ndarray,
    roots: tuple[np.ndarray, np.ndarray, np.ndarray],
    grown: Grown,
) -> None:
    """``roots`` holds the nodes, their cells, and the splits and leaves claimed so far."""
    nodes, totals, claimed = roots
    largest = 0
    for node in nodes:
        largest = max(largest, node.stop - node.start)
    desk = new_desk(table.n_cells, rules.width, largest * rules.random_cuts)
    search = new_search(table.n_cells, rules.width)
    stack = _Stack(
        np.empty(_DEPTH, NODE),
        np.empty((_DEPTH, rules.width), np.int64),
        np.empty(_DEPTH, np.int64),
        np.empty((_DEPTH, len(table.n_bins) // 64 + 1), np.uint64),
        np.empty(rules.width, np.int64),
        np.empty(2, np.int64),
    )
    stack.free[0], stack.free[1] = fetch_add(claimed, 0, RUN), fetch_add(claimed, 1, RUN)
    while True:
        i = fetch_add(ticket, 0, 1)
        if i >= len(nodes):
            break
        stack.nodes[0], stack.links[0] = nodes[i], -1
        stack.constant[0, :] = 0
        for k in range(rules.width):
            stack.totals[0, k] = totals[i, k]
        candidates, memory = features[nodes[i].tree], (desk, search, stack)
        grown.roots[i] = _grow(table, rules, entries, candidates, targets, memory, claimed, grown)


@routine
def _grow(
    table: Table,
    rules: Rules,
    entries: Entries,
    candidates: np.ndarray,
    targets: np.ndarray,
    memory: tuple[Desk, Search, _Stack],
    claimed: np.ndarray,
    grown: Grown,
) -> int:
    """Grow the node at the bottom of the stack, and return the reference to it."""
    desk, search, stack = memory
    next_split, next_leaf, root = stack.free[0], stack.free[1], int64(0)
    shortcut = can_count(table, rules, stack.nodes[0], stack.totals[0]) or can_cut(table, rules)
    top = int64(0)
    while top >= 0:
        node, total, link = stack.nodes[top], stack.totals[top], stack.links[top]
        split, members = grown.splits[next_split], grown.sets[next_split]
        split.gain, split.feature = NO_SCORE, -1
        target = np.nan
        if rules.criterion == SQUARED_ERROR:
            start, stop = span(entries, node)
            target = uniform_target(entries.rows, targets, start, stop)
        if np.isnan(target) and may_split(rules, node, total):
            at_hand, out = (desk, search, stack.constant[top]), (split, stack.left, members)
            shortcut = _search(
                table, rules, entries, candidates, node, total, shortcut, at_hand, out
            )

        if split.feature >= 0 and split.gain >= node.min_gain:
            reference = next_split
            stack.left[ROWS] = _partition(table, entries, node, split, members)
            _push_children(stack, top, next_split)
            next_split, top = _next_place(next_split, claimed, 0), top + 1
        else:
            reference = ~next_leaf
            grown.targets[next_leaf] = target
            for k in range(len(total)):
                grown.leaves[next_leaf, k] = total[k]
            next_leaf, top = _next_place(next_leaf, claimed, 1), top - 1

        if link < 0:
            root = reference
        elif link & 1:
            grown.splits[link >> 1].right = reference
        else:
            grown.splits[link >> 1].left = reference
    stack.free[0], stack.free[1] = next_split, next_leaf
    return root


@inline
def _next_place(place: int, claimed: np.ndarray, table: int) -> int:
    return place + 1 if (place + 1) % RUN else fetch_add(claimed, table, RUN)


@inline
def _search(
    table: Table,
    rules: Rules,
    entries: Entries,
    candidates: np.ndarray,
    node: Record,
    total: np.ndarray,
    shortcut: bool,
    memory: tuple[Desk, Search, np.ndarray],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> bool:
    """Search lots of features until one splits. Returns whether a shortcut still serves."""
    desk, search, constant = memory
    parent, rank = describe(rules, node, total, search.classes), int64(0)
    while rank < len(candidates) and out[0].feature < 0:
        lot_stop = min(rank + rules.n_drawn, len(candidates))
        while rank < lot_stop:
            n_group = int64(0)
            while rank < lot_stop and n_group < GROUP:
                feature = uint64(candidates[ranked(rules, node.key, rank, len(candidates))])
                desk.group[n_group] = feature
                n_group += not is_constant(constant, feature)
                rank += 1
            if n_group and shortcut and rules.random_cuts:
                shortcut = search_random(
                    table, entries, node, parent, n_group, (desk, constant), out
                )
            elif n_group and shortcut:
                shortcut = search_counts(table, entries, node, total, n_group, memory, out)
            if n_group and not shortcut:
                search_cells(table, rules, entries, node, parent, total, n_group, memory, out)
    conclude(parent, total, out[0])
    return shortcut


@inline
def _partition(
    table: Table, entries: Entries, node: Record, split: Record, members: np.ndarray
) -> int:
    """Fill the other buffer from both ends, and return the entries on the left."""
    bins, row_step, feature_step = locate(table, node)
    column = bins[uint64(split.feature) * feature_step :]
    low, also_left = int64(split.low), table.n_bins[split.feature] * split.missing_left
    categorical = table.categorical[split.feature]
    start, stop = span(entries, node)
    first = node.start + entries.size * (~node.depth & 1)
    left, right = uint64(first), uint64(first + node.stop - node.start - 1)
    for i in range(start, stop):
        at = int64(column[entries.rows[i] * row_step])
        side = is_member(members, at) if categorical else goes_left(at, low, also_left)
        move(entries, i, choose(side, left, right))
        left += uint64(side)
        right -= uint64(not side)
    return int64(left) - first


@inline
def _push_children(stack: _Stack, top: int, split: int) -> None:
    """Replace the top node with its larger child, and put the smaller one above it."""
    node, n_left = stack.nodes[top], stack.left[ROWS]
    middle, key = node.start + n_left, node.key
    left_is_smaller = int64(2 * n_left < node.stop - node.start)
    left, right = uint64(top + left_is_smaller), uint64(top + 1 - left_is_smaller)
    node.depth += 1
    stack.nodes[top + 1] = node
    stack.nodes[left].stop, stack.nodes[left].key = middle, random_bits(key, LEFT_CHILD)
    stack.nodes[right].start, stack.nodes[right].key = middle, random_bits(key, RIGHT_CHILD)
    stack.links[left], stack.links[right] = 2 * split, 2 * split + 1
    for k in range(len(stack.left)):
        total = stack.totals[top, k]
        stack.totals[left, k], stack.totals[right, k] = stack.left[k], total - stack.left[k]
    for word in range(stack.constant.shape[1]):
        stack.constant[top + 1, word] = stack.constant[top, word]
