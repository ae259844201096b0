"""The tops of trees, rewritten as the ``Program`` that ``sweep.py`` runs."""

import numpy as np

from gputree.kernels.cpu.predict.keys import Keys
from gputree.kernels.cpu.predict.survey import Tops
from gputree.kernels.cpu.predict.sweep import ANSWERS, PAGE, SWEPT_SPLIT, Program
from gputree.kernels.layouts import IS_CATEGORICAL, MISSING_LEFT, NODES_AT, SETS_AT, Trees


def write_program(trees: Trees, tops: Tops, keys: Keys, test_of: np.ndarray) -> Program:
    """``test_of`` has the number of each node's test."""
    in_top = np.arange(tops.splits.shape[1]) < tops.sizes[:, None]
    tree_of = np.repeat(np.arange(len(tops.sizes)), tops.sizes)
    at = trees.starts[tree_of, NODES_AT] + tops.splits[in_top]
    flags, tests = trees.nodes["test"][at], test_of[at]
    columns, missing_right = keys.columns[tests], flags & MISSING_LEFT == 0
    splits = np.empty(len(at), SWEPT_SPLIT)
    splits["place"] = tops.places[in_top]

    own = np.flatnonzero(flags & IS_CATEGORICAL == 0)
    page, limits = np.divmod(keys.limits[tests[own]], PAGE)
    shape = len(keys.features) + 1, int(page.max(initial=0)) + 1, 2
    wanted = np.ravel_multi_index((columns[own], page, missing_right[own]), shape)
    wanted, splits["column"][own] = np.unique(wanted, return_inverse=True)
    splits["mask"][own] = -1
    splits["limit"][own] = limits - 128
    column, page, is_right = np.unravel_index(wanted, shape)
    last_bins = keys.thresholds.counts[column - 1]
    pages = np.column_stack([column, page * PAGE, last_bins, 255 * is_right])

    lookups, answers = np.empty((0, 3), np.int64), np.empty(0, np.uint32)
    if len(own := np.flatnonzero(flags & IS_CATEGORICAL)):
        own = own[np.argsort(columns[own], kind="stable")]
        sets = tree_of[own], trees.nodes["number"][at[own]].astype(np.int64)
        slots, lookups, answers = _tabulate_sets(trees, *sets, columns[own], missing_right[own])
        column, bit = np.divmod(slots, 8)
        splits["column"][own] = len(pages) + column
        splits["mask"][own] = (1 << bit).astype(np.int8)
        splits["limit"][own] = np.where(bit == 7, -1, 0)
    starts = np.concatenate([[0], np.cumsum(tops.sizes), [len(splits)]])
    return Program(splits, starts, pages, lookups, answers)


def _tabulate_sets(
    trees: Trees,
    tree_of: np.ndarray,
    first_words: np.ndarray,
    columns: np.ndarray,
    missing_right: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For splits in the order of their columns: each one's bit, and the lookups and answers."""
    distinct, firsts, counts = np.unique(columns, return_index=True, return_counts=True)
    padded = -(-counts // ANSWERS) * ANSWERS
    slots = np.arange(len(columns)) + np.repeat(np.cumsum(padded) - padded - firsts, counts)
    set_starts, missing = np.zeros((2, padded.sum()), np.int64)
    set_starts[slots] = trees.starts[tree_of, SETS_AT] + first_words
    missing[slots] = missing_right

    # Every code of a feature has a bit in each of its sets, so any of them is long enough. One
    # more word stands for a missing value.
    lengths = [_set_length(trees, tree_of[k], first_words[k]) + 1 for k in firsts]
    n_words = np.repeat(lengths, padded // ANSWERS)
    ends = np.cumsum(n_words)
    at = np.repeat(set_starts.reshape(-1, ANSWERS).T + (n_words - ends), n_words, axis=1)
    goes_right = ~trees.sets.take(at + np.arange(ends[-1]), mode="clip")
    goes_right[:, ends - 1] = missing.reshape(-1, ANSWERS).T
    goes_right[7::8] = ~goes_right[7::8]  # A byte is greater if its sign bit is clear.
    lookups = np.repeat(distinct, padded // ANSWERS), 32 * (ends - n_words), 32 * (n_words - 1)
    return slots, np.column_stack(lookups), _transposed_bits(goes_right).T.ravel()


def _set_length(trees: Trees, tree: int, first_word: int) -> int:
    start, stop = trees.starts[tree : tree + 2]
    nodes = trees.nodes[start[NODES_AT] : stop[NODES_AT]]
    is_later = (nodes["test"] & IS_CATEGORICAL != 0) & (nodes["number"] > first_word)
    return int(nodes["number"][is_later].min(initial=stop[SETS_AT] - start[SETS_AT])) - first_word


def _transposed_bits(words: np.ndarray) -> np.ndarray:
    """Each column of uint32 [32, n] is a square of bits. Swap ever smaller blocks of each."""
    words = np.ascontiguousarray(words)
    for size in (16, 8, 4, 2, 1):
        upper, lower = words.reshape(-1, 2, size * words.shape[1]).swapaxes(0, 1)
        differing = (upper >> size ^ lower) & 0xFFFFFFFF // ((1 << size) + 1)
        lower ^= differing
        upper ^= differing << size
    return words
