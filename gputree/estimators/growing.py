"""The parameters that say how a tree grows, which trees and forests share."""

import math
from numbers import Integral
from typing import Any, ClassVar

from gputree.data.dataset import Binned
from gputree.estimators.base import Estimator
from gputree.estimators.declaring import integers, one_of, parameters, reals, shares
from gputree.estimators.tasks import Classifier
from gputree.growth.recipe import Recipe
from gputree.kernels.layouts import ENTROPY, GINI, SQUARED_ERROR, TWO_CLASS_GINI, Rules

UNLIMITED_DEPTH = 2**31 - 1
CLASS_CRITERIA = [one_of("gini", "entropy", "log_loss")]
NUMBER_CRITERIA = [one_of("squared_error", "friedman_mse")]


@parameters
class Growing(Estimator):
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "max_depth": [integers(1), None],
        "min_samples_split": [integers(2), shares("right")],
        "min_samples_leaf": [integers(1), shares("neither")],
        "min_weight_fraction_leaf": [reals(0.0, 0.5, "both")],
        "max_features": [integers(1), shares("right"), one_of("sqrt", "log2", "third"), None],
        "max_leaf_nodes": [integers(2), None],
        "min_impurity_decrease": [reals(0.0, None, "left")],
        "ccp_alpha": [reals(0.0, None, "left")],
        "monotonic_cst": ["array-like", None],
    }

    def _tree_recipe(
        self, data: Binned, n_candidates: int, *, random_cuts: bool, shuffled: bool
    ) -> Recipe:
        """With ``shuffled``, ties between features are broken at random even if all are drawn."""
        criterion, width = SQUARED_ERROR, 3
        if isinstance(self, Classifier):
            width = 1 + max(2, len(data.classes))
            criterion = (
                ENTROPY if self.criterion != "gini" else GINI if width > 3 else TWO_CLASS_GINI
            )
        n_drawn = self._n_drawn(n_candidates)
        rules = Rules(
            criterion=criterion,
            width=width,
            max_depth=int(self.max_depth or UNLIMITED_DEPTH),
            min_rows_split=max(2, _rows(self.min_samples_split, data.n_rows)),
            min_rows_leaf=_rows(self.min_samples_leaf, data.n_rows),
            n_drawn=n_drawn,
            shuffled=shuffled or n_drawn < n_candidates,
            random_cuts=random_cuts,
            heavier_by_rows=False,
        )
        max_leaves = binding_leaf_limit(self.max_leaf_nodes, rules, data.n_rows)
        limits = float(self.min_weight_fraction_leaf), float(self.min_impurity_decrease)
        return Recipe(rules, max_leaves, *limits, ccp_alpha=float(self.ccp_alpha))

    def _n_drawn(self, n: int) -> int:
        wanted = self.max_features
        if isinstance(wanted, str):
            return max(
                1, {"sqrt": math.isqrt(n), "log2": n.bit_length() - 1, "third": n // 3}[wanted]
            )
        if isinstance(wanted, Integral):
            return min(int(wanted), n)
        return n if wanted is None else max(1, int(wanted * n))

    @property
    def _criterion_name(self) -> str:
        return {"log_loss": "entropy", "friedman_mse": "squared_error"}.get(
            self.criterion, self.criterion
        )


def _rows(limit: float, n_rows: int) -> int:
    return int(limit) if isinstance(limit, Integral) else math.ceil(limit * n_rows)


def binding_leaf_limit(max_leaf_nodes: int | None, rules: Rules, n_rows: int) -> int:
    """The limit, or 0 where no tree can pass it, which spares best-first growth."""
    most = min(n_rows, 1 << min(rules.max_depth, 32))
    return int(max_leaf_nodes) if max_leaf_nodes and max_leaf_nodes < most else 0
