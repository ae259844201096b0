"""The report's HTML."""

from typing import Any

from gputree.cli._models import chosen_settings
from gputree.cli._terminal import figure
from gputree.cli.report.findings import Findings
from gputree.cli.report.pictures import Picture
from gputree.cli.report.rows import Study
from gputree.cli.report.words import amount, percent, times
from gputree.cli.training.score_tables import (
    MOST_CONFUSION_CLASSES,
    headline,
    summary,
    worse_than_constant,
)
from gputree.plot import _page

# The command sets these to its own values, so those of training are not known.
_OVERRIDDEN = ("device", "verbose")
_MEANINGS = {
    "accuracy": "The share of rows whose class is predicted.",
    "AUC": "The chance that a row of a class is ranked above a row of another. 1 is perfect.",
    "Gini": "Twice the AUC, minus 1. It is 0 for chance, and 1 for a perfect ranking.",
    "log loss": "The error of the probabilities, with sure mistakes counting most. 0 is perfect.",
    "Brier score": "The mean squared error of the probabilities. 0 is perfect.",
    "RMSE": "The root of the mean squared error, in the target's unit.",
    "MAE": "The mean size of the error, in the target's unit.",
    "R^2": "The share of the target's variance that is explained. 1 is perfect.",
}


def render(study: Study, findings: Findings, pictures: list[Picture]) -> str:
    """The whole page."""
    filters = {"amount": amount, "figure": figure, "percent": percent, "times": times}
    return _page.render(
        __package__,
        {**filters, "count": "{:,}".format},
        study=study,
        scores=study.scores,
        headline=headline(study.scores) | findings.figures,
        constant=summary(study.constant) | findings.constant_figures,
        meanings=_MEANINGS,
        too_weak=worse_than_constant(study.saved.model, study.scores, study.constant),
        cut=findings.cut,
        deciles=findings.deciles,
        overtraining=findings.overtraining,
        drift=findings.drift,
        parameters=_parameters(study.saved.model),
        model=study.saved.model.describe(),
        pictures=pictures,
        most_confusion_classes=MOST_CONFUSION_CLASSES,
    )


def _parameters(model: Any) -> dict[str, dict[str, str]]:
    """The parameters and their values, under the headings of the page."""
    defaults = type(model)().get_params(deep=False)
    given = model.get_params(deep=False)
    groups: dict[str, dict[str, str]] = {"set": {}, "chosen from the data": {}, "default": {}}
    chosen = chosen_settings(model)
    for name, value in (given | chosen).items():
        if name in given and repr(given[name]) != repr(defaults[name]):
            group = "set"
        else:
            group = "chosen from the data" if name in chosen else "default"
        if name not in _OVERRIDDEN:
            groups[group][name] = " ".join(repr(value).split())
    return {heading: values for heading, values in groups.items() if values}
