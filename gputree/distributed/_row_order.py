"""Finding pandas labels that have the index of X in another order, with no index in one place.

An index is reduced to two sums of its labels' hashes. The first ignores their order. The second
multiplies each by its position, so that the sums of consecutive partitions can be joined.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

_MODULUS = 1 << 64


class IndexSums(NamedTuple):
    n_rows: int
    unordered: int
    ordered: int


def index_sums(rows: Any) -> IndexSums | None:
    """Those of a pandas frame or series. Anything else has none."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(index := getattr(rows, "index", None), pandas.Index):
        return None
    hashes = pandas.util.hash_pandas_object(index).to_numpy()
    positions = np.arange(len(hashes), dtype=np.uint64)
    return IndexSums(len(hashes), int(hashes.sum()), int(hashes @ positions))


def joined(parts: Iterable[IndexSums | None]) -> IndexSums | None:
    n_rows = unordered = ordered = 0
    for part in parts:
        if part is None:
            return None
        ordered += part.ordered + n_rows * part.unordered
        unordered += part.unordered
        n_rows += part.n_rows
    return IndexSums(n_rows, unordered % _MODULUS, ordered % _MODULUS)


def check_same_order(
    table: IndexSums | None, labels: Mapping[str, IndexSums | None], suffix: str
) -> None:
    """``labels`` are by the names of their arguments, which ``suffix`` ends in messages."""
    for name, own in labels.items():
        if table and own and own.unordered == table.unordered and own.ordered != table.ordered:
            raise ValueError(
                f"The index of {name}{suffix} has the labels of the index of X{suffix} in another "
                "order. Take both from one Dask frame and, if that is shuffled, persist it first. "
                f"To pair the rows by position, pass {name}{suffix} as an array."
            )
