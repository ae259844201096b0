"""The members of forests, bagging and AdaBoost, which are all like one gputree tree."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.tasks import Classifier
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, Members
from gputree.model.schema import as_markers


class TreeEnsemble(Estimator):
    n_estimators: int  # Each subclass declares the parameter, with its own default and position.

    @property
    def _template(self) -> DecisionTree:
        """An unfitted tree with the members' parameters."""
        raise NotImplementedError

    @property
    def _n_rounds(self) -> int:
        return int(self.n_estimators)

    def _steps_for_a_gpu(self, n_rows: int, n_columns: int, n_outputs: int) -> int:
        return self._template._steps_for_a_gpu(n_rows, n_columns, n_outputs) * self._n_rounds

    def _main_kernel(self, n_outputs: int, is_weighted: bool) -> str | None:
        return self._template._main_kernel(n_outputs, is_weighted)

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree with the parameters of the members."""
        return self.estimators_.template

    @property
    def estimators_(self) -> Members:
        """The fitted trees, as a read-only sequence of estimators."""
        return Members(self, self._template)


def tree_class(ensemble: Any) -> Any:
    return DecisionTreeClassifier if isinstance(ensemble, Classifier) else DecisionTreeRegressor


def base_tree(ensemble: Any, default_depth: int | None = None) -> DecisionTree:
    """An unfitted tree with the parameters of the ensemble's members."""
    given = ensemble.estimator
    tree = tree_class(ensemble)(max_depth=default_depth) if given is None else clone(given)
    tree.device, tree.n_jobs = ensemble._setting("device"), ensemble._setting("n_jobs")
    return tree


def check_base_tree(ensemble: Any) -> None:
    if (tree := ensemble.estimator) is None:
        return
    same_task = isinstance(tree, Classifier) == isinstance(ensemble, Classifier)
    if not (isinstance(tree, DecisionTree) and same_task):
        raise TypeError(
            f"estimator is a {type(tree).__module__.split('.')[0]} {type(tree).__name__}, but "
            f"{type(ensemble).__name__} takes only a gputree tree. "
            f"Use gputree.{tree_class(ensemble).__name__}."
        )
    tree._validate_params()
    tree._check_parameters()
    if getattr(tree, "n_iter_no_change", None):
        raise ValueError("An ensemble's trees get no X_val. Set n_iter_no_change=None on them.")
    shared = "device", "max_bins", "categorical_features", "missing_values", "negative_weights"
    for name in shared:
        ours = getattr(ensemble, name)
        its = getattr(tree, name)
        if name == "missing_values":
            agree = as_markers(ours) == as_markers(its)
        else:
            agree = np.array_equal(ours, its)
        if ensemble._is_set(name) and tree._is_set(name) and not agree:
            raise ValueError(f"{name}={ours!r}, but estimator has {its!r}. Set only one.")
