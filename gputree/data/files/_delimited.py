"""CSV and TSV, as text cells.

Arrow's reader cuts the rows. It cannot say on which line it failed, so when it does, the standard
library's slower reader goes through the file to find out.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import reduce
from itertools import chain, islice, repeat
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gputree.data.files._header import Record, find_header, find_separator, records
from gputree.data.files._lines import is_gzipped, read_lines
from gputree.data.files._options import ReadOptions
from gputree.data.files._source import BATCH_ROWS, Source

_SAMPLE_LINES = 200
_BLOCK_BYTES = 4 << 20  # Also the longest row that can be read.
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def open_delimited(path: Path, options: ReadOptions, notes: list[str]) -> Source:
    """Find the header. The first column may lack a name, and so may empty ones."""
    text = _Text(path, options)
    names = text.header.cells
    if text.has_title:
        notes.append(f"Took line {text.header.first_line} as the header (--skip-rows sets it).")
    if not names[0]:
        # pandas and R write row numbers there, which give away the target of a sorted table.
        notes.append("Left out the first column, which has no name, as a row index.")
    named = [i for i, name in enumerate(names) if name]

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        return (cells.select([named[i] for i in positions]) for cells in text.batches())

    return Source(pa.schema([(names[i], pa.string()) for i in named]), scan, is_text=True)


class _Text:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        self._options = options
        skipped = options.skip_rows or 0
        with closing(read_lines(path, options.encoding)) as lines:
            head = ["\n" for _ in islice(lines, skipped)] + list(islice(lines, _SAMPLE_LINES))
        if any("\0" in line for line in head):
            raise ValueError("this is binary data, or text that needs --encoding utf-16-le.")
        self._separator = options.separator or find_separator(head)
        header = find_header(head, self._separator, skip_titles=options.skip_rows is None)
        if header is None:
            raise ValueError("no lines are left after --skip-rows." if skipped else "it is empty.")
        self.header = header
        self.has_title = any(line.strip() for line in head[: header.first_line - 1])
        self._names = [str(i) for i in range(len(header.cells))]
        # Arrow takes a quote after a space as part of the cell, and splits runs of spaces.
        padded_quote = re.compile(rf'(^|{re.escape(self._separator)}) +"')
        self._suits_arrow = self._separator != " " and not any(map(padded_quote.search, head))

    def batches(self) -> Iterator[pa.Table]:
        """Every column's trimmed cells, checked for what would otherwise be misread in silence."""
        quotes_checked = False
        last_filled = None
        for cells in self._cut_by_arrow() if self._suits_arrow else self._cut_by_python():
            if not quotes_checked and any(map(_has_line_break, cells.columns)):
                self._check_lines(strict=True)  # An open quote swallows the rows below it.
                quotes_checked = True
            self._check_unnamed(cells)
            filled = reduce(pc.or_, (pc.not_equal(column, "") for column in cells.columns))
            if len(rows := pc.indices_nonzero(filled)):
                last_filled = cells.slice(0, rows[-1].as_py() + 1)
            yield cells
        if last_filled is not None:
            self._check_totals(last_filled)

    def _cut_by_arrow(self) -> Iterator[pa.Table]:
        reading = pyarrow.csv.ReadOptions(
            column_names=self._names,
            skip_rows=self.header.last_line,
            encoding=self._options.encoding,
            block_size=_BLOCK_BYTES,
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,
            ignore_empty_lines=len(self._names) > 1,
            invalid_row_handler=lambda row: "skip" if self._is_blank(row.text) else "error",
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string()))
        try:
            with pa.input_stream(self._path, "gzip" if is_gzipped(self._path) else None) as stream:
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                    trimmed = [pc.utf8_trim_whitespace(column) for column in batch.columns]
                    yield pa.table(trimmed, names=self._names)
        except (ValueError, OSError) as error:
            if self._check_lines():
                raise ValueError(f"it cannot be read ({error}).") from None

    def _cut_by_python(self) -> Iterator[pa.Table]:
        rows = (record.cells for record in self._rows())
        while batch := list(islice(rows, BATCH_ROWS)):
            yield pa.table(list(zip(*batch, strict=True)), names=self._names)

    def _is_blank(self, text: str) -> bool:
        return not text.strip(f" \t\r\n\x1a{self._separator}")

    def _rows(self, *, strict: bool = False) -> Iterator[Record]:
        """The rows under the header, which must all be as wide as it is."""
        skipped = self.header.last_line
        width = len(self._names)
        with closing(read_lines(self._path, self._options.encoding)) as lines:
            body = chain(repeat("\n", skipped), islice(lines, skipped, None))
            for record in records(body, self._separator, strict=strict):
                if len(record.cells) == width:
                    yield record
                elif not self._is_blank("".join(record.cells)):
                    raise ValueError(self._wrong_width(record))

    def _check_lines(self, *, strict: bool = False) -> int:
        """Raise an error for the first bad line, or else count the rows."""
        return sum(1 for _ in self._rows(strict=strict))

    def _wrong_width(self, record: Record) -> str:
        if record.last_line > record.first_line:
            advice = "It opens a quote, which runs into the lines below: close it"
        else:
            advice = f"Mend it (a cell that holds {self._separator!r} needs quotes)"
        return (
            f"line {record.first_line} has {len(record.cells)} cells, but the header on line "
            f"{self.header.first_line} has {len(self._names)}. {advice}, "
            "or set --separator or --skip-rows."
        )

    def _check_unnamed(self, cells: pa.Table) -> None:
        for i, name in enumerate(self.header.cells):
            if i and not name and pc.any(pc.not_equal(cells[i], "")).as_py():
                raise ValueError(
                    f"column {i + 1} has values but no name on line {self.header.first_line}. "
                    "Name it or, if the header is on another line, set --skip-rows."
                )

    def _check_totals(self, cells: pa.Table) -> None:
        last = len(cells) - 1
        column = next(column for column in cells.columns if column[last].as_py())
        word = column[last].as_py()
        is_alone = last > 1 and pc.index(column, word).as_py() == last
        if is_alone and _TOTAL.fullmatch(word) and word not in self._options.literal:
            raise ValueError(
                f"the last row starts with {word!r}, like a row of totals. "
                f"Delete it or, if it is data, pass --literal {word!r}."
            )


def _has_line_break(column: pa.ChunkedArray) -> bool:
    """Searches the bytes of all cells at once, which is far quicker than cell by cell."""
    texts = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))
    return any(b"\n" in text or b"\r" in text for text in texts)
