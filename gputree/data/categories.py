"""Which columns are categorical, and which code each category gets."""

from typing import Any

import numpy as np

from gputree.data.tables import Rows, Table
from gputree.kernels import devices
from gputree.model.schema import Categories, Schema


def learn_schema(table: Table, rows: Rows, categorical_features: Any, max_bins: int) -> Schema:
    categories = {
        j: _code(*_count(table, j, rows), max_bins)
        for j in sorted(_categorical_columns(table, categorical_features))
    }
    return Schema(table.n_columns, table.names, categories)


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


def _count(table: Table, j: int, rows: Rows) -> tuple[list[Any], np.ndarray]:
    if labels := table.labels(j):
        return labels.values, np.bincount(labels.indices[rows] + 1, None, len(labels.values) + 1)[
            1:
        ]
    column = table.block(rows, range(j, j + 1), {})[:, 0]
    values, counts = map(devices.to_host, np.unique(column[column == column], return_counts=True))
    return [int(v) if v.is_integer() else v for v in values.tolist()], counts


def _code(values: list[Any], counts: np.ndarray, max_bins: int) -> Categories:
    """Categories keep their order. Beyond ``max_bins``, the rarest share the last code."""
    own = counts > 0
    if own.sum() > max_bins:
        own[np.argsort(-counts, kind="stable")[max_bins - 1 :]] = False
    codes = np.where(own, np.cumsum(own) - 1, np.where(counts > 0, max_bins - 1, -1))
    return Categories(tuple(values), tuple(codes.tolist()))
