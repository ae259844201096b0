"""The mean loss of each evaluation set: ``Loss.value`` and ``order_free_mean``, fused."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.barrier import call_python, combine
from gputree.kernels.cpu.boosting.formulas import call_loop
from gputree.kernels.cpu.boosting.workspace import GRADIENT_TILE, MAX_LOSSES, Workspace
from gputree.kernels.numba.intrinsics import bits_float, float_bits
from gputree.kernels.numba.jit import inline
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules.fixed_point import shift_for


@optional_unit
def evaluate(ws: Workspace, thread: int, n_threads: int, round_index: int) -> None:
    """For each evaluation set, write the greatest term, and this thread's integer sum of terms."""
    n_sets = len(ws.eval_sizes)
    by_thread = ws.loss_max_abs[round_index]
    for which in range(n_sets):
        start, stop = _own_part(ws, which, thread, n_threads)
        for first in range(start, stop, GRADIENT_TILE):
            last = min(first + GRADIENT_TILE, stop)
            _row_losses(
                ws, ws.derivatives[thread], ws.eval_rows[first:last], ws.eval_terms[first:last]
            )
        terms = ws.eval_terms[start:stop]
        weights = ws.eval_weights[start:stop]
        greatest = 0
        for i in range(uint64(len(terms))):
            terms[i] *= weights[i]
            greatest = max(greatest, float_bits(abs(terms[i])))
        by_thread[thread, which] = greatest

    combine(ws.counters, thread, n_threads, by_thread, n_sets, np.bool_(True))
    if ws.exchange:
        call_python(ws.counters, thread, n_threads, ws.exchange, int64(MAX_LOSSES), round_index)

    for which in range(n_sets):
        start, stop = _own_part(ws, which, thread, n_threads)
        terms = ws.eval_terms[start:stop]
        shift = shift_for(bits_float(by_thread[0, which]), ws.eval_sizes[which])
        first_factor = bits_float((shift // 2 + 1023) << 52)
        second_factor = bits_float((shift - shift // 2 + 1023) << 52)
        total = 0
        for i in range(uint64(len(terms))):
            total += int64(np.rint(terms[i] * first_factor * second_factor))
        ws.loss_sums[round_index, thread, which] = total


@inline
def _own_part(ws: Workspace, which: int, thread: int, n_threads: int) -> tuple[int, int]:
    first = ws.eval_starts[which]
    n = ws.eval_starts[which + 1] - first
    return first + n * thread // n_threads, first + n * (thread + 1) // n_threads


@inline
def _row_losses(ws: Workspace, scratch: np.ndarray, rows: np.ndarray, losses: np.ndarray) -> None:
    """The rows are gathered first, so that the loop of the loss can be vectorised."""
    labels, raw_scores = ws.labels, ws.raw_scores
    n, n_outputs = len(rows), raw_scores.shape[1]
    scores = scratch[0].reshape(-1)[: n * n_outputs].reshape(n, n_outputs)
    targets = scratch[1, 0][:n]
    for i in range(uint64(n)):
        targets[i] = labels.targets[uint64(rows[i])]
    for k in range(uint64(n_outputs)):
        for i in range(uint64(n)):
            scores[i, k] = raw_scores[uint64(rows[i]), k]
    call_loop(labels.row_loss, (targets, scores, labels.parameter, losses))
