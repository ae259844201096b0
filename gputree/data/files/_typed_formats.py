"""Parquet, ARFF and ROOT: formats that declare the types of their columns."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gputree.data.files._lines import read_lines
from gputree.data.files._options import ReadOptions
from gputree.data.files._source import BATCH_ROWS, Source

_ARFF_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s{]+)\s*(.*?)\s*""", re.IGNORECASE
)
# Java's date patterns, which ARFF uses, as strptime's.
_JAVA_DATE = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p",
    "Z": "%z", "'T'": "T", "'Z'": "%z",
}  # fmt: skip


def open_parquet(path: Path, options: ReadOptions, notes: list[str]) -> Source:
    """Open a Parquet file, without the row index that pandas may have stored."""
    from pyarrow.parquet import ParquetFile

    with _whole("Parquet", pa.ArrowException), pa.OSFile(str(path)) as stream:
        stored = ParquetFile(stream).schema_arrow
    schema = pa.schema([field for field in stored if not field.name.startswith("__index_level_")])

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        names = [schema.names[i] for i in positions]
        with _whole("Parquet", pa.ArrowException), pa.OSFile(str(path)) as stream:
            # With pre_buffer, the reader keeps all that it has read until the end of the file.
            file = ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            for batch in file.iter_batches(BATCH_ROWS, columns=names):
                yield pa.table(batch).select(names)

    return Source(schema, scan)


def open_arff(path: Path, options: ReadOptions, notes: list[str]) -> Source:
    """Read a dense or sparse ARFF file all at once. Nominal values keep their declared order."""
    import arff

    date_formats: list[str | None] = []

    def plain_lines() -> Iterator[str]:
        # liac-arff has no dates and truncates "integer" values, which Weka reads as any number.
        for line in read_lines(path, options.encoding):
            if attribute := _ARFF_ATTRIBUTE.fullmatch(line):
                name, declared = attribute.groups()
                is_date = declared.lower().startswith("date")
                date_formats.append(_strptime_format(declared[4:]) if is_date else None)
                if is_date or declared.lower().startswith(("integer", "real", "numeric")):
                    declared = "string" if is_date else "numeric"
                line = f"@attribute {name} {declared}"
            yield re.sub(r"^(@relation)\s+", r"\1 ", line.strip(), flags=re.IGNORECASE)

    try:
        content = arff.load(plain_lines(), encode_nominal=True)
    except arff.ArffException as error:
        raise ValueError(f"this is not valid ARFF: {_arff_complaint(error)}") from None

    columns = []
    fields = []
    for i, (name, declared) in enumerate(content["attributes"]):
        values = [row[i] for row in content["data"]]
        if isinstance(declared, list):
            column = pa.DictionaryArray.from_arrays(pa.array(values, pa.int32()), declared)
        else:
            column = pa.array(values, pa.string() if declared == "STRING" else pa.float64())
        metadata = None if date_formats[i] is None else {"date_format": date_formats[i]}
        columns.append(column)
        fields.append(pa.field(name, column.type, metadata=metadata))
    table = pa.table(columns, schema=pa.schema(fields))
    return Source(table.schema, lambda positions: iter([table.select(positions)]))


def _strptime_format(pattern: str) -> str:
    pattern = re.sub(r"""^(["'])(.*)\1$""", r"\2", pattern.strip())
    return re.sub("|".join(_JAVA_DATE), lambda field: _JAVA_DATE[field[0]], pattern)


def _arff_complaint(error: Any) -> str:
    # liac-arff's own str() fails when the offending text holds a percent sign.
    return str(error.message).replace("%d", str(error.line))


def open_root(path: Path, options: ReadOptions, notes: list[str]) -> Source:
    """Open the branches of a TTree or an RNTuple that hold one value per entry."""
    with _root_tree(path, options.root_tree) as tree:
        sample = tree.arrays(entry_stop=1)
    nested = [name for name in sample.fields if sample[name].ndim > 1 or sample[name].fields]
    if nested:
        notes.append(f"Left out branches with several values per entry: {', '.join(nested)}.")
    schema = _from_awkward(sample, [name for name in sample.fields if name not in nested]).schema

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        names = [schema.names[i] for i in positions]
        with _root_tree(path, options.root_tree) as tree:
            # A function, since uproot would read the names themselves as patterns or formulas.
            for batch in tree.iterate(filter_name=names.__contains__, step_size=BATCH_ROWS):
                yield _from_awkward(batch, names)

    return Source(schema, scan)


@contextmanager
def _root_tree(path: Path, wanted: str | None) -> Iterator[Any]:
    try:
        import uproot
    except ImportError:
        raise ImportError("Reading ROOT files needs uproot: pip install 'gputree[root]'") from None

    # An open file, since uproot gives a meaning to colons in a path.
    with path.open("rb") as stream:
        with _whole("ROOT", ValueError, uproot.DeserializationError):
            file = uproot.open(stream, array_cache=None)
            classes = file.classnames(cycle=False)
        trees = [name for name, kind in classes.items() if re.search("TTree|Ntuple|RNTuple", kind)]
        with file, _whole("ROOT", uproot.DeserializationError, zlib.error):
            yield file[_choose_tree(trees, wanted)]


def _from_awkward(branches: Any, names: list[str]) -> pa.Table:
    return pa.table({name: np.asarray(branches[name]) for name in names})


def _choose_tree(trees: list[str], wanted: str | None) -> str:
    if not trees:
        raise ValueError("this ROOT file holds no tree.")
    if wanted is None and len(trees) == 1:
        return trees[0]
    if wanted is None or wanted not in trees:
        raise ValueError(
            f"choose one of its trees with --root-tree: {', '.join(map(repr, trees))}."
        )
    return wanted


@contextmanager
def _whole(format_name: str, *errors: type[Exception]) -> Iterator[None]:
    """Report a library's `errors` as a damaged file."""
    caught: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"this is not a whole {format_name} file ({reason}).") from None
