"""Training with the rows left on their workers.

The estimator's ordinary fit runs on the client, over a back end that passes each call on to the
workers and merges their answers. All that is merged is a sum of integers or a maximum, so the
model cannot depend on who holds which rows.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
from distributed import Client

from gputree.data.dataset import Binned, Dataset
from gputree.distributed import _selection
from gputree.distributed._binning import Pieces
from gputree.distributed._cluster import settle, workers
from gputree.distributed._crew import Crew, Held, Setting
from gputree.distributed._grove import SummedGrove
from gputree.distributed._spread import Layout, Spread
from gputree.estimators.base import Estimator
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array, Bins, Objective, Planting, Rules, Sampling, Trees


def fit_sharded(client: Client, draft: Estimator, pieces: Pieces, max_bins: int) -> Estimator:
    plan, (layout, shards) = pieces.plan, _share_out(client, pieces)
    crew = Crew(client, Setting(plan.blank, draft.device, draft.n_jobs), shards)
    del shards
    pieces.columns.clear()  # the actors have their own copies
    try:
        backend = cast(Backend, ShardedBackend(crew, layout))
        bins = plan.blank._replace(by_row=np.empty((layout.n_rows, 0), np.uint8))
        return draft.fit(_Table(_Rows(plan.schema, bins, backend, plan.y, plan.weights), max_bins))
    finally:
        crew.dismiss()


def _share_out(client: Client, pieces: Pieces) -> tuple[Layout, dict[str, list[Any]]]:
    """A piece stays where it was binned, unless that worker has its share of the rows already."""
    settle(client, pieces.columns)
    sizes, homes = np.diff(pieces.plan.starts), client.who_has(pieces.columns)
    filled, loads = np.flatnonzero(sizes), dict.fromkeys(workers(client), 0)
    fair, addresses = sizes.sum() / len(loads), {}
    for i in filled[np.argsort(-sizes[filled], kind="stable")]:
        near = [address for address in homes.get(pieces.columns[i].key, ()) if address in loads]
        roomy = [address for address in near if loads[address] + sizes[i] / 2 <= fair]
        addresses[i] = min(roomy or loads, key=loads.__getitem__)
        loads[addresses[i]] += sizes[i]
    used = [address for address, load in loads.items() if load]
    shards = {
        address: [pieces.columns[i] for i in filled if addresses[i] == address] for address in used
    }
    owners = np.array([used.index(addresses[i]) for i in filled])
    return Layout(np.cumsum([0, *sizes[filled]]), owners), shards


class _Rows(Binned):
    """The targets and the edges. The bins are on the workers."""

    def bins(self, backend: Backend) -> Bins:
        return self._original


class _Table(Dataset):
    def __init__(self, rows: _Rows, max_bins: int) -> None:
        self._binned, self.max_bins = rows, max_bins

    def _backend(self, device: str, n_jobs: int | None, size: int) -> Backend:
        return self._binned._home


def _invoke(backend: Backend, method: str, *arguments: Any) -> Any:
    return getattr(backend, method)(*arguments)


def _elementwise(backend: Backend, method: str, values: Array) -> Array:
    return getattr(backend, method)(values) if values.size else values


def _empty(backend: Backend, bins: Bins, others: tuple[int, ...], dtype: type) -> Array:
    return backend.empty((len(bins.by_row), *others), dtype)


class ShardedBackend:
    """The part of ``gputree.kernels.backend.Backend`` that training on bins uses."""

    speculation = 0.5  # as on the CPU: a round trip costs about what a histogram's bytes do

    def __init__(self, crew: Crew, layout: Layout) -> None:
        self._crew, self._layout = crew, layout
        self._runs = Held(crew, crew.deal(np.asarray, layout.runs()))
        self.name = max(crew.ask(getattr, crew.backend, "name"))

    def _ask(self, method: str, *arguments: Any) -> list[Any]:
        return self._crew.ask(_invoke, self._crew.backend, method, *arguments)

    def _later(self, no_rows: np.ndarray, function: Callable[..., Any], *arguments: Any) -> Spread:
        """What a function makes for each worker's rows, given its back end."""
        name = self._crew.defer(function, self._crew.backend, *arguments)
        return Spread(self._crew, no_rows, self._layout, name)

    def _rows(self, array: Spread | None, axis: int = 0) -> Spread | None:
        return None if array is None else array.spread(self._layout, axis)

    def _sent(self, objective: Objective) -> Objective:
        targets, weights = self._rows(objective.targets), self._rows(objective.weights)
        return objective._replace(targets=targets, weights=weights)

    def current(self) -> nullcontext[None]:
        return nullcontext()

    def upload(self, array: np.ndarray) -> Spread:
        return Spread(self._crew, array)

    def read(self, array: Spread) -> np.ndarray:
        return array.read()

    def empty(self, shape: tuple[int, ...], dtype: type) -> Spread:
        """An array with an element, or a row of them, for each row of the table."""
        no_rows: np.ndarray = np.empty((0, *shape[1:]), dtype)
        return self._later(no_rows, _empty, self._crew.bins, shape[1:], dtype)

    def batch_size(self, bins: Bins, rules: Rules, n_trees: int) -> int:
        return min(self._ask("batch_size", self._crew.bins, rules, n_trees))

    def each(self, work: Callable[..., Any], batches: Iterable[Any], bins: Bins) -> Iterator[Any]:
        return (work(self, batch) for batch in batches)

    def draw(self, sampling: Sampling, keys: np.ndarray) -> Spread:
        if sampling.replace or sampling.cumulative is not None:
            raise TypeError("Rows on different workers can be drawn only without replacement.")
        no_rows = np.empty((len(keys), 0), np.uint32)
        return self._later(no_rows, _selection.draw, sampling, keys, self._runs)

    def plant(self, planting: Planting) -> SummedGrove:
        self._rows(planting.statistics, axis=1)
        self._rows(planting.targets)
        return SummedGrove(self._crew, planting)

    def _map(self, method: str, values: Spread) -> Spread:
        if values.layout is None:
            return self.upload(getattr(devices.cpu(), method)(values.read()))
        name = self._crew.defer(_elementwise, self._crew.backend, method, values)
        return Spread(self._crew, np.empty((0, *values.shape[1:])), values.layout, name)

    def exp(self, values: Spread) -> Spread:
        return self._map("exp", values)

    def log(self, values: Spread) -> Spread:
        return self._map("log", values)

    def gradient_peaks(self, objective: Objective, scores: Spread) -> np.ndarray:
        return np.max(self._ask("gradient_peaks", self._sent(objective), scores), axis=0)

    def gradients(
        self, objective: Objective, scores: Spread, scales: np.ndarray, draws: Spread | None
    ) -> Spread:
        no_rows = np.empty((len(scales), 0, 2), np.int32)
        arguments = self._sent(objective), scores, scales, draws
        return self._later(no_rows, _invoke, "gradients", *arguments)

    def route(self, bins: Bins, tree: Trees) -> Spread:
        return self._later(np.empty(0, np.int32), _invoke, "route", self._crew.bins, tree)

    def add_scores(self, bins: Bins, trees: Trees, scores: Spread) -> None:
        self._crew.tell(_invoke, self._crew.backend, "add_scores", self._crew.bins, trees, scores)

    def leaf_quantiles(
        self, leaves: Spread, values: Spread, weights: Spread, ranks: np.ndarray
    ) -> np.ndarray:
        return _selection.leaf_quantiles(self._crew, leaves, values, weights, ranks)
