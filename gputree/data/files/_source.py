"""What each format's reader provides."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

# Batches this size bound the memory of a streamed read, and hide Python's cost per batch.
BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Source:
    """An opened file.

    `scan(positions)` yields the columns at those positions of `names`, in batches of rows, and can
    be called many times. Cells of delimited text (`is_text`) are trimmed and never null.
    """

    names: list[str]
    scan: Callable[[list[int]], Iterator[pa.Table]]
    is_text: bool = False
    # By position, the columns that are declared as dates but held as text. "" is ISO 8601.
    date_formats: Mapping[int, str] = field(default_factory=dict)
    # The position of a column that is not among `names`, but that the format gives a value anyway.
    implied: Callable[[str], int | None] = lambda name: None
    weight: str | None = None  # the implied column of row weights, if the file states any
