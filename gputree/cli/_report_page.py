"""The report's HTML. Jinja escapes every value, and the page forbids scripts and requests."""

from importlib.resources import files

import jinja2

import gputree
from gputree.cli._report_pictures import Picture
from gputree.cli._report_rows import Study
from gputree.cli._score_tables import MOST_CONFUSION_CLASSES, summary
from gputree.cli._terminal import figure
from gputree.export.text import printable


def render(study: Study, pictures: list[Picture]) -> str:
    """The whole page."""
    environment = jinja2.Environment(
        autoescape=True,
        finalize=printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "count": "{:,}".format}
    template = files("gputree.cli").joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        study=study,
        scores=study.scores,
        summary=summary(study.scores),
        model=study.saved.model.describe(),
        pictures=pictures,
        most_confusion_classes=MOST_CONFUSION_CLASSES,
        version=gputree.__version__,
    )
