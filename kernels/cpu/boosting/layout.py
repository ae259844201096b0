"""``FeatureLayout``: where each feature's bins are in a ragged histogram, and how rows reach them.

A dense feature has a column in a row-major matrix of bins. A sparse feature is one that has the
same default bin in most rows. All sparse features share one CSR matrix, which lists for each row
the positions of its other bins. The default bin has no position: it is the node's total minus the
other bins. So a one-hot block of any width costs a row one addition.

Once a histogram is built, each position is turned into the sums of one side of a cut. These
running sums can be subtracted like any histogram, and are scored in one loop across features.

    feature                positions            after the running sum
    dense                  0 1 2 3 missing      0, 0-1, 0-2, 0-3, missing
    sparse, default 2      0 1 5 4 3            0, 0-1, 5, 5-4, 5-3
    categorical            0 1 2 missing        unchanged

Many thousands of sparse features, with about as many bins as stored values, would make histograms
far larger than the table. Each such feature is then "unbinned": it has one position for all its
stored rows, and ``columns.py`` searches it from its column.

Fast path FEATURE_RUNS: 1.66 x as fast for a booster on one-hot columns.
Fast path SPARSE_FEATURES: 3.8 x as fast for a booster on one-hot columns.
Fast path UNBINNED: 1.20 x as fast for a booster on a sparse table.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.cpu.binning.transpose import transpose
from gputree.kernels.cpu.levels.packed import PACKED_ROWS
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.cpu.search.newton_cuts import MAX_ROWS
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import BinnedData, SparseBins, SplitParams
from gputree.kernels.numba.compiler import lightly_optimised
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import inline, kernel
from gputree.kernels.spans import offsets_of
from gputree.kernels.sparse import dense_columns, empty_sparse_bins

PASS_FEATURES = 16  # the most in one pass over some rows, and the columns in a gathered block
_MAX_PASS_BINS = 1800  # for gathered rows. At 16 bytes each, they fit in the first-level cache.
_CACHED_BYTES = 1 << 21  # The rows of a smaller table are not worth gathering.
_SMALL_NODE_ROWS = 4  # for each bin of an average feature
_RUN_BINS = 192  # Small neighbouring features are scored together, in runs of about this size.
_SPARSE_SHARE = 0.2  # of the rows outside the default bin
_MAX_SPARSE_BINS = 1 << 17
_SORTING_COST = 8  # of a category, in numeric bins


class FeatureLayout(NamedTuple):
    offsets: np.ndarray  # int64 [features + 1]. A feature that can never split has no positions.
    default_bins: np.ndarray  # int32 [features]: -1 for a dense feature
    is_unbinned: np.ndarray  # bool [features]
    has_missing: np.ndarray  # bool [features]
    continues: np.ndarray  # int64 [positions]: a mask, which is 0 where a running sum starts again
    runs: np.ndarray  # int64 [runs + 1]: the first feature of each run
    run_costs: np.ndarray  # int64 [runs + 1]: the cost of scoring the runs before each

    dense_rows: np.ndarray  # bins [rows, at least the dense features]
    dense_offsets: np.ndarray  # int64 [dense features]
    run_columns: np.ndarray  # int64 [runs + 1]: the dense features before each run
    pass_width: int  # the features in each pass over gathered rows, but the last
    block_columns: np.ndarray  # int64 [blocks]: the first of each; empty if rows are not gathered
    small_node_rows: int  # The threads share a node with fewer rows by features, not by rows.
    sparse_starts: np.ndarray  # int64 [rows + 1], or empty if there are no sparse features
    sparse_positions: np.ndarray  # uint32

    columns: np.ndarray  # bins [columns, rows], for partitioning
    column_of: np.ndarray  # int64 [features]: -1 for a feature that only ``sparse_columns`` has
    sparse_columns: SparseBins


@inline
def position_of(bin_index: int, default_bin: int, n_bins: int) -> int:
    """Where a bin of a sparse feature is, counting from the feature's offset."""
    return bin_index if bin_index < default_bin else default_bin + n_bins - 1 - bin_index


