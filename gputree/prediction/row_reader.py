"""Reading a single row straight into floats, without building a table.

The reader knows only the common values, whose meaning is certain. It gives up on any other, and on
any row that ``open_input`` would refuse or warn of, so that all checks and messages stay there.
"""

import sys
from collections.abc import Sequence
from datetime import UTC, date, datetime
from math import nan
from typing import Any

import numpy as np

from gputree.data.binning.categories import folded
from gputree.data.tables.columns import EXACT_INTEGERS
from gputree.data.tables.lookups import rounded_to
from gputree.model.schema import Schema, numeric_markers

_FLOATS = frozenset({float, np.float64, np.float32})
_INTEGERS = frozenset({int, bool, np.bool_, *(np.dtype(code).type for code in "bhilqBHILQ")})
_EPOCHS = {None: datetime(1970, 1, 1), UTC: datetime(1970, 1, 1, tzinfo=UTC)}


class _Unusual(Exception):
    """The row must be read as a table."""


class _Numbers:
    """Reads the values of a numeric column. A subclass reads another kind."""

    def __init__(self, schema: Schema) -> None:
        self._markers = frozenset((*schema.missing_values, *numeric_markers(schema.missing_values)))

    def read(self, value: Any) -> float:
        kind = type(value)
        if kind in _FLOATS or (kind in _INTEGERS and -EXACT_INTEGERS < value < EXACT_INTEGERS):
            return self._number(float(value))
        if value is None or (kind is str and value in self._markers):
            return nan
        return self._other(value)

    def _number(self, number: float) -> float:
        return nan if number in self._markers else number

    def _other(self, value: Any) -> float:
        raise _Unusual


class _NumericCategories(_Numbers):
    def __init__(self, schema: Schema, feature: int) -> None:
        super().__init__(schema)
        self._codes = _codes(schema, feature)
        self._rounded = rounded_to(schema.categories[feature], np.dtype(np.float32))

    def _number(self, number: float) -> float:
        if abs(number) >= EXACT_INTEGERS or number in self._rounded:  # A category may round to it.
            raise _Unusual
        if number in self._markers:
            return nan
        if number % 1 > 0 and number not in self._codes:  # It may round to a category.
            raise _Unusual
        return self._codes.get(number, nan)


class _TextCategories(_Numbers):
    """A column that no split uses has no categories, and is read by this class too."""

    def __init__(self, schema: Schema, feature: int) -> None:
        super().__init__(schema)
        self._codes = _codes(schema, feature)
        self._spellings = frozenset(map(folded, self._codes))

    def _number(self, number: float) -> float:
        if number == number and self._codes:
            raise _Unusual
        return nan

    def _other(self, value: Any) -> float:
        if type(value) is not str:
            raise _Unusual
        if (code := self._codes.get(value)) is not None:
            return code
        # Text that cannot be printed may not be valid Unicode.
        if folded(value) in self._spellings or not value.isprintable():
            raise _Unusual
        return nan


class _OnlyMissing(_Numbers):
    """For a column of a rare kind, such as durations or dates that are categories."""

    def _number(self, number: float) -> float:
        if number == number:
            raise _Unusual
        return nan


class _Dates(_OnlyMissing):
    def __init__(self, schema: Schema, has_zone: bool) -> None:
        super().__init__(schema)
        self._zone = UTC if has_zone else None

    def _other(self, value: Any) -> float:
        if type(value) is date:
            value = datetime(value.year, value.month, value.day)
        if type(value) is not datetime or value.tzinfo is not self._zone:
            raise _Unusual
        span = value - _EPOCHS[self._zone]
        seconds = (span.days * 86_400 + span.seconds) + span.microseconds / 1e6
        return nan if seconds in self._markers else seconds


def _codes(schema: Schema, feature: int) -> dict[Any, float]:
    pairs = zip(*schema.categories[feature], strict=True)
    return {value: nan if code < 0 else float(code) for value, code in pairs}


def _special_column(schema: Schema, feature: int) -> _Numbers:
    known = schema.categories.get(feature)
    time = (schema.times or {}).get(feature)
    if time is not None and time.kind == "date" and known is None:
        return _Dates(schema, time.zone is not None)
    if time is not None or known is None or (known.values and feature in schema.blank):
        return _OnlyMissing(schema)
    is_text = known.are_text or not known.values
    return (_TextCategories if is_text else _NumericCategories)(schema, feature)


class RowReader:
    """Reads single rows for one schema. It never changes, so several threads may share it."""

    def __init__(self, schema: Schema) -> None:
        self._names = schema.names
        self._shape = (1, schema.n_features)
        self._markers = numeric_markers(schema.missing_values)
        features = {*schema.categories, *(schema.times or ())}
        self._special = {j: _special_column(schema, j).read for j in features}
        numeric = _Numbers(schema).read
        self._columns = [self._special.get(j, numeric) for j in range(schema.n_features)]
        # A float32 column is compared with rounded markers, so only exact ones serve all types.
        with np.errstate(over="ignore"):
            self._is_usable = np.array(self._markers, np.float32).tolist() == self._markers

    def __call__(self, X: Any) -> np.ndarray | None:
        """float64 [features] with categories as codes, or None unless ``X`` is one usual row."""
        if not self._is_usable:
            return None
        try:
            if type(X) is np.ndarray and X.dtype.kind in "biuf":
                return self._from_numbers(X)
            pairs = zip(self._columns, self._values(X), strict=True)
            return np.array([read(value) for read, value in pairs], np.float64)
        except _Unusual:
            return None

    def _from_numbers(self, X: np.ndarray) -> np.ndarray:
        if X.shape != self._shape or self._names is not None or X.itemsize > 8:
            raise _Unusual
        row = X[0].astype(np.float64)
        for j, read in self._special.items():
            row[j] = read(X.item(j))
        for marker in self._markers:
            row[X[0] == np.float64(marker)] = nan
        return row

    def _values(self, X: Any) -> Sequence[Any]:
        """The row's values, in the order of training."""
        if type(X) is list and len(X) == 1:
            X = X[0]
            if type(X) in (list, tuple) and self._names is None and len(X) == self._shape[1]:
                return X
        elif is_pandas_frame(X) and len(X) == 1:
            X = _as_record(X)
        if type(X) is not dict or self._names is None or set(map(type, X)) != {str}:
            raise _Unusual
        try:
            return [X[name] for name in self._names]
        except KeyError:
            raise _Unusual from None


def is_pandas_frame(X: Any) -> bool:
    return type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None)


def _as_record(frame: Any) -> dict[Any, Any]:
    """The only row of a pandas frame."""
    values = frame.to_numpy(object)[0].tolist()
    for dtype, value in zip(frame.dtypes.tolist(), values, strict=True):
        # Among declared categories such as 1, 2 and "3+", the numbers count as text.
        is_mixed = hasattr(dtype, "categories") and dtype.categories.dtype == object
        if is_mixed and type(value) is not str:
            raise _Unusual
    record = dict(zip(frame.columns.tolist(), values, strict=True))
    if len(record) < len(values):
        raise _Unusual
    return record
