"""A model of another library, in one form for all of them, and reading its trees from Treelite."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gputree._extras import import_extra
from gputree.estimators._boosting.booster_parameters import USER_LOSS
from gputree.model.checks import require
from gputree.model.model import EMPTY, Link
from gputree.model.schema import Markers

CUSTOM = USER_LOSS  # Such a model predicts, but trains further only with a loss object.
_CATEGORICAL_TEST = 2  # Treelite's type of node
_LESS_THAN = 2  # Treelite's operator, which XGBoost uses. The others use "at most".


class Objective(NamedTuple):
    """A library's objective in gputree's terms."""

    loss: str
    link: Link = Link.IDENTITY
    task: str = "Regressor"  # the last word of the booster's name
    options: Mapping[str, float] = MappingProxyType({})  # the parameters of the loss

    @property
    def has_classes(self) -> bool:
        return self.task == "Classifier"


TWO_CLASSES = Objective("log_loss", Link.LOGISTIC, "Classifier")
MANY_CLASSES = Objective("log_loss", Link.SOFTMAX, "Classifier")
PROBABILITIES = Objective("cross_entropy", Link.LOGISTIC)
RANKING = Objective("lambdarank", task="Ranker")


@dataclass(frozen=True)
class PeerTree:
    """Nodes in breadth-first order, so that the children of the splits are nodes 1, 2, 3..."""

    is_leaf: np.ndarray  # bool [nodes]
    feature: np.ndarray  # int64 [nodes]; -1 at a leaf
    threshold: np.ndarray  # float64 [nodes]: ``x <= threshold`` goes left
    missing_left: np.ndarray  # bool [nodes]
    # By node: the library's codes that a categorical split lists, and whether those go left.
    listed: dict[int, tuple[np.ndarray, bool]]
    values: np.ndarray  # float64 [leaves, outputs]
    rows: np.ndarray  # [leaves]; 0 if the library does not count them
    weights: np.ndarray  # float64 [leaves]: the sums of hessians, or in a forest of sample weights

    def scaled(self, factor: float) -> "PeerTree":
        return replace(self, values=self.values * factor)


@dataclass
class PeerModel:
    """In a booster, tree ``t`` adds to the raw score ``t % len(baseline)``."""

    library: str
    trees: list[PeerTree]
    n_features: int
    names: tuple[str, ...] | None
    objective: Objective  # In a forest, its ``loss`` is the criterion.
    baseline: np.ndarray = field(default_factory=lambda: EMPTY)
    forest: str = ""  # the name of the estimator, if it is not a booster
    classes: Any = None
    # By feature: the category that each of the library's codes stands for.
    categories: dict[int, dict[int, Any]] = field(default_factory=dict)
    missing_values: Markers = ()
    absent_is_missing: bool = False


def cannot_import(what: str, advice: str = "") -> ValueError:
    return ValueError(f"gputree cannot import {what}. {advice}".strip())


@contextmanager
def treelite_for(library: str) -> Iterator[Any]:
    """The package ``treelite``, whose errors become ValueErrors."""
    treelite = import_extra("treelite", "treelite")
    try:
        yield treelite
    except (treelite.TreeliteError, NotImplementedError) as error:
        raise ValueError(f"Treelite cannot read this {library} model: {error!s:.300}") from error


def read_trees(model: Any, *, is_float32: bool) -> list[PeerTree]:
    """The trees of a Treelite model, from a library that may round its inputs to float32."""
    if not model.num_tree:
        raise cannot_import("a model that has no trees", "Train it for at least one round.")
    fields = (model.get_tree_accessor(t).get_field for t in range(model.num_tree))
    trees = [_read_tree(get, is_float32) for get in fields]
    last_feature = max(tree.feature.max() for tree in trees)
    require(last_feature < model.num_feature, "The model is damaged: a split has no column.")
    return trees


def read_baseline(model: Any) -> np.ndarray:
    return model.get_header_accessor().get_field("base_scores").astype(np.float64)


def listed_codes(trees: list[PeerTree]) -> dict[int, set[int]]:
    """The codes that any categorical split lists, by feature."""
    codes: dict[int, set[int]] = {}
    for tree in trees:
        for node, (listed, _) in tree.listed.items():
            codes.setdefault(int(tree.feature[node]), set()).update(listed.tolist())
    return codes


def _read_tree(get: Any, is_float32: bool) -> PeerTree:
    order = _breadth_first(np.column_stack([get("cleft"), get("cright")]))
    is_leaf = get("cleft")[order] < 0
    leaves = order[is_leaf]
    threshold = get("threshold")[order].astype(np.float64)
    if is_float32:
        threshold = _before_rounding(threshold, get("cmp")[order] == _LESS_THAN)

    codes, firsts, stops, go_right = (
        get(f"category_list{part}") for part in ("", "_begin", "_end", "_right_child")
    )
    listed = {
        node: (codes[firsts[at] : stops[at]].astype(np.int64), not go_right[at])
        for node in np.flatnonzero(get("node_type")[order] == _CATEGORICAL_TEST).tolist()
        for at in [order[node]]
    }

    values = get("leaf_value")[leaves, None]
    if len(vectors := get("leaf_vector")):
        starts, ends = (
            get(f"leaf_vector_{end}")[leaves].astype(np.intp) for end in ("begin", "end")
        )
        values = vectors[starts[:, None] + np.arange(ends[0] - starts[0])]

    # XGBoost records only hessians, and LightGBM and histogram boosting give Treelite only rows.
    counts, hessians = get("data_count"), get("sum_hess")
    require(len(counts) or len(hessians), "The model does not say what its leaves weigh.")
    weights = (hessians if len(hessians) else counts)[leaves].astype(np.float64)
    rows = counts[leaves] if len(counts) else np.zeros(len(leaves))
    return PeerTree(
        is_leaf,
        np.where(is_leaf, -1, get("split_index")[order]),
        threshold,
        get("default_left")[order] != 0,
        listed,
        values.astype(np.float64),
        np.minimum(rows, 2**32 - 1),
        weights,
    )


def _breadth_first(children: np.ndarray) -> np.ndarray:
    """The nodes that the root reaches. XGBoost leaves the nodes that it pruned in its arrays."""
    levels = [np.zeros(1, np.int64)]
    n_unseen = len(children)
    while len(level := levels[-1]):
        n_unseen -= len(level)
        require(n_unseen >= 0, "The model is damaged: the nodes of a tree form a cycle.")
        levels.append(children[level[children[level, 0] >= 0]].ravel())
    return np.concatenate(levels)


@np.errstate(over="ignore")
def _before_rounding(thresholds: np.ndarray, is_strict: np.ndarray) -> np.ndarray:
    """For each test, the greatest float64 that still goes left once it is rounded to float32."""
    last = thresholds.astype(np.float32)
    is_too_high = (last > thresholds) | (is_strict & (last == thresholds))
    last = np.where(is_too_high, np.nextafter(last, np.float32(-np.inf)), last)
    following = np.nextafter(last, np.float32(np.inf))
    halfway = 0.5 * (last.astype(np.float64) + following)
    return np.where(halfway.astype(np.float32) == last, halfway, np.nextafter(halfway, -np.inf))
