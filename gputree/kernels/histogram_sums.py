"""Adding up the workers' histograms of boosting, in as few 64-bit words as hold the sums exactly.

Every worker knows how many rows a node has on all of them together, and that bounds each of its
sums. So sums can share a word, each in a field of bits that its total cannot overflow, and the
words can be added as they are. A *series* is one of a node's three sums at every position::

    series                      bits    word, at every position
    gradients of 1,000 rows      37     0 |           gradients | count | count |
    hessians of the same         37     1 |            hessians |
    counts of the same           11
    counts of another node       14
"""

import numpy as np

from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import COUNT, GRADIENT_BITS
from gputree.kernels.numba.jit import kernel

_FIELD = np.dtype([(name, np.int64) for name in ("slot", "sum", "word", "shift", "bits")])


def sum_histograms(
    communicator: Communicator,
    pool: np.ndarray,
    slots: np.ndarray,
    n_rows: np.ndarray,
    n_positions: int,
    extras: np.ndarray,
) -> np.ndarray:
    """In one all-reduce, turn ``pool[slots, :, :n_positions]`` into its sums over all workers.

    ``pool`` is int64 [slots, 3, at least n_positions]. ``n_rows`` is at least the rows that all
    workers together have in each of the slots. Returns the sums of ``extras``, which are int64.
    """
    fields = _plan_fields(slots.astype(np.int64), n_rows)
    size = (int(fields["word"].max()) + 1) * n_positions
    message = np.zeros(size + extras.size, np.int64)
    message[size:] = extras.ravel()
    _pack(pool, fields, n_positions, message)
    message = np.require(communicator.sum(message), requirements="W")
    _unpack(message, fields, n_positions, pool)
    return message[size:].reshape(extras.shape)


@kernel
def _plan_fields(slots: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Give each series the first word that has room for it. The narrow counts come last."""
    fields = np.empty(3 * len(slots), _FIELD)
    used_bits = np.zeros(len(fields), np.int64)
    for at in range(len(fields)):
        field = fields[at]
        i = at % len(slots)
        field.slot = slots[i]
        field.sum = 2 - at // len(slots)
        field.bits = 1  # for the sign
        while n_rows[i] >> (field.bits - 1):
            field.bits += 1
        field.bits += 0 if field.sum == COUNT else GRADIENT_BITS
        field.word = 0
        while used_bits[field.word] + field.bits > 64:
            field.word += 1
        field.shift = used_bits[field.word]
        used_bits[field.word] += field.bits
    return fields


@kernel
def _pack(pool: np.ndarray, fields: np.ndarray, n_positions: int, message: np.ndarray) -> None:
    for field in fields:
        series = pool[field.slot, field.sum]
        words = message[field.word * n_positions :]
        shift = field.shift
        for i in range(np.uint64(n_positions)):
            words[i] += series[i] << shift


@kernel
def _unpack(message: np.ndarray, fields: np.ndarray, n_positions: int, pool: np.ndarray) -> None:
    """A word's lowest field comes first. Taking it out repays what a negative sum borrowed."""
    for field in fields:
        series = pool[field.slot, field.sum]
        words = message[field.word * n_positions :]
        bits = field.bits
        for i in range(np.uint64(n_positions)):
            total = words[i] << (64 - bits) >> (64 - bits)
            words[i] = (words[i] - total) >> bits
            series[i] = total
