"""What a back end must do. Both give the same answers, bit for bit.

Code above the back ends may also use NumPy's operators and functions on their arrays, which CuPy
takes over, as long as the result cannot depend on the device: indexing, comparisons, integer
sums, minima and maxima, and ``+ - * /`` on float64.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import numpy as np

from gputree.kernels.layouts import (
    Array,
    Bins,
    Found,
    Grown,
    Objective,
    Planting,
    Query,
    Rules,
    Sampling,
    Trees,
)

Item = TypeVar("Item")
Result = TypeVar("Result")


class CompileError(RuntimeError):
    """A back end could not build one of its kernels on this machine."""


class Grove(Protocol):
    """A batch of growing trees: their entries, and a pool of histograms.

    An entry is a row number with its statistics. A node owns a range of entries, in any order.
    ``nodes`` is always NODE [n] and ``totals`` their cells, int64 [n, width].
    """

    root_starts: np.ndarray  # int64 [trees]: each root's first entry
    root_totals: np.ndarray  # int64 [trees, width]
    n_slots: int  # histograms in the pool; at least 1
    small: int  # nodes of up to so many entries go to ``subtrees``; 0 under NEWTON

    def histogram(self, nodes: np.ndarray, first_rank: int) -> None:
        """Fill each node's slot with the histograms of one lot of features, from ``first_rank``.

        Where a node has a ``sibling_slot``, also subtract from that. The grower asks for it only
        when a lot holds every candidate feature.
        """

    def read_slots(self, n: int) -> np.ndarray:
        """The first ``n`` slots, perhaps as a view: int64 [n, n_drawn, cells, width]."""

    def load_histograms(self, histograms: np.ndarray) -> None:
        """Replace the pool with sums made elsewhere: int64 [slots, n_drawn, cells, width]."""

    def split(self, nodes: np.ndarray, totals: np.ndarray, first_rank: int) -> Found:
        """Find the best split in each node's slot, whatever ``min_gain`` says.

        Under SQUARED_ERROR, a node whose targets are all equal has none.
        """

    def partition(self, nodes: np.ndarray, found: Found) -> Array:
        """Copy each node's entries to the same range of the other buffer, the left ones first.

        Returns how many went each way: int64 [n, 2]. A caller that does not know sets the rows
        of ``found.left`` to -1.
        """

    def subtrees(self, nodes: np.ndarray, totals: np.ndarray, spare: int) -> Grown:
        """Grow each node to its leaves. The first ``spare`` places of each table stay unused."""

    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        """The target that all of a node's rows share, or NaN: float64 [n]."""


class OpenGrove(Grove, Protocol):
    """A grove whose entries are all in one place, as each back end's are."""

    def entries(self, nodes: np.ndarray) -> tuple[Array, Array]:
        """Copies of the nodes' entries, end to end: uint32 rows [n], and statistics [n, 2]."""

    def refill(self, rows: Array, statistics: Array) -> None:
        """Replace all entries with these, of any number, from the start of the first buffer."""


class Predictor(Protocol):
    """Trees made ready for one back end."""

    def __call__(self, values: Array, query: Query) -> Array:
        """Predict for ``values``, as in ``Backend.bin``.

        Returns float64 [rows, outputs], or int32 [rows, trees] under FIND_LEAVES.
        """


class Backend(Protocol):
    name: str  # "cpu" or "cuda:N"
    chunk_bytes: int  # how much of a raw table to hand over at once

    # Best-first growth expands at once all the nodes that may belong to the tree and have at
    # least this share of the best gain among them. It trades wasted work for fewer levels.
    speculation: float

    # Memory

    def current(self) -> AbstractContextManager[object]:
        """A context in which NumPy's operators may be used on this back end's arrays."""

    def upload(self, array: np.ndarray) -> Array: ...

    def read(self, array: Array) -> np.ndarray: ...

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array: ...

    def adopt(self, array: object) -> Array:
        """Take a caller's CUDA array: in place on its own device, as a copy on the CPU."""

    # Binning

    def strays(
        self, values: Array, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features (int32) and values (float64), in any order, that a sample did not foresee.

        ``known`` is float64 [features, 2^k], each row ascending and padded with +inf. Where
        ``listed[f]``, a stray is a value that is not among the first ``n_known[f]``; elsewhere,
        one below the first of them or above the last. NaN is never a stray.
        """

    def bin(self, values: Array, bins: Bins, first_row: int) -> None:
        """Fill both copies of the table, from ``first_row``; the padding of rows becomes zero.

        ``values`` is float32 or float64 [rows, features] with any strides, categories as codes.
        A value's bin is the number of ``uppers`` below it.
        """

    # Growth

    def batch_size(self, bins: Bins, rules: Rules, n_trees: int) -> int:
        """How many of a fit's trees to plant at once."""

    def each(
        self, work: Callable[["Backend", Item], Result], batches: Iterable[Item], bins: Bins
    ) -> Iterator[Result]:
        """Call ``work`` on every batch, with a share of this back end; results come in order."""

    def draw(self, sampling: Sampling, keys: np.ndarray) -> Array:
        """How often each row is drawn with each key: uint32 [keys, rows]."""

    def plant(self, planting: Planting) -> Grove: ...

    # Between the rounds of boosting

    def exp(self, values: Array) -> Array:
        """``arithmetic.exp`` of a contiguous float64 array."""

    def log(self, values: Array) -> Array:
        """``arithmetic.log`` of a contiguous float64 array."""

    def gradient_peaks(self, objective: Objective, scores: Array) -> np.ndarray:
        """The greatest weighted hessian and size of gradient: float64 [outputs, 2].

        ``scores`` is float64 [rows, outputs].
        """

    def gradients(
        self, objective: Objective, scores: Array, scales: np.ndarray, draws: Array | None
    ) -> Array:
        """NEWTON statistics, int32 [outputs, rows, 2], scaled by ``scales`` [outputs, 2].

        Rows of no weight, and rows that ``draws`` [rows] leaves out, get zeros. Any other
        hessian is at least 1.
        """

    def route(self, bins: Bins, tree: Trees) -> Array:
        """The index of each row's leaf among the leaves of one tree: int32 [rows].

        A bin stands for its value in ``uppers``.
        """

    def add_scores(self, bins: Bins, trees: Trees, scores: Array) -> None:
        """Route the rows, and add tree t's leaf numbers to ``scores[:, t % outputs]`` in order."""

    def leaf_quantiles(
        self, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
    ) -> np.ndarray:
        """For each leaf, the least value at which its rows' running weight reaches its rank.

        ``leaves`` is int32, ``values`` float64 and ``weights`` int32, all contiguous [rows];
        ``ranks`` is int64 [leaves], from 1 to the leaf's weight. -0.0 sorts below 0.0.
        """

    # Prediction

    def predictor(self, trees: Trees) -> Predictor: ...
