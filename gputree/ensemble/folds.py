"""Dividing rows into training and validation, by their groups or their times.

It works on the host, so that every back end and the command line divide the rows alike. In a
cluster, every array has only the rows, groups or times that one worker has.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputree.data.exchange import look_up, minima, places, totals
from gputree.data.labels.record import Labels
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.rules.arithmetic import RngStream, stream, tree_keys
from gputree.kernels.spans import offsets_of


class Fold(NamedTuple):
    """Masks of the rows that are held out, and of those that are trained on."""

    held: Array
    trained: Array | None = None  # None is all the others. A row in neither mask is not used.

    @property
    def untrained(self) -> Array:
        return self.held if self.trained is None else ~self.trained


class ByGroup:
    """Holds out whole groups, at random.

    The groups are lined up by their rarest stratum, then by size, and then at random. Taking them
    at even steps along that line gives each side its share of the strata and of the rows.
    """

    def __init__(
        self,
        groups: np.ndarray,
        strata: np.ndarray,
        noun: str = "group",
        communicator: Communicator = LOCAL,
    ) -> None:
        names, self._of_rows, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._numbers, self.max_folds = places(names, communicator)
        self._sizes = totals(names, sizes, communicator)
        self._n_rows = communicator.total(len(groups))
        self._strata = strata
        self._noun = noun  # what messages call a group
        self._communicator = communicator
        self.units = self._numbers[self._of_rows]
        self.n_strata = int(communicator.max(strata.max())) + 1

    def hold_out(self, seed: int, size: float | int) -> Fold:
        """About ``size`` rows, or that share. Every stratum keeps a group to train on."""
        n_groups = self.max_folds
        line = self._places_in_line(seed)
        firsts = np.full(self.n_strata, n_groups)
        np.minimum.at(firsts, self._strata, line[self._of_rows])
        firsts = np.setdiff1d(self._communicator.min(firsts), n_groups)
        if not (n_free := n_groups - len(firsts)):
            raise ValueError(
                f"There {_are(n_groups, self._noun)}, and none can be held out"
                f"{', because each has a class that no other has' * (n_groups > 1)}. Use smaller "
                "groups, or validate on another table."
            )
        n_held = min(max(round(_share(size, self._n_rows) * n_groups), 1), n_free)
        # Of the free groups, step i takes the one at place (2 i + 1) n_free // (2 n_held).
        free = line - np.searchsorted(firsts, line)
        step = -(-2 * n_held * free // n_free) // 2  # the first that is not before the group
        is_held = ((2 * step + 1) * n_free // (2 * n_held) == free) & ~np.isin(line, firsts)
        return Fold(is_held[self._of_rows])

    def folds(self, seed: int, n_folds: int) -> list[Fold]:
        """Each group is held out in one of them."""
        if n_folds > self.max_folds:
            raise ValueError(
                f"There {_are(self.max_folds, self._noun)}, too few for {n_folds} folds. Use fewer."
            )
        fold_of_row = (self._places_in_line(seed) % n_folds)[self._of_rows]
        return [Fold(fold_of_row == k) for k in range(n_folds)]

    def _places_in_line(self, seed: int) -> np.ndarray:
        communicator = self._communicator
        counts = communicator.sum(np.bincount(self._strata, None, self.n_strata))
        rarity = np.argsort(np.argsort(counts, kind="stable"))
        rarest = np.full(len(self._numbers), len(rarity))
        np.minimum.at(rarest, self._of_rows, rarity[self._strata])
        rarest = minima(self._numbers, rarest, communicator)
        key = tree_keys(seed, range(-1, 0), RngStream.ROWS)[0]
        size_class = np.frexp(self._sizes)[1]  # Sizes within a factor of two count as alike.
        columns = 64 * rarest + 63 - size_class, stream(key, self._numbers)
        order = np.lexsort(columns[::-1])
        # As bytes, a pair of big-endian numbers sorts by the first and then by the second.
        pairs = np.stack([column[order] for column in columns], 1, dtype=">u8", casting="unsafe")
        line = np.empty_like(order)
        line[order] = places(pairs.view("S16")[:, 0], communicator)[0]
        return line


class ByTime:
    """Validates on later rows than it trains on, and never divides the rows of one time.

    With groups as well, it holds out the groups that begin after a cut, and trains on the rows
    before the cut. The later rows of earlier groups are then not used:

                 before the cut | after it
        group a    T T T T T    | . .
        group b          T T    | . . .
        group c                 |   V V V V
    """

    n_strata = 1

    def __init__(
        self, times: np.ndarray, groups: np.ndarray | None, communicator: Communicator = LOCAL
    ) -> None:
        self._times = self._starts = times
        self._has_groups = groups is not None
        self._communicator = communicator
        self._n_rows = communicator.total(len(times))
        names, of_rows = np.unique(times if groups is None else groups, return_inverse=True)
        self.units = places(names, communicator)[0][of_rows]
        if groups is not None:
            firsts = np.full(len(names), times.max())
            np.minimum.at(firsts, of_rows, times)
            self._starts = minima(names, firsts, communicator)[of_rows]
        self._distinct, counts = np.unique(self._starts, return_counts=True)
        self._places, n_distinct = places(self._distinct, communicator)
        self.max_folds = n_distinct - 1
        running = offsets_of(counts)
        n_earlier = look_up(
            self._distinct, lambda asked: running[self._distinct.searchsorted(asked)], communicator
        )
        self._middles = n_earlier + totals(self._distinct, counts, communicator) / 2

    def hold_out(self, seed: int, size: float | int) -> Fold:
        """The latest ``size`` rows, or that share, as nearly as ties allow."""
        return self._after([1 - _share(size, self._n_rows)])[0]

    def folds(self, seed: int, n_folds: int) -> list[Fold]:
        """The rows form ``n_folds + 1`` periods. Each but the first is held out in turn."""
        return self._after([k / (n_folds + 1) for k in range(1, n_folds + 1)])

    def _after(self, shares: list[float]) -> list[Fold]:
        """A fold for each cut, before which lies about that share of the rows."""
        if (n_cuts := len(shares)) > self.max_folds:
            raise self._too_few(n_cuts)
        greatest = self._communicator.max
        n_before = np.searchsorted(self._middles, np.multiply(shares, self._n_rows))
        nearest = greatest(np.append(0, self._places + 1)[n_before])
        steps = np.arange(n_cuts)  # Each period gets at least one time.
        at = np.maximum.accumulate(np.clip(nearest - steps, 1, self.max_folds + 1 - n_cuts)) + steps
        # The latest time that any worker has at or before a place is the time at that place.
        times = np.append(-1, self._distinct)[np.searchsorted(self._places, at, "right")]
        cuts = greatest(np.append(times, self._distinct[-1] + 1)).tolist()
        return [
            Fold((self._starts >= cut) & (self._starts < end), self._times < cut)
            for cut, end in pairwise(cuts)
        ]

    def _too_few(self, n_cuts: int) -> ValueError:
        found = f"There {_are(self.max_folds + 1, 'distinct time')}"
        advice = "Use finer times"
        if self._has_groups:
            found += " at which a group begins"
            advice = "Validate by group or by time alone"
        wanted = "holding out the latest rows" if n_cuts == 1 else f"{n_cuts} folds by time"
        advice += "." if n_cuts == 1 else ", or use fewer folds."
        return ValueError(f"{found}, too few for {wanted}. {advice}")


def by_labels(labels: Labels, strata: np.ndarray) -> ByGroup | ByTime:
    """How to divide rows that have codes of groups or of times."""
    if labels.time is None:
        return ByGroup(labels.group, strata, communicator=labels.communicator)
    return ByTime(labels.time, labels.group, labels.communicator)


def _share(size: float | int, n_rows: int) -> float:
    if not isinstance(size, int | np.integer):
        return size
    if size >= n_rows:
        raise ValueError(f"validation_fraction={size} cannot be met from {n_rows} rows. Lower it.")
    return size / n_rows


def _are(n: int, noun: str) -> str:
    return f"is only 1 {noun}" if n == 1 else f"are {n:,} {noun}s"
