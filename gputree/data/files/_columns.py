"""Give a column its kind: the one that it had in training, or the one that its values show."""

import re
import unicodedata
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._cells import CellError, blank_out, first_row, map_distinct
from gputree.data.files._dates import TIMESTAMP, DateParser
from gputree.data.files._numbers import looks_like_numbers, parse_numbers, plain_numbers
from gputree.data.files._options import ReadOptions

Kind = Literal["number", "category", "boolean", "date"]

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
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
    is_span = types.is_time(column_type) or types.is_duration(column_type)
    return "number" if is_span or any(test(column_type) for test in numeric) else None


def from_text(
    cells: pa.ChunkedArray, kind: Kind | None, options: ReadOptions, dates: DateParser
) -> pa.ChunkedArray:
    """Convert trimmed text cells to `kind`, or to the kind that they were meant to have."""
    words = blank_out(cells, _spellings(_MISSING.difference(options.literal), options))
    if kind == "category":
        return _categories(words)
    cells = blank_out(words, _spellings(_MISSING | _MISSING_UNLESS_CATEGORY, options))
    if kind is None:
        if cells.null_count == len(cells) > words.null_count:
            return _categories(words)
        if dates.recognises(cells):
            kind = "date"
        elif options.decimal != "," and (numbers := plain_numbers(cells)) is not None:
            return _numbers(numbers, options)
        elif cells.null_count == len(cells) or looks_like_numbers(cells):
            kind = "number"
        elif pc.all(pc.match_substring_regex(pc.unique(cells), _TRUE_OR_FALSE)).as_py():
            kind = "boolean"
        else:
            return _categories(words)
    if kind == "date":
        return dates.parse(cells)
    if kind == "number":
        return _numbers(parse_numbers(cells, options), options)
    return _booleans(cells)


def from_typed(
    column: pa.ChunkedArray, kind: Kind, options: ReadOptions, dates: DateParser
) -> pa.ChunkedArray:
    """Convert a column whose type the file declares. It has real nulls, so "NA" is text."""
    declared = kind_of(column.type)
    if declared == "number":
        column = _numbers(column, options)
    if kind == declared == "category" and pa.types.is_dictionary(column.type):
        return _declared_categories(column, options)
    if kind == declared == "date":
        # Dropping the zone leaves UTC; dropping nanoseconds is what "unsafe" allows.
        return column.cast(TIMESTAMP, safe=False)
    if kind == declared != "category":
        return column
    if kind == "number" and declared == "boolean":
        return column.cast(pa.uint8())

    cells = pc.utf8_trim_whitespace(column.cast(pa.string()))
    if kind == "category":
        return _categories(blank_out(cells, _spellings(set(), options)))
    return from_text(cells, kind, options, dates)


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
    column = column.combine_chunks()
    declared = pa.chunked_array([column.dictionary.cast(pa.string())])
    renamed = _categories(blank_out(declared, _spellings(set(), options))).combine_chunks()
    encoded = renamed.dictionary_encode().take(column.indices)
    ordered = column.type.ordered
    return pa.chunked_array(
        [pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary, ordered=ordered)]
    )


def _booleans(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    def parse(value: str) -> bool:
        if value.lower() not in _BOOLEANS:
            raise CellError(first_row(cells, value), "is neither true nor false. Correct it")
        return _BOOLEANS[value.lower()]

    return map_distinct(cells, parse, pa.bool_())


def _numbers(column: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    if pa.types.is_time(column.type) or pa.types.is_duration(column.type):
        unit = pa.time64("us") if pa.types.is_time(column.type) else pa.duration("us")
        microseconds = column.cast(unit, safe=False).cast(pa.int64())
        column = pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    elif pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    elif pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        # By way of text, which rounds as a CSV of the same numbers would; the direct cast does not.
        column = column.cast(pa.string()).cast(pa.float64())
    for value in options.missing:
        if (marker := plain_numbers(pa.chunked_array([[value]]))) is not None:
            common = column.type if pa.types.is_floating(column.type) else pa.float64()
            is_marker = pc.equal(column.cast(common, safe=False), marker.cast(common)[0])
            column = pc.if_else(is_marker, None, column)
    if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
        column = pc.if_else(pc.is_nan(column), None, column)
    return column
