"""Parquet and ROOT: binary formats that declare the types of their columns."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gputree._extras import import_extra
from gputree.data.files._limits import check_width
from gputree.data.files._options import ReadOptions
from gputree.data.files._source import BATCH_ROWS, Source

_PANDAS_INDEX = "__index_level_"


def open_parquet(path: Path, options: ReadOptions, notes: list[str]) -> Source:
    """Open a Parquet file, without the row index that pandas may have stored."""
    from pyarrow.parquet import ParquetFile

    with _whole("Parquet", pa.ArrowException), pa.OSFile(str(path)) as stream:
        stored = ParquetFile(stream).schema_arrow
    all_names = [name for name in stored.names if not name.startswith(_PANDAS_INDEX)]

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        names = [all_names[i] for i in positions]
        with _whole("Parquet", pa.ArrowException), pa.OSFile(str(path)) as stream:
            # With pre_buffer, the reader keeps all that it has read until the end of the file.
            file = ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            for batch in file.iter_batches(BATCH_ROWS, columns=names):
                yield pa.table(batch).select(names)

    return Source(all_names, scan)


def open_parquet_parts(path: Path, root: Path) -> Source:
    """Open a folder of Parquet files, or one of its files, as Spark, Hive and Dask write them.

    Each folder below `root` that is named like ``region=north`` gives a column.
    """
    from pyarrow import dataset

    if (path / "_delta_log").exists():
        raise ValueError("the files of a Delta table include deleted rows. Export it as Parquet.")
    advice = " A folder must hold only Parquet. Name other files with a pattern, such as '*.csv'."
    with _whole("Parquet", pa.ArrowException, advice=advice):
        # Arrow's own discovery takes only the first file's columns, and reads the key 007 as 7.
        parts = list(dataset.dataset(path.absolute(), format="parquet").get_fragments())
        if not parts:
            raise ValueError("this folder holds no Parquet file.")
        schemas = [part.physical_schema for part in parts]
    try:
        stored = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"its files disagree ({error}). Give each column one type.") from None
    with _whole("Parquet", pa.ArrowException):
        files = [part.path for part in parts]
        keys = _folder_keys(files, root, stored.names)
        as_text = pa.schema(dict.fromkeys(keys, pa.string()))
        whole = dataset.dataset(
            files,
            pa.schema([*stored, *as_text]),
            format="parquet",
            partitioning=dataset.partitioning(as_text, flavor="hive"),
            partition_base_dir=str(root.absolute()),
        )
    all_names = [name for name in whole.schema.names if not name.startswith(_PANDAS_INDEX)]

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        names = [all_names[i] for i in positions]
        with _whole("Parquet", pa.ArrowException):
            for part in whole.get_fragments():  # one at a time, or Arrow reads far ahead
                batches = part.to_batches(whole.schema, names, batch_size=BATCH_ROWS)
                yield from map(pa.table, batches)

    numerals = [all_names.index(key) for key, is_whole in keys.items() if is_whole]
    return Source(all_names, scan, numerals=numerals, parts=list(map(Path, files)))


def _folder_keys(files: list[str], root: Path, stored: list[str]) -> dict[str, bool]:
    """The columns that only the folders' names hold, and whether each holds whole numbers."""
    keys: dict[str, bool] = {}
    for file in files:
        folders = Path(os.path.relpath(file, root)).parent.parts
        for key, value in (map(unquote, name.split("=", 1)) for name in folders if "=" in name):
            is_whole = re.fullmatch(r"-?[0-9]+|__HIVE_DEFAULT_PARTITION__", value) is not None
            keys[key] = keys.get(key, True) and is_whole
    return {key: is_whole for key, is_whole in keys.items() if key not in stored}


def open_root(path: Path, options: ReadOptions, notes: list[str]) -> Source:
    """Open the branches of a TTree or an RNTuple that hold one value per entry."""
    with _root_tree(path, options) as tree:
        check_width(len(tree.keys()))
        sample = tree.arrays(entry_stop=1)
    nested = [name for name in sample.fields if sample[name].ndim > 1 or sample[name].fields]
    if nested:
        notes.append(f"Left out branches with several values per entry: {', '.join(nested)}.")
    flat = [name for name in sample.fields if name not in nested]

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        names = [flat[i] for i in positions]
        with _root_tree(path, options) as tree:
            # A function, since uproot would read the names themselves as patterns or formulas.
            for batch in tree.iterate(filter_name=names.__contains__, step_size=BATCH_ROWS):
                yield pa.table({name: np.asarray(batch[name]) for name in names})

    return Source(flat, scan)


@contextmanager
def _root_tree(path: Path, options: ReadOptions) -> Iterator[Any]:
    uproot = import_extra("uproot", "root")

    # An open file, since uproot gives a meaning to colons in a path.
    with path.open("rb") as stream:
        with _whole("ROOT", ValueError, uproot.DeserializationError):
            file = uproot.open(stream, array_cache=None)
            classes = file.classnames(cycle=False)
        trees = [name for name, kind in classes.items() if re.search("TTree|Ntuple|RNTuple", kind)]
        with file, _whole("ROOT", uproot.DeserializationError, zlib.error):
            yield file[_choose_tree(trees, options)]


def _choose_tree(trees: list[str], options: ReadOptions) -> str:
    wanted = options.root_tree
    if not trees:
        raise ValueError("this ROOT file holds no tree.")
    if wanted is None and len(trees) == 1:
        return trees[0]
    if wanted is None or wanted not in trees:
        listed = ", ".join(map(repr, trees))
        raise ValueError(f"choose one of its trees with {options.spell('root_tree')}: {listed}.")
    return wanted


@contextmanager
def _whole(format_name: str, *errors: type[Exception], advice: str = "") -> Iterator[None]:
    """Report a library's `errors` as a damaged file."""
    caught: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"this is not a whole {format_name} file ({reason}).{advice}") from None
