"""Mapping raw values to bin numbers.

The edges of a column form a 16-way search tree, so that one vector comparison descends one level.
The top level has every 16th edge, and the next has the 16 edges between two of those. A column with
over 255 bins needs four levels.
"""

from itertools import accumulate

import numpy as np
from numba import int64, uint64

from gputree.kernels.chunks import FLOAT64, NO_LOOKUP, Chunk
from gputree.kernels.cpu.binning.chunks import (
    TILE,
    Reading,
    Source,
    fetch_ahead,
    load_like,
    read_tile,
)
from gputree.kernels.cpu.runtime.thread_pool import threads_for
from gputree.kernels.layouts import BinnedData
from gputree.kernels.numba.intrinsics import choose, count_below, fetch_add
from gputree.kernels.numba.jit import kernel
from gputree.kernels.numba.units import optional_unit

_FANOUT = 16

# The edges as float32 or float64, [features, all levels end to end], and the offset of each level.
# The finest level comes first.
SearchTrees = tuple[np.ndarray, np.ndarray]


def bin_values(chunk: Chunk, bins: BinnedData, first_row: int, n_threads: int) -> None:
    reading = Reading(chunk)
    n_rows, n_columns = chunk.shape
    is_float32 = reading.source.columns["is_float32"]
    bounds = bins.bin_upper_bounds
    reading.run(
        threads_for(8 * n_rows * n_columns, n_threads),
        _bin,
        _search_trees(_rounded_down(bounds[is_float32])),
        _search_trees(bounds[~is_float32]),
        bins.n_bins,
        bins.categorical,
        (bins.by_row.reshape(-1), bins.by_row.shape[1], bins.by_column, first_row),
    )


def _rounded_down(edges: np.ndarray) -> np.ndarray:
    """A float32 exceeds an edge exactly when it exceeds that edge rounded down to float32."""
    with np.errstate(over="ignore"):
        nearest = edges.astype(np.float32)
        return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > edges)


def _search_trees(edges: np.ndarray) -> SearchTrees:
    levels = [edges[:, step - 1 :: step] for step in (_FANOUT**k for k in range(4))]
    starts = list(accumulate((max(level.shape[1], _FANOUT) for level in levels), initial=0))
    table = np.full((len(edges), starts[-1]), np.inf, edges.dtype)
    for start, level in zip(starts, levels, strict=False):
        table[:, start : start + level.shape[1]] = level
    return table, np.array(starts)


@kernel
def _bin(
    task_counter: np.ndarray,
    source: Source,
    narrow_trees: SearchTrees,
    wide_trees: SearchTrees,
    n_bins: np.ndarray,
    categorical: np.ndarray,
    outputs: tuple[np.ndarray, int, np.ndarray, int],
) -> None:
    """The columns that float32 can hold have their trees in ``narrow_trees``, in order."""
    by_row, row_length, by_column, first_row = outputs
    tile = np.empty(TILE)
    narrow_tile = np.empty(TILE, np.float32)
    found = np.empty(TILE, np.uint16)
    while True:
        first = fetch_add(task_counter, 0, TILE)
        if first >= source.n_rows:
            break
        n = min(TILE, source.n_rows - first)
        rows = by_row[(first_row + first) * row_length :]
        for i in range(uint64(n * row_length)):
            rows[i] = 0
        n_narrow = int64(0)
        for feature in range(len(n_bins)):
            column = source.columns[feature]
            missing = int64(n_bins[feature])
            # Plain floats are searched where they lie. All else is first read into a tile.
            values = column.address + first * column.step, column.step, n
            in_place = column.type <= FLOAT64 and column.n_markers + column.lookup == 0
            if in_place:
                fetch_ahead(column, first)
            else:
                read_tile(column, source.constants, first, n, tile)
                values = int64(tile.ctypes.data), 8, n
            if column.lookup != NO_LOOKUP and categorical[feature]:  # A code is its own bin.
                for i in range(uint64(n)):
                    found[i] = np.int32(choose(tile[i] == tile[i], tile[i], np.float64(missing)))
            elif column.is_float32:
                if not in_place:
                    for i in range(uint64(n)):
                        narrow_tile[i] = tile[i]
                    values = int64(narrow_tile.ctypes.data), 4, n
                _search(values, narrow_trees, n_narrow, missing, found)
            else:
                _search(values, wide_trees, feature - n_narrow, missing, found)
            n_narrow += column.is_float32
            bins = by_column[feature, first_row + first :]
            for i in range(uint64(n)):
                bins[i] = found[i]
            for i in range(uint64(n if row_length else 0)):
                rows[i * uint64(row_length) + uint64(feature)] = found[i]


