"""Growing whole subtrees depth first, each on one thread.

Fast path SUBTREES: 21.1 x as fast for a regression forest.
Fast path TWO_ROWS: 1.13 x as fast for extra trees for regression.
Fast path CONSTANT_FEATURES: 1.17 x as fast for extra trees on one-hot columns.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.levels.partition import move
from gputree.kernels.cpu.levels.split import uniform_target
from gputree.kernels.cpu.search.histogram_scan import describe_node, score_to_gain
from gputree.kernels.cpu.search.interface import new_scan_scratch
from gputree.kernels.cpu.subtree.few_rows import (
    FewRows,
    are_few,
    new_few_rows,
    read_bins,
    score_subsets,
    search_few_rows,
)
from gputree.kernels.cpu.subtree.random_cuts import search_random
from gputree.kernels.cpu.subtree.search import search_histograms
from gputree.kernels.cpu.subtree.short_loops import part
from gputree.kernels.cpu.subtree.stack import Stack, grow_root, new_stack, push_root
from gputree.kernels.cpu.subtree.sums import (
    NO_SQUARES,
    is_constant,
    locate,
    new_subtree_scratch,
    note_constant,
)
from gputree.kernels.cpu.subtree.unrolled_sums import GROUP, WORD_GROUP
from gputree.kernels.cpu.subtree.vectors import LANES, permute_lanes
from gputree.kernels.cpu.subtree.words.categories import RANKED_AT_ONCE
from gputree.kernels.cpu.subtree.words.packing import new_word_scratch, plan_packing
from gputree.kernels.cpu.subtree.words.search import search_words
from gputree.kernels.cpu.subtree.workspace import Workspace
from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT, RawTrees, SplitParams
from gputree.kernels.numba.intrinsics import choose, fetch_add, mask_of
from gputree.kernels.numba.jit import Record, inline, kernel
from gputree.kernels.numba.methods import with_methods
from gputree.kernels.numba.reference import reference_to
from gputree.kernels.rules.arithmetic import FEATURE_ORDER, GOLDEN, random_bits
from gputree.kernels.rules.categories import is_corrected
from gputree.kernels.rules.splits import NodeStats, is_member

_ONE = uint64(1)


@kernel
def grow_subtrees(
    task_counter: np.ndarray,
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    features: np.ndarray,
    targets: np.ndarray,
    roots: tuple[np.ndarray, np.ndarray, np.ndarray],
    raw_trees: RawTrees,
) -> None:
    """``roots`` holds the nodes, their totals, and the splits and leaves claimed so far."""
    nodes, totals, claimed = roots
    largest = 0
    for node in nodes:
        largest = max(largest, node.stop - node.start)
    length, width = table.histogram_length, params.stats.width
    scratch = new_subtree_scratch(length, width, largest * params.random_cuts)
    scan_scratch = new_scan_scratch(max(length, RANKED_AT_ONCE), width)
    word_scratch = new_word_scratch(length, width // 2 if params.stats.by_class else 1, width)
    stack = new_stack(width, len(table.n_bins) // 64 + 1, claimed)
    workspace = Workspace(table, params, row_buffers, scratch, scan_scratch, word_scratch)
    places = np.empty(features.shape[1] + LANES, np.uint32)
    memory = new_few_rows(), places, np.empty(1, np.bool_)
    _grow_roots(
        task_counter, workspace, memory, stack, features, targets, (nodes, totals), raw_trees
    )


@inline
def _grow_roots(
    task_counter: np.ndarray,
    workspace: Workspace,
    memory: tuple[FewRows, np.ndarray, np.ndarray],
    stack: Stack,
    features: np.ndarray,
    targets: np.ndarray,
    roots: tuple[np.ndarray, np.ndarray],
    raw_trees: RawTrees,
) -> None:
    """This is a call of its own so that the workspace outlives the reference to it."""
    nodes, totals = roots
    ws = reference_to(workspace)
    while True:
        i = fetch_add(task_counter, 0, 1)
        if i >= len(nodes):
            break
        push_root(stack, nodes, totals, i)
        grower = _DenseGrower(ws, features[nodes[i].tree], targets, *memory)
        grower.skips_histograms[0] = uses(ws.table.fast_paths, FastPath.RANDOM_CUTS)
        grow_root(grower, workspace.params, stack, raw_trees)


@with_methods
class _DenseGrower(NamedTuple):
    ws: Workspace
    candidates: np.ndarray
    targets: np.ndarray
    few_rows: FewRows
    places: np.ndarray  # uint32 [candidates, padded]: which candidate has each turn, so far
    # bool [1]: whether ``search_random`` applies. It stops at a missing value or a category.
    skips_histograms: np.ndarray

    @inline
    def uniform_target(self, node: Record) -> float:
        start, stop = span(self.ws.row_buffers, node)
        return uniform_target(self.ws.row_buffers.row_indices, self.targets, start, stop)

    @inline
    def search(
        self,
        node: Record,
        total: np.ndarray,
        constant: np.ndarray,
        best_split: tuple[Record, np.ndarray, np.ndarray],
    ) -> None:
        table, params = self.ws.table, self.ws.params
        node.squares = NO_SQUARES
        node_stats = describe_node(params, node, total, self.ws.scan_scratch.classes)
        # Every feature that tells two rows apart has the same score, so the first of them wins.
        is_pair = total[COUNT] == 2 and uses(table.fast_paths, FastPath.TWO_ROWS)
        batch_size = 1 if is_pair else params.max_features
        turns = int64(0), batch_size
        if uses(table.fast_paths, FastPath.FEW_ROWS) and are_few(total[COUNT], params.max_features):
            turns = self._search_few_rows(node, node_stats, constant, batch_size, best_split)
        if turns[0] < len(self.candidates):
            self._search_groups(node, node_stats, total, constant, turns, batch_size, best_split)
        score_to_gain(node_stats, best_split[0])

    @inline
    def _feature_at(self, node: Record, turn: int) -> int:
        """The feature that a node tries at ``turn``. It must have asked for the earlier turns."""
        place = uint64(turn)
        if self.ws.params.shuffle_features:
            if turn & (LANES - 1) == 0:
                bits = random_bits(node.key, FEATURE_ORDER)
                permute_lanes(bits, bits * GOLDEN, turn, len(self.candidates), self.places)
            place = uint64(self.places[place])
        return uint64(self.candidates[place])

    @inline
    def _is_known_constant(self, constant: np.ndarray, feature: int) -> bool:
        skips = uses(self.ws.table.fast_paths, FastPath.CONSTANT_FEATURES)
        return skips & is_constant(constant, feature)

    @inline
    def _search_few_rows(
        self,
        node: Record,
        node_stats: NodeStats,
        constant: np.ndarray,
        batch_size: int,
        best_split: tuple[Record, np.ndarray, np.ndarray],
    ) -> tuple[int, int]:
        """Return the turn of the first feature that needs a histogram, and the end of its batch.

        If the search is over before that, the turn is beyond the last.
        """
        table, row_buffers = self.ws.table, self.ws.row_buffers
        few, split = self.few_rows, best_split[0]
        bins, row_step, feature_step = locate(table, node)
        start, stop = span(row_buffers, node)
        rows = part(row_buffers.row_indices, start, stop)
        stats = part(row_buffers.row_stats, start, stop)
        top, end = np.nan, batch_size
        for turn in range(len(self.candidates)):
            if split.gain == top or (turn == end and split.feature >= 0):
                break
            end += batch_size * (turn == end)
            feature = self._feature_at(node, turn)
            if self._is_known_constant(constant, feature):
                continue
            column = part(bins, feature * feature_step, len(bins))
            low, high = read_bins(column, row_step, rows, few)
            if low == high:
                note_constant(constant, feature)
                continue
            if table.categorical[feature] | (high == table.n_bins[feature]):
                return turn, end
            if np.isnan(top):
                top = score_subsets(node_stats, stats, few)
            search_few_rows(node_stats, stats, few, feature, best_split)
        return len(self.candidates), end

    @inline
    def _search_groups(
        self,
        node: Record,
        node_stats: NodeStats,
        total: np.ndarray,
        constant: np.ndarray,
        turns: tuple[int, int],
        batch_size: int,
        best_split: tuple[Record, np.ndarray, np.ndarray],
    ) -> None:
        """Search the batch that ``turns`` spans, and then further ones until one gives a split."""
        ws = self.ws
        table, params, row_buffers = ws.table, ws.params, ws.row_buffers
        start, stop = span(row_buffers, node)
        stats, classes = part(row_buffers.row_stats, start, stop), ws.scan_scratch.classes
        is_wanted = uses(table.fast_paths, FastPath.COUNTS)
        packing = plan_packing(is_wanted, node_stats, total, stats, classes, ws.word_scratch)
        packs = packing.fits, packing.fits & packing.is_exact & (not params.stats.by_class)
        turn, end = turns
        while turn < len(self.candidates) and (turn < end or best_split[0].feature < 0):
            end = min(end + batch_size * (turn == end), len(self.candidates))
            after, n_group, is_packed = self._next_group(node, constant, turn, end, packs)
            if n_group and is_packed:
                if not search_words(
                    ws, node, node_stats, total, packing, n_group, constant, best_split
                ):
                    after, packs = turn, (False, False)
            elif n_group:
                skips = self.skips_histograms
                skips[0] = skips[0] and search_random(
                    ws, node, node_stats, n_group, constant, best_split
                )
                if not skips[0]:
                    search_histograms(ws, node, total, n_group, constant, best_split)
            turn = after

    @inline
    def _next_group(
        self,
        node: Record,
        constant: np.ndarray,
        turn: int,
        end: int,
        packs: tuple[bool, bool],
    ) -> tuple[int, int, bool]:
        """List the features to search together. Return the next turn, their number, and whether
        they are for ``search_words``. ``packs`` says if numbers are, and if categories are."""
        table, params, scratch = self.ws.table, self.ws.params, self.ws.scratch
        n_group = int64(0)
        is_packed = is_full = False
        while turn < end and not is_full:
            feature = self._feature_at(node, turn)
            if self._is_known_constant(constant, feature):
                turn += 1
                continue
            categorical, n_bins = table.categorical[feature], table.n_bins[feature]
            suits = choose(categorical, packs[1], packs[0])
            if (n_group > 0) & (suits != is_packed):
                break
            is_packed = suits
            scratch.group[uint64(n_group)] = feature
            n_group += 1
            turn += 1
            must_be_last = (n_bins > 255) | is_corrected(params, categorical, n_bins)
            is_full = (n_group == WORD_GROUP) | must_be_last if is_packed else n_group == GROUP
        return turn, n_group, is_packed

    @inline
    def partition(self, node: Record, split: Record, members: np.ndarray) -> int:
        """Fill the other buffer from both ends, and return the number of rows on the left."""
        table, row_buffers = self.ws.table, self.ws.row_buffers
        bins, row_step, feature_step = locate(table, node)
        feature = uint64(split.feature)
        column = part(bins, feature * feature_step, len(bins))
        # The missing bin is the last, so the bins that go right are always one range.
        first_right = uint64(split.threshold_bin + 1)
        n_right = uint64(table.n_bins[feature] - split.threshold_bin - split.missing_left)
        start, stop = span(row_buffers, node)
        first = uint64(node.start + row_buffers.size * (~node.depth & 1))
        left, last = first, stop - _ONE
        if table.categorical[feature]:
            for i in range(start, stop):
                at = int64(column[row_buffers.row_indices[i] * row_step])
                left = _send(row_buffers, i, not is_member(members, at), left, last - i)
        else:
            for i in range(start, stop):
                past = uint64(column[row_buffers.row_indices[i] * row_step]) - first_right
                left = _send(row_buffers, i, past < n_right, left, last - i)
        return int64(left - first)


@inline
def _send(row_buffers: RowBuffers, i: int, goes_right: bool, left: int, n_to_come: int) -> int:
    """Move a row to the first free place, ``left``, or to the last. Return the new first."""
    mask = mask_of(goes_right)
    move(row_buffers, i, left + (n_to_come & mask))
    return left + _ONE + mask
