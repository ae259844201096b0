"""The arguments that the growth kernels share. Their twins are in ``entries.cuh``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.layouts import TWO_CLASS_GINI, Array, Planting, Rules, cell_count, set_words


class Entries(NamedTuple):
    rows: Array
    statistics: Array
    size: np.int64


class Table(NamedTuple):
    by_row: Array
    by_column: Array
    n_bins: Array
    categorical: Array
    centres: Array | None
    candidates: Array
    targets: Array | None
    n_rows: np.int64
    row_length: np.int32
    n_cells: np.int32
    n_centres: np.int32
    n_candidates: np.int32
    set_words: np.int32


class KernelRules(NamedTuple):
    cell_width: np.int32
    max_depth: np.int32
    min_rows_split: np.int32
    min_rows_leaf: np.int32
    n_drawn: np.int32
    shuffled: np.bool_
    random_cuts: np.bool_
    heavier_by_rows: np.bool_


class Tiles(NamedTuple):
    nodes: Array
    firsts: Array
    n_nodes: np.int32


class Batch:
    """The device's side of some growing trees, and the kernels that are compiled for them."""

    def __init__(self, gpu: Gpu, planting: Planting) -> None:
        bins, self.rules = planting.bins, planting.rules
        self.gpu, self.statistic = gpu, planting.statistics.dtype
        self.n_cells, self.set_words = cell_count(bins), set_words(bins)
        self.n_features, self.n_candidates = len(bins.n_bins), planting.features.shape[1]
        self.slot_size = self.rules.n_drawn * self.n_cells * self.rules.width
        # Whether every sum fits 32 bits.
        self.narrow = self.statistic == np.int32 and self.rules.criterion <= TWO_CLASS_GINI
        self.kernel_rules = _kernel_rules(self.rules)
        n_rows, row_length = bins.by_row.shape
        sizes = row_length, self.n_cells, bins.centres.shape[1], self.n_candidates, self.set_words
        self.table = Table(
            bins.by_row,
            bins.by_column,
            gpu.upload(bins.n_bins),
            gpu.upload(bins.categorical),
            gpu.upload(bins.centres) if self.rules.random_cuts else None,
            gpu.upload(planting.features),
            planting.targets,
            np.int64(n_rows),
            *map(np.int32, sizes),
        )
        size = len(planting.features) * n_rows
        rows, statistics = gpu.empty(2 * size, np.uint32), gpu.empty((2 * size, 2), self.statistic)
        self.entries = Entries(rows, statistics, np.int64(size))

    def kernel(self, file: str, name: str, **defines: object) -> Callable[..., None]:
        types = {"BIN": self.table.by_row.dtype, "STATISTIC": self.statistic}
        return self.gpu.kernel(file, name, CRITERION=self.rules.criterion, **types, **defines)

    def lot_size(self, first_rank: int) -> int:
        return min(self.rules.n_drawn, self.n_candidates - first_rank)

    def tiles(self, nodes: np.ndarray, most_entries: int) -> tuple[Tiles, int]:
        """The nodes cut into tiles, and how many those are."""
        firsts = np.zeros(len(nodes) + 1, np.int32)
        np.cumsum(-((nodes["start"] - nodes["stop"]) // most_entries), out=firsts[1:])
        tiles = Tiles(self.gpu.upload(nodes), self.gpu.upload(firsts), np.int32(len(nodes)))
        return tiles, int(firsts[-1])


def _kernel_rules(rules: Rules) -> KernelRules:
    min_rows_split = max(rules.min_rows_split, 2 * rules.min_rows_leaf)
    counts = rules.width, rules.max_depth, min_rows_split, rules.min_rows_leaf, rules.n_drawn
    flags = rules.shuffled, rules.random_cuts, rules.heavier_by_rows
    return KernelRules._make(
        [*(np.int32(min(n, 2**31 - 1)) for n in counts), *map(np.bool_, flags)]
    )
