"""What the search of one feature needs from a criterion, and its working memory."""

from typing import NamedTuple, Protocol

import numpy as np

from gputree.kernels.layouts import SplitParams
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.categories import MAX_LEVELS


class ScanScratch(NamedTuple):
    """One thread's working memory."""

    order: np.ndarray  # uint32 [bins]: the occupied bins
    keys: np.ndarray  # float64 [bins]: what categories are sorted by
    short_keys: np.ndarray  # int32 [bins]: for ``sort_bins``
    level_starts: np.ndarray  # int32 [MAX_LEVELS]: for ``sort_by_levels``
    classes: np.ndarray  # uint32 [width]: where the node's classes are in a bin's sums
    left: np.ndarray  # int64 [width]: the left child's sums during a scan
    ranks_short_keys: np.bool_  # Only a booster turns this fast path off.


@kernel
def new_scan_scratch(histogram_length: int, width: int) -> ScanScratch:
    return ScanScratch(
        np.empty(histogram_length, np.uint32),
        np.empty(histogram_length),
        np.empty(histogram_length, np.int32),
        np.empty(MAX_LEVELS, np.int32),
        np.empty(width, np.uint32),
        np.zeros(width, np.int64),
        np.bool_(True),
    )


class Scan(Protocol):
    """One feature's histogram in one node. ``HistogramScan`` and ``RowScan`` are the two kinds."""

    @property
    def order(self) -> np.ndarray:
        """The occupied bins, two or more. They ascend until a search of categories sorts them."""

    @property
    def sums(self) -> np.ndarray:
        """int64 [bins, width]"""

    @property
    def scratch(self) -> ScanScratch: ...

    def best_cut(self, first: int, stop: int, missing: int, direction: int) -> tuple[float, int]:
        """The best score and its cut, among positions ``first..stop - 1`` of the order.

        Bin ``missing``, unless it is -1, is the last in the order, and is also tried on the left.
        """

    def move(self, at: int, sign: int) -> None:
        """Move a bin to ``scratch.left`` if ``sign`` is 1, and back if it is -1."""

    def score(self) -> float:
        """The score of the bins that were moved, against the others."""

    def n_sort_keys(self) -> int:
        """How many orders of the categories are worth trying."""

    def is_sorting_exact(self) -> bool:
        """Whether the best subset of categories is sure to be a prefix of the first order."""

    def sort_key(self, at: int, k: int) -> float:
        """A category's key in order number ``k``."""

    def rate_categories(self, params: SplitParams) -> float:
        """Write many categories' keys. Return the share of its gain that a cut in them keeps."""

    def corrected(self, score: float, share: float) -> float:
        """The score of a cut that has only ``share`` of the gain that ``score`` stands for."""

    def missing_goes_left(self, left: np.ndarray) -> bool:
        """The default direction of a split whose node has no missing values."""