@optional_unit
def _search(
    values: tuple[int, int, int], trees: SearchTrees, which: int, n_bins: int, found: np.ndarray
) -> None:
    """Find the bins of some floats of the trees' type, given by address, step and number."""
    address, step, n = values
    tree = trees[0][which]
    starts = trees[1]
    fanout = uint64(_FANOUT)
    if n_bins < _FANOUT:
        for i in range(n):
            x = load_like(tree, address + i * step)
            found[uint64(i)] = choose(x == x, count_below(tree, 0, x), uint64(n_bins))
    elif n_bins < _FANOUT**2:
        coarse = starts[1]
        for i in range(n):
            x = load_like(tree, address + i * step)
            at = count_below(tree, coarse, x) * fanout
            found[uint64(i)] = choose(x == x, at + count_below(tree, at, x), uint64(n_bins))
    else:
        for i in range(n):
            x = load_like(tree, address + i * step)
            at = uint64(0)
            for k in range(3, -1, -1):
                at = at * fanout + count_below(tree, uint64(starts[k]) + at * fanout, x)
            found[uint64(i)] = choose(x == x, at, uint64(n_bins))


def find_unseen_values(
    chunk: Chunk, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    reading = Reading(chunk)
    n_threads = threads_for(chunk.shape[0] * chunk.shape[1], n_threads)
    trees = _search_trees(known)
    capacity = 1 << 16
    while True:
        count = np.zeros(1, np.int64)
        features = np.empty(capacity, np.int32)
        unseen_values = np.empty(capacity)
        outputs = count, features, unseen_values
        reading.run(n_threads, _unseen_values, trees, n_known, listed, outputs)
        if count[0] <= capacity:
            return features[: count[0]], unseen_values[: count[0]]
        capacity = int(count[0])


@kernel
def _unseen_values(
    task_counter: np.ndarray,
    source: Source,
    trees: SearchTrees,
    n_known: np.ndarray,
    listed: np.ndarray,
    outputs: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    count, features, unseen_values = outputs
    tile = np.empty(TILE)
    places = np.empty(TILE, np.uint16)
    is_unseen = np.empty(TILE, np.bool_)
    while True:
        first = fetch_add(task_counter, 0, TILE)
        if first >= source.n_rows:
            break
        n = min(TILE, source.n_rows - first)
        for feature in range(len(n_known)):
            seen = trees[0][feature]  # The finest level of a tree is the values themselves.
            n_seen = int64(n_known[feature])
            least = seen[0]
            greatest = seen[max(n_seen - 1, 0)]
            if not listed[feature] and least == -np.inf and greatest == np.inf:
                continue
            read_tile(source.columns[feature], source.constants, first, n, tile)
            any_unseen = False
            if listed[feature]:
                _search((int64(tile.ctypes.data), int64(8), n), trees, feature, n_seen, places)
                for i in range(uint64(n)):
                    is_known = (places[i] < n_seen) & (seen[places[i]] == tile[i])
                    is_unseen[i] = (tile[i] == tile[i]) & ~is_known
                    any_unseen |= is_unseen[i]
            else:
                for i in range(uint64(n)):
                    is_unseen[i] = (tile[i] < least) | (tile[i] > greatest)
                    any_unseen |= is_unseen[i]
            for i in range(n if any_unseen else 0):
                at = fetch_add(count, 0, 1) if is_unseen[i] else len(unseen_values)
                if at < len(unseen_values):
                    features[at] = feature
                    unseen_values[at] = tile[i]
