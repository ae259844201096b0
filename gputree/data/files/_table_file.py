"""Open a table file of any format, and take columns from it by name."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._arff import open_arff
from gputree.data.files._cells import SHOWN_CHARACTERS, CellError
from gputree.data.files._columns import ColumnReader, Kind, kind_of, tidy
from gputree.data.files._delimited import open_delimited
from gputree.data.files._libsvm import open_libsvm
from gputree.data.files._limits import check_width
from gputree.data.files._lines import format_suffix
from gputree.data.files._numbers import looks_like_numbers
from gputree.data.files._options import ReadOptions
from gputree.data.files._source import Source
from gputree.data.files._times import looks_like_times
from gputree.data.files._typed_formats import open_parquet, open_parquet_parts, open_root
from gputree.data.tables.frames import SparseFrame

_OPENERS = {
    "csv": open_delimited,
    "parquet": open_parquet,
    "arff": open_arff,
    "root": open_root,
}
_FORMATS = {f".{name}": name for name in _OPENERS} | {
    ".tsv": "csv",
    ".pq": "parquet",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
}
_LIKE_DATA = re.compile(r"[-+]?[.,]?\d([-+\d.,:/ ]|[eET][-+\d])*Z?")  # a number, date or time
_UNREAD = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather"}


class TableFile:
    """A CSV, TSV, Parquet, ARFF, LIBSVM or ROOT file, to be read whole or in batches.

    Columns get their types when asked for, so one that nobody asks for can hold anything.
    A row of bare separators is a row of missing values; a blank line is not a row.

    Parameters
    ----------
    path : path-like
        The extension gives the format; an unknown one means delimited text. Text may be gzipped.
        A folder is read as Parquet, with a column for sub-folders such as ``region=north``.
    options : ReadOptions, optional
    root : path, optional
        The folder of the whole table, if `path` is one of its Parquet files or sub-folders.
    notations : dict, optional
        Another file's `notations`, to share, if its columns are written as this one's are.
    keeps_sparse : bool, default=False
        Whether even a few columns of a LIBSVM file stay sparse, for a model that tells a value that
        a line leaves out from a 0.

    Attributes
    ----------
    names : list of str
    weight : str or None
        The column of row weights, if an ARFF file states any. It is not among `names`.
    group : str or None
        The column of the rows' queries, if a LIBSVM file states them. Nor is it among `names`.
    notes : list of str
        What was skipped or assumed so far, for the user to see.
    notations : dict
        For each column, what its cells have shown so far of how its numbers or times are written.
    parts : list of path
        The files of a folder, or else the one file.
    is_text : bool
        Whether the file is delimited text, whose cells have no types.

    Examples
    --------
    >>> rows = TableFile("examples/penguins.csv").read()
    >>> rows.table({"year": "category", "body_mass_g": None}).schema.types
    [DataType(string), DataType(double)]
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: ReadOptions | None = None,
        *,
        root: Path | None = None,
        notations: dict[str, set[str]] | None = None,
        keeps_sparse: bool = False,
    ) -> None:
        self.path = Path(path)
        self.notes: list[str] = []
        self.notations = {} if notations is None else notations
        self._options = options or ReadOptions()
        self.path.stat()  # Every format reports a wrong path in the same words.
        suffix = format_suffix(self.path)
        self._format = "parquet" if self.path.is_dir() else _FORMATS.get(suffix)
        self._format = self._options.format or self._format
        with self._named_in_errors():
            self._source = self._open(suffix, root, keeps_sparse)
            self.names = [tidy(name) for name in self._source.names]
            self._check_names()
        self.parts = self._source.parts or [self.path]
        self.is_text = self._source.is_text
        self.weight = self._source.weight
        self.group = self._source.group
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._aliases: dict[str, str] = {}
        self._readers: dict[str, ColumnReader] = {}

    def _open(self, suffix: str, root: Path | None, keeps_sparse: bool) -> Source:
        path = self.path
        is_in_keyed_folder = root is not None and "=" in os.path.relpath(path.parent, root)
        if self._format == "parquet" and (path.is_dir() or is_in_keyed_folder):
            return open_parquet_parts(path, root or path)
        if not path.is_file():
            raise ValueError("this is a folder or a pipe. Name a file.")
        if self._format is None and suffix in _UNREAD:
            raise ValueError(f"{suffix} files are not read. Save the table as CSV or Parquet.")
        if self._format == "libsvm":
            return open_libsvm(path, self._options, keeps_sparse)
        return _OPENERS[self._format or "csv"](path, self._options, self.notes)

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
            f"{self.path} has no column {name!r}. Its columns are {listed}{more}."
            f"{self._format_advice()}{advice}"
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
                f"the same order.{self._format_advice()}{self._layout_advice()}"
            )
        if names is None:
            self.check_header()
            return offered
        self._aliases = dict(zip(map(tidy, names), offered, strict=True))
        return list(names)

    def check_header(self, target: str | None = None) -> None:
        """Refuse a header that may be a row of data, unless an option says where the data start.

        A header in which the user has named the `target` is in doubt only if that name, too, is
        like one of its column's values.
        """
        options = self._options
        if not self.is_text or options.no_header or options.skip_rows is not None:
            return
        doubted = [name for name in self.names if _LIKE_DATA.fullmatch(name)]
        if doubted and target is not None and (target := self.find(target)) not in doubted:
            cells = next(self.batches([target])).verbatim(target)
            doubted = doubted if pc.index(cells, target).as_py() >= 0 else []
        if doubted:
            raise ValueError(
                f"{self.path}: its header holds {doubted[0][:SHOWN_CHARACTERS]!r}, like a row of "
                f"data. If it is one, pass {options.spell('no_header', True)}. If it is the "
                f"header, pass {options.spell('skip_rows', 0)}.{self._format_advice()}"
            )

    def read(self, names: Iterable[str] | None = None) -> "Rows":
        """All rows of the named columns, or of every column."""
        parts = [rows.cells for rows in self.batches(names)]
        return Rows(self, parts[0] if len(parts) == 1 else pa.concat_tables(parts), 0)

    def batches(self, names: Iterable[str] | None = None) -> Iterator["Rows"]:
        """The same rows as `read` gives, in batches. ARFF and LIBSVM are in memory anyway.

        A batch's values need not show the kind of the whole column, so name the kinds when
        converting: those of training, or of the first batch.
        """
        names = [*self.names, *filter(None, [self.weight, self.group])] if names is None else names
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
            raise ValueError(f"{self.path}: {error}{self._format_advice()}") from None

    def _check_names(self) -> None:
        if not self.names:
            raise ValueError("it has no columns.")
        if self._format != "libsvm":  # Its limit is on the index, whatever other columns it has.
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

    def _format_advice(self) -> str:
        """Delimited text is only the default for an unknown extension."""
        if self._format is not None or format_suffix(self.path) in _UNREAD:
            return ""
        option = self._options.spell("format", "libsvm")
        return f" If the file is not delimited text, name its format, as in {option}."

    def _indexed_features(self, n_features: int) -> list[str]:
        """A LIBSVM file need not mention every feature, nor say from where it counts them."""
        first = self._options.first_index
        has_zero = "feature_0" in self.names
        highest = int(self.names[-1].removeprefix("feature_")) if self.names[1:] else 0
        spell = self._options.spell
        if first is None and has_zero:
            first = 0
        elif first is None and highest == n_features:
            first = 1
        if first is None or (first and has_zero):
            raise ValueError(
                f"{self.path} has indices from {1 - has_zero} to {highest}, and the model was "
                f"fitted on an array of {n_features} columns. Say which index is its first column: "
                f"pass {spell('first_index', 0)} or {spell('first_index', 1)}."
            )
        return [f"feature_{first + i}" for i in range(n_features)]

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
        source, position = self._source, self._positions[name]
        date_format = source.date_formats.get(position)
        if name not in self._readers:
            notations = self.notations.setdefault(name, set())
            reader = ColumnReader(self._options, source.separator, date_format, notations)
            self._readers[name] = reader
        reader = self._readers[name]
        if self.is_text:
            return reader.from_text(cells, kind)

        declared = kind_of(cells.type) if date_format is None else "date"
        if position in source.numerals:
            declared = "number"
        if declared is None:
            raise ValueError(
                f"{self.path}: column {name!r} holds {cells.type}, which is not a number, a "
                f"category or a date. Convert it, or pass {self._options.spell('ignore', name)}."
            )
        if kind is None and declared == "category" and not pa.types.is_dictionary(cells.type):
            text = cells.cast(pa.string())
            if reader.dates.recognises(text):
                declared = "date"
            elif looks_like_numbers(text) or looks_like_times(text):
                self.notes.append(
                    f"Column {name!r} looks like numbers, but is stored as text, and so is read "
                    "as categories."
                )
        return reader.from_typed(cells, kind or declared)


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
