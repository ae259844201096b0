"""The grower's record of the nodes that it handles a level at a time.

Each step on it is one compiled call, because a boosted tree's level lasts under a millisecond.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.arithmetic import LEFT_CHILD, RIGHT_CHILD, random_bits
from gputree.kernels.jit import inline, kernel
from gputree.kernels.layouts import NODE, ROWS, SPLIT, SQUARED_ERROR, Found, Rules
from gputree.kernels.stopping import may_split

LEAF, SMALL, UNSEARCHED, READY, EXPANDED = range(5)


class Ledger(NamedTuple):
    """Node ``i`` of a batch. The roots come first, and a right child follows its sibling."""

    states: np.ndarray  # uint8. SMALL is left to ``subtrees``; READY has a split but no children
    nodes: np.ndarray  # NODE
    totals: np.ndarray  # int64 [n, width]
    parents: np.ndarray  # int64; -1 at a root
    splits: np.ndarray  # SPLIT; once EXPANDED, ``left`` and ``right`` are its children here
    left: np.ndarray  # int64 [n, width]
    sets: np.ndarray  # uint32 [n, words]


def new_ledger(size: int, width: int, words: int) -> Ledger:
    return Ledger(
        np.empty(size, np.uint8),
        np.empty(size, NODE),
        np.empty((size, width), np.int64),
        np.empty(size, np.int64),
        np.empty(size, SPLIT),
        np.empty((size, width), np.int64),
        np.empty((size, words), np.uint32),
    )


def enlarged(ledger: Ledger, size: int) -> Ledger:
    larger = new_ledger(size, ledger.totals.shape[1], ledger.sets.shape[1])
    for new, old in zip(larger, ledger, strict=True):
        new[: len(old)] = old
    return larger


@inline
def _copy_row(source: np.ndarray, i: int, target: np.ndarray, j: int) -> None:
    for k in range(source.shape[1]):
        target[j, k] = source[i, k]


@kernel
def admit(ledger: Ledger, rules: Rules, small: int, first: int, stop: int) -> np.ndarray:
    """Give new nodes their states, and return those that need a search."""
    wanted, n = np.empty(stop - first, np.int64), 0
    for i in range(first, stop):
        if not may_split(rules, ledger.nodes[i], ledger.totals[i]):
            ledger.states[i] = LEAF
        elif ledger.totals[i, ROWS] <= small:
            ledger.states[i] = SMALL
        else:
            ledger.states[i], wanted[n] = UNSEARCHED, i
            n += 1
    return wanted[:n]


@inline
def _sibling(ledger: Ledger, i: int) -> int:
    split = ledger.splits[ledger.parents[i]]
    return split.left + split.right - i


@inline
def _inherits(ledger: Ledger, owners: np.ndarray, i: int) -> bool:
    """Whether node ``i`` is the larger child of a parent whose histogram is still in the pool."""
    parent = ledger.parents[i]
    if parent < 0 or owners[ledger.nodes[parent].slot] != parent:
        return False
    other = _sibling(ledger, i)
    return (ledger.totals[i, ROWS], i) > (ledger.totals[other, ROWS], other)


@kernel
def assign_slots(
    ledger: Ledger, owners: np.ndarray, wanted: np.ndarray, subtracts: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find slots for as many of ``wanted`` as fit; ``owners`` has each slot's last node, or -1.

    Returns the nodes whose histograms to build, then the nodes that got a slot, and their cells.
    A larger child takes over its parent's slot, from which its sibling's histogram is subtracted.
    When slots are short, every kept histogram is given up.
    """
    nodes, held = ledger.nodes, np.zeros(len(owners), np.bool_)
    heirs, n_held = np.zeros(len(wanted), np.bool_), 0
    if subtracts:
        for slot in range(len(owners)):
            held[slot] = owners[slot] >= 0 and ledger.states[owners[slot]] == READY
            n_held += held[slot]
        for j in range(len(wanted)):
            heirs[j] = _inherits(ledger, owners, wanted[j])
            n_held += heirs[j]
        if n_held + len(wanted) > len(owners):
            held[:], heirs[:] = False, False
    n = min(len(wanted), len(owners))
    for j in range(n):
        node = nodes[wanted[j]]
        node.slot = node.sibling_slot = -1
        if heirs[j]:
            node.slot = nodes[ledger.parents[wanted[j]]].slot
            held[node.slot], owners[node.slot] = True, wanted[j]

    built, n_built, free = np.empty(n, NODE), 0, 0
    for heirs_turn in (True, False):
        for j in range(n):
            if heirs[j] if heirs_turn else nodes[wanted[j]].slot < 0:
                i = _sibling(ledger, wanted[j]) if heirs_turn else wanted[j]
                while held[free]:
                    free += 1
                held[free], owners[free], nodes[i].slot = True, i, free
                built[n_built] = nodes[i]
                built[n_built].sibling_slot = nodes[wanted[j]].slot if heirs_turn else -1
                n_built += 1

    searched, totals = np.empty(n, NODE), np.empty((n, ledger.totals.shape[1]), np.int64)
    for j in range(n):
        searched[j] = nodes[wanted[j]]
        _copy_row(ledger.totals, wanted[j], totals, j)
    return built[:n_built], searched, totals


