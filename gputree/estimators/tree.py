"""The single decision tree."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gputree.criteria import Criterion, Supports, criterion_named, criterion_names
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
from gputree.estimators._core.estimator import Estimator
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
    reals,
)
from gputree.estimators._core.signed_weights import least_leaf_share
from gputree.estimators._core.tasks import Classifier, Regressor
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
from gputree.kernels.layouts import (
    SplitParams,
    TreeLimits,
)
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
class _Cart(CartParameters, DecisionTree):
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
        return bool(on_host or self.max_categories or self.min_impurity)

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
            is_bad = allowed.is_outside(data.targets)
            refuse_targets(f"{subject} needs {allowed.words}", is_bad, data.targets, "y", data.kept)

    def _row_search(self, data: TrainingData, n_classes: int) -> RowSearch | None:
        if not self._searches_rows(data.n_outputs):
            return None
        targets = np.ascontiguousarray(data.labels if n_classes else data.targets, np.float64)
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


@parameters
class DecisionTreeClassifier(Classifier, _Cart):
    """A classification tree (CART), grown from histograms.

    It takes scikit-learn's parameters, and those that all gputree estimators have. A ``y`` of
    several columns gives one tree that predicts all of them, and whose impurity is their mean.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        How a split is judged. "log_loss" is another name for "entropy". The gain ratio chooses
        among the features of at least average gain.
    splitter : {"best", "random"}, default="best"
        "random" tries one random cut for each drawn feature.
    max_depth : int, optional
        The most splits between the root and a leaf.
    max_leaf_nodes : int, optional
        The most leaves. With this limit, the leaf of greatest gain is split first.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that may be split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf. At 0, negative weights still get a limit that
        keeps them from cancelling; any other value takes its place.
    min_impurity_decrease : float, default=0.0
        The least decrease of impurity from a split, times the node's share of the total weight.
    max_features : int, float, {"sqrt", "log2", "third"}, optional
        Features drawn at each node; all by default. If none of them can split, more are drawn.
    categorical_split : {"subset", "one_vs_rest", "multiway"}, default="subset"
        "multiway" gives each category a branch, and missing values one of their own.
    numeric_branches : int, default=2
        The most intervals into which a node cuts a numeric column, up to 256.
    max_categories : int, optional
        Columns with more categories are left out.
    max_exhaustive_categories : int or None, default=16
        In a column of more categories, a node sorts them by their smoothed mean targets, and takes
        from the gain of a cut the share that noise would explain. None searches the subsets of
        every column with no such correction, even of an ordered categorical. Multi-way and
        one-vs-rest splits, and the criteria "gain_ratio" and "sdr", always search as with None.
    category_smoothing : float, default=10.0
        The rows of the node's mean that are added to each category's mean, for that order.
    monotonic_cst : array of shape (n_features,) or dict, optional
        1 where the prediction must rise with a column, -1 where it must fall, and otherwise 0. A
        dict's keys are columns. With two classes, it limits the probability of the second.
    min_impurity : float, default=0.0
        A node of less impurity counts as pure.
    chi2_alpha : float, optional
        Allows only splits that are associated with the class at this level of significance.
    n_iter_no_change : int, optional
        Stops once so many levels have not improved the score on ``fit``'s ``X_val`` and
        ``y_val``, and keeps the best depth. Without them, a held-out quarter of the rows chooses
        the depth, and the tree is then grown on all rows.
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning. See also ``prune``.
    max_time : float, optional
        Seconds after which growth ends. The model then depends on the machine.
    class_weight : dict, list of dicts or "balanced", optional
        A factor for the weights of each class's rows. "balanced" counts rows, whatever they weigh;
        see ``balanced_weights``. Several outputs take a dict for each, and their weights are
        multiplied.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        Where to train and predict. The fitted model is the same on each. "cuda" never falls back to
        the CPU.
    max_bins : int, optional
        The most bins into which a column is divided, from 2 to 65,535. By default 255, or those of
        a ``Dataset``. The tree is exact where no feature has more distinct values. From 255 up,
        categories that repeat may get more bins.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        Which columns are categories. A list of names, positions or booleans adds to the text
        columns.
    missing_values : number, str or list, optional
        Values that mean "missing" in any column, besides NaN and null, such as -999. The model
        keeps them, and applies them in every prediction.
    negative_weights : {"error", "keep", "drop", "absolute"}, optional
        Whether rows of negative weight are refused, as by default, kept, dropped, or made positive.
        Under "keep", sums of weights are signed, and a split needs a positive one on each side.
    n_jobs : int, optional
        The number of threads; all usable cores by default. It does not change the model.
    random_state : int or RandomState, optional
        The seed of all random draws.
    verbose : int, default=0
        Whether to show a progress bar, and then ``path_``.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    metadata_ : dict
        Plain values of your own, which ``save`` stores with the model. A fit empties it.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1, "red"], [2, "blue"], [3, "red"]], [0, 1, 0])
    >>> tree.predict([[9, "blue"]])
    array([1])
    """

    criterion: str = parameter(one_of(*criterion_names(for_classes=True)), default="gini")
    class_weight: Any = parameter(dict, list, one_of("balanced"), default=None)
    chi2_alpha: float | None = parameter(reals(0.0, 1.0, "neither"), default=None)


@parameters
class DecisionTreeRegressor(Regressor, _Cart):
    """A regression tree (CART), grown from histograms.

    Its parameters are those of ``DecisionTreeClassifier``, without ``class_weight`` and
    ``chi2_alpha``. ``criterion`` is one of:

    - "squared_error", the default.
    - "absolute_error", whose leaves hold weighted medians, so that outliers matter less.
    - "poisson", half the Poisson deviance, for counts. No leaf has a mean of 0.
    - "sdr", the standard deviation less the weighted mean of the children's.

    Several outputs are scaled to the same spread before their impurities are averaged, so that
    none decides the splits by its unit.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [9]], [1, 2, 7]).predict([[0]])
    array([1.5])
    """

    criterion: str = parameter(one_of(*criterion_names(for_classes=False)), default="squared_error")


class Members(Sequence[Any]):
    """An ensemble's ``estimators_``. Each is made when asked for, and shares its memory."""

    def __init__(self, ensemble: Estimator, template: DecisionTree) -> None:
        names = ("device_", "classes_", "_fitted_seed", "_fitted_path")
        self._model = ensemble._model
        self.template = template
        self._shared = {name: vars(ensemble)[name] for name in names if name in vars(ensemble)}

    def __len__(self) -> int:
        return len(self._model)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[t] for t in chosen]
        member = self.template._unfitted_copy()
        model = self._model.take(chosen, chosen + 1).without_unused_values()
        member.__dict__.update(self._shared, metadata_={}, _fitted_model=model)
        return member
