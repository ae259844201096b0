"""Give a column its kind: the one that it had in training, or the one that its values show."""

import re
import unicodedata
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._cells import CellError, blank_out, first_row, map_distinct
from gputree.data.files._dates import TIMESTAMP, DateParser
from gputree.data.files._numbers import (
    check_points,
    exact_integers,
    looks_like_numbers,
    parse_numbers,
    plain_numbers,
)
from gputree.data.files._options import ReadOptions
from gputree.data.files._times import looks_like_times, parse_times
from gputree.data.tables.columns import decimals_as_numbers, one_dictionary

Kind = Literal["number", "category", "boolean", "date", "duration"]

_MISSING = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N", "?"}
# These can be real categories ("None" for a garage, "Na" for sodium), but never numbers or dates.
_MISSING_UNLESS_CATEGORY = {
    spelling
    for word in ["na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "-", "--", "."]
    for spelling in (word, word.upper(), word.title())
} | {"\u2013", "\u2014"}
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_TRUE_OR_FALSE = "(?i)^(true|false)$"


def kind_of(column_type: pa.DataType) -> Kind | None:
    """The kind of an Arrow type, or None where a tree cannot split on it.

    Examples
    --------
    >>> kind_of(pa.string()), kind_of(pa.int8()), kind_of(pa.list_(pa.int8()))
    ('category', 'number', None)
    """
    types = pa.types
    if types.is_boolean(column_type):
        return "boolean"
    if types.is_timestamp(column_type) or types.is_date(column_type):
        return "date"
    if column_type in _TEXT_TYPES or types.is_dictionary(column_type):
        return "category"
    if types.is_time(column_type) or types.is_duration(column_type):
        return "duration"
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
    return "number" if any(test(column_type) for test in numeric) else None


class ColumnReader:
    """Converts the batches of one column, and holds the later ones to the notation of the first.

    `notations` gathers how the column's numbers and times are written. It may be shared with the
    readers of other files.
    """

    def __init__(
        self,
        options: ReadOptions,
        separator: str | None = None,
        date_format: str | None = None,
        notations: set[str] | None = None,
    ) -> None:
        self._options = options
        self._separator = separator
        self._notations = set() if notations is None else notations
        self.dates = DateParser(date_format, options)

    def from_text(self, cells: pa.ChunkedArray, kind: Kind | None) -> pa.ChunkedArray:
        """Convert trimmed text cells to `kind`, or to the kind that they were meant to have."""
        options = self._options
        words = blank_out(cells, _spellings(_MISSING.difference(options.literal), options))
        if kind == "category":
            return _categories(words)
        cells = blank_out(words, _spellings(_MISSING | _MISSING_UNLESS_CATEGORY, options))
        if kind is None and cells.null_count == len(cells) > words.null_count:
            return _categories(words)
        may_be_plain = kind == "number" or (kind is None and not self.dates.fits_format(cells))
        if may_be_plain and options.decimal != "," and (plain := plain_numbers(cells)) is not None:
            return self._checked_numbers(exact_integers(plain, cells), cells)

        kind = kind or self._shown_kind(cells)
        if kind == "date":
            return self.dates.parse(cells)
        if kind == "duration":
            return parse_times(cells, options, self._notations)
        if kind == "number":
            return self._checked_numbers(parse_numbers(cells, options), cells)
        return _booleans(cells) if kind == "boolean" else _categories(words)

    def from_typed(self, column: pa.ChunkedArray, kind: Kind) -> pa.ChunkedArray:
        """Convert a column whose type the file declares.

        Its text is taken as it stands, as in Python: "NA" is no gap, and "Oslo " is not "Oslo".
        """
        options = self._options
        declared = kind_of(column.type)
        if declared == "number":
            column = _numbers(column, options)
        if kind == declared:
            return _in_usual_type(column, options)
        if kind == "number" and declared == "boolean":
            return column.cast(pa.uint8())
        if declared == "duration" and kind != "category" and column.null_count < len(column):
            raise CellError(first_row(column.is_valid(), True), f"is a time, and not a {kind}")
        cells = pc.utf8_trim_whitespace(column.cast(pa.string()))
        if kind == "category":
            return _categories(blank_out(cells, _spellings(set(), options)))
        return self.from_text(cells, kind)

    def _shown_kind(self, cells: pa.ChunkedArray) -> Kind:
        if self.dates.recognises(cells):
            return "date"
        if cells.null_count == len(cells) or looks_like_numbers(cells):
            return "number"
        if looks_like_times(cells):
            return "duration"
        are_booleans = pc.all(pc.match_substring_regex(pc.unique(cells), _TRUE_OR_FALSE)).as_py()
        return "boolean" if are_booleans else "category"

    def _checked_numbers(self, numbers: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        check_points(cells, self._separator, self._options, self._notations)
        return _numbers(numbers, self._options)


def _in_usual_type(column: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    if pa.types.is_date(column.type):
        return column.cast(TIMESTAMP)
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_dictionary(column.type):
        return _declared_categories(column, options)
    if column.type in _TEXT_TYPES:
        return blank_out(column.cast(pa.string()), pa.array(options.missing, pa.string()))
    return column


def tidy(text: str) -> str:
    """One spelling for text that looks the same: accents composed, spaces plain, ends trimmed."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\r\n", "\n").strip()


def category_text(value: str) -> str:
    """The category that a cell holding `value` is read as."""
    # pandas writes the code 3 as "3.0" as soon as its column has a gap.
    return re.sub(r"^(-?\d+)\.0$", r"\1", tidy(value))


def _spellings(usual: set[str], options: ReadOptions) -> pa.Array:
    return pa.array(sorted({"", *usual, *options.missing}))


def _categories(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return map_distinct(cells, category_text, pa.string())


def _declared_categories(column: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    column = one_dictionary(column)
    declared = pa.chunked_array([column.dictionary.cast(pa.string())])
    kept = blank_out(declared, pa.array(options.missing, pa.string())).combine_chunks()
    encoded = kept.dictionary_encode().take(column.indices)
    parts = encoded.indices, encoded.dictionary
    return pa.chunked_array([pa.DictionaryArray.from_arrays(*parts, ordered=column.type.ordered)])


def _booleans(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    def parse(value: str) -> bool:
        if value.lower() not in _BOOLEANS:
            raise CellError(first_row(cells, value), "is neither true nor false. Correct it")
        return _BOOLEANS[value.lower()]

    return map_distinct(cells, parse, pa.bool_())


def _numbers(column: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    elif pa.types.is_decimal(column.type):
        column = decimals_as_numbers(column)
    elif pa.types.is_null(column.type):
        column = column.cast(pa.float64())
    for value in options.missing:
        if (marker := plain_numbers(pa.chunked_array([[value]]))) is not None:
            common = column.type if pa.types.is_floating(column.type) else pa.float64()
            is_marker = pc.equal(column.cast(common, safe=False), marker.cast(common)[0])
            column = pc.if_else(is_marker, None, column)
    if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
        column = pc.if_else(pc.is_nan(column), None, column)
    return column
