import time

import numpy as np
import pytest


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It did not happen within 30 seconds.")


def assert_tasks_end(cluster):
    """Of workers in this process. A task that is cancelled stays active until its thread ends."""
    wait_until(lambda: not any(worker.active_keys for worker in cluster.workers.values()))


@pytest.fixture(scope="session")
def start_cluster():
    """One-thread workers on loopback. They are processes, unless ``processes=False``."""
    distributed = pytest.importorskip("distributed")

    def start(n_workers, processes=True, protocol="tcp", scheduler=None, **options):
        return distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=processes,
            protocol=protocol,
            host=None if protocol == "inproc" else "127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", **(scheduler or {})},
            memory_limit=0,
            **options,
        )

    return start


@pytest.fixture(scope="module")
def client(start_cluster):
    """Three workers in this process, which have nothing to import or load."""
    from distributed import Client

    with start_cluster(3, processes=False) as cluster, Client(cluster, set_as_default=False) as own:
        yield own


@pytest.fixture(scope="session")
def partitioned():
    """A frame or an array as a Dask collection whose partitions are uneven, and some empty."""
    dask = pytest.importorskip("dask")
    import dask.array as da
    import dask.dataframe as dd

    def partitioned(table, cuts=(150, 310, 480, 2950)):
        bounds = [0, *(cut for cut in cuts if cut < len(table)), len(table)]
        if isinstance(table, np.ndarray):
            return da.from_array(table, chunks=(tuple(np.diff(bounds)), *table.shape[1:]))
        parts = [dask.delayed(table[rows]) for rows in map(slice, bounds, bounds[1:])]
        return dd.from_delayed(parts, meta=table[:0])

    return partitioned
