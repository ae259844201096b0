"""Adding up the workers' histograms of boosting, in as few 64-bit words as hold the sums exactly.

Every worker knows how many rows a node has on all of them together, and that bounds each of its
sums. So sums can share a word, each in a field of bits that its total cannot overflow, and the
words can be added as they are. A *series* is one of a node's three sums at every position.
Two nodes of 1,000 rows, whose gradients have 26 bits, take four words at each position::

    word 0    | count of node 1: 11 bits | count of node 0: 11 | gradient of node 0: 37 |
    word 1                                                     | gradient of node 1: 37 |
    word 2                                                     |  hessian of node 0: 37 |
    word 3                                                     |  hessian of node 1: 37 |
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import COUNT, GRADIENT_BITS
from gputree.kernels.numba.jit import kernel, routine

_FIELD = np.dtype([(name, np.int64) for name in ("node", "sum", "word", "shift", "bits", "bias")])
NO_EXTRAS = np.empty(0, np.int64)


class HistogramSums:
    """Adds up histograms of ``n_positions``. It reuses its message, since new pages are slow."""

    def __init__(self, communicator: Communicator, n_positions: int) -> None:
        self._communicator = communicator
        self._n_positions = n_positions
        self._message = NO_EXTRAS

    def all_reduce(
        self, pool: np.ndarray, slots: np.ndarray, n_rows: np.ndarray, extras: np.ndarray
    ) -> np.ndarray:
        """Turn some nodes' histograms into their sums over all workers, in one all-reduce.

        All four arrays are int64. ``pool`` is [slots, 3, at least n_positions]. ``slots`` is
        [nodes, 2]: each node's own, and one to subtract its sums from, or -1. ``n_rows`` [nodes] is
        at least their rows on all workers. Returns the sums of ``extras``, which is flat.
        """
        if (most := 3 * len(slots) * self._n_positions + len(extras)) > len(self._message):
            self._message = np.empty(most, np.int64)
        fields = np.empty(3 * len(slots), _FIELD)
        size = _pack(pool, slots, n_rows, self._n_positions, fields, self._message)
        message = self._message[: size + len(extras)]
        message[size:] = extras
        message = self._communicator.sum(message, overwrite=True)
        _unpack(message, slots, self._n_positions, fields, pool)
        return message[size:].copy()


@routine
def _plan_fields(n_rows: np.ndarray, fields: np.ndarray, ends: np.ndarray) -> None:
    """Give each series the first word that has room for it. The narrow counts come last.

    ``ends`` [words, 2] is zero at first, and gets the bits and the bias of each word so far.
    """
    for at in range(len(fields)):
        field = fields[at]
        field.node = at % len(n_rows)
        field.sum = 2 - at // len(n_rows)
        field.bits = 1  # for the sign
        while n_rows[field.node] >> (field.bits - 1):
            field.bits += 1
        field.bits += 0 if field.sum == COUNT else GRADIENT_BITS
        field.word = 0
        while ends[field.word, 0] + field.bits > 64:
            field.word += 1
        end = ends[field.word]
        field.shift = end[0]
        end[0] += field.bits
        end[1] += 1 << (end[0] - 1)
        field.bias = end[1]


@kernel
def _pack(
    pool: np.ndarray,
    slots: np.ndarray,
    n_rows: np.ndarray,
    n_positions: int,
    fields: np.ndarray,
    message: np.ndarray,
) -> int:
    """Write ``fields`` and the message, and return its length."""
    _plan_fields(n_rows, fields, np.zeros((len(fields), 2), np.int64))
    n_words = 0
    for field in fields:
        series = pool[slots[field.node, 0], field.sum]
        words = message[field.word * n_positions :]
        shift = field.shift
        kept = -1 if shift else 0  # A word's first field replaces what it held.
        for i in range(uint64(n_positions)):
            words[i] = (words[i] & kept) + (series[i] << shift)
        n_words = max(n_words, field.word + 1)
    return n_words * n_positions


@kernel
def _unpack(
    message: np.ndarray, slots: np.ndarray, n_positions: int, fields: np.ndarray, pool: np.ndarray
) -> None:
    """The bias makes a field and those below it positive, so that none borrows from the next."""
    for field in fields:
        own, parent = slots[field.node, 0], slots[field.node, 1]
        series = pool[own, field.sum]
        words = message[field.word * n_positions :]
        bias, shift, half = field.bias, uint64(field.shift), 1 << (field.bits - 1)
        for i in range(uint64(n_positions)):
            series[i] = (int64(uint64(words[i] + bias) >> shift) & (2 * half - 1)) - half
        if parent >= 0:
            rest = pool[parent, field.sum]
            for i in range(uint64(n_positions)):
                rest[i] -= series[i]
