"""The kernel that every thread runs for several rounds: gradients, trees, raw scores and losses.

Fast path WHOLE_ROUNDS: 3.4 x as fast for a booster on 5,000 rows.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.barrier import (
    COUNTER_STRIDE,
    all_started,
    barrier,
    call_python,
    combine,
)
from gputree.kernels.cpu.boosting.evaluation import evaluate
from gputree.kernels.cpu.boosting.formulas import call_loop
from gputree.kernels.cpu.boosting.gradients import quantise, update_max_abs
from gputree.kernels.cpu.boosting.team import share
from gputree.kernels.cpu.boosting.tree import grow_tree
from gputree.kernels.cpu.boosting.workspace import GRADIENT_TILE, MAX_GRADIENTS, Team, Workspace
from gputree.kernels.numba.intrinsics import bits_float, fetch_add
from gputree.kernels.numba.jit import inline, routine, standalone
from gputree.kernels.rules.arithmetic import KEYS_PER_TREE, RngStream, permute, random_bits
from gputree.kernels.rules.gradient_scales import set_scale

_ROWS = int(RngStream.ROWS)
_ROOT = int(RngStream.ROOT)


@standalone
def run_rounds(
    task_counter: np.ndarray,
    ws: Workspace,
    first_round: int,
    n_rounds: int,
    n_threads: int,
    one_team: bool,
) -> int:
    """Returns the number of rounds grown, which is less than asked for if gradients overflow.

    With ``one_team``, all threads grow each tree together. Otherwise each thread grows whole
    trees, for one output after another.
    """
    thread = fetch_add(task_counter, 0, 1)
    if not all_started(task_counter, ws.counters, thread, n_threads):
        return 0
    n_rows, n_outputs = ws.raw_scores.shape
    start, stop = share(n_rows, thread, n_threads)
    team = Team(thread, int64(0), n_threads) if one_team else Team(thread, thread, int64(1))
    next_output = len(ws.counters) - COUNTER_STRIDE
    for index in range(n_rounds):
        number = first_round + index
        if thread == 0:
            ws.counters[next_output] = 0
        # The multipliers seldom change, so those of the last round are tried while the greatest
        # values are being found. Only if they turn out wrong is the pass repeated.
        while True:
            _gradients(ws, thread, number, start, stop)
            _share_max_abs(ws, thread, n_threads)
            is_finite, has_changed = _update_scales(ws, thread)
            if not is_finite:
                return index
            if not has_changed:
                break
            barrier(ws.counters, thread, n_threads)

        output = 0 if one_team else fetch_add(ws.counters, next_output, 1)
        while output < n_outputs:
            key = random_bits(ws.seed, KEYS_PER_TREE * (number * n_outputs + output) + _ROOT)
            grow_tree(ws, team, output, key, index * n_outputs + output)
            output = output + 1 if one_team else fetch_add(ws.counters, next_output, 1)
        barrier(ws.counters, thread, n_threads)

        _add_leaf_values(ws, start, stop)
        if len(ws.eval_sizes):
            barrier(ws.counters, thread, n_threads)
            evaluate(ws, thread, n_threads, index)
    return n_rounds


@routine
def _gradients(ws: Workspace, thread: int, number: int, start: int, stop: int) -> None:
    """Quantise the gradients of some rows, and find the greatest sizes before quantising."""
    n_outputs = ws.raw_scores.shape[1]
    labels = ws.labels
    hessians = ws.derivatives[thread, 0]
    neg_gradients = ws.derivatives[thread, 1]
    in_sample = ws.in_sample[thread]
    max_abs = ws.max_abs[thread]
    key = random_bits(ws.seed, KEYS_PER_TREE * number + _ROWS)
    for k in range(n_outputs):
        max_abs[k, 0] = 0
        max_abs[k, 1] = 0
    for first in range(start, stop, GRADIENT_TILE):
        last = min(first + GRADIENT_TILE, stop)
        weights = labels.weights[first:last] if len(labels.weights) else ws.ones[: last - first]
        if ws.n_sampled < ws.n_all_rows:
            for row in range(first, last):
                place = int64(ws.row_numbers[row]) if len(ws.row_numbers) else row
                in_sample[row - first] = permute(key, place, ws.n_all_rows) < ws.n_sampled
        rows = labels.targets[first:last], ws.loss_scores[first:last]
        call_loop(labels.derivatives, (*rows, labels.parameter, hessians, neg_gradients))
        for k in range(n_outputs):
            update_max_abs(hessians[k], neg_gradients[k], weights, max_abs[k])
            multipliers = ws.multipliers[thread, k]
            quantised = ws.gradients[k, first:last].reshape(-1)
            quantise(hessians[k], neg_gradients[k], weights, in_sample, multipliers, quantised)


@inline
def _share_max_abs(ws: Workspace, thread: int, n_threads: int) -> None:
    """A barrier that leaves in ``max_abs[0]`` the greatest values of all threads and workers."""
    by_thread = ws.max_abs.reshape(len(ws.max_abs), -1)
    n_outputs = ws.raw_scores.shape[1]
    combine(ws.counters, thread, n_threads, by_thread, 2 * n_outputs, np.bool_(True))
    if ws.exchange:
        call_python(ws.counters, thread, n_threads, ws.exchange, int64(MAX_GRADIENTS), n_outputs)


@inline
def _update_scales(ws: Workspace, thread: int) -> tuple[bool, bool]:
    """Whether all gradients are finite, and whether they need other multipliers than were used."""
    has_changed = False
    max_abs = ws.derivatives[thread, 0, 0]
    for k in range(ws.raw_scores.shape[1]):
        for part in range(2):
            max_abs[part] = bits_float(ws.max_abs[0, k, part])
            if not np.isfinite(max_abs[part]):
                return False, False
        multipliers = ws.multipliers[thread, k]
        used = multipliers[0], multipliers[1]
        set_scale(ws.params, max_abs, multipliers, ws.scales[thread, k])
        ws.scales[thread, k].offset = ws.leaf_offset[0]
        ws.max_gradients[thread, k] = max_abs[1] * multipliers[1] + 1.0
        has_changed |= (used[0] != multipliers[0]) | (used[1] != multipliers[1])
    return True, has_changed


@routine
def _add_leaf_values(ws: Workspace, start: int, stop: int) -> None:
    for first in range(start, stop, GRADIENT_TILE):
        scores = ws.raw_scores[first : min(first + GRADIENT_TILE, stop)]
        for k in range(uint64(scores.shape[1])):
            leaves = ws.row_leaves[k, first:]
            values = ws.leaf_values[k]
            for i in range(uint64(len(scores))):
                scores[i, k] += values[leaves[i]]
