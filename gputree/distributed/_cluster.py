"""Finding a cluster, and waiting for it without hanging."""

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from distributed import Client, Future, LocalCluster, get_worker, wait

from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.numba.interrupts import raise_if_from_signal

POLL_SECONDS = 0.5
# A fetch that times out cancels a request that the client shares, and the next fetch may then fail.
_FETCH_SECONDS = 60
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
    while not (threads := client.nthreads()):
        if time.monotonic() > deadline:
            raise WorkerLostError(
                f"The cluster has had no worker for {_PATIENCE_SECONDS} seconds. Start some, and "
                "fit again."
            )
        time.sleep(POLL_SECONDS)
    return dict(sorted(threads.items()))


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
    """Yield the results in order, fetching one at a time."""
    for future in futures:
        while True:
            wait_for(client, [future])
            try:
                yield future.result(_FETCH_SECONDS)
                break
            except TimeoutError as error:
                raise_if_from_signal(error)
                if future.status == "error":
                    raise
                workers(client)


def worker_backend(device: str, n_jobs: int | None) -> Backend:
    """On a worker: its GPU if it has one, however small the fit; or else its threads."""
    return devices.for_training(device, n_jobs or worker_threads(), None, None)


def on_worker(estimator: Any) -> Any:
    """A copy of an estimator that trains with this worker's device and threads, and no bar."""
    estimator = copy.copy(estimator)
    estimator.device = worker_backend(estimator.device, estimator.n_jobs).name
    estimator.n_jobs = estimator.n_jobs or worker_threads()
    estimator.verbose = 0
    return estimator


def worker_threads() -> int:
    return get_worker().state.nthreads
