"""Features that stay in their files, and are read a batch at a time whenever they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gputree.cli._models import NegativeWeights, Task
from gputree.cli.inputs.examples import Examples, Keys, Target, infer_target, read_examples
from gputree.data.dataset import Dataset
from gputree.data.files import Kind, Rows
from gputree.data.labels.record import Labels, concatenate
from gputree.data.parts import bin_batches
from gputree.data.streams import FileStream
from gputree.data.training_data import BinningOptions
from gputree.kernels.numba.interrupts import interruptible

# Reading a table whole is faster, and takes several times the size of its file.
_LARGE_FILE_BYTES = 256 << 20


@dataclass(frozen=True)
class Streamed:
    """Stands for a table in `Examples`: those of the files' rows that `chosen` marks."""

    stream: FileStream
    kinds: dict[str, Kind]
    chosen: NDArray[np.bool_]

    def filter(self, mask: NDArray[np.bool_]) -> "Streamed":
        chosen = self.chosen.copy()
        chosen[self.chosen] = mask
        return replace(self, chosen=chosen)

    def __iter__(self) -> Iterator[pa.Table]:
        start = 0
        for rows in self.stream.batches(self.kinds):
            mask = self.chosen[start : start + len(rows)]
            start = start + len(rows)
            if len(mask) == len(rows) and mask.any():
                table = rows.table(self.kinds)
                yield table if mask.all() else table.filter(mask)
        if start != len(self.chosen):
            raise ValueError(f"{self.stream.first.path} changed while it was being read.")


def should_stream(stream: FileStream, asked: bool) -> bool:
    """Whether to leave the features in their files."""
    size = sum(path.stat().st_size for path in stream.first.parts)
    return asked or len(stream.files) > 1 or size > _LARGE_FILE_BYTES


def stream_examples(
    stream: FileStream,
    kinds: dict[str, Kind],
    labels: tuple[str, str | None],
    keys: Keys,
    task: Task | None,
    as_text: bool,
    policy: NegativeWeights,
) -> tuple[Examples, Target, str]:
    """Read only `labels`, the target and the weight, and `keys`. It also returns why that task."""
    name, weight = labels
    names = list(dict.fromkeys(filter(None, (*labels, *keys))))
    each_file = [file.read(names) for file in stream.files]
    for rows in each_file if len(each_file) > 1 else []:
        rows.column(name, "category" if as_text else None)  # so that an error names its own file
    cells = [rows.cells.rename_columns(names) for rows in each_file]
    joined = Rows(stream.first, pa.concat_tables(cells, promote_options="permissive"), 0)
    target, reason = infer_target(joined, name, task, as_text)

    parts = [read_examples(rows, rows.cells, target, weight, policy, keys) for rows in each_file]
    X = Streamed(stream, kinds, np.concatenate(list(map(target.is_known, each_file))))
    return Examples(**concatenate(parts).present(), X=X), target, reason


def binned(examples: Examples, options: BinningOptions, n_jobs: int | None = None) -> Dataset:
    """The examples as a dataset, whether they are in memory, in files, or binned already."""
    X = examples.X
    if isinstance(X, Dataset):
        return X

    def batches() -> Iterator[tuple[pa.Table, Labels]]:
        start = 0
        for table in X:
            rows = slice(start, start + len(table))
            start = start + len(table)
            yield table, examples.take(rows)

    if isinstance(X, Streamed | list):  # of tables
        with interruptible():
            return Dataset._of(bin_batches(batches, options, n_jobs), options.max_bins)
    return Dataset(
        X,
        **examples.arguments(),
        max_bins=options.max_bins,
        missing_values=options.markers,
        negative_weights=options.negative_weights,
        n_jobs=n_jobs,
    )
