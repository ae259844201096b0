"""Pictures of a classifier's score, or of any one number that separates classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogitLocator, NullLocator
from numpy.typing import ArrayLike

from gputree.export._captions import class_colour
from gputree.kernels.devices import to_host
from gputree.metrics import Calibration, CutScan, overtraining_check
from gputree.metrics._checks import weighted_rows
from gputree.metrics._cuts import Goal
from gputree.plot._canvas import INK, axes, bin_edges, legend, named, thinned

_BINS = 25


def efficiency_rejection(scans: CutScan | Mapping[Any, CutScan], *, ax: Axes | None = None) -> Axes:
    """Draw what cuts remove of the background against what they keep of the signal.

    Give one result of ``metrics.cut_scan``, or several by name. The area under a curve is its AUC.

    Examples
    --------
    >>> from gputree import metrics
    >>> ax = efficiency_rejection({"forest": metrics.cut_scan([0, 1, 0, 1], [1, 2, 3, 4])})
    >>> ax.get_legend().texts[0].get_text()
    'forest, AUC 0.750'
    """
    ax = axes(ax, "efficiency: share of signal kept", "rejection: share of background removed")
    return _draw_rates(ax, scans, is_roc=False)


def roc_curve(scans: CutScan | Mapping[Any, CutScan], *, ax: Axes | None = None) -> Axes:
    """Draw the curves of `efficiency_rejection` as true against false positive rates.

    Examples
    --------
    >>> from gputree import metrics
    >>> roc_curve(metrics.cut_scan([0, 1, 0, 1], [1, 2, 3, 4])).get_xlabel()
    'false positive rate'
    """
    ax = axes(ax, "false positive rate", "true positive rate (recall)")
    return _draw_rates(ax, scans, is_roc=True)


def _draw_rates(ax: Axes, scans: CutScan | Mapping[Any, CutScan], is_roc: bool) -> Axes:
    legend_items = []
    by_name = {scans.signal: scans} if isinstance(scans, CutScan) else scans
    for k, (name, scan) in enumerate(by_name.items()):
        step = -1 if scan.passing == "above" else 1
        kept = np.r_[0, scan.efficiency[::step], 1]
        removed = np.r_[1, scan.rejection[::step], 0]
        at = thinned(len(kept), 1, len(kept) - 2)
        x, y = (1 - removed, kept) if is_roc else (kept, removed)
        [line] = ax.plot(x[at], y[at], color=class_colour(k))
        legend_items.append((line, f"{named(name)}, AUC {np.trapezoid(removed, kept):.3f}"))
    [chance] = ax.plot([0, 1], [0, 1] if is_roc else [1, 0], color="#999999", linestyle=":")
    ax.set(xlim=(-0.02, 1) if is_roc else (0, 1.02), ylim=(0, 1.02))
    legend(ax, [*legend_items, (chance, "chance")])
    return ax


def cut_scan(
    scan: CutScan, *, goal: Goal = "significance", name: str = "score", ax: Axes | None = None
) -> Axes:
    """Draw a ``metrics.cut_scan`` against the threshold, and mark the best cut for ``goal``.

    ``name`` says what was cut on. The right axis shows the Asimov significance and its error if
    that is the goal, and otherwise S / sqrt(S + B). Cuts that keep too little background to be
    believed are shaded.

    Examples
    --------
    >>> from gputree import metrics
    >>> scan = metrics.cut_scan([0, 1, 0, 1], [1, 2, 3, 4], min_background=1)
    >>> cut_scan(scan, name="mass").get_xlabel()
    'cut on mass: rows above pass'
    """
    best = scan.best(goal)
    ax = axes(ax, f"cut on {named(name)}: rows {scan.passing} pass", "share")
    at = thinned(len(scan.threshold), int(np.searchsorted(scan.threshold, best.threshold)))
    at = at[np.isfinite(scan.threshold[at])]
    x = scan.threshold[at]
    legend_items: list[tuple[Artist, str]] = []
    style: dict[str, Any] = {"marker": "o" if len(at) <= 20 else None, "markersize": 4}
    for k, figure in enumerate(("efficiency", "rejection", "purity")):
        [line] = ax.plot(x, getattr(scan, figure)[at], color=class_colour(k), **style)
        legend_items.append((line, figure))
    ax.set_ylim(0, 1.02)
    legend_items.append(_draw_significance(ax.twinx(), scan, at, goal, style))
    if (is_scant := ~scan.is_reliable[at]).any():
        shade: dict[str, Any] = {"color": "#000000", "alpha": 0.08, "linewidth": 0}
        area = ax.fill_between(x, 0, 1.02, where=is_scant, **shade)
        legend_items.append((area, "too little background"))
    if len(x) > 20 and x[0] > 0 and x[-1] < 1 and not 0.05 < best.threshold < 0.95:
        _stretch_ends(ax)
    where = f"at {best.threshold_text}" if np.isfinite(best.threshold) else "with no cut"
    mark = ax.axvline(best.threshold, color=INK, linestyle="--", linewidth=1)
    aim = "AMS" if goal == "ams" else goal.replace("_", " x ")
    legend(ax, [*legend_items, (mark, f"best {aim} {where}")])
    return ax


def _draw_significance(
    ax: Any, scan: CutScan, at: np.ndarray, goal: Goal, style: dict[str, Any]
) -> tuple[Artist, str]:
    """Draw on the right axis, which is scaled to the reliable cuts. Returns the legend's item."""
    x = scan.threshold[at]
    values = scan.ams if goal == "ams" else scan.significance
    [line] = ax.plot(x, values[at], color=class_colour(3), **style)
    if goal == "ams":
        error = scan.ams_error[at]
        low, high = values[at] - error, values[at] + error
        ax.fill_between(x, low, high, color=class_colour(3), alpha=0.2, linewidth=0)
    reliable = scan.is_reliable
    highest = np.nan_to_num(values[reliable] if reliable.any() else values).max()
    label = "Asimov significance (AMS)" if goal == "ams" else "significance: S / √(S + B)"
    ax.set(ylabel=label, ylim=(0, 1.4 * highest or 1.0))
    ax.spines["top"].set_visible(False)
    return line, f"{'AMS' if goal == 'ams' else 'significance'} (right)"


