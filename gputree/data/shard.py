"""The rows of a table that one worker holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from gputree.data.exchange import look_up, turns
from gputree.data.row_errors import RowError
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import Array, Sampling, Trees
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.arithmetic import permute, random_bits
from gputree.kernels.spans import offsets_of

Value = TypeVar("Value")


class Shard:
    """Some of a table's parts, which are runs of rows; or with no ``bounds``, the whole table.

    ``bounds`` has the first row of every part, and then the number of rows. ``parts`` has the
    numbers of this worker's, ascending. A row has a *number* in the table, and a *position* among
    the worker's rows. All workers must call the methods that communicate in the same order.
    """

    def __init__(
        self, communicator: Communicator, bounds: np.ndarray | None, parts: Sequence[int] = ()
    ) -> None:
        self.communicator = communicator
        self._is_whole = bounds is None
        self._bounds = np.zeros(1, np.int64) if bounds is None else bounds
        self._parts = np.array(() if bounds is None else parts, np.int64)
        self._starts, self._stops = self._bounds[self._parts], self._bounds[self._parts + 1]
        self._offsets = offsets_of(self._stops - self._starts)  # the position where each starts

    def total(self, n_own: int) -> int:
        """The rows of all workers, given those of this one."""
        return n_own if self._is_whole else int(self._bounds[-1])

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        if self._is_whole:
            return positions
        part = np.searchsorted(self._offsets[1:-1], positions, "right")
        return positions + (self._starts - self._offsets[:-1])[part]

    def row_numbers(self) -> np.ndarray:
        """The numbers of all of a worker's rows: uint32 [rows]."""
        ranges = zip(self._starts, self._stops, strict=True)
        return np.concatenate([np.arange(*own, dtype=np.uint32) for own in ranges])

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which of the rows with these numbers this worker holds, and their positions."""
        if self._is_whole:
            return slice(None), rows
        part = np.searchsorted(self._stops[:-1], rows, "right")
        held = np.flatnonzero((self._starts[part] <= rows) & (rows < self._stops[part]))
        return held, rows[held] - (self._starts - self._offsets[:-1])[part[held]]

    # Selections of rows, which are numbered as a table of their own

    def take(self, positions: Array) -> "Shard":
        """The rows at some ascending positions."""
        return self if self._is_whole else self._resized(self._count_by_part(positions))

    def drop(self, positions: Array) -> "Shard":
        """All rows but those at some ascending positions."""
        if self._is_whole:
            return self
        return self._resized(np.diff(self._offsets) - self._count_by_part(positions))

    def _count_by_part(self, positions: Array) -> np.ndarray:
        return np.diff(np.searchsorted(devices.to_host(positions), self._offsets))

    def _resized(self, sizes: np.ndarray) -> "Shard":
        return Shard(self.communicator, offsets_of(self._of_all_parts(sizes)), self._parts.tolist())

    def _of_all_parts(self, of_own: np.ndarray) -> np.ndarray:
        of_all = np.zeros((len(self._bounds) - 1, *of_own.shape[1:]), np.int64)
        of_all[self._parts] = of_own
        return self.communicator.sum(of_all)

    # Reading the rows of other workers

    def sample(self, rows: np.ndarray, read: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The values of a few rows that all workers name alike. ``read`` takes positions."""
        held, positions = self.locate(rows)
        if self._is_whole:
            return read(positions)
        return _in_order(self.communicator.gather((held, read(positions))))

    def fetch(self, by_row: Array, rows: Array) -> Array:
        """``by_row[rows]`` for the numbers of any workers' rows. Each worker may ask for others."""
        if self._is_whole:
            return by_row[rows]
        own = devices.to_host(by_row)

        def bits(asked: np.ndarray) -> np.ndarray:
            """A row is zero on all workers but one, so that a sum of the bits is its value."""
            held, positions = self.locate(asked)
            values = np.zeros((len(asked), *own.shape[1:]))
            values[held] = own[positions]
            return values.view(np.int64)

        found = look_up(devices.to_host(rows), bits, self.communicator)
        return np.asarray(found.view(np.float64).astype(own.dtype), like=by_row)

    def collect(self, by_row: np.ndarray) -> np.ndarray:
        """The values of all rows on the first worker, and none on the others."""
        if self._is_whole:
            return by_row
        communicator = self.communicator
        numbers = turns(self.numbers(np.arange(len(by_row))), communicator)
        pieces: list[tuple[np.ndarray, np.ndarray]] = []
        for blocks in zip(numbers, turns(by_row, communicator), strict=True):
            if not communicator.rank:
                pieces += zip(*blocks, strict=True)
        return _in_order(pieces) if pieces else by_row[:0]

    def sums_in_row_order(self, groups: np.ndarray, values: np.ndarray, n: int) -> np.ndarray:
        """``np.bincount`` of floats. Each part goes on from the sums of the part before it."""
        if self._is_whole:
            return np.bincount(groups, values, n)
        sums = np.zeros(n)
        own = dict(zip(self._parts.tolist(), pairwise(self._offsets), strict=True))
        for part in np.flatnonzero(np.diff(self._bounds)).tolist():
            if part in own:
                np.add.at(sums, groups[slice(*own[part])], values[slice(*own[part])])
            sums = self.communicator.sum(sums.view(np.int64) * (part in own)).view(np.float64)
        return sums

    @contextmanager
    def checking(self, kept: np.ndarray | None = None) -> Iterator[None]:
        """Surround checks of this worker's rows, so that all workers report the first bad row.

        The checks may be of the ``kept`` positions alone. They must not communicate after any
        point at which they can fail.
        """
        failure = None
        try:
            yield
        except RowError as error:
            error.row = int(self.numbers(np.array(error.row if kept is None else kept[error.row])))
            failure = error.row, str(error)
        except ValueError as error:
            if self._is_whole:
                raise
            failure = -1, str(error)
        if self.communicator.any(failure is not None):
            raise ValueError(min(filter(None, self.communicator.gather(failure)))[1]) from None

    # Drawing rows

    def draw(self, backend: Backend, sampling: Sampling, keys: np.ndarray) -> Array:
        """This worker's columns of ``Backend.draw``."""
        if self._is_whole:
            return backend.draw(sampling, keys)
        if sampling.replace or sampling.cumulative is not None:
            raise TypeError("Rows on different workers can be drawn only without replacement.")
        rows = self.row_numbers()
        return backend.upload(_draw_rows(keys, rows, sampling.n_rows, sampling.n_draws))

    def draw_strata(
        self, backend: Backend, key: int, strata: Array, counts: np.ndarray, quotas: np.ndarray
    ) -> Array:
        """This worker's rows of ``Backend.draw_strata``, whose ``counts`` are of all rows."""
        if self._is_whole:
            return backend.draw_strata(key, strata, counts, quotas)
        strata = backend.read(strata).astype(np.int32)
        parts = np.split(strata, self._offsets[1:-1])
        by_part = self._of_all_parts(np.array([np.bincount(p, None, len(counts)) for p in parts]))
        earlier = (np.cumsum(by_part, axis=0) - by_part)[self._parts]
        held = [_draw_part(key, *own, counts, quotas) for own in zip(parts, earlier, strict=True)]
        return backend.upload(np.concatenate(held))

    def grow_round(self, grow: Callable[[], Trees]) -> Trees:
        """The trees of a fit's next round. A cluster records them, to survive a worker's death."""
        return grow()


