"""A tree in Graphviz's language."""

from collections.abc import Sequence
from typing import Any

from gputree.export._captions import boxes, heading
from gputree.export._shown import ShownTree

# Besides quotes, Graphviz reads escapes such as \N, and entities such as &lt;, in a label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(
    tree: Any,
    *,
    tree_index: int | None = None,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
) -> str:
    r"""A fitted tree in the DOT language, for Graphviz to draw.

    The words are those of ``gputree.plot.tree``, which rounds long numbers and shortens long lists
    of categories. ``export_text`` has them in full.

    Parameters
    ----------
    tree : a fitted tree, forest or booster
    tree_index : int, optional
        Which of an ensemble's trees to draw, as in ``export_text``.
    max_depth : int, optional
        Deeper nodes are left out.
    feature_names : sequence of str, optional
        By default, those of the training data.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> stump = DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"])
    >>> print(to_dot(stump, feature_names=["size"]).splitlines()[4])
      0 [label="size ≤ 1.5\ngain 0.5, 2 rows", fillcolor="#ffffff"]
    """
    shown = ShownTree(tree, "to_dot", tree_index, feature_names)
    drawn = boxes(shown, max_depth)
    lines = [
        "digraph tree {",
        "  rankdir=LR",
        '  node [shape=box, style="filled, rounded", fontname=Helvetica]',
        "  edge [fontname=Helvetica]",
    ]
    if title := heading(shown):
        lines.append(f"  graph [label={_label([title])}, labelloc=t, fontname=Helvetica]")
    for i, box in enumerate(drawn):
        lines.append(f'  {i} [label={_label(box.lines)}, fillcolor="{box.fill}"]')
        lines += (f"  {i} -> {j} [label={_label(drawn[j].branch)}]" for j in box.children)
    return "\n".join([*lines, "}", ""])


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in lines) + '"'