def plan_layout(
    bins: BinnedData, params: SplitParams, n_threads: int, communicator: Communicator = LOCAL
) -> FeatureLayout:
    """The positions follow from the rows of all workers, so that their histograms can be added."""
    n_rows = len(bins.by_row)
    if bins.sparse is None:
        common_bins, n_others, has_missing = _common_bins(bins, n_threads, communicator)
    else:
        common_bins = bins.sparse.default_bins
        n_others = np.diff(bins.sparse.starts)
        has_missing = _stores_missing(bins.sparse, bins.n_bins)
    has_missing = communicator.max(has_missing)
    all_others, all_rows = communicator.sum(n_others), int(communicator.sum(np.array(n_rows)))

    # One side of any split lies outside the common bin.
    is_useful = all_others >= params.min_samples_leaf
    is_sparse = is_useful & (all_others <= _SPARSE_SHARE * all_rows)
    is_sparse &= ~has_missing & ~bins.categorical & is_on(FastPath.SPARSE_FEATURES)
    # A row's loop over its sparse features has a length that the processor cannot predict.
    if is_sparse.sum() < 10 + 2 * all_others[is_sparse].sum() / all_rows:
        is_sparse[:] = False
    dense = np.flatnonzero(is_useful & ~is_sparse)
    sizes = np.where(is_sparse, bins.n_bins - 1, bins.n_bins + has_missing) * is_useful
    is_unbinned = is_sparse & (sizes > 1) & (sizes[is_sparse].sum() > _MAX_SPARSE_BINS)
    is_unbinned &= is_on(FastPath.UNBINNED) and all_rows < MAX_ROWS
    is_unbinned &= not communicator.is_distributed  # Workers would have to add up each scan.
    sizes[is_unbinned] = 1
    offsets = offsets_of(sizes)
    default_bins = np.where(is_sparse, common_bins, -1).astype(np.int32)

    if bins.sparse is None:
        columns = bins.by_column
        column_of = np.arange(len(sizes))
        starts = offsets_of(n_others * is_sparse)
        sparse_columns = empty_sparse_bins(columns.dtype)
        if is_sparse.any():
            rows, stored = _compress(columns, default_bins, starts)
            sparse_columns = sparse_columns._replace(
                starts=starts, rows=rows, bins=stored, default_bins=default_bins
            )
    else:
        columns = dense_columns(bins.sparse, dense, n_rows)
        column_of = np.full(len(sizes), -1)
        column_of[dense] = np.arange(len(dense))
        sparse_columns = bins.sparse
    by_row = np.empty(0, np.int64), np.empty(0, np.uint32)
    if is_sparse.any():
        by_row = _by_row(sparse_columns, default_bins, bins.n_bins, offsets, n_rows)
    if bins.sparse is None and not is_unbinned.any():
        sparse_columns = empty_sparse_bins(columns.dtype)

    # The table's own rows are padded. They serve unless that makes them twice as long.
    if len(dense) == len(sizes) and 0 < bins.by_row.shape[1] < 2 * len(dense):
        dense_rows = bins.by_row
    else:
        dense_rows = np.empty((n_rows, len(dense)), columns.dtype)
        transpose(columns, column_of[dense], dense_rows, n_threads)
    mean_bins = int(offsets[-1]) // max(len(dense), 1)
    stands_alone = (has_missing | bins.categorical) & is_useful
    stands_alone |= not is_on(FastPath.FEATURE_RUNS)
    # A node can skip a run, or keep to a direction in it, only as a whole.
    stands_alone |= params.shuffle_features or params.constraints.limits_features
    stands_alone[np.flatnonzero(params.constraints.monotonic)] = True
    runs = _group_runs(sizes, stands_alone, is_unbinned)
    costs = sizes * np.select(
        [bins.categorical, is_unbinned, has_missing], [_SORTING_COST, 20, 2], 1
    )
    return FeatureLayout(
        offsets,
        default_bins,
        is_unbinned,
        has_missing,
        _continues(offsets, np.where(is_unbinned, 0, default_bins), has_missing, bins.categorical),
        runs,
        offsets_of(costs)[runs],
        dense_rows,
        offsets[dense],
        np.searchsorted(dense, runs),
        *_plan_blocks(dense_rows, sizes[dense]),
        0 if is_sparse.any() else min(_SMALL_NODE_ROWS * mean_bins, PACKED_ROWS),
        *by_row,
        columns,
        column_of,
        sparse_columns,
    )


