"""The limits on a table file. Real files stay far below them; they bound the cost of a bad one."""

import re
from itertools import islice

MAX_LINE = 1 << 24  # characters, also of a row that spans several lines
MAX_CELL = 1 << 22  # characters
MAX_COLUMNS = 100_000


def long_cell(place: str) -> ValueError:
    return ValueError(
        f"{place} has a cell that is longer than the limit of {MAX_CELL:,} characters. Shorten it "
        "or, if it opens a quote, close that."
    )


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"it has more than the limit of {MAX_COLUMNS:,} columns. Load so wide a table in "
            "Python, as an array or a sparse matrix, and pass that to fit."
        )


def check_cell_count(line: str, quoted_or_gap: re.Pattern[str]) -> None:
    """Count a long line's cells without making them. The pattern's group matches quoted text."""
    if len(line) >= MAX_COLUMNS:
        gaps = (found for found in quoted_or_gap.finditer(line) if found[1] is None)
        check_width(1 + sum(1 for _ in islice(gaps, MAX_COLUMNS)))
