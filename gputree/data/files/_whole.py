"""Read a whole file in one call."""

import os
from collections.abc import Iterable
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._options import ReadOptions
from gputree.data.files._table_file import TableFile
from gputree.data.tables.frames import SparseFrame


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    categorical_features: Iterable[str] = (),
    ignore: Iterable[str] = (),
) -> pa.Table:
    """Read a whole file, each column as numbers, categories, booleans, dates or durations.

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
    file.check_header()
    ignored = set(map(file.find, ignore))
    as_text = set(map(file.find, categorical_features))
    names = [
        name for name in (*file.names, file.weight, file.group) if name and name not in ignored
    ]
    table = file.read(names).table({n: "category" if n in as_text else None for n in names})
    if isinstance(table, SparseFrame):
        return table.dense()
    return table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
