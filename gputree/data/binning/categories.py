"""Which columns are categorical, and which code each category gets."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gputree.data.cautions import CategoryWarning, check_numbers_as_text, warn
from gputree.data.tables.table import Rows, Table
from gputree.model.schema import Categories, Schema, column_label, column_position

_CHECKED_ROWS = 2000  # of a table to predict on, evenly spaced
_MANY_ROWS = 20  # Among fewer, new categories can be the majority by chance.
_MAX_RESPELT_SHARE = 0.05  # More are a change of spelling, and not a few stray values.
_BYTE_CODES = 255
_MAX_CODES = 4095  # A split's set of categories then takes at most 512 bytes.
_MAX_PADDED_BINS = 1 << 18  # of all columns, where each histogram is as long as the longest
_ID_SHARE = 0.9  # of the rows. If so many have a value of their own, the column holds ids.
_FURTHER_ROWS = 0.1  # the share of the rows that makes codes beyond ``max_bins`` worth their cost


class CategoryCounts(NamedTuple):
    """A column's categories in order, and the rows of each."""

    values: list[Any]
    counts: np.ndarray
    declared: bool  # whether the order was declared; otherwise the values are sorted
    ordered: bool = False  # whether the declared order is that of a scale


def most_codes(max_bins: int, n_columns: int) -> int:
    """The most codes of a column. A ``max_bins`` below the default is a strict limit."""
    if max_bins < _BYTE_CODES:
        return max_bins
    return max(max_bins, min(_MAX_CODES, _MAX_PADDED_BINS // n_columns))


def learn_schema(table: Table, rows: Rows, categorical_features: Any, max_bins: int) -> Schema:
    counts_by_column = count_categories(table, rows, categorical_features)
    categories = {j: _code(own, max_bins, table.n_columns) for j, own in counts_by_column.items()}
    ordered = tuple(j for j, counts in counts_by_column.items() if counts.ordered)
    schema = Schema(table.n_columns, table.names, categories, table.missing_values, ordered)
    undeclared = {j: own.counts.sum() for j, own in counts_by_column.items() if not own.declared}
    _check_text(schema, undeclared, categorical_features)
    return replace(schema, blank=table.blank_columns(), times=dict(table.times))


def _check_text(schema: Schema, undeclared: Mapping[int, int], categorical_features: Any) -> None:
    """Check the columns that are categorical only because they hold text, given their rows."""
    asked = asked_columns(categorical_features, schema.names, schema.n_features)
    for j, n_rows in undeclared.items():
        if j not in asked and schema.categories[j].are_text:
            label = column_label(schema.names, j)
            check_numbers_as_text(label, schema.categories[j].values, n_rows)


def warn_of_unseen(table: Table, schema: Schema) -> None:
    """Warn of a column whose categories are mostly new, or are spelt otherwise than in training.

    If many are respelt, and training had only one spelling of each, the table is refused.
    """
    if not schema.categories or table.sparse_rows() is not None:
        return
    rows = slice(None, None, table.n_rows // _CHECKED_ROWS + 1)
    for j, known in schema.categories.items():
        labels = table.labels(j)
        is_text = labels is not None and labels.are_text
        if (
            not known.values
            or is_text != known.are_text
            or not (is_text or table.n_rows >= _MANY_ROWS)
            or (labels is None and table.gpu is not None)
        ):
            continue
        if labels is not None and tuple(labels.values) == known.values:
            continue
        values, counts, _, _ = _count(table, j, rows)
        met = set(known.values)
        pairs = zip(values, counts.tolist(), strict=True)
        unseen = {value: count for value, count in pairs if count and value not in met}
        if not unseen:
            continue
        share = sum(unseen.values()) / counts.sum()
        spellings = {folded(value): value for value in known.values} if is_text else {}
        if respelt := [value for value in unseen if is_text and folded(value) in spellings]:
            example = (
                f"{respelt[0]!r:.60}, where training had {spellings[folded(respelt[0])]!r:.60}"
            )
            is_common = sum(map(unseen.__getitem__, respelt)) > _MAX_RESPELT_SHARE * counts.sum()
            if is_common and len(spellings) == len(known.values):
                raise ValueError(
                    f"Column {table.label(j)} holds {example}. Spell its categories as in "
                    "training or, if they are other ones, pass them as missing values."
                )
        elif share > 0.5 and counts.sum() >= _MANY_ROWS:
            example = f"{next(iter(unseen))!r:.60}"
        else:
            continue
        warn(
            f"Column {table.label(j)} holds categories that training never saw, such as {example}. "
            f"They count as missing, and are {100 * share:.3g}% of its values. Spell them as in "
            "training or, if the column is an identifier, train without it.",
            CategoryWarning,
        )


def folded(text: str) -> str:
    """What two spellings of one category have in common."""
    return text.strip().casefold()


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

    def schema(
        self,
        n_columns: int,
        names: tuple[str, ...] | None,
        categorical_features: Any,
        max_bins: int,
    ) -> Schema:
        """Declared categories stand in the order in which the parts first declare them."""
        categories = {}
        ordered = tuple(
            j for j, counts in sorted(self._counts.items()) if counts and j not in self._unordered
        )
        for j, counts in sorted(self._counts.items()):
            if len({isinstance(value, str) for value in counts}) > 1:
                raise mixed_column(column_label(names, j))
            values = sorted(counts) if j in self._sorted else list(counts)
            totals = np.array([counts[value] for value in values], np.int64)
            whole = CategoryCounts(values, totals, j not in self._sorted, j in ordered)
            categories[j] = _code(whole, max_bins, n_columns)
        schema = Schema(n_columns, names, categories, ordered=ordered)
        undeclared = {j: self._counts[j].total() for j in sorted(self._sorted)}
        _check_text(schema, undeclared, categorical_features)
        return schema


def mixed_column(label: str) -> ValueError:
    return ValueError(
        f"Column {label} holds text or categories in some parts of the table, and numbers in "
        "others. Give it one type in all."
    )


def _categorical_columns(table: Table, asked: Any) -> set[int]:
    labelled = {j: labels for j in range(table.n_columns) if (labels := table.labels(j))}
    text = {j for j, labels in labelled.items() if labels.are_text}
    listed = asked_columns(asked, table.names, table.n_columns)
    for j, labels in labelled.items():
        if labels.complaint and j not in listed:
            raise TypeError(labels.complaint)
    if isinstance(asked, str) and asked == "from_dtype":
        return set(labelled)
    if asked is None and text:
        raise ValueError(
            f"Column {table.label(min(text))} holds text, but categorical_features=None allows "
            "no categories. Use 'from_dtype', or convert the column to numbers."
        )
    return text | listed


def asked_columns(asked: Any, names: tuple[str, ...] | None, n_columns: int) -> set[int]:
    """The columns that ``categorical_features`` lists."""
    if asked is None or (isinstance(asked, str) and asked == "from_dtype"):
        return set()
    if isinstance(asked, str) or not np.iterable(asked):
        raise ValueError(
            f"categorical_features={asked!r} is not understood. Use 'from_dtype', None, or a list "
            "of column names, positions or booleans."
        )
    items = list(asked)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features has {len(items)} booleans for {n_columns} columns. "
                "Give one for each."
            )
        return {j for j, item in enumerate(items) if item}
    return {column_position(item, names, n_columns, "categorical_features") for item in items}


def _count(table: Table, j: int, rows: Rows) -> CategoryCounts:
    if labels := table.labels(j) or table.keys(j):
        counts = table.count_labels(labels, rows)
        return CategoryCounts(labels.values, counts, labels.declared, labels.ordered)
    values, counts = table.count_numbers(j, rows)
    return CategoryCounts([int(v) if v.is_integer() else v for v in values.tolist()], counts, False)


def _code(category_counts: CategoryCounts, max_bins: int, n_columns: int) -> Categories:
    """Categories keep their order. Those that get no code of their own share the last.

    In a column of ids, a value that appears once counts as missing, as each new id will. A split on
    such values would fit noise, and would put them, perhaps names or addresses, into the model.
    """
    values, counts, _, ordered = category_counts
    if ordered and counts.any():
        return Categories(tuple(values), tuple(_grade_codes(counts, max_bins).tolist()))
    n_single = np.count_nonzero(counts == 1)
    if np.count_nonzero(counts) > max_bins and n_single >= _ID_SHARE * counts.sum():
        counts = np.where(counts > 1, counts, 0)
    own = counts > 0
    if own.sum() > max_bins:
        commonest = np.argsort(-counts, kind="stable")
        own[commonest[_n_own_codes(counts[commonest], max_bins, n_columns) :]] = False
    codes = np.where(own, np.cumsum(own) - 1, np.where(counts > 0, own.sum(), -1))
    return Categories(tuple(values), tuple(codes.tolist()))


def _n_own_codes(descending: np.ndarray, max_bins: int, n_columns: int) -> int:
    """How many of over ``max_bins`` categories get a code of their own, from their counts.

    Codes beyond ``max_bins`` make the whole table's bins and histograms larger. They go only to
    categories that repeat, and only if those hold many rows.
    """
    further = descending[max_bins - 1 : most_codes(max_bins, n_columns) - 1]
    further = further[further > 1]
    return max_bins - 1 + len(further) * bool(further.sum() >= _FURTHER_ROWS * descending.sum())


def _grade_codes(counts: np.ndarray, max_bins: int) -> np.ndarray:
    """The codes of an ordered column. A grade with no rows takes that of the nearest with some.

    Beyond ``max_bins``, neighbours share a code.
    """
    met = np.flatnonzero(counts)
    nearest = np.searchsorted(met[:-1] + met[1:], 2 * np.arange(len(counts)))
    return nearest * min(len(met), max_bins) // len(met)
