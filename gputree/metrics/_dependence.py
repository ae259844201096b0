"""How a model's mean prediction changes with one feature."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from gputree.data.binned_table import values_of_rows
from gputree.data.tables.kinds import open_table
from gputree.kernels import devices
from gputree.metrics._checks import Floats, check_count, check_total, checked_weights
from gputree.metrics._features import categories_by_code, open_features, sample_rows
from gputree.model.model import model_of
from gputree.model.schema import Schema, column_position
from gputree.prediction import outputs
from gputree.prediction.inputs import PredictInput


class PartialDependence(NamedTuple):
    """The result of `partial_dependence`.

    Attributes
    ----------
    values : ndarray of shape (n_points,)
        Numbers, categories, durations or dates. Dates that had a time zone are in UTC.
    average : ndarray of shape (n_points,) or (n_points, n_columns)
        The mean of ``predict``, or for a classifier of ``predict_proba``, at each value.
    missing : float, ndarray or None
        The same mean where the feature is missing; None if no row lacks it.
    """

    values: NDArray[Any]
    average: Floats
    missing: Any


def partial_dependence(
    estimator: Any,
    X: Any,
    feature: str | int,
    sample_weight: ArrayLike | None = None,
    *,
    n_points: int = 20,
    max_rows: int = 1000,
) -> PartialDependence:
    """Give every row the same value of one feature, and average the model's predictions.

    This shows what the model does, and not what the feature causes. Where features depend on each
    other, some of the changed rows could not occur. An offset is taken as 0.

    Parameters
    ----------
    estimator : a fitted gputree estimator
    X : table
        Any that ``predict`` takes.
    feature : str or int
        A column's name or position.
    sample_weight : array-like of shape (n_rows,), optional
        They weight the mean, and may be negative.
    n_points : int, default=20
        The most values to try. If the rows have more, these are the commonest categories, or
        evenly spaced quantiles, among which a very common number counts only once. Of categories
        that the model does not tell apart, the first is given.
    max_rows : int, default=1000
        Of a longer table, so many random rows are used.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> X = {"size": [1, 1, 2, 2], "town": ["Bern", "Oslo", "Bern", "Oslo"]}
    >>> tree = DecisionTreeRegressor().fit(X, [10, 14, 20, 24])
    >>> found = partial_dependence(tree, X, "town")
    >>> found.values.tolist(), found.average
    (['Bern', 'Oslo'], array([15., 19.]))
    """
    check_count("n_points", n_points)
    check_count("max_rows", max_rows)
    model = model_of(estimator)
    schema = model.schema
    j = column_position(feature, schema.names, schema.n_features, "feature")
    table = open_features(estimator, X)
    weights = checked_weights(sample_weight, table.n_rows)
    chosen = sample_rows(np.flatnonzero(weights), max_rows, table.n_columns)
    check_total(total := weights[chosen].sum(), f"the {len(chosen):,} rows that are used")
    values = values_of_rows(table, schema, chosen)
    rows = np.array(values.toarray() if issparse(values) else values, np.float64)
    has_missing = np.isnan(rows[:, j]).any()
    points = _points(rows[:, j], n_points, j in schema.categories)

    on_codes = model.with_schema(categories={})
    transform = outputs.values if model.classes is None else outputs.probabilities
    backend = devices.cpu(estimator.n_jobs)

    def mean_at(value: float) -> Any:
        rows[:, j] = value
        predicted = PredictInput(on_codes, open_table(rows), backend).predict(transform)
        return np.tensordot(weights[chosen] / total, predicted, 1)

    means = np.array([mean_at(value) for value in [*points, np.nan]])
    missing = means[-1] if has_missing else None
    return PartialDependence(_decoded(points, schema, j), means[:-1], missing)


def _points(column: Floats, n_points: int, is_categorical: bool) -> Floats:
    """Rising values, each of which some row has."""
    distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(distinct) <= n_points:
        return distinct
    if is_categorical:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:n_points]])
    # A value that most rows have, such as 0, would be nearly every quantile.
    while counts.max() > (most := -(-counts.sum() // n_points)):
        counts = np.minimum(counts, most)
    places = (np.arange(n_points) + 0.5) / n_points * counts.sum()
    return np.unique(distinct[np.searchsorted(counts.cumsum(), places)])


def _decoded(points: Floats, schema: Schema, j: int) -> NDArray[Any]:
    """The points, in the type of their column."""
    values: NDArray[Any] = points
    if j in schema.categories:
        by_code = categories_by_code(schema.categories[j])
        values = np.array([by_code[int(code)][0] for code in points], object)
    if (time := (schema.times or {}).get(j)) is None:
        return values
    microseconds = np.round(values.astype(np.float64) * 1e6).astype(np.int64)
    return microseconds.view("M8[us]" if time.kind == "date" else "m8[us]")
