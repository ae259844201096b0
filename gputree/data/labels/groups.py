"""From the groups and times of rows to int32 codes, which count from 0 in sorted order."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gputree.data.exchange import places
from gputree.data.labels.targets import as_rows, check_y, host_array, missing_value
from gputree.data.row_errors import ROW, RowError
from gputree.data.shard import WHOLE_TABLE, Shard
from gputree.data.tables.columns import is_missing

_Coded = tuple[np.ndarray, np.ndarray]  # the distinct values, and each row's place among them


def check_groups(
    groups: Any, n_rows: int, name: str = "groups", shard: Shard = WHOLE_TABLE
) -> np.ndarray | None:
    """Any values that can be compared for equality may name the groups."""
    if groups is None:
        return None
    with shard.checking():
        values = _as_rows(groups, n_rows, name)
        try:
            coded = _coded(values, name, sorted)
        except TypeError as error:
            if shard.communicator.is_distributed:
                raise _unordered(name, error) from None
            # Names with no order, as of text among numbers, keep that of the rows.
            coded = _coded(values, name, list)
    return _codes(coded, name, shard)


def check_times(
    times: Any, n_rows: int, name: str = "times", shard: Shard = WHOLE_TABLE
) -> np.ndarray | None:
    """Only the order of the times matters, so they may be numbers, dates or ordered categories."""
    if times is None:
        return None
    with shard.checking():
        values = _as_rows(by_their_order(times), n_rows, name)
        if len(values) and isinstance(first := values[:1].tolist()[0], str | bytes):
            raise RowError(
                0,
                f"Row {ROW} of {name} holds {first!r:.60}, and text need not sort in the order of "
                "time. Pass numbers or dates; pandas.to_datetime converts text.",
            )
        try:
            coded = _coded(values, name, sorted)
        except TypeError as error:
            raise _unordered(name, error) from None
    return _codes(coded, name, shard)


def by_their_order(times: Any) -> Any:
    """pandas' ordered categories as numbers, with NaN for a missing one; and others as they are."""
    if not getattr(getattr(times, "dtype", None), "ordered", False):
        return times
    codes = host_array(getattr(times, "cat", times).codes)
    return np.where(codes < 0, np.nan, codes)


def _as_rows(values: Any, n_rows: int, name: str) -> np.ndarray:
    if isinstance(values, str):
        raise ValueError(f"{name} takes a value for each row, not a name. Pass X[{values!r}].")
    return as_rows(values, name, n_rows)


def _unordered(name: str, error: TypeError) -> ValueError:
    return ValueError(f"{name} cannot be put in order ({error}). Use one type.")


def _coded(values: np.ndarray, name: str, order: Callable[[Iterable[Any]], list[Any]]) -> _Coded:
    if values.dtype.kind not in "OT":
        return np.unique(check_y(values, len(values), name), return_inverse=True)
    try:  # Hashing every row is much faster than sorting every row.
        distinct = dict.fromkeys(rows := values.tolist())
    except TypeError as error:
        raise ValueError(f"{name} cannot be compared ({error}). Use plain values.") from None
    for value in filter(is_missing, distinct):
        raise missing_value(name, next(i for i, own in enumerate(rows) if own is value), value)
    codes = {value: code for code, value in enumerate(order(distinct))}
    return np.fromiter(codes, object), np.fromiter(map(codes.__getitem__, rows), np.intp)


def _codes(coded: _Coded, name: str, shard: Shard) -> np.ndarray:
    distinct, of_rows = coded
    try:
        return places(distinct, shard.communicator)[0].astype(np.int32)[of_rows]
    except TypeError as error:  # The workers have values of different types.
        raise _unordered(name, error) from None
