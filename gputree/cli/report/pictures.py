"""The pictures that apply to a model and its rows, as SVG."""

import warnings
from itertools import chain
from typing import Any, NamedTuple

from matplotlib import pyplot

from gputree.cli.report.drawing import Section
from gputree.cli.report.feature_pictures import feature_pictures
from gputree.cli.report.findings import Findings
from gputree.cli.report.model_pictures import model_pictures
from gputree.cli.report.rows import Study
from gputree.cli.report.score_pictures import score_pictures
from gputree.plot._page import as_url, drawing_for_a_page


class Picture(NamedTuple):
    section: Section
    title: str
    caption: str
    url: str  # holds the image itself
    inches: float  # wide


def draw(study: Study, findings: Findings) -> list[Picture]:
    pictures = []
    with drawing_for_a_page(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No cut keeps")  # Choosing the cut has said so.
        parts = score_pictures(study, findings), feature_pictures(study), model_pictures(study)
        for section, title, caption, ax in chain(*parts):
            canvas: Any = ax.figure
            pictures.append(Picture(section, title, caption, as_url(canvas), canvas.get_figwidth()))
            pyplot.close(canvas)
    return pictures
