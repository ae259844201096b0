"""Pruning a fitted tree estimator: reading the user's rows, and choosing the pruner."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import validate_parameter_constraints

from gputree.data.targets import as_floats, check_weights, check_y
from gputree.ensemble.bagging import leaf_table
from gputree.ensemble.job import Job
from gputree.estimators.declaring import reals
from gputree.estimators.incoming import Incoming
from gputree.estimators.single import DecisionTree
from gputree.estimators.tasks import Classifier, weights_times
from gputree.growth.pruning import complexity, evidence, pessimistic, validation
from gputree.growth.pruning.outline import Outline, assemble, count_as_rows, outline_of
from gputree.kernels import devices
from gputree.kernels.interrupts import interruptible
from gputree.kernels.layouts import FIND_LEAVES, Query, Trees
from gputree.model.model import NO_VOTES, Model

AnyTree = TypeVar("AnyTree", bound=DecisionTree)
Given = tuple[Any, Any, Any]  # X, y and sample_weight, as the user passed them

_OPTIONS: dict[str, dict[str, Any]] = {
    "reduced_error": {},
    "cost_complexity": {"alpha": [reals(0.0, None, "left")]},
    "pessimistic": {"confidence": [reals(0.0, 0.5, "right")], "subtree_raising": ["boolean"]},
    "chi2": {"alpha": [reals(0.0, 1.0, "neither")]},
    "mdl": {},
}
_VALIDATED = ("reduced_error", "cost_complexity")


@interruptible()
def prune(estimator: AnyTree, method: str, given: Given, options: dict[str, Any]) -> AnyTree:
    model = estimator._model
    _check_request(estimator, method, given, options)
    pruner = _by_validation if method in _VALIDATED else _by_counts
    pruned = copy.copy(estimator)
    pruned._fitted_model = replace(model, trees=pruner(estimator, method, given, options))
    pruned.metadata_ = copy.deepcopy(estimator.metadata_)
    return pruned


def _check_request(tree: DecisionTree, method: str, given: Given, options: dict[str, Any]) -> None:
    if not isinstance(method, str) or method not in _OPTIONS:
        raise ValueError(f"method={method!r} is unknown. Use one of {', '.join(_OPTIONS)}.")
    if stray := options.keys() - _OPTIONS[method].keys():
        raise ValueError(f"{min(stray)} has no meaning for {method!r} pruning. Leave it out.")
    validate_parameter_constraints(_OPTIONS[method], options, "prune")
    if method not in _VALIDATED and not isinstance(tree, Classifier):
        raise ValueError(
            f"{method!r} pruning is defined for classes. For a regression tree, use "
            "'reduced_error' or 'cost_complexity'."
        )
    has_rows = any(part is not None for part in given)
    if has_rows and (given[0] is None or given[1] is None):
        raise ValueError("X and y go together, and sample_weight needs both.")
    if method == "reduced_error" and not has_rows:
        raise ValueError("'reduced_error' pruning needs validation rows. Pass X and y.")
    if method == "cost_complexity" and has_rows == ("alpha" in options):
        raise ValueError("'cost_complexity' pruning needs either validation rows X, y or alpha.")
    if options.get("subtree_raising") and not has_rows:
        raise ValueError("subtree_raising needs the training rows. Pass X and y.")


def _by_validation(tree: DecisionTree, method: str, given: Given, options: dict[str, Any]) -> Trees:
    outline, by_gini = _outline(tree._model), tree._model.criterion == "gini"
    if "alpha" in options:
        return assemble(outline, complexity.at_price(outline, by_gini, options["alpha"]))
    losses = _losses(tree, outline, given, "")
    if method == "reduced_error":
        return assemble(outline, validation.reduced_error(outline, losses))
    return assemble(outline, complexity.best_on_validation(outline, by_gini, losses))


def _by_counts(tree: DecisionTree, method: str, given: Given, options: dict[str, Any]) -> Trees:
    outline = counted = _outline(tree._model)
    confidence = float(options.get("confidence", getattr(tree, "confidence", 0.25)))
    if given[0] is not None:
        rows, row_weight = _training_rows(tree, given)
        counted = outline._replace(row_weight=row_weight)
        if method == "pessimistic" and options.get("subtree_raising", True):
            return pessimistic.with_raising(counted, confidence, rows)
        counted = pessimistic.recount(counted, rows)
    if method == "pessimistic":
        return pessimistic.pessimistic(counted, confidence)
    if method == "chi2":
        return assemble(outline, evidence.insignificant(counted, options.get("alpha", 0.05)))
    return assemble(outline, evidence.longer_to_describe(counted, _n_codes(tree._model)))


def _n_codes(model: Model) -> np.ndarray:
    n_codes = np.zeros(model.schema.n_features, np.int64)
    for j, known in model.schema.categories.items():
        n_codes[j] = known.n_codes
    return n_codes


def _outline(model: Model) -> Outline:
    return outline_of(model.trees, model.n_classes, _n_codes(model))


def _read(tree: DecisionTree, given: Given, suffix: str) -> tuple[Incoming, np.ndarray, np.ndarray]:
    """The table, the targets and the weights. A class is its index, or -1 if it is unknown."""
    incoming = tree._receive(given[0])
    if not (n_rows := incoming.table.n_rows):
        raise ValueError(f"X{suffix} has no rows. Pass some.")
    y = check_y(given[1], n_rows, f"y{suffix}")
    weights = check_weights(given[2], n_rows, f"sample_weight{suffix}")
    weights = np.ones(n_rows) if weights is None else weights
    if not isinstance(tree, Classifier):
        return incoming, check_y(as_floats(y, f"y{suffix}"), n_rows, f"y{suffix}"), weights
    places = {label: place for place, label in enumerate(tree.classes_.tolist())}
    labels = np.array([places.get(label, -1) for label in y.tolist()])
    if labels.max() < 0:
        raise ValueError(
            f"y{suffix} holds {y.tolist()[0]!r} and none of the tree's classes, which are "
            f"{list(places)[:20]}. Pass labels like those of training."
        )
    return incoming, labels, weights


def _losses(tree: DecisionTree, outline: Outline, given: Given, suffix: str) -> np.ndarray:
    incoming, targets, weights = _read(tree, given, suffix)
    leaves = incoming.predict(Query(FIND_LEAVES, NO_VOTES, NO_VOTES), lambda _, found: found[:, 0])
    return validation.losses_as_leaves(outline, devices.to_host(leaves), targets, weights)


def _training_rows(tree: DecisionTree, given: Given) -> tuple[pessimistic.Rows, float]:
    """The rows, and the weight that counts as one."""
    incoming, labels, weights = _read(tree, given, "")
    if (unknown := (labels < 0) & (weights > 0)).any():
        raise ValueError(
            f"Row {unknown.argmax()} of y holds a class that the tree does not know. "
            "Pass the rows that it was trained on."
        )
    kept, backend = weights > 0, incoming.backend
    data: Any = SimpleNamespace(classes=tree.classes_, labels=labels[kept], weights=weights[kept])
    weights[kept] = weights_times(data.weights, tree._class_factors(data))
    weights, row_weight = count_as_rows(weights, weights > 0)
    with backend.current():
        chunks = [backend.read(values).T for values in incoming.chunks(0)]
    columns = np.concatenate(chunks, 1, np.empty((len(chunks[0]), len(labels))))
    return pessimistic.Rows(columns, None, labels, weights, tree._model.mixes_missing), row_weight


def grow_until_stalled(
    tree: DecisionTree, job: Job, train: Callable[[Job, None], None], given: Given, patience: int
) -> None:
    """Leave ``tree`` with the best depth, by ``n_iter_no_change``.

    The growers finish small subtrees without a pause between levels. So the tree is grown to a
    depth, and again to twice that depth until the score has stalled within it.
    """
    recipe, deepest = job.recipe._replace(ccp_alpha=0.0), job.recipe.rules.max_depth
    limit = deepest if recipe.max_leaves or job.deadline < math.inf else 2 * patience
    while True:
        rules = recipe.rules._replace(max_depth=min(limit, deepest))
        train(job._replace(recipe=recipe._replace(rules=rules)), None)
        outline, view = _outline(tree._model), tree.tree_
        depths = np.where(view.from_binary < 0, -1, view.depth[view.from_binary])
        losses = _losses(tree, outline, given, "_val")
        best, stalled = validation.best_depth(outline, losses, depths, patience)
        if stalled or limit >= deepest or view.max_depth < limit:
            break
        limit *= 2
    tree._fitted_model = replace(tree._model, trees=assemble(outline, depths == best))
    if alpha := job.recipe.ccp_alpha:
        tree._fitted_model = tree.prune("cost_complexity", alpha=alpha)._model


def complexity_path(tree: DecisionTree, X: Any, y: Any, sample_weight: Any) -> Bunch:
    whole = clone(tree).set_params(ccp_alpha=0.0, n_iter_no_change=None).fit(X, y, sample_weight)
    model = whole._model
    path, within_leaves = complexity.path_of(_outline(model), model.criterion == "gini"), 0.0
    if not model.n_classes:  # a tree does not keep its leaves' variances
        backend, data = whole._bin(X, y, sample_weight, None, whole.device_)
        with backend.current():
            leaves = backend.read(backend.route(data.bins(backend), model.trees))
        misses = data.targets - leaf_table(model, votes=False)[leaves, 0]
        within_leaves = float(np.average(misses**2, weights=data.weights))
    return Bunch(ccp_alphas=path.alphas, impurities=path.impurities + within_leaves)
