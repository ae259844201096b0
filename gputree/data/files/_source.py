"""What each format's reader provides."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa


class Source(NamedTuple):
    """An opened file.

    `scan(positions)` yields the columns at those positions of `schema`, in batches of rows, and
    can be called many times. Cells of delimited text (`is_text`) are trimmed and never null.
    """

    schema: pa.Schema
    scan: Callable[[list[int]], Iterator[pa.Table]]
    is_text: bool = False


# Batches this size bound the memory of a streamed read, and hide Python's cost per batch.
BATCH_ROWS = 1 << 16
