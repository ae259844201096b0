"""The report's HTML. Jinja escapes every value, and the page forbids scripts and requests."""

from importlib.resources import files
from typing import Any

import jinja2

import gputree
from gputree.cli._models import chosen_settings
from gputree.cli._terminal import figure
from gputree.cli.report.cut import BestCut
from gputree.cli.report.pictures import Picture
from gputree.cli.report.rows import Study
from gputree.cli.training.score_tables import (
    MOST_CONFUSION_CLASSES,
    headline,
    summary,
    worse_than_constant,
)
from gputree.export.text import printable

# The command sets these to its own values, so those of training are not known.
_OVERRIDDEN = ("device", "verbose")


def render(study: Study, cut: BestCut | None, pictures: list[Picture]) -> str:
    """The whole page."""
    environment = jinja2.Environment(
        autoescape=True,
        finalize=printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "count": "{:,}".format}
    template = files("gputree.cli.report").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        study=study,
        scores=study.scores,
        headline=headline(study.scores),
        constant=summary(study.constant),
        too_weak=worse_than_constant(study.saved.model, study.scores, study.constant),
        cut=cut,
        parameters=_parameters(study.saved.model),
        model=study.saved.model.describe(),
        pictures=pictures,
        most_confusion_classes=MOST_CONFUSION_CLASSES,
        version=gputree.__version__,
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
