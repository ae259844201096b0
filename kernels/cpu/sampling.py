"""Drawing rows, and turning the drawn rows into the entries of each root."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.arithmetic import below, permute, random_bits
from gputree.kernels.cpu.entries import AHEAD, Entries
from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.intrinsics import fetch_add
from gputree.kernels.jit import kernel, routine
from gputree.kernels.layouts import (
    NEWTON,
    ROWS,
    TWO_CLASS_GINI,
    VALUE,
    WEIGHT,
    Planting,
    Sampling,
)

_TILE = 1 << 14


def draw(sampling: Sampling, keys: np.ndarray) -> np.ndarray:
    draws = np.zeros((len(keys), sampling.n_rows), np.uint32)
    if sampling.cumulative is not None:
        _draw_weighted(keys, sampling.n_draws, sampling.cumulative, draws)
    else:
        _draw_uniform(keys, sampling.n_draws, sampling.replace, draws)
    return draws


@kernel
def _draw_uniform(keys: np.ndarray, n_draws: int, replace: bool, draws: np.ndarray) -> None:
    n_rows = draws.shape[1]
    for tree in range(len(keys)):
        key, counts = keys[tree], draws[tree]
        if replace:
            for i in range(n_draws):
                counts[uint64(below(random_bits(key, i), n_rows))] += 1
        else:
            for row in range(n_rows):
                counts[row] = permute(key, row, n_rows) < n_draws


@kernel
def _draw_weighted(
    keys: np.ndarray, n_draws: int, cumulative: np.ndarray, draws: np.ndarray
) -> None:
    """Each draw takes the first row whose running sum exceeds a uniform integer."""
    n_rows, total = len(cumulative), cumulative[-1]
    # The top bits of that integer index a guide to where its search starts.
    shift = 0
    while total >> shift > n_rows:
        shift += 1
    guide = np.empty((total >> shift) + 1, np.uint32)
    row = 0
    for i in range(len(guide)):
        while row < n_rows - 1 and cumulative[row] <= i << shift:
            row += 1
        guide[i] = row
    for tree in range(len(keys)):
        for i in range(n_draws):
            point = below(random_bits(keys[tree], i), total)
            row = guide[point >> shift]
            while cumulative[row] <= point:
                row += 1
            draws[tree, row] += 1


def plant(planting: Planting, n_threads: int) -> tuple[Entries, np.ndarray, np.ndarray]:
    """The entries of a batch of trees, with the start and the cell of each root."""
    statistics, rules = planting.statistics, planting.rules
    n_trees, n_rows = len(planting.features), statistics.shape[1]
    draws = np.empty((0, 0), np.uint32) if planting.draws is None else planting.draws
    size = n_trees * n_rows  # pages that no entry reaches are never touched
    stay = rules.criterion == NEWTON and planting.draws is None
    entries = Entries(
        np.empty(2 * size + int(AHEAD), np.uint32),
        np.empty((0 if stay else 2 * size, 2), statistics.dtype),
        statistics if stay else np.empty((0, 0, 2), statistics.dtype),
        size,
    )
    starts = np.arange(n_trees) * n_rows
    totals = np.zeros((n_trees, rules.width), np.int64)
    paired = rules.criterion >= TWO_CLASS_GINI
    together(threads_for(size, n_threads), _plant, statistics, draws, paired, entries, totals)
    return entries, starts, totals


@kernel
def _plant(
    ticket: np.ndarray,
    statistics: np.ndarray,
    draws: np.ndarray,
    paired: bool,
    entries: Entries,
    totals: np.ndarray,
) -> None:
    n_rows, width = statistics.shape[1], totals.shape[1]
    n_tiles = (n_rows + _TILE - 1) // _TILE
    cell, once = np.empty(width, np.int64), np.ones(_TILE, np.uint32)
    while True:
        task = fetch_add(ticket, 0, 1)
        if task >= len(totals) * n_tiles:
            break
        tree, first = task // n_tiles, task % n_tiles * _TILE
        last = min(first + _TILE, n_rows)
        source = statistics[tree % len(statistics), first:last]
        counts = draws[tree, first:last] if len(draws) else once[: last - first]
        _sum_tile(source, counts, paired, cell)
        at = tree * n_rows + fetch_add(totals, tree * width, cell[ROWS])
        for k in range(1, width):
            fetch_add(totals, tree * width + k, cell[k])
        stop = at + cell[ROWS]
        _copy_tile(
            source, counts, paired, first, entries.rows[at:stop], entries.statistics[at:stop]
        )


@routine
def _sum_tile(source: np.ndarray, counts: np.ndarray, paired: bool, cell: np.ndarray) -> None:
    rows = weight = value = 0
    for i in range(len(counts)):
        drawn = source[i, 0] * int64(counts[i])
        rows += drawn > 0
        weight += drawn
        value += source[i, 1] * int64(counts[i])
    cell[:] = 0
    cell[ROWS] = rows
    if paired:
        cell[WEIGHT], cell[VALUE] = weight, value
    else:
        for i in range(len(counts)):
            cell[uint64(1 + source[i, 1])] += source[i, 0] * int64(counts[i])


@routine
def _copy_tile(
    source: np.ndarray,
    counts: np.ndarray,
    paired: bool,
    first: int,
    rows: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Every row is written, and kept only if it has weight, so there is no branch."""
    if len(rows) == len(counts):  # all are kept, and this loop is vectorised
        for i in range(len(rows)):
            rows[i] = first + i
        for i in range(len(statistics)):
            statistics[i, 0] = source[i, 0] * counts[i]
            statistics[i, 1] = source[i, 1] * (counts[i] if paired else 1)
        return
    at = row = uint64(0)
    while at < uint64(len(rows)):
        count = int64(counts[row])
        weight = source[row, 0] * count
        rows[at] = uint64(first) + row
        if len(statistics):
            statistics[at, 0] = weight
            statistics[at, 1] = source[row, 1] * (count if paired else 1)
        at += uint64(weight > 0)
        row += uint64(1)
