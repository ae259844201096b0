"""Workers that are real processes, and their deaths."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import clone

import gputree
from tests.data.scattered import awkward_table

distributed = pytest.importorskip("distributed")

FOREST = gputree.RandomForestClassifier(12, random_state=0)
BOOSTER = gputree.HistGradientBoostingClassifier(
    max_iter=4, max_depth=2, subsample=0.7, early_stopping=True, random_state=0
)
SHARDED = [
    BOOSTER,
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
    with patient, start_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def fit(cluster, partitioned):
    """Fit an estimator on the cluster, once it has both workers."""
    X, y, _, weights = awkward_table()
    cuts = [1100, 1100, 2950]
    with distributed.Client(cluster, set_as_default=False) as client:

        def fit(model, **options):
            client.wait_for_workers(2, timeout=120)
            # The second partition is empty, and the last alone holds a category and a class.
            return gputree.distributed.fit(
                model, partitioned(X, cuts), y, weights, client, **options
            )

        yield fit


def kill(cluster, address):
    """SIGKILL the cluster's own child process. Its nanny then starts another."""
    import psutil

    [nanny] = [nanny for nanny in cluster.workers.values() if nanny.worker_address == address]
    psutil.Process(nanny.pid).kill()


def test_processes_give_the_models_of_one_machine(fit, expected):
    assert {model: fit(clone(model)).fingerprint_ for model in expected} == expected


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
    assert fit(clone(FOREST)).fingerprint_ == expected[FOREST]
    assert killed[0] not in cluster.scheduler.workers


def test_boosting_outlives_a_killed_worker(cluster, fit, expected, caplog):
    def kill_once(round_number, scores):
        if round_number == 2:
            kill(cluster, min(cluster.scheduler.workers))

    assert fit(clone(BOOSTER), callbacks=[kill_once]).fingerprint_ == expected[BOOSTER]
    assert "Lost the worker" in caplog.text


def test_no_process_holds_the_labels_of_other_rows(cluster):
    """A row's labels take 34 bytes here. tests/distributed/test_labels.py has each kind."""
    import dask.array as da

    n_rows = 300_000  # on each worker; the client's sample of rows is then full

    def fit_on(client, addresses, n_rows):
        def make(seed):
            return np.random.default_rng(seed).random((n_rows, 1))

        seeds = enumerate(addresses)
        parts = [client.submit(make, i, workers=[at], pure=False) for i, at in seeds]
        X = da.concatenate([da.from_delayed(part, (n_rows, 1), float) for part in parts])
        x = X[:, 0]
        others = {"offset": x / 9, "groups": x // 0.01, "eval_set": [(X, x > 0.5, None, x / 9)]}
        model = clone(BOOSTER).set_params(max_iter=1)
        gputree.distributed.fit(model, X, x > 0.5, 1 + x, client, **others)

    def peaks(client, addresses):
        client.run(tracemalloc.start)
        tracemalloc.start()
        try:
            fit_on(client, addresses, n_rows)
            traced = client.run(tracemalloc.get_traced_memory).values()
            return tracemalloc.get_traced_memory()[1], max(peak for _, peak in traced)
        finally:
            tracemalloc.stop()
            client.run(tracemalloc.stop)

    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        addresses = sorted(client.nthreads())
        fit_on(client, addresses, 1000)  # This loads the kernels.
        growth = np.subtract(peaks(client, addresses), peaks(client, addresses[:1])) / n_rows
    # In bytes for each row of the second worker. Dask may have copied a column between the two.
    assert growth[0] < 4
    assert growth[1] < 16
