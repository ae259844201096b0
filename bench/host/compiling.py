"""How long a first fit on a GPU waits for NVRTC.

It needs no card. A small fit in the emulator shows when the launch code asks for each module, and
when it first waits for it. Those steps are then repeated with the real NVRTC, for an H100. The
kernels that CuPy compiles for its own array operations are not counted.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gputree
from bench.timer import timed
from gputree.kernels.cuda.runtime.compiling import Module
from tests import nvrtc
from tests.emulator import emulated_gpu

_ROWS = 3000  # more than the subtree kernels take, so that the level kernels run too

# One tree needs the modules that a hundred do. A large table has early stopping by default.
FITS: dict[str, Callable[[], Any]] = {
    "forest": lambda: gputree.RandomForestClassifier(n_estimators=1),
    "booster": lambda: gputree.HistGradientBoostingClassifier(max_iter=1, early_stopping=True),
}


class Step(NamedTuple):
    """The launch code asks for a module, or waits for it."""

    file: str
    source: str
    waits: bool


class Seconds(NamedTuple):
    one_after_another: float
    as_shipped: float


def trace(make: Callable[[], Any]) -> list[Step]:
    """Fit an estimator on an emulated GPU, and list its steps."""
    steps = []
    start, function = Module.__init__, Module.function

    def noting_start(module: Module, *arguments: Any) -> None:
        start(module, *arguments)
        steps.append(Step(module.file, module.source, waits=False))

    def noting_function(module: Module, name: str) -> Any:
        steps.append(Step(module.file, module.source, waits=True))
        return function(module, name)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(_ROWS, 4)).astype(np.float32)
    y = X[:, 0] + rng.normal(size=_ROWS) > 0
    noting = mock.patch.multiple(Module, __init__=noting_start, function=noting_function)
    with emulated_gpu(), noting:
        make().set_params(device="cuda", random_state=0).fit(X, y)
    return steps


def cold_seconds() -> dict[str, Seconds]:
    """Time the compilation of a default forest's modules, and of a default booster's."""
    nvrtc.compile_source("")  # loads the library
    return {name: _time(trace(make)) for name, make in FITS.items()}


def _time(steps: list[Step]) -> Seconds:
    def as_shipped() -> None:
        started: dict[str, Future[Any]] = {}
        with ThreadPoolExecutor(len(steps)) as threads:
            for step in steps:
                if step.waits:
                    started[step.source].result()
                else:
                    started[step.source] = threads.submit(nvrtc.compile_source, step.source)

    serial = timed(lambda: [nvrtc.compile_source(step.source) for step in steps if not step.waits])
    return Seconds(serial.median, timed(as_shipped).median)
