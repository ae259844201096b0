"""The histograms of some nodes on the host, with their empty bins left out.

A node with far fewer rows than a histogram has bins is tallied from its entries instead, since
clearing and reading the histogram would cost more than the rows. The sums are the same.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from gputree.growth.textbook.cells import WHOLE
from gputree.kernels.backend import Backend, OpenGrove
from gputree.kernels.intrinsics import trailing_zeros
from gputree.kernels.jit import kernel
from gputree.kernels.layouts import ROWS, WEIGHT, Planting, cell_count
from gputree.kernels.spans import bounds_of

_CELLS_AT_ONCE = 1 << 20
_BINS_PER_ROW = 2  # with more, a node is tallied from its entries


class Tallies(NamedTuple):
    """Candidate ``j`` of node ``i`` starts at ``bounds[i * candidates + j]``."""

    bounds: np.ndarray
    bins: np.ndarray  # int32, ascending within a feature
    cells: np.ndarray  # int64 [n, width], as ``cells`` describes them
    branches: np.ndarray  # int32, for a search to fill


def plant(backend: Backend, planting: Planting) -> OpenGrove:
    return cast(OpenGrove, backend.plant(planting))


class Counter:
    """Tallies the nodes of one tree. Its planting draws all the candidate features at once."""

    def __init__(self, backend: Backend, planting: Planting, grove: OpenGrove) -> None:
        self._backend, self._planting, self._grove = backend, planting, grove
        self._targets = None if planting.targets is None else backend.read(planting.targets)
        self._n_cells, self._features = cell_count(planting.bins), planting.features[0]
        self.width = planting.rules.width + (0 if self._targets is None else 2)

    @cached_property
    def _distances(self) -> OpenGrove:
        """A second grove, whose entries bring a square and a distance for their statistics."""
        return plant(self._backend, self._planting)

    def tally(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, Tallies, np.ndarray]]:
        """Yield some indices into ``nodes``, their tallies, and half their targets' ranges."""
        sizes, cell = nodes["stop"] - nodes["start"], len(self._features) * self.width
        is_small = sizes * _BINS_PER_ROW < self._n_cells
        large, small = np.flatnonzero(~is_small), np.flatnonzero(is_small)
        step = int(np.clip(_CELLS_AT_ONCE // (cell * self._n_cells), 1, self._grove.n_slots))
        for first in range(0, len(large), step):
            some = large[first : first + step]
            yield some, *self._from_histograms(nodes[some])
        shares = np.cumsum(sizes[small]) * cell // _CELLS_AT_ONCE
        for some in np.split(small, np.flatnonzero(np.diff(shares)) + 1) if len(small) else ():
            yield some, *self._from_entries(nodes[some])

    def _from_histograms(self, nodes: np.ndarray) -> tuple[Tallies, np.ndarray]:
        histograms, reaches = _histograms(self._grove, nodes), np.ones(len(nodes))
        occupied = np.nonzero(histograms[..., ROWS])
        cells = histograms[occupied]
        if self._targets is not None:
            rows, statistics = self._grove.entries(nodes)
            bounds = bounds_of(nodes["stop"] - nodes["start"])
            on_host = map(self._backend.read, (rows, statistics))
            pairs, reaches = _measure(self._targets, bounds, *on_host)
            self._distances.refill(rows, self._backend.upload(pairs))
            nodes["start"], nodes["stop"], nodes["depth"] = bounds[:-1], bounds[1:], 0
            cells = np.hstack([cells, _histograms(self._distances, nodes)[occupied][:, WEIGHT:]])
        bounds = bounds_of(np.bincount(occupied[0] * len(self._features) + occupied[1]))
        bins = occupied[2].astype(np.int32)
        return Tallies(bounds, bins, cells, np.zeros_like(bins)), reaches

    def _from_entries(self, nodes: np.ndarray) -> tuple[Tallies, np.ndarray]:
        read, (rows, statistics) = self._backend.read, self._grove.entries(nodes)
        table = np.ascontiguousarray(read(self._planting.bins.by_column.take(rows, 1)), np.uint16)
        sums, reaches = read(statistics).astype(np.int64, copy=False), np.ones(len(nodes))
        bounds = bounds_of(nodes["stop"] - nodes["start"])
        if self._targets is not None:
            pairs, reaches = _measure(self._targets, bounds, read(rows), sums)
            sums = np.hstack([sums, pairs])
        return _count(table, self._features, sums, bounds, self._n_cells, self.width), reaches


def _histograms(grove: OpenGrove, nodes: np.ndarray) -> np.ndarray:
    nodes["slot"], nodes["sibling_slot"] = np.arange(len(nodes)), -1
    grove.histogram(nodes, 0)
    return grove.read_slots(len(nodes))


@kernel
def _measure(
    targets: np.ndarray, bounds: np.ndarray, rows: np.ndarray, statistics: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's square and distance, and each node's unit of distance.

    Measuring within the node keeps a variance sharp, however far the node is from the others.
    """
    pairs, reaches = np.empty((len(rows), 2), np.int64), np.empty(len(bounds) - 1)
    for node in range(len(reaches)):
        low, high, weight = np.inf, -np.inf, 0
        for i in range(bounds[node], bounds[node + 1]):
            low, high = min(low, targets[rows[i]]), max(high, targets[rows[i]])
            weight += statistics[i, 0]
        middle = 0.5 * low + 0.5 * high
        reaches[node] = reach = max(high - middle, middle - low)
        for i in range(bounds[node], bounds[node + 1]):
            distance = (targets[rows[i]] - middle) / reach if reach else 0.0
            weighted = statistics[i, 0] / weight * WHOLE * distance
            pairs[i, 0], pairs[i, 1] = np.rint(weighted * distance), np.rint(weighted)
    return pairs, reaches


@kernel
def _count(
    table: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
    nodes: np.ndarray,
    n_cells: int,
    width: int,
) -> Tallies:
    """``table`` is [features, entries] and ``sums`` [entries, 2 or 4]; ``nodes`` bounds them."""
    most = len(sums) * len(features)
    bounds, n = np.zeros((len(nodes) - 1) * len(features) + 1, np.int64), 0
    bins, cells = np.empty(most, np.int32), np.empty((most, width), np.int64)
    marks, places = np.zeros(n_cells // 64 + 1, np.uint64), np.empty(n_cells, np.int64)
    for node in range(len(nodes) - 1):
        for j, feature in enumerate(features):
            last_word = 0
            for i in range(nodes[node], nodes[node + 1]):
                word, bit = table[feature, i] >> 6, np.uint64(table[feature, i] & 63)
                marks[word] |= np.uint64(1) << bit
                last_word = max(last_word, word)
            for word in range(last_word + 1):
                while marks[word]:
                    at = 64 * word + np.int64(trailing_zeros(marks[word]))
                    marks[word] &= marks[word] - np.uint64(1)
                    bins[n], cells[n], places[at], n = at, 0, n, n + 1
            for i in range(nodes[node], nodes[node + 1]):
                at = places[table[feature, i]]
                cells[at, ROWS] += 1
                if sums.shape[1] == 2:
                    cells[at, 1 + sums[i, 1]] += sums[i, 0]
                else:
                    for k in range(sums.shape[1]):
                        cells[at, 1 + k] += sums[i, k]
            bounds[node * len(features) + j + 1] = n
    return Tallies(bounds, bins[:n], cells[:n], np.zeros(n, np.int32))
