"""The pictures that apply to a model and its rows, as SVG."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from gputree import metrics, plot
from gputree.cli._examples import Examples
from gputree.cli._report_rows import Study
from gputree.cli._terminal import figure
from gputree.export import encode

_MOST_CURVES = 8  # in one picture
_MOST_HISTOGRAMS = 4
_MOST_LEAVES = 48
_MOST_ROWS = 10_000  # for a picture that predicts them again and again
_MOST_SHUFFLED = 100  # columns
_MOST_SCANNED = 5

_Drawings = Iterator[tuple[str, str, Axes]]  # titles, captions and axes


class Picture(NamedTuple):
    title: str
    caption: str
    url: str  # holds the image itself
    inches: float  # wide


def draw(study: Study) -> list[Picture]:
    """Text stays text in the SVG, so that the browser finds a font for any script."""
    scores = _classes if study.saved.labels() else _numbers
    pictures = []
    with pyplot.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for part in (scores, _ensemble, _features, _fit, _tree):
            for title, caption, ax in part(study):
                canvas: Any = ax.figure
                canvas.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
                url = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
                pictures.append(Picture(title, caption, url, canvas.get_figwidth()))
                pyplot.close(canvas)
    return pictures


def _sample(examples: Examples) -> Examples:
    counted = np.ones(len(examples), bool) if examples.weight is None else examples.weight > 0
    counted[np.random.default_rng(0).permutation(np.flatnonzero(counted))[_MOST_ROWS:]] = False
    return examples.where(counted)


def _sampled(*all_rows: Examples) -> str:
    is_sampled = max(map(len, all_rows)) > _MOST_ROWS
    return f" At most {_MOST_ROWS:,} random rows are used." if is_sampled else ""


def _numbers(study: Study) -> _Drawings:
    rows = _sample(study.test)
    ax = plot.predictions(rows.y, study.saved.model.predict(rows.X), name=study.target)
    yield "Predictions", "A point on the dashed line is predicted exactly.", ax


def _classes(study: Study) -> _Drawings:
    model = study.saved.model
    test = study.test
    signal = study.signal
    classes = model.classes_.tolist()
    proba = model.predict_proba(test.X)
    totals = {label: np.average(test.y == label, weights=test.weight) for label in classes}
    present = sorted((c for c in classes if 0 < totals[c] < 1), key=lambda c: -totals[c])
    if not present:
        return
    signal = signal if signal in present else None
    scans = {
        c: metrics.cut_scan(test.y, proba[:, classes.index(c)], test.weight, signal=c)
        for c in (present[:_MOST_CURVES] if signal is None else [signal])
    }
    caption = f"Cuts on the probability of {signal}, against all other rows."
    if signal is None:
        which = "each class" if len(scans) == len(present) else f"the {len(scans)} largest classes"
        caption = f"Cuts on the probability of {which}, against all other rows."
    yield "Efficiency and rejection", caption, plot.efficiency_rejection(scans)
    if signal is not None:
        best = scans[signal].best()
        caption = (
            f"S is the weight of {signal} that passes among the scored rows, and B the rest. The "
            f"best cut has efficiency {figure(best.efficiency)}, purity {figure(best.purity)} and "
            f"significance {figure(best.significance)}."
        )
        yield "Cut scan", caption, plot.cut_scan(scans[signal], name="the probability")
    if study.train is not None:
        yield from _overtraining(study, study.train, proba, present[:_MOST_HISTOGRAMS])


def _overtraining(study: Study, train: Examples, proba: np.ndarray, shown: list[Any]) -> _Drawings:
    model = study.saved.model
    test = study.test

    def scored(rows: Examples, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        kept = np.isin(rows.y, shown)
        wanted = rows.y[kept, None] if study.signal is None else np.array([[study.signal]])
        own = (scores[kept] * (wanted == model.classes_)).sum(1)
        return rows.y[kept], own, None if rows.weight is None else rows.weight[kept]

    y, score, weight = scored(train, model.predict_proba(train.X))
    y_test, score_test, weight_test = scored(test, proba)
    name = f"probability of {'the true class' if study.signal is None else study.signal}"
    weights = {"weight_train": weight, "weight_test": weight_test}
    caption = (
        "Where the points leave the shading, training rows score differently from unseen ones, "
        "and p is small. Deep forests always do, and are no worse for it."
    )
    if len(model.classes_) > _MOST_HISTOGRAMS:
        caption += f" Only the {len(shown)} largest classes are shown."
    if len(y):
        yield (
            "Overtraining",
            caption,
            plot.overtraining(y, score, y_test, score_test, name=name, **weights),
        )


def _ensemble(study: Study) -> _Drawings:
    model = study.saved.model
    if study.train is None or hasattr(model, "tree_"):
        return
    train = _sample(study.train)
    test = _sample(study.test)
    if len(test) > 1:
        curve = metrics.ensemble_curve(
            model,
            train.X,
            train.y,
            test.X,
            test.y,
            sample_weight=train.weight,
            sample_weight_val=test.weight,
        )
        caption = "The score as trees are added." + _sampled(study.train, study.test)
        if study.saved.fitted.is_bagged and study.saved.n_trees > 1:
            caption += _correlation(model, test)
        yield "Number of trees", caption, plot.curve(curve)


def _correlation(model: Any, rows: Examples) -> str:
    found = metrics.tree_correlation(model, rows.X, rows.y, rows.weight)
    if not found.tree_variance:
        return ""
    return (
        f" The trees' errors have a mean correlation of {found.correlation:.2f}, so averaging "
        f"leaves {found.variance() / found.tree_variance:.0%} of one tree's variance."
    )


def _features(study: Study) -> _Drawings:
    model = study.saved.model
    schema = study.saved.schema
    names = study.test.X.column_names
    if (shares := getattr(model, "feature_importances_", None)) is not None:
        caption = (
            "Each column's share of what the splits gained in training. In deep trees, this "
            "flatters columns of many distinct values."
        )
        yield "Importances", caption, plot.importances(model)
    elif len(names) <= _MOST_SHUFFLED and len(study.test) > 1:
        shares, metric = _shuffling_losses(model, _sample(study.test))
        ax = plot.importances(dict(zip(names, shares, strict=True)), measure=f"loss of {metric}")
        caption = "How far the score falls when one column is shuffled." + _sampled(study.test)
        yield "Importances", caption, ax
    else:
        return
    numeric = [j for j in np.argsort(-shares, kind="stable") if j not in schema.categories]
    yield from _gains(model, study.train or study.test, numeric[:_MOST_SCANNED])


def _gains(model: Any, rows: Examples, columns: list[int]) -> _Drawings:
    criterion: Any = "gini" if is_classifier(model) else "squared_error"
    scans = {}
    for j, values in zip(columns, encode(model, rows.X)[:, columns].T, strict=True):
        counted = values if rows.weight is None else values[rows.weight > 0]
        if len(np.unique(counted[np.isfinite(counted)])) > 1:
            scans[j] = metrics.gain_scan(rows.y, values, rows.weight, criterion=criterion)
    if scans:
        best = max(scans, key=lambda j: scans[j].gain.max())
        ax = plot.gain_scan(scans[best], name=rows.X.column_names[best])
        caption = "Of the most important numeric columns, the one where a single split gains most."
        yield "Gain against threshold", caption, ax


def _shuffling_losses(model: Any, rows: Examples) -> tuple[np.ndarray, str]:
    """scikit-learn's ``permutation_importance`` would need pandas for a table with text."""
    X = rows.X
    order = np.random.default_rng(0).permutation(len(rows))
    shuffled = (X.set_column(j, name, X[j].take(order)) for j, name in enumerate(X.column_names))
    scores = np.array([model.score(table, rows.y, rows.weight) for table in (X, *shuffled)])
    return scores[0] - scores[1:], "accuracy" if is_classifier(model) else "R²"


