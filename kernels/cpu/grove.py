"""A batch of trees growing on the CPU."""

from concurrent.futures import CancelledError
from threading import Event

import numpy as np

from gputree.kernels.cpu.entries import AHEAD, Entries, Table
from gputree.kernels.cpu.histogram import build_histograms, plan_tasks
from gputree.kernels.cpu.partition import partition_nodes
from gputree.kernels.cpu.sampling import plant
from gputree.kernels.cpu.split import split_nodes, uniform_targets
from gputree.kernels.cpu.subtree import RUN, grow_subtrees
from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.layouts import (
    NEWTON,
    ROWS,
    SPLIT,
    Found,
    Grown,
    Planting,
    cell_count,
    empty_grown,
    most_leaves,
    set_words,
)
from gputree.kernels.spans import entry_places

_POOL_BYTES = 256 << 20
_LONGEST_CALL = 1 << 21  # entries in one subtree; about a second, so that Ctrl-C is felt
_LONG_LEVEL = 1 << 28  # entries times features; a subtree costs up to 100 times a level
_LEVELS_FROM = 8192  # under this many entries, a level's calls cost more than they save


class CpuGrove:
    """See ``gputree.kernels.backend.Grove``."""

    def __init__(self, planting: Planting, n_threads: int, abandoned: Event) -> None:
        self._abandoned = abandoned
        bins, rules = planting.bins, planting.rules
        self._rules, self._features, self._n_threads = rules, planting.features, n_threads
        self._targets = np.empty(0) if planting.targets is None else planting.targets
        self._words = set_words(bins)
        self._table = Table(
            bins.by_row.reshape(-1),
            bins.by_column.reshape(-1),
            *bins.by_row.shape,
            cell_count(bins),
            bins.n_bins,
            bins.categorical,
            bins.centres,
        )
        self._entries, self.root_starts, self.root_totals = plant(planting, n_threads)
        self._slot_shape = (rules.n_drawn, self._table.n_cells, rules.width)
        self._pool = np.empty((0, *self._slot_shape), np.int64)
        slot_bytes = 8 * rules.n_drawn * self._table.n_cells * rules.width
        most_nodes = min(self._entries.size, len(self._features) << min(rules.max_depth, 30))
        self.n_slots = max(1, min(_POOL_BYTES // slot_bytes, most_nodes, 1 << 14))
        self.small = self._small()

    def _small(self) -> int:
        """Levels pay where they subtract histograms, or share a tree among threads."""
        if self._rules.criterion == NEWTON:
            return 0
        n_entries, small = int(self.root_totals[:, ROWS].max()), _LONGEST_CALL
        if self._rules.n_drawn == self._features.shape[1]:
            small = min(small, n_entries // 64)
        if len(self._features) < 4 * self._n_threads and self._n_threads > 1:
            small = min(small, n_entries // (8 * self._n_threads))
        return max(small, _LEVELS_FROM, 4 * self._table.n_cells)

    def _threads(self, nodes: np.ndarray, steps_each: int) -> int:
        """How many to use for the next call, if the fit still wants it."""
        if self._abandoned.is_set():
            raise CancelledError
        if self._n_threads == 1:
            return 1
        n_entries = int((nodes["stop"] - nodes["start"]).sum())
        return threads_for(n_entries * steps_each, self._n_threads)

    def histogram(self, nodes: np.ndarray, first_rank: int) -> None:
        # The pool starts small: the allocator then reuses its pages from one round to the next.
        if (needed := max(nodes["slot"].tolist(), default=0) + 1) > len(self._pool):
            n_slots = min(max(4 * needed, 64), self.n_slots)
            kept, self._pool = self._pool, np.empty((n_slots, *self._slot_shape), np.int64)
            self._pool[: len(kept)] = kept
        n_threads = self._threads(nodes, self._rules.n_drawn)
        shared = self._table, self._rules, self._entries, self._features, self._pool
        long = self._entries.size * self._rules.n_drawn > _LONG_LEVEL
        n_lot = min(self._rules.n_drawn, self._features.shape[1] - first_rank)
        tasks = plan_tasks(self._rules, self._entries, nodes, n_lot, n_threads)
        together(n_threads, build_histograms, *shared, nodes, first_rank, tasks, long=long)

    def read_slots(self, n: int) -> np.ndarray:
        return self._pool[:n]

    def load_histograms(self, histograms: np.ndarray) -> None:
        self._pool = histograms

    def split(self, nodes: np.ndarray, totals: np.ndarray, first_rank: int) -> Found:
        n = len(nodes)
        found = Found(np.empty(n, SPLIT), np.empty_like(totals), np.empty((n, self._words), "u4"))
        n_threads = min(n, threads_for(2 * n * self._pool[0].size, self._n_threads))
        shared = self._table, self._rules, self._features, self._pool
        together(n_threads, split_nodes, *shared, nodes, totals, first_rank, found)
        if len(self._targets):
            found.splits["feature"][~np.isnan(self.uniform_targets(nodes))] = -1
        return found

    def partition(self, nodes: np.ndarray, found: Found) -> np.ndarray:
        filled = np.zeros((len(nodes), 2), np.int64)
        shared = self._table, self._entries
        together(self._threads(nodes, 4), partition_nodes, *shared, nodes, found, filled)
        return filled

    def subtrees(self, nodes: np.ndarray, totals: np.ndarray, spare: int) -> Grown:
        shared = self._table, self._rules, self._entries, self._features, self._targets
        # A call takes a bounded share of the entries, so that Ctrl-C is felt between calls.
        shares = np.cumsum(totals[:, ROWS]) // (_LONGEST_CALL * self._n_threads)
        cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1), len(nodes)]
        claimed = np.full(2, spare + -spare % RUN)
        size = (
            claimed[0] + most_leaves(nodes, self._rules).sum() + RUN * len(cuts) * self._n_threads
        )
        grown = empty_grown(len(nodes), int(size), self._rules.width, self._words)
        for part in map(slice, cuts, cuts[1:]):
            roots = nodes[part], totals[part], claimed
            n_threads = min(len(roots[0]), self._threads(roots[0], 8 * self._rules.n_drawn))
            out = grown._replace(roots=grown.roots[part])
            long = self._entries.size * self._rules.n_drawn > _LONG_LEVEL // 100
            together(n_threads, grow_subtrees, *shared, roots, out, long=long)
        return grown

    def entries(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = entry_places(nodes, self._entries.size)
        rows, by_row = self._entries.rows[places], self._entries.by_row
        if not len(by_row):
            return rows, self._entries.statistics.take(places, 0)
        return rows, by_row[
            nodes["tree"].repeat(nodes["stop"] - nodes["start"]) % len(by_row), rows
        ]

    def refill(self, rows: np.ndarray, statistics: np.ndarray) -> None:
        both = np.concatenate([rows, rows, np.zeros(AHEAD, rows.dtype)])
        nowhere = np.empty((0, 0, 2), statistics.dtype)
        self._entries = Entries(both, np.tile(statistics, (2, 1)), nowhere, len(rows))

    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        return uniform_targets(self._entries, self._targets, nodes)
