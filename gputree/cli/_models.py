"""The estimator that ``--model``, ``--task`` and ``--set`` ask for."""

import ast
import difflib
from enum import StrEnum
from typing import Any

import gputree


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    RANKING = "ranking"
    SURVIVAL = "survival"

    @property
    def is_ordering(self) -> bool:
        """Whether a model is judged only by the order of its predictions."""
        return self in (Task.RANKING, Task.SURVIVAL)


class Family(StrEnum):
    TREE = "tree"
    ID3 = "id3"
    C45 = "c45"
    FOREST = "forest"
    BAGGING = "bagging"
    EXTRA_TREES = "extra-trees"
    QUANTILE_FOREST = "quantile-forest"
    ADABOOST = "adaboost"
    BOOSTING = "boosting"
    AUTO = "auto"


class NegativeWeights(StrEnum):
    ERROR = "error"
    KEEP = "keep"
    DROP = "drop"
    ABSOLUTE = "absolute"


class Pruning(StrEnum):
    REDUCED_ERROR = "reduced_error"
    COST_COMPLEXITY = "cost_complexity"
    PESSIMISTIC = "pessimistic"
    CHI2 = "chi2"
    MDL = "mdl"

    @property
    def needs_validation(self) -> bool:
        return self in (Pruning.REDUCED_ERROR, Pruning.COST_COMPLEXITY)


SINGLE_TREES = (Family.TREE, Family.ID3, Family.C45)
_STEMS = {
    Family.TREE: "DecisionTree",
    Family.ID3: "ID3",
    Family.C45: "C45",
    Family.FOREST: "RandomForest",
    Family.BAGGING: "Bagging",
    Family.EXTRA_TREES: "ExtraTrees",
    Family.QUANTILE_FOREST: "QuantileForest",
    Family.ADABOOST: "AdaBoost",
    Family.BOOSTING: "HistGradientBoosting",
    Family.AUTO: "AutoBoosting",
}
_ROLES = {
    Task.CLASSIFICATION: "Classifier",
    Task.REGRESSION: "Regressor",
    Task.RANKING: "Ranker",
    Task.SURVIVAL: "Survival",
}
_WORDS = {"true": True, "false": False, "none": None}
# Parameters that a flag sets, because it affects more than the estimator.
_FLAGS = {
    "missing_values": "--missing",
    "categorical_features": "--categorical",
    "negative_weights": "--negative-weights",
    "random_state": "--seed",
    "device": "--device",
}


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """Read each NAME=VALUE. A value is a Python literal, in which a word needs no quotes."""
    parameters = {}
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        if not name or not text:
            raise ValueError(f"--set takes NAME=VALUE, such as max_depth=8, not {setting!r}.")
        name = name.replace("-", "_")
        if name in _FLAGS:
            raise ValueError(f"Set {name} with {_FLAGS[name]}, not with --set.")
        parameters[name] = _parse_value(text)
    return parameters


class _QuoteWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))


def _parse_value(text: str) -> Any:
    try:
        return ast.literal_eval(_QuoteWords().visit(ast.parse(text, mode="eval")))
    except (ValueError, SyntaxError, TypeError):
        if text[0] in "[({":
            raise ValueError(
                f"--set cannot read {text!r}. Write a list as [a,b] and a dict as {{a:1,b:-1}}, "
                "with quotes around any name that is not one word."
            ) from None
        return text


def task_of(model: Any) -> Task:
    if hasattr(model, "classes_"):
        return Task.CLASSIFICATION
    return next(
        (t for t, role in _ROLES.items() if type(model).__name__.endswith(role)), Task.REGRESSION
    )


def make_estimator(family: Family | None, task: Task, parameters: dict[str, Any]) -> Any:
    """An unfitted estimator. ``estimator__NAME`` is for the trees of bagging and AdaBoost."""
    role = _ROLES[task]
    family = family or (Family.BOOSTING if task.is_ordering else Family.FOREST)
    if task.is_ordering and family is not Family.BOOSTING:
        raise ValueError(f"--model {family} cannot do {task}. Use --model boosting.")
    if family in (Family.ID3, Family.C45) and task is Task.REGRESSION:
        raise ValueError(
            f"--model {family} predicts classes. Use --model tree, or --task classification."
        )
    if family is Family.QUANTILE_FOREST and task is Task.CLASSIFICATION:
        raise ValueError(
            f"--model {family} predicts numbers. Use --model forest, or --task regression."
        )
    estimator = getattr(gputree, _STEMS[family] + role)()
    known = set(estimator.get_params())
    if "estimator" in known:
        tree = estimator._template
        known = known - {"estimator"} | {f"estimator__{name}" for name in tree.get_params()}
        if any(name.startswith("estimator__") for name in parameters):
            estimator.set_params(estimator=tree)

    for name in parameters:
        if name not in known:
            advice = _advice(name, sorted(n for n in known if n.split("__")[-1] not in _FLAGS))
            raise ValueError(f"--model {family} has no parameter {name!r} for {task}. {advice}")
    return estimator.set_params(**parameters)


def chosen_settings(model: Any) -> dict[str, Any]:
    """What an automatic booster chose. Other estimators choose nothing."""
    if not hasattr(model, "chosen_params_"):
        return {}
    return model.chosen_params_ | {"n_models": model.n_models_}


def _advice(name: str, known: list[str]) -> str:
    from gputree.estimators._core.peer_names import note_on, our_name

    if flagged := our_name(name, _FLAGS):
        return f"Use {_FLAGS[flagged]}.{note_on(name)}"
    if ours := our_name(name, known):
        return f"Use --set {ours}=VALUE.{note_on(name)}"
    if f"estimator__{name}" in known:
        return f"Its trees do: use --set estimator__{name}=VALUE."
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.8):
        return f"Did you mean {close[0]}?"
    return f"It has {', '.join(known)}."
