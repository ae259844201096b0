"""The CUDA back end: the kernels of this folder, launched through CuPy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gputree.kernels.backend import Loan, Result
from gputree.kernels.batches import BatchPlan, TreeWork
from gputree.kernels.booster import Booster, BoosterInputs, LossInputs
from gputree.kernels.chunks import Chunk
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.binning import bin_values, chunks
from gputree.kernels.cuda.boosting import gradients, ranking
from gputree.kernels.cuda.boosting.booster import make_booster
from gputree.kernels.cuda.builder import CudaTreeBuilder
from gputree.kernels.cuda.levels.planning import Card, plan_batches
from gputree.kernels.cuda.predict import route, shap
from gputree.kernels.cuda.predict.predictor import CudaPredictor
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.sampling import draws
from gputree.kernels.cuda.views import Shapes
from gputree.kernels.layouts import Array, BinnedData, Sampling, TreeInputs, Trees
from gputree.kernels.numba.interrupts import result_of
from gputree.kernels.queries import LambdaInputs, QueryRows
from gputree.kernels.shap import Paths


class CudaBackend:
    """See ``gputree.kernels.backend.Backend``."""

    n_threads = 1  # Reads from the device belong to the thread that owns its stream.

    def __init__(self, index: int) -> None:
        self._gpu = Gpu(index)
        self.name = f"cuda:{index}"
        self.chunk_bytes = min(int(self._gpu.free_bytes() * tuning.CHUNK_SHARE), tuning.CHUNK_BYTES)

    def current(self) -> AbstractContextManager[object]:
        return self._gpu.current()

    def upload(self, array: np.ndarray) -> Array:
        return self._gpu.upload(array)

    def read(self, array: Array) -> np.ndarray:
        return self._gpu.read(array)

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array:
        return self._gpu.empty(shape, dtype)

    def adopt(self, array: object) -> Array:
        return self._gpu.adopt(array)

    def share(self, value: Result) -> AbstractContextManager[Result]:
        return self._gpu.share(value)

    def loan(self) -> Loan:
        return self._gpu.loan()

    def floats(self, chunk: Chunk) -> Array:
        return chunks.floats(self._gpu, chunk)

    def count_indices(self, indices: Array, n_values: int) -> np.ndarray:
        return chunks.count_indices(self._gpu, indices, n_values)

    def unseen_values(
        self, chunk: Chunk, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return bin_values.find_unseen_values(self._gpu, chunk, known, n_known, listed)

    def bin(self, chunk: Chunk, bins: BinnedData, first_row: int) -> None:
        bin_values.bin_values(self._gpu, chunk, bins, first_row)

    def transpose(self, by_column: Array, by_row: Array) -> None:
        by_row[:, len(by_column) :] = 0
        by_row[:, : len(by_column)] = by_column.T

    def plan_batches(self, work: TreeWork) -> BatchPlan:
        shapes = Shapes(work.bins, work.split_params, work.n_candidates, work.row_stat_dtype)
        return plan_batches(Card.of(self._gpu), shapes, work.max_leaves, work.n_trees)

    def each(
        self, work: Callable[[Any, Any], Any], batches: Iterable[Any], n_concurrent: int
    ) -> Iterator[Any]:
        """Threads take the batches, so the GPU grows some while the host reads another.

        A finished batch holds device memory until it is read, so the threads never run far ahead.
        """

        def run(batch: Any) -> Any:
            with self._gpu.current():
                return work(self, batch)

        def run_on_thread(batch: Any) -> Any:
            self._gpu.select()
            return work(self, batch)

        if n_concurrent == 1:
            yield from map(run, batches)
            return
        # A read waits for the caller's stream, which the new threads need not share.
        self._gpu.read(self._gpu.zeros(1, np.uint8))
        running: deque[Future] = deque()
        threads = ThreadPoolExecutor(n_concurrent, "gputree")
        try:
            for batch in batches:
                running.append(threads.submit(run_on_thread, batch))
                if len(running) > n_concurrent:
                    yield result_of(running.popleft())
            while running:
                yield result_of(running.popleft())
        finally:
            threads.shutdown(cancel_futures=True)

    def draw(self, how: Sampling, keys: np.ndarray) -> Array:
        return draws.draw(self._gpu, how, keys)

    def draw_strata(self, key: int, strata: Array, counts: np.ndarray, quotas: np.ndarray) -> Array:
        return draws.draw_strata(self._gpu, key, strata, counts, quotas)

    def tree_builder(self, inputs: TreeInputs) -> CudaTreeBuilder:
        try:
            return CudaTreeBuilder(self._gpu, inputs)
        except MemoryError:
            pass  # leaving the handler frees what the attempt held
        n_trees = len(inputs.features)
        n_rows = len(inputs.bins.by_row)
        needed = n_trees * n_rows * 2 * (4 + 2 * inputs.row_stats.dtype.itemsize)
        raise MemoryError(
            f"Growing {n_trees} tree(s) on {n_rows:,} rows needs over {needed:,} bytes on "
            f"{self.name}, where {self._gpu.free_bytes():,} are free. Free some of its memory, "
            "train on fewer rows, or pass device='cpu'."
        )

    def booster(self, inputs: BoosterInputs) -> Booster | None:
        return make_booster(self._gpu, inputs)

    def exp(self, values: Array) -> Array:
        return gradients.elementwise(self._gpu, "exps", values)

    def log(self, values: Array) -> Array:
        return gradients.elementwise(self._gpu, "logs", values)

    def gradients(
        self,
        loss_inputs: LossInputs,
        scores: Array,
        scales: np.ndarray,
        sample_counts: Array | None,
    ) -> tuple[Array, np.ndarray]:
        return gradients.gradients(self._gpu, loss_inputs, scores, scales, sample_counts)

    def row_losses(self, loss_inputs: LossInputs, scores: Array) -> Array:
        return gradients.row_losses(self._gpu, loss_inputs, scores)

    def route(self, bins: BinnedData, tree: Trees) -> Array:
        return route.route(self._gpu, bins, tree)

    def add_scores(self, bins: BinnedData, trees: Trees, scores: Array) -> None:
        route.add_scores(self._gpu, bins, trees, scores)

    def leaf_quantiles(
        self, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
    ) -> np.ndarray:
        return gradients.leaf_quantiles(self._gpu, leaves, values, weights, ranks)

    def sort_queries(self, queries: QueryRows, scores: Array) -> Array:
        return ranking.sort_queries(self._gpu, queries, scores)

    def lambdas(self, ranked: QueryRows, inputs: LambdaInputs, *by_row: Array) -> None:
        ranking.lambdas(self._gpu, ranked, inputs, by_row)

    def predictor(self, trees: Trees) -> CudaPredictor:
        return CudaPredictor(self._gpu, trees)

    def add_shap_values(self, values: Array, paths: Paths, rule: np.ndarray, sums: Array) -> None:
        shap.add_shap_values(self._gpu, values, paths, rule, sums)