WHOLE_TABLE = Shard(LOCAL, None)


class collective_property(cached_property[Value]):
    """A ``cached_property`` that may wait for the other workers.

    In Python 3.11 all instances share one lock, which would keep out workers that are threads.
    """

    def __init__(self, function: Callable[..., Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def among_all(positions: Array, dropped: Array) -> Array:
    """From positions among the rows that ``Shard.drop`` leaves, to those among all the rows."""
    if not len(dropped):
        return positions
    # Each dropped row moves the rows after it one place on.
    n_left_before = dropped + 1 - np.cumsum(np.ones_like(dropped))
    return positions + np.searchsorted(n_left_before, positions, "right")


def _in_order(pieces: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Join pairs of places and values. An empty pair is left out, since its dtype is a guess."""
    filled = [piece for piece in pieces if len(piece[0])] or pieces
    places, values = map(np.concatenate, zip(*filled, strict=True))
    return values[np.argsort(places)]


@kernel
def _draw_rows(keys: np.ndarray, rows: np.ndarray, n_rows: int, n_draws: int) -> np.ndarray:
    counts = np.empty((len(keys), len(rows)), np.uint32)
    for tree in range(len(keys)):
        for i in range(len(rows)):
            counts[tree, i] = permute(keys[tree], rows[i], n_rows) < n_draws
    return counts


@kernel
def _draw_part(
    key: int, strata: np.ndarray, earlier: np.ndarray, counts: np.ndarray, quotas: np.ndarray
) -> np.ndarray:
    """``earlier`` counts the rows of each stratum before the part, and is counted on."""
    held = np.empty(len(strata), np.bool_)
    for row, k in enumerate(strata):
        held[row] = permute(random_bits(key, k), earlier[k], counts[k]) < quotas[k]
        earlier[k] += 1
    return held
