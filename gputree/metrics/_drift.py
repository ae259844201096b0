"""How far each feature's distribution has moved since training.

Rows are counted in groups, which are divided at the model's own thresholds or between its codes of
categories. The counts can therefore travel with a model, and add no value of the table to it.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency

from gputree.data.binned_table import values_of_rows
from gputree.data.dataset import Dataset
from gputree.metrics._checks import Floats
from gputree.metrics._features import categories_by_code, open_features, sample_rows
from gputree.model.model import Model, model_of
from gputree.model.trees import thresholds_by_feature

COUNTS_KEY = "feature_counts"  # in ``metadata_``
_MOST_ROWS = 50_000
_N_GROUPS = 10  # of a numeric feature, as is usual for this index
_COMMON_SHARE = 0.02  # A category with so many of the rows has a group to itself.
_MOST_NODES = 1 << 21  # So many splits of a large forest hold every feature that matters.


class Drift(NamedTuple):
    """One feature's rows in each group, in training and now. The last group is the missing values.

    Attributes
    ----------
    feature : str
    psi : float
        The population stability index: the sum of (p - q) ln(p / q) over the groups' shares, where
        an empty group counts as half a row. By custom, 0.1 is a moderate shift, and 0.25 is
        a large one.
    p_value : float
        The chance of so large a difference between two samples of one population, by the
        G-test. A small table has a high index by chance alone.
    train_shares, shares : ndarray of shape (n_groups,)
    edges : ndarray of shape (n_groups - 2,), or None for categories
        Group i holds the values above ``edges[i - 1]``, up to and including ``edges[i]``. Dates
        and durations are in seconds.
    categories : list of n_groups - 1 lists, or None for numbers
        The categories of each group. One that the model does not know counts as missing.
    """

    feature: str
    psi: float
    p_value: float
    train_shares: Floats
    shares: Floats
    edges: Floats | None
    categories: list[list[Any]] | None


def remember_features(estimator: Any, X_train: Any) -> None:
    """Keep in ``estimator.metadata_`` the counts that `drift` needs of the training rows.

    They are saved with the model, and hold no value that it does not hold already.
    ``gputree train`` does this for every model.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> X = [[1], [2], [3], [4]]
    >>> remember_features(tree := DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X)
    >>> drift(tree, [[3], [5]])[0].shares
    array([0., 1., 0.])
    """
    estimator.metadata_[COUNTS_KEY] = _count_features(estimator, X_train)


def drift(estimator: Any, X: Any, X_train: Any = None) -> list[Drift]:
    """Compare the distribution of each feature that the model uses with that of training.

    A numeric feature has up to ten groups, divided at the model's thresholds that are nearest to
    the deciles of training. Each common category is a group, and the rare ones are pooled. Rows
    count alike, whatever their weights, and at most 50,000 random rows of a table are counted.

    Parameters
    ----------
    estimator : a fitted gputree estimator
    X : table
        The rows to judge.
    X_train : table, optional
        It is needed unless the model is from ``gputree train``, or `remember_features` was called.

    Returns
    -------
    list of Drift
        From the highest index to the lowest. Features that no split uses are left out.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> X = {"age": [20, 30, 40, 50]}
    >>> tree = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    >>> [age] = drift(tree, {"age": [25, 45, 55, 65]}, X)
    >>> age.edges, age.shares, round(age.psi, 3)
    (array([35.]), array([0.25, 0.75, 0.  ]), 0.275)
    """
    model = model_of(estimator)
    if X_train is not None:
        counted = _count_features(estimator, X_train)
    elif (counted := estimator.metadata_.get(COUNTS_KEY)) is None:
        raise ValueError(
            "The model holds no counts of its training rows. Pass those rows as X_train, or call "
            "remember_features(model, X_train) before you save it."
        )
    column_of = _sample(estimator, X)
    used = _thresholds(model)  # Pruning may have dropped a feature since it was counted.
    kept = [own for own in counted if own["feature"] in used]
    found = [_compare(model, column_of(own["feature"]), **own) for own in kept]
    return sorted(found, key=lambda one: -one.psi)


def _sample(estimator: Any, X: Any) -> Callable[[int], Floats]:
    """A function that gives any column of some rows. A sparse table stays sparse meanwhile."""
    if isinstance(X, Dataset) and X.sample_weight is not None and not X.sample_weight.all():
        X = X[X.sample_weight != 0]  # An old file lacks the features of the other rows.
    schema = model_of(estimator).schema
    table = open_features(estimator, X)
    is_sparse = not schema.categories and table.sparse_rows() is not None
    rows = sample_rows(np.arange(table.n_rows), _MOST_ROWS, 1 if is_sparse else table.n_columns)
    values = values_of_rows(table, schema, rows)
    if not is_sparse:
        return lambda j: values[:, j].astype(np.float64)
    by_column = values.tocsc()
    return lambda j: by_column[:, [j]].toarray().ravel().astype(np.float64)


def _count_features(estimator: Any, X: Any) -> list[dict[str, Any]]:
    """Plain values, which a model file can hold."""
    model = model_of(estimator)
    column_of = _sample(estimator, X)
    counted = []
    for j, thresholds in _thresholds(model).items():
        column = column_of(j)
        if (known := model.schema.categories.get(j)) is None:
            edges = _near_deciles(column, thresholds[np.isfinite(thresholds)])
        else:
            edges = _between_codes(column, known.n_codes)
        counts = _counts(column, edges)
        counted.append({"feature": j, "edges": edges.tolist(), "counts": counts.tolist()})
    return counted


def _thresholds(model: Model) -> dict[int, Floats]:
    return thresholds_by_feature(model.trees.nodes[:_MOST_NODES])


def _near_deciles(column: Floats, candidates: Floats) -> Floats:
    if not len(candidates):
        return candidates
    counts = _counts(column, candidates)[:-1]
    deciles = counts.sum() * np.arange(1, _N_GROUPS) / _N_GROUPS
    distances = np.abs(counts.cumsum()[:-1] - deciles[:, None])
    return np.unique(candidates[distances.argmin(axis=1)])


def _between_codes(column: Floats, n_codes: int) -> Floats:
    gaps = np.arange(0.5, n_codes - 1, dtype=np.float64)
    if n_codes <= 2 * _N_GROUPS:
        return gaps
    is_common = _counts(column, gaps)[:-1] >= _COMMON_SHARE * len(column)
    return np.union1d(gaps[is_common[:-1] | is_common[1:]], _near_deciles(column, gaps))


def _counts(column: Floats, edges: Floats) -> NDArray[np.intp]:
    groups = np.where(np.isnan(column), len(edges) + 1, np.searchsorted(edges, column))
    return np.bincount(groups, minlength=len(edges) + 2)


def _compare(
    model: Model, column: Floats, feature: int, edges: list[float], counts: list[int]
) -> Drift:
    both = np.array([counts, _counts(column, np.array(edges))])
    totals = both.sum(axis=1, keepdims=True)
    filled = both[:, both.any(axis=0)]
    p, q = np.maximum(filled, 0.5) / totals
    # Pearson's test would raise an alarm for a single row in a rare group.
    p_value = chi2_contingency(filled, lambda_="log-likelihood").pvalue
    figures = float((p - q) @ np.log(p / q)), float(p_value)
    train_shares, shares = both / totals
    found = Drift(model.schema.name(feature), *figures, train_shares, shares, np.array(edges), None)
    if (known := model.schema.categories.get(feature)) is None:
        return found
    by_code = categories_by_code(known)
    codes = np.split(np.arange(len(by_code)), np.ceil(edges).astype(np.intp))
    groups = [list(chain.from_iterable(by_code[code] for code in own)) for own in codes]
    return found._replace(edges=None, categories=groups)
