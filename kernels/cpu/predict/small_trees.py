"""Many small trees, rewritten once as the ``Program`` that ``sweep.py`` runs."""

from typing import Any

import numpy as np

from gputree.kernels.chunks import Chunk
from gputree.kernels.cpu.binning.bin_values import bin_values
from gputree.kernels.cpu.predict.route import LONG_VISITS, SWEPT_NODES
from gputree.kernels.cpu.predict.sweep import ANSWERS, PAGE, SPLIT, Program, sweep_tiles
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MAX_BINS,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    BinnedData,
    Trees,
)
from gputree.kernels.sparse import bin_sparse, dense_columns

_MIN_ROWS = 512
_EXPANDED_BINS = 32 << 20  # of a sparse matrix, at a time


def can_sweep(trees: Trees, n_rows: int) -> bool:
    """Whether there are enough rows and small trees that it pays to bin the rows first."""
    n_trees = len(trees.starts) - 1
    return (
        is_on(FastPath.SWEEP)
        and n_rows >= _MIN_ROWS
        and 8 <= n_trees < len(trees.nodes) < 2 * MAX_BINS - 2
        and np.diff(trees.starts[:, NODES_AT]).max() <= SWEPT_NODES
    )


class SmallTrees:
    def __init__(self, trees: Trees) -> None:
        sizes = np.diff(trees.starts[:, NODES_AT])
        tree_of = np.repeat(np.arange(len(sizes)), sizes)
        is_leaf = trees.nodes["test"] & IS_LEAF != 0
        at = np.flatnonzero(~is_leaf)
        nodes = trees.nodes[at]
        starts = np.searchsorted(tree_of[at], np.arange(len(sizes) + 2))
        places = _places(trees, at, tree_of[at], starts)
        values = np.full((len(sizes) + 1, places.max() + 1), -0.0)
        values[tree_of[is_leaf], places[is_leaf]] = trees.nodes["number"][is_leaf]

        splits = np.zeros(len(at), SPLIT)
        splits["place"] = places[at]
        is_set = nodes["test"] & IS_CATEGORICAL != 0
        pages = self._number_thresholds(nodes[~is_set], splits, np.flatnonzero(~is_set))
        first_words = trees.starts[tree_of[at[is_set]], SETS_AT] + nodes["number"][is_set]
        sets = nodes["test"][is_set], first_words.astype(np.int64), trees.sets
        lookups = self._tabulate_sets(*sets, splits, np.flatnonzero(is_set))
        splits["column"][is_set] += len(pages)
        self._program = Program(splits, starts, values, pages, *lookups)

    def _number_thresholds(
        self, nodes: np.ndarray, splits: np.ndarray, at: np.ndarray
    ) -> np.ndarray:
        """Give each threshold a bin, write the tests of ``splits[at]``, and return the pages."""
        self._numeric, features = np.unique(nodes["test"] >> INDEX_SHIFT, return_inverse=True)
        # Complex numbers sort by feature, then by threshold.
        pairs = np.empty(len(nodes), np.complex128)
        pairs.real, pairs.imag = features, nodes["number"]
        distinct = np.unique(pairs[pairs.imag < np.inf])
        owners = distinct.real.astype(np.intp)
        n_bins = np.bincount(owners, minlength=len(self._numeric)).astype(np.int32) + 1
        most = int(n_bins.max(initial=1))
        bounds = np.full((len(n_bins), 1 << most.bit_length()), np.inf)
        bounds[owners, np.arange(len(owners)) - np.searchsorted(owners, owners)] = distinct.imag
        empty = np.empty((0, 0), np.uint8 if most <= 255 else np.uint16)
        no_sets = np.zeros(len(n_bins), np.bool_)
        self._edges = BinnedData(empty, empty, n_bins, no_sets, no_sets, bounds, bounds)

        last_left = np.searchsorted(distinct, pairs) - np.searchsorted(owners, features)
        page, limits = np.divmod(last_left, PAGE)
        shape = len(n_bins) + 1, most // PAGE + 1, 2
        keys = np.ravel_multi_index((features, page, nodes["test"] & MISSING_LEFT == 0), shape)
        keys, splits["column"][at] = np.unique(keys, return_inverse=True)
        splits["mask"][at] = -1
        splits["limit"][at] = limits - 128
        features, page, missing_right = np.unravel_index(keys, shape)
        return np.column_stack([features, page * PAGE, n_bins[features], 255 * missing_right])

    def _tabulate_sets(
        self,
        tests: np.ndarray,
        first_words: np.ndarray,
        sets: np.ndarray,
        splits: np.ndarray,
        at: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Write the tests of the categorical ``splits[at]``, and return the lookups and answers."""
        self._categorical, features = np.unique(tests >> INDEX_SHIFT, return_inverse=True)
        self._n_codes: list[int] = []
        ends = np.append(np.unique(first_words), len(sets))
        n_words = ends[np.searchsorted(ends, first_words, "right")] - first_words
        lookups: list[tuple[int, int]] = []
        answers = [np.empty(0, np.uint32)]
        n_answers = 0
        for feature in range(len(self._categorical)):
            own = np.flatnonzero(features == feature)
            # Every code of a feature has a bit in each of its sets, so the shortest is enough.
            words = sets[first_words[own, None] + np.arange(n_words[own].min())]
            n_codes = 32 * words.shape[1]
            goes_right = np.zeros((len(own) + -len(own) % ANSWERS, n_codes + 1), np.uint8)
            goes_right[: len(own), :-1] = np.unpackbits((~words).view("u1"), 1, bitorder="little")
            goes_right[: len(own), -1] = tests[own] & MISSING_LEFT == 0
            goes_right[7::8] ^= 1  # A byte is greater if its sign bit is clear.
            by_code = goes_right.reshape(-1, ANSWERS, n_codes + 1).transpose(0, 2, 1)
            answers.append(np.packbits(by_code.ravel(), bitorder="little").view(np.uint32))

            column, bit = np.divmod(np.arange(len(own)), 8)
            splits["column"][at[own]] = 4 * len(lookups) + column
            splits["mask"][at[own]] = (1 << bit).astype(np.int8)
            splits["limit"][at[own]] = np.where(bit == 7, -1, 0)
            lookups += [(feature, n_answers + k * (n_codes + 1)) for k in range(len(by_code))]
            n_answers += len(answers[-1])
            self._n_codes.append(n_codes)
        return np.array(lookups, np.int64).reshape(-1, 2), np.concatenate(answers)

    def suits(self, values: Any) -> bool:
        """With many features for each tree, binning them would take longer than a walk."""
        if not isinstance(values, np.ndarray):
            return not len(self._categorical)
        return len(self._numeric) + len(self._categorical) <= 4 * (len(self._program.values) - 1)

    def predict(self, values: Any, initial: np.ndarray, n_threads: int) -> np.ndarray:
        """Predict under SUM_NUMBERS, from an array or from a SciPy CSR matrix."""
        n_rows = values.shape[0]
        numeric, edges = self._numeric, self._edges
        sums = np.tile(initial, (n_rows, 1))
        codes = np.empty((len(self._categorical), n_rows), np.int32)
        if isinstance(values, np.ndarray):
            for j, feature in enumerate(self._categorical):
                codes[j] = np.fmin(values[:, feature], self._n_codes[j])
            bins = np.empty((len(numeric), n_rows), edges.by_row.dtype)
            if len(numeric):
                is_all = len(numeric) == values.shape[1]
                chunk = Chunk(values if is_all else [values[:, j] for j in numeric.tolist()])
                bin_values(chunk, edges._replace(by_column=bins), 0, n_threads)
            self._add(bins, codes, sums, n_threads)
            return sums
        values = values[:, numeric]
        step = _EXPANDED_BINS // len(numeric)
        for first in range(0, n_rows, step):
            part = values[first : first + step].tocsc()
            sparse = bin_sparse(part, np.zeros(len(numeric)), edges)
            bins = dense_columns(sparse, np.arange(len(numeric)), part.shape[0])
            self._add(bins, codes, sums[first : first + step], n_threads)
        return sums

    def _add(self, bins: np.ndarray, codes: np.ndarray, sums: np.ndarray, n_threads: int) -> None:
        n_visits = len(sums) * len(self._program.values)
        arguments = self._program, bins, codes, sums
        long = n_visits > 16 * LONG_VISITS
        parallel_run(threads_for(n_visits, n_threads), sweep_tiles, *arguments, long=long)


def _places(trees: Trees, at: np.ndarray, tree_of: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The place of every node, given the indices of the splits, their trees and their starts."""
    left = trees.starts[tree_of, NODES_AT] + trees.nodes["child"][at]
    places = np.zeros(len(trees.nodes), np.int64)
    places[left + 1] = np.arange(len(at)) - starts[tree_of] + 1
    # Each pass doubles the steps from a left child up to the ancestor whose place it has.
    ancestors = np.arange(len(trees.nodes))
    ancestors[left] = at
    for _ in range(SWEPT_NODES.bit_length()):
        ancestors = ancestors[ancestors]
    return places[ancestors]
