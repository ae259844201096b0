"""The report's pictures of how a model's outputs agree with the truth."""

from typing import Any

import numpy as np

from gputree import metrics, plot
from gputree.cli.report.cut import BestCut
from gputree.cli.report.drawing import Drawing, Drawings, Section
from gputree.cli.report.findings import Findings
from gputree.cli.report.overtraining import Overtraining
from gputree.cli.report.rows import Study

_MOST_CURVES = 8  # in one picture
_MOST_HISTOGRAMS = 4


def score_pictures(study: Study, findings: Findings) -> Drawings:
    """The pictures for classes, or those for numbers."""
    if not study.saved.classes():
        yield from _errors(study)
    elif present := study.largest_classes():
        signal = study.signal if study.signal in present else None
        yield _curves(study, present if signal is None else [signal])
        yield from _calibration(study, signal)
        if findings.cut is not None:
            yield _cut_scan(findings.cut)
        if findings.overtraining is not None:
            yield from _overtraining(study, findings.overtraining)


def _errors(study: Study) -> Drawings:
    rows = study.rows
    predicted = study.outputs.predicted
    ax = plot.predictions(rows.y, predicted, name=study.target)
    yield Drawing(Section.SCORES, "Predictions", "A point on the dashed line is exact.", ax)
    ax = plot.residuals(rows.y, predicted, rows.weight, name=study.target)
    caption = "Where the mean error is above zero, the model predicts too little."
    yield Drawing(Section.SCORES, "Residuals", caption, ax)


def _curves(study: Study, labels: list[Any]) -> Drawing:
    rows = study.rows
    shown = labels[:_MOST_CURVES]
    scans = {
        study.name_of(c): metrics.cut_scan(rows.y, study.probability(c), rows.weight, signal=c)
        for c in shown
    }
    which = "each class" if shown == labels else f"the {len(shown)} largest classes"
    which = study.name_of(labels[0]) if len(labels) == 1 else which
    if study.is_physics:
        caption = f"Cuts on the probability of {which}, against all other rows."
        ax = plot.efficiency_rejection(scans)
        return Drawing(Section.SCORES, "Efficiency and rejection", caption, ax)
    caption = (
        f"As the threshold on the probability of {which} falls, more of its rows are found, and "
        "more of the others are flagged wrongly. The nearer to the top left corner, the better."
    )
    return Drawing(Section.SCORES, "ROC curve", caption, plot.roc_curve(scans))


def _cut_scan(cut: BestCut) -> Drawing:
    ax = plot.cut_scan(cut.scan, goal=cut.goal, name="the probability")
    return Drawing(Section.CUT, "Cut scan", f"The best cut is: {cut.rule}.", ax)


def _calibration(study: Study, signal: Any) -> Drawings:
    rows = study.rows
    predicted, proba = study.outputs[:2]
    if signal is None:
        name, comes_true, claimed = "the likeliest class", rows.y == predicted, proba.max(1)
    else:
        name = study.name_of(signal)
        comes_true, claimed = rows.y == signal, study.probability(signal)
    if len(np.unique(comes_true[rows.weights_or_ones() != 0])) == 2:
        found = metrics.calibration(comes_true, claimed.clip(0, 1), rows.weight)
        caption = (
            "Rows are grouped by their probability. Where a group lies below the dashed line, the "
            "model claims too much."
        )
        yield Drawing(Section.SCORES, "Calibration", caption, plot.calibration(found, name=name))


def _overtraining(study: Study, found: Overtraining) -> Drawings:
    shown = [label for label in study.largest_classes() if label in found.by_class]
    caption = "Without overtraining, the points of unseen rows follow the shades of training rows."
    if len(shown) > _MOST_HISTOGRAMS:
        caption += f" Only the {_MOST_HISTOGRAMS} largest classes are shown."
    # A booster's probabilities crowd near 0 and 1.
    is_boosted = hasattr(study.saved.model, "decision_function")
    arrays = []
    weights: dict[str, Any] = {}
    for name, sample in {"train": found.train, "test": found.test}.items():
        kept = np.isin(sample.y, shown[:_MOST_HISTOGRAMS])
        arrays += [sample.y[kept], (sample.log_odds if is_boosted else sample.probability)[kept]]
        weights[f"weight_{name}"] = sample.weight[kept]
    measure = "probability"
    if is_boosted:
        measure = "raw score" if len(study.saved.classes()) == 2 else "log odds"
    whose = "the true class" if study.signal is None else study.name_of(study.signal)
    ax = plot.overtraining(*arrays, name=f"{measure} of {whose}", **weights)
    if study.is_physics:  # A cut lies far out in the background's tail.
        ax.set(yscale="log", ylim=(1e-4, 1))
    yield Drawing(Section.OVERTRAINING, "Training rows and unseen rows", caption, ax)
