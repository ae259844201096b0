"""The report's pictures of how a model's outputs agree with the truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gputree import metrics, plot
from gputree.cli._terminal import listed
from gputree.cli.inputs.examples import Examples
from gputree.cli.report.cut import BestCut
from gputree.cli.report.rows import Study

Drawings = Iterator[tuple[str, str, Axes]]  # titles, captions and axes

_MOST_CURVES = 8  # in one picture
_MOST_HISTOGRAMS = 4
_OVERTRAINED_BELOW = 0.05  # a p-value


def score_pictures(study: Study, cut: BestCut | None) -> Drawings:
    """The pictures for classes, or those for numbers."""
    if not study.saved.labels():
        yield from _errors(study)
    elif present := largest_classes(study):
        yield from _cuts(study, cut, present)
        yield from _calibration(study, cut)
        yield from _overtraining(study, present[:_MOST_HISTOGRAMS])


def largest_classes(study: Study) -> list[Any]:
    """The classes that have some of the scored rows' weight but not all, from the heaviest."""
    rows = study.rows
    weights = rows.weights_or_ones()
    totals = {label: weights[rows.y == label].sum() for label in study.saved.labels()}
    present = [c for c, total in totals.items() if total > 0 and weights[rows.y != c].sum() > 0]
    return sorted(present, key=lambda c: -totals[c])


def _errors(study: Study) -> Drawings:
    rows = study.rows
    predicted = study.outputs.predicted
    ax = plot.predictions(rows.y, predicted, name=study.target)
    yield "Predictions", "A point on the dashed line is predicted exactly.", ax
    ax = plot.residuals(rows.y, predicted, rows.weight, name=study.target)
    yield "Residuals", "Where the mean error is above zero, the model predicts too little.", ax


def _cuts(study: Study, cut: BestCut | None, present: list[Any]) -> Drawings:
    if cut is not None:
        caption = f"Cuts on the probability of {study.signal}, against all other rows."
        yield "Efficiency and rejection", caption, plot.efficiency_rejection(cut.scan)
        caption = f"The best cut is: {cut.rule}."
        yield "Cut scan", caption, plot.cut_scan(cut.scan, goal=cut.goal, name="the probability")
        return
    rows = study.rows
    proba = dict(zip(study.saved.labels(), study.outputs.proba.T, strict=True))
    shown = present[:_MOST_CURVES]
    scans = {c: metrics.cut_scan(rows.y, proba[c], rows.weight, signal=c) for c in shown}
    which = "each class" if shown == present else f"the {len(shown)} largest classes"
    caption = f"Cuts on the probability of {which}, against all other rows."
    yield "Efficiency and rejection", caption, plot.efficiency_rejection(scans)


def _calibration(study: Study, cut: BestCut | None) -> Drawings:
    rows = study.rows
    predicted, proba, _ = study.outputs
    if cut is None:
        name, comes_true, claimed = "the likeliest class", rows.y == predicted, proba.max(1)
    else:
        name = study.signal
        comes_true = rows.y == study.signal
        claimed = proba[:, study.saved.labels().index(study.signal)]
    if len(np.unique(comes_true[rows.weights_or_ones() != 0])) == 2:
        found = metrics.calibration(comes_true, claimed.clip(0, 1), rows.weight)
        caption = (
            "Rows are grouped by their probability. Where a group lies below the dashed line, the "
            "model claims too much."
        )
        yield "Calibration", caption, plot.calibration(found, name=name)


def _overtraining(study: Study, shown: list[Any]) -> Drawings:
    model, test, train = study.comparison
    if train is None:
        return
    shown = [label for label in shown if min(_weight(train, label), _weight(test, label)) > 0]
    if not shown:
        return
    train = train.where(np.isin(train.y, shown))
    test = test.where(np.isin(test.y, shown))
    is_boosted = hasattr(model, "decision_function")
    samples = [
        array
        for rows in (train, test)
        for array in (rows.y, _own_scores(model, rows, study.signal, is_boosted))
    ]
    weights: dict[str, Any] = {"weight_train": train.weight, "weight_test": test.weight}
    check = metrics.overtraining_check(*samples, **weights)

    caption = _verdict(check, is_boosted)
    if len(study.saved.labels()) > _MOST_HISTOGRAMS:
        caption += f" Only the {len(shown)} largest classes are shown."
    whose = "the true class" if study.signal is None else study.signal
    name = f"{'raw score' if is_boosted else 'probability'} of {whose}"
    ax = plot.overtraining(*samples, name=name, **weights)
    yield "Overtraining", caption + which_model(study), ax


def which_model(study: Study) -> str:
    """A sentence for the caption of a picture of `study.comparison`, if one is needed."""
    is_saved = study.comparison.model is study.saved.model
    return "" if is_saved else " This is the model of the first fold."


def _weight(rows: Examples, label: Any) -> float:
    return float(rows.weights_or_ones()[rows.y == label].sum())


def _own_scores(model: Any, rows: Examples, signal: Any, raw: bool) -> np.ndarray:
    """Each row's score for the signal or, without one, for the row's own class."""
    scores = model.decision_function(rows.X) if raw else model.predict_proba(rows.X)
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    wanted = rows.y[:, None] if signal is None else np.array([[signal]])
    return (scores * (wanted == model.classes_)).sum(1)


def _verdict(check: dict[Any, metrics.ScoreComparison], is_boosted: bool) -> str:
    differing = [label for label, result in check.items() if result.p_value < _OVERTRAINED_BELOW]
    if not differing:
        return (
            "The test finds no overtraining: in each class, training rows score like unseen ones "
            f"(p of at least {_OVERTRAINED_BELOW})."
        )
    advice = "Deep trees and forests always do, and a forest is no worse for it."
    if is_boosted:
        advice = "If the validation curve has stopped falling, use fewer rounds or smaller trees."
    return (
        f"Training rows of {listed(differing)} score differently from unseen ones (p below "
        f"{_OVERTRAINED_BELOW}), so only unseen rows can judge a cut. {advice}"
    )
