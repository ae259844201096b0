"""Checking a table to predict on, and passing it through a back end in chunks."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gputree.data.binning.categories import warn_of_unseen
from gputree.data.cautions import warn
from gputree.data.dataset import Dataset
from gputree.data.tables.kinds import open_table
from gputree.data.tables.table import Table
from gputree.data.times import match_times
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import FIND_LEAVES, NODES_AT, Array, PredictMode
from gputree.kernels.numba.interrupts import interruptible
from gputree.model.model import EMPTY, Aggregation, Model
from gputree.model.schema import Schema
from gputree.model.tree import shown_indices
from gputree.prediction.outputs import OutputTransform


def open_input(schema: Schema, X: Any, estimator_name: str, n_jobs: int | None = 1) -> Table:
    """``X`` with the columns of training in their order, and with its markers as missing."""
    if isinstance(X, Dataset):
        return X._table(schema)
    table = open_columns(schema, X, estimator_name, n_jobs)
    table.ignore_text(schema.blank)
    warn_of_unseen(table, schema)
    return table


def open_columns(schema: Schema, X: Any, estimator_name: str, n_jobs: int | None = 1) -> Table:
    """As ``open_input``, but nothing that the columns hold is ignored as unknown."""
    table = open_table(X, schema.names, schema.missing_values, n_jobs)
    table.absent_is_missing = schema.absent_is_missing
    if table.n_columns != schema.n_features:
        raise ValueError(
            f"X has {table.n_columns} features, but {estimator_name} is expecting "
            f"{schema.n_features} features as input. Pass the columns that it was trained on."
        )
    if table.names is None and schema.names is not None:
        warn(
            f"X does not have valid feature names, but {estimator_name} was fitted with them. "
            "Columns are matched by position."
        )
    if schema.names is None and table.names is not None:
        _check_numbering(table.names, estimator_name)
        if table.names != tuple(map(schema.name, range(schema.n_features))):
            warn(
                f"X has feature names, but {estimator_name} was fitted without feature names. "
                "Columns are matched by position."
            )
    match_times(table, schema)
    return table


def _check_numbering(names: tuple[str, ...], estimator_name: str) -> None:
    """A model without names takes columns by position, so pandas' numbers must be in order."""
    numbers = tuple(map(str, range(len(names))))
    if names != numbers and set(names) == set(numbers):
        raise ValueError(
            f"The columns of X are numbered from 0, but not in order, and {estimator_name} takes "
            "them by position. Put them in order, or pass X.to_numpy() if they are as in training."
        )


