"""Following rows from the root of a fitted tree to their leaves.

Eight rows take each step together. They do not wait for each other, so their cache misses
overlap, and a row that has reached its leaf stays there, so no step has a branch.
"""

import numpy as np
from numba import uint32, uint64

from gputree.kernels.intrinsics import choose
from gputree.kernels.jit import inline, routine
from gputree.kernels.layouts import INDEX_SHIFT, IS_LEAF
from gputree.kernels.split_rules import (
    value_goes_right,
)

INTERLEAVED_ROWS = 8
Source = tuple[np.ndarray, int, int]  # flat memory, with its steps between rows and columns


@routine
def walk(
    nodes: np.ndarray,
    sets: np.ndarray,
    source: Source,
    bin_values: np.ndarray | None,
    leaf_nodes: np.ndarray,
) -> None:
    """Write the index of each row's leaf among the nodes to ``leaf_nodes``, which is uint32.

    With ``bin_values``, the source holds bins, and that table their values.
    """
    values = source[0]
    row_step = uint64(source[1])
    column_step = uint64(source[2])
    leaf_nodes[:] = 0
    for first in range(0, len(leaf_nodes), INTERLEAVED_ROWS):
        arrived = 0
        while not arrived:
            arrived = IS_LEAF
            for row in range(uint64(first), uint64(min(first + INTERLEAVED_ROWS, len(leaf_nodes)))):
                position = uint64(leaf_nodes[row])
                node = nodes[position]
                walking = node.test & IS_LEAF == 0
                feature = choose(walking, uint64(node.test >> INDEX_SHIFT), uint64(0))
                gathered = values[row * row_step + feature * column_step]
                x = np.float64(gathered) if bin_values is None else bin_values[feature, gathered]
                leaf_nodes[row] = choose(
                    walking, uint64(node.child + value_goes_right(node, x, sets)), position
                )
                arrived &= node.test


@routine
def lay_out(source: Source, n_rows: int, n_features: int, tiles: np.ndarray) -> bool:
    """Copy rows to ``tiles``, and return whether they have no missing value.

    ``tiles`` is [groups, features * INTERLEAVED_ROWS].
    """
    values = source[0]
    row_step = uint64(source[1])
    column_step = uint64(source[2])
    complete = True
    for row in range((n_rows + INTERLEAVED_ROWS - 1) // INTERLEAVED_ROWS * INTERLEAVED_ROWS):
        at = uint64(min(row, n_rows - 1)) * row_step
        tile = tiles[row // INTERLEAVED_ROWS]
        for feature in range(uint64(n_features)):
            x = values[at + feature * column_step]
            tile[feature * uint64(INTERLEAVED_ROWS) + uint64(row % INTERLEAVED_ROWS)] = x
            complete &= x == x
    return complete


@routine
def walk_tiles(nodes: np.ndarray, tiles: np.ndarray, leaf_nodes: np.ndarray) -> None:
    """``walk`` in under half the instructions, for numeric splits and no missing values.

    A tile has a power of two of features, so that a mask keeps a leaf's class inside it.
    """
    mask = uint32(tiles.shape[1] // INTERLEAVED_ROWS - 1)
    for group in range(len(leaf_nodes) // INTERLEAVED_ROWS):
        tree = nodes, tiles[group], mask
        a = b = c = d = e = f = g = h = uint32(0)  # by name, so that they stay in registers
        arrived = uint32(0)
        while not arrived:
            a, arrived = _step(tree, uint64(0), a, uint32(IS_LEAF))
            b, arrived = _step(tree, uint64(1), b, arrived)
            c, arrived = _step(tree, uint64(2), c, arrived)
            d, arrived = _step(tree, uint64(3), d, arrived)
            e, arrived = _step(tree, uint64(4), e, arrived)
            f, arrived = _step(tree, uint64(5), f, arrived)
            g, arrived = _step(tree, uint64(6), g, arrived)
            h, arrived = _step(tree, uint64(7), h, arrived)
        at = uint64(group * INTERLEAVED_ROWS)
        for lane, position in enumerate((a, b, c, d, e, f, g, h)):
            leaf_nodes[at + uint64(lane)] = position


@inline
def _step(
    tree: tuple[np.ndarray, np.ndarray, int], lane: int, position: int, arrived: int
) -> tuple[int, int]:
    nodes, values, mask = tree
    node = nodes[position]
    feature = uint64(node.test >> INDEX_SHIFT) & mask
    child = uint32(node.child + (values[feature * uint64(INTERLEAVED_ROWS) + lane] > node.number))
    return choose(node.test & IS_LEAF == 0, child, position), uint32(arrived & node.test)
