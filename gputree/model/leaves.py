"""What the leaves of one tree hold, as a table with a row for each.

``kernels/layouts.py`` describes leaves of one output. Two kinds of tree keep more in ``fractions``:

- With several outputs, every leaf has a row there. It holds the outputs' values, or their class
  fractions one output after another, each padded with zeros to the most classes of any.
- Under the absolute error, a node's median and impurity do not follow from those of its leaves.
  So the tree's rows end with the medians of all its nodes, and then their impurities.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import (
    FRACTIONS_AT,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_LEAF,
    Trees,
)


class LeafKind(NamedTuple):
    criterion: str  # "squared_error" for boosted trees, whatever their loss
    n_classes: int = 0  # the most of any output; 0 for numbers
    n_outputs: int = 1

    @property
    def width(self) -> int:
        """The numbers in a leaf's row of the table."""
        return self.n_outputs * max(self.n_classes, 1)

    @property
    def has_medians(self) -> bool:
        return self.criterion == "absolute_error"

    @property
    def fractions_width(self) -> int:
        is_used = self.n_outputs > 1 or self.n_classes > 2 or self.has_medians
        return self.width if is_used else 0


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
    if kind.n_outputs > 1 or kind.n_classes > 2:
        has_row = leaves["test"] & HAS_FRACTIONS != 0
        table[at, leaves["test"] >> INDEX_SHIFT] = 1.0
        table[at[has_row]] = tree.fractions[leaves["number"][has_row].astype(np.int64)]
    else:
        table[at, 0] = 1.0 - leaves["number"]
        table[at, -1] = leaves["number"]
    return table


def with_leaf_values(tree: Trees, values: np.ndarray, medians: NodeMedians | None = None) -> Trees:
    """The tree with other leaves: ``values`` is [leaves, 1] for a number, or else vector leaves."""
    nodes = tree.nodes.copy()
    is_leaf = nodes["test"] & IS_LEAF != 0
    at = nodes["child"][is_leaf]
    is_vector = values.shape[1] > 1
    nodes["number"][is_leaf] = at if is_vector else values[at, 0]
    nodes["test"][is_leaf] = IS_LEAF | HAS_FRACTIONS * is_vector
    tables = [*([values] if is_vector else []), *(medians or ())]
    fractions = np.concatenate(tables) if tables else np.empty((0, 0))
    starts = tree.starts.copy()
    starts[1, FRACTIONS_AT] = len(fractions)
    return tree._replace(starts=starts, nodes=nodes, fractions=fractions)
