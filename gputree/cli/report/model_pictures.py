"""The report's pictures of the model itself: its trees, and what they predict where."""

from typing import Any

import numpy as np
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
from gputree.export import encode

_MOST_LEAVES = 48


def model_pictures(study: Study) -> Drawings:
    """Those that apply to the model."""
    for part in (_ensemble, _fit, _tree):
        yield from part(study)


def _ensemble(study: Study) -> Drawings:
    model, all_test, all_train = study.comparison
    if all_train is None or hasattr(model, "tree_") or loss_of(model) is None:
        return
    if not (train := sample(model, all_train)) or not (test := sample(model, all_test)):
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
    caption += note_of_sample(all_train, all_test) + which_model(study)
    if study.saved.fitted.is_bagged and study.saved.n_trees > 1:
        caption += _correlation(model, test)
    yield Drawing(Section.OVERTRAINING, "Number of trees", caption, plot.curve(curve))


def _correlation(model: Any, rows: Examples) -> str:
    found = metrics.tree_correlation(model, rows.X, rows.y, rows.weight)
    if not found.tree_variance:
        return ""
    return (
        f" The trees' errors have a mean correlation of {found.correlation:.2f}, so averaging "
        f"leaves {found.variance() / found.tree_variance:.0%} of one tree's variance."
    )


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
        ax = plot.decision_regions(model, test.X, test.y)
        yield Drawing(Section.MODEL, "Decision regions", caption, ax)
        if train and study.saved.classes() and len(study.saved.fitted.tree_weights):
            panels = plot.row_weights(model, train.X, train.y, train.weight)
            caption = "Each round stresses the rows that the last got wrong."
            yield Drawing(Section.MODEL, "Row weights", caption, panels[0])
    elif not study.saved.classes():
        ax = plot.fitted_steps(model, test.X, test.y)
        yield Drawing(Section.MODEL, "Fitted steps", caption, ax)


def _tree(study: Study) -> Drawings:
    if (tree := getattr(study.saved.model, "tree_", None)) is None:
        return
    for depth in range(min(tree.max_depth, 5), -1, -1):
        ends = (tree.depth == depth) | (tree.is_leaf & (tree.depth < depth))
        if ends.sum() <= _MOST_LEAVES:
            break
    levels = "All" if depth == tree.max_depth else f"The first {depth} of {tree.max_depth}"
    caption = f"{levels} levels, with the rows of training."
    yield Drawing(Section.MODEL, "The tree", caption, plot.tree(study.saved.model, max_depth=depth))
