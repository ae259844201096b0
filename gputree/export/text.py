"""A tree as indented text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.export._shown import ShownTree
from gputree.model.tree import Branch

_CLASSES_SHOWN = 6


def printable(value: Any) -> str:
    """Text in which no character can move a terminal's cursor or start a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def export_text(
    decision_tree: Any,
    *,
    tree_index: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 3,
    show_weights: bool = True,
) -> str:
    """A fitted tree as text: a line for each node, with the test that leads to it.

    Parameters
    ----------
    decision_tree : a fitted tree, forest or booster
    tree_index : int, optional
        Which of an ensemble's trees to show, from 0. A forest needs it; a booster shows its first
        tree by default. In gradient boosting with ``k > 2`` classes, round ``r`` (from 0) has the
        tree ``r * k + c`` for class ``c``.
    feature_names, class_names : sequence of str, optional
        By default, those of the training data. With several outputs, ``class_names`` has a list
        of names for each.
    max_depth : int or None, default=10
        Deeper nodes are left out.
    spacing : int, default=3
        The indent of a level.
    decimals : int, default=3
        For values, fractions and gains. A threshold has as many digits as it needs to divide the
        training rows as the tree does.
    show_weights : bool, default=True
        Whether to show each node's weight, class fractions and gain; in gradient boosting, its
        rows and the sum of their hessians.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier, export_text
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [4]], ["no", "no", "yes"])
    >>> print(export_text(tree, feature_names=["size"]))
    all rows  (weight 3; no 0.667, yes 0.333; gain 0.444)
    |--- size <= 3.0: no  (weight 2; no 1)
    |--- size > 3.0: yes  (weight 1; yes 1)
    """
    shown = ShownTree(decision_tree, "export_text", tree_index, feature_names, class_names)
    tree = shown.tree
    lines = [printable(shown.heading)] if shown.heading else []
    stack = [(0, "all rows")]
    while stack:
        node, test = stack.pop()
        depth = tree.depth[node]
        line = ("|" + " " * spacing) * (depth - 1) + (f"|{'-' * spacing} " if depth else "") + test
        cut_off = not tree.is_leaf[node] and max_depth is not None and depth >= max_depth
        if tree.is_leaf[node] or cut_off:
            line += ": " + prediction_text(shown, node, decimals)
        if show_weights:
            line += f"  ({facts_of(shown, node, decimals)})"
        lines.append(line + (" ..." if cut_off else ""))
        if not tree.is_leaf[node] and not cut_off:
            name = shown.features[tree.feature[node]]
            stack += [(b.child, condition(name, b)) for b in reversed(shown.branches(node))]
    return "\n".join(lines)


def prediction_text(shown: ShownTree, node: int, decimals: int) -> str:
    """What a node predicts, or adds to the raw score."""
    values = shown.tree.value[node]
    if shown.classes:
        winners = zip(shown.classes, values.argmax(axis=1), strict=True)
        return by_output([printable(classes[k]) for classes, k in winners])
    sign = "+" if shown.holds_steps and values[0, 0] >= 0 else ""
    return sign + by_output([_number(value, decimals) for value in values[:, 0]])


def by_output(texts: list[str]) -> str:
    """The text of the only output, or those of several in brackets."""
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def _number(value: float, decimals: int) -> str:
    """Round to ``decimals``, but never show a non-zero number as zero."""
    if value and not 10.0**-decimals <= abs(value) < 1e15:
        return f"{value:.{max(decimals, 1)}g}"
    return np.format_float_positional(value, decimals, trim="-")


def facts_of(shown: ShownTree, node: int, decimals: int) -> str:
    """What training saw at a node."""
    tree = shown.tree
    weight = _number(tree.weighted_n_node_samples[node], decimals)
    if shown.holds_steps:
        rows = tree.n_node_samples[node]  # A tree of XGBoost has no counts.
        return f"rows {rows}; hessian {weight}" if rows else f"hessian {weight}"
    if not tree.weighted_n_node_samples[node]:
        return "weight 0; no training rows"
    facts = [f"weight {weight}"]
    for classes, fractions in zip(shown.classes, tree.value[node], strict=False):
        facts.append(_fractions(classes, fractions, decimals))
    if not tree.is_leaf[node]:
        if not shown.classes:
            facts.append(f"{shown.average_name} {prediction_text(shown, node, decimals)}")
        facts.append(f"gain {_number(tree.gain[node], decimals)}")
    return "; ".join(facts)


def _fractions(classes: list[str], values: np.ndarray, decimals: int) -> str:
    largest = sorted(k for k in np.argsort(-values, kind="stable")[:_CLASSES_SHOWN] if values[k])
    listed = ", ".join(f"{printable(classes[k])} {_number(values[k], decimals)}" for k in largest)
    return listed + (", ..." if np.count_nonzero(values) > len(largest) else "")


def condition(feature_name: str, branch: Branch) -> str:
    """A branch's test in words."""
    _, low, high, categories, missing = branch
    name = printable(feature_name)
    if categories == [] or low == np.inf:
        return f"{name} is missing"
    if categories is not None:
        listed = ", ".join(map(printable, categories))
        test = f"{name} = {listed}" if len(categories) == 1 else f"{name} in {{{listed}}}"
    elif high is None or high == np.inf:
        if low is None:
            return f"{name} is {'anything' if missing else 'not missing'}"
        test = f"{name} > {low!r}"
    else:
        test = f"{name} <= {high!r}" if low is None else f"{low!r} < {name} <= {high!r}"
    return f"{test} or missing" if missing else test
