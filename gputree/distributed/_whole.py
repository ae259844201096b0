"""Training where a worker holds the whole binned table.

Every step is an ordinary Dask task, whose result depends only on the seed and the numbers of its
trees. So whatever a dead worker held is made again elsewhere, bit for bit.
"""

import copy
from itertools import chain, cycle
from threading import Lock
from typing import Any

from distributed import Client, Future

from gputree.data.dataset import Dataset
from gputree.distributed._cluster import results, settle, worker_backend, worker_threads, workers
from gputree.ensemble.bagging import grow_bagged
from gputree.ensemble.job import Job
from gputree.estimators.bagged import Bagged
from gputree.estimators.base import Estimator
from gputree.estimators.progress import progress
from gputree.kernels.layouts import Trees

# More shares even out unequal workers, and lose less to a death; each costs a pass over y.
_SHARES_EACH = 4
_preparing = Lock()


def fit_whole(client: Client, draft: Estimator, table: Future) -> Estimator:
    """Forests are shared out by trees. Any other model is one task, as is one with a clock."""
    shares = []
    if isinstance(draft, Bagged) and not draft.max_time:
        shares = _grow_shares(client, draft, table)
    [fitted] = results(client, [client.submit(_fit, draft, table, *shares, pure=False)])
    return fitted


def _grow_shares(client: Client, draft: Bagged, table: Future) -> list[Future]:
    n_grown = len(draft._model) if draft.warm_start and draft._is_fitted else 0
    trees, threads = range(n_grown, draft.n_estimators), workers(client)
    lanes = [
        address for i in range(max(threads.values())) for address in threads if i < threads[address]
    ]
    n_shares = min(len(trees), _SHARES_EACH * len(lanes))
    shares = [
        trees[i * len(trees) // n_shares : (i + 1) * len(trees) // n_shares]
        for i in range(n_shares)
    ]
    unfitted, n_threads = copy.copy(draft), max(1, len(lanes) // max(n_shares, 1))
    unfitted._forget()
    # Named workers, or Dask would rather keep the work beside the table than copy the table.
    loosely = {"allow_other_workers": True, "pure": False}
    futures = [
        client.submit(_grow, unfitted, table, share, n_threads, workers=[address], **loosely)
        for share, address in zip(shares, cycle(lanes))
    ]
    with progress(draft.verbose, len(trees)) as advance:
        for share, future in zip(shares, futures, strict=True):
            settle(client, [future])
            advance(len(share), None)
    return futures


def _grow(draft: Bagged, table: Dataset, trees: range, n_threads: int) -> list[Trees]:
    backend = worker_backend(draft.device, draft.n_jobs or min(n_threads, worker_threads()))
    data = table._binned
    with backend.current():
        with _preparing:  # or each of the worker's threads would make its own copy by rows
            data.bins(backend)
        job = Job(backend, data, draft._recipe(data), draft.random_state, lambda *_: None)
        return list(grow_bagged(job, draft._bag(data), trees))


def _fit(draft: Estimator, table: Dataset, *shares: list[Trees]) -> Estimator:
    """The ordinary fit, given any trees that are grown already."""
    draft = copy.copy(draft)
    draft.device, draft.verbose = worker_backend(draft.device, draft.n_jobs).name, 0
    draft.n_jobs = draft.n_jobs or worker_threads()
    if not shares:
        return draft.fit(table)
    extras: dict[str, Any] = {"grow": lambda *_: chain(*shares)}
    return draft._fit(table, None, None, **extras)
