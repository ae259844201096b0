"""A fit is ordinary work to the scheduler, and its tasks end when it does."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import clone

import gputree
from tests.data.scattered import awkward_table
from tests.distributed.conftest import assert_tasks_end, wait_until

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402
import dask.array as da  # noqa: E402

from gputree.distributed import _cluster, fit  # noqa: E402

BOOSTER = gputree.HistGradientBoostingRegressor(max_iter=4, max_leaf_nodes=4, random_state=0)
FOREST = gputree.RandomForestRegressor(2, max_depth=4, random_state=0)
_MAY_READ = threading.Event()
EITHER = pytest.mark.parametrize("model", [BOOSTER, FOREST], ids=["rows apart", "whole trees"])


@pytest.fixture(scope="module")
def data():
    X, _, y, _ = awkward_table(600)
    return gputree.Dataset(X, y)


@pytest.fixture
def new_client(start_cluster):
    @contextmanager
    def new_client(n_workers, **options):
        with (
            start_cluster(n_workers, processes=False, **options) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client

    return new_client


def assert_fits(client, model, data, **options):
    fitted = fit(clone(model), data, client=client, **options)
    assert fitted.fingerprint_ == clone(model).fit(data).fingerprint_


def in_mid_fit(monkeypatch, action):
    """Every task that trains calls the action after its first round or batch of trees."""
    check_wanted = _cluster.RunningTask.check_wanted

    def act_and_check(task, n_rounds=1, history=None):
        if n_rounds and not vars(task).get("has_acted"):
            task.has_acted = True
            action(task)
        check_wanted(task)

    monkeypatch.setattr(_cluster.RunningTask, "check_wanted", act_and_check)


@EITHER
def test_a_fit_outlasts_the_idle_timeout(new_client, data, model, monkeypatch):
    with new_client(2) as client:
        scheduler = client.cluster.scheduler

        def outlast(task):
            scheduler.idle_timeout = 0.01
            for _ in range(4):
                time.sleep(0.02)
                scheduler.loop.add_callback(scheduler.check_idle)
            time.sleep(0.02)
            scheduler.idle_timeout = None

        in_mid_fit(monkeypatch, outlast)
        assert_fits(client, model, data)


@EITHER
def test_adaptive_scaling_closes_no_worker_that_trains(new_client, data, model, monkeypatch):
    with new_client(2) as client:
        cluster = client.cluster
        both_train = threading.Barrier(2, timeout=30)
        sizes = []

        def adapt(task):
            if sizes:  # This is the task that joins a forest.
                return
            if both_train.wait() == 0:
                adaptive = cluster.adapt(minimum=0, maximum=2, wait_count=1, interval="1h")
                for _ in range(3):
                    time.sleep(0.02)
                    client.sync(adaptive.adapt)
                sizes.append(len(cluster.scheduler.workers))
            both_train.wait()

        in_mid_fit(monkeypatch, adapt)
        assert_fits(client, model, data)
        assert sizes == [2]


def test_a_cluster_may_scale_from_zero_and_grow_in_mid_fit(new_client, data, caplog):
    with new_client(0) as client:
        adaptive = client.cluster.adapt(minimum=0, maximum=1, wait_count=999, interval="20ms")

        def grow(round_number, scores):
            adaptive.stop()
            client.cluster.scale(2)
            wait_until(lambda: len(client.nthreads()) == 2)

        assert_fits(client, BOOSTER, data, callbacks=[grow])
    assert "Lost the worker" not in caplog.text


def test_two_fits_train_at_once_on_workers_of_one_thread(client, data):
    both_train = threading.Barrier(2, timeout=30)
    names = set()

    def meet(round_number, scores):
        both_train.wait()
        names.update(task.prefix.name for task in list(client.cluster.scheduler.tasks.values()))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: assert_fits(client, BOOSTER, data, callbacks=[meet]), range(2)))
    assert "gputree_train" in names


@pytest.mark.parametrize(
    "options",
    [{"protocol": "inproc"}, {"protocol": "tls", "security": True}],
    ids=["inproc", "TLS"],
)
def test_the_tasks_use_the_protocol_of_their_workers(new_client, data, options, monkeypatch):
    from gputree.distributed import _links

    used = []
    connect = _links.connect
    monkeypatch.setattr(
        _links, "connect", lambda at, **given: used.append(at) or connect(at, **given)
    )
    with new_client(2, **options) as client:
        assert_fits(client, BOOSTER, data, callbacks=[lambda round_number, scores: False])
    assert [address.partition(":")[0] for address in used] == [options["protocol"]]


ENDLESS = {
    "rows apart": clone(BOOSTER).set_params(max_iter=10**6, early_stopping=False),
    "whole trees": gputree.RandomForestRegressor(10**6, max_depth=1),
    "one worker": gputree.RandomForestRegressor(10**6, max_depth=1, max_time=3600),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_the_tasks(client, data, name, monkeypatch):
    once = threading.Lock()
    in_mid_fit(monkeypatch, lambda _: once.acquire(False) and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as traceback_keeps_the_futures:
        fit(clone(ENDLESS[name]), data, client=client)
    assert_tasks_end(client.cluster)
    assert traceback_keeps_the_futures


def rows_after_ctrl_c(number):
    if not number:
        time.sleep(0.1)  # until the client waits
        signal.raise_signal(signal.SIGINT)
    _MAY_READ.wait(30)
    return np.zeros((5, 2))


@pytest.mark.parametrize("n_rows", [5, np.nan], ids=["known sizes", "unknown sizes"])
def test_ctrl_c_ends_the_reading_of_partitions(client, n_rows):
    earlier = set(client.cluster.scheduler.tasks)
    _MAY_READ.clear()
    blocks = [dask.delayed(rows_after_ctrl_c)(number) for number in range(3)]
    X = da.concatenate([da.from_delayed(block, (n_rows, 2), float) for block in blocks])
    try:
        with pytest.raises(KeyboardInterrupt) as traceback_keeps_the_futures:
            fit(clone(BOOSTER), X, np.arange(15), client=client)
        wait_until(lambda: set(client.cluster.scheduler.tasks) <= earlier)
        assert traceback_keeps_the_futures
    finally:
        _MAY_READ.set()
    assert_tasks_end(client.cluster)


def test_the_tasks_end_when_their_client_disconnects(client, data):
    leaving = distributed.Client(client.cluster, set_as_default=False)
    with pytest.raises(RuntimeError, match="client has closed"):
        fit(clone(BOOSTER), data, client=leaving, callbacks=[lambda *_: leaving.close()])
    assert_tasks_end(client.cluster)


def test_one_workers_error_is_the_callers_and_ends_the_others(client, data, monkeypatch):
    last = max(client.nthreads())

    def fail_on_one(task):
        if task.worker.address == last:
            raise ZeroDivisionError("only here")

    in_mid_fit(monkeypatch, fail_on_one)
    with pytest.raises(ZeroDivisionError, match="only here"):
        fit(clone(BOOSTER), data, client=client)
    assert_tasks_end(client.cluster)


def test_a_worker_may_be_retired_in_mid_fit(new_client, data, caplog):
    with new_client(2) as client:

        def retire(round_number, scores):
            if round_number == 2:
                client.retire_workers([max(client.nthreads())])

        assert_fits(client, BOOSTER, data, callbacks=[retire])
    assert "Lost the worker" in caplog.text
