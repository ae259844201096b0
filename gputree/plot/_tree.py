"""A tree, drawn from left to right on a figure that is as large as its words need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from gputree.export._captions import Box, boxes, heading
from gputree.export._shown import ShownTree
from gputree.plot._canvas import INK, literal

# In points, which are also the axes' units.
_LINE = 11.0
_PAD = 6.0
_BOX_HEIGHT = 28.0
_GAP = 6.0
_STEM = 10.0
_HEADING_HEIGHT = 20.0
_MOST_LEAVES = 256


def tree(
    estimator: Any,
    *,
    tree_index: int | None = None,
    max_depth: int | None = 5,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """Draw a fitted tree, or one tree of an ensemble.

    A split shows its cut, gain and rows. A leaf shows its prediction, that class's share of the
    leaf's weight, and its rows. In gradient boosting, a leaf shows what it adds to the raw score.

    Parameters
    ----------
    estimator : a fitted tree, forest or booster
    tree_index : int, optional
        Which of an ensemble's trees to draw, as in ``export_text``.
    max_depth : int or None, default=5
        Deeper nodes are left out.
    feature_names : sequence of str, optional
        By default, those of the training data.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> ax = tree(DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"]), feature_names=["size"])
    >>> ax.texts[0].get_text()
    'size ≤ 1.5'
    """
    shown = ShownTree(estimator, "plot.tree", tree_index, feature_names)
    drawn = boxes(shown, max_depth)
    if (n_leaves := sum(not box.children for box in drawn)) > _MOST_LEAVES:
        raise ValueError(
            f"{n_leaves:,} leaves are too many for one picture, which holds {_MOST_LEAVES}. "
            "Lower max_depth, or use export_text."
        )
    fonts = FontProperties(size=9, weight="bold"), FontProperties(size=8)
    lefts, widths = _columns(drawn, *fonts)
    title = heading(shown)
    heights, bottom = _heights(drawn, _HEADING_HEIGHT if title else _GAP)
    right = max(lefts[-1] + widths[-1], _GAP + _width(title, fonts[0])) + _GAP
    ax = pyplot.figure(figsize=(right / 72, bottom / 72)).add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, right), ylim=(bottom, 0))
    ax.set_axis_off()
    if title:
        ax.text(_GAP, _HEADING_HEIGHT - _GAP, literal(title), font=fonts[0], color=INK)

    for box, y in zip(drawn, heights, strict=True):
        x = lefts[box.depth]
        width = widths[box.depth]
        corner = (x, y - _BOX_HEIGHT / 2)
        box_style = "round,pad=0,rounding_size=4"
        ax.add_patch(
            FancyBboxPatch(corner, width, _BOX_HEIGHT, box_style, fc=box.fill, ec="#888888")
        )
        for line, font, baseline in zip(box.lines, fonts, (y - 2, y + 9), strict=True):
            ax.text(x + width / 2, baseline, literal(line), font=font, ha="center", color=INK)
        fork = x + width + _STEM
        for child in box.children:
            level = heights[child]
            path = [x + width, fork, fork, lefts[box.depth + 1]], [y, y, level, level]
            ax.plot(*path, color="#888888", linewidth=0.8)
            for i, line in enumerate(reversed(drawn[child].branch)):
                ax.text(fork + 4, level - 4 - i * _LINE, literal(line), font=fonts[1], color=INK)
    return ax


def _width(text: str, font: FontProperties) -> float:
    # Hinting widens small type on a screen.
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _columns(
    drawn: list[Box], bold: FontProperties, small: FontProperties
) -> tuple[np.ndarray, np.ndarray]:
    """Where the boxes of each depth start, and how wide they are."""
    widths, leads = np.zeros((2, max(box.depth for box in drawn) + 1))
    for box in drawn:
        own = max(map(_width, box.lines, (bold, small))) + 2 * _PAD
        widths[box.depth] = max(widths[box.depth], own)
        for line in box.branch:
            leads[box.depth] = max(leads[box.depth], _width(line, small) + _STEM + 2 * _PAD)
    return _GAP + np.cumsum(widths + leads) - widths, widths


def _heights(drawn: list[Box], top: float) -> tuple[np.ndarray, float]:
    """Each box's middle, from the top, and the height of all. Every leaf has a row to itself."""
    heights = np.zeros(len(drawn))
    bottom = top
    above = _BOX_HEIGHT / 2
    for i, box in enumerate(drawn):
        above = max(above, _LINE * len(box.branch) + 2)  # room for the words on the way here
        if not box.children:
            heights[i] = bottom + above
            bottom = heights[i] + _BOX_HEIGHT / 2 + _GAP
            above = _BOX_HEIGHT / 2
    for i, box in reversed(list(enumerate(drawn))):
        if box.children:
            heights[i] = (heights[box.children[0]] + heights[box.children[-1]]) / 2
    return heights, bottom
