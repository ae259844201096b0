"""Open a table file of any format, and take columns from it by name."""

import difflib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._cells import CellError
from gputree.data.files._columns import Kind, from_text, from_typed, kind_of, tidy
from gputree.data.files._dates import DateParser
from gputree.data.files._delimited import open_delimited
from gputree.data.files._numbers import looks_like_numbers
from gputree.data.files._options import ReadOptions
from gputree.data.files._typed_formats import open_arff, open_parquet, open_root

_OPENERS = {".parquet": open_parquet, ".pq": open_parquet, ".arff": open_arff, ".root": open_root}
_UNREAD = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather"}


class TableFile:
    """A CSV, TSV, Parquet, ARFF or ROOT file, to be read whole or in batches.

    Columns get their types when asked for, so one that nobody asks for can hold anything.
    A row of bare separators is a row of missing values; a blank line is not a row.

    Parameters
    ----------
    path : path-like
        The extension gives the format; an unknown one means delimited text. Text may be gzipped.
    options : ReadOptions, optional

    Attributes
    ----------
    names : list of str
    notes : list of str
        What was skipped or assumed so far, for the user to see.

    Examples
    --------
    >>> rows = TableFile("examples/penguins.csv").read()
    >>> rows.table({"year": "category", "body_mass_g": None}).schema.types
    [DataType(string), DataType(double)]
    """

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions | None = None) -> None:
        self.path = Path(path)
        self.notes: list[str] = []
        self._options = options or ReadOptions()
        self.path.stat()  # Every format reports a wrong path in the same words.
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        with self._named_in_errors():
            if not self.path.is_file():
                raise ValueError("this is a folder or a pipe. Name a file.")
            if suffix in _UNREAD:
                raise ValueError(f"{suffix} files are not read. Save the table as CSV or Parquet.")
            opener = _OPENERS.get(suffix, open_delimited)
            self._source = opener(self.path, self._options, self.notes)
            self.names = _distinct([tidy(name) for name in self._source.schema.names])
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._dates: dict[str, DateParser] = {}

    def __contains__(self, name: str) -> bool:
        return self._match(name) is not None

    def find(self, name: str) -> str:
        """The file's spelling of a column's name, which may differ in case."""
        if (match := self._match(name)) is not None:
            return match
        more = f" and {len(self.names) - 20} more" if len(self.names) > 20 else ""
        advice = f"Its columns are {', '.join(map(repr, self.names[:20]))}{more}."
        if close := difflib.get_close_matches(name, self.names, n=1, cutoff=0.85):
            advice += f" The nearest is {close[0]!r}."
        elif self._source.is_text:
            advice += " If those are not its names, check the header, --separator and --skip-rows."
        raise ValueError(f"{self.path} has no column {name!r}. {advice}")

    def read(self, names: Iterable[str] | None = None) -> "Rows":
        """All rows of the named columns, or of every column."""
        return Rows(self, pa.concat_tables([rows.cells for rows in self.batches(names)]), 0)

    def batches(self, names: Iterable[str] | None = None) -> Iterator["Rows"]:
        """The same rows as `read` gives, a bounded number at a time (ARFF apart).

        A batch's values need not show the kind of the whole column, so name the kinds when
        converting: those of training, or of the first batch.
        """
        found = self.names if names is None else list(dict.fromkeys(map(self.find, names)))
        start = 0
        with self._named_in_errors():
            for cells in self._source.scan([self._positions[name] for name in found]):
                if len(cells):
                    yield Rows(self, cells.rename_columns(found), start)
                start += len(cells)
            if not start:
                raise ValueError("it has no rows of data.")

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None

    def _match(self, name: str) -> str | None:
        name = tidy(name)
        if name in self._positions:
            return name
        alike = [other for other in self.names if other.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def _convert(self, name: str, cells: pa.ChunkedArray, kind: Kind | None) -> pa.ChunkedArray:
        field = self._source.schema.field(self._positions[name])
        declared_format = (field.metadata or {}).get(b"date_format")
        date_format = (declared_format or b"").decode() or self._options.date_format
        dates = self._dates.setdefault(name, DateParser(date_format))
        if self._source.is_text:
            return from_text(cells, kind, self._options, dates)

        declared = kind_of(cells.type) if declared_format is None else "date"
        if declared is None:
            raise ValueError(
                f"{self.path}: column {name!r} holds {cells.type}, which is not a number, a "
                f"category or a date. Convert it, or pass --ignore {name!r}."
            )
        if kind is None and declared == "category" and not pa.types.is_dictionary(cells.type):
            text = cells.cast(pa.string())
            if dates.recognises(text):
                declared = "date"
            elif looks_like_numbers(text):
                self.notes.append(
                    f"Column {name!r} looks like numbers, but is stored as text, and so is read "
                    "as categories."
                )
        return from_typed(cells, kind or declared, self._options, dates)


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a `TableFile`, from row `start`, with `cells` as the file has them."""

    file: TableFile
    cells: pa.Table
    start: int

    def __len__(self) -> int:
        return len(self.cells)

    def verbatim(self, name: str) -> pa.ChunkedArray:
        """A column as the file has it, to be copied to another."""
        return self.cells[self.file.find(name)]

    def column(self, name: str, kind: Kind | None = None) -> pa.ChunkedArray:
        """A column read as `kind`, or as the kind that the file declares or its values show."""
        try:
            return self.file._convert(self.file.find(name), self.verbatim(name), kind)
        except CellError as error:
            way_out = (
                "" if kind else f". If the column holds categories, pass --categorical {name!r}"
            )
            raise self.error(name, error.row, error.complaint + way_out) from None

    def table(self, kinds: Mapping[str, Kind | None]) -> pa.Table:
        """The columns that `kinds` names, in its order and under its spelling of their names."""
        for name, count in Counter(map(self.file.find, kinds)).items():
            if count > 1:
                wanted = [other for other in kinds if self.file.find(other) == name]
                raise ValueError(f"{self.file.path} has only {name!r} for the columns {wanted}.")
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pa.table(list(pool.map(self.column, kinds, kinds.values())), names=list(kinds))

    def error(self, name: str, row: int, complaint: str) -> ValueError:
        """An error about one cell. `complaint` continues a sentence that starts with its value."""
        value = self.verbatim(name)[row].as_py()
        return ValueError(
            f"{self.file.path}: column {name!r}, row {self.start + row + 1}: "
            f"{'an empty cell' if value in (None, '') else repr(str(value))} {complaint}."
        )


def read_table(path: str | os.PathLike[str], options: ReadOptions | None = None) -> pa.Table:
    """Read a whole file, each column as numbers, categories, booleans or dates.

    Rows that hold no value at all are left out.

    Raises
    ------
    ValueError
        Where the file is malformed or ambiguous. The message names the place and the fix.

    Examples
    --------
    >>> read_table("examples/penguins.csv").shape
    (344, 8)
    """
    file = TableFile(path, options)
    table = file.read().table(dict.fromkeys(file.names))
    return table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))


def _distinct(names: list[str]) -> list[str]:
    if not names:
        raise ValueError("it has no columns.")
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(
                f"{count} columns are named {name!r}. Give each its own name or, if the header "
                "is on another line, set --skip-rows."
            )
    return names
