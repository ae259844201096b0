"""Looking up values, such as the names of groups, among the rows of all workers.

There may be nearly as many groups as rows, so no worker gets a table of them. Instead the workers
take turns: each sends the others a block of its own values, all answer from their own rows, and the
answers are combined. The memory is that of one block, and the time grows with all the values.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gputree.kernels import devices
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array

_BLOCK = 1 << 16  # values of all workers together, in one turn


def turns(values: np.ndarray, communicator: Communicator) -> Iterator[list[np.ndarray]]:
    """The next block of each worker's values, by rank, until all have been sent."""
    step = max(1, _BLOCK // communicator.n_workers)
    for first in range(0, int(communicator.max(np.array(len(values)))), step):
        yield communicator.gather(values[first : first + step])


def look_up(
    values: Array,
    answer: Callable[[Array], Array],
    communicator: Communicator,
    combine: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Array:
    """For each of this worker's values, the sum of all workers' integer answers to it.

    ``combine`` may be the communicator's ``min`` or ``max`` instead. All arrays are where
    ``values`` is.
    """
    if not communicator.is_distributed:
        return answer(values)
    found = [devices.to_host(answer(values[:0]))]
    for blocks in turns(devices.to_host(values), communicator):
        asked = np.concatenate([block for block in blocks if len(block)])
        answers = devices.to_host(answer(np.asarray(asked, like=values)))
        first = sum(map(len, blocks[: communicator.rank]))
        own = slice(first, first + len(blocks[communicator.rank]))
        found.append((combine or communicator.sum)(answers)[own].copy())
    return np.asarray(np.concatenate(found), like=values)


def totals(distinct: np.ndarray, amounts: np.ndarray, communicator: Communicator) -> np.ndarray:
    """For each of some ascending values, the sum of the integers that the workers have for it."""
    if not communicator.is_distributed:
        return amounts
    return look_up(distinct, _reader(distinct, amounts, 0), communicator)


def minima(distinct: np.ndarray, amounts: np.ndarray, communicator: Communicator) -> np.ndarray:
    """As ``totals``, but the least of those integers."""
    if not communicator.is_distributed:
        return amounts
    read = _reader(distinct, amounts, np.iinfo(np.int64).max)
    return look_up(distinct, read, communicator, communicator.min)


def places(distinct: np.ndarray, communicator: Communicator) -> tuple[np.ndarray, int]:
    """The place of each ascending value among the distinct ones of all workers, and their count."""
    if not communicator.is_distributed:
        return np.arange(len(distinct)), len(distinct)
    ranks = np.full(len(distinct), communicator.rank)
    counted_here = distinct[minima(distinct, ranks, communicator) == ranks]
    n_distinct = communicator.total(len(counted_here))
    return look_up(distinct, counted_here.searchsorted, communicator), n_distinct


def _reader(
    distinct: np.ndarray, amounts: np.ndarray, if_absent: int
) -> Callable[[np.ndarray], np.ndarray]:
    def read(asked: np.ndarray) -> np.ndarray:
        if not len(distinct):
            return np.full(len(asked), if_absent)
        at = np.minimum(np.searchsorted(distinct, asked), len(distinct) - 1)
        return np.where(distinct[at] == asked, amounts[at], np.int64(if_absent))

    return read
