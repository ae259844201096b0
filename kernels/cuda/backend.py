"""The CUDA back end: the kernels of this folder, launched through CuPy."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gputree.kernels.cuda import binning, route, sampling, statistics, tuning
from gputree.kernels.cuda.grove import CudaGrove
from gputree.kernels.cuda.predict import CudaPredictor
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.layouts import Array, Bins, Objective, Planting, Rules, Sampling, Trees

_BYTES_IN_FLIGHT = 44  # for each row of a growing tree: its draw, and two entries of int64


class CudaBackend:
    """See ``gputree.kernels.backend.Backend``."""

    def __init__(self, index: int) -> None:
        self._gpu = Gpu(index)
        self.name = f"cuda:{index}"
        self.speculation = tuning.SPECULATION
        self.chunk_bytes = min(int(self._gpu.free_bytes() * tuning.CHUNK_SHARE), tuning.CHUNK_BYTES)

    def upload(self, array: np.ndarray) -> Array:
        return self._gpu.upload(array)

    def read(self, array: Array) -> np.ndarray:
        return self._gpu.read(array)

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array:
        return self._gpu.empty(shape, dtype)

    def adopt(self, array: object) -> Array:
        return self._gpu.adopt(array)

    def strays(
        self, values: Array, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return binning.find_strays(self._gpu, values, known, n_known, listed)

    def bin(self, values: Array, bins: Bins, first_row: int) -> None:
        binning.bin_values(self._gpu, values, bins, first_row)

    def batch_size(self, bins: Bins, rules: Rules, n_trees: int) -> int:
        affordable = int(self._gpu.free_bytes() * tuning.BATCH_SHARE) // _BYTES_IN_FLIGHT
        return max(1, min(min(affordable, tuning.BATCH_ROWS) // len(bins.by_row), n_trees))

    def each(
        self, work: Callable[[Any, Any], Any], batches: Iterable[Any], bins: Bins
    ) -> Iterator[Any]:
        for batch in batches:
            with self._gpu.current():
                result = work(self, batch)
            yield result

    def draw(self, how: Sampling, keys: np.ndarray) -> Array:
        return sampling.draw(self._gpu, how, keys)

    def plant(self, planting: Planting) -> CudaGrove:
        return CudaGrove(self._gpu, planting)

    def exp(self, values: Array) -> Array:
        return statistics.elementwise(self._gpu, "exps", values)

    def log(self, values: Array) -> Array:
        return statistics.elementwise(self._gpu, "logs", values)

    def gradient_peaks(self, objective: Objective, scores: Array) -> np.ndarray:
        return statistics.gradient_peaks(self._gpu, objective, scores)

    def gradients(
        self, objective: Objective, scores: Array, scales: np.ndarray, draws: Array | None
    ) -> Array:
        return statistics.gradients(self._gpu, objective, scores, scales, draws)

    def route(self, bins: Bins, tree: Trees) -> Array:
        return route.route(self._gpu, bins, tree)

    def add_scores(self, bins: Bins, trees: Trees, scores: Array) -> None:
        route.add_scores(self._gpu, bins, trees, scores)

    def leaf_quantiles(
        self, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
    ) -> np.ndarray:
        return statistics.leaf_quantiles(self._gpu, leaves, values, weights, ranks)

    def predictor(self, trees: Trees) -> CudaPredictor:
        return CudaPredictor(self._gpu, trees)
