"""Following rows from the root of a fitted tree to their leaves.

Eight rows take each step together. They do not wait for each other, so their cache misses
overlap, and a row that has reached its leaf stays there, so no step has a branch.
"""

import numpy as np
from numba import int64, uint32, uint64

from gputree.kernels.cpu.partition import is_member
from gputree.kernels.intrinsics import choose
from gputree.kernels.jit import Record, inline, routine
from gputree.kernels.layouts import INDEX_SHIFT, LEAF, MISSING_LEFT, SET

LANES = 8
Source = tuple[np.ndarray, int, int]  # flat memory, with its steps between rows and columns


@inline
def goes_right(node: Record, x: float, sets: np.ndarray) -> bool:
    if len(sets) and node.test & SET and x == x:
        return not is_member(sets[int64(node.number) :], int64(x))
    return (x > node.number) | ((x != x) & (node.test & MISSING_LEFT == 0))


@routine
def walk(
    nodes: np.ndarray,
    sets: np.ndarray,
    source: Source,
    meanings: np.ndarray | None,
    ends: np.ndarray,
) -> None:
    """Write the place of each row's leaf among the nodes to ``ends``, which is uint32.

    With ``meanings``, the source holds bins, and that table their values.
    """
    values, row_step, column_step = source[0], uint64(source[1]), uint64(source[2])
    ends[:] = 0
    for first in range(0, len(ends), LANES):
        arrived = 0
        while not arrived:
            arrived = LEAF
            for row in range(uint64(first), uint64(min(first + LANES, len(ends)))):
                place = uint64(ends[row])
                node = nodes[place]
                walking = node.test & LEAF == 0
                feature = choose(walking, uint64(node.test >> INDEX_SHIFT), uint64(0))
                held = values[row * row_step + feature * column_step]
                x = np.float64(held) if meanings is None else meanings[feature, held]
                ends[row] = choose(walking, uint64(node.child + goes_right(node, x, sets)), place)
                arrived &= node.test


@routine
def lay_out(source: Source, n_rows: int, n_features: int, tiles: np.ndarray) -> bool:
    """Copy rows to ``tiles``, [groups, features * LANES], and say if none has a missing value."""
    values, row_step, column_step = source[0], uint64(source[1]), uint64(source[2])
    complete = True
    for row in range((n_rows + LANES - 1) // LANES * LANES):
        at, tile = uint64(min(row, n_rows - 1)) * row_step, tiles[row // LANES]
        for feature in range(uint64(n_features)):
            x = values[at + feature * column_step]
            tile[feature * uint64(LANES) + uint64(row % LANES)] = x
            complete &= x == x
    return complete


@routine
def walk_tiles(nodes: np.ndarray, tiles: np.ndarray, ends: np.ndarray) -> None:
    """``walk`` in under half the instructions, for numeric splits and no missing values.

    A tile has a power of two of features, so that a mask keeps a leaf's class inside it.
    """
    mask = uint32(tiles.shape[1] // LANES - 1)
    for group in range(len(ends) // LANES):
        tree = nodes, tiles[group], mask
        a = b = c = d = e = f = g = h = uint32(0)  # by name, so that they stay in registers
        arrived = uint32(0)
        while not arrived:
            a, arrived = _step(tree, uint64(0), a, uint32(LEAF))
            b, arrived = _step(tree, uint64(1), b, arrived)
            c, arrived = _step(tree, uint64(2), c, arrived)
            d, arrived = _step(tree, uint64(3), d, arrived)
            e, arrived = _step(tree, uint64(4), e, arrived)
            f, arrived = _step(tree, uint64(5), f, arrived)
            g, arrived = _step(tree, uint64(6), g, arrived)
            h, arrived = _step(tree, uint64(7), h, arrived)
        at = uint64(group * LANES)
        for lane, place in enumerate((a, b, c, d, e, f, g, h)):
            ends[at + uint64(lane)] = place


@inline
def _step(
    tree: tuple[np.ndarray, np.ndarray, int], lane: int, place: int, arrived: int
) -> tuple[int, int]:
    nodes, values, mask = tree
    node = nodes[place]
    feature = uint64(node.test >> INDEX_SHIFT) & mask
    child = uint32(node.child + (values[feature * uint64(LANES) + lane] > node.number))
    return choose(node.test & LEAF == 0, child, place), uint32(arrived & node.test)
