"""The CPU back end: Numba kernels on threads of our own.

Fast path SMALL_BATCHES: 7.4 x as fast for a forest on 300 rows.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from threading import Event
from typing import Any

import numpy as np

from gputree.kernels import devices
from gputree.kernels.backend import Result
from gputree.kernels.batches import BatchPlan, TreeWork
from gputree.kernels.booster import Booster, BoosterInputs, LossInputs
from gputree.kernels.chunks import Chunk
from gputree.kernels.cpu.binning import bin_values, chunks
from gputree.kernels.cpu.binning.transpose import transpose
from gputree.kernels.cpu.boosting import formulas, gradients, ranking
from gputree.kernels.cpu.boosting.booster import make_booster
from gputree.kernels.cpu.builder import CpuTreeBuilder
from gputree.kernels.cpu.predict import route, shap
from gputree.kernels.cpu.predict.predictor import CpuPredictor
from gputree.kernels.cpu.sampling import draws
from gputree.kernels.cpu.sampling.strata import draw_strata
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    NEWTON,
    SPLIT,
    BinnedData,
    Sampling,
    TreeInputs,
    Trees,
    set_words,
)
from gputree.kernels.numba.interrupts import result_of
from gputree.kernels.queries import LambdaInputs, QueryRows
from gputree.kernels.rules import arithmetic
from gputree.kernels.shap import Paths

_LINE_BYTES = 64
_BYTES_PER_ROW = 26  # The row buffers take this much for each row of a growing tree.
_FREE_BYTES = 128 << 20  # growing trees may take this much, however small the table
_BATCH_ROWS = 1 << 17  # Small trees grow in one batch, up to this many rows in all.


class CpuBackend:
    """See ``gputree.kernels.backend.Backend``."""

    name = "cpu"
    chunk_bytes = 64 << 20

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._abandoned = Event()

    def current(self) -> nullcontext[None]:
        return nullcontext()

    def upload(self, array: np.ndarray) -> np.ndarray:
        return array

    def read(self, array: np.ndarray) -> np.ndarray:
        return array

    def empty(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        """It starts a cache line, so that a row of 32 or 64 bytes lies in one line."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.empty(size + _LINE_BYTES, np.uint8)
        return memory[-memory.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)

    def adopt(self, array: object) -> np.ndarray:
        return devices.to_host(array)

    def share(self, value: Result) -> nullcontext[Result]:
        return nullcontext(value)

    def loan(self) -> None:
        return None

    def floats(self, chunk: Chunk) -> np.ndarray:
        return chunks.floats(chunk, self.n_threads)

    def count_indices(self, indices: np.ndarray, n_values: int) -> np.ndarray:
        return chunks.count_indices(indices, n_values, self.n_threads)

    def unseen_values(
        self, chunk: Chunk, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return bin_values.find_unseen_values(chunk, known, n_known, listed, self.n_threads)

    def bin(self, chunk: Chunk, bins: BinnedData, first_row: int) -> None:
        bin_values.bin_values(chunk, bins, first_row, self.n_threads)

    def transpose(self, by_column: np.ndarray, by_row: np.ndarray) -> None:
        transpose(by_column, np.arange(len(by_column)), by_row, self.n_threads)

    def plan_batches(self, work: TreeWork) -> BatchPlan:
        """Grow as many batches at once as memory allows."""
        n_rows = len(work.bins.by_row)
        tree_bytes = _BYTES_PER_ROW * n_rows
        if work.split_params.criterion == NEWTON:
            return BatchPlan(max(1, min(work.n_trees, 4 * _FREE_BYTES // tree_bytes)), 1)
        # Where a split's set of categories is larger than the split, a row counts as several.
        n_counted = n_rows * (1 + set_words(work.bins) * 4 // SPLIT.itemsize)
        size = max(1, min(_BATCH_ROWS // n_counted, work.n_trees // (2 * self.n_threads)))
        size = size if is_on(FastPath.SMALL_BATCHES) else 1
        budget = max(_FREE_BYTES, work.bins.by_column.nbytes * 5 // 4)
        n_affordable = max(budget // tree_bytes, self.n_threads // 4)
        n_concurrent = max(1, min(n_affordable, self.n_threads, math.ceil(work.n_trees / size)))
        # Each thread gets as many batches as the others, so that they all finish together.
        n_turns = max(1, math.ceil(work.n_trees / (size * n_concurrent)))
        return BatchPlan(max(1, math.ceil(work.n_trees / (n_turns * n_concurrent))), n_concurrent)

    def each(
        self, work: Callable[[Any, Any], Any], batches: Iterable[Any], n_concurrent: int
    ) -> Iterator[Any]:
        """The threads are divided among the batches that grow at once."""
        if n_concurrent == 1:
            yield from (work(self, batch) for batch in batches)
            return
        batch_backend = CpuBackend(self.n_threads // n_concurrent)
        running: deque[Future] = deque()
        executor = ThreadPoolExecutor(n_concurrent, "gputree")
        try:
            for batch in batches:
                running.append(executor.submit(work, batch_backend, batch))
                if len(running) > 2 * n_concurrent:
                    yield result_of(running.popleft())
            while running:
                yield result_of(running.popleft())
        finally:
            batch_backend._abandoned.set()
            executor.shutdown(wait=False, cancel_futures=True)

    def draw(self, row_sampling: Sampling, keys: np.ndarray) -> np.ndarray:
        return draws.draw(row_sampling, keys)

    def draw_strata(
        self, key: int, strata: np.ndarray, counts: np.ndarray, quotas: np.ndarray
    ) -> np.ndarray:
        return draw_strata(key, strata, counts, quotas, self.n_threads)

    def tree_builder(self, inputs: TreeInputs) -> CpuTreeBuilder:
        return CpuTreeBuilder(inputs, self.n_threads, self._abandoned)

    def booster(self, inputs: BoosterInputs) -> Booster | None:
        return make_booster(inputs, self.n_threads)

    def exp(self, values: np.ndarray) -> np.ndarray:
        return arithmetic.exps(values.reshape(-1)).reshape(values.shape)

    def log(self, values: np.ndarray) -> np.ndarray:
        return arithmetic.logs(values.reshape(-1)).reshape(values.shape)

    def gradients(
        self,
        loss_inputs: LossInputs,
        scores: np.ndarray,
        scales: np.ndarray,
        sample_counts: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        return gradients.gradients(loss_inputs, scores, scales, sample_counts, self.n_threads)

    def row_losses(self, loss_inputs: LossInputs, scores: np.ndarray) -> np.ndarray:
        return formulas.row_losses(loss_inputs, scores)

    def route(self, bins: BinnedData, tree: Trees) -> np.ndarray:
        return route.route(bins, tree, self.n_threads)

    def add_scores(self, bins: BinnedData, trees: Trees, scores: np.ndarray) -> None:
        route.add_scores(bins, trees, scores, self.n_threads)

    def leaf_quantiles(
        self, leaves: np.ndarray, values: np.ndarray, weights: np.ndarray, ranks: np.ndarray
    ) -> np.ndarray:
        return gradients.leaf_quantiles(leaves, values, weights, ranks)

    def sort_queries(self, queries: QueryRows, scores: np.ndarray) -> np.ndarray:
        return ranking.sort_queries(queries, scores, self.n_threads)

    def lambdas(self, ranked: QueryRows, inputs: LambdaInputs, *by_row: np.ndarray) -> None:
        ranking.lambdas(ranked, inputs, by_row, self.n_threads)

    def predictor(self, trees: Trees) -> CpuPredictor:
        return CpuPredictor(trees, self.n_threads)

    def add_shap_values(
        self, values: np.ndarray, paths: Paths, rule: np.ndarray, sums: np.ndarray
    ) -> None:
        shap.add_shap_values(values, paths, rule, sums, self.n_threads)
