"""One tree of a model, with the names and tests that text, rules and pictures show."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from gputree.export._inputs import labels_by_output
from gputree.export._thresholds import ShownTime, shortest
from gputree.model.model import Aggregation, Model, model_of
from gputree.model.tree import Branch, Tree, view_of


def has_default_tree(estimator: Any) -> bool:
    """A lone tree has, and so has a booster: its first. The trees of a forest have no order."""
    return hasattr(type(estimator), "tree_") or hasattr(type(estimator), "staged_predict")


class ShownTree:
    """The tree that ``tree_index`` chooses. Its names are the user's, and not yet printable."""

    def __init__(
        self,
        estimator: Any,
        caller: str,
        tree_index: int | None,
        feature_names: Sequence[str] | None,
        class_names: Sequence[str] | None = None,
    ) -> None:
        if tree_index is None and not has_default_tree(estimator):
            raise TypeError(
                f"{caller} takes one gputree tree, not a {type(estimator).__name__}. For a forest, "
                "pass tree_index=0, or one of its estimators_."
            )
        self._model = model = model_of(estimator)
        self._index = index = _checked_index(model, tree_index)
        self.tree: Tree = view_of(model if len(model) == 1 else model.take(index, index + 1))
        # The leaves of gradient boosting hold steps of the raw score, even in a classifier.
        self.holds_steps = model.aggregation == Aggregation.SUM
        self.average_name = "median" if model.leaf_kind.has_medians else "mean"
        self.features = _names(feature_names, model.schema.all_names(), "feature_names")
        self._labels = _class_names(class_names, labels_by_output(model))
        # For each output, the classes that a leaf tells apart.
        self.classes = [] if self.holds_steps else self._labels

    @property
    def heading(self) -> str:
        """What a tree of gradient boosting adds to. Other trees need no heading."""
        if not self.holds_steps:
            return ""
        n_scores = self._model.trees_per_round
        round_index, score = divmod(self._index, n_scores)
        if self._labels:
            owner = f" of class {self._labels[0][score if n_scores > 1 else -1]}"
        else:
            owner = f" of output {score}" if n_scores > 1 else ""
        return f"Tree {self._index} (round {round_index + 1}) adds to the raw score{owner}"

    def branches(self, node: int) -> list[Branch]:
        """A node's branches, with short thresholds, and with times in place of their seconds.

        ``missing`` is set only where it is worth saying: the column had missing values in
        training, and they take one branch, unlike in C4.5.
        """
        schema = self._model.schema
        feature = self.tree.feature[node]
        had_missing = schema.with_missing is None or feature in schema.with_missing
        says_missing = had_missing and not self.tree.mixes_missing
        is_delicate = feature in schema.with_close_values
        time = (schema.times or {}).get(feature)

        def short(bound: float | None) -> float | None:
            if bound is not None and time:
                return ShownTime(bound, time)
            if bound is None or is_delicate:
                return bound
            shorter = shortest(bound)
            # C4.5 cuts at the value of a training row, which must stay on the left.
            return max(shorter, bound) if self.tree.mixes_missing else shorter

        def shown(branch: Branch) -> Branch:
            child, low, high, categories, missing = branch
            categories = list(map(short, categories)) if time and categories else categories
            return Branch(child, short(low), short(high), categories, missing and says_missing)

        return list(map(shown, self.tree.branches(node)))


def _checked_index(model: Model, tree_index: Any) -> int:
    if tree_index is None:
        return 0
    if not isinstance(tree_index, Integral) or not 0 <= int(tree_index) < len(model):
        raise ValueError(
            f"tree_index={tree_index!r} is not a tree of this model. Use 0 to {len(model) - 1}."
        )
    return int(tree_index)


def _class_names(given: Sequence[Any] | None, known: list[list[Any]]) -> list[list[str]]:
    """With several outputs, the user gives a list of names for each."""
    if given is None or not (known or len(given)):
        return [list(map(str, labels)) for labels in known]
    if not known:
        raise ValueError("A regressor has no classes. Leave out class_names.")
    by_output = given if len(known) > 1 else [given]
    if len(by_output) != len(known) or any(isinstance(names, str) for names in by_output):
        raise ValueError("class_names needs a list of names; with several outputs, one for each.")
    return [_names(names, own, "class_names") for names, own in zip(by_output, known, strict=True)]


def _names(given: Sequence[str] | None, known: list[Any], parameter: str) -> list[str]:
    if given is not None and len(given) != len(known):
        raise ValueError(f"{parameter} has {len(given)} names. Give {len(known)}.")
    return [str(name) for name in (known if given is None else given)]
