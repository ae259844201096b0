"""The effect of one feature on a model's predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike

from gputree import metrics
from gputree.export._captions import class_colour
from gputree.export._thresholds import ShownTime
from gputree.metrics._features import categories_by_code
from gputree.model.model import Model, model_of
from gputree.model.schema import Schema, column_position
from gputree.plot._canvas import axes, drawable, legend, named

_MOST_LINES = 8
_MOST_CATEGORIES = 12
_EPOCH = np.datetime64("1970-01-01")
_YEAR = np.timedelta64(31_556_952, "s")
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def partial_dependence(
    estimator: Any,
    X: Any,
    feature: str | int,
    sample_weight: ArrayLike | None = None,
    *,
    output: int | Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean prediction if every row of ``X`` had the same value of one feature.

    Numbers, dates and durations give a line, whose points lie closest where the rows do. The twelve
    commonest categories give a point each.

    Parameters
    ----------
    estimator, X, feature, sample_weight
        As for ``metrics.partial_dependence``.
    output : int or list of int, optional
        The positions of the classes or outputs to draw. By default, the second of two classes, or
        else the first eight.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> X = {"town": ["Bern", "Oslo", None]}
    >>> ax = partial_dependence(DecisionTreeClassifier().fit(X, ["no", "yes", "no"]), X, "town")
    >>> ax.get_xlabel(), [label.get_text() for label in ax.get_yticklabels()]
    ('mean probability of yes', ['Bern', 'Oslo', 'missing or new'])
    """
    model = model_of(estimator)
    schema = model.schema
    j = column_position(feature, schema.names, schema.n_features, "feature")
    lines = _lines(model, output)
    measure = "mean prediction" if model.classes is None else "mean probability"
    if len(lines) == 1 and (model.classes is not None or model.n_outputs > 1):
        measure += f" of {next(iter(lines.values()))}"
    is_categorical = j in schema.categories
    options = {"n_points": _MOST_CATEGORIES} if is_categorical else {}
    found = metrics.partial_dependence(estimator, X, j, sample_weight, **options)
    means = found.average if found.missing is None else np.array([*found.average, found.missing])
    means = means.reshape(len(means), -1 if len(means) else max(lines) + 1)

    if is_categorical:
        names = _category_names(found, schema, j)
        ax = axes(ax, measure, named(schema.name(j)), max(2.4, 1.2 + 0.26 * len(names)))
        legend_items = _draw_categories(ax, names, means, lines)
    else:
        ax = axes(ax, "", measure)
        x = _along_axis(ax, found.values, schema, j)
        legend_items = _draw_lines(ax, x, means, lines)
    if legend_items := legend_items[len(lines) == 1 :]:  # The axis names a lone line.
        legend(ax, legend_items)
    return ax


def _lines(model: Model, output: int | Sequence[int] | None) -> dict[int, str]:
    """The name of each column of the predictions that is drawn."""
    if isinstance(model.classes, list):
        raise ValueError(
            "A classifier of several targets cannot be drawn. Use metrics.partial_dependence."
        )
    names = [f"output {k}" for k in range(model.n_outputs)]
    if model.classes is not None:
        names = [named(label, 20) for label in model.classes.tolist()]
    if output is None:
        is_binary = model.classes is not None and len(names) == 2 and not model.is_multilabel
        output = 1 if is_binary else range(min(len(names), _MOST_LINES))
    chosen = np.atleast_1d(output).tolist()
    if not chosen or not all(k in range(len(names)) for k in chosen):
        raise ValueError(f"output must be from 0 to {len(names) - 1}, not {output!r}.")
    return {k: names[k] for k in chosen}


def _category_names(found: metrics.PartialDependence, schema: Schema, j: int) -> list[str]:
    values = found.values.tolist()
    if time := (schema.times or {}).get(j):
        names = [repr(ShownTime(n / 1e6, time)) for n in found.values.view(np.int64).tolist()]
    else:
        alike = {own[0]: len(own) - 1 for own in categories_by_code(schema.categories[j]) if own}
        names = [
            f"{named(v, 14)} and {alike[v]:,} more" if alike[v] else named(v, 26) for v in values
        ]
    return names + ["missing or new"] * (found.missing is not None)


def _draw_categories(
    ax: Axes, names: list[str], means: np.ndarray, lines: dict[int, str]
) -> list[tuple[Artist, str]]:
    legend_items: list[tuple[Artist, str]] = []
    for i, (k, name) in enumerate(lines.items()):
        [points] = ax.plot(means[:, k], range(len(names)), "o", color=class_colour(i))
        legend_items.append((points, name))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4)
    ax.grid(axis="y", color="#e4e4e4")
    return legend_items


def _along_axis(ax: Axes, values: np.ndarray, schema: Schema, j: int) -> np.ndarray:
    """Label the horizontal axis, and return the values in its unit."""
    label = named(schema.name(j))
    ax.locator_params(axis="x", nbins=4)
    if values.dtype.kind == "M" and (np.abs(years := (values - _EPOCH) / _YEAR) > 900).any():
        # Matplotlib has no date after 9999, which often stands for "never".
        label, values = f"{label}, as a year", 1970 + years
    elif values.dtype.kind == "M":
        label += " (UTC)" * bool(schema.times and schema.times[j].zone)
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif values.dtype.kind == "m":
        seconds = values / np.timedelta64(1, "s")
        longest = np.abs(seconds).max(initial=0)
        unit = next((unit for unit, size in _UNITS.items() if longest >= 2 * size), "seconds")
        label, values = f"{label}, in {unit}", seconds / _UNITS[unit]
    else:
        ax.locator_params(axis="x", integer=bool((values == values.round()).all()))
        label, values = drawable(label, values)
    ax.set_xlabel(label)
    return values


def _draw_lines(
    ax: Axes, x: np.ndarray, means: np.ndarray, lines: dict[int, str]
) -> list[tuple[Artist, str]]:
    """``means`` has a last row for missing values, if it is longer than ``x``."""
    legend_items: list[tuple[Artist, str]] = []
    missing = []
    for i, (k, name) in enumerate(lines.items()):
        [line] = ax.plot(x, means[: len(x), k], "o-", markersize=3.5, color=class_colour(i))
        legend_items.append((line, name))
        for mean in means[len(x) :, k]:
            missing.append(ax.axhline(mean, color=class_colour(i), linestyle=":"))
    return legend_items + [(line, "if it is missing") for line in missing[:1]]
