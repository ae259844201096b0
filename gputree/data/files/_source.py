"""What each format's reader provides."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

# Batches this size bound the memory of a streamed read, and hide Python's cost per batch.
BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Source:
    """An opened file.

    `scan(positions)` yields the columns at those positions of `names`, in batches of rows, and can
    be called many times. Cells of delimited text are trimmed and never null.
    """

    names: list[str]
    scan: Callable[[list[int]], Iterator[pa.Table]]
    separator: str | None = None  # only of delimited text
    # By position, the columns that are declared as dates but held as text. "" is ISO 8601.
    date_formats: Mapping[int, str] = field(default_factory=dict)
    # The positions of the columns that hold whole numbers as text, so that 007 can stay a code.
    numerals: Collection[int] = ()
    # The position of a column that is not among `names`, but that the format gives a value anyway.
    implied: Callable[[str], int | None] = lambda name: None
    weight: str | None = None  # the implied column of row weights, if the file states any
    group: str | None = None  # the implied column of the rows' queries, likewise
    parts: list[Path] = field(default_factory=list)  # the files of a folder

    @property
    def is_text(self) -> bool:
        return self.separator is not None
