"""The table of the nodes that grow a level at a time.

Each step on it is one compiled call, because a level of a small tree lasts under a millisecond.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import (
    COUNT,
    NODE,
    SPLIT,
    VALUE,
    WEIGHT,
    Constraints,
    SplitInfo,
    SplitParams,
)
from gputree.kernels.numba.jit import inline, kernel
from gputree.kernels.rules.arithmetic import LEFT_CHILD, RIGHT_CHILD, random_bits
from gputree.kernels.rules.constraints import bound_children, mark_allowed, step_of
from gputree.kernels.rules.splits import may_split

# The states of a node.
FINISHED = 0  # It is a leaf.
SUBTREE = 1  # It is small, and is left to the subtree kernels.
UNSEARCHED = 2
READY = 3  # It has a split, but no children yet.
EXPANDED = 4


class NodeTable(NamedTuple):
    """The nodes of a batch of trees. The roots come first, and siblings are neighbours."""

    states: np.ndarray  # uint8
    nodes: np.ndarray  # NODE
    totals: np.ndarray  # int64 [n, width]
    parents: np.ndarray  # int64; -1 at a root
    depths: np.ndarray  # int64; unlike NODE's depth, it counts a multi-way split once
    splits: np.ndarray  # SPLIT; once EXPANDED, ``left`` and ``right`` are its children here
    left: np.ndarray  # int64 [n, width]: the sums of the split's left child
    sets: np.ndarray  # uint32 [n, words]


def new_node_table(size: int, width: int, words: int) -> NodeTable:
    return NodeTable(
        np.empty(size, np.uint8),
        np.empty(size, NODE),
        np.empty((size, width), np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size, SPLIT),
        np.empty((size, width), np.int64),
        np.empty((size, words), np.uint32),
    )


def enlarged(table: NodeTable, size: int) -> NodeTable:
    larger = new_node_table(size, table.totals.shape[1], table.sets.shape[1])
    for new, old in zip(larger, table, strict=True):
        new[: len(old)] = old
    return larger


@inline
def _copy_row(source: np.ndarray, i: int, target: np.ndarray, j: int) -> None:
    for k in range(source.shape[1]):
        target[j, k] = source[i, k]


@kernel
def mark_splittable(
    table: NodeTable, params: SplitParams, subtree_max_rows: int, ids: np.ndarray
) -> np.ndarray:
    """Give new nodes their states, and return those that need a search."""
    unsearched = np.empty(len(ids), np.int64)
    n = 0
    for i in ids:
        if not _may_split(table, params, i):
            table.states[i] = FINISHED
        elif table.totals[i, COUNT] <= subtree_max_rows:
            table.states[i] = SUBTREE
        else:
            table.states[i] = UNSEARCHED
            unsearched[n] = i
            n += 1
    return unsearched[:n]


@inline
def _may_split(table: NodeTable, params: SplitParams, i: int) -> bool:
    return may_split(params, table.depths[i], table.nodes[i].min_weight, table.totals[i])


@inline
def _sibling(table: NodeTable, i: int) -> int:
    split = table.splits[table.parents[i]]
    return split.left + split.right - i


@inline
def _is_larger_child(table: NodeTable, owners: np.ndarray, i: int) -> bool:
    """Whether node ``i`` is the larger child of a parent whose histogram is still in the pool."""
    parent = table.parents[i]
    if parent < 0 or owners[table.nodes[parent].slot] != parent:
        return False
    other = _sibling(table, i)
    return (table.totals[i, COUNT], i) > (table.totals[other, COUNT], other)


@kernel
def assign_slots(
    table: NodeTable, owners: np.ndarray, wanted: np.ndarray, subtracts: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find slots for as many of ``wanted`` as fit; ``owners`` has each slot's last node, or -1.

    Returns the nodes whose histograms to build, then the nodes that got a slot, and their totals.
    A larger child takes over its parent's slot, and its sibling's histogram is subtracted from it.
    If the pool is full, drop the cached parent histograms and build both children from rows.
    """
    nodes = table.nodes
    in_use = np.zeros(len(owners), np.bool_)
    larger_children = np.zeros(len(wanted), np.bool_)
    n_in_use = 0
    if subtracts:
        for slot in range(len(owners)):
            in_use[slot] = owners[slot] >= 0 and table.states[owners[slot]] == READY
            n_in_use += in_use[slot]
        for j in range(len(wanted)):
            larger_children[j] = _is_larger_child(table, owners, wanted[j])
            n_in_use += larger_children[j]
        if n_in_use + len(wanted) > len(owners):
            in_use[:] = False
            larger_children[:] = False
    n = min(len(wanted), len(owners))
    for j in range(n):
        node = nodes[wanted[j]]
        node.slot = -1
        node.sibling_slot = -1
        if larger_children[j]:
            node.slot = nodes[table.parents[wanted[j]]].slot
            in_use[node.slot] = True
            owners[node.slot] = wanted[j]

    built = np.empty(n, NODE)
    n_built = 0
    free = 0
    for larger_turn in (True, False):
        for j in range(n):
            if larger_children[j] if larger_turn else nodes[wanted[j]].slot < 0:
                i = _sibling(table, wanted[j]) if larger_turn else wanted[j]
                while in_use[free]:
                    free += 1
                in_use[free] = True
                owners[free] = i
                nodes[i].slot = free
                built[n_built] = nodes[i]
                built[n_built].sibling_slot = nodes[wanted[j]].slot if larger_turn else -1
                n_built += 1

    searched = np.empty(n, NODE)
    totals = np.empty((n, table.totals.shape[1]), np.int64)
    for j in range(n):
        searched[j] = nodes[wanted[j]]
        _copy_row(table.totals, wanted[j], totals, j)
    return built[:n_built], searched, totals


