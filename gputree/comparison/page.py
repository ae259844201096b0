"""A comparison as a page, with a chart of the losses and one of the times."""

from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from gputree.comparison.contestants import OURS
from gputree.comparison.words import duration
from gputree.plot import _page
from gputree.plot._canvas import INK, axes, named

if TYPE_CHECKING:
    from gputree.comparison.results import Comparison, Entry

_OURS = "#0072b2"
_OTHERS = "#8a8a8a"


def render(result: "Comparison", title: str) -> str:
    with _page.drawing_for_a_page():
        charts = [
            (heading, caption, _page.as_url(ax.figure)) for heading, caption, ax in _charts(result)
        ]
    trained = (e for e in result.entries if e.version)
    versions = dict.fromkeys(f"{entry.name.split()[0]} {entry.version}" for entry in trained)
    header, *rows = result._table()
    return _page.render(
        __package__,
        {},
        title=title,
        result=result,
        header=header,
        rows=[(name, cells) for name, *cells in rows],
        charts=charts,
        versions=", ".join(versions),
    )


def _charts(result: "Comparison") -> Iterator[tuple[str, str, Any]]:
    """A saved model or a constant may be so far off that it would squeeze the others together."""
    entries = [entry for entry in result.entries if entry.kind == "trained" and entry.losses]
    if not entries:
        return
    if result.excess(entries[0].name):
        ax = _axes(entries, f"{result.loss_name} above the best")
        for row, entry in enumerate(entries):
            excess = result.excess(entry.name)
            ax.barh(row, fmean(excess), 0.6, color=_colour(entry), alpha=0.45)
            ax.plot(
                excess, [row] * len(excess), "o", color=_colour(entry), markersize=4, clip_on=False
            )
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:+,.4g}%" if share else "0")
        yield "Test loss", "Shorter is better. A bar is the mean, and a dot is one fold.", ax

    ax = _axes(entries, "seconds")
    seconds = [entry.fit_seconds or 0 for entry in entries]
    bars = ax.barh(range(len(entries)), seconds, 0.6, color=list(map(_colour, entries)))
    ax.bar_label(bars, list(map(duration, seconds)), padding=4)
    ax.set_xlim(0, 1.3 * max(seconds))
    yield "Time of a fit", "The median over the folds, without compiling.", ax


def _axes(entries: list["Entry"], label: str) -> Any:
    """A row for each contestant. The figure is narrow, so that a phone can show it whole."""
    ax = Figure(figsize=(5, 0.8 + 0.38 * len(entries)), layout="constrained").add_subplot()
    axes(ax, label, "").locator_params(axis="x", nbins=4)
    ax.set_yticks(range(len(entries)), [named(entry.name) for entry in entries])
    ax.set_ylim(len(entries) - 0.5, -0.5)
    return ax


def _colour(entry: "Entry") -> str:
    return _OURS if entry.name.startswith(OURS) else _OTHERS