def _stretch_ends(ax: Axes) -> None:
    """Put probabilities on a logit axis, on which cuts near 0 or 1 can be told apart."""
    ax.set_xscale("logit")
    ax.xaxis.set_major_locator(LogitLocator(nbins=6))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.15g}"))


def calibration(found: Calibration, *, name: str = "signal", ax: Axes | None = None) -> Axes:
    """Draw a ``metrics.calibration`` of the class called ``name``.

    The axes are logarithmic if that class is rare.

    Examples
    --------
    >>> from gputree import metrics
    >>> calibration(metrics.calibration([0, 1], [0.2, 0.9]), name="fraud").get_ylabel()
    'observed share of fraud'
    """
    ax = axes(ax, f"predicted probability of {named(name)}", f"observed share of {named(name)}")
    style: dict[str, Any] = {"fmt": "o-", "markersize": 4, "color": class_colour(0)}
    points = ax.errorbar(found.predicted, found.observed, found.error, **style)
    drawn = np.r_[found.predicted, found.observed]
    ends = [0.0, 1.0]
    if found.predicted.min() > 0 and found.predicted.mean() < 0.05:
        ends = [drawn[drawn > 0].min() / 2, 2 * drawn.max()]
        ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    [line] = ax.plot(ends, ends, color=INK, linestyle="--", linewidth=1)
    legend(ax, [(points[0], "groups of rows"), (line, "perfect calibration")])
    return ax


def overtraining(
    y_train: ArrayLike,
    score_train: ArrayLike,
    y_test: ArrayLike,
    score_test: ArrayLike,
    *,
    weight_train: ArrayLike | None = None,
    weight_test: ArrayLike | None = None,
    name: str = "score",
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's scores on training rows, shaded, and on test rows, as points with errors.

    It takes the arguments of ``metrics.overtraining_check``, and shows its overall p-values.

    Examples
    --------
    >>> ax = overtraining([0, 1], [0.1, 0.9], [0, 1], [0.3, 0.6])
    >>> ax.get_legend().texts[0].get_text()
    '0: training'
    """
    weights = {"weight_train": weight_train, "weight_test": weight_test}
    check = overtraining_check(y_train, score_train, y_test, score_test, **weights)
    train = weighted_rows(y_train, score_train, weight_train)
    test = weighted_rows(y_test, score_test, weight_test)
    edges = bin_edges(np.r_[train[1], test[1]], _BINS)
    ax = axes(ax, named(name, 60), "share of the class's weight")
    legend_items = []
    for k, label in enumerate(np.unique(np.asarray(to_host(y_train))).tolist()):
        if label not in check:
            continue
        colour = class_colour(k)
        shares, errors = _shares(*test, label, k, edges)
        area = ax.stairs(_shares(*train, label, k, edges)[0], edges, fill=True, fc=colour + "55")
        centres = np.where(shares > 0, (edges[:-1] + edges[1:]) / 2, np.nan)
        points = ax.errorbar(centres, shares, errors, fmt="o", markersize=3.5, color=colour)
        p_value = check[label].overall_p_value
        chance = "< 0.001" if p_value < 0.001 else f"= {p_value:.3f}"
        title = named(label, 20)
        legend_items += [(area, f"{title}: training"), (points[0], f"{title}: test, p {chance}")]
    legend(ax, legend_items)
    return ax


def _shares(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray, label: Any, k: int, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One class's histogram, and its standard errors."""
    own = np.clip((scores[:, k] if scores.ndim == 2 else scores)[y == label], *edges[[0, -1]])
    shares = weights[y == label] / weights[y == label].sum()
    sums, squares = (np.histogram(own, edges, weights=w)[0] for w in (shares, shares**2))
    return sums, np.sqrt(squares.clip(0))
