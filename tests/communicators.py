"""All-reduce among threads, which stand in for the workers of a cluster."""

import threading
from functools import reduce

import numpy as np

from gputree.kernels.communicator import Communicator


class ThreadCommunicator(Communicator):
    """It notes the bytes that it has ``sent``, and keeps its ``results`` if that is a list."""

    is_distributed = True
    results = None

    def __init__(self, rank, arrays, barrier):
        self.rank, self.n_workers = rank, len(arrays)
        self.arrays, self.barrier = arrays, barrier
        self.sent = []

    def _all_reduce(self, array, combine):
        self.sent.append(array.nbytes)
        self.arrays[self.rank] = array, combine
        self.barrier.wait()
        assert len({(own.shape, own.dtype, how) for own, how in self.arrays}) == 1
        result = np.array(reduce(combine, [own for own, _ in self.arrays]))
        self.barrier.wait()
        if self.results is not None:
            self.results.append(result.copy())
        return result


def communicators(n):
    shared = [None] * n, threading.Barrier(n, timeout=300)
    return [ThreadCommunicator(rank, *shared) for rank in range(n)]