@kernel
def record_splits(table: NodeTable, searched: np.ndarray, split_info: SplitInfo) -> np.ndarray:
    """Write the splits of a search to the table, and return the nodes that have none."""
    failed = np.empty(len(searched), np.int64)
    n = 0
    for j in range(len(searched)):
        i = searched[j]
        split = split_info.splits[j]
        is_worthwhile = split.feature >= 0 and split.gain >= table.nodes[i].min_gain
        table.states[i] = READY if is_worthwhile else FINISHED
        table.splits[i] = split
        _copy_row(split_info.left, j, table.left, i)
        _copy_row(split_info.sets, j, table.sets, i)
        failed[n] = i
        n += split.feature < 0
    return failed[:n]


@kernel
def add_children(table: NodeTable, params: SplitParams, ids: np.ndarray, first: int) -> None:
    """Write the children of the nodes ``ids`` to the table, from index ``first``."""
    nodes = table.nodes
    for j in range(len(ids)):
        i = ids[j]
        left = first + 2 * j
        right = left + 1
        table.states[i] = EXPANDED
        table.splits[i].left = left
        table.splits[i].right = right
        for child, side in ((left, LEFT_CHILD), (right, RIGHT_CHILD)):
            nodes[child] = nodes[i]
            nodes[child].key = random_bits(nodes[i].key, side)
            nodes[child].depth += 1
            table.splits[child].feature = -1
            table.parents[child] = i
            table.depths[child] = table.depths[i] + 1
        nodes[left].stop = nodes[i].start + table.left[i, COUNT]
        nodes[right].start = nodes[left].stop
        for k in range(table.totals.shape[1]):
            table.totals[left, k] = table.left[i, k]
            table.totals[right, k] = table.totals[i, k] - table.left[i, k]
        totals = table.totals
        feature = table.splits[i].feature
        bound_children(params, feature, nodes[left], nodes[right], totals[left], totals[right])


@kernel
def allowed_features(
    table: NodeTable, constraints: Constraints, ids: np.ndarray, n_features: int
) -> np.ndarray:
    """The features that some nodes may split on: bool [nodes, features]."""
    allowed = np.empty((len(ids), n_features), np.bool_)
    for j in range(len(ids)):
        path = np.empty(table.nodes[ids[j]].depth, np.int32)
        ancestor = ids[j]
        n = 0
        while table.parents[ancestor] >= 0:
            ancestor = table.parents[ancestor]
            path[n] = table.splits[ancestor].feature
            n += 1
        root = table.nodes[table.nodes[ids[j]].tree]
        mark_allowed(constraints, root.key, path[:n], allowed[j])
    return allowed


@kernel
def write_steps(table: NodeTable, steps: np.ndarray) -> None:
    """Write the Newton step of each of the first ``len(steps)`` nodes."""
    for i in range(len(steps)):
        steps[i] = step_of(table.nodes[i], table.totals[i, WEIGHT], table.totals[i, VALUE])


@kernel
def splits_to_partition(
    table: NodeTable, params: SplitParams, ids: np.ndarray
) -> tuple[np.ndarray, SplitInfo]:
    """Of some expanded nodes, return those whose rows will be read again, with their splits."""
    nodes = np.empty(len(ids), NODE)
    splits = np.empty(len(ids), SPLIT)
    left = np.empty((len(ids), table.left.shape[1]), np.int64)
    sets = np.empty((len(ids), table.sets.shape[1]), np.uint32)
    n = 0
    for i in ids:
        split = table.splits[i]
        # A regression leaf reads its rows, to tell whether they all have the same target.
        if (
            params.stats.regression
            or _may_split(table, params, np.int64(split.left))
            or _may_split(table, params, np.int64(split.right))
        ):
            nodes[n] = table.nodes[i]
            splits[n] = split
            _copy_row(table.left, i, left, n)
            _copy_row(table.sets, i, sets, n)
            n += 1
    return nodes[:n], SplitInfo(splits[:n], left[:n], sets[:n])
