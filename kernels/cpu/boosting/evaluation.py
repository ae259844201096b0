"""The mean loss of each evaluation set: ``Loss.value`` and ``order_free_mean``, fused."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.barrier import barrier
from gputree.kernels.cpu.boosting.workspace import GRADIENT_TILE, Workspace
from gputree.kernels.layouts import (
    BINARY_LOSS,
    HUBER_LOSS,
    MULTICLASS_LOSS,
    POISSON_LOSS,
    SQUARED_LOSS,
    TWEEDIE_LOSS,
)
from gputree.kernels.numba.intrinsics import bits_float, float_bits
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.arithmetic import exp, log
from gputree.kernels.rules.fixed_point import shift_for


@routine
def evaluate(ws: Workspace, thread: int, n_threads: int, round_index: int) -> None:
    """Write this thread's greatest term and its integer sum of terms, for each evaluation set."""
    for which in range(len(ws.eval_starts) - 1):
        n = ws.eval_starts[which + 1] - ws.eval_starts[which]
        start = ws.eval_starts[which] + n * thread // n_threads
        stop = ws.eval_starts[which] + n * (thread + 1) // n_threads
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
        ws.loss_max_abs[round_index, which, thread] = greatest
        barrier(ws.counters, thread, n_threads)

        for other in range(n_threads):
            greatest = max(greatest, ws.loss_max_abs[round_index, which, other])
        shift = shift_for(bits_float(greatest), n)
        first_factor = bits_float((shift // 2 + 1023) << 52)
        second_factor = bits_float((shift - shift // 2 + 1023) << 52)
        total = 0
        for i in range(uint64(len(terms))):
            total += int64(np.rint(terms[i] * first_factor * second_factor))
        ws.loss_sums[round_index, which, thread] = total


@inline
def _row_losses(ws: Workspace, scratch: np.ndarray, rows: np.ndarray, losses: np.ndarray) -> None:
    """The rows are gathered first, so that the loop of each loss can be vectorised."""
    n = uint64(len(rows))
    raw_scores = ws.raw_scores
    all_targets = ws.labels.targets
    loss = ws.labels.loss
    scores = scratch[0, 0]
    targets = scratch[1, 0]
    if loss == MULTICLASS_LOSS:
        own = targets
        for i in range(n):
            row = raw_scores[uint64(rows[i])]
            greatest = row[0]
            for k in range(len(row)):
                greatest = max(greatest, row[k])
            for k in range(len(row)):
                scratch[0, k, i] = row[k] - greatest
            own[i] = row[uint64(all_targets[uint64(rows[i])])] - greatest
            losses[i] = 0.0
        for k in range(raw_scores.shape[1]):
            shifted = scratch[0, k]
            for i in range(n):
                losses[i] += exp(shifted[i])
        for i in range(n):
            losses[i] = log(losses[i]) - own[i]
        return

    for i in range(n):
        scores[i] = raw_scores[uint64(rows[i]), 0]
        targets[i] = all_targets[uint64(rows[i])]
    if loss == BINARY_LOSS:
        for i in range(n):
            softened = log(1.0 + exp(-abs(scores[i])))
            losses[i] = softened + (max(scores[i], 0.0) - targets[i] * scores[i])
    elif loss == SQUARED_LOSS:
        for i in range(n):
            error = scores[i] - targets[i]
            losses[i] = 0.5 * error * error
    elif loss == HUBER_LOSS:
        for i in range(n):
            error = abs(scores[i] - targets[i])
            inner = min(error, ws.labels.parameter)
            losses[i] = inner * (error - 0.5 * inner)
    elif loss == TWEEDIE_LOSS:
        one = 1.0 - ws.labels.parameter
        two = 2.0 - ws.labels.parameter
        for i in range(n):
            losses[i] = exp(two * scores[i]) / two - targets[i] * exp(one * scores[i]) / one
    elif loss == POISSON_LOSS:
        for i in range(n):
            losses[i] = exp(scores[i]) - targets[i] * scores[i]
    else:
        for i in range(n):
            losses[i] = scores[i] + targets[i] * exp(-scores[i])
