"""Open a table file of any format, and take columns from it by name."""

import difflib
import os
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._cells import CellError
from gputree.data.files._columns import Kind, from_text, from_typed, kind_of, tidy
from gputree.data.files._delimited import filled_rows, read_delimited
from gputree.data.files._numbers import looks_like_numbers
from gputree.data.files._options import ReadOptions
from gputree.data.files._typed_formats import read_arff, read_parquet, read_root

_READERS = {".parquet": read_parquet, ".pq": read_parquet, ".arff": read_arff, ".root": read_root}
_UNREAD = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather"}


class TableFile:
    """A CSV, TSV, Parquet, ARFF or ROOT file, whose columns get their types when asked for.

    So a column that nobody asks for can hold anything.

    Parameters
    ----------
    path : path-like
        The extension gives the format; an unknown one means delimited text. Text may be gzipped.
    options : ReadOptions, optional
    keep_empty_rows : bool, default=False
        Keep rows of bare separators that lie between others, as rows of missing values.

    Attributes
    ----------
    names : list of str
    n_rows : int
    notes : list of str
        What was skipped or assumed, for the user to see.

    Examples
    --------
    >>> file = TableFile("examples/penguins.csv")
    >>> file.read({"year": "category", "body_mass_g": None}).schema.types
    [DataType(string), DataType(double)]
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: ReadOptions | None = None,
        *,
        keep_empty_rows: bool = False,
    ) -> None:
        self.path = Path(path)
        self.notes: list[str] = []
        self._options = options or ReadOptions()
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        reader = _READERS.get(suffix, read_delimited)
        self._is_text = reader is read_delimited
        self.path.stat()  # Every format reports a wrong path in the same words.
        try:
            if suffix in _UNREAD:
                raise ValueError(f"{suffix} files are not read. Save the table as CSV or Parquet.")
            self._table = _checked(reader(self.path, self._options, self.notes))
            if self._is_text:
                self._table = _without_empty_rows(self._table, keep_empty_rows)
            if not self._table.num_rows:
                raise ValueError("it has no rows of data.")
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        self.names: list[str] = self._table.column_names
        self.n_rows: int = self._table.num_rows
        self._positions = {name: i for i, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return self._match(name) is not None

    def find(self, name: str) -> str:
        """The file's spelling of a column's name, which may differ in case."""
        if (match := self._match(name)) is not None:
            return match
        if close := difflib.get_close_matches(name, self.names, n=1, cutoff=0.75):
            advice = f"Did you mean {close[0]!r}?"
        else:
            more = f" and {len(self.names) - 20} more" if len(self.names) > 20 else ""
            advice = f"Its columns are {', '.join(map(repr, self.names[:20]))}{more}."
            if self._is_text:
                advice += " If these are not the names, check the header, --separator and --skip-rows."
        raise ValueError(f"{self.path} has no column {name!r}. {advice}")

    def verbatim(self, name: str) -> pa.ChunkedArray:
        """A column as the file has it, to be copied to another."""
        return self._table[self.find(name)]

    def column(self, name: str, kind: Kind | None = None) -> pa.ChunkedArray:
        """A column read as `kind`, or as the kind that the file declares or its values show."""
        name = self.find(name)
        column, options = self._table[name], self._options
        date_format = (self._table.field(name).metadata or {}).get(b"date_format")
        try:
            if self._is_text:
                return from_text(column, kind, options)
            if date_format is not None:
                options = replace(options, date_format=date_format.decode() or options.date_format)
                return from_typed(column, kind or "date", options)
            declared = self._declared_kind(name, warn=kind is None)
            return from_typed(column, kind or declared, options)
        except CellError as error:
            way_out = f" If the column holds categories, pass --categorical {name!r}."
            raise ValueError(
                f"{self.path}: column {name!r}, row {error.row + 1}: "
                f"{str(column[error.row])!r} {error.complaint}.{'' if kind else way_out}"
            ) from None

    def read(self, kinds: Mapping[str, Kind | None]) -> pa.Table:
        """The columns that `kinds` names, in its order and under its spelling of their names."""
        found = [self.find(name) for name in kinds]
        for name, count in Counter(found).items():
            if count > 1:
                wanted = [other for other in kinds if self.find(other) == name]
                raise ValueError(f"{self.path} has only {name!r} for the columns {wanted}.")
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pa.table(list(pool.map(self.column, found, kinds.values())), names=list(kinds))

    def _match(self, name: str) -> str | None:
        name = tidy(name)
        if name in self._positions:
            return name
        alike = [other for other in self.names if other.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def _declared_kind(self, name: str, warn: bool) -> Kind:
        column = self._table[name]
        if (kind := kind_of(column.type)) is None:
            raise ValueError(
                f"{self.path}: column {name!r} holds {column.type}, which is not a number, a "
                f"category or a date. Convert it, or pass --ignore {name!r}."
            )
        if warn and column.type == pa.string() and looks_like_numbers(column):
            self.notes.append(
                f"column {name!r} looks like numbers, but is stored as text and read as categories."
            )
        return kind


def read_table(path: str | os.PathLike[str], options: ReadOptions | None = None) -> pa.Table:
    """Read a whole table file, each column as numbers, categories, booleans or dates.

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
    return file.read(dict.fromkeys(file.names))


def _checked(table: pa.Table) -> pa.Table:
    names = [tidy(name) for name in table.column_names]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(
                f"{count} columns are named {name!r}. Give each its own name or, if the header "
                "is on another line, set --skip-rows."
            )
    fields = [field.with_name(name) for field, name in zip(table.schema, names, strict=True)]
    return pa.table(table.columns, schema=pa.schema(fields))


def _without_empty_rows(table: pa.Table, keep_inner: bool) -> pa.Table:
    filled = filled_rows(table)
    rows = pc.indices_nonzero(filled.combine_chunks())
    if keep_inner and len(rows):
        return table.slice(0, rows[-1].as_py() + 1)
    return table if len(rows) == len(table) else table.filter(filled)
