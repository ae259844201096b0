"""Training where a worker holds the whole binned table.

Every step is an ordinary Dask task, whose result depends only on the seed and the numbers of its
trees. So whatever a dead worker held is made again elsewhere, bit for bit.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from threading import Lock
from typing import Any

from distributed import Client, Future

from gputree.data.cautions import collecting_warnings, warn
from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.distributed._cluster import (
    RunningTask,
    on_worker,
    released_on_error,
    results,
    task_key,
    wait_for,
    worker_backend,
    worker_threads,
    workers,
)
from gputree.ensemble.bagging import grow_bagged
from gputree.ensemble.callbacks import progress_bar
from gputree.ensemble.context import FitContext
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.fit_data import binned_for
from gputree.estimators._ensembles.independent_trees import Bagged
from gputree.kernels.fit_path import FitPath, slowest
from gputree.kernels.layouts import Trees
from gputree.model.schema import Schema
from gputree.model.trees import on_host

# More shares even out unequal workers, and lose less to a death; each costs a pass over y.
_SHARES_EACH = 4
_preparing = Lock()
_Share = tuple[list[Trees], FitPath]
_Fitted = tuple[Estimator, list[Warning]]


def fit_whole(
    client: Client, working_copy: Estimator, table: Future, fit_params: dict[str, Any]
) -> Estimator:
    """Forests are shared out by trees. Any other model is one task, as is one with max_time."""
    with released_on_error() as tasks:
        if isinstance(working_copy, Bagged) and not working_copy.max_time:
            tasks += (shares := _start_shares(client, working_copy, table))
            tasks.append(client.submit(_join, working_copy, table, *shares, key=task_key("join")))
            with progress_bar(working_copy.verbose, working_copy.n_estimators) as show:
                for future, trees in shares.items():
                    wait_for(client, [future])
                    show(trees.stop, {})
        else:
            # Inside a ``partial``, Dask takes nothing among the user's arguments for a task.
            fit = partial(_fit, working_copy, fit_params)
            tasks.append(client.submit(fit, table, key=task_key("train")))
        [(fitted, warnings)] = results(client, tasks[-1:])
    for warning in warnings:
        warn(str(warning), type(warning))
    return fitted


def _start_shares(client: Client, working_copy: Bagged, table: Future) -> dict[Future, range]:
    """Each task, and the numbers of its trees."""
    earlier = working_copy._model if working_copy.warm_start and working_copy._is_fitted else None
    trees = range(0 if earlier is None else len(earlier), working_copy.n_estimators)
    threads = workers(client)
    thread_addresses = [
        address for i in range(max(threads.values())) for address in threads if i < threads[address]
    ]
    n_shares = min(len(trees), _SHARES_EACH * len(thread_addresses))
    shares = [
        trees[i * len(trees) // n_shares : (i + 1) * len(trees) // n_shares]
        for i in range(n_shares)
    ]
    schema = None if earlier is None else earlier.schema
    grow = partial(_grow, working_copy._unfitted_copy(), schema)
    n_threads = max(1, len(thread_addresses) // max(n_shares, 1))
    # Name the workers. Otherwise Dask keeps all the work on the worker that has the table.
    submit = partial(client.submit, grow, table, allow_other_workers=True)
    return {
        submit(share, n_threads, workers=[address], key=task_key("grow")): share
        for share, address in zip(shares, cycle(thread_addresses))
    }


def _grow(
    working_copy: Bagged, earlier: Schema | None, table: Dataset, trees: range, n_threads: int
) -> _Share:
    n_jobs = working_copy.n_jobs or min(n_threads, worker_threads())
    backend = worker_backend(working_copy.device, n_jobs)
    data = binned_for(earlier, table._binned)
    task = RunningTask()
    paths: set[FitPath] = set()
    batches = []
    with backend.current():
        with _preparing:  # or each of the worker's threads would make its own copy by rows
            data.bins(backend)
        params = working_copy._tree_params(data)
        context = FitContext(backend, data, params, working_copy.random_state, note_path=paths.add)
        for batch in map(on_host, grow_bagged(context, working_copy._bagging_params(data), trees)):
            task.check_wanted()
            batches.append(batch)
    return batches, slowest(paths)


def _join(working_copy: Bagged, table: Dataset, *shares: _Share) -> _Fitted:
    """The ordinary fit, given the trees that are grown already."""

    def grown(context: FitContext, *_: object) -> Iterator[Trees]:
        for batches, path in shares:
            context.note_path(path)
            yield from batches

    return _fit_here(working_copy, lambda own: own._fit(table, Labels(None), grow=grown))


def _fit(working_copy: Estimator, fit_params: dict[str, Any], table: Dataset) -> _Fitted:
    return _fit_here(working_copy, lambda own: own.fit(table, **fit_params))


def _fit_here(working_copy: Estimator, fit: Callable[[Any], Estimator]) -> _Fitted:
    with collecting_warnings() as warnings:
        fitted = fit(on_worker(working_copy, RunningTask().check_wanted))
    return working_copy._unfitted_copy()._take_over(fitted), warnings
