"""Pictures of a model over one or two of its features, with the rows that it is meant to fit."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from gputree.data.labels.targets import check_y
from gputree.data.labels.weights import check_weights
from gputree.export import encode
from gputree.export._captions import class_colour
from gputree.model.model import Aggregation, model_of
from gputree.model.schema import column_position
from gputree.model.trees import thresholds_by_feature
from gputree.plot._canvas import INK, axes, legend, named, thinned

Feature = int | str
_GRID = 300  # points a side
_MARKERS = "os^Dv"


class _Slice:
    """Some numeric features of a table. The others are held at their median or commonest value."""

    def __init__(self, estimator: Any, X: Any, y: ArrayLike, features: Sequence[Feature]) -> None:
        self._schema = model_of(estimator).schema
        self._table = encode(estimator, X)
        self.places = [self._place(feature) for feature in features]
        if len(set(self.places)) < len(features):
            raise ValueError(f"features={features!r} names one column twice. Choose two.")
        self.names = [named(self._schema.name(j)) for j in self.places]
        self.points = self._table[:, self.places]
        self.y = check_y(y, len(self._table), "y")
        drawable = np.flatnonzero(np.isfinite(self.points).all(1))
        if not len(drawable):
            raise ValueError(f"No row of X has finite values of {features!r}. Choose others.")
        self.shown = drawable[thinned(len(drawable))]
        low, high = self.points[drawable].min(0), self.points[drawable].max(0)
        margin = np.where(high > low, 0.04 * (high - low), 0.5)
        self.limits = np.column_stack([low - margin, high + margin])

    def _place(self, feature: Feature) -> int:
        schema = self._schema
        place = column_position(feature, schema.names, schema.n_features, "feature")
        if place in schema.categories:
            raise ValueError(
                f"Feature {schema.name(place)!r} is categorical. Choose a numeric one."
            )
        return place

    def table(self, *columns: np.ndarray) -> Any:
        """Rows for ``predict``, in which the chosen features take the values of ``columns``."""
        import pyarrow as pa
        import pyarrow.compute as pc

        given = dict(zip(self.places, columns, strict=True))
        n = len(columns[0])
        arrays = [
            pa.array(given[j]) if j in given else pa.repeat(self._typical(j), n)
            for j in range(self._schema.n_features)
        ]
        for j, (kind, zone) in (self._schema.times or {}).items():
            ticks = pc.round(pc.multiply(arrays[j].cast(pa.float64()), 1e6))
            unit = pa.timestamp("us", zone) if kind == "date" else pa.duration("us")
            arrays[j] = ticks.cast(pa.int64(), safe=False).cast(unit)
        return pa.table(arrays, names=self._schema.all_names())

    def _typical(self, j: int) -> Any:
        values = self._table[~np.isnan(self._table[:, j]), j]
        if not len(values):
            return None
        if (known := self._schema.categories.get(j)) is None:
            return float(np.quantile(values, 0.5, method="lower"))
        return known.values[known.codes.index(np.bincount(values.astype(np.intp)).argmax())]

    def grid(self) -> Any:
        sides = [np.linspace(low, high, 2 * _GRID + 1)[1::2] for low, high in self.limits]
        return self.table(*(values.ravel() for values in np.meshgrid(*sides)))

    def paint(self, ax: Axes, values: np.ndarray, **style: Any) -> Any:
        """Colour the axes by a value for each row of ``grid``."""
        style |= {"extent": self.limits.ravel(), "origin": "lower", "aspect": "auto"}
        return ax.imshow(values.reshape(_GRID, _GRID), interpolation="nearest", **style)

    def scatter(self, ax: Axes, rows: np.ndarray, **style: Any) -> None:
        ax.scatter(self.points[rows, 0], self.points[rows, 1], ec="white", lw=0.3, **style)

    def axes(self, ax: Axes | None) -> Axes:
        return axes(ax, self.names[0], self.names[1], height=5.0)


def _plane(estimator: Any, X: Any, y: ArrayLike, features: Sequence[Feature]) -> _Slice:
    if len(features) != 2:
        raise ValueError(f"features must name two columns, not {len(features)}.")
    return _Slice(estimator, X, y, features)


def _draw_classes(
    ax: Axes, plane: _Slice, model: Any, areas: np.ndarray
) -> list[tuple[Line2D, str]]:
    """Shade where each class is predicted, and add the rows. Returns the legend's items."""
    classes = model.classes_.tolist()
    labels = list(dict.fromkeys([*classes, *plane.y[plane.shown].tolist()]))
    colours = [class_colour(k) for k in range(len(labels))]
    winners = (model.predict(plane.grid())[:, None] == model.classes_).argmax(1)
    plane.paint(ax, winners, cmap=ListedColormap(colours), vmin=0, vmax=len(labels), alpha=0.22)
    legend_items = []
    for k, label in enumerate(labels):
        rows = plane.shown[plane.y[plane.shown] == label]
        marker = _MARKERS[k % len(_MARKERS)]
        plane.scatter(ax, rows, s=areas[rows], c=colours[k], marker=marker)
        legend_items.append((Line2D([], [], color=colours[k], marker=marker, ls=""), named(label)))
    return legend_items


