import pytest

pytest.importorskip("distributed")
from bench import cluster
from bench.contestants import Model
from tests.distributed.conftest import start_cluster  # noqa: F401


def test_a_large_all_reduce_takes_more_exchanges_and_fewer_bytes():
    assert cluster.exchanges(8, 3) == [8, 8, 8]
    assert cluster.exchanges(8e6, 3) == [4e6, 2e6, 2e6, 2e6, 4e6]


def test_the_estimate_adds_latency_and_transfer_to_the_work():
    traffic = cluster.Traffic([100_000] * 20, 0.1, exchange_seconds=4e-4, seconds_per_byte=2e-10)
    grid = cluster.estimate(traffic, n_rounds=2, rows_each=1000)
    assert "not a measurement" in grid.title
    # 60 exchanges of 0.5 ms, and 6 MB at 1 ms each.
    assert grid.rows[-1] == ["64", "64,000", "60", "6.0", "50.0", "30.0", "6.0", "86.0", "58%"]


def test_every_contestant_fits_and_the_traffic_is_counted(start_cluster):  # noqa: F811
    pytest.importorskip("xgboost")
    from distributed import Client

    with start_cluster(2, processes=False) as workers, Client(workers) as client:
        (times, estimate), _ = cluster.measure(client, Model(cluster.BOOSTING, 2, leaves=4), 800, 1)
    names = [cluster.IN_MEMORY, cluster.TWO_THREADS, cluster.ON_DASK, cluster.PEER]
    assert [row[0] for row in times.rows] == names
    assert times.rows[0][2] == times.rows[1][2] == times.rows[2][2]
    assert times.notes == ["gputree's two models are the same."]
    assert int(estimate.rows[0][2]) >= 2  # The root and its children need an exchange each.
