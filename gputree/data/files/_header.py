"""Find the separator and the header in the first lines of delimited text."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# A tie goes to the earlier one: commas also turn up inside numbers and names.
_SEPARATORS = "\t;,|"


class Record(NamedTuple):
    """A row of trimmed cells, and the lines that it spans, counted from 1."""

    cells: list[str]
    first_line: int
    last_line: int


def records(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[Record]:
    """Every row of the text. `strict` refuses a quote that does not end at a separator."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    first_line = 1
    try:
        for cells in reader:
            yield Record([cell.strip() for cell in cells], first_line, reader.line_num)
            first_line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"line {first_line} has a quote that does not close its cell. "
            "Close it, and write a quote inside quotes twice."
        ) from None


def find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""

    def agreement(separator: str) -> tuple[int, bool]:
        width, count = _usual_width(_filled(lines, separator))
        return (count, width > 2) if width > 1 else (0, separator == ",")

    return max(_SEPARATORS, key=agreement)


def find_header(lines: list[str], separator: str, *, skip_titles: bool) -> Record | None:
    """The first row that holds anything, or the first that fills over half of the columns."""
    rows = _filled(lines, separator)
    if not rows:
        return None
    used = len({i for row in rows for i, cell in enumerate(row.cells) if cell})
    width = min(used, _usual_width(rows)[0])

    def is_title(cells: list[str]) -> bool:
        is_comment = cells[0].startswith("# ") and len(cells) != width
        return is_comment or (cells[0] != "" and 2 * sum(map(bool, cells)) <= width)

    return next((row for row in rows if skip_titles and not is_title(row.cells)), rows[0])


def _filled(lines: list[str], separator: str) -> list[Record]:
    return [record for record in records(lines, separator) if any(record.cells)]


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))
