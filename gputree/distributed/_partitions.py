"""Cutting a table and its labels at the same rows, so that each partition has its own labels.

Dask may partition even two selections of one frame differently. Only the partitions' sizes, and
checksums of their indices, come to the client.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.array.dispatch import concatenate_lookup
from distributed import Client, Future
from scipy import sparse
from sklearn.utils import _safe_indexing

from gputree.data.labels.groups import by_their_order
from gputree.data.labels.record import ARGUMENTS, Labels, concatenate
from gputree.data.labels.targets import host_array
from gputree.distributed._cluster import released_on_error, results, task_key
from gputree.distributed._row_order import IndexSums, check_same_order, index_sums, joined
from gputree.kernels.spans import offsets_of


class Partitions(NamedTuple):
    """Partition ``i`` has the rows from ``bounds[i]`` to ``bounds[i + 1]``."""

    X: list[Future]
    labels: list[Future]
    bounds: np.ndarray


class _Cut(NamedTuple):
    """One collection, as Dask has partitioned it."""

    parts: list[Future]
    bounds: np.ndarray
    index_sums: IndexSums | None

    def covering(self, start: int, stop: int) -> tuple[slice, list[Future]]:
        """The parts that have those rows, and where the rows are once the parts are joined."""
        first = min(int(np.searchsorted(self.bounds, start, "right")), len(self.parts)) - 1
        last = max(int(np.searchsorted(self.bounds, stop)), first + 1)
        skipped = int(self.bounds[first])
        return slice(start - skipped, stop - skipped), self.parts[first:last]


def partition(
    client: Client, X: Any, given: Labels, keeps_queries: bool, suffix: str = ""
) -> Partitions:
    """Start to compute ``X``, and the labels of each of its partitions.

    Under ``keeps_queries``, a run of rows of one group is never divided. ``suffix`` ends the names
    in messages.
    """
    given = given.map(partial(_computed_if_scalar, client))
    lazy = {name: v for name, v in given.present().items() if dask.is_dask_collection(v)}
    table, *cuts = _computed(client, [X, *lazy.values()])
    vectors = given.present() | dict(zip(lazy, cuts, strict=True))
    check_lengths(vectors, int(table.bounds[-1]), suffix)
    indices = {
        ARGUMENTS[field]: vector.index_sums if isinstance(vector, _Cut) else index_sums(vector)
        for field, vector in vectors.items()
    }
    check_same_order(table.index_sums, indices, suffix)

    def labels(bounds: np.ndarray) -> list[Future]:
        return [
            _submit_labels(client, vectors, *rows, suffix) for rows in pairwise(bounds.tolist())
        ]

    partitions = Partitions(table.parts, labels(table.bounds), table.bounds)
    if not keeps_queries or given.group is None:
        return partitions
    ends = results(client, client.map(_ends, partitions.labels, key="gputree_queries", pure=False))
    if np.array_equal(bounds := _at_queries(table.bounds, list(ends)), table.bounds):
        return partitions
    covers = [table.covering(*rows) for rows in pairwise(bounds.tolist())]
    parts = [client.submit(partial(_recut, at), own, key=task_key("cut")) for at, own in covers]
    return Partitions(parts, labels(bounds), bounds)


def equal_runs(labels: Labels, n_rows: int, n_runs: int, keeps_queries: bool) -> np.ndarray:
    """The bounds at which to cut a table that is in memory."""
    bounds = np.arange(n_runs + 1) * n_rows // n_runs
    if not keeps_queries or labels.group is None:
        return bounds
    return _at_queries(
        bounds, [_ends(labels_of(labels, *rows)) for rows in pairwise(bounds.tolist())]
    )


def labels_of(labels: Labels, start: int, stop: int) -> Labels:
    """Some rows of labels that are in memory, as the user passed them."""
    return labels.map(partial(_rows_or_scalar, start, stop))


def rows_of(table: Any, rows: slice) -> Any:
    if isinstance(table, list | tuple) or hasattr(table, "__cuda_array_interface__"):
        return table[rows]
    return _safe_indexing(table.tocsr() if sparse.issparse(table) else table, rows)


def join(parts: Sequence[Any]) -> Any:
    """Join the partitions of an array or a frame. Empty ones may have guessed dtypes."""
    if len(parts) == 1:
        return parts[0]
    filled = [part for part in parts if part.shape[0]] or [parts[0]]
    if not hasattr(parts[0], "iloc"):
        return concatenate_lookup.dispatch(type(filled[0]))(filled, axis=0)
    from dask.dataframe.dispatch import concat  # It needs pandas, which arrays do not.

    return concat(filled)


def n_rows_of(table: Any) -> int:
    return table.shape[0] if hasattr(table, "shape") else len(table)


def check_lengths(vectors: dict[str, Any], n_rows: int, suffix: str) -> None:
    for field, vector in vectors.items():
        name = ARGUMENTS[field] + suffix
        if isinstance(vector, str):
            raise ValueError(f"{name} takes a value for each row, not a name. Pass X[{vector!r}].")
        if _is_scalar(vector) and field in ("weight", "offset"):
            continue
        if isinstance(vector, _Cut):
            n = vector.bounds[-1]
        else:
            n = 1 if _is_scalar(vector) else n_rows_of(vector)
        if n != n_rows:
            raise ValueError(
                f"X{suffix} has {n_rows:,} rows and {name} has {n:,}. Give one for each row."
            )


def _is_scalar(vector: Any) -> bool:
    return np.isscalar(vector) or getattr(vector, "shape", None) == ()


def _rows_or_scalar(start: int, stop: int, vector: Any) -> Any:
    return vector if _is_scalar(vector) else rows_of(vector, slice(start, stop))


def _computed_if_scalar(client: Client, vector: Any) -> Any:
    is_lazy_scalar = dask.is_dask_collection(vector) and vector.ndim == 0
    return client.compute(vector, sync=True) if is_lazy_scalar else vector


def _describe(part: Any) -> tuple[int, IndexSums | None]:
    return n_rows_of(part), index_sums(part)


def _computed(client: Client, collections: list[Any]) -> list[_Cut]:
    """One at a time, because Dask may change the order of a mix of frames and arrays."""
    started = []
    for collection in collections:
        is_array = isinstance(collection, da.Array)
        if is_array and collection.ndim == 2:
            collection = collection.rechunk({1: -1})
        parts = client.compute(list(np.ravel(np.array(collection.to_delayed(), object))))
        is_known = is_array and not np.isnan(collection.shape[0])
        started.append((parts, collection.chunks[0] if is_known else None))
    unknown = [part for parts, sizes in started if sizes is None for part in parts]
    with released_on_error() as futures:
        counts = client.map(_describe, unknown, key="gputree_count", pure=False)
        futures += counts + [part for parts, _ in started for part in parts]
        found = iter(list(results(client, counts)))
    cuts = []
    for parts, sizes in started:
        described = [(size, None) for size in sizes] if sizes else [next(found) for _ in parts]
        n_rows, indices = zip(*described, strict=True)
        cuts.append(_Cut(parts, offsets_of(np.array(n_rows)), joined(indices)))
    return cuts


@dataclass
class _LabelMaker:
    """A task. Inside it, Dask takes no text among the labels for the key of another task."""

    in_memory: Labels
    rows: dict[str, slice]  # of the other fields, once their pieces are joined
    n_rows: int
    suffix: str

    def __call__(self, *pieces: list[Any]) -> Labels:
        fields = {name: self._array(name, [own]) for name, own in self.in_memory.present().items()}
        for (name, rows), own in zip(self.rows.items(), pieces, strict=True):
            values = self._array(name, own)
            fields[name] = values if len(values) == self.n_rows else values[rows].copy()
        return Labels.of(fields)

    def _array(self, field: str, pieces: list[Any]) -> np.ndarray:
        if any(map(np.ma.is_masked, pieces)):
            raise ValueError(f"{ARGUMENTS[field]}{self.suffix} has masked values. Drop those rows.")
        arrays = [host_array(by_their_order(own) if field == "time" else own) for own in pieces]
        if not arrays[0].ndim:
            return arrays[0] if field == "offset" else np.full(self.n_rows, arrays[0])
        values = arrays[0] if len(arrays) == 1 else concatenate(list(map(Labels, arrays))).y
        return values[:, 0] if values.shape[1:] == (1,) else values


def _submit_labels(
    client: Client, vectors: dict[str, Any], start: int, stop: int, suffix: str
) -> Future:
    covers = {name: v.covering(start, stop) for name, v in vectors.items() if isinstance(v, _Cut)}
    in_memory = Labels.of({name: vectors[name] for name in vectors.keys() - covers})
    rows = {name: own for name, (own, _) in covers.items()}
    make = _LabelMaker(labels_of(in_memory, start, stop), rows, stop - start, suffix)
    return client.submit(make, *(parts for _, parts in covers.values()), key=task_key("labels"))


def _recut(rows: slice, parts: list[Any]) -> Any:
    return rows_of(join(parts), rows)


class _Ends(NamedTuple):
    """The first and the last group of a partition."""

    first: str
    n_leading: int  # the rows of the first, before any other group
    last: str


def _ends(labels: Labels) -> _Ends | None:
    """Groups are compared as text, since nothing has refused missing ones yet."""
    if not len(groups := host_array(labels.group)):
        return None
    first = str(groups[0])
    return _Ends(first, sum(1 for _ in takewhile(first.__eq__, map(str, groups))), str(groups[-1]))


def _at_queries(bounds: np.ndarray, ends: list[_Ends | None]) -> np.ndarray:
    """Move each bound on to the next row at which another group begins."""
    last = None
    starts = [bounds[-1]]
    for (start, stop), own in zip(pairwise(bounds), ends, strict=True):
        if own is not None:
            n_continuing = own.n_leading if own.first == last else 0
            starts += [start + n_continuing] if start + n_continuing < stop else []
            last = own.last
    starts.sort()
    return np.array(starts)[np.searchsorted(starts, bounds)]
