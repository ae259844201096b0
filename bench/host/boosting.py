"""What early stopping and the automatic boosters add to the host's work on a large table.

No card is needed. A CUDA fit runs in the tests' emulator up to its first round, and the clock stops
while the emulator does what a card would do by itself.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gputree
from bench.tables import events
from bench.timer import Clock, timed
from gputree.ensemble import boosting_data
from gputree.estimators._boosting import booster
from gputree.kernels import devices
from gputree.kernels.cuda.binning import chunks
from gputree.kernels.cuda.boosting import gradients
from gputree.kernels.cuda.boosting.booster import CudaBooster
from gputree.kernels.cuda.sampling import draws
from tests import emulator
from tests.emulator import array, module


class Seconds(NamedTuple):
    """CPU time on one thread: the least of several fits."""

    with_stopping: float
    without: float


class _FirstRound(Exception):
    """Ends a fit that has nothing left to prepare."""


def early_stopping(n_rows: int, repeats: int = 3) -> dict[str, Seconds]:
    """On ``"cpu"``, a whole fit of one round. On ``"cuda"``, all between binning and the rounds."""
    X, y = events(n_rows, seed=0)
    seconds = {"cpu": _time_fits(time.process_time, "cpu", X, y, repeats)}
    data = gputree.Dataset(X, y)
    with _card_until_first_round() as clock:
        seconds["cuda"] = _time_fits(clock, "cuda", data, y, repeats)
    return seconds


def _time_fits(clock: Callable[[], float], device: str, X: Any, y: Any, repeats: int) -> Seconds:
    def fit(stops: bool) -> None:
        model = gputree.HistGradientBoostingClassifier(max_iter=1, early_stopping=stops)
        with suppress(_FirstRound):
            model.set_params(device=device, n_jobs=1, random_state=0).fit(X, y)

    fit(True)  # sends a Dataset's bins
    return Seconds(*(timed(partial(fit, s), repeats, clock=clock).least for s in (True, False)))


@contextmanager
def _card_until_first_round() -> Iterator[Clock]:
    clock = Clock()

    def draw_strata(gpu: Any, key: int, strata: Any, *sizes: np.ndarray) -> Any:
        return gpu.upload(devices.cpu(1).draw_strata(key, gpu.read(strata), *sizes))

    def count_indices(gpu: Any, indices: Any, n_values: int) -> np.ndarray:
        return devices.cpu(1).count_indices(gpu.read(indices), n_values)

    def exp_or_log(gpu: Any, name: str, values: Any) -> Any:
        return gpu.upload(getattr(devices.cpu(1), name[:3])(gpu.read(values)))

    on_the_card = [
        (array, "_apply"),
        (array, "allocate"),
        *((emulator.DeviceArray, name) for name in ("__getitem__", "__setitem__", "set")),
    ]
    replaced = [
        (module.RawKernel, "__call__", lambda *_, **__: None),
        (draws, "draw_strata", clock.skipping(draw_strata)),
        (chunks, "count_indices", clock.skipping(count_indices)),
        (gradients, "elementwise", clock.skipping(exp_or_log)),
        (CudaBooster, "run", mock.Mock(side_effect=_FirstRound)),
        *((owner, name, clock.skipping(getattr(owner, name))) for owner, name in on_the_card),
    ]
    with emulator.emulated_gpu(memory=6 << 30, checks=False), ExitStack() as patches:
        for replacement in replaced:
            patches.enter_context(mock.patch.object(*replacement))
        yield clock


def auto_preparations(X: Any, y: Any) -> tuple[int, int]:
    """How many boosters an automatic fit trains, and how often it prepares rows for them."""
    with (
        mock.patch.object(booster, "BoostingFit", wraps=booster.BoostingFit) as fits,
        mock.patch.object(
            boosting_data, "PreparedTarget", wraps=boosting_data.PreparedTarget
        ) as preparations,
    ):
        gputree.AutoBoostingClassifier(device="cpu", random_state=0).fit(X, y)
    return fits.call_count, preparations.call_count
