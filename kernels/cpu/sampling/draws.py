"""Drawing rows, and filling the root of each tree with the rows that it drew."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.cpu.views import PREFETCH_DISTANCE, RowBuffers
from gputree.kernels.layouts import (
    COUNT,
    VALUE,
    WEIGHT,
    Sampling,
    TreeInputs,
)
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import kernel, routine
from gputree.kernels.rules.arithmetic import below, permute, random_bits

_TILE = 1 << 14


def draw(sampling: Sampling, keys: np.ndarray) -> np.ndarray:
    sample_counts = np.zeros((len(keys), sampling.n_rows), np.uint32)
    if sampling.cumulative is not None:
        _draw_weighted(keys, sampling.n_draws, sampling.cumulative, sample_counts)
    else:
        _draw_uniform(keys, sampling.n_draws, sampling.replace, sample_counts)
    return sample_counts


@kernel
def _draw_uniform(keys: np.ndarray, n_draws: int, replace: bool, sample_counts: np.ndarray) -> None:
    n_rows = sample_counts.shape[1]
    for tree in range(len(keys)):
        key = keys[tree]
        counts = sample_counts[tree]
        if replace:
            for i in range(n_draws):
                counts[uint64(below(random_bits(key, i), n_rows))] += 1
        else:
            for row in range(n_rows):
                counts[row] = permute(key, row, n_rows) < n_draws


@kernel
def _draw_weighted(
    keys: np.ndarray, n_draws: int, cumulative: np.ndarray, sample_counts: np.ndarray
) -> None:
    """Each draw takes the first row whose running sum exceeds a uniform integer."""
    n_rows = len(cumulative)
    total = cumulative[-1]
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
            sample_counts[tree, row] += 1


def init_roots(inputs: TreeInputs, n_threads: int) -> tuple[RowBuffers, np.ndarray, np.ndarray]:
    """Return the row buffers of a batch of trees, and the start and the totals of each root."""
    row_stats = inputs.row_stats
    params = inputs.split_params
    n_trees = len(inputs.features)
    n_rows = row_stats.shape[1]
    sample_counts = (
        np.empty((0, 0), np.uint32) if inputs.sample_counts is None else inputs.sample_counts
    )
    size = n_trees * n_rows  # Pages that no drawn row needs are never touched.
    row_buffers = RowBuffers(
        np.empty(2 * size + int(PREFETCH_DISTANCE), np.uint32),
        np.empty((2 * size, 2), row_stats.dtype),
        size,
    )
    starts = np.arange(n_trees) * n_rows
    totals = np.zeros((n_trees, params.stats.width), np.int64)
    parallel_run(
        threads_for(size, n_threads),
        _init_roots,
        row_stats,
        sample_counts,
        params.stats.by_class,
        row_buffers,
        totals,
    )
    return row_buffers, starts, totals


@kernel
def _init_roots(
    task_counter: np.ndarray,
    row_stats: np.ndarray,
    sample_counts: np.ndarray,
    by_class: bool,
    row_buffers: RowBuffers,
    totals: np.ndarray,
) -> None:
    n_rows = row_stats.shape[1]
    width = totals.shape[1]
    n_tiles = (n_rows + _TILE - 1) // _TILE
    tile_totals = np.empty(width, np.int64)
    unit_counts = np.ones(_TILE, np.uint32)
    while True:
        task = fetch_add(task_counter, 0, 1)
        if task >= len(totals) * n_tiles:
            break
        tree = task // n_tiles
        first = task % n_tiles * _TILE
        last = min(first + _TILE, n_rows)
        source = row_stats[tree % len(row_stats), first:last]
        counts = (
            sample_counts[tree, first:last] if len(sample_counts) else unit_counts[: last - first]
        )
        _sum_tile(source, counts, by_class, tile_totals)
        at = tree * n_rows + fetch_add(totals, tree * width, tile_totals[COUNT])
        for k in range(1, width):
            fetch_add(totals, tree * width + k, tile_totals[k])
        stop = at + tile_totals[COUNT]
        _copy_tile(
            source,
            counts,
            by_class,
            first,
            row_buffers.row_indices[at:stop],
            row_buffers.row_stats[at:stop],
        )


@routine
def _sum_tile(
    source: np.ndarray, counts: np.ndarray, by_class: bool, tile_totals: np.ndarray
) -> None:
    rows = 0
    weight = 0
    value = 0
    for i in range(len(counts)):
        drawn = source[i, 0] * int64(counts[i])
        rows += drawn != 0
        weight += drawn
        value += source[i, 1] * int64(counts[i])
    tile_totals[:] = 0
    tile_totals[COUNT] = rows
    if by_class:
        for i in range(len(counts)):
            tile_totals[uint64(1 + source[i, 1])] += source[i, 0] * int64(counts[i])
    else:
        tile_totals[WEIGHT] = weight
        tile_totals[VALUE] = value


@routine
def _copy_tile(
    source: np.ndarray,
    counts: np.ndarray,
    by_class: bool,
    first: int,
    rows: np.ndarray,
    row_stats: np.ndarray,
) -> None:
    """Copy the rows that have weight. To avoid a branch, others are written and overwritten."""
    at = uint64(0)
    row = uint64(0)
    while at < uint64(len(rows)):
        count = int64(counts[row])
        weight = source[row, 0] * count
        rows[at] = uint64(first) + row
        row_stats[at, 0] = weight
        row_stats[at, 1] = source[row, 1] * (1 if by_class else count)
        at += uint64(weight != 0)
        row += uint64(1)
