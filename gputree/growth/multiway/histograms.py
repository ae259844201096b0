"""The histograms of some nodes on the host, with their empty bins left out.

A node with far fewer rows than a histogram has bins is summed directly from its rows, because
clearing and reading a dense histogram would cost more. The sums are the same.

Fast path MULTIWAY_ROWS: 1.15 x as fast for C4.5.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputree.growth.multiway.impurity import WHOLE
from gputree.kernels.backend import Backend
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import COUNT, WEIGHT, TreeInputs, max_histogram_length
from gputree.kernels.numba.intrinsics import trailing_zeros
from gputree.kernels.numba.jit import kernel
from gputree.kernels.spans import offsets_of

_SUMS_AT_ONCE = 1 << 20
_BINS_PER_ROW = 2  # With more bins than this for each row, a node is summed from its rows.


class SparseHistograms(NamedTuple):
    """Candidate ``j`` of node ``i`` starts at ``bounds[i * candidates + j]``."""

    bounds: np.ndarray
    bins: np.ndarray  # int32, ascending within a feature
    stats: np.ndarray  # int64 [n, width], as ``impurity`` describes them
    branches: np.ndarray  # int32, for a search to fill


class HistogramReader:
    """Reads the histograms of one tree's nodes. Its builder has all features in one batch."""

    def __init__(self, backend: Backend, inputs: TreeInputs, builder: TreeBuilder) -> None:
        self._backend = backend
        self._inputs = inputs
        self._builder = builder
        self._targets = None if inputs.targets is None else backend.read(inputs.targets)
        self._histogram_length = max_histogram_length(inputs.bins)
        self._features = inputs.features[0]
        self.width = inputs.split_params.stats.width + (0 if self._targets is None else 2)

    @cached_property
    def _distances(self) -> TreeBuilder:
        """A second builder, whose row statistics are a squared distance and a distance."""
        return self._backend.tree_builder(self._inputs)

    def read(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, SparseHistograms, np.ndarray]]:
        """Yield some indices into ``nodes``, their histograms, and half their targets' ranges."""
        sizes = nodes["stop"] - nodes["start"]
        sums_per_bin = len(self._features) * self.width
        is_small = (sizes * _BINS_PER_ROW < self._histogram_length) & is_on(FastPath.MULTIWAY_ROWS)
        large = np.flatnonzero(~is_small)
        small = np.flatnonzero(is_small)
        step = int(
            np.clip(
                _SUMS_AT_ONCE // (sums_per_bin * self._histogram_length), 1, self._builder.n_slots
            )
        )
        for first in range(0, len(large), step):
            some = large[first : first + step]
            yield some, *self._from_histograms(nodes[some])
        shares = np.cumsum(sizes[small]) * sums_per_bin // _SUMS_AT_ONCE
        for some in np.split(small, np.flatnonzero(np.diff(shares)) + 1) if len(small) else ():
            yield some, *self._from_rows(nodes[some])

    def _from_histograms(self, nodes: np.ndarray) -> tuple[SparseHistograms, np.ndarray]:
        histograms = _histograms(self._builder, nodes)
        half_ranges = np.ones(len(nodes))
        occupied = np.nonzero(histograms[..., COUNT])
        stats = histograms[occupied]
        if self._targets is not None:
            rows, row_stats = self._builder.node_rows(nodes)
            bounds = offsets_of(nodes["stop"] - nodes["start"])
            on_host = map(self._backend.read, (rows, row_stats))
            pairs, half_ranges = measure_targets(self._targets, bounds, *on_host)
            self._distances.replace_rows(rows, self._backend.upload(pairs))
            nodes["start"] = bounds[:-1]
            nodes["stop"] = bounds[1:]
            nodes["depth"] = 0
            stats = np.hstack([stats, _histograms(self._distances, nodes)[occupied][:, WEIGHT:]])
        bounds = offsets_of(np.bincount(occupied[0] * len(self._features) + occupied[1]))
        bins = occupied[2].astype(np.int32)
        return SparseHistograms(bounds, bins, stats, np.zeros_like(bins)), half_ranges

    def _from_rows(self, nodes: np.ndarray) -> tuple[SparseHistograms, np.ndarray]:
        read = self._backend.read
        rows, row_stats = self._builder.node_rows(nodes)
        table = np.ascontiguousarray(read(self._inputs.bins.by_column.take(rows, 1)), np.uint16)
        sums = read(row_stats).astype(np.int64, copy=False)
        half_ranges = np.ones(len(nodes))
        bounds = offsets_of(nodes["stop"] - nodes["start"])
        if self._targets is not None:
            pairs, half_ranges = measure_targets(self._targets, bounds, read(rows), sums)
            sums = np.hstack([sums, pairs])
        return _count(
            table, self._features, sums, bounds, self._histogram_length, self.width
        ), half_ranges


