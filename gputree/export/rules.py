"""A tree as rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.export._shown import ShownTree
from gputree.export.text import condition, facts_of, prediction_text
from gputree.model.tree import Branch


def to_rules(
    decision_tree: Any,
    *,
    tree_index: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    decimals: int = 3,
) -> list[str]:
    """One rule for each leaf, with the tests of each feature on its path merged into one.

    Every training row meets exactly one rule, except for a row with missing values in a C4.5
    tree, which mixes several. The parameters are those of ``export_text``.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier, export
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [4], [6]], ["no", "no", "yes", "no"])
    >>> print(*export.to_rules(tree, feature_names=["size"]), sep="\\n")
    IF (size <= 3.0) THEN no  (weight 2; no 1)
    IF (3.0 < size <= 5.0) THEN yes  (weight 1; yes 1)
    IF (size > 5.0) THEN no  (weight 1; no 1)
    """
    shown = ShownTree(decision_tree, "to_rules", tree_index, feature_names, class_names)
    tree = shown.tree
    rules = []
    stack = [(0, dict[int, Branch]())]
    while stack:
        node, path = stack.pop()
        feature = tree.feature[node]
        for branch in reversed(shown.branches(node)):
            stack.append((branch.child, path | {feature: _both(path.get(feature, branch), branch)}))
        if tree.is_leaf[node]:
            tests = (f"({condition(shown.features[j], b)})" for j, b in path.items())
            outcome = prediction_text(shown, node, decimals)
            facts = facts_of(shown, node, decimals)
            rules.append(f"IF {' AND '.join(tests) or 'true'} THEN {outcome}  ({facts})")
    return rules


def _both(earlier: Branch, later: Branch) -> Branch:
    """The values that pass two tests of one feature."""
    low = max((b.low for b in (earlier, later) if b.low is not None), default=None)
    high = min((b.high for b in (earlier, later) if b.high is not None), default=None)
    if low is not None and high is not None and low >= high:
        low = np.inf
    allowed = set(earlier.categories or ())
    categories = later.categories
    if categories is not None:
        categories = [value for value in categories if value in allowed]
    return Branch(later.child, low, high, categories, earlier.missing and later.missing)
