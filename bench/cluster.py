"""Fits on two Dask workers of one thread, for `python -m bench.scale`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.metrics import log_loss

import gputree
from bench.contestants import Model
from bench.output import Grid
from bench.tables import TEST_ROWS, generate
from bench.timer import timed
from gputree.comparison.contestants import BOOSTING, OURS, XGBOOST, Task
from gputree.distributed import _trainer
from gputree.distributed._communicator import DaskCommunicator, halves
from gputree.distributed._links import Links

ROWS = 2_000_000
BOOSTER = Model(BOOSTING, 60, leaves=31)
FOREST = Model("RandomForest", 32, depth=16)
IN_MEMORY = "gputree in memory, one thread"
TWO_THREADS = "gputree in memory, two threads"  # the most that these cores allow two workers
ON_DASK = "gputree on two workers"
PEER = "xgboost.dask on two workers"
LEAST_SPEED_UPS = {IN_MEMORY: 1.6, PEER: 1.5}
# The network that the estimate assumes.
LATENCY_SECONDS = 100e-6
BYTES_PER_SECOND = 10e9 / 8
_ESTIMATED_STEPS = (1, 3, 6)  # for 2, 8 and 64 workers
_PARTITIONS = 8
_PROBE_BYTES = 1 << 20


class Traffic(NamedTuple):
    """What one worker measured in one fit."""

    sizes: list[int]  # the bytes of each all-reduce, before any narrowing
    own_seconds: float  # between its all-reduces
    exchange_seconds: float  # of one number, with a worker on this machine
    seconds_per_byte: float  # beyond that


@contextmanager
def two_workers() -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
    )
    with cluster, Client(cluster) as client:
        yield client


def measure(client: Client, model: Model, n_rows: int, repeats: int) -> tuple[list[Grid], bool]:
    """The tables of results, and whether the targets are met. Binning counts for everybody."""
    X, y, X_test, y_test = generate("events-36", n_rows, min(n_rows, TEST_ROWS))
    partitions = _scattered(client, X), _scattered(client, y)
    task = Task(X, classes=2, device="cpu", threads=1)
    ours = model.of(OURS).make(task)
    fits: dict[str, Callable[[], Any]] = {
        IN_MEMORY: lambda: clone(ours).fit(X, y),
        TWO_THREADS: lambda: clone(ours).set_params(n_jobs=2).fit(X, y),
        ON_DASK: lambda: gputree.distributed.fit(clone(ours), *partitions, client=client),
    }
    if model.family == BOOSTING:
        fits[PEER] = partial(_fit_xgboost, model.of(XGBOOST).make(task).get_params(), *partitions)
    fitted = {name: fit() for name, fit in fits.items()}  # This also loads each library's code.
    turns = [{name: timed(fit).median for name, fit in fits.items()} for _ in range(repeats)]
    seconds = {name: median(turn[name] for turn in turns) for name in fits}
    speed_ups = {name: seconds[name] / seconds[ON_DASK] for name in fits}
    rows = [
        [
            name,
            f"{seconds[name]:.2f}",
            f"{log_loss(y_test, fitted[name].predict_proba(X_test)):.4f}",
            "" if name == ON_DASK else f"{speed_ups[name]:.2f}x",
            f"{LEAST_SPEED_UPS[name]}x" if name in LEAST_SPEED_UPS else "",
        ]
        for name in fits
    ]
    is_same = fitted[IN_MEMORY].fingerprint_ == fitted[ON_DASK].fingerprint_
    note = "gputree's two models are the same." if is_same else "GPUTREE'S TWO MODELS DIFFER."
    header = ["Fit", "Seconds", "Test log loss", "Two workers' speed-up", "Target"]
    grids = [Grid(f"{model}, {n_rows:,} x {X.shape[1]}", header, rows, [note])]
    if model.family == BOOSTING:
        grids.append(estimate(_traffic(client, fits[ON_DASK]), model.trees, n_rows // 2))
    is_fast = all(speed_ups[name] >= LEAST_SPEED_UPS.get(name, 0) for name in fits)
    return grids, is_same and is_fast


def _scattered(client: Client, array: np.ndarray) -> da.Array:
    """Equal partitions in the workers' memory. Those of X and y lie together."""
    addresses = sorted(client.nthreads())
    partitions = []
    for i, block in enumerate(np.array_split(array, _PARTITIONS)):
        future = client.scatter(block, [addresses[i % len(addresses)]], hash=False)
        partitions.append(da.from_delayed(future, block.shape, block.dtype))
    return da.concatenate(partitions).persist()


