"""All that the report measures, beyond the scores that ``evaluate`` gives."""

from typing import Any, NamedTuple

import numpy as np

from gputree import metrics
from gputree.cli.report.cut import BestCut
from gputree.cli.report.drift import DriftTable, measure_drift
from gputree.cli.report.overtraining import Overtraining, check_overtraining
from gputree.cli.report.rows import Study
from gputree.cli.training.scores import ClassificationScores, Scores

_FEWEST_FOR_DECILES = 10  # rows


class Deciles(NamedTuple):
    label: Any  # the class that the rows are ranked for; None in regression
    rows: list[dict[str, float]]  # the figures of a `metrics.LiftTable`
    has_lift: bool


class Findings(NamedTuple):
    figures: dict[str, float]  # further scores, by name
    constant_figures: dict[str, float]
    deciles: Deciles | None
    cut: BestCut | None
    overtraining: Overtraining | None
    drift: DriftTable

    def as_json(self) -> dict[str, Any]:
        deciles, found = self.deciles, self.overtraining
        return {
            "gini": self.figures.get("Gini"),
            "brier_score": self.figures.get("Brier score"),
            "deciles": deciles and {"positive": deciles.label, "groups": deciles.rows},
            "overtraining": found and {"outcome": found.outcome, "p_value": found.p_value},
            "drift": [own._asdict() for own in self.drift.features] or None,
        }


def find(study: Study, cut: BestCut | None) -> Findings:
    """Measure what applies to the model and its rows."""
    drift = measure_drift(study)
    may_drift = bool(drift.shifted or study.saved.training.keys.time)
    return Findings(
        figures=_figures(study, study.scores, study.outputs.proba),
        constant_figures=_figures(study, study.constant, study.constant_outputs.proba),
        deciles=_deciles(study),
        cut=cut,
        overtraining=check_overtraining(study, cut, may_drift),
        drift=drift,
    )


def _figures(study: Study, scores: Scores, proba: np.ndarray) -> dict[str, float]:
    if not isinstance(scores, ClassificationScores):
        return {}
    rows = study.rows
    labels = study.saved.classes()
    truth = np.column_stack([rows.y == label for label in labels])
    # A label that the model never saw has the probability 0.
    errors = ((proba - truth) ** 2).sum(axis=1) + ~truth.any(axis=1)
    # As in scikit-learn, the two equal errors of two classes count once.
    brier = np.average(errors, weights=rows.weight) / (2 if len(labels) == 2 else 1)
    return {"Gini": 2 * scores.auc - 1, "Brier score": float(brier)}


def _deciles(study: Study) -> Deciles | None:
    """Of several classes, the rarest is ranked unless one was named."""
    rows = study.rows
    label = None
    score = study.outputs.predicted
    if study.saved.classes():
        present = study.largest_classes()
        label = study.signal if study.signal is not None or not present else present[-1]
        if label not in present:
            return None
        score = study.probability(label)
    if len(rows) < _FEWEST_FOR_DECILES or not np.isfinite(score).all():
        return None
    table = metrics.lift_table(rows.y, score, rows.weight, positive=label)
    groups = [dict(zip(table._fields, row, strict=True)) for row in np.array(table).T.tolist()]
    return Deciles(label, groups, bool(np.isfinite(table.lift).any()))
