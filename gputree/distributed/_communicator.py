"""All-reduce among the tasks of one fit, by recursive doubling and halving.

In each step, a task exchanges what it has combined so far with the task whose rank differs in one
bit, so 2^k tasks take k steps. For ranks 0 to 3, which start with the arrays a to d:

    step 1    0 <-> 1: a+b        2 <-> 3: c+d
    step 2    0 <-> 2: a+b+c+d    1 <-> 3: a+b+c+d

A large array is halved instead: each of the two combines one half through the later steps, and they
then exchange the results. A rank beyond the greatest power of two hands its array to a lower rank
first, and gets the result from it last.
"""

from collections.abc import Sequence

import numpy as np

from gputree.distributed._links import MESSAGE_BYTES, Links
from gputree.kernels.communicator import Communicator

# A link of 10 Gbit/s carries about this much in the time that an exchange takes however small.
_BYTES_PER_EXCHANGE = 1 << 18


def halves(n_bytes: float, n_later_steps: int) -> bool:
    """Halving costs one more exchange, and saves half of the bytes in each later step."""
    return n_bytes / 2 * n_later_steps >= _BYTES_PER_EXCHANGE


class DaskCommunicator(Communicator):
    """``addresses`` are those at which the tasks listen, in the order of their ranks."""

    is_distributed = True

    def __init__(self, links: Links, addresses: Sequence[str]) -> None:
        self._links = links
        self.rank = rank = links.rank
        self.n_workers = len(addresses)
        n_steps = len(addresses).bit_length() - 1
        other = rank ^ 1 << n_steps  # with which this rank has a hand-over, if there is such a rank
        self._other = other if other < self.n_workers else None
        self._partners = [] if other < rank else [rank ^ 1 << step for step in range(n_steps)]
        ranks = self._partners if self._other is None else [*self._partners, other]
        links.run(links.connect(ranks, addresses))

    def _all_reduce(self, array: np.ndarray, combine: np.ufunc) -> np.ndarray:
        values = array.reshape(-1)
        size = MESSAGE_BYTES // array.itemsize
        for first in range(0, len(values), size):
            self._links.run(self._among_all(values[first : first + size], combine))
        return array

    async def _among_all(self, values: np.ndarray, combine: np.ufunc) -> None:
        links = self._links
        if self._other is None:
            await self._among_partners(values, combine, self._partners)
        elif self._other < self.rank:
            await links.send(self._other, values)
            values[:] = await links.receive(self._other)
        else:
            combine(values, await links.receive(self._other), out=values)
            await self._among_partners(values, combine, self._partners)
            await links.send(self._other, values)

    async def _among_partners(
        self, values: np.ndarray, combine: np.ufunc, partners: list[int]
    ) -> None:
        if not partners:
            return
        partner, *later = partners
        # Both put the lower rank's values first, since the maximum of 0.0 and -0.0 depends on that.
        order = 1 if self.rank < partner else -1
        is_halved = halves(values.nbytes, len(later))
        kept, given = np.array_split(values, 2)[::order] if is_halved else (values, values)
        received = await self._links.exchange(partner, given)
        combine(*(kept, received)[::order], out=kept)
        await self._among_partners(kept, combine, later)
        if is_halved:
            given[:] = await self._links.exchange(partner, kept)
