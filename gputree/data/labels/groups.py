"""From the groups and times of rows to int32 codes, which count from 0 in sorted order."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gputree.data.labels.targets import as_rows, check_y, missing_value
from gputree.data.tables.columns import is_missing


def check_groups(groups: Any, n_rows: int, name: str = "groups") -> np.ndarray | None:
    """Any values that can be compared for equality may name the groups."""
    if groups is None:
        return None
    values = _as_rows(groups, n_rows, name)
    try:
        return _codes(values, name, sorted)
    except TypeError:  # Names with no order, as of text among numbers, keep that of the rows.
        return _codes(values, name, list)


def check_times(times: Any, n_rows: int, name: str = "times") -> np.ndarray | None:
    """Only the order of the times matters, so they may be numbers, dates or ordered categories."""
    if times is None:
        return None
    values = _as_rows(times, n_rows, name)
    if getattr(getattr(times, "dtype", None), "ordered", False):  # pandas' ordered categories
        _codes(values, name, list)  # It names any row that has none.
        return _codes(np.asarray(getattr(times, "cat", times).codes), name, sorted)
    if len(values) and isinstance(first := values[:1].tolist()[0], str | bytes):
        raise ValueError(
            f"Row 0 of {name} holds {first!r:.60}, and text need not sort in the order of time. "
            "Pass numbers or dates; pandas.to_datetime converts text."
        )
    try:
        return _codes(values, name, sorted)
    except TypeError as error:
        raise ValueError(f"{name} cannot be put in order ({error}). Use one type.") from None


def _as_rows(values: Any, n_rows: int, name: str) -> np.ndarray:
    if isinstance(values, str):
        raise ValueError(f"{name} takes a value for each row, not a name. Pass X[{values!r}].")
    return as_rows(values, name, n_rows)


def _codes(
    values: np.ndarray, name: str, order: Callable[[Iterable[Any]], list[Any]]
) -> np.ndarray:
    if values.dtype.kind not in "OT":
        complete = check_y(values, len(values), name)
        return np.unique(complete, return_inverse=True)[1].astype(np.int32)
    try:  # Hashing every row is much faster than sorting every row.
        distinct = dict.fromkeys(rows := values.tolist())
    except TypeError as error:
        raise ValueError(f"{name} cannot be compared ({error}). Use plain values.") from None
    for value in filter(is_missing, distinct):
        raise missing_value(name, next(i for i, own in enumerate(rows) if own is value), value)
    codes = {value: code for code, value in enumerate(order(distinct))}
    return np.fromiter(map(codes.__getitem__, rows), np.int32, len(rows))
