"""All-reduce among Dask workers, which send arrays straight to each other."""

import queue
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gputree.distributed._cluster import POLL_SECONDS, WorkerLostError
from gputree.kernels.communicator import Communicator


class Mailbox:
    """The arrays that have come for one worker. Those from one sender stay in order."""

    def __init__(self) -> None:
        self._queues: dict[int, queue.SimpleQueue[np.ndarray]] = {}

    def of(self, sender: int) -> "queue.SimpleQueue[np.ndarray]":
        return self._queues.setdefault(sender, queue.SimpleQueue())


class DaskCommunicator(Communicator):
    """The workers form a binary tree by rank. Arrays are combined upwards, and the result returns.

    ``peers`` has an actor for each rank, whose ``deliver`` puts an array in its mailbox.
    ``is_wanted`` turns false once the client has given up the fit.
    """

    is_distributed = True

    def __init__(
        self, rank: int, peers: Sequence[Any], mailbox: Mailbox, is_wanted: Callable[[], bool]
    ) -> None:
        self._rank = rank
        self._peers = peers
        self._mailbox = mailbox
        self._is_wanted = is_wanted
        self._children = [child for child in (2 * rank + 1, 2 * rank + 2) if child < len(peers)]

    def _all_reduce(self, array: np.ndarray, combine: np.ufunc) -> np.ndarray:
        self.check_wanted()
        for child in self._children:
            array = np.asarray(combine(array, self._receive(child)))
        if self._rank:
            parent = (self._rank - 1) // 2
            self._send([parent], array)
            array = self._receive(parent)
        self._send(self._children, array)
        return array

    def _send(self, ranks: list[int], array: np.ndarray) -> None:
        replies = [self._peers[rank].deliver(self._rank, array) for rank in ranks]
        for reply in replies:
            self._wait(reply.result, TimeoutError)

    def _receive(self, sender: int) -> np.ndarray:
        return np.array(self.take(self._mailbox.of(sender)))

    def take(self, inbox: "queue.SimpleQueue[Any]") -> Any:
        """Wait for the next item, for as long as the fit is wanted."""
        return self._wait(lambda timeout: inbox.get(timeout=timeout), queue.Empty)

    def _wait(self, get: Callable[[float], Any], not_yet: type[Exception]) -> Any:
        while True:
            try:
                return get(POLL_SECONDS)
            except not_yet:
                self.check_wanted()

    def check_wanted(self) -> None:
        if not self._is_wanted():
            raise WorkerLostError("The client has given up this fit.")