class PredictInput(NamedTuple):
    """Results go where the table came from: to the host, or to its GPU."""

    model: Model
    table: Table
    backend: Backend
    offset: np.ndarray | None = None  # float64 [rows, outputs], which a booster adds to its sums
    fallback: Backend | None = None  # the CPU, if it should take over from a GPU that fails

    def run(self, work: Callable[["PredictInput"], Array]) -> Array:
        """``work(self)``, or if the GPU fails, the same on the fallback."""

        def on(backend: Backend) -> Array:
            if backend is self.backend:
                return work(self)
            return self._at_table(work(self._replace(backend=backend, fallback=None)))

        return devices.predict_on(self.backend, self.fallback, on)

    def _at_table(self, result: np.ndarray) -> Array:
        return result if self.table.gpu is None else self.backend.upload(result)

    def chunks(self, n_outputs: int) -> Iterator[Array]:
        """The table in blocks on the back end, each with room for ``n_outputs`` floats a row."""
        columns = range(self.table.n_columns)
        categories = self.model.schema.categories
        pairs = self.table.chunks(self.backend, categories, columns, None, 8 * n_outputs)
        return (values for _, values in pairs)

    def _stored_chunks(self, n_outputs: int) -> Iterator[Any]:
        """As ``chunks``, but the CPU's predictor reads only what it needs, and where it lies."""
        table, model = self.table, self.model
        if self.backend.name != "cpu" or table.gpu is not None or model.mixes_missing:
            return self.chunks(n_outputs)
        read = table.block_reader(model.schema.categories)
        step = table.chunk_rows(self.backend, table.n_columns, 8 * n_outputs)
        return (read(slice(first, first + step)) for first in range(0, max(table.n_rows, 1), step))

    def _blocks(self, n_outputs: int, dense: Callable[[int], Iterator[Any]]) -> Iterator[Any]:
        """``dense(n_outputs)``, but a sparse table stays so if the predictor can read it."""
        model = self.model
        needs_dense = self.backend.name != "cpu" or model.schema.categories or model.mixes_missing
        tries_sparse = is_on(FastPath.SPARSE_WALK) and not needs_dense
        if not tries_sparse or (matrix := self.table.sparse_rows()) is None:
            return dense(n_outputs)
        n_rows = max(self.table.n_rows, 1)
        step = max(1, self.backend.chunk_bytes // (8 * n_outputs + 12 * matrix.nnz // n_rows + 8))
        return (matrix[first : first + step] for first in range(0, n_rows, step))

    def _join(self, parts: Iterable[Array]) -> Array:
        parts = list(map(self.backend.read, parts) if self.table.gpu is None else parts)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _transform(self, model: Model, sums: Iterable[Array], transform: OutputTransform) -> Array:
        """The result for the whole table, from the sums of each of its blocks."""

        def results() -> Iterator[Array]:
            first = 0
            for part in sums:
                if self.offset is not None:
                    part += self.backend.upload(self.offset[first : first + len(part)])
                first += len(part)
                yield transform(model, self.backend, part)

        return self._join(results())

    def _run(self, mode: PredictMode, n_outputs: int, transform: OutputTransform) -> Array:
        return self.run(lambda rows: rows._run_here(mode, n_outputs, transform))

    def _run_here(self, mode: PredictMode, n_outputs: int, transform: OutputTransform) -> Array:
        with interruptible(), self.backend.current():
            predictor = self.model.predictor(self.backend)
            blocks = self._blocks(n_outputs, self._stored_chunks)
            sums = (predictor(values, mode) for values in blocks)
            return self._transform(self.model, sums, transform)

    def predict(self, transform: OutputTransform) -> Array:
        model = self.model
        mode = model.predict_mode()
        result = self._run(mode, len(mode.initial), transform)
        if model.classes is not None or model.aggregation != Aggregation.MEAN:
            return result
        with self.backend.current():
            if bool(np.isfinite(result).all()):
                return result
            scale = 2.0 ** -len(model).bit_length()  # A sum overflowed, though no mean can.
            again = self._replace(model=model.scaled(scale))._run(mode, 1, transform)
            return np.where(np.isfinite(result), result, again / scale)

    def stored_leaves(self) -> Array:
        """The index of each row's leaf among the stored nodes of each tree: int32 [rows, trees]."""
        return self.from_leaves(lambda model, backend, leaves: leaves)

    def leaves(self) -> Array:
        """The index of each row's leaf in each tree's ``tree_``: int64 [rows, trees]."""
        return self.from_leaves(_as_shown)

    def from_leaves(self, transform: OutputTransform) -> Array:
        """What ``transform`` makes of ``stored_leaves``, which it is given a block at a time."""
        return self._run(PredictMode(FIND_LEAVES, EMPTY, EMPTY), len(self.model), transform)

    def staged(self, transform: OutputTransform) -> Iterator[Array]:
        """``predict`` after each round. The whole table stays on the back end meanwhile."""
        rows, stages = self, self._stages(transform)

        def stage(n_earlier: int, there: PredictInput) -> Array:
            nonlocal rows, stages
            if there.backend is not rows.backend:  # The CPU takes over, and must catch up.
                rows, stages = there, islice(there._stages(transform), n_earlier, None)
            return next(stages)

        for n_earlier in range(len(self.model) // self.model.trees_per_round):
            if rows is self:
                yield self.run(partial(stage, n_earlier))
            else:
                yield self._at_table(next(stages))

    def _stages(self, transform: OutputTransform) -> Iterator[Array]:
        model = self.model
        backend = self.backend
        step = model.trees_per_round
        with backend.current():
            chunks = list(self._blocks(0, self.chunks))
        sums: list[Array] = []
        for first in range(0, len(model), step):
            stage = model.take(first, first + step)
            mode = stage.predict_mode()
            if first:
                mode = mode._replace(initial=np.zeros_like(mode.initial))
            with interruptible(), backend.current():
                predictor = stage.predictor(backend)
                added = [predictor(values, mode) for values in chunks]
                if not sums:
                    sums = added
                elif model.aggregation == Aggregation.MEDIAN:
                    sums = [np.concatenate(pair, axis=1) for pair in zip(sums, added, strict=True)]
                else:
                    sums = [old + new for old, new in zip(sums, added, strict=True)]
                so_far = model.take(0, first + step)
                result = self._transform(so_far, (part.copy() for part in sums), transform)
            yield result


def _as_shown(model: Model, backend: Backend, leaves: Array) -> Array:
    if (shown := shown_indices(model)) is None:
        return leaves.astype(np.int64)
    return backend.upload(shown)[leaves + backend.upload(model.trees.starts[:-1, NODES_AT])]
