"""The parameters of one tree's growth, as the estimators hand them down."""

import math
from typing import NamedTuple

import numpy as np

from gputree.criteria import Criterion
from gputree.data.category_ordinals import OrdinalOptions
from gputree.kernels.layouts import DEVIATION, SQUARED_ERROR, SplitParams, TreeLimits
from gputree.model.leaves import LeafKind

NUMERIC_IMPURITIES = (SQUARED_ERROR, DEVIATION)  # of those that ``MultiwaySplitter`` knows
# Splits on a categorical feature.
SUBSET, ONE_VS_REST, MULTIWAY = range(3)


class C45Options(NamedTuple):
    min_rows: float  # C4.5's M, counted by weight
    confidence: float | None  # None for no pruning
    raising: bool
    arity: np.ndarray  # int32 [features]: the number of categories, with any that no row has
    n_declared: int  # the number of classes, with any that no row has; 0 if y does not say


class MultiwayOptions(NamedTuple):
    """Options that need ``MultiwaySplitter``. A classifier's sums are then those of ENTROPY."""

    impurity: int  # the criterion's number
    by_ratio: bool = False
    categorical_split: int = SUBSET
    n_intervals: int = 2
    needs_gain: bool = False
    chi2_alpha: float | None = None
    c45: C45Options | None = None


class RowSearch(NamedTuple):
    """What ``RowSplitter`` needs. The builder's statistics are then those of SQUARED_ERROR."""

    n_classes: int  # the most of any output; 0 for numbers
    targets: np.ndarray  # float64 [rows, outputs]; a class is its index
    scales: tuple[float, ...] = ()  # as in ``LeafKind``


class TreeParams(NamedTuple):
    split_params: SplitParams
    limits: TreeLimits = TreeLimits()
    criterion: Criterion | None = None  # None in boosting
    min_impurity: float = 0.0  # A node with less impurity is a leaf.
    max_time: float = math.inf  # seconds for a tree
    ccp_alpha: float = 0.0
    excluded_features: tuple[int, ...] = ()
    multiway: MultiwayOptions | None = None
    ordinals: OrdinalOptions | None = None  # None treats an ordered categorical like any other
    row_search: RowSearch | None = None  # for several outputs, and for the absolute error

    @property
    def leaf_kind(self) -> LeafKind:
        assert self.criterion is not None
        if search := self.row_search:
            n_outputs = search.targets.shape[1]
            return LeafKind(self.criterion, search.n_classes, n_outputs, search.scales)
        n_classes = self.split_params.stats.width - 1 if self.criterion.for_classes else 0
        return LeafKind(self.criterion, n_classes)

    def with_split_params(self, **changes: object) -> "TreeParams":
        return self._replace(split_params=self.split_params._replace(**changes))  # type: ignore[arg-type]
