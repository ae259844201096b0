"""What every estimator of one tree shares."""

import time
from typing import Any, Self

from gputree.data.cautions import warn
from gputree.data.training_data import TrainingData
from gputree.ensemble.bagging import BaggingParams, grow_bagged
from gputree.ensemble.context import FitContext
from gputree.estimators._core.class_weights import class_factors, weights_times
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.parameters import integers, parameter, parameters
from gputree.estimators._trees import pruning
from gputree.growth.params import TreeParams
from gputree.kernels import devices
from gputree.kernels.layouts import Array
from gputree.model.checks import require
from gputree.model.tree import Tree, view_of
from gputree.model.trees import on_host

_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_ROWS = 10
_REMEDIES = "leave it out with max_categories, or discount it with criterion='gain_ratio' (C4.5)"


def category_counts(data: TrainingData) -> dict[int, int]:
    """How many categories training meets in each categorical column."""
    return {
        j: len(known.codes) - known.codes.count(-1) for j, known in data.schema.categories.items()
    }


def warn_of_identifiers(
    data: TrainingData, remedy: str, excluded_features: tuple[int, ...] = ()
) -> None:
    least = max(_IDENTIFIER_SHARE * data.n_rows, _IDENTIFIER_ROWS)
    for j, n in category_counts(data).items():
        if n >= least and j not in excluded_features:
            warn(
                f"Column {data.schema.name(j)!r} has {n:,} categories in {data.n_rows:,} rows, and "
                "looks like an identifier: a split on it fits these rows and predicts no others. "
                f"Drop it, {remedy}."
            )


@parameters
class DecisionTree(Estimator):
    max_categories: int | None = parameter(integers(1), default=None)

    @property
    def _criterion_name(self) -> str:
        raise NotImplementedError

    def _member_params(
        self, data: TrainingData, n_candidates: int, *, shuffle_features: bool
    ) -> TreeParams:
        """The parameters of this tree, alone or in an ensemble, on ``n_candidates`` features.

        Averaged trees have ``shuffle_features``: ties between features are broken at random even if
        all are drawn.
        """
        raise NotImplementedError

    def _tree_params(self, data: TrainingData) -> TreeParams:
        params = self._member_params(data, data.schema.n_features, shuffle_features=False)
        if params.ordinals is None:
            warn_of_identifiers(data, _REMEDIES, params.excluded_features)
        return params

    def _excluded_features(self, data: TrainingData) -> tuple[int, ...]:
        most = self.max_categories
        return tuple(j for j, n in category_counts(data).items() if most and n > most)

    def _class_factors(self, data: TrainingData) -> Any:
        return class_factors(getattr(self, "class_weight", None), data)

    def _train(self, context: FitContext, earlier: None) -> None:
        data = context.data
        weights = weights_times(data.weights, self._class_factors(data), data.communicator)
        params = context.params._replace(max_time=context.deadline - time.monotonic())
        [tree] = grow_bagged(context._replace(params=params), BaggingParams(weights), range(1))
        context.should_stop(1)
        self._keep(context, on_host(tree), self._criterion_name)

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self._model) == 1, "several trees in a single tree's file")

    @property
    def tree_(self) -> Tree:
        """The nodes of the fitted tree, as arrays."""
        return view_of(self._model)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Array:
        """The index in ``tree_`` of each row's leaf."""
        return self._predict_input(X).leaves()[:, 0]

    def decision_path(self, X: Any) -> Any:
        """A sparse (n_rows, n_nodes) matrix that marks the nodes which each row passes."""
        return self.tree_.paths_to(devices.to_host(self.apply(X)))

    def prune(
        self,
        method: str,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        alpha: float | None = None,
        confidence: float | None = None,
        subtree_raising: bool | None = None,
    ) -> Self:
        """A new fitted estimator with a pruned copy of this one's tree.

        Parameters
        ----------
        method : {"reduced_error", "cost_complexity", "pessimistic", "chi2", "mdl"}
            The last three are for classes only. ``docs/textbook.md`` describes each.
        X, y, sample_weight : optional
            Validation rows for the first two methods. For the others, the training rows; by
            default they use the counts in the tree.
        alpha : float, optional
            For "chi2", the level of significance: 0.05 by default. For "cost_complexity", the
            cost of a leaf, in place of validation rows.
        confidence : float, optional
            For "pessimistic": 0.25 by default, and less prunes more.
        subtree_raising : bool, optional
            For "pessimistic"; by default, whenever the training rows are given.

        Examples
        --------
        >>> from gputree import DecisionTreeClassifier
        >>> tree = DecisionTreeClassifier().fit([[1], [2], [3], [7], [8]], [0, 1, 0, 1, 1])
        >>> pruned = tree.prune("reduced_error", [[2], [9]], [0, 1])
        >>> tree.get_n_leaves(), pruned.get_n_leaves()
        (4, 2)
        """
        options = {"alpha": alpha, "confidence": confidence, "subtree_raising": subtree_raising}
        given = {name: value for name, value in options.items() if value is not None}
        trees = pruning.prune(self, method, (X, y, sample_weight), given)
        return self._with_model(self._model.with_trees(trees).without_unused_values())
