"""Reading a model of XGBoost, from the JSON document that it saves."""

import json
from dataclasses import replace
from itertools import pairwise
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
from gputree.model.model import Link
from gputree.model.schema import Markers, as_markers, numeric_markers

_OBJECTIVES = {
    "reg:squarederror": Objective("squared_error"),
    "reg:linear": Objective("squared_error"),
    "reg:absoluteerror": Objective("absolute_error"),
    "reg:quantileerror": Objective("quantile"),
    "count:poisson": Objective("poisson", Link.EXP),
    "reg:gamma": Objective("gamma", Link.EXP),
    "reg:tweedie": Objective("tweedie", Link.EXP),
    "reg:logistic": PROBABILITIES,
    "binary:logistic": TWO_CLASSES,
    "multi:softprob": MANY_CLASSES,
    "multi:softmax": MANY_CLASSES,
    "survival:cox": Objective("cox", Link.EXP, "Survival"),
    "survival:aft": Objective(CUSTOM, Link.EXP),
    "reg:pseudohubererror": Objective(CUSTOM),
    "reg:squaredlogerror": Objective(CUSTOM),
    "binary:logitraw": Objective(CUSTOM),
    **dict.fromkeys(["rank:ndcg", "rank:map", "rank:pairwise"], RANKING),
}
# XGBoost sends a code that no split lists left, where gputree takes an unknown one for missing. So
# a column of codes gets every code up to this one, or up to twice the highest that is listed.
_LEAST_CODES = 1000


def from_object(source: Any, X: Any, missing_values: Markers) -> PeerModel:
    """A ``Booster``, or a scikit-learn wrapper, which alone remembers ``missing``."""
    if not hasattr(source, "get_booster"):
        return from_document(json.loads(source.save_raw("json")), X, missing_values, False)
    document = json.loads(source.get_booster().save_raw("json"))
    model = from_document(document, X, missing_values or as_markers(source.missing), True)
    if callable(source.objective):
        model.objective = model.objective._replace(loss=CUSTOM)
    return model


def from_document(
    document: dict[str, Any], X: Any, missing_values: Markers, is_wrapper: bool | None = None
) -> PeerModel:
    learner = document["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise cannot_import(
            "XGBoost's booster='gblinear', which is a linear model and has no trees"
        )
    objective = _objective(learner)
    forest = booster.get("gbtree", booster)["model"]  # DART has its trees one level down.
    encodings = forest.pop("cats", {}).get("enc")  # Treelite refuses a model that has them.
    learner["objective"] = {"name": learner["objective"]["name"]}
    with treelite_for("XGBoost") as treelite:
        parsed = treelite.frontend.from_xgboost_json(json.dumps(document))
    trees, baseline = read_trees(parsed, is_float32=True), read_baseline(parsed)

    # Only the wrappers stop at the best round. They mark their files with this attribute.
    attributes = learner.get("attributes", {})
    if is_wrapper is None:
        is_wrapper = "scikit_learn" in attributes
    if is_wrapper and "best_iteration" in attributes:
        trees = trees[
            : _trees_per_round(forest, baseline) * (int(attributes["best_iteration"]) + 1)
        ]

    # Up to XGBoost 1.7, that attribute also held these two.
    wrapper = json.loads(attributes.get("scikit_learn", "{}"))
    missing_values = missing_values or as_markers(wrapper.get("missing"))
    # XGBoost compares in float32, so it also takes a marker that has been through that type.
    narrow = np.array(numeric_markers(missing_values), np.float32).tolist()
    missing_values += tuple(m for m in narrow if m not in numeric_markers(missing_values))
    columns = TrainingColumns(X, learner.get("feature_names"), parsed.num_feature)
    categories = _categories(learner.get("feature_types", ()), encodings, columns, trees)
    for marker in numeric_markers(missing_values):  # XGBoost compares it with the codes too.
        for by_code in categories.values():
            by_code.pop(marker, None)  # type: ignore[call-overload]
    return PeerModel(
        "XGBoost",
        _by_round(trees, forest["tree_info"], len(baseline)),
        parsed.num_feature,
        columns.names,
        objective,
        baseline,
        classes=wrapper.get("classes_"),
        categories=categories,
        missing_values=missing_values,
        absent_is_missing=True,
    )


