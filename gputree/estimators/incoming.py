"""A table that has come for prediction, and its way through a back end."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gputree.data.tables import Table
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import FIND_LEAVES, Array, Query
from gputree.model.checks import check_query
from gputree.model.model import Model

Conclusion = Callable[[Backend, Array], Array]  # from the trees' sums, [rows, outputs]


class Stage(NamedTuple):
    """Some trees, what to ask them, and what to conclude from the sums of all stages so far."""

    model: Model
    query: Query
    conclude: Conclusion


class Incoming(NamedTuple):
    """Results go where the table came from: to the host, or to its GPU."""

    model: Model
    table: Table
    backend: Backend

    def chunks(self, n_outputs: int) -> Iterator[Array]:
        table, categories = self.table, self.model.schema.categories
        pairs = table.chunks(self.backend, categories, range(table.n_columns), None, 8 * n_outputs)
        return (values for _, values in pairs)

    def _join(self, parts: Iterable[Array]) -> Array:
        parts = list(map(self.backend.read, parts) if self.table.gpu is None else parts)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def predict(self, query: Query, conclude: Conclusion) -> Array:
        backend = self.backend
        check_query(self.model, query)
        n_outputs = len(self.model) if query.mode == FIND_LEAVES else len(query.initial)
        with backend.current():
            predictor = self.model.predictor(backend)
            return self._join(
                conclude(backend, predictor(v, query)) for v in self.chunks(n_outputs)
            )

    def staged(self, stages: Iterable[Stage]) -> Iterator[Array]:
        """Predict after each stage. The whole table stays on the back end meanwhile."""
        backend, sums = self.backend, list[Array]()
        with backend.current():
            chunks = list(self.chunks(0))
        for model, query, conclude in stages:
            check_query(model, query)
            with backend.current():
                predictor = model.predictor(backend)
                added = [predictor(values, query) for values in chunks]
                sums = [a + b for a, b in zip(sums, added, strict=True)] if sums else added
                result = self._join(conclude(backend, part.copy()) for part in sums)
            yield result
