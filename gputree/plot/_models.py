"""Pictures of what a model has learnt, and of how well."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from gputree.export._captions import class_colour
from gputree.kernels.devices import to_host
from gputree.metrics import Curve, GainScan
from gputree.metrics._checks import check_count, weighted_rows
from gputree.metrics._groups import group_means
from gputree.model.model import model_of
from gputree.plot._canvas import INK, axes, drawable, legend, named, thinned

_RESIDUAL_GROUPS = 10
_GAINS = {
    "gini": "decrease of Gini impurity",
    "entropy": "information gain, in bits",
    "squared_error": "decrease of variance",
}


def curve(scores: Curve, *, ax: Axes | None = None) -> Axes:
    """Draw a ``metrics.depth_curve`` or ``metrics.ensemble_curve``.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier, metrics
    >>> X, y = [[1], [2], [3]], [0, 1, 0]
    >>> curve(metrics.depth_curve(DecisionTreeClassifier(), X, y, X, y)).get_xlabel()
    'depth'
    """
    ax = axes(ax, named(scores.setting), named(scores.metric))
    legend_items = []
    marker = "o" if len(scores.values) <= 30 else None
    lines = {"training": scores.train, "validation": scores.validation}
    for k, (name, values) in enumerate(lines.items()):
        [line] = ax.plot(scores.values, values, color=class_colour(k), marker=marker, markersize=4)
        legend_items.append((line, name))
    # The log loss of a forest's first few trees is so large that it would flatten the rest.
    if scores.metric == "log loss" and 0 < 5 * scores.validation.min() < scores.validation.max():
        ax.set_yscale("log", nonpositive="mask")
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    legend(ax, legend_items)
    return ax


def gain_scan(scan: GainScan, *, name: str = "the feature", ax: Axes | None = None) -> Axes:
    """Draw a ``metrics.gain_scan`` of the feature called ``name``, and mark its best threshold.

    Examples
    --------
    >>> from gputree import metrics
    >>> gain_scan(metrics.gain_scan([0, 0, 1], [1, 2, 4])).get_legend().texts[0].get_text()
    'best: 0.444 at 3'
    """
    label, thresholds = drawable(f"threshold on {named(name)}", scan.threshold)
    ax = axes(ax, label, _GAINS[scan.criterion])
    best = int(scan.gain.argmax())
    at = thinned(len(scan.gain), best)
    marker = "." if len(at) <= 30 else None
    ax.plot(thresholds[at], scan.gain[at], color=class_colour(0), marker=marker)
    [mark] = ax.plot(thresholds[best], scan.gain[best], "o", color=class_colour(1))
    ax.set_ylim(bottom=0)
    legend(ax, [(mark, f"best: {scan.gain[best]:.3g} at {scan.threshold[best]:.15g}")])
    return ax


def importances(
    source: Any,
    *,
    top: int = 20,
    measure: str = "share of the decrease of impurity",
    ax: Axes | None = None,
) -> Axes:
    """Draw the ``top`` features of a fitted model, by its ``feature_importances_``.

    ``source`` may instead map names to importances of another kind, which ``measure`` then names.

    Examples
    --------
    >>> ax = importances({"age": 0.01, "income": 0.2}, measure="rise of log loss")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['income', 'age']
    """
    check_count("top", top)
    if isinstance(source, Mapping):
        pairs = list(source.items())
    else:
        features = model_of(source).schema.all_names()
        pairs = list(zip(features, source.feature_importances_, strict=True))
    names, values = zip(*sorted(pairs, key=lambda pair: -pair[1])[:top], strict=True)
    which = "feature" if len(pairs) <= top else f"top {top} of {len(pairs):,} features"
    ax = axes(ax, named(measure, 60), which, height=max(2.4, 0.9 + 0.24 * len(names)))
    ax.barh(range(len(names)), values, color=class_colour(0))
    ax.set_yticks(range(len(names)), [named(name, 28) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    if not isinstance(source, Mapping):
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def predictions(
    y: ArrayLike, predicted: ArrayLike, *, name: str = "target", ax: Axes | None = None
) -> Axes:
    """Draw a regressor's predictions against the true values: of 2,000 evenly spaced rows at most.

    Examples
    --------
    >>> predictions([1, 2], [1.1, 1.8], name="price").get_ylabel()
    'predicted price'
    """
    pairs = np.column_stack([to_host(y), to_host(predicted)]).astype(np.float64)
    shown = pairs[thinned(len(pairs))]
    ax = axes(ax, f"true {named(name)}", f"predicted {named(name)}")
    points = ax.scatter(shown[:, 0], shown[:, 1], 10, class_colour(0), alpha=0.5, linewidths=0)
    [line] = ax.plot(*[[shown.min(), shown.max()]] * 2, color=INK, linestyle="--", linewidth=1)
    rows = "rows" if len(shown) == len(pairs) else f"{len(shown):,} of {len(pairs):,} rows"
    legend(ax, [(points, rows), (line, "no error")])
    return ax


def residuals(
    y: ArrayLike,
    predicted: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    name: str = "target",
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's errors against its predictions, to show where it is too high or too low.

    The points are 2,000 evenly spaced rows at most. The line joins the weighted mean errors of ten
    groups of all the rows, with their statistical errors.

    Examples
    --------
    >>> residuals([1, 2], [1.5, 1.5], name="price").get_ylabel()
    'true minus predicted price'
    """
    truth, values, weights = weighted_rows(y, predicted, sample_weight)
    errors = truth.astype(np.float64) - values
    ax = axes(ax, f"predicted {named(name)}", f"true minus predicted {named(name)}")
    shown = thinned(len(values))
    points = ax.scatter(values[shown], errors[shown], 10, class_colour(0), alpha=0.4, linewidths=0)
    zero = ax.axhline(0, color=INK, linestyle="--", linewidth=1)
    means = group_means(values, errors, weights, _RESIDUAL_GROUPS)
    line = ax.errorbar(*means, fmt="o-", markersize=4, color=class_colour(5))
    rows = "rows" if len(shown) == len(values) else f"{len(shown):,} of {len(values):,} rows"
    legend(ax, [(points, rows), (line[0], "mean error"), (zero, "no error")])
    return ax
