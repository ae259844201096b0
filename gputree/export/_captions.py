"""The words in a drawing of a tree, for Graphviz and for matplotlib alike."""

import colorsys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputree.export.text import printable
from gputree.model.model import model_of
from gputree.model.tree import Branch, Tree, view_of

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#777777")
_GOLDEN = 0.618  # Hues advance by this share of a turn, so that neighbouring classes differ.
_NAME_WIDTH = 32  # characters
_BRANCH_WIDTH = 30


@dataclass
class Box:
    """A node as it is drawn. Boxes are listed depth first."""

    lines: list[str]  # the cut or the prediction, then the figures
    branch: list[str]  # the answer that leads here from the parent
    depth: int
    fill: str
    children: list[int] = field(default_factory=list)


def class_colour(k: int) -> str:
    if k < len(_COLOURS):
        return _COLOURS[k]
    return "#" + bytes(int(255 * c) for c in colorsys.hsv_to_rgb(k * _GOLDEN % 1, 0.7, 0.8)).hex()


def shortened(value: Any, width: int = _NAME_WIDTH) -> str:
    """Make a name printable and cut out its middle, since long names tend to differ at the ends."""
    text = printable(value)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def boxes(estimator: Any, max_depth: int | None, feature_names: Sequence[str] | None) -> list[Box]:
    model = model_of(estimator)
    schema = model.schema
    if not hasattr(type(estimator), "tree_"):
        raise TypeError(
            f"One tree is needed, not a {type(estimator).__name__}. For a forest, pass one of "
            "its estimators_."
        )
    if feature_names is None:
        feature_names = [schema.name(j) for j in range(schema.n_features)]
    if len(feature_names) != schema.n_features:
        raise ValueError(f"feature_names has {len(feature_names)} names. Give {schema.n_features}.")
    tree = view_of(model)
    classes = model.classes
    span = tree.value.min(), tree.value.max()
    drawn: list[Box] = []
    stack: list[tuple[int, list[str], Box | None]] = [(0, [], None)]
    while stack:
        node, answer, parent = stack.pop()
        box = Box([], answer, int(tree.depth[node]), "#ffffff")
        if parent:
            parent.children.append(len(drawn))
        drawn.append(box)
        if tree.is_leaf[node] or (max_depth is not None and box.depth >= max_depth):
            box.lines, box.fill = _leaf(tree, node, classes, span)
            continue
        branches = tree.branches(node)
        cut, answers = _split(tree, node, branches, shortened(feature_names[tree.feature[node]]))
        box.lines = [cut, f"gain {tree.gain[node]:.3g}, {_rows(tree, node)}"]
        stack += [(b.child, a, box) for b, a in zip(branches, answers, strict=True)][::-1]
    return drawn


def _rows(tree: Tree, node: int) -> str:
    n = tree.n_node_samples[node]
    return f"{n:,} row{'' if n == 1 else 's'}"


def _leaf(tree: Tree, node: int, classes: Any, span: tuple[float, float]) -> tuple[list[str], str]:
    values = tree.value[node, 0]
    rows = _rows(tree, node)
    rows += "" if tree.is_leaf[node] else ", split further"
    if classes is None:
        height = (values[0] - span[0]) / ((span[1] - span[0]) or 1.0)
        digits = 4 + int(np.log10(max(1.0, abs(values[0]) / ((span[1] - span[0]) or 1.0))))
        shown = float(f"{values[0]:.{digits}g}")  # enough to tell the leaves apart
        return [f"{shown:,}".removesuffix(".0"), rows], _tint(class_colour(0), height)
    k = int(values.argmax())
    lines = [shortened(classes[k]), f"{values[k]:.1%} of {rows}"]
    return lines, _tint(class_colour(k), values[k] ** 2)


def _tint(colour: str, strength: float) -> str:
    """A fill colour that is pale enough for black text, even at full strength."""
    share = 0.08 + 0.42 * strength
    return "#" + bytes(round(255 - share * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()


def _split(tree: Tree, node: int, branches: list[Branch], name: str) -> tuple[str, list[list[str]]]:
    if np.isfinite(tree.threshold[node]):
        cut = f"{name} ≤ {_number(tree.threshold[node])}"
        answers = ["yes", "no"]
    else:
        cut = name
        answers = [_values(branch) for branch in branches]
    for i, branch in enumerate(branches):
        if branch.missing and not tree.mixes_missing:
            answers[i] += " or missing" if answers[i] else "missing"
    return cut, [textwrap.wrap(text, _BRANCH_WIDTH, break_on_hyphens=False) for text in answers]


def _number(threshold: float) -> str:
    """Six significant digits, or all that stand before the point and one more."""
    digits = max(6, len(f"{abs(threshold):.0f}") + 1) if abs(threshold) < 1e15 else 6
    return f"{threshold:.{digits}g}"


def _values(branch: Branch) -> str:
    low, high = branch.low, None if branch.high == np.inf else branch.high
    if branch.categories is not None:
        names = [shortened(value, 24) or '""' for value in branch.categories]
        fitting = int((np.cumsum([len(name) + 2 for name in names]) <= _BRANCH_WIDTH + 4).sum())
        rest = len(names) - fitting
        others = f"{rest:,}\N{NO-BREAK SPACE}others"
        return ", ".join(names if rest <= 1 else [*names[:fitting], others])
    if low is None:
        return "any value" if high is None else f"≤ {_number(high)}"
    if low == np.inf:
        return ""
    return f"> {_number(low)}" + ("" if high is None else f" and ≤ {_number(high)}")
