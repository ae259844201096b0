"""Times of day, and durations such as 26:30, as seconds."""

import re

import pyarrow as pa

from gputree.data.files._cells import CellError, first_row, map_distinct, mostly_match

_TIME = r"([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?(?: ?([AaPp])\.?[Mm]\.?)?"


def looks_like_times(cells: pa.ChunkedArray) -> bool:
    """Whether the column was meant to hold times, be they readable or not."""
    filled = cells.drop_null()
    return mostly_match(filled[:: len(filled) // 1000 + 1], _TIME)


def parse_times(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read text as float64 seconds, or raise `CellError` for the first cell that is no time."""

    def parse(value: str) -> float:
        found = re.fullmatch(_TIME, value)
        if found is None or (found[4] and not 1 <= int(found[1]) <= 12):
            raise CellError(first_row(cells, value), "is not a time such as 13:08. Correct it")
        hours, minutes, seconds, half = found.groups("")
        hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
        return 3600 * hour + 60 * int(minutes) + float(seconds or 0)

    return map_distinct(cells, parse, pa.float64())
