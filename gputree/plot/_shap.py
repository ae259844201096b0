"""The summary of a model's SHAP values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from scipy.stats import rankdata

from gputree.export import encode
from gputree.kernels.devices import to_host
from gputree.metrics._checks import check_count
from gputree.model.model import model_of
from gputree.plot._canvas import INK, axes, bin_edges, named

_COLOURS = LinearSegmentedColormap.from_list(
    "rank", ["#0072b2", "#b07aa1", "#e8590c"]
).with_extremes(bad="#999999")
_SWARM_BINS = 60


def shap_summary(
    estimator: Any, X: Any, *, output: int | None = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw how far each feature moves the raw score of each row of ``X``.

    A point is one row's SHAP value, and its colour is the rank of the feature's value among the
    rows. Categories and missing values are grey. A few hundred rows are enough.

    Parameters
    ----------
    estimator : a fitted estimator that has ``shap_values``
    X : table
    output : int, optional
        Where the values have a last axis, the position of the class or output to draw. By default
        it is the last.
    top : int, default=15
        The number of features, ranked by the mean size of their values.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 5, 1, 6]
    >>> ax = shap_summary(DecisionTreeRegressor().fit(X, y), X)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['feature_1', 'feature_0']
    """
    check_count("top", top)
    schema = model_of(estimator).schema
    values = np.atleast_3d(to_host(estimator.shap_values(X)))
    if output is not None and not 0 <= output < values.shape[2]:
        raise ValueError(f"output must be from 0 to {values.shape[2] - 1}, not {output}.")
    values = values[:, :, -1 if output is None else output]
    shown = np.argsort(-np.abs(values).mean(0), kind="stable")[:top]

    features = encode(estimator, X)[:, shown]
    features[:, np.isin(shown, list(schema.categories))] = np.nan
    n_known = np.maximum((~np.isnan(features)).sum(0), 1)
    ranks = (rankdata(features, axis=0, nan_policy="omit") - 0.5) / n_known
    edges = bin_edges(values[:, shown], _SWARM_BINS)
    heights = np.column_stack([i + _swarm(values[:, j], edges) for i, j in enumerate(shown)])

    n_features = schema.n_features
    which = "feature" if n_features <= top else f"top {top} of {n_features:,} features"
    ax = axes(ax, "SHAP value", which, max(2.8, 1 + 0.28 * len(shown)))
    ax.axvline(0, color=INK, linewidth=0.6, zorder=0)
    # As an image, the points keep an SVG file small.
    style: dict[str, Any] = {"s": 9, "linewidths": 0, "rasterized": True}
    scale: dict[str, Any] = {"cmap": _COLOURS, "vmin": 0, "vmax": 1, "plotnonfinite": True}
    points = ax.scatter(values[:, shown], heights, c=ranks.ravel(), **scale, **style)
    ax.set_yticks(range(len(shown)), [named(schema.name(j), 28) for j in shown])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    bar = ax.figure.colorbar(points, ax=ax, aspect=40, label="the feature's value")
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax


def _swarm(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Vertical offsets that spread the points most where they are densest."""
    bins = np.digitize(values, edges)
    counts = np.bincount(bins)
    return np.random.default_rng(0).uniform(-0.4, 0.4, len(bins)) * counts[bins] / counts.max()
