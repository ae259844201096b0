"""Dividing rows into training and validation, by their groups or their times.

It works on the host, so that every back end and the command line divide the rows alike.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputree.data.labels.record import Labels
from gputree.kernels.layouts import Array
from gputree.kernels.rules.arithmetic import RngStream, stream, tree_keys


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

    def __init__(self, groups: np.ndarray, strata: np.ndarray, noun: str = "group") -> None:
        _, self.units, self._sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._strata = strata
        self._noun = noun  # what messages call a group
        self.n_strata = int(strata.max()) + 1
        self.max_folds = len(self._sizes)

    def hold_out(self, seed: int, size: float | int) -> Fold:
        """About ``size`` rows, or that share. Every stratum keeps a group to train on."""
        n_groups = len(self._sizes)
        order = self._order(seed)
        firsts = np.full(self.n_strata, n_groups)
        np.minimum.at(firsts, self._strata, np.argsort(order)[self.units])
        free = np.delete(order, firsts[firsts < n_groups])
        if not len(free):
            raise ValueError(
                f"There {_are(n_groups, self._noun)}, and none can be held out"
                f"{', because each has a class that no other has' * (n_groups > 1)}. Use smaller "
                "groups, or validate on another table."
            )
        n_held = min(max(round(_share(size, len(self.units)) * n_groups), 1), len(free))
        is_held = np.zeros(n_groups, np.bool_)
        is_held[free[(2 * np.arange(n_held) + 1) * len(free) // (2 * n_held)]] = True
        return Fold(is_held[self.units])

    def folds(self, seed: int, n_folds: int) -> list[Fold]:
        """Each group is held out in one of them."""
        if n_folds > self.max_folds:
            raise ValueError(
                f"There {_are(self.max_folds, self._noun)}, too few for {n_folds} folds. Use fewer."
            )
        fold_of_row = (np.argsort(self._order(seed)) % n_folds)[self.units]
        return [Fold(fold_of_row == k) for k in range(n_folds)]

    def _order(self, seed: int) -> np.ndarray:
        n_groups = len(self._sizes)
        rarity = np.argsort(np.argsort(np.bincount(self._strata), kind="stable"))
        rarest = np.full(n_groups, len(rarity))
        np.minimum.at(rarest, self.units, rarity[self._strata])
        key = tree_keys(seed, range(-1, 0), RngStream.ROWS)[0]
        size_class = np.frexp(self._sizes)[1]  # Sizes within a factor of two count as alike.
        return np.lexsort((stream(key, np.arange(n_groups)), -size_class, rarest))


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

    def __init__(self, times: np.ndarray, groups: np.ndarray | None) -> None:
        self._times = self._starts = times
        self._has_groups = groups is not None
        self.units = np.unique(times if groups is None else groups, return_inverse=True)[1]
        if groups is not None:
            firsts = np.full(int(self.units.max()) + 1, times.max())
            np.minimum.at(firsts, self.units, times)
            self._starts = firsts[self.units]
        self._distinct, counts = np.unique(self._starts, return_counts=True)
        self._middles = np.cumsum(counts) - counts / 2
        self.max_folds = len(self._distinct) - 1

    def hold_out(self, seed: int, size: float | int) -> Fold:
        """The latest ``size`` rows, or that share, as nearly as ties allow."""
        return self._after([1 - _share(size, len(self._times))])[0]

    def folds(self, seed: int, n_folds: int) -> list[Fold]:
        """The rows form ``n_folds + 1`` periods. Each but the first is held out in turn."""
        return self._after([k / (n_folds + 1) for k in range(1, n_folds + 1)])

    def _after(self, shares: list[float]) -> list[Fold]:
        """A fold for each cut, before which lies about that share of the rows."""
        if (n_cuts := len(shares)) > self.max_folds:
            raise self._too_few(n_cuts)
        nearest = np.searchsorted(self._middles, np.multiply(shares, len(self._times)))
        steps = np.arange(n_cuts)  # Each period gets at least one time.
        places = np.maximum.accumulate(np.clip(nearest - steps, 1, self.max_folds + 1 - n_cuts))
        cuts = [*self._distinct[places + steps].tolist(), int(self._distinct[-1]) + 1]
        return [
            Fold((self._starts >= cut) & (self._starts < end), self._times < cut)
            for cut, end in pairwise(cuts)
        ]

    def _too_few(self, n_cuts: int) -> ValueError:
        found = f"There {_are(len(self._distinct), 'distinct time')}"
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
        return ByGroup(labels.group, strata)
    return ByTime(labels.time, labels.group)


def _share(size: float | int, n_rows: int) -> float:
    if not isinstance(size, int | np.integer):
        return size
    if size >= n_rows:
        raise ValueError(f"validation_fraction={size} cannot be met from {n_rows} rows. Lower it.")
    return size / n_rows


def _are(n: int, noun: str) -> str:
    return f"is only 1 {noun}" if n == 1 else f"are {n:,} {noun}s"
