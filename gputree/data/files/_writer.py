"""Write a table of predictions as CSV, TSV or Parquet."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv

from gputree.data.files._cells import map_distinct
from gputree.data.files._columns import kind_of

# A spreadsheet runs a cell that starts like this, quoted or not. A signed number or a lone sign
# is harmless, and common as a label.
_FORMULA = re.compile(r"\s*(?![-+][\d.,]*([eE][-+]?\d+)?\Z)[-+=@]|[\t\r]")


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """Write CSV, or TSV, gzip or Parquet where the extension says so.

    An existing file is replaced only once the new one is whole.

    Examples
    --------
    >>> write_table(pa.table({"prediction": [1, 0]}), "predictions.csv")  # doctest: +SKIP
    """
    path = Path(path)
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        _write(table, path)
        return
    target = path.resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".gputree-") as folder:
        draft = Path(folder, path.name)
        _write(table, draft)
        draft.replace(target)


def write_csv(table: pa.Table, stream: BinaryIO, separator: str = ",") -> None:
    """Write UTF-8 CSV, with an apostrophe before text that a spreadsheet would run as a formula.

    Examples
    --------
    >>> import io
    >>> write_csv(pa.table({"label": ["=1+1"]}), stream := io.BytesIO())
    >>> print(stream.getvalue().decode(), end="")
    "label"
    "'=1+1"
    """
    columns = [
        map_distinct(column.cast(pa.string()), _as_text, pa.string())
        if kind_of(column.type) == "category"
        else column
        for column in table.columns
    ]
    inert = pa.table(columns, names=[_as_text(name) for name in table.column_names])
    pyarrow.csv.write_csv(inert, stream, pyarrow.csv.WriteOptions(delimiter=separator))


def _write(table: pa.Table, path: Path) -> None:
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".arff", ".root", ".xlsx", ".xls", ".json"):
        raise ValueError(f"Cannot write {path.name}: use .csv, .tsv, .csv.gz or .parquet.")
    with path.open("wb") as file:
        if suffix in (".parquet", ".pq"):
            from pyarrow import parquet

            parquet.write_table(table, file)
            return
        with pa.output_stream(file, compression="gzip" if name.endswith(".gz") else None) as stream:
            write_csv(table, stream, "\t" if suffix == ".tsv" else ",")


def _as_text(value: str) -> str:
    return f"'{value}" if _FORMULA.match(value) else value
