"""Launching ``subtree/block_subtree.cu``, then ``warp_subtree.cu`` on what that leaves."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Kernel
from gputree.kernels.cuda.runtime.grids import pieces, resident_blocks, scratch_bytes
from gputree.kernels.cuda.search.scratch import (
    ScratchLayout,
    in_global_memory,
    lay_out,
    plan_scratch,
)
from gputree.kernels.cuda.views import Batch, Shapes
from gputree.kernels.layouts import SPLIT, Array, RawTrees, max_subtree_leaves

N_SPLITS, N_LEAVES, N_WARP_SUBTREES, N_ROOTS_TAKEN, N_COUNTS = range(5)
_STATIC_BYTES = 176  # a bound on the shared memory that the kernel declares, for each warp
_WARPS_PER_BLOCK = 4  # of warp_subtree.cu; they share nothing
_TASK = np.dtype(
    [
        ("link", "u8"),
        ("key", "u8"),
        *((name, "i4") for name in ("start", "stop", "depth", "first_turn")),
    ],
    align=True,
)
_WARP_SUBTREE = np.dtype(
    [
        ("link", "u8"),
        ("key", "u8"),
        ("first", "i8"),
        *((name, "i4") for name in ("size", "depth", "root")),
    ],
    align=True,
)


class _SubtreeLaunch(NamedTuple):
    stacks: Array
    capacity: np.int32
    row_words: np.int32
    warp_subtree_rows: np.int32
    row_stats: np.int32
    local_rows: np.int32
    bins: np.int32


class _RawTrees(NamedTuple):
    roots: Array
    counts: Array
    splits: Array
    sets: Array
    leaves: Array
    targets: Array
    warp_subtrees: Array
    n_roots: np.int32
    spare: np.int32
    shift: np.int32


class Plan(NamedTuple):
    """What a block keeps in shared memory."""

    capacity: int  # rows
    row_words: int  # 0 if the bins stay in global memory
    scratch_layout: ScratchLayout
    shared_scratch_bytes: int  # of all its warps; 0 if they stay in global memory


def plan_subtrees(batch: Shapes, shared_limit: int) -> Plan:
    """The histograms have the first claim on shared memory, then the rows' bins."""
    budget = min(tuning.SUBTREE_BYTES, shared_limit)
    budget -= _STATIC_BYTES * tuning.SUBTREE_WARPS
    scratch_layout = plan_scratch(batch, with_histogram=True)
    row_bytes = 2 * batch.row_stat_dtype.itemsize + 4
    least = min(tuning.SUBTREE_MIN_ROWS, tuning.SUBTREE_ROWS)
    shared_scratch_bytes = tuning.SUBTREE_WARPS * int(scratch_layout.bytes)
    if shared_scratch_bytes + least * row_bytes > budget:
        shared_scratch_bytes = 0
    row_words = pieces(batch.n_features * batch.bin_dtype.itemsize, 4) | 1
    if shared_scratch_bytes + least * (row_bytes + 4 * row_words) > budget:
        row_words = 0
    fitting = (budget - shared_scratch_bytes) // (row_bytes + 4 * row_words)
    return Plan(min(fitting, tuning.SUBTREE_ROWS), row_words, scratch_layout, shared_scratch_bytes)


def raw_leaf_bytes(shapes: Shapes) -> int:
    """The device memory that the kernels' output takes, for each leaf that there may be."""
    leaf = 8 * shapes.split_params.stats.width + 8
    return leaf + SPLIT.itemsize + 4 * shapes.set_words + _WARP_SUBTREE.itemsize


def grow_on_device(
    batch: Batch, plan: Plan, nodes: np.ndarray, room: int
) -> tuple[RawTrees, int, int]:
    """Grow all the subtrees at once, into device arrays of length ``room``.

    Returns those, with the roots on the host, and the numbers of splits and leaves at their starts.
    """
    raw = _allocate(batch, nodes, room, 0, 0)
    _launch(batch, plan, raw)
    counts = batch.gpu.read(raw.counts)
    raw_trees = RawTrees(counts[N_COUNTS:], raw.splits, raw.sets, raw.leaves, raw.targets)
    return raw_trees, int(counts[N_SPLITS]), int(counts[N_LEAVES])


