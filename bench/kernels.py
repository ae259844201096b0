"""Time single kernels: `pytest bench/kernels.py -s`.

Each is caught at its first call in a real fit or prediction, and repeated with those arguments.
The host takes every step of these fits, because a back end's own loops make no call to catch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pytest
from rich.console import Console

import gputree
from bench.output import Grid
from bench.tables import events
from gputree.kernels import devices
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.builder import CudaTreeBuilder

COUNT = {"cpu": 500_000, "cuda": 11_000_000}
DEPTH = 6

BOOSTER = partial(
    gputree.HistGradientBoostingClassifier, max_iter=1, max_depth=DEPTH, early_stopping=False
)
TREE = partial(gputree.RandomForestClassifier, 1, max_depth=16)
FOREST = partial(gputree.RandomForestClassifier, 8, max_depth=16)


def _entries(nodes: np.ndarray, *_: Any) -> int:
    return int((nodes["stop"] - nodes["start"]).sum())


class Kernel(NamedTuple):
    estimator: Callable[..., Any]
    method: str  # as module.Class.method in either back end, less the class's prefix
    rows: Callable[..., int]  # from the method's arguments
    bytes_a_row: int  # the least that it must read and write, for 28 features
    repeatable: bool = True


KERNELS = {
    "bin": Kernel(BOOSTER, "backend.Backend.bin", lambda chunk, *_: chunk.shape[0], 28 * (4 + 2)),
    "bootstrap": Kernel(TREE, "backend.Backend.draw", lambda how, _: how.n_draws, 4 + 4),
    "gradients": Kernel(
        BOOSTER, "backend.Backend.gradients", lambda _, scores, *__: len(scores), 8 + 8 + 8
    ),
    "histogram-28": Kernel(BOOSTER, "builder.TreeBuilder.histogram", _entries, 4 + 8 + 28),
    "histogram-5": Kernel(TREE, "builder.TreeBuilder.histogram", _entries, 4 + 8 + 5),
    "partition": Kernel(TREE, "builder.TreeBuilder.partition", _entries, 1 + 2 * (4 + 8)),
    "subtrees": Kernel(
        TREE, "builder.TreeBuilder.subtrees", _entries, 4 + 8 + 28, repeatable=False
    ),
    "add-scores": Kernel(
        BOOSTER, "backend.Backend.add_scores", lambda _, __, scores: len(scores), DEPTH + 8 + 8
    ),
    "predict": Kernel(
        FOREST,
        "predict.predictor.Predictor.__call__",
        lambda values, _: values.shape[0],
        28 * 4 + 8,
    ),
}

_table = cache(partial(events, seed=0))


@contextmanager
def _stepwise() -> Iterator[None]:
    """Make the host drive each boosting round and each level."""
    with (
        mock.patch.object(CpuBackend, "booster", return_value=None),
        mock.patch.object(CudaBackend, "booster", return_value=None),
        mock.patch.object(CudaTreeBuilder, "start_and_grow", TreeBuilder.start_and_grow),
        mock.patch.object(CudaTreeBuilder, "finish_on_device", return_value=None),
    ):
        yield


@_stepwise()
def time_kernel(kernel: Kernel, device: str, n_rows: int, benchmark: Any) -> tuple[float, float]:
    """Return the rows and the bytes a second, by the median time."""
    backend = devices.cuda(0) if device == "cuda" else devices.cpu()
    module, kind, name = kernel.method.rsplit(".", 2)
    owner = getattr(import_module(f"gputree.kernels.{device}.{module}"), device.title() + kind)
    method = getattr(owner, name)
    X, y = map(backend.upload, _table(n_rows))
    sizes: list[int] = []

    def finished(*arguments: Any) -> Any:
        outcome = method(*arguments)
        backend.read(y[:1])  # waits for all that was launched
        return outcome

    def caught(self: Any, *arguments: Any) -> Any:
        if sizes:
            return method(self, *arguments)
        sizes.append(kernel.rows(*arguments))
        backend.read(y[:1])
        if kernel.repeatable:
            return benchmark(finished, self, *arguments)
        return benchmark.pedantic(finished, (self, *arguments))

    estimator = kernel.estimator(device=device, random_state=0)
    estimator.fit(X, y).predict_proba(X)  # compiles
    with mock.patch.object(owner, name, caught):
        estimator.fit(X, y).predict_proba(X)
    rate = sizes[0] / benchmark.stats["median"]
    return rate, rate * kernel.bytes_a_row


@pytest.fixture(scope="module")
def rates() -> Iterator[list[list[str]]]:
    rows: list[list[str]] = []
    yield rows
    Grid("\nKernels", ["Kernel", "Device", "Million rows/s", "GB/s"], rows, []).show(Console())


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("device", COUNT)
def test_kernel(device: str, name: str, benchmark: Any, rates: list[list[str]]) -> None:
    if device == "cuda" and (problem := devices.cuda_problem()):
        pytest.skip(problem)
    rows, size = time_kernel(KERNELS[name], device, COUNT[device], benchmark)
    benchmark.extra_info.update(rows_a_second=rows, bytes_a_second=size)
    rates.append([name, device, f"{rows / 1e6:,.0f}", f"{size / 1e9:,.1f}"])
