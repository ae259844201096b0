"""The host's work on a large data frame before the first round, and the bytes that it uploads.

No card is needed. The CUDA figures come from the real launch code, over the tests' emulator with
everything that a card would do itself left out. Copies to pinned memory are still made.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa

import gputree
from bench.timer import Clock, timed
from gputree.data.binning.binner import bin_table
from gputree.data.binning.categories import learn_schema
from gputree.data.tables.kinds import open_table
from gputree.kernels import devices
from gputree.kernels.cpu.binning import chunks
from tests import emulator
from tests.emulator import array, module

KINDS = "pandas", "pandas text", "polars", "arrow", "int8 array"
_CATEGORIES = 2, 5, 12, 30, 50, 100, 200, 1000  # in each categorical column
_MAX_BINS = 255


class HostWork(NamedTuple):
    seconds: float  # of CPU time, on one thread
    parallel_share: float  # of those seconds, the share that several threads would divide


class Uploads(NamedTuple):
    """In bytes."""

    own: int  # what the table takes in its own library
    fit: int  # to bin it
    prediction: int


def make_frame(n_rows: int, kind: str = "pandas") -> Any:
    """19 float32 columns, one of int64 and 8 categorical ones, as one of ``KINDS``."""
    random = np.random.default_rng(0)
    if kind == "int8 array":
        return random.integers(-128, 128, (n_rows, 28), np.int8)
    columns: dict[str, Any] = {
        f"x{j}": random.standard_normal(n_rows, np.float32) for j in range(19)
    }
    columns["count"] = random.integers(1_000_000, size=n_rows)
    for j, n in enumerate(_CATEGORIES):
        codes = random.integers(n, size=n_rows, dtype=np.int16)
        columns[f"c{j}"] = pd.Categorical.from_codes(codes, [f"value {i}" for i in range(n)])
    frame = pd.DataFrame(columns)
    if kind == "pandas text":
        return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "string"))
    if kind == "polars":
        return import_module("polars").from_pandas(frame)
    return {"pandas": lambda: frame, "arrow": lambda: pa.table(frame)}[kind]()


def host_work(X: Any, device: str = "cuda", repeats: int = 3) -> HostWork:
    """What a fit on ``"cuda"`` or ``"cpu"`` spends to open, count and bin ``X``: the least."""
    clock = Clock(time.thread_time)  # The other threads' work is not on it.
    with _idle_card() if device == "cuda" else ExitStack():
        whole = timed(lambda: _prepare(X, device, 1), repeats, clock=clock).least
        run, skipped = chunks.parallel_run, clock.skipping(chunks.parallel_run)
        with mock.patch.object(
            chunks, "parallel_run", lambda n, *a, **k: (skipped if n > 1 else run)(n, *a, **k)
        ):
            serial = timed(lambda: _prepare(X, device, 2), repeats, clock=clock).least
    return HostWork(whole, 1 - serial / whole)


def uploads(X: Any) -> Uploads:
    few = X[:1000]
    model = gputree.DecisionTreeRegressor(max_depth=2, device="cpu")
    model.fit(few, np.arange(len(few))).set_params(device="cuda")
    with _idle_card() as card:
        _prepare(X, "cuda", 1)
        in_fit = card.bytes_uploaded
        model.apply(X)
        return Uploads(_own_bytes(X), in_fit, card.bytes_uploaded - in_fit)


def _prepare(X: Any, device: str, n_threads: int) -> None:
    """The steps that ``fit`` takes with ``X``, without those for ``y`` and the weights."""
    table = open_table(X, n_jobs=n_threads)
    backend = devices.cuda(0) if device == "cuda" else devices.cpu(n_threads)
    schema = learn_schema(table, slice(None), "from_dtype", _MAX_BINS)
    bin_table(backend, table, schema, None, _MAX_BINS, n_threads)


def _own_bytes(X: Any) -> int:
    if isinstance(X, pd.DataFrame):
        return int(X.memory_usage(index=False, deep=True).sum())
    return int(X.nbytes if hasattr(X, "nbytes") else X.estimated_size())


@contextmanager
def _idle_card() -> Iterator[Any]:
    """An emulated card that runs no kernel, and whose memory is never written."""
    pinned = np.ones(16 << 20, np.uint8)

    def send(target: Any, host: np.ndarray, stream: Any) -> None:
        card.bytes_uploaded += host.nbytes

    def pin(host: np.ndarray) -> Any:
        """CuPy copies an array to pinned memory before it sends it."""
        source = host.ravel("K").view(np.uint8)
        for start in range(0, len(source), len(pinned)):
            piece = source[start : start + len(pinned)]
            pinned[: len(piece)] = piece
        return emulator.DeviceArray(host.shape, host.dtype)

    def nothing(*arguments: Any, **options: Any) -> None:
        """The card would do this without the host."""

    with (
        emulator.emulated_gpu(memory=6 << 30, checks=False) as card,
        mock.patch.object(module.RawKernel, "__call__", nothing),
        mock.patch.multiple(emulator.DeviceArray, set=send, __setitem__=nothing),
        mock.patch.object(array, "_copy_in", pin),
    ):
        yield card
