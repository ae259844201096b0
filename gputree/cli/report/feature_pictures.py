"""The report's pictures of which columns a model relies on, and of what each does."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from sklearn.base import is_classifier

from gputree import metrics, plot
from gputree.cli.inputs.examples import Examples
from gputree.cli.report.drawing import (
    Drawing,
    Drawings,
    Section,
    loss_of,
    note_of_sample,
    sample,
    which_model,
)
from gputree.cli.report.rows import Study
from gputree.data.tables.frames import SparseFrame
from gputree.export import encode
from gputree.metrics._measures import Measure
from gputree.model.model import Link, model_of
from gputree.plot._canvas import named

_MOST_SHUFFLED = 100  # columns
_MOST_SCANNED = 5
_MOST_CELLS = 20_000_000  # of a table that is made dense
_MOST_EFFECTS = 6
_EFFECT_ROWS = 1000
_EFFECT_CLASSES = 4
_EFFECT_INCHES = (3.9, 3.1)
# SHAP values take time in proportion to rows times leaves.
_SHAP_ROWS = (30, 500)
_SHAP_ROWS_TIMES_LEAVES = 20_000_000


def feature_pictures(study: Study) -> Drawings:
    """The importances, and then what the most important columns do."""
    importances, drawing = _importances(study)
    yield drawing
    yield from _shap(study)
    order = np.argsort(-importances, kind="stable").tolist()
    yield from _effects(study, [j for j in order[:_MOST_EFFECTS] if importances[j] > 0])
    model, test, train = study.comparison
    numeric = [j for j in order if j not in study.saved.schema.categories]
    if scanned := sample(model, train or test, max(2, _MOST_CELLS // len(order))):
        yield from _gains(model, scanned, numeric[:_MOST_SCANNED])


def _importances(study: Study) -> tuple[np.ndarray, Drawing]:
    model, test, _ = study.comparison
    names = test.X.column_names
    rows = sample(model, test)
    if len(names) <= _MOST_SHUFFLED and rows and len(rows) > 1 and (loss := loss_of(model)):
        shares = _shuffling_losses(model, rows, loss)
        ax = plot.importances(dict(zip(names, shares, strict=True)), measure=f"rise of {loss.name}")
        caption = f"How far the {loss.name} rises when one column is shuffled."
        caption += note_of_sample(test) + which_model(study)
    else:
        shares = study.saved.model.feature_importances_
        ax = plot.importances(study.saved.model)
        caption = (
            "Each column's share of what the splits gained in training. In deep trees, this "
            "flatters columns of many distinct values."
        )
    return shares, Drawing(Section.FEATURES, "Importances", caption, ax)


def _effects(study: Study, columns: list[int]) -> Drawings:
    """All are drawn to one scale, so that a weak effect looks weak."""
    model = study.saved.model
    if not columns or not (rows := sample(model, study.rows, _EFFECT_ROWS)):
        return
    labels = study.saved.classes()
    shown = study.largest_classes()[:_EFFECT_CLASSES] if study.signal is None else [study.signal]
    output = [labels.index(label) for label in shown] or None
    drawings = []
    scales = []
    for j in columns:
        ax = pyplot.figure(figsize=_EFFECT_INCHES, layout="constrained").add_subplot()
        plot.partial_dependence(model, rows.X, j, rows.weight, output=output, ax=ax)
        axis = "x" if j in study.saved.schema.categories else "y"
        if len(shown) == 1:
            ax.set(**{f"{axis}label": f"probability of {named(study.name_of(shown[0]), 20)}"})
        scales.append((ax, f"{axis}lim"))
        drawings.append(Drawing(Section.EFFECTS, f"Effect of {rows.X.column_names[j]}", "", ax))
    ends = np.array([getattr(ax, f"get_{limits}")() for ax, limits in scales])
    for ax, limits in scales:
        ax.set(**{limits: (ends.min(), ends.max())})
    yield from drawings


def _gains(model: Any, rows: Examples, columns: list[int]) -> Drawings:
    criterion: Any = "gini" if is_classifier(model) else "squared_error"
    scans = {}
    for j, values in zip(columns, encode(model, rows.X)[:, columns].T, strict=True):
        counted = values[rows.weights_or_ones() != 0]
        if len(np.unique(counted[np.isfinite(counted)])) > 1:
            scans[j] = metrics.gain_scan(rows.y, values, rows.weight, criterion=criterion)
    if scans:
        best = max(scans, key=lambda j: scans[j].gain.max())
        ax = plot.gain_scan(scans[best], name=rows.X.column_names[best])
        caption = "Of the most important numeric columns, the one where a single split gains most."
        yield Drawing(Section.MODEL, "Gain against threshold", caption, ax)


def _shuffling_losses(model: Any, rows: Examples, loss: Measure) -> np.ndarray:
    """scikit-learn's ``permutation_importance`` would need pandas for a table with text."""
    X = rows.X
    if isinstance(X, SparseFrame):
        X = X.dense(model_of(model).schema.absent_is_missing)
    order = np.random.default_rng(0).permutation(len(rows))
    shuffled = (X.set_column(j, name, X[j].take(order)) for j, name in enumerate(X.column_names))
    outputs = map(getattr(model, loss.method), (X, *shuffled))
    losses = np.array([loss(model, rows.y, output, rows.weight) for output in outputs])
    return losses[1:] - losses[0]


def _shap(study: Study) -> Drawings:
    model = study.saved.model
    affordable = _SHAP_ROWS_TIMES_LEAVES // len(study.saved.fitted.trees.leaf_rows)
    rows = sample(model, study.rows, int(np.clip(affordable, *_SHAP_ROWS)))
    if not rows or not hasattr(model, "expected_value_"):
        return
    output = None
    score = "the prediction"
    if study.saved.fitted.link == Link.EXP:
        score = "the logarithm of the prediction"
    elif study.saved.fitted.link == Link.LOGISTIC:
        score = "the log odds of the prediction"
    if labels := study.saved.classes():
        label = study.signal
        if np.ndim(model.expected_value_):
            label = [*study.largest_classes(), *labels][0] if label is None else label
            output = labels.index(label)
        else:
            label = labels[-1]
        kind = "raw score" if hasattr(model, "decision_function") else "probability"
        score = f"the {kind} of {study.name_of(label)}"
    caption = (
        f"How far each column moves {score}, for {len(rows):,} of the scored rows. Categories and "
        "missing values are grey."
    )
    ax = plot.shap_summary(model, rows.X, output=output)
    yield Drawing(Section.FEATURES, "SHAP values", caption, ax)