def _fit_xgboost(parameters: dict[str, Any], X: da.Array, y: da.Array) -> Any:
    """Returns a model that predicts in memory."""
    from xgboost import XGBClassifier
    from xgboost.dask import DaskXGBClassifier

    trained = DaskXGBClassifier(**parameters).fit(X, y)
    local = XGBClassifier()
    local.load_model(trained.get_booster().save_raw())
    return local


class _MeasuredCommunicator(DaskCommunicator):
    """It first times two sizes of all-reduce, with both workers ready, and then notes the fit's."""

    latest: "dict[int, _MeasuredCommunicator]" = {}  # noqa: RUF012

    def __init__(self, links: Links, addresses: Sequence[str]) -> None:
        super().__init__(links, addresses)
        all_reduce = super()._all_reduce
        calls = [
            partial(all_reduce, np.full(n, 1 << 40), np.maximum) for n in (1, _PROBE_BYTES // 8)
        ]
        small, large = np.median([[timed(call).median for call in calls] for _ in range(200)], 0)
        self.traffic = Traffic([], 0.0, small, (large - small) / _PROBE_BYTES)
        self._resumed = time.perf_counter()
        self.latest[self.rank] = self

    def _all_reduce(self, array: np.ndarray, combine: np.ufunc) -> np.ndarray:
        own_seconds = self.traffic.own_seconds + time.perf_counter() - self._resumed
        self.traffic = self.traffic._replace(own_seconds=own_seconds)
        self.traffic.sizes.append(array.nbytes)
        result = super()._all_reduce(array, combine)
        self._resumed = time.perf_counter()
        return result


def _traffic(client: Client, fit: Callable[[], Any]) -> Traffic:
    """That of the busier worker, in a fit that is not timed."""
    client.run(_use, _MeasuredCommunicator)
    fit()
    found = client.run(_use, DaskCommunicator).values()
    return max((each for some in found for each in some), key=lambda each: each.own_seconds)


def _use(communicator: type[DaskCommunicator]) -> list[Traffic]:
    """On a worker: use that class from now on, and return what has been measured."""
    vars(_trainer)["DaskCommunicator"] = communicator
    return [each.traffic for each in _MeasuredCommunicator.latest.values()]


def exchanges(size: float, n_steps: int) -> list[float]:
    """The bytes that a worker sends in each exchange of an all-reduce among 2^n_steps workers."""
    if not n_steps:
        return []
    if halves(size, n_steps - 1):
        return [size / 2, *exchanges(size / 2, n_steps - 1), size / 2]
    return [size, *exchanges(size, n_steps - 1)]


def estimate(traffic: Traffic, n_rounds: int, rows_each: int) -> Grid:
    """A round on more workers, each with the rows and the all-reduces of the measured one."""
    own = traffic.own_seconds / n_rounds
    rows = []
    for n_steps in _ESTIMATED_STEPS:
        sent = [part for size in traffic.sizes for part in exchanges(size, n_steps)]
        n_exchanges, n_bytes = len(sent) / n_rounds, sum(sent) / n_rounds
        latency = n_exchanges * (traffic.exchange_seconds + LATENCY_SECONDS)
        transfer = n_bytes * (traffic.seconds_per_byte + 1 / BYTES_PER_SECOND)
        total = own + latency + transfer
        counts = f"{1 << n_steps}", f"{rows_each << n_steps:,}", f"{n_exchanges:.0f}"
        times = (f"{1e3 * seconds:.1f}" for seconds in (own, latency, transfer, total))
        rows.append([*counts, f"{n_bytes / 1e6:.1f}", *times, f"{own / total:.0%}"])
    header = ["Workers", "Rows", "Exchanges", "MB sent", "Work, ms", "Latency, ms", "Transfer, ms"]
    notes = [
        f"Measured on two workers, for each round: {len(traffic.sizes) / n_rounds:.1f} all-reduces "
        f"of {sum(traffic.sizes) / n_rounds / 1e6:.2f} MB in all, and {1e3 * own:.1f} ms of other "
        f"work. An exchange took {1e6 * traffic.exchange_seconds:.0f} microseconds, and "
        f"{1e9 * traffic.seconds_per_byte:.2f} ms more for each MB.",
        f"Assumed: a network that adds {1e6 * LATENCY_SECONDS:.0f} microseconds to an exchange and "
        f"carries {8e-9 * BYTES_PER_SECOND:.0f} Gbit/s, and workers of equal speed.",
    ]
    title = "One worker's round in a larger cluster: a calculation, not a measurement"
    return Grid(title, [*header, "Round, ms", "Work's share"], rows, notes)
