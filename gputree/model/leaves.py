"""What the leaves of a tree hold, as a table with a row for each.

``kernels/layouts.py`` describes leaves of one output. Two kinds of tree keep more in ``fractions``:

- With several outputs, every leaf has a row there. It holds the outputs' values, or their class
  fractions one output after another, each padded with zeros to the most classes of any.
- Under the absolute error, a node's median and impurity do not follow from those of its leaves.
  So the tree's rows end with the medians of all its nodes, and then their impurities.
"""

from typing import NamedTuple

import numpy as np

from gputree.criteria import Criterion
from gputree.kernels.layouts import FRACTIONS_AT, HAS_FRACTIONS, INDEX_SHIFT, IS_LEAF, Trees
from gputree.model.trees import tree_of_nodes


class LeafKind(NamedTuple):
    criterion: Criterion  # the squared error for boosted trees, whatever their loss
    n_classes: int = 0  # the most of any output; 0 for numbers
    n_outputs: int = 1
    scales: tuple[float, ...] = ()  # Several numeric outputs are divided by these to be compared.

    def comparable(self, by_output: np.ndarray) -> np.ndarray:
        """Numbers in the units of the outputs, [..., outputs], on the scale of the impurity."""
        return by_output / self.scales if self.scales else by_output

    @property
    def width(self) -> int:
        """The numbers in a leaf's row of the table."""
        return self.n_outputs * max(self.n_classes, 1)

    @property
    def has_medians(self) -> bool:
        return self.criterion.has_medians

    @property
    def leaves_have_rows(self) -> bool:
        """Whether one number is too few for a leaf, so that it may have a row in ``fractions``."""
        return self.n_outputs > 1 or self.n_classes > 2

    @property
    def fractions_width(self) -> int:
        return self.width if self.leaves_have_rows or self.has_medians else 0


class NodeMedians(NamedTuple):
    """Both are float64 [nodes, outputs]."""

    values: np.ndarray
    impurities: np.ndarray  # the mean absolute deviation from the median


def node_medians(tree: Trees) -> NodeMedians:
    n = len(tree.nodes)
    return NodeMedians(tree.fractions[-2 * n : -n], tree.fractions[-n:])


def leaf_values(tree: Trees, kind: LeafKind) -> np.ndarray:
    """Each leaf's values or class fractions, by its index among the leaves: [leaves, width]."""
    leaves = tree.nodes[tree.nodes["test"] & IS_LEAF != 0]
    at = leaves["child"]
    table = np.zeros((len(leaves), kind.width))
    if kind.leaves_have_rows:
        has_row = leaves["test"] & HAS_FRACTIONS != 0
        table[at, leaves["test"] >> INDEX_SHIFT] = 1.0
        table[at[has_row]] = tree.fractions[leaves["number"][has_row].astype(np.int64)]
    else:
        table[at, 0] = 1.0 - leaves["number"]
        table[at, -1] = leaves["number"]
    return table


def leaf_column(trees: Trees, kind: LeafKind, column: int) -> np.ndarray:
    """One column of ``leaf_values`` for many trees: float64 [nodes], with anything at the splits.

    It serves where the whole table would be too large, as with hundreds of classes.
    """
    numbers = trees.nodes["number"]
    if not kind.leaves_have_rows:
        return 1.0 - numbers if kind.n_classes and column == 0 else numbers
    values = votes_for(trees, column)
    with_rows = np.flatnonzero(trees.nodes["test"] & HAS_FRACTIONS)
    first_rows = trees.starts[tree_of_nodes(trees)[with_rows], FRACTIONS_AT]
    values[with_rows] = trees.fractions[first_rows + numbers[with_rows].astype(np.intp), column]
    return values


def votes_for(trees: Trees, k: int) -> np.ndarray:
    """1 at each leaf whose heaviest class is ``k``, and 0 at the others: float64 [nodes]."""
    return (trees.nodes["test"] >> INDEX_SHIFT == k).astype(np.float64)


def with_leaf_values(
    tree: Trees, kind: LeafKind, values: np.ndarray, medians: NodeMedians | None = None
) -> Trees:
    """The tree with other leaves. ``values`` is a table such as ``leaf_values`` gives."""
    numbers = values[:, -1]
    tests = np.full(len(values), IS_LEAF)
    has_row = np.full(len(values), kind.leaves_have_rows)
    tables = [*(medians or ())]
    if kind.n_outputs == 1:  # The heaviest class says all about a pure leaf.
        tests |= values.argmax(axis=1) << INDEX_SHIFT
        has_row &= (np.count_nonzero(values, axis=1) > 1) | (values.max(axis=1) < 1)
    if kind.leaves_have_rows:
        numbers = (np.cumsum(has_row) - 1) * has_row
        tables.insert(0, values[has_row])
    nodes = tree.nodes.copy()
    is_leaf = nodes["test"] & IS_LEAF != 0
    at = nodes["child"][is_leaf]
    nodes["number"][is_leaf] = numbers[at]
    nodes["test"][is_leaf] = (tests | HAS_FRACTIONS * has_row)[at]
    fractions = np.concatenate(tables) if tables else np.empty((0, 0))
    starts = tree.starts.copy()
    starts[1, FRACTIONS_AT] = len(fractions)
    return tree._replace(starts=starts, nodes=nodes, fractions=fractions)
