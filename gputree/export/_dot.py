"""A tree in Graphviz's language."""

from collections.abc import Sequence
from typing import Any

from gputree.export._captions import boxes

# Besides quotes, Graphviz reads escapes such as \N, and entities such as &lt;, in a label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(
    tree: Any, *, max_depth: int | None = None, feature_names: Sequence[str] | None = None
) -> str:
    r"""A fitted tree, or one of an ensemble's ``estimators_``, for Graphviz to draw.

    Nodes below ``max_depth`` are left out. The words are those of ``gputree.plot.tree``: rounded,
    and with long lists of categories cut short. ``export_text`` has them in full.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> stump = DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"])
    >>> print(to_dot(stump, feature_names=["size"]).splitlines()[4])
      0 [label="size ≤ 1.5\ngain 0.5, 2 rows", fillcolor="#ffffff"]
    """
    drawn = boxes(tree, max_depth, feature_names)
    lines = [
        "digraph tree {",
        "  rankdir=LR",
        '  node [shape=box, style="filled, rounded", fontname=Helvetica]',
        "  edge [fontname=Helvetica]",
    ]
    for i, box in enumerate(drawn):
        lines.append(f'  {i} [label={_label(box.lines)}, fillcolor="{box.fill}"]')
        lines += (f"  {i} -> {j} [label={_label(drawn[j].branch)}]" for j in box.children)
    return "\n".join([*lines, "}", ""])


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in lines) + '"'
