"""From a user's table to rows that every library can read, and their folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gputree._extras import import_extra
from gputree.comparison.trial import Rows, Split, scores
from gputree.data.binning.categories import count_categories, learn_schema
from gputree.data.copies import first_copies
from gputree.data.dataset import Dataset
from gputree.data.labels.classes import are_numbered_classes, number_classes
from gputree.data.labels.record import Labels, check_labels
from gputree.data.labels.targets import as_floats
from gputree.data.tables.kinds import open_table
from gputree.data.tables.table import ALL_ROWS, Table
from gputree.data.training_data import BinningOptions, bin_data
from gputree.ensemble.folds import ByGroup, ByTime, Fold, by_labels
from gputree.estimators._boosting.folds import given_folds
from gputree.kernels import devices
from gputree.model.schema import Categories

BINS = 255  # for the checks and the search for copies; no contestant is held to it
_FEWEST_TEST_ROWS = 2


@dataclass(frozen=True)
class Problem:
    rows: Rows  # those of the user's that have a weight
    positions: np.ndarray  # of each, in the user's table
    classes: np.ndarray | None
    folds: list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and those to test on
    n_unscored: int  # test rows that were left out, as no row that trains has their class

    @property
    def metrics(self) -> tuple[str, str]:
        """The loss, and a more familiar score."""
        if self.classes is None:
            return "RMSE", "R^2"
        return "log loss", "AUC" if len(self.classes) == 2 else "accuracy"

    def split(self, fold: int) -> Split:
        train, test = map(self.rows.take, self.folds[fold])
        if self.classes is not None:  # XGBoost wants the classes numbered without gaps.
            present, numbers = np.unique(train.y, return_inverse=True)
            train, test = replace(train, y=numbers), replace(test, y=present.searchsorted(test.y))
        return train, test

    @cached_property
    def constant(self) -> list[dict[str, float]]:
        """In each fold, the scores of the training rows' mean, or of their shares of classes."""
        labels = replace(self, rows=replace(self.rows, X=np.empty((len(self.rows), 0))))
        found = []
        for train, test in map(labels.split, range(len(self.folds))):
            if self.classes is None:
                predicted = np.full(len(test), np.average(train.y, weights=train.weight))
            else:
                totals = np.bincount(train.y, train.weight)
                predicted = np.tile(totals / totals.sum(), (len(test), 1))
            found.append(scores(self.metrics, test, predicted))
        return found


def make_problem(
    X: Any, given: Labels, options: BinningOptions, task: str | None, cv: Any, seed: int
) -> Problem:
    if isinstance(X, Dataset):
        raise TypeError("A Dataset holds only bins, which no peer can read. Pass the table itself.")
    table = open_table(X, None, options.markers, n_jobs=None)
    labels = check_labels(given, X, table.n_rows, devices.cpu(1), options.negative_weights)
    labels = replace(labels, y=devices.to_host(labels.y))
    if labels.y.ndim != 1:
        raise ValueError(f"y has {labels.y.shape[1]} columns, and compare takes one.")
    rows = Rows(**labels.present(), X=_common_table(table, options))
    kept = np.arange(len(rows))
    if rows.weight is not None:
        rows = rows.take(kept := np.flatnonzero(rows.weight))
        # XGBoost and LightGBM limit a leaf by its weight, with defaults that suit weights near 1.
        rows = replace(rows, weight=rows.weight / rows.weight.mean())

    classes = None
    if task == "classification" or (task is None and _holds_classes(rows.y)):
        classes, numbers = number_classes(rows.y)
        rows = replace(rows, y=numbers.astype(np.int32))
    else:
        rows = replace(rows, y=as_floats(rows.y, "y"))
    if isinstance(cv, Integral):
        folds = _division(rows, classes is not None).folds(seed, int(cv))
    else:
        folds = [Fold(f.held[kept], ~f.untrained[kept]) for f in given_folds(cv, X, labels, seed)]
    return Problem(rows, kept, classes, *_usable(folds, rows.y, classes is not None))


def _holds_classes(y: np.ndarray) -> bool:
    if y.dtype.kind in "iuf":
        return are_numbered_classes(np.unique(y), len(y))
    return y.dtype.kind not in "Mm"


def _division(rows: Rows, has_classes: bool) -> ByGroup | ByTime:
    """As a booster divides its rows. The copies of a row would reward a model for memorising."""
    strata = rows.y if has_classes else np.zeros(len(rows), np.int32)
    if rows.limits_hold_out:
        return by_labels(rows, strata)
    backend = devices.cpu()
    binned = bin_data(open_table(rows.X), Labels(rows.y), backend, BinningOptions(BINS))
    copies = first_copies(backend, binned, rows.y)
    return ByGroup(np.arange(len(rows)) if copies is None else copies, strata, "distinct row")


def _usable(
    folds: list[Fold], y: np.ndarray, has_classes: bool
) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """The rows of each fold, and the number of test rows whose class cannot be learnt."""
    usable = []
    n_unscored = 0
    for number, fold in enumerate(folds, 1):
        train, held = np.flatnonzero(~fold.untrained), np.flatnonzero(fold.held)
        if (y[train] == y[train[0]]).all():
            raise ValueError(
                f"The target has only one value in the rows that train fold {number} of "
                f"{len(folds)}, so there is nothing to learn. Check it, or use other folds."
            )
        test = held[np.isin(y[held], y[train])] if has_classes else held
        if len(test) < _FEWEST_TEST_ROWS:
            advice = "Use fewer folds."
            if len(test) < len(held):
                advice = "Its classes are absent from the rows that train. Check the target."
            raise ValueError(f"Fold {number} of {len(folds)} has too few rows to score. {advice}")
        usable.append((train, test))
        n_unscored += len(held) - len(test)
    return usable, n_unscored


def _common_table(table: Table, options: BinningOptions) -> Any:
    """A matrix of floats or, if there are categories, a pandas frame with plain column names."""
    if not table.n_rows or not table.n_columns:
        raise ValueError(f"X has {table.n_rows} rows and {table.n_columns} columns. Add some.")
    schema = learn_schema(table, ALL_ROWS, options.categorical_features, options.max_bins)
    if not schema.categories and not table.times:
        if (matrix := table.sparse_rows()) is not None:
            return matrix
        return devices.to_host(table.block(ALL_ROWS, range(table.n_columns), {}))
    pandas = import_extra("pandas", "compare")
    counts = count_categories(table, ALL_ROWS, options.categorical_features)
    # Every value keeps a code of its own. How to treat the rare ones is for each library to decide.
    coded = {j: Categories(tuple(c.values), tuple(range(len(c.values)))) for j, c in counts.items()}
    columns = {}
    for j in range(table.n_columns):
        values = devices.to_host(table.block(ALL_ROWS, range(j, j + 1), coded))[:, 0]
        if j in counts and counts[j].counts.any() and not counts[j].ordered:
            codes = np.nan_to_num(values, nan=-1).astype(np.int32)
            values = pandas.Categorical.from_codes(codes, range(len(counts[j].values)))
        elif j in table.times and j not in counts and not np.isnan(values).all():
            values = values - np.nanmin(values)  # float32 has only every 128th second since 1970.
        columns[f"x{j}"] = values
    return pandas.DataFrame(columns)