def grow_subtrees(batch: Batch, plan: Plan, nodes: np.ndarray, spare: int) -> RawTrees:
    """Grow and read as many at a time as memory allows, were each to get all the leaves it can."""
    room = max_subtree_leaves(nodes, batch.split_params)
    shares = np.cumsum(room) // max(1, scratch_bytes(batch.gpu) // raw_leaf_bytes(batch))
    cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1), len(nodes)]
    parts: list[RawTrees] = []
    shift = 0
    for part in map(slice, cuts, cuts[1:]):
        unused = 0 if parts else spare
        raw_trees = _allocate(batch, nodes[part], int(room[part].sum()), unused, shift)
        _launch(batch, plan, raw_trees)
        parts.append(_read(batch, raw_trees))
        shift += len(parts[-1].leaves)
    return RawTrees._make(map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]


def _allocate(batch: Batch, nodes: np.ndarray, room: int, spare: int, shift: int) -> _RawTrees:
    gpu = batch.gpu
    size = spare + room
    return _RawTrees(
        gpu.upload(nodes),
        gpu.zeros(N_COUNTS + len(nodes), np.int32),
        gpu.zeros((size, SPLIT.itemsize // 8), np.int64),
        gpu.zeros((size, batch.set_words), np.uint32),
        gpu.zeros((size, batch.split_params.stats.width), np.int64),
        gpu.zeros(size if batch.split_params.stats.regression else 0, np.float64),
        gpu.empty(room, _WARP_SUBTREE),
        *map(np.int32, (len(nodes), spare, shift)),
    )


def _launch(batch: Batch, plan: Plan, raw_trees: _RawTrees) -> None:
    gpu = batch.gpu
    n_warps = tuning.SUBTREE_WARPS
    capacity = plan.capacity
    layout = plan.scratch_layout
    global_bytes = 0 if plan.shared_scratch_bytes else n_warps * int(layout.bytes)
    bytes_each = global_bytes + capacity * _TASK.itemsize
    n_blocks = resident_blocks(gpu, n_warps, len(raw_trees.roots), bytes_each)
    if global_bytes:
        layout = in_global_memory(batch, layout, n_blocks * n_warps)
    row_parts = 2 * batch.row_stat_dtype.itemsize, 4, 4 * plan.row_words
    _, *starts, shared = lay_out([plan.shared_scratch_bytes, *(capacity * n for n in row_parts)])
    sizes = capacity, plan.row_words, _warp_subtree_rows(batch), *starts
    launch_layout = _SubtreeLaunch(gpu.empty((n_blocks, capacity), _TASK), *map(np.int32, sizes))

    arguments = batch.table, batch.device_params, batch.row_buffers, raw_trees
    by_block, by_warp = subtree_kernels(batch, plan)
    by_block(n_blocks, 32 * n_warps, *arguments, launch_layout, layout, shared=shared)
    if by_warp is not None:
        wanted = pieces(len(raw_trees.warp_subtrees), _WARPS_PER_BLOCK)
        n_blocks = resident_blocks(gpu, _WARPS_PER_BLOCK, wanted)
        by_warp(n_blocks, 32 * _WARPS_PER_BLOCK, *arguments)


def subtree_kernels(batch: Batch, plan: Plan) -> tuple[Kernel, Kernel | None]:
    """The kernel that gives a block to a subtree, and any that gives a warp to what it leaves."""
    by_block = batch.kernel(
        "subtree/block_subtree",
        "grow_subtrees",
        WARPS=tuning.SUBTREE_WARPS,
        BINS_IN_SHARED_MEMORY=plan.row_words > 0,
        SCRATCH_IN_SHARED_MEMORY=plan.shared_scratch_bytes > 0,
    )
    if not _warp_subtree_rows(batch):
        return by_block, None
    return by_block, batch.kernel("subtree/warp_subtree", "grow_warp_subtrees")


def _warp_subtree_rows(batch: Batch) -> int:
    """Trying subsets of categories, or their order for each of many classes, takes a histogram."""
    params = batch.split_params
    reads_classes = params.max_exhaustive or not params.random_cuts
    many_orders = batch.set_words and params.stats.width > 3 and reads_classes
    return 0 if many_orders else tuning.WARP_SUBTREE_ROWS


def _read(batch: Batch, raw_trees: _RawTrees) -> RawTrees:
    """One read learns the size of the trees, and a second fetches all their arrays."""
    counts = batch.gpu.read(raw_trees.counts)
    size = int(raw_trees.spare + counts[N_LEAVES])  # the splits are fewer
    arrays = raw_trees.splits, raw_trees.leaves, raw_trees.targets, raw_trees.sets
    splits, leaves, targets, sets = batch.gpu.read_together(*(array[:size] for array in arrays))
    targets = targets if len(targets) else np.full(size, np.nan)
    return RawTrees(counts[N_COUNTS:], splits.reshape(-1).view(SPLIT), sets, leaves, targets)
