"""The memory of one fit. It is allocated once, and compiled code takes it by reference."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.booster import BoosterInputs
from gputree.kernels.cpu.boosting.barrier import COUNTER_STRIDE
from gputree.kernels.cpu.boosting.formulas import CpuLoss, cpu_loss
from gputree.kernels.cpu.boosting.layout import PASS_FEATURES, FeatureLayout
from gputree.kernels.cpu.views import BinnedView, binned_view
from gputree.kernels.finish import ColumnEdges
from gputree.kernels.layouts import (
    NODE,
    QUANTIZATION_SCALE,
    SPLIT,
    BoostParams,
    RawTrees,
    SplitParams,
    empty_raw_trees,
    set_words,
)
from gputree.kernels.numba.reference import passed_by_reference
from gputree.kernels.rules.categories import MAX_LEVELS

GRADIENT_TILE = 512
LOOKAHEAD = 24  # Loops read this many row indices beyond their range, to prefetch.

BOOSTED_NODE = np.dtype(
    [
        ("key", np.uint64),
        ("gain", np.float64),  # of its best split; negative if it has none, or has children
        ("score", np.float64),  # of that split
        *((name, NODE[name]) for name in ("min_weight", "l2", "l1", "lower", "upper")),
        *((name, NODE[name]) for name in ("squares", "square_fractions")),
        ("noise", np.float64),
        ("parent", np.int64),
        ("run", np.int64),  # the run of features that holds that split
        ("depth", np.int64),
        ("slot", np.int64),  # of its histogram in the pool
        ("label", np.int64),  # that its rows have in ``row_leaves``, if any feature is unbinned
        ("left", np.int64),  # its left child, which the right one follows; 0 at a leaf
        ("is_last", np.int64),  # whether its split, or its parent's, completes the tree
    ],
    align=True,
)
# The best run of features that one thread has found for a node.
BEST_RUN = np.dtype([("score", np.float64), ("turn", np.int64), ("run", np.int64)], align=True)

# What the latest scan of an unbinned feature found, in a node or an ancestor. See ``columns.py``.
COLUMN_BOUND = np.dtype(
    [
        ("deviation", np.float64),  # infinite if there has been no scan
        ("mean", np.float64),
        ("least_hessian", np.float64),
        ("count", np.int64),
        ("hessian", np.int64),
    ],
    align=True,
)

# A thread's rows of a node are two ranges: those that train the tree, and the others.
START, STOP, OTHERS_START, OTHERS_STOP = range(4)
# What the kernel of a worker asks of ``exchange.py``.
MAX_GRADIENTS, SUM_HISTOGRAMS, CHOOSE_NODES, MAX_LOSSES = range(4)


class Team(NamedTuple):
    """The threads that grow one tree together, as one of them sees it."""

    thread: int
    first: int  # The members are threads ``first..first + size - 1``.
    size: int


@passed_by_reference
class Workspace(NamedTuple):
    """Where the first dimension is the threads, each thread writes only its own part.

    Where it is the teams, the part is that of the team's first thread.
    """

    table: BinnedView
    edges: ColumnEdges
    layout: FeatureLayout
    split_params: SplitParams
    params: BoostParams
    labels: CpuLoss
    seed: int
    max_leaves: int  # always above 0
    is_best_first: bool
    n_all_rows: int  # of all workers
    n_sampled: int  # of those, in each round's subsample
    row_numbers: np.ndarray  # uint32 [rows]: their places among those, if any is sampled; or empty
    exchange: int  # the address of a worker's callback, or 0 in a fit in one process

    raw_scores: np.ndarray  # float64 [rows, outputs]
    loss_scores: np.ndarray  # the same shape: what the loss reads
    leaf_offset: np.ndarray  # float64 [1]
    gradients: np.ndarray  # int32 [outputs, rows, 2]: hessian and negative gradient
    row_leaves: np.ndarray  # uint16 [outputs, rows]: each row's leaf in the latest round
    leaf_values: np.ndarray  # float64 [outputs, nodes]
    max_gradients: np.ndarray  # float64 [threads, outputs]: at least the size of any, quantised
    max_abs: np.ndarray  # int64 [threads, outputs, 2]: the bits of each thread's greatest values
    multipliers: np.ndarray  # float64 [threads, outputs, 2]
    scales: np.ndarray  # QUANTIZATION_SCALE [threads, outputs]
    derivatives: np.ndarray  # float64 [threads, 2, outputs, GRADIENT_TILE]
    ones: np.ndarray  # float64 [GRADIENT_TILE]
    in_sample: np.ndarray  # uint32 [threads, GRADIENT_TILE]
    counters: np.ndarray  # int64: the barrier's, and then the next output to grow a tree for

    # Every member of a team keeps its own copy of the node table, and takes the same decisions.
    nodes: np.ndarray  # BOOSTED_NODE [threads, nodes]
    totals: np.ndarray  # int64 [threads, nodes, 3]
    splits: np.ndarray  # SPLIT [threads, nodes]
    sets: np.ndarray  # uint32 [threads, nodes, set words]
    ranges: np.ndarray  # int64 [threads, nodes, 4]
    free_slots: np.ndarray  # int64 [threads, slots]
    batch: np.ndarray  # int32 [threads, nodes]: the nodes to expand, or those just summed
    path: np.ndarray  # int32 [threads, nodes]: the features of the splits above a node
    allowed: np.ndarray  # bool [threads, 2, features]: of the two new nodes; or with no features
    root_sums: np.ndarray  # int64 [threads, 3 and padding]: over each thread's rows
    squares: np.ndarray  # int64 [threads, 2 and padding]: over its rows of the latest histogram
    best_runs: np.ndarray  # BEST_RUN [threads, 2 for each step of ``_share_best``]

    row_indices: np.ndarray  # uint32 [teams, rows + LOOKAHEAD]
    right_rows: np.ndarray  # uint32 [teams, rows]: where a partition collects the right child
    marks: np.ndarray  # bins [teams, rows]: zero, except while a sparse column is partitioned
    goes_left: np.ndarray  # uint8 [threads, bins]
    pairs: np.ndarray  # int32 [threads, 2, tile rows, 2]: two tiles, see ``histogram.py``
    blocks: np.ndarray  # bins [threads, 2, blocks, tile rows and padding, PASS_FEATURES]
    partials: np.ndarray  # int64 [threads, positions, 2]: see ``passes.py``
    carries: np.ndarray  # int64 [threads, 2, positions]
    pool: np.ndarray  # int64 [teams, slots, 3, positions]: running sums, see ``layout.py``
    bounds: np.ndarray  # COLUMN_BOUND [teams, slots, features], or with no features
    column_sums: np.ndarray  # int64 [threads, 3, bins]: the running sums of one unbinned feature
    histograms: np.ndarray  # int64 [threads, bins, 3]: of one feature, for ``scan.py``
    order: np.ndarray  # uint32 [threads, bins], and the next three: the parts of a ``ScanScratch``
    keys: np.ndarray
    short_keys: np.ndarray
    level_starts: np.ndarray

    eval_starts: np.ndarray  # int64 [evaluation sets + 1]
    eval_sizes: np.ndarray  # int64 [evaluation sets]: their rows on all workers
    eval_rows: np.ndarray  # int64, the sets end to end
    eval_weights: np.ndarray  # float64, beside them
    eval_terms: np.ndarray  # float64, beside them: weight times loss

    # What a call returns. Tree ``t`` has its nodes from ``t * nodes`` in the log.
    log: RawTrees
    log_scales: np.ndarray  # QUANTIZATION_SCALE [rounds * outputs]
    loss_max_abs: np.ndarray  # int64 [rounds, threads, evaluation sets]: as bits
    loss_sums: np.ndarray  # int64, the same shape


def _padded(n: int) -> int:
    """A length with room to spare, so that the parts of two threads share no cache line."""
    return n + 32 - n % 16


def new_workspace(
    inputs: BoosterInputs,
    layout: FeatureLayout,
    max_leaves: int,
    n_slots: int,
    n_threads: int,
    n_teams: int,
    n_rounds: int,
) -> Workspace:
    """``n_rounds`` is the most that one call may grow."""
    bins = inputs.bins
    table = binned_view(bins)
    n_rows, n_outputs = inputs.raw_scores.shape
    n_nodes = 2 * max(max_leaves, n_slots) - 1
    n_positions = _padded(int(layout.offsets[-1]))
    n_bins = _padded(table.histogram_length)
    n_trees = n_rounds * n_outputs
    eval_rows = [eval_set.rows for eval_set in inputs.eval_sets]
    eval_weights = [np.ones(len(rows)) if w is None else w for rows, w, *_ in inputs.eval_sets]
    n_masked = len(bins.n_bins) * inputs.split_params.constraints.limits_features
    n_blocks = len(layout.block_columns)
    # A pass must load its histograms again for each tile, so large ones need long tiles.
    tile_rows = 1024 if n_positions > 64 * len(layout.dense_offsets) or n_blocks < 16 else 256
    bin_type = layout.dense_rows.dtype
    by_thread = n_threads, _padded(n_nodes)
    loss_shape = n_rounds, n_threads, len(eval_rows)
    row_numbers = inputs.workers.row_numbers if inputs.workers else None
    return Workspace(
        table=table,
        edges=ColumnEdges._make(getattr(bins, name) for name in ColumnEdges._fields),
        layout=layout,
        split_params=inputs.split_params,
        params=inputs.params,
        labels=cpu_loss(inputs.labels, is_scored=bool(eval_rows)),
        seed=np.uint64(inputs.seed),  # type: ignore[arg-type]
        max_leaves=max_leaves,
        is_best_first=inputs.max_leaves > 0,
        n_all_rows=inputs.n_all_rows,
        n_sampled=inputs.n_sampled,
        row_numbers=np.empty(0, np.uint32) if row_numbers is None else row_numbers,
        exchange=0,
        raw_scores=inputs.raw_scores,
        loss_scores=inputs.loss_scores,
        leaf_offset=inputs.leaf_offset,
        gradients=np.empty((n_outputs, n_rows, 2), np.int32),
        row_leaves=np.empty((n_outputs, n_rows), np.uint16),
        leaf_values=np.empty((n_outputs, n_nodes)),
        max_gradients=np.empty((n_threads, _padded(n_outputs))),
        max_abs=np.empty((n_threads, _padded(n_outputs), 2), np.int64),
        multipliers=np.zeros((n_threads, _padded(n_outputs), 2)),
        scales=np.empty((n_threads, _padded(n_outputs)), QUANTIZATION_SCALE),
        derivatives=np.empty((n_threads, 2, n_outputs, GRADIENT_TILE)),
        ones=np.ones(GRADIENT_TILE),
        in_sample=np.ones((n_threads, GRADIENT_TILE), np.uint32),
        counters=np.zeros((n_threads + 1) * COUNTER_STRIDE, np.int64),
        nodes=np.empty(by_thread, BOOSTED_NODE),
        totals=np.empty((*by_thread, 3), np.int64),
        splits=np.empty(by_thread, SPLIT),
        sets=np.empty((*by_thread, set_words(bins)), np.uint32),
        ranges=np.empty((*by_thread, 4), np.int64),
        free_slots=np.empty((n_threads, _padded(n_slots)), np.int64),
        batch=np.empty(by_thread, np.int32),
        path=np.empty(by_thread, np.int32),
        allowed=np.empty((n_threads, 2, n_masked), np.bool_),
        root_sums=np.empty((n_threads, 16), np.int64),
        squares=np.empty((n_threads, 16), np.int64),
        best_runs=np.empty((n_threads, 2 * n_threads.bit_length() + 8), BEST_RUN),
        row_indices=np.zeros((n_teams, n_rows + LOOKAHEAD), np.uint32),
        right_rows=np.empty((n_teams, n_rows), np.uint32),
        marks=np.zeros((n_teams, n_rows * (bins.sparse is not None)), layout.columns.dtype),
        goes_left=np.empty((n_threads, 4 * n_bins), np.uint8),
        pairs=np.empty((n_threads, 2, tile_rows, 2), np.int32),
        blocks=np.empty((n_threads, 2, n_blocks, tile_rows + 4, PASS_FEATURES), bin_type),
        partials=np.empty((n_threads, n_positions, 2), np.int64),
        carries=np.empty((n_threads, 2, n_positions), np.int64),
        pool=np.empty((n_teams, n_slots, 3, n_positions), np.int64),
        bounds=np.empty(
            (n_teams, n_slots, len(bins.n_bins) * layout.is_unbinned.any()), COLUMN_BOUND
        ),
        column_sums=np.empty((n_threads, 3, n_bins), np.int64),
        histograms=np.empty((n_threads, n_bins, 3), np.int64),
        order=np.empty((n_threads, n_bins), np.uint32),
        keys=np.empty((n_threads, n_bins)),
        short_keys=np.empty((n_threads, n_bins), np.int32),
        level_starts=np.empty((n_threads, MAX_LEVELS), np.int32),
        eval_starts=np.cumsum([0, *map(len, eval_rows)]),
        eval_sizes=np.array([eval_set.n_all_rows for eval_set in inputs.eval_sets], np.int64),
        eval_rows=np.concatenate([np.empty(0, np.int64), *eval_rows]),
        eval_weights=np.concatenate([np.empty(0), *eval_weights]),
        eval_terms=np.empty(sum(map(len, eval_rows))),
        log=empty_raw_trees(n_trees, n_trees * n_nodes, 3, set_words(bins)),
        log_scales=np.empty(n_trees, QUANTIZATION_SCALE),
        loss_max_abs=np.empty(loss_shape, np.int64),
        loss_sums=np.empty(loss_shape, np.int64),
    )
