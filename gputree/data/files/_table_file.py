"""Open a table file of any format, and take columns from it by name."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.cautions import warn
from gputree.data.files._arff import open_arff
from gputree.data.files._cells import SHOWN_CHARACTERS, CellError
from gputree.data.files._columns import Kind, from_text, from_typed, kind_of, tidy
from gputree.data.files._dates import DateParser
from gputree.data.files._delimited import open_delimited
from gputree.data.files._libsvm import open_libsvm
from gputree.data.files._limits import check_width
from gputree.data.files._lines import format_suffix
from gputree.data.files._numbers import looks_like_numbers
from gputree.data.files._options import ReadOptions
from gputree.data.files._typed_formats import open_parquet, open_root
from gputree.data.frames import SparseFrame

_OPENERS = {
    ".parquet": open_parquet,
    ".pq": open_parquet,
    ".arff": open_arff,
    ".libsvm": open_libsvm,
    ".svm": open_libsvm,
    ".svmlight": open_libsvm,
    ".root": open_root,
}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_UNREAD = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather"}


class TableFile:
    """A CSV, TSV, Parquet, ARFF, LIBSVM or ROOT file, to be read whole or in batches.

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
    weight : str or None
        The column of row weights, if an ARFF file states any. It is not among `names`.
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
        suffix = format_suffix(self.path)
        with self._named_in_errors():
            if not self.path.is_file():
                raise ValueError("this is a folder or a pipe. Name a file.")
            if suffix in _UNREAD:
                raise ValueError(f"{suffix} files are not read. Save the table as CSV or Parquet.")
            opener = _OPENERS.get(suffix, open_delimited)
            self._source = opener(self.path, self._options, self.notes)
            self.names = [tidy(name) for name in self._source.names]
            self._check_names()
        self.weight = self._source.weight
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._aliases: dict[str, str] = {}
        self._dates: dict[str, DateParser] = {}

    def __contains__(self, name: str) -> bool:
        return self._match(name) is not None

    def find(self, name: str) -> str:
        """The file's spelling of a column's name, which may differ in case."""
        if (match := self._match(name)) is not None:
            return match
        listed = ", ".join(repr(other[:SHOWN_CHARACTERS]) for other in self.names[:20])
        more = f" and {len(self.names) - 20} more" if len(self.names) > 20 else ""
        close = difflib.get_close_matches(name, self.names, n=1, cutoff=0.85)
        advice = f" The nearest is {close[0]!r}." if close else self._layout_advice()
        raise ValueError(
            f"{self.path} has no column {name!r}. Its columns are {listed}{more}.{advice}"
        )

    def features(
        self, names: Sequence[str] | None, n_features: int, others: Iterable[str]
    ) -> list[str]:
        """The names under which to read a model's features, in the model's order.

        If the model has no `names`, or the file has no header, the features are the file's columns
        in their order, without the `others`.

        Examples
        --------
        >>> TableFile("examples/penguins.csv").features(None, 7, ["species"])[:2]
        ['island', 'bill_length_mm']
        """
        if names is not None and (not self._options.no_header or all(n in self for n in names)):
            return list(names)
        taken = set(map(self.find, others))
        offered = [name for name in self.names if name not in taken]
        if names is None and self._source.implied(f"feature_{n_features}") is not None:
            return self._indexed_features(n_features)
        if len(offered) != n_features:
            reason = (
                f"The model was fitted on an array of {n_features} columns, which have no names"
                if names is None
                else f"The model takes its {n_features} columns in order from a file with no header"
            )
            raise ValueError(
                f"{reason}, and {self.path} offers {len(offered)}. Give it just those columns, in "
                f"the same order.{self._layout_advice()}"
            )
        if names is None:
            self._check_has_header(offered)
            return offered
        self._aliases = dict(zip(map(tidy, names), offered, strict=True))
        return list(names)

    def read(self, names: Iterable[str] | None = None) -> "Rows":
        """All rows of the named columns, or of every column."""
        parts = [rows.cells for rows in self.batches(names)]
        return Rows(self, parts[0] if len(parts) == 1 else pa.concat_tables(parts), 0)

    def batches(self, names: Iterable[str] | None = None) -> Iterator["Rows"]:
        """The same rows as `read` gives, in batches. ARFF and LIBSVM are in memory anyway.

        A batch's values need not show the kind of the whole column, so name the kinds when
        converting: those of training, or of the first batch.
        """
        names = [*self.names, *filter(None, [self.weight])] if names is None else names
        found = list(dict.fromkeys(map(self.find, names)))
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

    def _check_names(self) -> None:
        if not self.names:
            raise ValueError("it has no columns.")
        check_width(len(self.names))
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise ValueError(
                f"{count} columns are named {name[:SHOWN_CHARACTERS]!r}. Give each its own name."
                + self._layout_advice()
            )

    def _layout_advice(self) -> str:
        """The options that change which names a text file is taken to have."""
        if not self._source.is_text or self._options.no_header:
            return ""
        spell = self._options.spell
        if len(self.names) == 1 and " " in self.names[0]:
            return f" If spaces separate the columns, pass {spell('separator', ' ')}."
        return (
            f" If the header was misread, set {spell('separator')} or {spell('skip_rows')}; if "
            f"there is none, pass {spell('no_header', True)}."
        )

    def _indexed_features(self, n_features: int) -> list[str]:
        """A LIBSVM file need not mention every feature, nor say from where it counts them."""
        first = 0 if "feature_0" in self.names else 1
        if first and f"feature_{n_features}" not in self.names:
            self.notes.append(
                "Took index 1 as the model's first feature, since no row has index 0."
            )
        return [f"feature_{first + i}" for i in range(n_features)]

    def _numbers_in_header(self, names: list[str]) -> list[str]:
        """Those names that may be data, unless an option says where the data start."""
        options = self._options
        if not self._source.is_text or options.no_header or options.skip_rows is not None:
            return []
        return [name for name in names if _NUMBER.fullmatch(name)]

    def _check_has_header(self, names: list[str]) -> None:
        """Nothing else would notice that a row was taken for the header of such columns."""
        options = self._options
        numbers = self._numbers_in_header(names)
        no_header = options.spell("no_header", True)
        is_from_pandas = len(names) > 2 and names == list(map(str, range(len(names))))
        if 2 * len(numbers) > len(names) and not is_from_pandas:
            raise ValueError(
                f"{self.path}: its header holds numbers, such as {numbers[0]!r}, like a row of "
                f"data. If it is one, pass {no_header}. If it is the header, pass "
                f"{options.spell('skip_rows', 0)}."
            )
        if numbers:
            self.notes.append(f"Took the first row as the header. If it is data, pass {no_header}.")

    def _match(self, name: str) -> str | None:
        name = tidy(name)
        if name in self._positions:
            return name
        if name in self._aliases:
            return self._aliases[name]
        if (position := self._source.implied(name)) is not None:
            self._positions[name] = position
            return name
        alike = [other for other in self.names if other.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def _convert(self, name: str, cells: pa.ChunkedArray, kind: Kind | None) -> pa.ChunkedArray:
        declared_format = self._source.date_formats.get(self._positions[name])
        dates = self._dates.setdefault(name, DateParser(declared_format, self._options))
        if self._source.is_text:
            return from_text(cells, kind, self._options, dates)

        declared = kind_of(cells.type) if declared_format is None else "date"
        if declared is None:
            raise ValueError(
                f"{self.path}: column {name!r} holds {cells.type}, which is not a number, a "
                f"category or a date. Convert it, or pass {self._options.spell('ignore', name)}."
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
            option = self.file._options.spell("categorical_features", name)
            way_out = "" if kind else f". If the column holds categories, pass {option}"
            raise self.error(name, error.row, error.complaint + way_out) from None

    def table(self, kinds: Mapping[str, Kind | None]) -> pa.Table:
        """The columns that `kinds` names, in its order and under its spelling of their names.

        Hundreds of numeric columns from a LIBSVM file come as a sparse table, which `fit` takes.
        """
        for name, count in Counter(map(self.file.find, kinds)).items():
            if count > 1:
                wanted = [other for other in kinds if self.file.find(other) == name]
                raise ValueError(f"{self.file.path} has only {name!r} for the columns {wanted}.")
        if isinstance(self.cells, SparseFrame) and set(kinds.values()) <= {None, "number"}:
            return self.cells.select(list(map(self.file.find, kinds))).rename_columns(list(kinds))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pa.table(list(pool.map(self.column, kinds, kinds.values())), names=list(kinds))

    def error(self, name: str, row: int, complaint: str) -> ValueError:
        """An error about one cell. `complaint` continues a sentence that starts with its value."""
        value = self.verbatim(name)[row].as_py()
        shown = "an empty cell" if value in (None, "") else repr(str(value)[:SHOWN_CHARACTERS])
        return ValueError(
            f"{self.file.path}: column {name!r}, row {self.start + row + 1}: {shown} {complaint}."
        )


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    categorical_features: Iterable[str] = (),
    ignore: Iterable[str] = (),
) -> pa.Table:
    """Read a whole file, each column as numbers, categories, booleans or dates.

    Rows that hold no value at all are left out.

    Parameters
    ----------
    path : path-like
    options : ReadOptions, optional
    categorical_features : list of str
        Columns to read as text, whatever their values look like.
    ignore : list of str
        Columns to leave out.

    Returns
    -------
    pyarrow.Table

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
    if file._numbers_in_header(file.names) == file.names:
        warn(
            f"{path}: the header holds only numbers. If it is a row of data, pass "
            "ReadOptions(no_header=True); if it is the header, ReadOptions(skip_rows=0)."
        )
    ignored = set(map(file.find, ignore))
    as_text = set(map(file.find, categorical_features))
    names = [name for name in (*file.names, file.weight) if name and name not in ignored]
    table = file.read(names).table({n: "category" if n in as_text else None for n in names})
    if isinstance(table, SparseFrame):
        return table.dense()
    return table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
