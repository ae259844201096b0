"""What a back end must do. Both give the same answers, bit for bit.

Code above the back ends may also use NumPy's operators and functions on their arrays, which CuPy
takes over, as long as the result cannot depend on the device: indexing, comparisons, integer
sums, minima and maxima, and ``+ - * /`` on float64.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import numpy as np

from gputree.kernels.batches import BatchPlan, TreeWork
from gputree.kernels.booster import Booster, BoosterInputs, LossInputs
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.chunks import Chunk
from gputree.kernels.layouts import (
    Array,
    BinnedData,
    PredictMode,
    Sampling,
    TreeInputs,
    Trees,
)
from gputree.kernels.queries import LambdaInputs, QueryRows
from gputree.kernels.shap import Paths

Item = TypeVar("Item")
Result = TypeVar("Result")


class CompileError(RuntimeError):
    """A back end could not build one of its kernels on this machine."""


class Predictor(Protocol):
    """Trees made ready for one back end."""

    def __call__(self, values: Array, predict_mode: PredictMode) -> Array:
        """Predict for ``values``, from ``Backend.floats``, with categories as codes.

        Returns float64 [rows, outputs], or int32 [rows, trees] under FIND_LEAVES. The CPU also
        takes the ``Chunk`` itself.
        """


class Loan(Protocol):
    """The memory that some work has taken from a back end's pool."""

    def is_in_use(self) -> bool:
        """Whether arrays still hold some of it."""

    def give_back(self, spare_bytes: int) -> None:
        """Let other libraries and processes have what is idle, unless that is little."""


class Backend(Protocol):
    name: str  # "cpu" or "cuda:N"
    chunk_bytes: int  # how much of a raw table to hand over at once
    n_threads: int  # how many the host may use for it

    # Memory

    def current(self) -> AbstractContextManager[object]:
        """A context in which NumPy's operators may be used on this back end's arrays."""

    def upload(self, array: np.ndarray) -> Array: ...

    def read(self, array: Array) -> np.ndarray: ...

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array: ...

    def adopt(self, array: object) -> Array:
        """Take a caller's CUDA array: in place on its own device, as a copy on the CPU."""

    def share(self, value: Result) -> AbstractContextManager[Result]:
        """A holder for arrays that later calls will use, perhaps from another thread or stream.

        ``with`` gives the value, in order after the work that made it and after its earlier uses.
        """

    def loan(self) -> Loan | None:
        """Start to count what is taken from a pool that keeps freed memory, if there is one."""

    # Raw tables. A chunk may be on the host or on this back end.

    def floats(self, chunk: Chunk) -> Array:
        """A chunk as [rows, columns] of float32 if that is exact, or of float64; perhaps a view."""

    def count_indices(self, indices: Array, n_values: int) -> np.ndarray:
        """How often each number below ``n_values`` is among some integers: int64 [n_values]."""

    def unseen_values(
        self, chunk: Chunk, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features (int32) and values (float64), in any order, that a sample of rows lacks.

        ``known`` is float64 [features, 2^k], each row ascending and padded with +inf. Where
        ``listed[f]``, a value is unseen if it is not among the first ``n_known[f]``. Elsewhere it
        is unseen if it is below the first of them or above the last. NaN is never reported.
        """

    def bin(self, chunk: Chunk, bins: BinnedData, first_row: int) -> None:
        """Fill both copies of the table, from ``first_row``; the padding of rows becomes zero.

        A value's bin is the number of ``bin_upper_bounds`` below it. The lookup of a categorical
        feature must give its codes.
        """

    def transpose(self, by_column: Array, by_row: Array) -> None:
        """Fill a table's copy by rows from its columns; the padding of rows becomes zero."""

    # Growth

    def plan_batches(self, work: TreeWork) -> BatchPlan:
        """How many of a fit's trees to grow at once."""

    def each(
        self, work: Callable[["Backend", Item], Result], batches: Iterable[Item], n_concurrent: int
    ) -> Iterator[Result]:
        """Call ``work`` on every batch, with some of this back end's threads, and in order."""

    def draw(self, sampling: Sampling, keys: np.ndarray) -> Array:
        """How often each row is drawn with each key: uint32 [keys, rows]."""

    def draw_strata(self, key: int, strata: Array, counts: np.ndarray, quotas: np.ndarray) -> Array:
        """A mask of ``quotas[k]`` of the ``counts[k]`` rows of each stratum k: bool [rows].

        ``strata`` is [rows], and the other arrays are int64 [strata]. With the same key, greater
        quotas draw the same rows and more.
        """

    def tree_builder(self, inputs: TreeInputs) -> TreeBuilder: ...

    def booster(self, inputs: BoosterInputs) -> Booster | None:
        """Whole rounds inside the back end, or None if they lack an option or the memory."""

    # Between the rounds of boosting

    def exp(self, values: Array) -> Array:
        """``arithmetic.exp`` of a contiguous float64 array."""

    def log(self, values: Array) -> Array:
        """``arithmetic.log`` of a contiguous float64 array."""

    def gradients(
        self,
        loss_inputs: LossInputs,
        scores: Array,
        scales: np.ndarray,
        sample_counts: Array | None,
    ) -> tuple[Array, np.ndarray]:
        """NEWTON statistics, int32 [outputs, rows, 2], scaled by ``scales`` [outputs, 2].

        ``scores`` is float64 [rows, outputs]. Rows of no weight, and rows that ``sample_counts``
        [rows] leaves out, get zeros. Any other hessian is at least 1 in size, and has the sign of
        its row's weight.

        Also returns the greatest size of a weighted hessian and gradient: float64 [outputs, 2]. If
        these show that ``scales`` was too large, the statistics are meaningless.
        """

    def row_losses(self, loss_inputs: LossInputs, scores: Array) -> Array:
        """Each row's unweighted loss, float64 [rows], from contiguous scores [rows, outputs]."""

    def route(self, bins: BinnedData, tree: Trees) -> Array:
        """The index of each row's leaf among the leaves of one tree: int32 [rows].

        A bin stands for its value in ``bin_upper_bounds``.
        """

    def add_scores(self, bins: BinnedData, trees: Trees, scores: Array) -> None:
        """Route the rows, and add tree t's leaf numbers to ``scores[:, t % outputs]`` in order."""

    def leaf_quantiles(
        self, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
    ) -> np.ndarray:
        """For each leaf, the least value at which its rows' running weight reaches its rank.

        ``leaves`` is int32, ``values`` float64 and ``weights`` int32, all contiguous [rows];
        ``ranks`` is int64 [leaves], from 1 to the leaf's weight. -0.0 sorts below 0.0.
        """

    def sort_queries(self, queries: QueryRows, scores: Array) -> Array:
        """``queries.rows``, with each query's by falling score, and in a tie as they were.

        ``scores`` is float64 [rows of the table]. Queries of over ``MAX_COUNTED_ROWS`` are unset.
        """

    def lambdas(self, ranked: QueryRows, inputs: LambdaInputs, *by_row: Array) -> None:
        """From sorted queries and their scores, write LambdaMART's hessians and negative gradients.

        ``by_row`` is those three arrays, each float64 [rows of the table].
        """

    # Prediction

    def predictor(self, trees: Trees) -> Predictor: ...

    def add_shap_values(self, values: Array, paths: Paths, rule: np.ndarray, sums: Array) -> None:
        """Add the terms of ``rule``, some rows of ``shap.quadrature``, to the SHAP values.

        ``values`` is from ``floats``, and ``sums`` is contiguous float64 [features, rows].
        """
