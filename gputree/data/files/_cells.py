"""What the parsers of numbers, dates and categories share."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.tables.columns import one_dictionary

SHOWN_CHARACTERS = 100  # of a cell or a name, in a message
_SHORT_TEXT_BYTES = 256


class CellError(ValueError):
    """A value that cannot be read. The caller adds the column's name and the row.

    `complaint` continues a sentence that starts with the value.
    """

    def __init__(self, row: int, complaint: str) -> None:
        super().__init__(complaint)
        self.row = row
        self.complaint = complaint


def first_row(column: pa.ChunkedArray, value: Any) -> int:
    """The position of the first cell that equals `value`."""
    return int(pc.index(column, value).as_py())


def blank_out(column: pa.ChunkedArray, values: pa.Array) -> pa.ChunkedArray:
    """Make nulls of the cells that are among `values`."""
    # With None in place of this array, some versions of Arrow garble a sliced column of text.
    nulls = pa.nulls(len(column), column.type)
    return pc.if_else(pc.is_in(column, values), nulls, column)


def map_distinct(
    column: pa.ChunkedArray, function: Callable[[Any], Any], result_type: pa.DataType
) -> pa.ChunkedArray:
    """Apply a Python function to a column, calling it once for each distinct value."""
    distinct = pc.unique(column).drop_null()
    results = pa.array([function(value) for value in distinct.to_pylist()], result_type)
    return _take(results, pc.index_in(column, distinct))


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as plain strings."""
    if not pa.types.is_dictionary(column.type):
        return column.cast(pa.string())
    whole = one_dictionary(column)
    return _take(whole.dictionary.cast(pa.string()), pa.chunked_array([whole.indices]))


def _take(values: pa.Array, indices: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow's own ``take`` reserves the values' mean length for every row."""
    if values.nbytes <= _SHORT_TEXT_BYTES * len(values):
        return pc.take(values, indices)
    listed = values.to_pylist()
    taken = [None if i is None else listed[i] for i in indices.to_pylist()]
    return pa.chunked_array([taken], values.type)


def mostly_match(column: pa.ChunkedArray, pattern: str, unless: str | None = None) -> bool:
    """Whether half of the filled cells match, or most of the distinct values do."""
    values, counts = pc.value_counts(column.drop_null()).flatten()
    matches = pc.match_substring_regex(values, f"^(?:{pattern})$")
    if unless is not None:
        matches = pc.and_not(matches, pc.match_substring_regex(values, unless))
    if not matches.true_count:
        return False
    rows = pc.sum(counts.filter(matches)).as_py()
    return bool(2 * rows >= pc.sum(counts).as_py() or 2 * matches.true_count > len(values))
