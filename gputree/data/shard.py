"""The rows of a table that one worker holds."""

from collections.abc import Callable

import numpy as np

from gputree.kernels.backend import Backend
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import Array, Sampling, Trees
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.arithmetic import permute
from gputree.kernels.spans import concatenate_ranges


class Shard:
    """Some ranges of rows, int64 [ranges, 2] in ascending order, or else the whole table."""

    def __init__(self, communicator: Communicator, ranges: np.ndarray | None) -> None:
        self.communicator = communicator
        self._ranges = ranges

    def select(self, by_row: np.ndarray) -> np.ndarray:
        """This worker's part of a host array that has an element for each row of the table."""
        if self._ranges is None:
            return by_row
        return np.concatenate([by_row[start:stop] for start, stop in self._ranges])

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which of some ascending rows this worker holds, and where they are among its rows."""
        if self._ranges is None:
            return slice(None), rows
        starts, stops = self._ranges.T
        first, last = np.searchsorted(rows, self._ranges).T
        held = concatenate_ranges(first, last)
        skipped = stops - np.cumsum(stops - starts)
        return held, rows[held] - np.repeat(skipped, last - first)

    def row_numbers(self) -> np.ndarray:
        """The numbers in the whole table of a worker's rows: uint32 [rows]."""
        assert self._ranges is not None
        return np.concatenate([np.arange(*bounds, dtype=np.uint32) for bounds in self._ranges])

    def draw(self, backend: Backend, sampling: Sampling, keys: np.ndarray) -> Array:
        """This worker's columns of ``Backend.draw``."""
        if self._ranges is None:
            return backend.draw(sampling, keys)
        if sampling.replace or sampling.cumulative is not None:
            raise TypeError("Rows on different workers can be drawn only without replacement.")
        rows = concatenate_ranges(*self._ranges.T)
        return backend.upload(_draw_rows(keys, rows, sampling.n_rows, sampling.n_draws))

    def grow_round(self, grow: Callable[[], Trees]) -> Trees:
        """The trees of a fit's next round. A cluster records them, to survive a worker's death."""
        return grow()


WHOLE_TABLE = Shard(LOCAL, None)


@kernel
def _draw_rows(keys: np.ndarray, rows: np.ndarray, n_rows: int, n_draws: int) -> np.ndarray:
    counts = np.empty((len(keys), len(rows)), np.uint32)
    for tree in range(len(keys)):
        for i in range(len(rows)):
            counts[tree, i] = permute(keys[tree], rows[i], n_rows) < n_draws
    return counts
