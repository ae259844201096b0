"""All-reduce among the workers that share the rows of one fit."""

import numpy as np


class Communicator:
    """Combines an array from every worker, and gives each of them the result.

    Only integer sums and maxima are offered, so no result depends on which worker has which rows.
    This base class serves a fit in one process, where there is nothing to combine.
    """

    is_distributed = False
    rank = 0  # this worker's number
    n_workers = 1

    def sum(self, integers: np.ndarray) -> np.ndarray:
        return self._all_reduce(np.asarray(integers), np.add)

    def max(self, values: np.ndarray) -> np.ndarray:
        return self._all_reduce(np.asarray(values), np.maximum)

    def min(self, values: np.ndarray) -> np.ndarray:
        return self._all_reduce(np.asarray(values), np.minimum)

    def any(self, flag: bool) -> bool:
        return bool(self.max(np.array(flag)))

    def _all_reduce(self, array: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """All that a transport has to supply. It may be called on any thread, one at a time."""
        return array


LOCAL = Communicator()
