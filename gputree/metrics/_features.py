"""A table's rows as a model sees them, for the measures that look at one feature at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.dataset import Dataset
from gputree.data.tables.table import Table
from gputree.model.model import model_of
from gputree.model.schema import Categories
from gputree.prediction.inputs import open_columns

_MOST_CELLS = 20_000_000  # of a sample


def open_features(estimator: Any, X: Any) -> Table:
    """As for ``predict``, but with no warning of new categories, which the results show."""
    schema = model_of(estimator).schema
    if isinstance(X, Dataset):
        return X._table(schema)
    table = open_columns(schema, X, type(estimator).__name__)
    table.ignore_text(schema.blank)
    if not table.n_rows:
        raise ValueError("X has no rows.")
    return table


def sample_rows(rows: NDArray[np.intp], most: int, n_dense_columns: int) -> NDArray[np.intp]:
    """At most so many of the rows, and fewer of a very wide table. The choice is seeded."""
    most = min(most, 1 + _MOST_CELLS // n_dense_columns)
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def categories_by_code(known: Categories) -> list[list[Any]]:
    """The categories that have each code. Rare ones may share a code."""
    by_code: list[list[Any]] = [[] for _ in range(known.n_codes)]
    for value, code in zip(*known.only_coded(), strict=True):
        by_code[code].append(value)
    return by_code
