"""Workers that leave during a fit. They run in this process; test_processes.py kills real ones."""

import itertools
from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import gputree
from gputree import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from gputree.kernels.cpu.boosting.booster import CpuBooster
from tests.data.scattered import awkward_table
from tests.distributed.conftest import wait_until

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402
import dask.array as da  # noqa: E402

from gputree.distributed import _channel, _sharded, fit  # noqa: E402

SMALL = {"max_leaf_nodes": 4, "random_state": 0}


@pytest.fixture
def client(start_cluster):
    with (
        start_cluster(3, processes=False) as cluster,
        distributed.Client(cluster, set_as_default=False) as own,
    ):
        yield own


def remove_worker(client, place=0):
    """It leaves at once, and hands its data to no one."""
    address = sorted(client.nthreads())[place]
    [worker] = [worker for worker in client.cluster.workers.values() if worker.address == address]
    client.sync(worker.close, executor_wait=False)


@pytest.fixture
def deaths(client, monkeypatch):
    """Call it with a round. A worker leaves when the client has that round, and no later one."""

    def plan(round_number):
        is_due = True
        tell = _channel.Channel.tell

        def show(n_rounds, history):
            nonlocal is_due
            if is_due and n_rounds == round_number:
                is_due = False
                remove_worker(client)

        def tell_and_wait(channel, message):
            tell(channel, message)
            if is_due and getattr(message, "n_rounds", None) == round_number:
                wait_until(lambda: not channel._task.is_wanted())

        monkeypatch.setattr(_sharded, "progress_bar", lambda *_: nullcontext(show))
        monkeypatch.setattr(_channel.Channel, "tell", tell_and_wait)
        monkeypatch.setattr(_channel, "_COLLECT_SECONDS", 0.02)

    return plan


def test_boosting_goes_on_twice_and_stops_early_in_the_same_round(client, partitioned, monkeypatch):
    X, _, y, weights = awkward_table(900)
    X["code"] = [f"c{row * 7 % 40}" for row in range(900)]
    offset = np.sin(np.arange(900))
    model = HistGradientBoostingRegressor(
        learning_rate=0.9, subsample=0.7, early_stopping=True, n_iter_no_change=3, **SMALL
    )
    expected = clone(model).fit(X, y, weights, offset=offset)
    assert 6 < expected.n_iter_ < 100
    seen = []

    def remove_workers(round_number, scores):
        seen.append(round_number)
        if round_number in (2, expected.n_iter_ - 1):  # the second while the patience runs out
            remove_worker(client, 0 if round_number == 2 else 1)

    grown = []
    run = CpuBooster.run
    monkeypatch.setattr(
        CpuBooster, "run", lambda self, n, *limits: grown.append(n) or run(self, n, *limits)
    )
    fit(model, partitioned(X), y, weights, client, offset=offset, callbacks=[remove_workers])
    assert len(client.nthreads()) == 1
    assert model.fingerprint_ == expected.fingerprint_
    np.testing.assert_array_equal(model.validation_score_, expected.validation_score_)
    assert seen == list(range(1, expected.n_iter_ + 1))
    assert grown.count(0) == grown.count(1) == 3  # once on each of the first three workers


@pytest.mark.parametrize(
    "model",
    [
        gputree.AdaBoostClassifier(n_estimators=30),
        HistGradientBoostingClassifier(max_iter=10, max_time=600, **SMALL),
        HistGradientBoostingRegressor("quantile", quantile=0.3, max_iter=10, **SMALL),
    ],
    ids=["adaboost", "classes", "two quantiles"],
)
def test_a_dataset_is_sent_again(client, deaths, model, caplog):
    X, labels, numbers, weights = awkward_table(600)
    y = labels if is_classifier(model) else np.column_stack([numbers, X["smooth"]])
    data = gputree.Dataset(X, y, weights)
    deaths(2)
    assert fit(clone(model), data, client=client).fingerprint_ == model.fit(data).fingerprint_
    assert "Lost the worker" in caplog.text


def test_an_automatic_booster_replays_its_pilot_too(client, monkeypatch):
    monkeypatch.setattr("gputree.distributed._fit._AUTO_SHARDED_CELLS", 0)
    monkeypatch.setattr("gputree.estimators._boosting.auto_rules._PILOT_ROUNDS", 3)
    X, _, y, _ = awkward_table(600)
    X["code"] = [f"c{row * 7 % 40}" for row in range(600)]
    data = gputree.Dataset(X, y)
    model = gputree.AutoBoostingRegressor(max_iter=4, **SMALL)
    expected = clone(model).fit(data).fingerprint_
    callbacks = [lambda round_number, scores: round_number == 2 and remove_worker(client)]
    assert fit(model, data, client=client, callbacks=callbacks).fingerprint_ == expected
    assert len(client.nthreads()) == 2


def test_a_tree_starts_again(client, partitioned, monkeypatch):
    introduce = _sharded._introduce

    def introduce_after_a_death(*arguments):
        if len(client.nthreads()) == 3:
            remove_worker(client, 1)
        return introduce(*arguments)

    monkeypatch.setattr(_sharded, "_introduce", introduce_after_a_death)
    X, y, _, _ = awkward_table(600)
    model = gputree.DecisionTreeClassifier(max_depth=4)
    expected = clone(model).fit(X, y).fingerprint_
    assert fit(model, partitioned(X), y, client=client).fingerprint_ == expected


def test_scattered_rows_that_are_lost_are_an_error(client, deaths):
    blocks = np.random.default_rng(0).random((3, 100, 2))
    futures = [
        client.scatter(block, [at]) for block, at in zip(blocks, client.nthreads(), strict=True)
    ]
    X = da.concatenate([da.from_delayed(future, (100, 2), float) for future in futures])
    model = HistGradientBoostingRegressor(max_iter=30, **SMALL)
    deaths(1)
    with pytest.raises(RuntimeError, match="cannot compute again"):
        fit(model, X, blocks[..., 0].ravel(), client=client)
    assert not model._is_fitted


_SEEDS = itertools.count()


def unseeded_rows():
    return np.random.default_rng(next(_SEEDS)).random((100, 2))


def test_rows_that_come_out_differently_are_an_error(client, deaths):
    blocks = [dask.delayed(unseeded_rows)() for _ in range(6)]
    X = da.concatenate([da.from_delayed(block, (100, 2), float) for block in blocks])
    deaths(1)
    with pytest.raises(ValueError, match="came out differently"):
        fit(HistGradientBoostingRegressor(max_iter=30, **SMALL), X, np.arange(600), client=client)


def test_a_fit_that_kills_every_worker_is_given_up(client, partitioned, monkeypatch):
    introduce = _sharded._introduce
    monkeypatch.setattr(_sharded, "MAX_ATTEMPTS", 2)
    monkeypatch.setattr(
        _sharded, "_introduce", lambda *given: remove_worker(client) or introduce(*given)
    )
    X, y, _, _ = awkward_table(600)
    with pytest.raises(RuntimeError, match="lost 2 times with no round finished"):
        fit(gputree.AdaBoostClassifier(), partitioned(X), y, client=client)
