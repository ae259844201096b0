"""Workers that are real processes, and their deaths."""

import time
from contextlib import contextmanager

import pytest
from sklearn.base import clone

import gputree
from tests.data.scattered import awkward_table

distributed = pytest.importorskip("distributed")

FOREST = gputree.RandomForestClassifier(12, random_state=0)
SHARDED = [
    gputree.HistGradientBoostingClassifier(max_iter=2, max_depth=2, subsample=0.7, random_state=0),
    gputree.AdaBoostClassifier(n_estimators=4),
    gputree.DecisionTreeClassifier(max_depth=5),
]


@pytest.fixture(scope="module")
def expected():
    """Also compiles the kernels, once, before the workers need them."""
    X, y, _, weights = awkward_table()
    return {model: clone(model).fit(X, y, weights).fingerprint_ for model in [FOREST, *SHARDED]}


@pytest.fixture(scope="module")
def cluster(start_cluster, expected):
    import dask

    # Otherwise the cluster may discard the nanny of a killed worker, and never replace it.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, start_cluster(1) as cluster:
        yield cluster


@pytest.fixture
def fit(cluster, partitioned):
    """Fit an estimator on the cluster, once it has so many workers."""
    X, y, _, weights = awkward_table()
    cuts = [1100, 1100, 2950]
    with distributed.Client(cluster, set_as_default=False) as client:

        def fit(model, n_workers):
            cluster.scale(n_workers)
            client.wait_for_workers(n_workers, timeout=120)
            assert len(client.nthreads()) == n_workers
            # The second partition is empty, and the last alone holds a category and a class.
            return gputree.distributed.fit(model, partitioned(X, cuts), y, weights, client)

        yield fit


def kill(cluster, address):
    """SIGKILL the cluster's own child process. Its nanny then starts another."""
    import psutil

    [nanny] = [nanny for nanny in cluster.workers.values() if nanny.worker_address == address]
    psutil.Process(nanny.pid).kill()


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_gives_the_same_models(fit, expected, n_workers):
    assert {model: fit(clone(model), n_workers).fingerprint_ for model in expected} == expected


def test_a_forest_outlives_a_worker_that_has_grown_trees(cluster, fit, expected, monkeypatch):
    killed = []

    def advance(*_):
        if not killed:
            tasks = list(cluster.scheduler.tasks.values())
            grown = next(task for task in tasks if "grow" in task.prefix.name and task.who_has)
            killed.append(next(iter(grown.who_has)).address)
            kill(cluster, killed[0])

    @contextmanager
    def progress(*_):
        yield advance

    monkeypatch.setattr("gputree.distributed._whole.progress_bar", progress)
    assert fit(clone(FOREST), 3).fingerprint_ == expected[FOREST]
    assert killed[0] not in cluster.scheduler.workers


@pytest.mark.parametrize("model", SHARDED, ids=["boosting", "adaboost", "tree"])
def test_sharded_training_stops_when_a_worker_dies(cluster, fit, monkeypatch, model):
    from gputree.distributed import _sharded

    check_alive = _sharded._check_alive
    killed = {}

    def kill_once(futures, actors, *arguments):
        """The workers have been told to start by the time of the first check."""
        if not killed:
            killed[actors[1]._address] = time.monotonic()
            kill(cluster, actors[1]._address)
        check_alive(futures, actors, *arguments)

    monkeypatch.setattr(_sharded, "_check_alive", kill_once)
    model = clone(model)
    with pytest.raises(RuntimeError, match="was lost, with its share of the rows") as failure:
        fit(model, 3)
    [(address, moment)] = killed.items()
    assert address in str(failure.value)
    assert time.monotonic() - moment < 25  # Dask would try to connect for 30 seconds
    assert not model._is_fitted