@kernel
def note_splits(ledger: Ledger, searched: np.ndarray, found: Found) -> np.ndarray:
    """Write down what a search found, and return the nodes for which it found nothing."""
    failed, n = np.empty(len(searched), np.int64), 0
    for j in range(len(searched)):
        i, split = searched[j], found.splits[j]
        worthy = split.feature >= 0 and split.gain >= ledger.nodes[i].min_gain
        ledger.states[i], ledger.splits[i] = READY if worthy else LEAF, split
        _copy_row(found.left, j, ledger.left, i)
        _copy_row(found.sets, j, ledger.sets, i)
        failed[n] = i
        n += split.feature < 0
    return failed[:n]


@kernel
def expand(ledger: Ledger, rules: Rules, chosen: np.ndarray, size: int) -> tuple[np.ndarray, Found]:
    """Write the children of ``chosen`` from ``size`` on.

    Returns the parents whose entries someone will read again, with their splits.
    """
    nodes, totals, width, n = ledger.nodes, ledger.totals, ledger.totals.shape[1], len(chosen)
    parents, splits, n_moved = np.empty(n, NODE), np.empty(n, SPLIT), 0
    cells, sets = np.empty((n, width), np.int64), np.empty((n, ledger.sets.shape[1]), np.uint32)
    for j in range(n):
        i, left, right = chosen[j], size + 2 * j, size + 2 * j + 1
        ledger.states[i], ledger.splits[i].left, ledger.splits[i].right = EXPANDED, left, right
        for child, side in ((left, LEFT_CHILD), (right, RIGHT_CHILD)):
            nodes[child], ledger.parents[child] = nodes[i], i
            nodes[child].key = random_bits(nodes[i].key, side)
            nodes[child].depth += 1
        nodes[left].stop = nodes[right].start = nodes[i].start + ledger.left[i, ROWS]
        for k in range(width):
            totals[left, k], totals[right, k] = ledger.left[i, k], totals[i, k] - ledger.left[i, k]
        if (
            rules.criterion == SQUARED_ERROR
            or may_split(rules, nodes[left], totals[left])
            or may_split(rules, nodes[right], totals[right])
        ):
            parents[n_moved], splits[n_moved] = nodes[i], ledger.splits[i]
            _copy_row(ledger.left, i, cells, n_moved)
            _copy_row(ledger.sets, i, sets, n_moved)
            n_moved += 1
    return parents[:n_moved], Found(splits[:n_moved], cells[:n_moved], sets[:n_moved])
