"""All-reduce among the workers that share the rows of one fit."""

import pickle
from typing import Any

import numpy as np


class Communicator:
    """Combines an array from every worker, and gives each of them the result.

    Only integer sums and maxima are offered, so no result depends on which worker has which rows.
    This base class serves a fit in one process, where there is nothing to combine.
    """

    is_distributed = False
    rank = 0  # this worker's number
    n_workers = 1

    def sum(self, integers: np.ndarray, overwrite: bool = False) -> np.ndarray:
        """With ``overwrite``, a contiguous argument becomes the result, which saves a copy."""
        return self._combined(integers, np.add, overwrite)

    def max(self, values: np.ndarray) -> np.ndarray:
        return self._combined(values, np.maximum)

    def min(self, values: np.ndarray) -> np.ndarray:
        return self._combined(values, np.minimum)

    def total(self, number: int | np.integer) -> int:
        return int(self.sum(np.array(number)))

    def any(self, flag: bool | np.bool_) -> bool:
        return bool(self.max(np.array(flag)))

    def gather(self, value: Any) -> list[Any]:
        """A small object from every worker, by rank."""
        if not self.is_distributed:
            return [value]
        own = np.frombuffer(pickle.dumps(value), np.uint8)
        sizes = self.sum(len(own) * (np.arange(self.n_workers) == self.rank))
        # Each byte is zero on all workers but one, so a sum joins them.
        joined = np.zeros(sizes.sum(), np.uint8)
        joined[sizes[: self.rank].sum() :][: len(own)] = own
        pieces = np.split(self.sum(joined, overwrite=True), np.cumsum(sizes)[:-1])
        return [pickle.loads(piece.data) for piece in pieces]

    def _combined(
        self, given: np.ndarray, combine: np.ufunc, overwrite: bool = False
    ) -> np.ndarray:
        if not self.is_distributed:
            return np.asarray(given)
        array = (
            np.require(given, requirements=["C", "W"]) if overwrite else np.array(given, order="C")
        )
        return self._all_reduce(array, combine)

    def _all_reduce(self, array: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """All that a transport must supply. It may overwrite the array, which is contiguous.

        Any of a fit's threads may call it, but only one at a time.
        """
        raise NotImplementedError


LOCAL = Communicator()
