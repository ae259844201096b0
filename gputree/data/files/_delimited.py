"""CSV and TSV: find the header and the separator, then let DuckDB cut the rows into text cells."""

import csv
import re
from collections import Counter
from contextlib import closing
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._duckdb import scan
from gputree.data.files._lines import read_lines
from gputree.data.files._options import ReadOptions

# A tie goes to the earlier one: commas also turn up inside numbers and names.
_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 200
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class _Record(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int


def read_delimited(path: Path, options: ReadOptions, notes: list[str]) -> pa.Table:
    """Read every cell as trimmed text."""
    skipped = options.skip_rows or 0
    with closing(read_lines(path, options.encoding)) as lines, TemporaryDirectory() as folder:
        head = list(islice(lines, skipped + _SAMPLE_LINES))
        head[:skipped] = ["\n"] * skipped
        separator = options.separator or _find_separator(head)
        header = _find_header(_records(head, separator), options, notes)

        # DuckDB reads few encodings and one kind of line end, so it gets a UTF-8 copy. Lines that
        # are not data stay there as blank ones, which keeps the line numbers of its errors right.
        copy = Path(folder, "rows.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.write("\n" * header.last_line)
            rows = chain(head[header.last_line :], lines)
            file.writelines(line if line.strip(" \n\x1a") else "\n" for line in rows)
        cells = _cut(copy, separator, header)

    table = _name_columns(cells, header, notes)
    _refuse_totals(table, options)
    return table


def filled_rows(table: pa.Table) -> pa.ChunkedArray:
    """Which rows of a table of text cells hold anything."""
    return reduce(pc.or_, (pc.not_equal(column, "") for column in table.columns))


def _records(lines: list[str], separator: str) -> list[_Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    records, first_line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                records.append(_Record([c.strip() for c in cells], first_line, reader.line_num))
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {first_line} is not a row of a table ({error}).") from None
    return records


def _usual_width(records: list[_Record]) -> tuple[int, int]:
    """The commonest number of cells in a record, and how many records have it."""
    counts = Counter(len(record.cells) for record in records)
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def _find_separator(lines: list[str]) -> str:
    # DuckDB's sniffer answers one ragged row by reading the whole file as a single column.
    def agreement(separator: str) -> tuple[int, bool]:
        width, count = _usual_width(_records(lines, separator))
        return (count, width > 2) if width > 1 else (0, separator == ",")

    return max(_SEPARATORS, key=agreement)


def _find_header(records: list[_Record], options: ReadOptions, notes: list[str]) -> _Record:
    if not records:
        raise ValueError("no lines are left after --skip-rows." if options.skip_rows else "it is empty.")
    if any("\0" in cell for cell in records[0].cells):
        raise ValueError("this is binary data, or text that needs --encoding utf-16-le.")
    if options.skip_rows is not None:
        return records[0]

    used = len({i for record in records for i, cell in enumerate(record.cells) if cell})
    width = min(used, _usual_width(records)[0])

    def is_title(cells: list[str]) -> bool:
        return cells[0].startswith("# ") or (cells[0] != "" and 2 * sum(map(bool, cells)) <= width)

    header = next((record for record in records if not is_title(record.cells)), records[0])
    if header is not records[0]:
        notes.append(f"took line {header.first_line} as the header (--skip-rows sets it).")
    return header


def _cut(path: Path, separator: str, header: _Record) -> list[pa.ChunkedArray]:
    try:
        table = scan(
            "read_csv",
            path,
            auto_detect=False,
            header=False,
            skip=header.last_line,
            delim=separator,
            quote='"',
            escape='"',
            new_line="\\n",
            columns={f"c{i}": "VARCHAR" for i in range(len(header.cells))},
        )
    except ValueError as error:
        raise ValueError(_explain(str(error), separator, header)) from None
    return [pc.utf8_trim_whitespace(column).fill_null("") for column in table.columns]


def _explain(error: str, separator: str, header: _Record) -> str:
    """Restate DuckDB's complaint, whose advice is about settings that our users do not have."""
    line = re.search(r"Error on Line: (\d+)", error)
    where = f"line {line[1]}" if line else "a line"
    if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", error):
        amount = "more" if int(found[2]) > int(found[1]) else "fewer"
        return (
            f"{where} has {amount} cells than the {found[1]} of the header on line "
            f"{header.first_line}. Mend that line (a cell that holds {separator!r} needs quotes), "
            "or set --separator or --skip-rows."
        )
    if "unterminated quote" in error:
        return f"{where} has a quote that does not close its cell. Inside quotes, write it twice."
    return f"{where} cannot be read: {error.split('Possible')[0].strip()}"


def _name_columns(columns: list[pa.ChunkedArray], header: _Record, notes: list[str]) -> pa.Table:
    kept, names = [], []
    for number, (name, column) in enumerate(zip(header.cells, columns, strict=True), start=1):
        if name:
            kept.append(column)
            names.append(name)
        elif pc.any(pc.not_equal(column, "")).as_py():
            if number > 1:
                raise ValueError(
                    f"column {number} has values but no name on line {header.first_line}. "
                    "Name it or, if the header is on another line, set --skip-rows."
                )
            # pandas and R write row numbers there, which give away the target of a sorted table.
            notes.append("left out the first column, which has no name, as a row index.")
    return pa.table(kept, names=names)


def _refuse_totals(table: pa.Table, options: ReadOptions) -> None:
    rows = pc.indices_nonzero(filled_rows(table).combine_chunks())
    if len(rows) < 3:
        return
    last = rows[-1].as_py()
    column = next(column for column in table.columns if column[last].as_py())
    word = column[last].as_py()
    is_alone = pc.index(column, word).as_py() == last
    if is_alone and _TOTAL.fullmatch(word) and word not in options.literal:
        raise ValueError(
            f"the last row starts with {word!r}, like a row of totals. "
            f"Delete it or, if it is data, pass --literal {word!r}."
        )
