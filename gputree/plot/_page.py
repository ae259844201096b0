"""Pages that are one HTML file each.

Jinja escapes every value. A template extends ``base.html``, which has the style, and forbids
scripts and requests.
"""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib

import gputree
from gputree._extras import import_extra
from gputree.export.text import printable


def render(package: str, filters: Mapping[str, Callable[..., str]], **values: Any) -> str:
    """Fill the template ``page.html`` of a package."""
    jinja2 = import_extra("jinja2", "plot")
    loaders = [jinja2.PackageLoader(name, "") for name in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= filters
    return environment.get_template("page.html").render(version=gputree.__version__, **values)


@contextmanager
def drawing_for_a_page() -> Iterator[None]:
    """Text stays text in the SVG, so that the browser finds a font for any script."""
    style: Any = {"svg.fonttype": "none", "savefig.dpi": 200}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def as_url(figure: Any) -> str:
    """An address that holds the picture itself."""
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