def _fit(study: Study) -> _Drawings:
    """Draw the model over its features, if it has few enough for one picture to show them all."""
    model = study.saved.model
    schema = study.saved.schema
    test = study.test
    train = study.train
    if schema.categories or schema.n_features > 2:
        return
    if not np.isfinite(encode(model, test.X)).all(1).any():
        return
    caption = "What the model predicts, and the scored rows."
    if schema.n_features == 2:
        yield "Decision regions", caption, plot.decision_regions(model, test.X, test.y)
        if train and study.saved.labels() and len(study.saved.fitted.tree_weights):
            panels = plot.row_weights(model, train.X, train.y, train.weight)
            yield "Row weights", "Each round stresses the rows that the last got wrong.", panels[0]
    elif not study.saved.labels():
        yield "Fitted steps", caption, plot.fitted_steps(model, test.X, test.y)


def _tree(study: Study) -> _Drawings:
    if (tree := getattr(study.saved.model, "tree_", None)) is None:
        return
    for depth in range(min(tree.max_depth, 5), -1, -1):
        ends = (tree.depth == depth) | (tree.is_leaf & (tree.depth < depth))
        if ends.sum() <= _MOST_LEAVES:
            break
    levels = "All" if depth == tree.max_depth else f"The first {depth} of {tree.max_depth}"
    caption = f"{levels} levels, with the rows of training."
    yield "The tree", caption, plot.tree(study.saved.model, max_depth=depth)