def decision_regions(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    features: Sequence[Feature] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw what a fitted model predicts over two numeric features, and up to 2,000 rows of ``X``.

    ``features`` are names or positions. Any others are held at their median or commonest value.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> decision_regions(DecisionTreeClassifier().fit(X, y), X, y).get_ylabel()
    'feature_1'
    """
    plane = _plane(estimator, X, y, features)
    ax = plane.axes(ax)
    area = 18 if len(plane.shown) < 500 else 8
    if is_classifier(estimator):
        legend(ax, _draw_classes(ax, plane, estimator, np.full(len(plane.y), area)))
        return ax
    surface = estimator.predict(plane.grid())
    truth = plane.y[plane.shown].astype(np.float64)
    scale = Normalize(min(surface.min(), truth.min()), max(surface.max(), truth.max()))
    image = plane.paint(ax, surface, norm=scale)
    plane.scatter(ax, plane.shown, s=area, c=truth, norm=scale)
    ax.figure.colorbar(image, ax=ax, label="prediction (area) and target (points)")
    return ax


def fitted_steps(
    estimator: Any, X: Any, y: ArrayLike, *, feature: Feature = 0, ax: Axes | None = None
) -> Axes:
    """Draw a fitted regressor's steps along one numeric feature, and up to 2,000 rows of ``X``.

    Any other features are held at their median or commonest value.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> X, y = [[0], [1]], [3, 5]
    >>> fitted_steps(DecisionTreeRegressor().fit(X, y), X, y).patches[0].get_data().values
    array([3., 5.])
    """
    line = _Slice(estimator, X, y, [feature])
    if is_classifier(estimator):
        raise TypeError("fitted_steps takes a regressor. For classes, use decision_regions.")
    low, high = line.limits[0]
    cuts = thresholds_by_feature(model_of(estimator).trees.nodes).get(line.places[0], np.empty(0))
    edges = np.r_[low, cuts[(low < cuts) & (cuts < high)], high]
    ax = axes(ax, line.names[0], "target")
    rows = line.shown
    points = ax.scatter(line.points[rows, 0], line.y[rows], 12, class_colour(0), alpha=0.5, lw=0)
    heights = estimator.predict(line.table(edges[1:]))  # a step includes its right edge
    steps = ax.stairs(heights, edges, baseline=None, color=class_colour(5), linewidth=1.8)
    legend(ax, [(points, "rows"), (Line2D([], [], color=steps.get_edgecolor()), "prediction")])
    return ax


def row_weights(
    adaboost: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    rounds: Sequence[int] | None = None,
    features: Sequence[Feature] = (0, 1),
) -> list[Axes]:
    """Draw the weights that an ``AdaBoostClassifier`` gave its training rows, a panel a round.

    A marker's area is its row's weight, and the shading is the tree that grew on those weights.
    ``rounds`` count from 1; by default they are six, from the first to the last.

    Examples
    --------
    >>> from gputree import AdaBoostClassifier
    >>> X, y = [[0, 0], [1, 1], [2, 0], [3, 1]], [0, 1, 1, 0]
    >>> panels = row_weights(AdaBoostClassifier().fit(X, y), X, y, rounds=[1, 2])
    >>> panels[0].get_title()
    'round 1: error 0.25, vote 1.1'
    """
    plane = _plane(adaboost, X, y, features)
    n = len(model_of(adaboost))
    if model_of(adaboost).is_bagged or model_of(adaboost).aggregation != Aggregation.VOTE:
        raise TypeError(
            f"row_weights takes an AdaBoostClassifier, not a {type(adaboost).__name__}."
        )
    if rounds is None:
        rounds = (np.geomspace(1, max(n - 5, 1), 6).round().astype(int) + np.arange(6))[:n].tolist()
    chosen = sorted(set(rounds))
    if not chosen or chosen[0] < 1 or chosen[-1] > n:
        raise ValueError(f"rounds must be some of 1 to {n}, not {chosen}.")
    history = enumerate(islice(_weights(adaboost, X, plane.y, sample_weight), chosen[-1]), 1)
    weights = {number: shares for number, shares in history if number in chosen}
    scale = min(14 * len(plane.y), 300 / max(shares.max() for shares in weights.values()))

    columns = min(len(chosen), 3)
    rows = -(-len(chosen) // 3)
    figure = pyplot.figure(figsize=(3.6 * columns, 3.2 * rows + 0.6), layout="constrained")
    panels = [plane.axes(figure.add_subplot(rows, columns, i + 1)) for i in range(len(chosen))]
    for ax, (number, shares) in zip(panels, weights.items(), strict=True):
        legend_items = _draw_classes(ax, plane, adaboost.estimators_[number - 1], scale * shares)
        error = adaboost.estimator_errors_[number - 1]
        vote = adaboost.estimator_weights_[number - 1]
        ax.set_title(f"round {number}: error {error:.2g}, vote {vote:.2g}", fontsize=10, color=INK)
    style: dict[str, Any] = {"loc": "outside upper center", "ncols": 2 * columns, "frameon": False}
    handles, labels = zip(*legend_items, strict=True)
    figure.legend(handles, labels, title="area: the row's weight", **style)
    return panels


def _weights(adaboost: Any, X: Any, y: np.ndarray, first: ArrayLike | None) -> Iterator[np.ndarray]:
    """Each round's weights, worked out again from the votes, since a model does not keep them."""
    given = check_weights(first, len(y), negative_weights=adaboost._setting("negative_weights"))
    weights = np.ones(len(y)) if given is None else given
    for tree, vote in zip(adaboost.estimators_, adaboost.estimator_weights_, strict=False):
        weights = weights / weights.sum()
        yield weights
        weights = np.where(tree.predict(X) == y, weights * np.exp(-vote), weights)
