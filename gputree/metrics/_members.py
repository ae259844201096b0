"""How much the trees of a forest agree, and so how much averaging them can gain."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gputree.data.labels.targets import check_y
from gputree.data.labels.weights import check_weights
from gputree.kernels.devices import to_host
from gputree.metrics._checks import Floats, check_count
from gputree.model.model import Aggregation, model_of


class TreeCorrelation(NamedTuple):
    """The terms of s^2 (rho + (1 - rho) / B), the variance of the mean of B trees.

    Attributes
    ----------
    correlation : float
        rho: the mean covariance of two different trees, over s^2. NaN if no tree varies.
    tree_variance : float
        s^2: the mean variance of one tree.
    n_trees : int
        B.
    """

    correlation: float
    tree_variance: float
    n_trees: int

    def variance(self, n_trees: float | None = None) -> float:
        """What averaging leaves: with the forest's trees, or with ``n_trees``, which may be inf."""
        n = self.n_trees if n_trees is None else n_trees
        rho = self.correlation
        check_count("n_trees", n)
        return self.tree_variance * (rho + (1 - rho) / n) if self.tree_variance else 0.0


def tree_correlation(
    forest: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> TreeCorrelation:
    """The mean correlation between the trees of a fitted forest or bagging model, over rows.

    With ``y``, it is that of the trees' errors: the part that more trees cannot average away.
    Without, it is that of their predictions, which good trees share because they are good.
    Use rows that training did not see. Classifiers are compared by their class fractions, with
    the variances of more than two classes added up.

    Examples
    --------
    >>> from gputree import RandomForestRegressor
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
    >>> tree_correlation(RandomForestRegressor(5, bootstrap=False).fit(X, y), X)
    TreeCorrelation(correlation=1.0, tree_variance=1.25, n_trees=5)
    """
    model = model_of(forest)
    n_trees = len(model)
    if n_trees < 2:
        raise ValueError("A correlation needs two trees or more. Pass a forest.")
    first = next(outputs := member_outputs(forest, X))
    n_rows = len(first)
    weights = check_weights(sample_weight, n_rows, negative_weights="keep")
    truth = np.zeros((1, 1))
    if y is not None:
        column = check_y(y, n_rows, "y")[:, None]
        truth = column.astype(np.float64) if model.classes is None else column == model.classes
        if model.classes is not None and not truth.any():
            raise ValueError(
                f"y holds {column[0].tolist()[0]!r} and none of the forest's classes, which are "
                f"{model.classes.tolist()[:20]}. Pass labels like those of training."
            )

    def variance(values: Floats) -> float:
        values = values[:, 1:] if model.n_classes == 2 else values
        deviations = values - np.average(values, 0, weights)
        return float(np.average(deviations**2, 0, weights).sum())

    # The variance of a sum holds every covariance, so no pair of trees need be compared.
    total: Any = 0.0
    variances = 0.0
    for output in chain([first], outputs):
        errors = output - truth
        total = total + errors
        variances = variances + variance(errors)
    rho = (variance(total) - variances) / ((n_trees - 1) * variances) if variances else np.nan
    return TreeCorrelation(rho, variances / n_trees, n_trees)


def member_outputs(forest: Any, X: Any) -> Iterator[Floats]:
    """Each tree's prediction: [rows, classes or 1]."""
    model = model_of(forest)
    if not model.is_bagged or not hasattr(forest, "estimators_"):
        raise TypeError(
            f"A {type(forest).__name__} is not a mean of trees. Pass a forest or a bagging model."
        )
    if isinstance(model.classes, list):
        raise ValueError("This needs a classifier of one output. Fit one to each column of y.")
    for tree in forest.estimators_:
        if model.classes is None:
            yield np.column_stack([to_host(tree.predict(X))])
        elif model.aggregation == Aggregation.VOTE:
            yield (to_host(tree.predict(X))[:, None] == model.classes).astype(np.float64)
        else:
            yield to_host(tree.predict_proba(X))