def _histograms(builder: TreeBuilder, nodes: np.ndarray) -> np.ndarray:
    nodes["slot"] = np.arange(len(nodes))
    nodes["sibling_slot"] = -1
    builder.histogram(nodes, 0)
    return builder.read(builder.pool(len(nodes))[: len(nodes)])


@kernel
def measure_targets(
    targets: np.ndarray, bounds: np.ndarray, rows: np.ndarray, row_stats: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance and distance, and each node's unit of distance.

    Measuring within the node keeps a variance sharp, however far the node is from the others.
    """
    pairs = np.empty((len(rows), 2), np.int64)
    half_ranges = np.empty(len(bounds) - 1)
    for node in range(len(half_ranges)):
        low = np.inf
        high = -np.inf
        weight = 0
        for i in range(bounds[node], bounds[node + 1]):
            low, high = min(low, targets[rows[i]]), max(high, targets[rows[i]])
            weight += row_stats[i, 0]
        middle = 0.5 * low + 0.5 * high
        half_ranges[node] = half_range = max(high - middle, middle - low)
        for i in range(bounds[node], bounds[node + 1]):
            distance = (targets[rows[i]] - middle) / half_range if half_range else 0.0
            weighted = row_stats[i, 0] / weight * WHOLE * distance
            pairs[i, 0] = np.rint(weighted * distance)
            pairs[i, 1] = np.rint(weighted)
    return pairs, half_ranges


@kernel
def _count(
    table: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
    nodes: np.ndarray,
    histogram_length: int,
    width: int,
) -> SparseHistograms:
    """Sum rows into sparse histograms.

    ``table`` is [features, rows], ``sums`` is [rows, 2 or 4], and node i has the rows from
    ``nodes[i]`` up to ``nodes[i + 1]``.
    """
    most = len(sums) * len(features)
    bounds = np.zeros((len(nodes) - 1) * len(features) + 1, np.int64)
    n = 0
    bins = np.empty(most, np.int32)
    stats = np.empty((most, width), np.int64)
    marks = np.zeros(histogram_length // 64 + 1, np.uint64)
    positions = np.empty(histogram_length, np.int64)
    for node in range(len(nodes) - 1):
        for j, feature in enumerate(features):
            last_word = 0
            for i in range(nodes[node], nodes[node + 1]):
                word = table[feature, i] >> 6
                bit = np.uint64(table[feature, i] & 63)
                marks[word] |= np.uint64(1) << bit
                last_word = max(last_word, word)
            for word in range(last_word + 1):
                while marks[word]:
                    at = 64 * word + np.int64(trailing_zeros(marks[word]))
                    marks[word] &= marks[word] - np.uint64(1)
                    bins[n] = at
                    stats[n] = 0
                    positions[at] = n
                    n = n + 1
            for i in range(nodes[node], nodes[node + 1]):
                at = positions[table[feature, i]]
                stats[at, COUNT] += 1
                if sums.shape[1] == 2:
                    stats[at, 1 + sums[i, 1]] += sums[i, 0]
                else:
                    for k in range(sums.shape[1]):
                        stats[at, 1 + k] += sums[i, k]
            bounds[node * len(features) + j + 1] = n
    return SparseHistograms(bounds, bins[:n], stats[:n], np.zeros(n, np.int32))
