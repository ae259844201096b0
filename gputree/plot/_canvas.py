"""What all pictures share: their figure, their legend, and how a user's text gets into them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gputree.export._captions import shortened

INK = "#222222"
_HUGE = 1e300
_MOST_POINTS = 2000  # A line is thinned to this many points, more than a page can resolve.


def literal(text: str) -> str:
    """Text in which matplotlib reads no formula."""
    return text.replace("$", r"\$")


def named(value: Any, width: int = 32) -> str:
    """A column's name, a category or a class, fit for a label."""
    return literal(shortened(value, width))


def axes(ax: Axes | None, x: str, y: str, height: float = 4.4) -> Axes:
    """The given axes or new ones, labelled."""
    if ax is None:
        ax = pyplot.figure(figsize=(6.4, height), layout="constrained").add_subplot()
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(axis="x", nbins=6)
    # A scale such as "1e-5" goes above the tick labels, and out of the legend's way.
    ax.yaxis.get_offset_text().set_horizontalalignment("right")
    ax.yaxis.OFFSETTEXTPAD = 8
    return ax


def legend(ax: Axes, legend_items: Sequence[tuple[Artist, str]]) -> None:
    """Draw the legend above the axes, where it hides no data, in as many columns as fit."""
    handles, labels = zip(*legend_items, strict=True)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    columns = max(1, int(inches / (0.45 + 0.07 * max(map(len, labels)))))
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    ax.legend(handles, labels, ncols=columns, frameon=False, fontsize=9, columnspacing=1, **place)


def drawable(label: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    """An axis's label and values, in a larger unit if the length of the axis would overflow."""
    if np.abs(values[np.isfinite(values)]).max(initial=0) <= _HUGE:
        return label, values
    return f"{label}, in units of {_HUGE:g}", values / _HUGE


def thinned(n: int, *kept: int) -> np.ndarray:
    """Evenly spaced indices below ``n``, and those ``kept``: enough to draw a line."""
    spaced = np.linspace(0, n - 1, min(n, _MOST_POINTS)).round()
    return np.union1d(spaced, kept).astype(np.intp)


def bin_edges(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Even bins over the finite values, even if those are all but equal."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    padding = 0.0 if high - low > 1e-9 * abs(high) else max(0.5, abs(high))
    return np.linspace(low - padding, high + padding, n_bins + 1)
