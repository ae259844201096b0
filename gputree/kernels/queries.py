"""What the kernels of ranking take, and their constants."""

from typing import NamedTuple

from gputree.kernels.layouts import Array

# A kernel places each row by counting those that beat it, which needs no branch. That is quadratic,
# so longer queries are left to a sort.
MAX_COUNTED_ROWS = 1024


class QueryRows(NamedTuple):
    """Some rows of a table, with those of each query side by side."""

    starts: Array  # int64 [queries + 1]
    rows: Array  # int32 [starts[-1]]


class LambdaInputs(NamedTuple):
    """For LambdaMART. A row's *position* is the number of rows before it in its query's order."""

    gains: Array  # float64 [rows of the table], as shares of the query's best DCG
    discounts: Array  # float64 [rows of the longest query], by position
    n_top: int  # A pair counts if one of its rows has a position below this.
