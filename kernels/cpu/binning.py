"""From values to bins.

A value climbs down a ladder of its column's edges, 16 at a step with one vector comparison: first
every 16th edge, then the 16 between two of those. Over 255 bins take more steps.
"""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.thread_pool import parallel_run, threads_for
from gputree.kernels.intrinsics import choose, count_below, fetch_add
from gputree.kernels.jit import kernel, routine
from gputree.kernels.layouts import BinnedData

_TILE = 256
_RUNG = 16

# The edges in the values' dtype, [features, all rungs], and where each rung starts, finest first.
Ladders = tuple[np.ndarray, np.ndarray]


def as_strided(values: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """A table as read-only flat memory, its rows, and its steps between rows and columns.

    Kernels that take this compile once for each dtype, whatever the layout.
    """
    if not (values.flags.aligned and (values.flags.c_contiguous or values.flags.f_contiguous)):
        values = np.array(values, order="K")
    n_rows, n_columns = values.shape
    flat = values.ravel("K")
    flat.flags.writeable = False
    return (flat, n_rows, n_columns, 1) if values.flags.c_contiguous else (flat, n_rows, 1, n_rows)


def bin_values(values: np.ndarray, bins: BinnedData, first_row: int, n_threads: int) -> None:
    n_threads = threads_for(8 * values.size, n_threads)
    ladders = _ladders(bins.bin_upper_bounds, values.dtype)
    outputs = bins.by_row, bins.by_column, first_row
    parallel_run(n_threads, _bin, as_strided(values), ladders, bins.n_bins, *outputs)


def _ladders(bin_upper_bounds: np.ndarray, dtype: np.dtype) -> Ladders:
    # A float32 exceeds an edge exactly when it exceeds that edge rounded down.
    with np.errstate(over="ignore"):
        edges = bin_upper_bounds.astype(dtype)
        edges = np.where(edges > bin_upper_bounds, np.nextafter(edges, dtype.type(-np.inf)), edges)
    rungs = [edges[:, step - 1 :: step] for step in (_RUNG**k for k in range(4))]
    starts = np.cumsum([0, *(max(rung.shape[1], _RUNG) for rung in rungs)])
    table = np.full((len(edges), starts[-1]), np.inf, dtype)
    for start, rung in zip(starts, rungs, strict=False):
        table[:, start : start + rung.shape[1]] = rung
    return table, starts


@kernel
def _bin(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    ladders: Ladders,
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
            _bin_column(values, uint64(row_step), ladders, feature, n_bins[feature], column)
            for i in range(len(column) if by_row.shape[1] else 0):
                rows[i, feature] = column[i]


@routine
def _bin_column(
    values: np.ndarray, row_step: int, ladders: Ladders, feature: int, n_bins: int, out: np.ndarray
) -> None:
    ladder = ladders[0][feature]
    starts = ladders[1]
    rung = uint64(_RUNG)
    if n_bins < _RUNG**2:
        coarse = starts[1]
        for i in range(uint64(len(out))):
            x = values[i * row_step]
            at = count_below(ladder, coarse, x) * rung
            out[i] = choose(x == x, at + count_below(ladder, at, x), uint64(n_bins))
        return
    for i in range(uint64(len(out))):
        x = values[i * row_step]
        at = uint64(0)
        for k in range(3, -1, -1):
            at = at * rung + count_below(ladder, uint64(starts[k]) + at * rung, x)
        out[i] = choose(x == x, at, uint64(n_bins))


def find_unseen_values(
    values: np.ndarray, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    table = as_strided(values)
    room = 1 << 16
    while True:
        count = np.zeros(1, np.int64)
        features = np.empty(room, np.int32)
        unseen_values = np.empty(room)
        arguments = (
            table,
            _ladders(known, values.dtype),
            known,
            n_known,
            listed,
            count,
            features,
            unseen_values,
        )
        parallel_run(threads_for(values.size, n_threads), _unseen_values, *arguments)
        if count[0] <= room:
            return features[: count[0]], unseen_values[: count[0]]
        room = int(count[0])


@kernel
def _unseen_values(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    ladders: Ladders,
    known: np.ndarray,
    n_known: np.ndarray,
    listed: np.ndarray,
    count: np.ndarray,
    features: np.ndarray,
    unseen_values: np.ndarray,
) -> None:
    flat, n_rows, row_step, column_step = table
    places = np.empty(_TILE, np.uint32)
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
                _bin_column(values, uint64(row_step), ladders, feature, n_seen, places[:n])
            for i in range(n):
                value = values[uint64(i * row_step)]
                if exact:
                    is_unseen = value == value and (places[i] >= n_seen or seen[places[i]] != value)
                else:
                    is_unseen = (value < least) | (value > greatest)
                at = fetch_add(count, 0, 1) if is_unseen else len(unseen_values)
                if at < len(unseen_values):
                    features[at] = feature
                    unseen_values[at] = value
