"""Holding rows out at random. Strata and masks are arrays of a back end."""

from itertools import accumulate, pairwise
from operator import or_

import numpy as np

from gputree.data.labels.classes import count_labels, count_true
from gputree.data.shard import WHOLE_TABLE, Shard
from gputree.ensemble.folds import Fold
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.kernels.rules.arithmetic import RngStream, tree_keys


class Strata:
    """Groups of rows, such as the classes, that each give their share to any set of held-out rows.

    Every stratum keeps a row to train on. Given ``signed_weights``, the rows of negative weight are
    drawn in proportion too, so that the weights are unlikely to cancel on either side. Given
    ``first_copies``, only the first of each group of copies is drawn, and the others follow it.
    """

    def __init__(
        self,
        backend: Backend,
        strata: Array,
        signed_weights: Array | None = None,
        first_copies: np.ndarray | None = None,
        shard: Shard = WHOLE_TABLE,
    ) -> None:
        self._backend = backend
        self.units = first_copies
        self._n_rows = shard.total(len(strata))
        self.n_strata = n_groups = int(shard.communicator.max(np.array(int(strata.max())))) + 1
        if signed_weights is not None:
            strata = strata + (signed_weights < 0).astype(np.int32) * self.n_strata
            n_groups *= 2
        self._originals = None  # For each row, the place of its first copy among the drawable rows.
        if first_copies is not None:
            is_first = first_copies == shard.numbers(np.arange(len(strata)))
            drawable = shard.take(firsts := np.flatnonzero(is_first))
            places = drawable.numbers(np.cumsum(is_first) - 1)
            self._originals = backend.upload(shard.fetch(places, first_copies))
            shard, strata = drawable, strata[backend.upload(firsts)]
        self._shard = shard
        self._strata = strata
        self._counts = count_labels(strata, n_groups, None, shard.communicator)
        self.max_folds = self._n_rows

    def hold_out(self, seed: int, size: float | int) -> Fold:
        """About ``size`` rows, or that share."""
        return Fold(self._draw(seed, size))

    def folds(self, seed: int, n_folds: int) -> list[Fold]:
        """Folds of about equal size that share no row."""
        sizes = [(self._n_rows - 1) * k // n_folds for k in range(1, n_folds + 1)]
        # By rounding, a rare stratum may give a row to one draw and none to the next larger one.
        drawn = list(accumulate((self._draw(seed, size) for size in sizes), or_))
        masks = [drawn[0], *(larger & ~smaller for smaller, larger in pairwise(drawn))]
        return [Fold(mask) for mask in masks if count_true(mask, self._shard.communicator)]

    def _draw(self, seed: int, size: float | int) -> Array:
        n_rows = self._n_rows
        n_held = int(size if isinstance(size, int | np.integer) else np.ceil(size * n_rows))
        quotas = np.diff(np.cumsum(self._counts) * n_held // n_rows, prepend=0)
        quotas = np.minimum(quotas, self._counts - 1)
        if n_held >= n_rows or quotas.max() <= 0:
            raise ValueError(
                f"validation_fraction={size} cannot be met from {n_rows} rows. Change it, pass "
                "X_val and y_val, or set early_stopping=False."
            )
        key = tree_keys(seed, range(-1, 0), RngStream.ROWS)[0]
        held = self._shard.draw_strata(self._backend, key, self._strata, self._counts, quotas)
        return held if self._originals is None else self._shard.fetch(held, self._originals)
