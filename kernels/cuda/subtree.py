"""Launching ``subtree.cu``, then ``twigs.cu`` on what that leaves."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.desks import Desks, in_global_memory, lay_out, plan_desks
from gputree.kernels.cuda.entries import Batch
from gputree.kernels.cuda.grids import pieces, resident_blocks, scratch_bytes
from gputree.kernels.layouts import SPLIT, SQUARED_ERROR, Array, Grown, most_leaves

_N_SPLITS, _N_LEAVES, _N_TWIGS, _N_ROOTS_TAKEN, _N_COUNTS = range(5)
_STATIC_BYTES = 1024  # a bound on the shared memory that the kernel declares itself
_TWIG_WARPS = 4  # in a block; they share nothing
_TASK = np.dtype(
    [
        ("link", "u8"),
        ("key", "u8"),
        *((name, "i4") for name in ("start", "stop", "depth", "first_rank")),
    ],
    align=True,
)
_TWIG = np.dtype(
    [
        ("link", "u8"),
        ("key", "u8"),
        ("first", "i8"),
        ("size", "i4"),
        ("depth", "i4"),
        ("root", "i4"),
    ],
    align=True,
)


class _Bench(NamedTuple):
    stacks: Array
    capacity: np.int32
    row_words: np.int32
    twig_size: np.int32
    statistics: np.int32
    items: np.int32
    bins: np.int32


class _Grown(NamedTuple):
    roots: Array
    counts: Array
    splits: Array
    sets: Array
    leaves: Array
    targets: Array
    twigs: Array
    n_roots: np.int32
    spare: np.int32
    shift: np.int32


class Plan(NamedTuple):
    """What a block keeps in shared memory."""

    capacity: int  # entries
    row_words: int  # 0 if the bins stay in global memory
    desks: Desks
    desk_bytes: int  # of all its warps; 0 if they stay in global memory


def plan_subtrees(batch: Batch) -> Plan:
    """The histograms have the first claim on shared memory, then the rows' bins."""
    budget = min(tuning.SUBTREE_BYTES, batch.gpu.shared_limit) - _STATIC_BYTES
    desks, entry_bytes = plan_desks(batch, with_histogram=True), 2 * batch.statistic.itemsize + 4
    least = min(tuning.SUBTREE_LEAST_ENTRIES, tuning.SUBTREE_ENTRIES)
    desk_bytes = tuning.SUBTREE_WARPS * int(desks.bytes)
    if desk_bytes + least * entry_bytes > budget:
        desk_bytes = 0
    row_words = pieces(batch.n_features * batch.table.by_row.dtype.itemsize, 4) | 1
    if desk_bytes + least * (entry_bytes + 4 * row_words) > budget:
        row_words = 0
    fitting = (budget - desk_bytes) // (entry_bytes + 4 * row_words)
    return Plan(min(fitting, tuning.SUBTREE_ENTRIES), row_words, desks, desk_bytes)


def grow_subtrees(batch: Batch, plan: Plan, nodes: np.ndarray, spare: int) -> Grown:
    """Take as many roots at a time as memory allows, were each to get all the leaves it can."""
    place_bytes = SPLIT.itemsize + _TWIG.itemsize + 8 * batch.rules.width + 4 * batch.set_words + 8
    room = most_leaves(nodes, batch.rules)
    shares = np.cumsum(room) // max(1, scratch_bytes(batch.gpu) // place_bytes)
    cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1), len(nodes)]
    parts: list[Grown] = []
    shift = 0
    for part in map(slice, cuts, cuts[1:]):
        unused = 0 if parts else spare
        grown = _allocate(batch, nodes[part], int(room[part].sum()), unused, shift)
        _launch(batch, plan, grown)
        parts.append(_read(batch, grown))
        shift += len(parts[-1].leaves)
    return Grown._make(map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]


def _allocate(batch: Batch, nodes: np.ndarray, room: int, spare: int, shift: int) -> _Grown:
    gpu, size = batch.gpu, spare + room
    return _Grown(
        gpu.upload(nodes),
        gpu.zeros(_N_COUNTS + len(nodes), np.int32),
        gpu.zeros(size, SPLIT),
        gpu.zeros((size, batch.set_words), np.uint32),
        gpu.zeros((size, batch.rules.width), np.int64),
        gpu.zeros(size if batch.rules.criterion == SQUARED_ERROR else 0, np.float64),
        gpu.empty(room, _TWIG),
        *map(np.int32, (len(nodes), spare, shift)),
    )


def _launch(batch: Batch, plan: Plan, grown: _Grown) -> None:
    gpu, n_warps, capacity = batch.gpu, tuning.SUBTREE_WARPS, plan.capacity
    off_chip = 0 if plan.desk_bytes else n_warps * int(plan.desks.bytes)
    n_blocks = resident_blocks(gpu, n_warps, len(grown.roots), off_chip + capacity * _TASK.itemsize)
    desks = in_global_memory(batch, plan.desks, n_blocks * n_warps) if off_chip else plan.desks
    entry_parts = 2 * batch.statistic.itemsize, 4, 4 * plan.row_words
    _, *starts, shared = lay_out([plan.desk_bytes, *(capacity * size for size in entry_parts)])
    # Trying subsets of categories, or their order for each of many classes, takes a histogram.
    many_orders = batch.set_words and batch.rules.width > 3 and not batch.rules.random_cuts
    twig_size = 0 if many_orders else tuning.TWIG_ENTRIES
    stacks = gpu.empty((n_blocks, capacity), _TASK)
    bench = _Bench(stacks, *map(np.int32, (capacity, plan.row_words, twig_size, *starts)))

    arguments = batch.table, batch.kernel_rules, batch.entries, grown
    places = {"ROWS_ON_CHIP": plan.row_words > 0, "DESKS_ON_CHIP": not off_chip}
    launch = batch.kernel("subtree", "grow_subtrees", WARPS=n_warps, **places)
    launch(n_blocks, 32 * n_warps, *arguments, bench, desks, shared=shared)
    if twig_size:
        n_blocks = resident_blocks(gpu, _TWIG_WARPS, pieces(len(grown.twigs), _TWIG_WARPS))
        batch.kernel("twigs", "grow_twigs")(n_blocks, 32 * _TWIG_WARPS, *arguments)


def _read(batch: Batch, grown: _Grown) -> Grown:
    read = batch.gpu.read
    counts = read(grown.counts)
    size = int(grown.spare + counts[_N_LEAVES])  # the splits are fewer
    return Grown(
        counts[_N_COUNTS:],
        read(grown.splits[:size]),
        read(grown.sets[:size]) if batch.set_words else np.empty((size, 0), np.uint32),
        read(grown.leaves[:size]),
        read(grown.targets[:size]) if len(grown.targets) else np.full(size, np.nan),
    )
