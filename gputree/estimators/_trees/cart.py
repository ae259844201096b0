"""What the two CART estimators share: from their parameters to those of growth."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gputree.criteria import Criterion, Supports, criterion_named
from gputree.criteria.classification import ENTROPY
from gputree.criteria.regression import SQUARED_ERROR
from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import refuse_targets
from gputree.data.labels.weights import needs_positive_weights
from gputree.data.spreads import output_scales
from gputree.data.training_data import TrainingData
from gputree.ensemble.context import FitContext
from gputree.estimators._core.constraints import make_constraints
from gputree.estimators._core.many_categories import (
    AVERAGED_NOISE_FACTOR,
    LONE_NOISE_FACTOR,
    with_category_search,
)
from gputree.estimators._core.parameters import (
    integers,
    not_negative,
    one_of,
    parameter,
    parameters,
)
from gputree.estimators._core.signed_weights import least_leaf_share
from gputree.estimators._core.tasks import Classifier
from gputree.estimators._trees import pruning
from gputree.estimators._trees.cart_parameters import (
    UNLIMITED_DEPTH,
    CartParameters,
    binding_leaf_limit,
    resolve_max_features,
    resolve_rows,
)
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.growth.params import (
    MULTIWAY,
    ONE_VS_REST,
    SUBSET,
    MultiwayOptions,
    RowSearch,
    TreeParams,
)
from gputree.kernels.layouts import SplitParams, TreeLimits
from gputree.kernels.numba.interrupts import interruptible

_MULTIWAY_OPTIONS = "multi-way or one-vs-rest splits, chi2_alpha, 'gain_ratio' or 'sdr'"
_SINGLE_OUTPUT = (
    "monotonic_cst",
    "min_impurity",
    "categorical_split",
    "numeric_branches",
    "chi2_alpha",
)
_CATEGORICAL_SPLITS = {"subset": SUBSET, "one_vs_rest": ONE_VS_REST, "multiway": MULTIWAY}


def _conflict(subject: str, other: str) -> ValueError:
    return ValueError(f"{subject} does not go with {other}. Leave one out.")


@parameters
class Cart(CartParameters, DecisionTree):
    splitter: str = parameter(one_of("best", "random"), default="best")
    categorical_split: str = parameter(one_of(*_CATEGORICAL_SPLITS), default="subset")
    numeric_branches: int = parameter(integers(2, 256), default=2)
    min_impurity: float = parameter(not_negative(), default=0.0)
    n_iter_no_change: int | None = parameter(integers(1), default=None)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on a table.

        Parameters
        ----------
        X : array, sparse matrix, data frame, CUDA array or Dataset
            NaN and null are missing values. Text and categorical columns are categories.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            A ``Dataset`` holds its own ``y`` and ``sample_weight``, for any that is left out.
        sample_weight : array of shape (n_rows,), optional
            Rows of weight 0 act as if dropped.
        X_val, y_val, sample_weight_val : optional
            Validation rows for ``n_iter_no_change``, in place of a held-out quarter.
        """
        given = X_val, y_val, sample_weight_val
        if self.n_iter_no_change is None and any(part is not None for part in given):
            raise ValueError("X_val and y_val are for n_iter_no_change. Set it, or leave them out.")
        if self.n_iter_no_change is None or not (X_val is None or y_val is None):
            return self._fit(X, Labels(y, sample_weight), given=given)
        if isinstance(X, Dataset) or any(part is not None for part in given):
            raise ValueError("n_iter_no_change needs validation rows. Pass X_val and y_val to fit.")
        return self._fit(X, Labels(y, sample_weight), table=X)

    @property
    def _multiway_options(self) -> MultiwayOptions:
        return MultiwayOptions(
            impurity=self._criterion.number,
            by_ratio=self._criterion.by_ratio,
            categorical_split=_CATEGORICAL_SPLITS[self.categorical_split],
            n_intervals=int(self.numeric_branches),
            chi2_alpha=getattr(self, "chi2_alpha", None),
        )

    @property
    def _criterion(self) -> Criterion:
        return criterion_named(self.criterion)

    @property
    def _criterion_name(self) -> str:
        return self._criterion.name

    @property
    def _is_multiway(self) -> bool:
        """Whether it has an option that the back ends' own kernels lack."""
        options = self._multiway_options
        return self._criterion.is_always_multiway or options != MultiwayOptions(options.impurity)

    @property
    def _needs_all_rows(self) -> bool:
        """Whether growth needs all the rows in one process."""
        on_host = Supports.HISTOGRAMS not in self._criterion.supports or self._is_multiway
        return bool(on_host or self.max_categories or self.min_impurity or self.n_iter_no_change)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._is_multiway and self.monotonic_cst is not None:
            raise _conflict("monotonic_cst", _MULTIWAY_OPTIONS)
        subject = f"criterion={self.criterion!r}"
        if self._is_multiway and Supports.MULTIWAY not in self._criterion.supports:
            raise _conflict(subject, _MULTIWAY_OPTIONS)
        if self.min_impurity and Supports.MIN_IMPURITY not in self._criterion.supports:
            raise _conflict(subject, "min_impurity, though it does with min_impurity_decrease")

    @property
    def _single_output_options(self) -> list[str]:
        """The parameters that are set, and have no meaning for several outputs."""
        options = [name for name in _SINGLE_OUTPUT if hasattr(self, name) and self._is_set(name)]
        if Supports.ROW_SEARCH not in self._criterion.supports:
            options.append(f"criterion={self.criterion!r}")
        return options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = not self._single_output_options
        return tags

    def _check_outputs(self, data: TrainingData) -> None:
        if data.n_outputs > 1 and (options := self._single_output_options):
            raise _conflict("A y of several outputs", options[0])

    def _steps_for_a_gpu(self, n_rows: int, n_columns: int, n_outputs: int) -> int:
        if self._searches_rows(n_outputs):
            return 0
        n_levels = min(int(self.max_leaf_nodes or n_rows).bit_length(), self.max_depth or n_rows)
        return n_rows * resolve_max_features(self.max_features, n_columns) * int(n_levels)

    def _main_kernel(self, n_outputs: int, is_weighted: bool) -> str | None:
        if self.max_leaf_nodes or self._is_multiway or self._searches_rows(n_outputs):
            return None
        is_narrow = isinstance(self, Classifier) and not is_weighted
        return "subtrees of int32" if is_narrow else "subtrees of int64"

    def _searches_rows(self, n_outputs: int) -> bool:
        return n_outputs > 1 or not (
            Supports.HISTOGRAMS in self._criterion.supports or self._is_multiway
        )

    def _check_data(self, data: TrainingData) -> None:
        if data.is_signed and (self._is_multiway or self.min_impurity):
            raise needs_positive_weights(f"A tree with min_impurity, {_MULTIWAY_OPTIONS}")
        subject = f"criterion={self.criterion!r}"
        if data.is_signed and self._criterion.has_medians:
            raise needs_positive_weights(subject)
        if allowed := self._criterion.target_range:
            is_bad = allowed.is_outside(data.targets, data.communicator)
            with data.checking():
                refuse_targets(f"{subject} needs {allowed.words}", is_bad, data.targets, "y")

    def _row_search(self, data: TrainingData, n_classes: int) -> RowSearch | None:
        if not self._searches_rows(data.n_outputs):
            return None
        y = data.class_indices if n_classes else data.targets
        targets = np.ascontiguousarray(y, np.float64)
        scales: tuple[float, ...] = ()
        if data.n_outputs > 1 and not n_classes:
            scales = tuple(output_scales(targets, data.weights, self._criterion).tolist())
        return RowSearch(n_classes, targets.reshape(data.n_rows, -1), scales)

    def _member_params(
        self, data: TrainingData, n_candidates: int, *, shuffle_features: bool
    ) -> TreeParams:
        self._check_data(data)
        n_classes = data.leaf_classes if isinstance(self, Classifier) else 0
        row_search = self._row_search(data, n_classes)
        # Where the host searches, the back end only collects these sums for it.
        summed = ENTROPY if n_classes and not row_search else SQUARED_ERROR
        in_kernels = summed if row_search or self._is_multiway else self._criterion
        number, stats = in_kernels.for_kernels(n_classes, data.is_signed)
        max_features = resolve_max_features(self.max_features, n_candidates)
        split_params = SplitParams(
            criterion=number,
            stats=stats,
            max_depth=int(self.max_depth or UNLIMITED_DEPTH),
            min_samples_split=max(2, resolve_rows(self.min_samples_split, data)),
            min_samples_leaf=resolve_rows(self.min_samples_leaf, data),
            max_features=max_features,
            shuffle_features=shuffle_features or max_features < n_candidates,
            random_cuts=self.splitter == "random",
            missing_follows_count=False,
            constraints=make_constraints(data.schema, n_classes, self.monotonic_cst),
            noise_factor=AVERAGED_NOISE_FACTOR if shuffle_features else LONE_NOISE_FACTOR,
        )
        max_leaves = int(self.max_leaf_nodes or 0)
        if not self._is_multiway:
            max_leaves = binding_leaf_limit(max_leaves, split_params, data.n_rows)
        least_share = float(self.min_weight_fraction_leaf) or least_leaf_share(data)
        limits = TreeLimits(
            max_leaves, least_share, float(self.min_impurity_decrease), self._criterion.gain_power
        )
        params = TreeParams(
            split_params,
            limits,
            self._criterion,
            min_impurity=float(self.min_impurity),
            max_time=self.max_time or math.inf,
            ccp_alpha=float(self.ccp_alpha),
            excluded_features=self._excluded_features(data),
            multiway=self._multiway_options if self._is_multiway else None,
            row_search=row_search,
        )
        most = None if self._is_multiway else self.max_exhaustive_categories
        return with_category_search(params, self, data.schema, most)

    def _train(
        self, context: FitContext, earlier: None, given: Any = None, table: Any = None
    ) -> None:
        if self.n_iter_no_change is None:
            super()._train(context, earlier)
        elif given is None:
            pruning.grow_to_validated_depth(self, context, super()._train, table)
        else:
            pruning.grow_until_stalled(self, context, super()._train, given)

    @property
    def max_features_(self) -> int:
        """The number of features that each node draws."""
        return resolve_max_features(self.max_features, self.n_features_in_)

    @interruptible()
    def cost_complexity_pruning_path(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """The ``ccp_alphas`` at which pruning cuts a tree grown on these rows, and the total
        ``impurities`` of the leaves that are left, as in scikit-learn."""
        return pruning.complexity_path(self, X, y, sample_weight)
