"""Making splits: each as a balanced subtree of binary ones, which the back end partitions by.

    branches 0..3          0..3
                          /    \\
                      0..1      2..3      JOINED
                      /  \\      /  \\
                     0    1    2    3
"""

from typing import NamedTuple

import numpy as np

from gputree.growth.textbook.search import Splits
from gputree.kernels import arithmetic
from gputree.kernels.backend import Backend, OpenGrove
from gputree.kernels.layouts import (
    JOINED,
    NODE,
    ROWS,
    SPLIT,
    Bins,
    Found,
    Grown,
    set_words,
)
from gputree.kernels.spans import bounds_of, spanned


class Level(NamedTuple):
    """Leaves of the growing tree. ``nodes["depth"]`` says only which buffer holds the entries."""

    ids: np.ndarray
    nodes: np.ndarray  # NODE
    totals: np.ndarray
    depths: np.ndarray

    def take(self, which: np.ndarray) -> "Level":
        return Level._make(array[which] for array in self)


class Divider:
    """Splits the nodes of one tree, and keeps the record. A set of bins has ``words`` words."""

    def __init__(self, backend: Backend, grove: OpenGrove, bins: Bins, words: int) -> None:
        self._backend, self._grove, self._bins, self._words = backend, grove, bins, words
        self._n_nodes = 1
        self._made = [(np.empty(0, np.int64), np.empty(0, SPLIT), np.empty((0, words), np.uint32))]
        self._leaves: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def note(self, level: Level, targets: np.ndarray) -> None:
        """Record what some nodes hold, in case they stay leaves."""
        self._leaves.append((level.ids, level.totals, targets))

    def grown(self) -> Grown:
        """The tree so far. Its splits' ``missing_left`` has the JOINED flag as well."""
        ids, splits, sets = map(np.concatenate, zip(*self._made, strict=True))
        leaves, totals, targets = map(np.concatenate, zip(*self._leaves, strict=True))
        references = np.empty(self._n_nodes, np.int32)
        references[leaves] = ~np.arange(len(leaves))
        references[ids] = np.arange(len(ids))
        splits["left"], splits["right"] = references[splits["left"]], references[splits["right"]]
        return Grown(references[:1], splits.astype(SPLIT), sets, totals, targets)

    def divide(self, level: Level, splits: Splits, moves: bool) -> tuple[Level, np.ndarray]:
        """The children of ``level``, which has a node for each split; and the entries of each
        split's unknown cell. Without ``moves``, nobody will read the children's entries."""
        firsts, edges = bounds_of(splits.n_branches), bounds_of(splits.n_members)
        rows_before, members = bounds_of(splits.cells[:, ROWS]), np.append(splits.members, 0)
        nodes, unknown = self._set_unknown_aside(level.nodes, splits)
        ids, owners, low, high = level.ids, np.arange(len(nodes)), firsts[:-1], firsts[1:]
        child_ids, children = np.empty(firsts[-1], np.int64), np.empty(firsts[-1], NODE)
        flags = 0
        while len(ids):
            middle, default = (low + high) // 2, (firsts[:-1] + splits.defaults)[owners]
            features, missing_left = splits.features[owners], (low <= default) & (default < middle)
            tests = _tests(features, members[edges[middle] - 1], missing_left)
            is_empty = splits.n_members[middle] == 0
            tests["high"] = np.where(is_empty, self._bins.n_bins[features], members[edges[middle]])
            others = np.where(missing_left, edges[[middle, high]], edges[[low, middle]])
            sets = self._sets(tests, members, *others)
            n_left = rows_before[middle] - rows_before[low]
            if moves:
                self._partition(nodes, tests, sets, n_left)

            tests["left"] = self._n_nodes + np.arange(len(ids))
            tests["right"] = tests["left"] + len(ids)
            tests["missing_left"] |= flags
            self._made.append((ids, tests, sets))
            self._n_nodes, flags = self._n_nodes + 2 * len(ids), JOINED

            ids, nodes = np.append(tests["left"], tests["right"]), _halves(nodes, n_left)
            owners, low, high = np.tile(owners, 2), np.append(low, middle), np.append(middle, high)
            done = high - low == 1
            child_ids[low[done]], children[low[done]] = ids[done], nodes[done]
            ids, nodes, owners, low, high = (a[~done] for a in (ids, nodes, owners, low, high))

        parents = np.repeat(np.arange(len(level.ids)), splits.n_branches)
        ranks = np.arange(len(parents)) - firsts[parents]
        children["key"] = _child_keys(level.nodes["key"][parents], ranks)
        return Level(child_ids, children, splits.cells, level.depths[parents] + 1), unknown

    def _sets(
        self, tests: np.ndarray, members: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> np.ndarray:
        """Every bin goes with the missing ones, but for ``members[start:stop]``."""
        categorical = self._bins.categorical[tests["feature"]]
        sets = np.zeros((len(tests), self._words), np.uint32)
        sets[categorical & (tests["missing_left"] != 0)] = 0xFFFFFFFF
        stops = np.where(categorical, stops, starts)
        rows, bins = (
            np.repeat(np.arange(len(tests)), stops - starts),
            members[spanned(starts, stops)],
        )
        np.bitwise_xor.at(sets, (rows, bins >> 5), (1 << (bins & 31)).astype(np.uint32))
        return sets

    def _partition(
        self, nodes: np.ndarray, tests: np.ndarray, sets: np.ndarray, n_left: np.ndarray
    ) -> None:
        some = nodes["stop"] > nodes["start"]
        left = np.zeros((some.sum(), self._grove.root_totals.shape[1]), np.int64)
        left[:, ROWS] = n_left[some]
        sets = np.ascontiguousarray(sets[some, : set_words(self._bins)])
        if len(left):
            self._grove.partition(nodes[some], Found(tests[some], left, sets))

    def _set_unknown_aside(
        self, nodes: np.ndarray, splits: Splits
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nodes without the entries that their branches will share, and those entries."""
        known, unknown = nodes.copy(), nodes.copy()
        unknown["start"] = unknown["stop"]
        if len(some := np.flatnonzero(splits.unknown[:, ROWS])):
            missing = self._bins.n_bins[splits.features[some]].astype(np.int64)
            tests, each = _tests(splits.features[some], missing - 1, False), np.arange(len(some))
            n_known = (nodes["stop"] - nodes["start"] - splits.unknown[:, ROWS])[some]
            sets = ~self._sets(tests, missing, each, each + 1)
            self._partition(nodes[some], tests, sets, n_known)
            known[some], unknown[some] = np.split(_halves(nodes[some], n_known), 2)
        return known, unknown

    def share(self, children: Level, splits: Splits, unknown: np.ndarray) -> "Sharing":
        """C4.5's fractional rows: each child's part of its parent's unknown entries."""
        parents = np.repeat(np.arange(len(unknown)), splits.n_branches)
        weights = children.totals[:, 1:].sum(1)
        fractions = weights / np.add.reduceat(weights, bounds_of(splits.n_branches)[:-1])[parents]
        added = np.rint(splits.unknown[parents] * fractions[:, None]).astype(np.int64)
        added[:, ROWS] = splits.unknown[parents, ROWS]
        children.totals[weights > 0] += added[weights > 0]
        return Sharing(unknown[parents], fractions)

    def gather(self, level: Level, sharing: "Sharing") -> None:
        """Give ``level`` its own and its shared entries, and drop those of all other nodes."""
        pieces = np.empty(2 * len(level.ids), NODE)
        pieces[::2], pieces[1::2] = level.nodes, sharing.entries
        sizes, factors = pieces["stop"] - pieces["start"], np.ones(len(pieces))
        factors[1::2] = sharing.fractions
        rows, statistics = self._grove.entries(pieces)
        weights = np.rint(statistics[:, 0] * self._backend.upload(np.repeat(factors, sizes)))
        statistics[:, 0] = np.maximum(weights.astype(np.int64), 1)
        self._grove.refill(rows, statistics)
        bounds = bounds_of(sizes)[::2]
        level.nodes["start"], level.nodes["stop"], level.nodes["depth"] = bounds[:-1], bounds[1:], 0


class Sharing(NamedTuple):
    entries: np.ndarray  # NODE
    fractions: np.ndarray


def _tests(features: np.ndarray, low: np.ndarray, missing_left: np.ndarray | bool) -> np.ndarray:
    tests = np.zeros(len(features), SPLIT)
    tests["feature"], tests["low"], tests["missing_left"] = features, low, missing_left
    return tests


def _halves(nodes: np.ndarray, n_left: np.ndarray) -> np.ndarray:
    """The left children of some partitioned nodes, and then the right ones."""
    halves, n = np.tile(nodes, 2), len(nodes)
    halves["stop"][:n] = halves["start"][n:] = nodes["start"] + n_left
    halves["depth"] += 1
    return halves


def _child_keys(keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return arithmetic.stream(np.uint64(0), keys.view(np.int64) + ranks)
