"""A tree as indented text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.model.model import model_of
from gputree.model.tree import Branch, Tree, view_of

_CLASSES_SHOWN = 6


def printable(value: Any) -> str:
    """Text in which no character can move a terminal's cursor or start a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def export_text(
    decision_tree: Any,
    *,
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
    decision_tree : a fitted tree, or one of an ensemble's ``estimators_``
    feature_names, class_names : sequence of str, optional
        By default, those of the training data.
    max_depth : int or None, default=10
        Deeper nodes are left out.
    spacing : int, default=3
        The indent of a level.
    decimals : int, default=3
        For values, fractions and gains. Thresholds are exact, so that they read back the same.
    show_weights : bool, default=True
        Whether to show each node's weight, class fractions and gain.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier, export_text
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [4]], ["no", "no", "yes"])
    >>> print(export_text(tree, feature_names=["size"]))
    all rows  (weight 3; no 0.667, yes 0.333; gain 0.444)
    |--- size <= 3.0 or missing: no  (weight 2; no 1)
    |--- size > 3.0: yes  (weight 1; yes 1)
    """
    tree, features, classes = named(decision_tree, feature_names, class_names, "export_text")
    lines = []
    stack = [(0, "all rows")]
    while stack:
        node, test = stack.pop()
        depth = tree.depth[node]
        line = ("|" + " " * spacing) * (depth - 1) + (f"|{'-' * spacing} " if depth else "") + test
        cut_off = not tree.is_leaf[node] and max_depth is not None and depth >= max_depth
        if tree.is_leaf[node] or cut_off:
            line += ": " + prediction_text(tree, node, classes, decimals)
        if show_weights:
            line += f"  ({facts_of(tree, node, classes, decimals)})"
        lines.append(line + (" ..." if cut_off else ""))
        if not tree.is_leaf[node] and not cut_off:
            stack += reversed(_branches(tree, node, features[tree.feature[node]]))
    return "\n".join(lines)


def named(
    estimator: Any,
    feature_names: Sequence[str] | None,
    class_names: Sequence[str] | None,
    caller: str,
) -> tuple[Tree, list[str], list[str]]:
    """An estimator's tree, and the printable names of its features and classes."""
    if not hasattr(type(estimator), "tree_"):
        raise TypeError(
            f"{caller} takes one gputree tree, not a {type(estimator).__name__}. "
            "For a forest, pass one of its estimators_."
        )
    model = model_of(estimator)
    schema = model.schema
    classes = [] if model.classes is None else list(model.classes)
    known = [schema.name(j) for j in range(schema.n_features)]
    features = _names(feature_names, known, "feature_names")
    return view_of(model), features, _names(class_names, classes, "class_names")


def prediction_text(tree: Tree, node: int, classes: list[str], decimals: int) -> str:
    """What a node predicts."""
    values = tree.value[node, 0]
    return classes[values.argmax()] if classes else _number(values[0], decimals)


def _names(given: Sequence[str] | None, known: list[Any], parameter: str) -> list[str]:
    if given is not None and len(given) != len(known):
        raise ValueError(f"{parameter} has {len(given)} names. Give {len(known)}.")
    return [printable(name) for name in (known if given is None else given)]


def _number(value: float, decimals: int) -> str:
    """Round to ``decimals``, but never show a non-zero number as zero."""
    if value and not 10.0**-decimals <= abs(value) < 1e15:
        return f"{value:.{max(decimals, 1)}g}"
    return np.format_float_positional(value, decimals, trim="-")


def facts_of(tree: Tree, node: int, classes: list[str], decimals: int) -> str:
    values = tree.value[node, 0]
    facts = [f"weight {_number(tree.weighted_n_node_samples[node], decimals)}"]
    if classes:
        shown = sorted(k for k in np.argsort(-values, kind="stable")[:_CLASSES_SHOWN] if values[k])
        listed = ", ".join(f"{classes[k]} {_number(values[k], decimals)}" for k in shown)
        facts.append(listed + (", ..." if np.count_nonzero(values) > len(shown) else ""))
    if not tree.is_leaf[node]:
        if not classes:
            facts.append(f"mean {_number(values[0], decimals)}")
        facts.append(f"gain {_number(tree.gain[node], decimals)}")
    return "; ".join(facts)


def _branches(tree: Tree, node: int, name: str) -> list[tuple[int, str]]:
    """Each child, with the test that leads to it."""
    return [(b.child, condition(name, b, tree.mixes_missing)) for b in tree.branches(node)]


def condition(name: str, branch: Branch, mixes_missing: bool = False) -> str:
    """A branch's test in words. Where missing values take every branch, none mentions them."""
    _, low, high, categories, missing = branch
    missing = missing and not mixes_missing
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
