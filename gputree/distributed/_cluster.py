"""Finding a cluster, waiting for it without hanging, and what a task knows of its worker."""

import copy
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, LocalCluster, Reschedule, Status, get_worker, wait

from gputree.ensemble.callbacks import Callback
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.numba.interrupts import raise_if_from_signal

POLL_SECONDS = 0.5
# A fetch that times out cancels a request that the client shares, and the next fetch may then fail.
_FETCH_SECONDS = 60
_FETCHED_AT_ONCE = 16  # results; each round trip costs milliseconds, and each result memory
MAX_ATTEMPTS = 4  # at one piece of work, as Dask allows a task by default
_PATIENCE_SECONDS = 60  # with no worker at all; enough for a nanny to restart one


class WorkerLostError(RuntimeError):
    """Training cannot go on without a worker that has gone."""


@contextmanager
def connected(client: Client | None) -> Iterator[Client]:
    """That client, or the current one, or one for a cluster that lasts as long as the context."""
    try:
        client = client or Client.current()
    except ValueError:
        client = None
    if client is not None:
        yield client
        return
    # The kernels release the GIL, so one worker in this process can use every core, and the
    # caller's script needs no guard against being imported again.
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=devices.thread_count(None),
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes
        memory_limit=0,
    )
    with cluster, Client(cluster, set_as_default=False, direct_to_workers=True) as client:
        yield client


def workers(client: Client) -> dict[str, int]:
    """The threads of each worker, once there is one."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    demand = None
    while not (threads := client.nthreads()):
        # An adaptive cluster starts a worker only when a task waits for one.
        demand = demand or client.submit(worker_threads, pure=False)
        if getattr(client.cluster, "requested", None):  # It may be in a long queue of jobs.
            deadline = time.monotonic() + _PATIENCE_SECONDS
        if time.monotonic() > deadline:
            raise WorkerLostError(
                f"The cluster has had no worker for {_PATIENCE_SECONDS} seconds. Start some, and "
                "fit again."
            )
        time.sleep(POLL_SECONDS)
    return dict(sorted(threads.items()))


def task_key(step: str) -> str:
    """A new key, which the dashboard shows as ``gputree_`` and the step."""
    return f"gputree_{step}-{uuid.uuid4().hex}"


@contextmanager
def released_on_error() -> Iterator[list[Future]]:
    """A list for futures whose tasks must end with the block, if it fails or is interrupted.

    The error's traceback would keep them, and a notebook keeps the traceback. ``Client.cancel`` is
    no help: it trips an assertion in the scheduler if a dependent task has no future.
    """
    futures: list[Future] = []
    try:
        yield futures
    except BaseException:
        for future in futures:
            future.release()
        raise


def wait_for(client: Client, futures: Sequence[Future]) -> None:
    """Wait for tasks, which Dask runs again if their worker dies. Raises the first error."""
    for future in futures:
        while future.status in ("pending", "lost"):
            try:
                with client.as_current():
                    wait(future, POLL_SECONDS)
            except TimeoutError as error:
                raise_if_from_signal(error)
                workers(client)
        if future.status != "finished":
            future.result()


def results(client: Client, futures: Sequence[Future]) -> Iterator[Any]:
    """Yield the results in order, fetching a few at a time."""
    for first in range(0, len(futures), _FETCHED_AT_ONCE):
        yield from _fetched(client, list(futures[first : first + _FETCHED_AT_ONCE]))


def _fetched(client: Client, futures: list[Future]) -> list[Any]:
    while True:
        wait_for(client, futures)
        try:
            return client.sync(client.gather, futures, callback_timeout=_FETCH_SECONDS)
        except TimeoutError as error:
            raise_if_from_signal(error)
            workers(client)


def worker_backend(device: str, n_jobs: int | None) -> Backend:
    """On a worker: its GPU if it has one, however small the fit; or else its threads."""
    return devices.for_training(device, n_jobs or worker_threads(), None, None)


def on_worker(estimator: Any, after_round: Callback) -> Any:
    """A copy of an estimator that trains with this worker's device and threads, and no bar."""
    estimator = copy.copy(estimator)
    estimator._loop_callbacks = (after_round,)
    estimator.device = worker_backend(estimator.device, estimator.n_jobs).name
    estimator.n_jobs = estimator.n_jobs or worker_threads()
    estimator.verbose = 0
    return estimator


def worker_threads() -> int:
    return get_worker().state.nthreads


class RunningTask:
    """The task that this thread is running. Dask cannot stop a thread, so a long task must ask."""

    def __init__(self) -> None:
        self.worker = get_worker()
        self._state = self.worker.state.tasks[self.worker.get_current_task()]

    def is_wanted(self) -> bool:
        """Not once its client has released it or has disconnected, or its worker is closing."""
        is_closed = self.worker.status in (Status.closing, Status.closed, Status.failed)
        return not is_closed and self._state.state != "cancelled"

    def check_wanted(self, *progress: object) -> None:
        """End an unwanted task, without an error. This can be a callback of a fit's loop."""
        if not self.is_wanted():
            raise Reschedule
