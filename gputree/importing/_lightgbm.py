"""Reading a model of LightGBM, from the text that it saves."""

import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gputree.importing._columns import PASS_X, TrainingColumns
from gputree.importing._peer import (
    CUSTOM,
    MANY_CLASSES,
    PROBABILITIES,
    RANKING,
    TWO_CLASSES,
    Objective,
    PeerModel,
    PeerTree,
    cannot_import,
    listed_codes,
    read_baseline,
    read_trees,
    treelite_for,
)
from gputree.model.checks import require
from gputree.model.model import Link

_OBJECTIVES = {
    "regression": Objective("squared_error"),
    "regression_l1": Objective("absolute_error"),
    "quantile": Objective("quantile"),
    "huber": Objective("huber"),
    "poisson": Objective("poisson", Link.EXP),
    "gamma": Objective("gamma", Link.EXP),
    "tweedie": Objective("tweedie", Link.EXP),
    "cross_entropy": PROBABILITIES,
    "binary": TWO_CLASSES,
    "multiclass": MANY_CLASSES,
    **dict.fromkeys(["lambdarank", "rank_xendcg"], RANKING),
    **dict.fromkeys(["fair", "mape", "custom"], Objective(CUSTOM)),
}
# For a loss that has a parameter: its name in gputree, and in LightGBM.
_OPTIONS = {
    "quantile": ("quantile", "alpha"),
    "huber": ("huber_delta", "alpha"),
    "tweedie": ("tweedie_variance_power", "tweedie_variance_power"),
}
# The bits of a split's "decision_type". With neither of the last two, NaN is read as 0.
_CATEGORICAL, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 4, 8
_DECISIONS = re.compile(r"(?<=^decision_type=).*", re.MULTILINE)


def from_object(source: Any, X: Any) -> PeerModel:
    """A ``Booster`` or a scikit-learn wrapper. Its text ends at the best round, as it predicts."""
    return from_text(getattr(source, "booster_", source).model_to_string(), X)


def from_text(text: str, X: Any) -> PeerModel:
    if "\nend of parameters" not in text:
        raise EOFError("it lacks the line 'end of parameters'")
    if "\nis_linear=1" in text:
        raise cannot_import("LightGBM's linear_tree=True, because its own leaves hold constants")
    header, *tree_texts = map(_pairs, text.partition("\nend of trees")[0].split("\nTree="))
    for t, fields in enumerate(tree_texts):
        require(_is_whole(fields), f"The model is damaged: the nodes of tree {t} do not fit.")
    parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    objective, factor = _objective(header.get("objective", "custom"), parameters)
    text, zero_is_missing = _with_zero_as_nan(text)
    trees, baseline = _parse(text)
    if "average_output" in header:  # boosting="rf"
        factor *= len(baseline) / len(trees)

    names = header["feature_names"].split(" ")
    is_complete = len(names) == int(header["max_feature_idx"]) + 1
    require(is_complete, "The model is damaged: it does not have a name for each feature.")
    is_unnamed = names == [f"Column_{j}" for j in range(len(names))]
    columns = TrainingColumns(X, None if is_unnamed else names, len(names))
    categories = _coded_columns(header["feature_infos"].split(" "), parameters, trees)
    declared = _declared_columns(text, categories, columns)
    if zero_is_missing:  # An ordered categorical is a column of numbers to LightGBM: its codes.
        for j in declared.keys() - categories.keys():
            del declared[j][0]
    return PeerModel(
        "LightGBM",
        [tree.scaled(factor) for tree in trees],
        len(names),
        columns.names,
        objective,
        baseline,
        categories=categories | declared,
        missing_values=(0.0,) if zero_is_missing else (),
    )


