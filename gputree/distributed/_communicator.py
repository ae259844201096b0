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

from gputree.distributed._links import Links
from gputree.kernels.communicator import Communicator

# Halving costs one more exchange, which takes about as long as half of this on a 10 Gbit/s link.
HALVING_BYTES = 1 << 19


class DaskCommunicator(Communicator):
    """``addresses`` are those at which the tasks listen, in the order of their ranks."""

    is_distributed = True

    def __init__(self, links: Links, addresses: Sequence[str]) -> None:
        self._links = links
        self.rank = rank = links.rank
        self.n_workers = len(addresses)
        n_steps = len(addresses).bit_length() - 1
        self._is_beyond = rank >> n_steps > 0
        self._partners = [] if self._is_beyond else [rank ^ 1 << step for step in range(n_steps)]
        # The other rank of a hand-over, if this rank takes part in one.
        self._handing = [i for i in [rank ^ 1 << n_steps] if i < len(addresses)]
        links.run(links.connect(self._partners + self._handing, addresses))

    def _all_reduce(self, array: np.ndarray, combine: np.ufunc) -> np.ndarray:
        if self.n_workers == 1:
            return array.copy()
        combined = self._links.run(self._among_all(array.ravel(), combine))
        return np.require(combined, array.dtype, "W").reshape(array.shape)

    async def _among_all(self, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        links = self._links
        if not self._handing:
            return await self._among_partners(values, combine, self._partners)
        [other] = self._handing
        if self._is_beyond:
            await links.send(other, values)
            return await links.receive(other)
        values = combine(values, await links.receive(other))
        values = await self._among_partners(values, combine, self._partners)
        await links.send(other, values)
        return values

    async def _among_partners(
        self, values: np.ndarray, combine: np.ufunc, partners: list[int]
    ) -> np.ndarray:
        if not partners:
            return values
        links = self._links
        partner, *later = partners
        # Both put the lower rank's values first, since the maximum of 0.0 and -0.0 depends on that.
        order = 1 if links.rank < partner else -1
        halves = bool(later) and values.nbytes >= HALVING_BYTES
        kept, given = np.array_split(values, 2)[::order] if halves else (values, values)
        received = await links.exchange(partner, given)
        kept = await self._among_partners(combine(*(kept, received)[::order]), combine, later)
        if not halves:
            return kept
        return np.concatenate((kept, await links.exchange(partner, kept))[::order])
