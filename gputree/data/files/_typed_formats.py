"""Parquet, ARFF and ROOT: formats that declare the types of their columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gputree.data.files._duckdb import scan
from gputree.data.files._lines import read_lines
from gputree.data.files._options import ReadOptions

_ARFF_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s{]+)\s*(.*?)\s*""", re.IGNORECASE
)
# Java's date patterns, which ARFF uses, as strptime's.
_JAVA_DATE = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p",
    "Z": "%z", "'T'": "T", "'Z'": "%z",
}  # fmt: skip


def read_parquet(path: Path, options: ReadOptions, notes: list[str]) -> pa.Table:
    """Read a Parquet file, without the row index that pandas may have stored."""
    from pyarrow.parquet import read_schema

    try:
        # DuckDB would rename one of two columns that differ only in case, such as "t" and "T".
        table = scan("read_parquet", path).rename_columns(read_schema(path).names)
    except (ValueError, OSError) as error:
        raise ValueError(f"this is not a whole Parquet file ({_first_line(error)}).") from None
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])


def read_arff(path: Path, options: ReadOptions, notes: list[str]) -> pa.Table:
    """Read Weka's format, dense or sparse. Nominal values keep their declared order."""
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

    columns, fields = [], []
    for i, (name, declared) in enumerate(content["attributes"]):
        values = [row[i] for row in content["data"]]
        if isinstance(declared, list):
            column = pa.DictionaryArray.from_arrays(pa.array(values, pa.int32()), declared)
        else:
            column = pa.array(values, pa.string() if declared == "STRING" else pa.float64())
        metadata = None if date_formats[i] is None else {"date_format": date_formats[i]}
        columns.append(column)
        fields.append(pa.field(name, column.type, metadata=metadata))
    return pa.table(columns, schema=pa.schema(fields))


def _strptime_format(pattern: str) -> str:
    pattern = re.sub(r"""^(["'])(.*)\1$""", r"\2", pattern.strip())
    return re.sub("|".join(_JAVA_DATE), lambda field: _JAVA_DATE[field[0]], pattern)


def _arff_complaint(error: Any) -> str:
    # liac-arff's own str() fails when the offending text holds a percent sign.
    return str(error.message).replace("%d", str(error.line))


def read_root(path: Path, options: ReadOptions, notes: list[str]) -> pa.Table:
    """Read the branches of a TTree or an RNTuple that hold one value per entry."""
    try:
        import uproot
    except ImportError:
        raise ImportError("Reading ROOT files needs uproot: pip install 'gputree[root]'") from None

    # An open file, since uproot gives a meaning to colons in a path.
    with path.open("rb") as stream:
        try:
            with uproot.open(stream) as file:
                classes = file.classnames(cycle=False)
                trees = [n for n, c in classes.items() if re.search("TTree|Ntuple|RNTuple", c)]
                branches = file[_choose_tree(trees, options.tree)].arrays()
        except (OSError, uproot.DeserializationError) as error:
            raise ValueError(f"this is not a whole ROOT file ({_first_line(error)}).") from None

    columns, nested = {}, []
    for name in branches.fields:
        if branches[name].ndim == 1 and not branches[name].fields:
            columns[name] = pa.array(np.asarray(branches[name]))
        else:
            nested.append(name)
    if nested:
        notes.append(f"left out branches with several values per entry: {', '.join(nested)}.")
    return pa.table(columns)


def _choose_tree(trees: list[str], wanted: str | None) -> str:
    if not trees:
        raise ValueError("this ROOT file holds no tree.")
    if wanted is None and len(trees) == 1:
        return trees[0]
    if wanted is None or wanted not in trees:
        raise ValueError(f"choose one of its trees with --tree: {', '.join(map(repr, trees))}.")
    return wanted


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
