"""The report's pictures of what a model has learnt."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gputree import metrics, plot
from gputree.cli.inputs.examples import Examples
from gputree.cli.report.rows import Study
from gputree.cli.report.score_pictures import Drawings, largest_classes, which_model
from gputree.data.tables.frames import SparseFrame
from gputree.export import encode
from gputree.metrics._measures import Measure
from gputree.model.model import Link

_MOST_LEAVES = 48
_MOST_ROWS = 10_000  # for a picture that predicts them again and again
_MOST_SHUFFLED = 100  # columns
_MOST_SCANNED = 5
_MOST_CELLS = 20_000_000  # of a table that is made dense
# SHAP values take time in proportion to rows times leaves.
_SHAP_ROWS = (30, 500)
_SHAP_ROWS_TIMES_LEAVES = 20_000_000


def model_pictures(study: Study) -> Drawings:
    """Those that apply to the model."""
    for part in (_ensemble, _features, _shap, _fit, _tree):
        yield from part(study)


def _sample(model: Any, rows: Examples, most: int = _MOST_ROWS) -> Examples | None:
    """Random rows that count, of the model's classes. None if they cannot give a score."""
    counted = rows.weights_or_ones() != 0
    if is_classifier(model):
        counted &= np.isin(rows.y, model.classes_)
    counted[np.random.default_rng(0).permutation(np.flatnonzero(counted))[most:]] = False
    return rows.where(counted) if rows.weights_or_ones()[counted].sum() > 0 else None


def _sampled(*all_rows: Examples) -> str:
    is_sampled = max(map(len, all_rows)) > _MOST_ROWS
    return f" At most {_MOST_ROWS:,} random rows are used." if is_sampled else ""


def _loss(model: Any) -> Measure | None:
    if not is_classifier(model):
        return Measure(model, "rmse", "auto")
    return Measure(model, "log_loss", "auto") if len(model.classes_) > 1 else None


def _ensemble(study: Study) -> Drawings:
    model, all_test, all_train = study.comparison
    if all_train is None or hasattr(model, "tree_") or _loss(model) is None:
        return
    if not (train := _sample(model, all_train)) or not (test := _sample(model, all_test)):
        return
    curve = metrics.ensemble_curve(
        model,
        train.X,
        train.y,
        test.X,
        test.y,
        sample_weight=train.weight,
        sample_weight_val=test.weight,
        metric="log_loss" if is_classifier(model) else "rmse",
    )
    caption = f"The {curve.metric} as trees are added; lower is better."
    caption += _sampled(all_train, all_test) + which_model(study)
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


def _features(study: Study) -> Drawings:
    model, test, train = study.comparison
    names = test.X.column_names
    rows = _sample(model, test)
    if len(names) <= _MOST_SHUFFLED and rows and len(rows) > 1 and (loss := _loss(model)):
        shares = _shuffling_losses(model, rows, loss)
        ax = plot.importances(dict(zip(names, shares, strict=True)), measure=f"rise of {loss.name}")
        caption = f"How far the {loss.name} rises when one column is shuffled."
        yield "Importances", caption + _sampled(test) + which_model(study), ax
    else:
        shares = study.saved.model.feature_importances_
        caption = (
            "Each column's share of what the splits gained in training. In deep trees, this "
            "flatters columns of many distinct values."
        )
        yield "Importances", caption, plot.importances(study.saved.model)
    categorical = study.saved.schema.categories
    numeric = [j for j in np.argsort(-shares, kind="stable") if j not in categorical]
    if scanned := _sample(model, train or test, max(2, _MOST_CELLS // len(names))):
        yield from _gains(model, scanned, numeric[:_MOST_SCANNED])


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
        yield "Gain against threshold", caption, ax


def _shuffling_losses(model: Any, rows: Examples, loss: Measure) -> np.ndarray:
    """scikit-learn's ``permutation_importance`` would need pandas for a table with text."""
    X = rows.X.dense() if isinstance(rows.X, SparseFrame) else rows.X
    order = np.random.default_rng(0).permutation(len(rows))
    shuffled = (X.set_column(j, name, X[j].take(order)) for j, name in enumerate(X.column_names))
    outputs = map(getattr(model, loss.method), (X, *shuffled))
    losses = np.array([loss(model, rows.y, output, rows.weight) for output in outputs])
    return losses[1:] - losses[0]


def _shap(study: Study) -> Drawings:
    model = study.saved.model
    affordable = _SHAP_ROWS_TIMES_LEAVES // len(study.saved.fitted.trees.leaf_rows)
    rows = _sample(model, study.rows, int(np.clip(affordable, *_SHAP_ROWS)))
    if not rows or not hasattr(model, "expected_value_"):
        return
    output = None
    score = "the prediction"
    if study.saved.fitted.link == Link.EXP:
        score = "the logarithm of the prediction"
    if labels := study.saved.labels():
        label = study.signal
        if np.ndim(model.expected_value_):
            label = [*largest_classes(study), *labels][0] if label is None else label
            output = labels.index(label)
        else:
            label = labels[-1]
        kind = "raw score" if hasattr(model, "decision_function") else "probability"
        score = f"the {kind} of {label}"
    caption = (
        f"How far each column moves {score}, for {len(rows):,} of the scored rows. Categories and "
        "missing values are grey."
    )
    yield "SHAP values", caption, plot.shap_summary(model, rows.X, output=output)


def _fit(study: Study) -> Drawings:
    """Draw the model over its features, if it has few enough for one picture to show them all."""
    model, test, train = study.comparison
    schema = study.saved.schema
    if schema.categories or schema.n_features > 2:
        return
    if not np.isfinite(encode(model, test.X)).all(1).any():
        return
    caption = "What the model predicts, and the scored rows." + which_model(study)
    if schema.n_features == 2:
        yield "Decision regions", caption, plot.decision_regions(model, test.X, test.y)
        if train and study.saved.labels() and len(study.saved.fitted.tree_weights):
            panels = plot.row_weights(model, train.X, train.y, train.weight)
            yield "Row weights", "Each round stresses the rows that the last got wrong.", panels[0]
    elif not study.saved.labels():
        yield "Fitted steps", caption, plot.fitted_steps(model, test.X, test.y)


def _tree(study: Study) -> Drawings:
    if (tree := getattr(study.saved.model, "tree_", None)) is None:
        return
    for depth in range(min(tree.max_depth, 5), -1, -1):
        ends = (tree.depth == depth) | (tree.is_leaf & (tree.depth < depth))
        if ends.sum() <= _MOST_LEAVES:
            break
    levels = "All" if depth == tree.max_depth else f"The first {depth} of {tree.max_depth}"
    caption = f"{levels} levels, with the rows of training."
    yield "The tree", caption, plot.tree(study.saved.model, max_depth=depth)