def _pairs(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _is_whole(tree: dict[str, str]) -> bool:
    """Whether every index is in range, which Treelite does not check. Leaf ``i`` is node ``~i``."""
    left, right, kinds, bounds = (
        list(map(int, tree.get(key, "").split()))
        for key in ("left_child", "right_child", "decision_type", "cat_boundaries")
    )
    n_leaves, n_sets = int(tree["num_leaves"]), int(tree["num_cat"])
    if n_leaves != len(kinds) + 1 or bounds != sorted(bounds) or min(bounds, default=0) < 0:
        return False
    pairs = zip(kinds, map(float, tree["threshold"].split()), strict=False)
    children = [*range(-n_leaves, 0), *range(1, n_leaves - 1)] if kinds else []
    has_sets = all(0 <= number < n_sets for kind, number in pairs if kind & _CATEGORICAL)
    return has_sets and sorted(left + right) == children


def _objective(line: str, parameters: dict[str, str]) -> tuple[Objective, float]:
    """The objective, and the factor by which its link multiplies the raw scores."""
    name, *words = line.split()
    if "sqrt" in words:
        raise cannot_import("LightGBM's reg_sqrt=True, which squares the sum of the trees")
    if (objective := _OBJECTIVES.get(name)) is None:
        raise cannot_import(f"LightGBM's objective {name!r}, whose output it cannot give")
    if objective.loss in _OPTIONS:
        ours, theirs = _OPTIONS[objective.loss]
        objective = objective._replace(options={ours: float(parameters[theirs])})
    return objective, float(dict(word.split(":") for word in words).get("sigmoid", 1))


def _with_zero_as_nan(text: str) -> tuple[str, bool]:
    """Treelite forgets where a split sends a missing zero, so it is told that they are NaN."""
    kinds = {int(kind) for line in _DECISIONS.findall(text) for kind in line.split()}
    numeric = [kind for kind in kinds if not kind & _CATEGORICAL]
    if not any(kind & _ZERO_IS_MISSING for kind in numeric):
        return text, False
    if any(kind & _NAN_IS_MISSING for kind in numeric):
        raise cannot_import("a LightGBM model in which only some trees have zero_as_missing=True")

    def for_nan(line: re.Match[str]) -> str:
        both = _ZERO_IS_MISSING | _NAN_IS_MISSING
        return " ".join(
            str(k ^ both if k & _ZERO_IS_MISSING else k) for k in map(int, line[0].split())
        )

    return _DECISIONS.sub(for_nan, text), True


def _parse(text: str) -> tuple[list[PeerTree], np.ndarray]:
    """The trees and the baseline. Treelite skips the hessians, so it reads them again as values."""
    of_hessians = re.sub(r"(?<=\nleaf_value=).*\nleaf_weight=(?=.)", "", text)
    with treelite_for("LightGBM") as treelite, TemporaryDirectory() as folder:
        parsed = []
        for version in (text, of_hessians):
            (path := Path(folder, "model.txt")).write_text(version, "utf-8")
            parsed.append(treelite.frontend.load_lightgbm_model(path))
    trees, weighed = (read_trees(model, is_float32=False) for model in parsed)
    if of_hessians != text:  # Files from before LightGBM 2.3 have none.
        trees = [replace(t, weights=w.values[:, 0]) for t, w in zip(trees, weighed, strict=True)]
    return trees, read_baseline(parsed[0])


def _coded_columns(
    infos: list[str], parameters: dict[str, str], trees: list[PeerTree]
) -> dict[int, dict[int, Any]]:
    """The categorical features, with the codes that training met as their own categories.

    A feature's info is its codes, such as "-1:2:0:1"; or its range in brackets; or "none".
    """
    codes = listed_codes(trees)
    for j in parameters.get("categorical_feature", "").split(","):
        if j.isdigit():
            codes.setdefault(int(j), set())
    for feature, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            codes.setdefault(feature, set()).update(map(int, info.split(":")))
    return {j: {code: code for code in sorted(codes[j]) if code >= 0} for j in sorted(codes)}


def _declared_columns(
    text: str, coded: dict[int, dict[int, Any]], columns: TrainingColumns
) -> dict[int, dict[int, Any]]:
    """The categories of the pandas categoricals. The text lists them, but not their columns."""
    found = re.search("^pandas_categorical:(.*)", text, re.MULTILINE)
    if not (lists := found and json.loads(found[1])):
        return {}
    features = list(coded if columns.declared is None else columns.declared)
    fits = len(features) == len(lists) and all(
        max(coded.get(j, ()), default=0) < max(len(values), 1)
        for j, values in zip(features, lists, strict=True)
    )
    if not fits and columns.declared is None:
        raise cannot_import(
            "this model's categories, because LightGBM does not say which columns they belong to "
            "once a categorical is ordered, or a column of codes stands beside it",
            PASS_X,
        )
    if not fits:
        raise ValueError(
            f"The categorical columns of X are not the {len(lists)} of training. Give each column "
            "the dtype that it had."
        )
    return {j: dict(enumerate(values)) for j, values in zip(features, lists, strict=True)}
