"""Table files in and out: CSV, TSV, Parquet, ARFF and ROOT, as Arrow tables."""

from gputree.data.files._columns import Kind, kind_of
from gputree.data.files._options import ReadOptions
from gputree.data.files._table_file import TableFile, read_table
from gputree.data.files._writer import write_csv, write_table

__all__ = [
    "Kind",
    "ReadOptions",
    "TableFile",
    "kind_of",
    "read_table",
    "write_csv",
    "write_table",
]
