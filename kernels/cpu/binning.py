"""Mapping raw values to bin numbers.

The edges of a column form a 16-way search tree, so that one vector comparison descends one level.
The top level has every 16th edge, and the next has the 16 edges between two of those. A column with
over 255 bins needs four levels.
"""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.thread_pool import parallel_run, threads_for
from gputree.kernels.intrinsics import choose, count_below, fetch_add
from gputree.kernels.jit import kernel, routine
from gputree.kernels.layouts import BinnedData

_TILE = 256
_FANOUT = 16

# The edges in the dtype of the values, [features, all levels end to end], and the offset of each
# level. The finest level comes first.
SearchTrees = tuple[np.ndarray, np.ndarray]


def as_strided(values: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """Return a table as read-only flat memory, its row count, and its row and column strides.

    Kernels that take this form compile once for each dtype, whatever the memory layout.
    """
    if not (values.flags.aligned and (values.flags.c_contiguous or values.flags.f_contiguous)):
        values = np.array(values, order="K")
    n_rows, n_columns = values.shape
    flat = values.ravel("K")
    flat.flags.writeable = False
    return (flat, n_rows, n_columns, 1) if values.flags.c_contiguous else (flat, n_rows, 1, n_rows)


def bin_values(values: np.ndarray, bins: BinnedData, first_row: int, n_threads: int) -> None:
    n_threads = threads_for(8 * values.size, n_threads)
    search_trees = _search_trees(bins.bin_upper_bounds, values.dtype)
    outputs = bins.by_row, bins.by_column, first_row
    parallel_run(n_threads, _bin, as_strided(values), search_trees, bins.n_bins, *outputs)


def _search_trees(bin_upper_bounds: np.ndarray, dtype: np.dtype) -> SearchTrees:
    # A float32 exceeds an edge exactly when it exceeds that edge rounded down.
    with np.errstate(over="ignore"):
        edges = bin_upper_bounds.astype(dtype)
        edges = np.where(edges > bin_upper_bounds, np.nextafter(edges, dtype.type(-np.inf)), edges)
    levels = [edges[:, step - 1 :: step] for step in (_FANOUT**k for k in range(4))]
    starts = np.cumsum([0, *(max(level.shape[1], _FANOUT) for level in levels)])
    table = np.full((len(edges), starts[-1]), np.inf, dtype)
    for start, level in zip(starts, levels, strict=False):
        table[:, start : start + level.shape[1]] = level
    return table, starts


@kernel
def _bin(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    search_trees: SearchTrees,
    n_bins: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    first_row: int,
) -> None:
    flat, n_rows, row_step, column_step = table
    while True:
        start = fetch_add(task_counter, 0, _TILE)
        if start >= n_rows:
            break
        first, last = first_row + start, first_row + min(start + _TILE, n_rows)
        rows = by_row[first:last]
        rows[:] = 0
        for feature in range(len(n_bins)):
            values = flat[start * row_step + feature * column_step :]
            column = by_column[feature, first:last]
            _bin_column(values, uint64(row_step), search_trees, feature, n_bins[feature], column)
            for i in range(len(column) if by_row.shape[1] else 0):
                rows[i, feature] = column[i]


@routine
def _bin_column(
    values: np.ndarray,
    row_step: int,
    search_trees: SearchTrees,
    feature: int,
    n_bins: int,
    bins_out: np.ndarray,
) -> None:
    search_tree = search_trees[0][feature]
    starts = search_trees[1]
    fanout = uint64(_FANOUT)
    if n_bins < _FANOUT**2:
        coarse = starts[1]
        for i in range(uint64(len(bins_out))):
            x = values[i * row_step]
            at = count_below(search_tree, coarse, x) * fanout
            bins_out[i] = choose(x == x, at + count_below(search_tree, at, x), uint64(n_bins))
        return
    for i in range(uint64(len(bins_out))):
        x = values[i * row_step]
        at = uint64(0)
        for k in range(3, -1, -1):
            at = at * fanout + count_below(search_tree, uint64(starts[k]) + at * fanout, x)
        bins_out[i] = choose(x == x, at, uint64(n_bins))


def find_unseen_values(
    values: np.ndarray, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    table = as_strided(values)
    capacity = 1 << 16
    while True:
        count = np.zeros(1, np.int64)
        features = np.empty(capacity, np.int32)
        unseen_values = np.empty(capacity)
        arguments = (
            table,
            _search_trees(known, values.dtype),
            known,
            n_known,
            listed,
            count,
            features,
            unseen_values,
        )
        parallel_run(threads_for(values.size, n_threads), _unseen_values, *arguments)
        if count[0] <= capacity:
            return features[: count[0]], unseen_values[: count[0]]
        capacity = int(count[0])


@kernel
def _unseen_values(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    search_trees: SearchTrees,
    known: np.ndarray,
    n_known: np.ndarray,
    listed: np.ndarray,
    count: np.ndarray,
    features: np.ndarray,
    unseen_values: np.ndarray,
) -> None:
    flat, n_rows, row_step, column_step = table
    positions = np.empty(_TILE, np.uint32)
    while True:
        start = fetch_add(task_counter, 0, _TILE)
        if start >= n_rows:
            break
        n = min(_TILE, n_rows - start)
        for feature in range(len(known)):
            values = flat[start * row_step + feature * column_step :]
            seen = known[feature]
            n_seen = n_known[feature]
            exact = listed[feature]
            least = seen[0]
            greatest = seen[max(n_seen - 1, 0)]
            if exact:
                _bin_column(values, uint64(row_step), search_trees, feature, n_seen, positions[:n])
            for i in range(n):
                value = values[uint64(i * row_step)]
                if exact:
                    is_unseen = value == value and (
                        positions[i] >= n_seen or seen[positions[i]] != value
                    )
                else:
                    is_unseen = (value < least) | (value > greatest)
                at = fetch_add(count, 0, 1) if is_unseen else len(unseen_values)
                if at < len(unseen_values):
                    features[at] = feature
                    unseen_values[at] = value
