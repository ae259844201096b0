"""Which of a file's rows are held out. ``report`` must find the same ones again."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.cli._models import Task
from gputree.cli.inputs.examples import Examples
from gputree.cli.inputs.streaming import Streamed, binned
from gputree.data.copies import first_copies, has_copies, sampled_rows
from gputree.data.labels.groups import check_groups, check_times
from gputree.data.labels.indicators import rarest_labels
from gputree.data.training_data import BinningOptions, TrainingData
from gputree.ensemble.folds import ByGroup, ByTime, Fold, by_labels
from gputree.kernels import devices
from gputree.model.schema import Markers


class Divider:
    """Divides rows by their groups and times if they have any, and otherwise at random.

    Given `copies`, which `find_copies` returns, the copies of a row stay together.
    """

    def __init__(
        self, examples: Examples, task: Task, seed: int, copies: NDArray[Any] | None = None
    ) -> None:
        self._examples = examples
        self._seed = seed
        self._strata = np.zeros(len(examples), np.intp)
        if task is Task.CLASSIFICATION and examples.y.ndim == 2:
            self._strata = rarest_labels(examples.y).astype(np.intp)
        elif task is Task.CLASSIFICATION:
            self._strata = np.unique(examples.y, return_inverse=True)[1]
        elif task is Task.SURVIVAL:
            self._strata = examples.y[:, 1].astype(np.intp)
        self.n_copies = 0 if copies is None else len(copies) - len(np.unique(copies))
        self._division: ByGroup | ByTime | None = None
        if examples.limits_hold_out:
            groups = check_groups(examples.group, len(examples))
            times = check_times(examples.time, len(examples))
            self._division = by_labels(replace(examples, group=groups, time=times), self._strata)
        elif copies is not None:
            self._division = ByGroup(copies, self._strata, "distinct row")

    def hold_out(self, share: float) -> Fold:
        """That share of the rows. At random, it is of each class's rows, and never all of them."""
        held = np.zeros(len(self._examples), dtype=bool)
        if not share:
            return Fold(held)
        if self._division is not None:
            return self._division.hold_out(self._seed, share)
        order = self._shuffled()
        if self._examples.weight is not None:
            order = order[self._examples.weight[order] != 0]
        for rows in np.split(order, np.flatnonzero(np.diff(self._strata[order])) + 1):
            held[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
        return Fold(held)

    def folds(self, n_folds: int) -> list[Fold]:
        """Random ones share out each class."""
        if self._division is not None:
            return self._division.folds(self._seed, n_folds)
        fold_of_row = np.argsort(self._shuffled()) % n_folds
        return [Fold(fold_of_row == k) for k in range(n_folds)]

    def _shuffled(self) -> NDArray[np.intp]:
        """The rows of each class in turn, in random order."""
        order = np.random.default_rng(self._seed).permutation(len(self._examples))
        return order[np.argsort(self._strata[order], kind="stable")]


def find_copies(examples: Examples, markers: Markers) -> NDArray[Any] | None:
    """As a booster's own ``first_copies``. A large table is binned only if a sample has some."""
    if examples.limits_hold_out:
        return None
    codes = np.unique(examples.y, return_inverse=True)[1]
    rows = Examples(codes.reshape(examples.y.shape), X=examples.X)
    backend = devices.cpu()
    sample = rows.where(np.isin(np.arange(len(rows)), sampled_rows(len(rows))))
    if isinstance(sample.X, Streamed):  # Binning reads a stream several times.
        sample = replace(sample, X=list(sample.X))
    data = _binned(sample, markers)
    if not has_copies(backend, data, sample.y, np.arange(len(sample)), len(rows)):
        return None
    return first_copies(
        backend, data if len(sample) == len(rows) else _binned(rows, markers), rows.y
    )


def _binned(rows: Examples, markers: Markers) -> TrainingData:
    return binned(rows, BinningOptions(255, markers=markers))._binned
