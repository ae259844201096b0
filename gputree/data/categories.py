"""Which columns are categorical, and which code each category gets."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from gputree.data.markers import comparable
from gputree.data.tables import Rows, Table
from gputree.kernels import devices
from gputree.model.schema import Categories, Schema


class CategoryCounts(NamedTuple):
    """A column's categories in order, and the rows of each."""

    values: list[Any]
    counts: np.ndarray
    declared: bool  # whether the order was declared; otherwise the values are sorted
    ordered: bool = False  # whether the declared order is that of a scale


def learn_schema(table: Table, rows: Rows, categorical_features: Any, max_bins: int) -> Schema:
    counts_by_column = count_categories(table, rows, categorical_features)
    categories = {
        j: _code(category_counts, max_bins) for j, category_counts in counts_by_column.items()
    }
    ordered = tuple(j for j, counts in counts_by_column.items() if counts.ordered)
    return Schema(table.n_columns, table.names, categories, table.missing_values, ordered)


def count_categories(
    table: Table, rows: Rows, categorical_features: Any
) -> dict[int, CategoryCounts]:
    columns = sorted(_categorical_columns(table, categorical_features))
    return {j: _count(table, j, rows) for j in columns}


class CategoryCounter:
    """Adds up the category counts of a table's parts, in the order of their rows."""

    def __init__(self) -> None:
        self._counts: dict[int, Counter[Any]] = {}
        self._sorted: set[int] = set()
        self._unordered: set[int] = set()

    def add(self, counts_by_column: dict[int, CategoryCounts]) -> None:
        for j, (values, counts, declared, ordered) in counts_by_column.items():
            by_value = dict(zip(values, counts.tolist(), strict=True))
            self._counts.setdefault(j, Counter()).update(by_value)
            if values and not declared:
                self._sorted.add(j)
            if values and not ordered:
                self._unordered.add(j)

    def schema(self, n_columns: int, names: tuple[str, ...] | None, max_bins: int) -> Schema:
        """Declared categories stand in the order in which the parts first declare them."""
        categories = {}
        ordered = tuple(
            j for j, counts in sorted(self._counts.items()) if counts and j not in self._unordered
        )
        for j, counts in sorted(self._counts.items()):
            if len({isinstance(value, str) for value in counts}) > 1:
                raise mixed_column(str(j) if names is None else repr(names[j]))
            values = sorted(counts) if j in self._sorted else list(counts)
            totals = np.array([counts[value] for value in values], np.int64)
            categories[j] = _code(
                CategoryCounts(values, totals, j not in self._sorted, j in ordered), max_bins
            )
        return Schema(n_columns, names, categories, ordered=ordered)


def mixed_column(label: str) -> ValueError:
    return ValueError(
        f"Column {label} holds text or categories in some parts of the table, and numbers in "
        "others. Give it one type in all."
    )


def _categorical_columns(table: Table, asked: Any) -> set[int]:
    labelled = {j: labels for j in range(table.n_columns) if (labels := table.labels(j))}
    text = {j for j, labels in labelled.items() if labels.are_text}
    if isinstance(asked, str) and asked == "from_dtype":
        return set(labelled)
    if asked is None:
        if text:
            raise ValueError(
                f"Column {table.label(min(text))} holds text, but categorical_features=None allows "
                "no categories. Use 'from_dtype', or convert the column to numbers."
            )
        return set()
    if isinstance(asked, str) or not np.iterable(asked):
        raise ValueError(
            f"categorical_features={asked!r} is not understood. Use 'from_dtype', None, or a list "
            "of column names, positions or booleans."
        )
    items = list(asked)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != table.n_columns:
            raise ValueError(
                f"categorical_features has {len(items)} booleans for {table.n_columns} columns. "
                "Give one for each."
            )
        return text | {j for j, item in enumerate(items) if item}
    return text | {_position(table, item) for item in items}


def _position(table: Table, item: Any) -> int:
    if isinstance(item, str) and table.names is not None and item in table.names:
        return table.names.index(item)
    if isinstance(item, int | np.integer) and 0 <= item < table.n_columns:
        return int(item)
    names = "" if table.names is None else "a column's name or "
    raise ValueError(
        f"categorical_features holds {item!r}, which is no column of X. "
        f"Use {names}a position from 0 to {table.n_columns - 1}."
    )


def _count(table: Table, j: int, rows: Rows) -> CategoryCounts:
    if labels := table.labels(j):
        counts = np.bincount(labels.indices[rows] + 1, None, len(labels.values) + 1)
        return CategoryCounts(labels.values, counts[1:], labels.declared, labels.ordered)
    with table.current():
        column = comparable(table.block(rows, range(j, j + 1), {})[:, 0])
        distinct = np.unique(column[column == column], return_counts=True)
    values, counts = map(devices.to_host, distinct)
    return CategoryCounts([int(v) if v.is_integer() else v for v in values.tolist()], counts, False)


def _code(category_counts: CategoryCounts, max_bins: int) -> Categories:
    """Categories keep their order. Beyond ``max_bins``, the rarest share the last code."""
    values, counts, _, ordered = category_counts
    if ordered and counts.any():
        return Categories(tuple(values), tuple(_grade_codes(counts, max_bins).tolist()))
    own = counts > 0
    if own.sum() > max_bins:
        own[np.argsort(-counts, kind="stable")[max_bins - 1 :]] = False
    codes = np.where(own, np.cumsum(own) - 1, np.where(counts > 0, max_bins - 1, -1))
    return Categories(tuple(values), tuple(codes.tolist()))


def _grade_codes(counts: np.ndarray, max_bins: int) -> np.ndarray:
    """The codes of an ordered column. A grade with no rows takes that of the nearest with some.

    Beyond ``max_bins``, neighbours share a code.
    """
    met = np.flatnonzero(counts)
    nearest = np.searchsorted(met[:-1] + met[1:], 2 * np.arange(len(counts)))
    return nearest * min(len(met), max_bins) // len(met)
