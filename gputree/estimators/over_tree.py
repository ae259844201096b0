"""What bagging and AdaBoost share: a gputree tree as ``estimator``."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from gputree.estimators.base import Estimator
from gputree.estimators.declaring import parameters
from gputree.estimators.tasks import Classifier
from gputree.estimators.tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor


@parameters
class OverTree(Estimator):
    estimator: Any = field(default=None, kw_only=False)

    _default_depth: ClassVar[int | None] = None

    def _given_tree(self) -> DecisionTree:
        if self.estimator is not None:
            return clone(self.estimator)
        return self._tree_class().set_params(max_depth=self._default_depth)

    @property
    def _tree_class(self) -> type[DecisionTree]:
        return DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor

    def _check_parameters(self) -> None:
        super()._check_parameters()
        tree, kind = self.estimator, type(self.estimator)
        if tree is None:
            return
        same_task = isinstance(tree, Classifier) == isinstance(self, Classifier)
        if not (isinstance(tree, DecisionTree) and same_task):
            raise TypeError(
                f"estimator is a {kind.__module__.split('.')[0]} {kind.__name__}, but "
                f"{type(self).__name__} takes only a gputree tree. "
                f"Use gputree.{self._tree_class.__name__}."
            )
        tree._validate_params()
        tree._check_parameters()
        if getattr(tree, "n_iter_no_change", None):
            raise ValueError("An ensemble's trees get no X_val. Set n_iter_no_change=None on them.")
        for name in ("device", "max_bins", "categorical_features"):
            ours, its = getattr(self, name), getattr(tree, name)
            if self._is_set(name) and not tree._is_default(name) and not np.array_equal(ours, its):
                raise ValueError(f"{name}={ours!r}, but estimator has {its!r}. Set only one.")

    def _is_set(self, name: str) -> bool:
        value = getattr(self, name)
        return not (value is None or np.isscalar(value)) or value != getattr(Estimator, name)

    def _setting(self, name: str) -> Any:
        """The table is binned once for all trees, so one value serves: ours, or else the tree's."""
        inherits = self.estimator is not None and not self._is_set(name)
        return getattr(self.estimator if inherits else self, name)
