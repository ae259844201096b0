"""Joining, slicing and hashing runs of fitted trees."""

import hashlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from gputree.kernels.batches import GrownTrees, UnreadTrees
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    INDEXED_BY,
    IS_CATEGORICAL,
    IS_LEAF,
    NODES_AT,
    TREE_NODE,
    Trees,
)
from gputree.kernels.numba.interrupts import result_of
from gputree.kernels.spans import concatenate_ranges

_MARGIN = 1.1  # Later trees may be larger than the first.
_MIN_NODES_FOR_THREAD = 1 << 14  # Fewer are copied before another thread could start.

NO_TREES = Trees(
    np.zeros((1, 4), np.int64),
    np.empty(0, TREE_NODE),
    np.empty(0),
    np.empty(0, np.uint32),
    np.empty(0, np.uint32),
    np.empty((0, 0)),
)


def _copy_into(source: np.ndarray, target: np.ndarray) -> None:
    if source.dtype.names:  # Seen as plain bytes, records are copied ten times as fast.
        source, target = (array.view(f"V{array.itemsize}") for array in (source, target))
    target[...] = source


def _copy_all(copy_into: Callable[..., None], trees: Trees, places: list[np.ndarray]) -> None:
    for addition, place in zip(trees[1:], places, strict=True):
        copy_into(addition, place)


def count(trees: GrownTrees) -> int:
    return len((trees.trees if isinstance(trees, UnreadTrees) else trees).starts) - 1


def on_host(trees: GrownTrees) -> Trees:
    """The trees, which are read from their device if they are still there."""
    return TreeBuffer(trees).finish() if isinstance(trees, UnreadTrees) else trees


def tree_of_nodes(trees: Trees) -> np.ndarray:
    """The number of the tree that each node belongs to."""
    return np.repeat(np.arange(count(trees)), np.diff(trees.starts[:, NODES_AT]))


def thresholds_by_feature(nodes: np.ndarray) -> dict[int, np.ndarray]:
    """Each feature that a split uses, with its distinct thresholds, ascending. Sets have none."""
    splits = nodes[nodes["test"] & IS_LEAF == 0]
    splits = splits[np.argsort(splits["test"])]
    features, firsts = np.unique(splits["test"] >> INDEX_SHIFT, return_index=True)
    return {
        j: np.unique(own["number"][own["test"] & IS_CATEGORICAL == 0])
        for j, own in zip(features.tolist(), np.split(splits, firsts)[1:], strict=True)
    }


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
    """Joins trees as they come. Its arrays grow in place, so a forest is never held twice.

    If it is told how many trees to expect, it reserves space for them from the size of the first.
    One large allocation is filled several times as fast as one that keeps growing. Filling it
    takes 2% of a deep forest's time, so with ``n_threads`` several batches are copied at once.
    """

    def __init__(
        self, first: GrownTrees | None = None, n_expected: int = 0, n_threads: int = 1
    ) -> None:
        self._n_expected = n_expected
        self._n_threads = n_threads
        self._copiers = ThreadPoolExecutor(n_threads, "gputree") if n_threads > 1 else None
        self._copies: deque[Future] = deque()
        self._arrays: list[np.ndarray] = []
        self._lengths: list[int] = []  # how much of each array is in use
        if first is not None:
            self.add(first)

    def __len__(self) -> int:
        return self._lengths[0] - 1 if self._arrays else 0

    def add(self, grown: GrownTrees) -> None:
        """Trees that are still on a device are read straight into their places."""
        trees, copy_into = grown if isinstance(grown, UnreadTrees) else (grown, _copy_into)
        if not self._arrays:
            self._reserve(trees)
        starts = trees.starts[1:] + self._arrays[0][len(self)]
        self._extend(0, len(starts))[:] = starts
        places = [self._extend(k, len(addition)) for k, addition in enumerate(trees[1:], 1)]
        if self._copiers and len(trees.nodes) >= _MIN_NODES_FOR_THREAD:
            self._await_copies(self._n_threads - 1)
            self._copies.append(self._copiers.submit(_copy_all, copy_into, trees, places))
        else:
            _copy_all(copy_into, trees, places)

    def _await_copies(self, n_left: int = 0) -> None:
        while len(self._copies) > n_left:
            result_of(self._copies.popleft())

    def _extend(self, k: int, n: int) -> np.ndarray:
        """The next ``n`` elements of array ``k``. The view is valid until the array grows."""
        array = self._arrays[k]
        start = self._lengths[k]
        stop = self._lengths[k] = start + n
        if stop > len(array):
            self._await_copies()  # Resizing may move the array.
            array.resize((stop, *array.shape[1:]), refcheck=False)
        return array[start:stop]

    def _reserve(self, first: Trees) -> None:
        def empty(factor: float) -> list[np.ndarray]:
            return [np.empty((int(factor * len(a)), *a.shape[1:]), a.dtype) for a in first]

        try:  # Pages take no memory until they are written.
            self._arrays = empty(max(1, _MARGIN * self._n_expected / max(count(first), 1)))
        except MemoryError:  # The estimate may be far too high.
            self._arrays = empty(1)
        self._arrays[0][0] = 0
        self._lengths = [1] + [0] * len(INDEXED_BY)

    def snapshot(self) -> Trees:
        self._await_copies()
        return Trees(*(a[:n].copy() for a, n in zip(self._arrays, self._lengths, strict=True)))

    def finish(self) -> Trees:
        """Hand the arrays over, and start empty again."""
        self._await_copies()
        arrays = self._arrays
        self._arrays = []
        for array, n in zip(arrays, self._lengths, strict=True):
            array.resize((n, *array.shape[1:]), refcheck=False)
        return Trees(*arrays)


def fingerprint(trees: Trees, *others: np.ndarray) -> str:
    """SHA-256 of all that decides a prediction, and of the rows in each leaf.

    Leaf weights are left out, so that scaling every sample weight changes nothing.
    """
    digest = hashlib.sha256()
    for array in (trees.starts, trees.nodes, trees.leaf_rows, trees.sets, trees.fractions, *others):
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
