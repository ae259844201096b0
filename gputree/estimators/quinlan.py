"""ID3 and C4.5."""

from collections.abc import Sized
from dataclasses import replace
from itertools import count
from typing import Any, ClassVar, Self

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.training_data import TrainingData
from gputree.ensemble.context import FitContext
from gputree.estimators._core.parameters import integers, parameter, parameters, reals, shares
from gputree.estimators._core.tasks import Classifier
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.estimators.tree import DecisionTreeClassifier
from gputree.growth.params import MULTIWAY, C45Options, MultiwayOptions, TreeParams
from gputree.kernels.layouts import ENTROPY, MAX_BINS
from gputree.model.model import C45
from gputree.model.schema import Categories, Schema


@parameters
class _Quinlan(Classifier, DecisionTree):
    max_depth: int | None = parameter(integers(1), default=None)

    _unless_set: ClassVar[dict[str, Any]] = DecisionTree._unless_set | {"max_bins": MAX_BINS}

    def _multiway(self, **limits: Any) -> DecisionTreeClassifier:
        """The multi-way CART tree whose parameters this one starts from."""
        shared = {name: getattr(self, name) for name in _Quinlan._get_param_names()}
        tree = DecisionTreeClassifier(criterion="entropy", categorical_split="multiway")
        return tree.set_params(**shared, **limits)


@parameters
class ID3Classifier(_Quinlan):
    """Quinlan's ID3: the split of most information gain, with a branch for each category.

    Missing is a category of its own, and numeric columns get binary cuts. A node with no gain is
    a leaf.

    Parameters
    ----------
    chi2_alpha : float, optional
        Allows only splits that are associated with the class at this level of significance.
    max_bins : int, optional
        65,535 by default, so that the cuts are exact unless a column has more distinct values.
    max_depth, max_leaf_nodes, min_samples_leaf, max_categories, max_time
        As for ``DecisionTreeClassifier``.
    device, categorical_features, missing_values, n_jobs, random_state, verbose
        As for ``DecisionTreeClassifier``.

    Examples
    --------
    >>> from gputree import ID3Classifier
    >>> tree = ID3Classifier().fit([["red"], ["green"], ["blue"]], ["stop", "go", "stop"])
    >>> tree.tree_.children(0)
    [1, 2, 3]
    """

    chi2_alpha: float | None = parameter(reals(0.0, 1.0, "neither"), default=None)
    max_leaf_nodes: int | None = parameter(integers(2), default=None)
    min_samples_leaf: float = parameter(integers(1), shares("neither"), default=1)

    @property
    def _criterion_name(self) -> str:
        return "entropy"

    def _member_params(
        self, data: TrainingData, n_candidates: int, *, shuffle_features: bool
    ) -> TreeParams:
        tree = self._multiway(
            max_leaf_nodes=self.max_leaf_nodes, min_samples_leaf=self.min_samples_leaf
        )
        options = tree._multiway_options._replace(needs_gain=True, chi2_alpha=self.chi2_alpha)
        params = tree._member_params(data, n_candidates, shuffle_features=shuffle_features)
        return params._replace(multiway=options)


@parameters
class C45Classifier(_Quinlan):
    """Quinlan's C4.5, release 8, as in Weka's J48.

    It splits by gain ratio, with a branch for every declared category, and prunes by a pessimistic
    estimate of error. A row with a missing value goes down every branch in part, both in training
    and in prediction; ``apply`` follows the heaviest.

    Parameters
    ----------
    confidence : float, default=0.25
        The confidence factor of pruning, up to 0.5. A smaller one prunes more.
    min_samples_leaf : int, default=2
        The rows, counted by weight, that at least two branches of a split must hold.
    pruning : bool, default=True
        Whether to prune the grown tree.
    subtree_raising : bool, default=True
        Whether pruning may replace a node with the subtree of its heaviest branch.
    max_bins : int, optional
        65,535 by default, so that the cuts are exact unless a column has more distinct values.
    max_depth, max_categories, max_time
        As for ``DecisionTreeClassifier``.
    device, categorical_features, missing_values, n_jobs, random_state, verbose
        As for ``DecisionTreeClassifier``.

    Examples
    --------
    >>> from gputree import C45Classifier
    >>> tree = C45Classifier().fit([[1], [2], [3], [8], [9]], ["a", "a", "a", "b", "b"])
    >>> tree.predict_proba([[3], [float("nan")]])
    array([[1. , 0. ],
           [0.6, 0.4]])
    """

    confidence: float = parameter(reals(0.0, 0.5, "right"), default=0.25)
    min_samples_leaf: int = parameter(integers(1), default=2)
    pruning: bool = parameter("boolean", default=True)
    subtree_raising: bool = parameter("boolean", default=True)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a table, as ``DecisionTreeClassifier.fit`` does.

        Where a rule counts the classes, it counts all that a pandas categorical ``y`` declares.
        """
        declared = getattr(getattr(y, "dtype", None), "categories", ())
        n_declared = len(declared) if isinstance(declared, Sized) else 0
        return self._fit(X, Labels(y, sample_weight), n_declared=n_declared)

    @property
    def _criterion_name(self) -> str:
        """In an ensemble, where a missing value takes one branch. ``_train`` names a lone tree."""
        return "gain_ratio"

    def _member_params(
        self, data: TrainingData, n_candidates: int, *, shuffle_features: bool
    ) -> TreeParams:
        params = self._multiway()._member_params(data, n_candidates, shuffle_features=False)
        return params._replace(multiway=self._multiway_options(data.schema))

    def _multiway_options(self, schema: Schema, n_declared: int = 0) -> MultiwayOptions:
        arity = schema.n_codes().astype(np.int32)
        confidence = float(self.confidence) if self.pruning else None
        options = C45Options(
            float(self.min_samples_leaf), confidence, self.subtree_raising, arity, n_declared
        )
        return MultiwayOptions(ENTROPY, by_ratio=True, categorical_split=MULTIWAY, c45=options)

    def _train(self, context: FitContext, earlier: None, n_declared: int = 0) -> None:
        categories = {j: _all_coded(known) for j, known in context.data.schema.categories.items()}
        schema = replace(context.data.schema, categories=categories)
        params = context.params._replace(multiway=self._multiway_options(schema, n_declared))
        super()._train(context._replace(params=params), earlier)
        self._fitted_model = replace(self._model, cache={}, schema=schema, criterion=C45)


def _all_coded(known: Categories) -> Categories:
    """Give a code even to declared categories that no row has, so that each gets a branch."""
    if len(known.codes) > MAX_BINS:
        return known
    fresh = count(known.n_codes)
    return known._replace(codes=tuple(next(fresh) if code < 0 else code for code in known.codes))
