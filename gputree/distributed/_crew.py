"""An actor on each worker that holds some of the rows, and the client's line to them all.

The client names every value that the workers hold. A step that gives it nothing back waits in a
queue, so that a whole level of a tree, or a whole update of the scores, is one call to each actor.
"""

import copy
import io
import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from distributed import Client, Future

from gputree.data.binning import with_columns
from gputree.data.dataset import on_backend
from gputree.distributed._cluster import (
    POLL_SECONDS,
    WorkerLostError,
    results,
    worker_backend,
)
from gputree.kernels.layouts import Bins

_BACKEND, _BINS = range(2)


class Held:
    """A value of which each worker has its own, for as long as this object lives."""

    def __init__(self, crew: "Crew", name: int | None) -> None:
        self.crew, self.name = crew, name

    def reference(self) -> Any:
        """What stands for it in a step: its name, or an array for the worker to upload."""
        return self.name

    def __del__(self) -> None:
        if self.name is not None:
            self.crew.forget(self.name)


class _Packer(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        return value.reference() if isinstance(value, Held) else None


def _packed(step: Callable[[], Any]) -> bytes:
    _Packer(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(step)
    return buffer.getvalue()


class _Unpacker(pickle.Unpickler):
    held: dict[int, Any]

    def persistent_load(self, reference: Any) -> Any:
        if isinstance(reference, int):
            return self.held[reference]
        return self.held[_BACKEND].upload(reference)


class _Orders:
    """Steps, each with the name for its result. A name with no step is to be forgotten."""

    def __init__(self, steps: list[tuple[int | None, bytes | None]]) -> None:
        self.steps = steps


class Shard:
    """The actor."""

    def __init__(self, setting: "Setting", *columns: np.ndarray) -> None:
        backend = worker_backend(setting.device, setting.n_jobs)
        bins = with_columns(setting.blank, np.concatenate(columns, axis=1))
        self._held: dict[int, Any] = {_BACKEND: backend, _BINS: on_backend(backend, bins)}

    def run(self, orders: _Orders) -> bytes:
        """Take the steps in order, and return the result of the last."""
        with self._held[_BACKEND].current():
            for name, step in orders.steps:
                if step is None:
                    del self._held[name]  # type: ignore[arg-type]
                    continue
                unpacker = _Unpacker(io.BytesIO(step))
                unpacker.held = self._held
                result = unpacker.load()()
                if name is not None:
                    self._held[name] = result
        return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)


class Setting:
    """What every actor starts from."""

    def __init__(self, blank: Bins, device: str, n_jobs: int | None) -> None:
        self.blank, self.device, self.n_jobs = blank, device, n_jobs


class Crew:
    def __init__(self, client: Client, setting: Setting, shards: dict[str, list[Future]]) -> None:
        """``shards`` has the binned pieces that each worker is to hold."""
        loosely = {"allow_other_workers": True, "pure": False}
        self._futures = [
            client.submit(Shard, setting, *pieces, actor=True, workers=[address], **loosely)
            for address, pieces in shards.items()
        ]
        with client.as_current():  # An actor's handle talks through the client that is current.
            self._actors = [copy.copy(actor) for actor in results(client, self._futures)]
        self._queue: list[tuple[int | None, Sequence[bytes | None]]] = []
        self._names = count(_BINS + 1)
        self.backend, self.bins = Held(self, _BACKEND), Held(self, _BINS)

    def __len__(self) -> int:
        return len(self._futures)

    def dismiss(self) -> None:
        for future in self._futures:
            future.release()

    def defer(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> int:
        """Queue one call for all workers, and return the name of its result."""
        name, step = next(self._names), _packed(partial(function, *arguments, **options))
        self._queue.append((name, [step] * len(self)))
        return name

    def tell(self, function: Callable[..., Any], *arguments: Any) -> None:
        """As ``defer``, for a call with no result."""
        self._queue.append((None, [_packed(partial(function, *arguments))] * len(self)))

    def deal(self, function: Callable[..., Any], values: Iterable[Any], *arguments: Any) -> int:
        """As ``defer``, with a last argument of its own for each worker."""
        name = next(self._names)
        steps = [_packed(partial(function, *arguments, value)) for value in values]
        self._queue.append((name, steps))
        return name

    def forget(self, name: int) -> None:
        self._queue.append((name, [None] * len(self)))

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Send the queue with one more call, and return every worker's answer to that."""
        last = _packed(partial(function, *arguments))
        queue, self._queue = self._queue, []
        self._check_alive()
        replies = [
            actor.run(_Orders([*((name, steps[i]) for name, steps in queue), (None, last)]))
            for i, actor in enumerate(self._actors)
        ]
        return [pickle.loads(self._wait(i, reply)) for i, reply in enumerate(replies)]

    def _wait(self, worker: int, reply: Any) -> bytes:
        """A call to a dead actor may never be answered, so the scheduler's word is heeded too."""
        while True:
            answered = reply.done()
            try:
                return reply.result(None if answered else POLL_SECONDS)
            except TimeoutError:
                if answered:
                    raise
                self._check_alive()
            except OSError as error:
                raise self._lost(worker) from error

    def _check_alive(self) -> None:
        for worker, future in enumerate(self._futures):
            if future.status != "finished":
                raise self._lost(worker)

    def _lost(self, worker: int) -> WorkerLostError:
        return WorkerLostError(
            f"The worker at {self._actors[worker]._address} was lost, with its share of the rows. "
            "Training has stopped, and the estimator is unchanged. Fit again: any number of "
            "workers gives the same model."
        )
