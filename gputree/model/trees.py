"""Joining, slicing and hashing runs of fitted trees."""

import hashlib

import numpy as np

from gputree.kernels.layouts import FRACTIONS_AT, LEAVES_AT, NODES_AT, SETS_AT, TREE_NODE, Trees
from gputree.kernels.spans import concatenate_ranges

# The column of ``starts`` that indexes each of the other arrays.
INDEXED_BY = {
    "nodes": NODES_AT,
    "leaf_weights": LEAVES_AT,
    "leaf_rows": LEAVES_AT,
    "sets": SETS_AT,
    "fractions": FRACTIONS_AT,
}

NO_TREES = Trees(
    np.zeros((1, 4), np.int64),
    np.empty(0, TREE_NODE),
    np.empty(0),
    np.empty(0, np.uint32),
    np.empty(0, np.uint32),
    np.empty((0, 0)),
)


def count(trees: Trees) -> int:
    return len(trees.starts) - 1


def tree_of_nodes(trees: Trees) -> np.ndarray:
    """The number of the tree that each node belongs to."""
    return np.repeat(np.arange(count(trees)), np.diff(trees.starts[:, NODES_AT]))


def take(trees: Trees, first: int, stop: int) -> Trees:
    """Trees ``first..stop - 1``, sharing their memory."""
    low, high = trees.starts[first], trees.starts[stop]
    arrays = {name: getattr(trees, name)[low[at] : high[at]] for name, at in INDEXED_BY.items()}
    return Trees(trees.starts[first : stop + 1] - low, **arrays)


def gather(trees: Trees, order: np.ndarray) -> Trees:
    """A copy of the trees whose numbers are in ``order``."""
    low, high = trees.starts[order], trees.starts[order + 1]
    arrays = {
        name: getattr(trees, name)[concatenate_ranges(low[:, at], high[:, at])]
        for name, at in INDEXED_BY.items()
    }
    return Trees(np.cumsum(np.vstack([trees.starts[:1], high - low]), axis=0), **arrays)


class TreeBuffer:
    """Joins trees as they come. Its arrays grow in place, so a forest is never held twice."""

    def __init__(self, first: Trees | None = None) -> None:
        self._arrays: list[np.ndarray] = []
        if first is not None:
            self.add(first)

    def __len__(self) -> int:
        return len(self._arrays[0]) - 1 if self._arrays else 0

    def add(self, trees: Trees) -> None:
        if not self._arrays:
            self._arrays = [array.copy() for array in trees]
            return
        additions = trees.starts[1:] + self._arrays[0][-1], *trees[1:]
        for array, addition in zip(self._arrays, additions, strict=True):
            n = len(array)
            array.resize((n + len(addition), *array.shape[1:]), refcheck=False)
            array[n:] = addition

    def snapshot(self) -> Trees:
        return Trees(*(array.copy() for array in self._arrays))

    def finish(self) -> Trees:
        """Hand the arrays over, and start empty again."""
        arrays = self._arrays
        self._arrays = []
        return Trees(*arrays)


def fingerprint(trees: Trees, *others: np.ndarray) -> str:
    """SHA-256 of all that decides a prediction, and of the rows in each leaf.

    Leaf weights are left out, so that scaling every sample weight changes nothing.
    """
    digest = hashlib.sha256()
    for array in (trees.starts, trees.nodes, trees.leaf_rows, trees.sets, trees.fractions, *others):
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
