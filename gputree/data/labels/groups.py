"""From the groups and times of rows to int32 codes, which count from 0 in sorted order."""

from datetime import date, timedelta
from numbers import Number
from typing import Any

import numpy as np

from gputree.data.labels.targets import as_rows, check_y, missing_value
from gputree.data.tables.columns import is_missing


def check_groups(groups: Any, n_rows: int, name: str = "groups") -> np.ndarray | None:
    """Any values that can be compared for equality may name the groups."""
    if groups is None:
        return None
    values = as_rows(groups, name, n_rows)
    if values.dtype.kind not in "OT":
        return _codes(check_y(values, n_rows, name))
    try:  # Hashing every row is much faster than sorting every row.
        distinct = dict.fromkeys(rows := values.tolist())
    except TypeError as error:
        raise ValueError(f"{name} cannot name groups ({error}). Use numbers or text.") from None
    for value in filter(is_missing, distinct):
        raise missing_value(name, next(i for i, own in enumerate(rows) if own is value), value)
    try:
        ordered = sorted(distinct)
    except TypeError:  # as when text is mixed with numbers
        ordered = list(distinct)
    codes = {value: code for code, value in enumerate(ordered)}
    return np.fromiter(map(codes.__getitem__, rows), np.int32, n_rows)


def check_times(times: Any, n_rows: int, name: str = "times") -> np.ndarray | None:
    """Only the order of the times matters, so they may be numbers, dates or durations."""
    if times is None:
        return None
    values = as_rows(times, name, n_rows)
    if values.dtype.kind in "OTUS":
        for row, value in enumerate(values.tolist()):
            if is_missing(value):
                raise missing_value(name, row, value)
            if not isinstance(value, Number | date | timedelta):
                raise ValueError(
                    f"Row {row} of {name} holds {value!r:.60}, which has no place in time. Pass "
                    "numbers or dates; pandas.to_datetime converts text."
                )
    return _codes(check_y(values, n_rows, name))


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1].astype(np.int32)