def _objective(learner: dict[str, Any]) -> Objective:
    stored = learner["objective"]
    if (objective := _OBJECTIVES.get(stored["name"])) is None:
        raise cannot_import(f"XGBoost's objective {stored['name']!r}, whose output it cannot give")
    if objective.loss == "tweedie":
        power = _as_typed(stored["tweedie_regression_param"]["tweedie_variance_power"])
        return objective._replace(options={"tweedie_variance_power": power})
    if objective.loss == "quantile":
        alphas = stored["quantile_loss_param"]["quantile_alpha"].strip("[]()").split(",")
        if len(alphas) > 1:  # gputree's own loss would sort the quantiles where they cross.
            return Objective(CUSTOM)
        return objective._replace(options={"quantile": _as_typed(alphas[0])})
    return objective


def _as_typed(text: str) -> float:
    """A parameter that XGBoost kept as a float32: 1.2, and not 1.20000005."""
    return float(str(np.float32(text)))


def _trees_per_round(forest: dict[str, Any], baseline: np.ndarray) -> int:
    if "iteration_indptr" in forest:  # since XGBoost 2.0
        return int(forest["iteration_indptr"][1])
    return len(baseline) * int(forest["gbtree_model_param"].get("num_parallel_tree", 1))


def _by_round(trees: list[PeerTree], outputs: list[int], n_outputs: int) -> list[PeerTree]:
    """Trees of one output each, with the outputs taking turns."""
    if trees[0].values.shape[1] > 1:  # multi_strategy="multi_output_tree"
        return [replace(t, values=t.values[:, [k]]) for t in trees for k in range(n_outputs)]
    # With num_parallel_tree, a round has several trees of one output in a row.
    pairs = list(zip(trees, outputs, strict=False))
    by_output = [[tree for tree, output in pairs if output == k] for k in range(n_outputs)]
    return [tree for turn in zip(*by_output, strict=True) for tree in turn]


def _categories(
    types: list[str], encodings: list[Any] | None, columns: TrainingColumns, trees: list[PeerTree]
) -> dict[int, dict[int, Any]]:
    """``encodings`` is None before XGBoost 3.1, and empty unless the model was given a frame."""
    listed = listed_codes(trees)
    categories = {}
    for j in sorted(listed.keys() | {j for j, kind in enumerate(types) if kind == "c"}):
        given = (columns.declared or {}).get(j)
        if encodings and encodings[j]["values"]:
            values = _decoded(encodings[j], given, columns.label(j))
        elif given is not None:
            values = given
        elif encodings is None and columns.declared is None:
            raise cannot_import(
                f"the categories of column {columns.label(j)}, because XGBoost before 3.1 did not "
                "save them",
                PASS_X,
            )
        else:
            values = list(range(max(_LEAST_CODES, 2 * max(listed.get(j, ()), default=0)) + 1))
        categories[j] = dict(enumerate(values))
    return categories


def _decoded(encoding: dict[str, Any], given: list[Any] | None, label: str) -> list[Any]:
    """A column's categories, in the order of their codes."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    text, offsets = bytes(byte % 256 for byte in encoding["values"]), encoding["offsets"]
    if text.isascii():
        return [text[first:stop].decode() for first, stop in pairwise(offsets)]
    # XGBoost counts the length of a category in characters, and then stores that many bytes.
    if given is None:
        raise cannot_import(
            f"the categories of column {label}, because XGBoost cuts short text that is not ASCII",
            PASS_X,
        )
    if len(given) != len(offsets) - 1 or not "".join(map(str, given)).encode().startswith(text):
        raise ValueError(
            f"Column {label} of X has other categories than in training, or another order."
        )
    return given
