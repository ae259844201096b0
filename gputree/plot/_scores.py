"""Pictures of a classifier's score, or of any one number that separates classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gputree.export._captions import class_colour
from gputree.metrics import CutScan, overtraining_check
from gputree.metrics._checks import weighted_rows
from gputree.metrics._cuts import Goal
from gputree.plot._canvas import INK, axes, legend, named, thinned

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
    legend_items = []
    by_name = {scans.signal: scans} if isinstance(scans, CutScan) else scans
    for k, (name, scan) in enumerate(by_name.items()):
        step = -1 if scan.passing == "above" else 1
        kept = np.r_[0, scan.efficiency[::step], 1]
        removed = np.r_[1, scan.rejection[::step], 0]
        at = thinned(len(kept), 1, len(kept) - 2)
        [line] = ax.plot(kept[at], removed[at], color=class_colour(k))
        legend_items.append((line, f"{named(name)}, AUC {np.trapezoid(removed, kept):.3f}"))
    [chance] = ax.plot([0, 1], [1, 0], color="#999999", linestyle=":")
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02))
    legend(ax, [*legend_items, (chance, "chance")])
    return ax


def cut_scan(
    scan: CutScan, *, goal: Goal = "significance", name: str = "score", ax: Axes | None = None
) -> Axes:
    """Draw a ``metrics.cut_scan`` against the threshold, and mark the best cut for ``goal``.

    ``name`` says what was cut on.

    Examples
    --------
    >>> from gputree import metrics
    >>> cut_scan(metrics.cut_scan([0, 1, 0, 1], [1, 2, 3, 4]), name="mass").get_xlabel()
    'cut on mass: rows above pass'
    """
    best = scan.best(goal)
    ax = axes(ax, f"cut on {named(name)}: rows {scan.passing} pass", "share")
    twin = ax.twinx()
    twin.spines["top"].set_visible(False)
    at = thinned(len(scan.threshold), int(np.searchsorted(scan.threshold, best.threshold)))
    at = at[np.isfinite(scan.threshold[at])]
    legend_items = []
    style: dict[str, Any] = {"marker": "o" if len(at) <= 20 else None, "markersize": 4}
    for k, figure in enumerate(("efficiency", "rejection", "purity", "significance")):
        side = twin if figure == "significance" else ax
        values = getattr(scan, figure)[at]
        [line] = side.plot(scan.threshold[at], values, color=class_colour(k), **style)
        legend_items.append((line, figure + (" (right)" if side is twin else "")))
    ax.set_ylim(0, 1.02)
    twin.set(ylabel="significance: S / √(S + B)", ylim=(0, 1.1 * scan.significance.max()))
    where = f"at {best.threshold:.4g}" if np.isfinite(best.threshold) else "with no cut"
    mark = ax.axvline(best.threshold, color=INK, linestyle="--", linewidth=1)
    legend(ax, [*legend_items, (mark, f"best {goal.replace('_', ' x ')} {where}")])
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

    It takes the arguments of ``metrics.overtraining_check``, and shows its p-values.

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
    scores = np.r_[train[1], test[1]]
    edges = np.histogram_bin_edges(scores[np.isfinite(scores)], _BINS)
    ax = axes(ax, named(name, 60), "share of the class's weight")
    legend_items = []
    for k, label in enumerate(np.unique(np.asarray(y_train)).tolist()):
        if label not in check:
            continue
        colour = class_colour(k)
        shares, errors = _shares(*test, label, k, edges)
        area = ax.stairs(_shares(*train, label, k, edges)[0], edges, fill=True, fc=colour + "55")
        centres = np.where(shares > 0, (edges[:-1] + edges[1:]) / 2, np.nan)
        points = ax.errorbar(centres, shares, errors, fmt="o", markersize=3.5, color=colour)
        p_value = "< 0.001" if check[label].p_value < 0.001 else f"= {check[label].p_value:.3f}"
        title = named(label, 20)
        legend_items += [(area, f"{title}: training"), (points[0], f"{title}: test, p {p_value}")]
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
