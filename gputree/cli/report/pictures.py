"""The pictures that apply to a model and its rows, as SVG."""

import base64
import io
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


class Picture(NamedTuple):
    section: Section
    title: str
    caption: str
    url: str  # holds the image itself
    inches: float  # wide


def draw(study: Study, findings: Findings) -> list[Picture]:
    """Text stays text in the SVG, so that the browser finds a font for any script."""
    pictures = []
    style: Any = {"svg.fonttype": "none", "savefig.dpi": 200}
    with pyplot.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "No cut keeps")  # Choosing the cut has said so.
        parts = score_pictures(study, findings), feature_pictures(study), model_pictures(study)
        for section, title, caption, ax in chain(*parts):
            canvas: Any = ax.figure
            canvas.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            url = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
            pictures.append(Picture(section, title, caption, url, canvas.get_figwidth()))
            pyplot.close(canvas)
    return pictures
