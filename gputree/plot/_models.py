"""Pictures of what a model has learnt, and of how well."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from gputree.export._captions import class_colour
from gputree.metrics import Curve, GainScan
from gputree.model.model import model_of
from gputree.plot._canvas import INK, axes, legend, named, thinned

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
    ax = axes(ax, f"threshold on {named(name)}", _GAINS[scan.criterion])
    best = int(scan.gain.argmax())
    at = thinned(len(scan.gain), best)
    marker = "." if len(at) <= 30 else None
    ax.plot(scan.threshold[at], scan.gain[at], color=class_colour(0), marker=marker)
    [mark] = ax.plot(scan.threshold[best], scan.gain[best], "o", color=class_colour(1))
    ax.set_ylim(bottom=0)
    legend(ax, [(mark, f"best: {scan.gain[best]:.3g} at {scan.threshold[best]:.6g}")])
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
    >>> ax = importances({"age": 0.01, "income": 0.2}, measure="loss of accuracy")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['income', 'age']
    """
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}.")
    pairs = list(source.items()) if isinstance(source, Mapping) else _own_importances(source)
    names, values = zip(*sorted(pairs, key=lambda pair: -pair[1])[:top], strict=True)
    which = "feature" if len(pairs) <= top else f"top {top} of {len(pairs):,} features"
    ax = axes(ax, named(measure, 60), which, height=max(2.4, 0.9 + 0.24 * len(names)))
    ax.barh(range(len(names)), values, color=class_colour(0))
    ax.set_yticks(range(len(names)), [named(name, 28) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    if not isinstance(source, Mapping):
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _own_importances(estimator: Any) -> list[tuple[str, float]]:
    schema = model_of(estimator).schema
    shares = getattr(estimator, "feature_importances_", None)
    if shares is None:
        raise ValueError(
            f"A {type(estimator).__name__} has no feature_importances_. Pass a dictionary from "
            "names to the means of sklearn.inspection.permutation_importance."
        )
    return [(schema.name(j), share) for j, share in enumerate(shares)]


def predictions(
    y: ArrayLike, predicted: ArrayLike, *, name: str = "target", ax: Axes | None = None
) -> Axes:
    """Draw a regressor's predictions against the true values: of 2,000 evenly spaced rows at most.

    Examples
    --------
    >>> predictions([1, 2], [1.1, 1.8], name="price").get_ylabel()
    'predicted price'
    """
    pairs = np.column_stack([y, predicted]).astype(np.float64)
    shown = pairs[thinned(len(pairs))]
    ax = axes(ax, f"true {named(name)}", f"predicted {named(name)}")
    points = ax.scatter(
        shown[:, 0], shown[:, 1], s=10, color=class_colour(0), alpha=0.5, linewidths=0
    )
    [line] = ax.plot(*[[shown.min(), shown.max()]] * 2, color=INK, linestyle="--", linewidth=1)
    rows = "rows" if len(shown) == len(pairs) else f"{len(shown):,} of {len(pairs):,} rows"
    legend(ax, [(points, rows), (line, "no error")])
    return ax