def _plan_blocks(dense_rows: np.ndarray, sizes: np.ndarray) -> tuple[int, np.ndarray]:
    """A layout's ``pass_width`` and ``block_columns``. A block holds as many passes as fit."""
    n = len(sizes)
    if (
        n <= PASS_FEATURES
        or dense_rows.nbytes <= _CACHED_BYTES
        or not is_on(FastPath.GATHERED_ROWS)
    ):
        return PASS_FEATURES, np.empty(0, np.int64)
    n_passes = max(-(-n // PASS_FEATURES), -(-int(sizes.sum()) // _MAX_PASS_BINS))
    width = -(-n // n_passes)
    firsts = np.arange(0, n, PASS_FEATURES // width * width)
    return width, np.minimum(firsts, dense_rows.shape[1] - PASS_FEATURES)  # Stay within the row.


def _stores_missing(sparse: SparseBins, n_bins: np.ndarray) -> np.ndarray:
    has_missing = sparse.default_bins == n_bins
    filled = np.flatnonzero(np.diff(sparse.starts))
    if len(filled):
        greatest = np.maximum.reduceat(sparse.bins, sparse.starts[filled])
        has_missing[filled] |= greatest == n_bins[filled]
    return has_missing


def _continues(
    offsets: np.ndarray, default_bins: np.ndarray, has_missing: np.ndarray, categorical: np.ndarray
) -> np.ndarray:
    sizes = np.diff(offsets)
    continues = np.append(np.repeat(np.where(categorical, 0, -1), sizes), 0)
    continues[offsets] = 0
    continues[(offsets[:-1] + default_bins)[default_bins >= 0]] = 0
    continues[offsets[1:][has_missing & (sizes > 0)] - 1] = 0
    return continues


@kernel
@lightly_optimised
def _group_runs(sizes: np.ndarray, stands_alone: np.ndarray, is_unbinned: np.ndarray) -> np.ndarray:
    n = len(sizes)
    firsts = np.zeros(n + 1, np.int64)
    n_runs = 1
    filled = sizes[0]
    for feature in range(1, n):
        is_apart = stands_alone[feature] or stands_alone[feature - 1]
        is_apart |= is_unbinned[feature] != is_unbinned[feature - 1]
        if is_apart or filled + sizes[feature] > _RUN_BINS:
            firsts[n_runs] = feature
            n_runs += 1
            filled = 0
        filled += sizes[feature]
    firsts[n_runs] = n
    return firsts[: n_runs + 1]


def _common_bins(
    bins: BinnedData, n_threads: int, communicator: Communicator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's most common bin if it has one, the rows outside it, and if any is missing."""
    found = np.empty((3, len(bins.n_bins)), np.int64)
    n_threads = threads_for(bins.by_column.size // 8, n_threads)
    parallel_run(n_threads, _find_common_bins, bins.by_column, found)
    own, n_others, greatest = found
    # All workers take the bin that is the most common on any one of them.
    common = communicator.max((len(bins.by_row) - n_others) << 16 | own) & 0xFFFF
    for feature in np.flatnonzero(common != own):
        n_others[feature] = np.count_nonzero(bins.by_column[feature] != int(common[feature]))
    return common, n_others, greatest == bins.n_bins


@kernel
def _find_common_bins(task_counter: np.ndarray, columns: np.ndarray, found: np.ndarray) -> None:
    n_features, n_rows = columns.shape
    while True:
        feature = fetch_add(task_counter, 0, 1)
        if feature >= n_features:
            break
        column = columns[feature]
        common = column[0]
        lead = 0
        for row in range(0, n_rows, n_rows // 64 + 1):  # Boyer and Moore's majority vote
            common = common if lead else column[row]
            lead += 1 if column[row] == common else -1
        count = np.int32(0)
        greatest = common
        for row in range(uint64(n_rows)):
            count = np.int32(count + (column[row] != common))
            greatest = max(greatest, column[row])
        found[0, feature] = common
        found[1, feature] = count
        found[2, feature] = greatest


@kernel
def _compress(
    columns: np.ndarray, default_bins: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ``rows`` and ``bins`` of a ``SparseBins``."""
    rows = np.empty(starts[-1], np.uint32)
    stored = np.empty(starts[-1], columns.dtype)
    for feature in range(len(columns)):
        column = columns[feature]
        default = default_bins[feature]
        row = uint64(0)
        for at in range(starts[feature], starts[feature + 1]):
            while column[row] == default:
                row += uint64(1)
            rows[at] = row
            stored[at] = column[row]
            row += uint64(1)
    return rows, stored


@kernel
def _by_row(
    sparse: SparseBins, default_bins: np.ndarray, n_bins: np.ndarray, offsets: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The histogram positions of the sparse features, as a CSR matrix of ``n`` rows."""
    ends = np.zeros(n + 2, np.int64)
    for feature in range(len(n_bins)):
        if default_bins[feature] >= 0:
            for at in range(sparse.starts[feature], sparse.starts[feature + 1]):
                ends[sparse.rows[at] + 2] += 1
    for row in range(n):
        ends[row + 2] += ends[row + 1]
    positions = np.empty(ends[-1], np.uint32)
    for feature in range(len(n_bins)):
        default = np.int64(default_bins[feature])
        if default >= 0:
            for at in range(sparse.starts[feature], sparse.starts[feature + 1]):
                position = position_of(
                    np.int64(sparse.bins[at]), default, np.int64(n_bins[feature])
                )
                last = offsets[feature + 1] - 1  # An unbinned feature has no other position.
                next_row = np.int64(sparse.rows[at]) + 1
                positions[ends[next_row]] = min(offsets[feature] + position, last)
                ends[next_row] += 1
    return ends[: n + 1], positions
