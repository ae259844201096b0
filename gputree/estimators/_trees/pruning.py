"""Pruning a fitted tree estimator: reading the user's rows, and choosing the pruner."""

import math
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import validate_parameter_constraints

from gputree.data.cautions import check_row_order
from gputree.data.copies import first_copies
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import as_floats, check_n_outputs, check_y, output_columns
from gputree.data.labels.weights import check_weights
from gputree.data.shard import WHOLE_TABLE
from gputree.ensemble.context import FitContext
from gputree.ensemble.sampling import drawn_indices
from gputree.estimators._core.class_weights import weights_times
from gputree.estimators._core.fit_data import bin_for_fit
from gputree.estimators._core.parameters import reals
from gputree.estimators._core.tasks import Classifier
from gputree.growth.pruning import chi2_mdl, complexity, pessimistic, validation
from gputree.growth.pruning.pruning_tree import (
    PruningTree,
    assemble,
    count_as_rows,
    to_pruning_tree,
)
from gputree.kernels import devices
from gputree.kernels.layouts import Sampling, Trees
from gputree.kernels.numba.interrupts import interruptible
from gputree.kernels.rules.arithmetic import RngStream, tree_keys
from gputree.model.leaves import leaf_values
from gputree.model.model import Model
from gputree.prediction.inputs import PredictInput

TreeEstimator = Any  # a ``DecisionTree``, whose module imports this one
Given = tuple[Any, Any, Any]  # X, y and sample_weight, as the user passed them

_OPTIONS: dict[str, dict[str, Any]] = {
    "reduced_error": {},
    "cost_complexity": {"alpha": [reals(0.0, None, "left")]},
    "pessimistic": {"confidence": [reals(0.0, 0.5, "right")], "subtree_raising": ["boolean"]},
    "chi2": {"alpha": [reals(0.0, 1.0, "neither")]},
    "mdl": {},
}
_VALIDATED = ("reduced_error", "cost_complexity")
_HELD_OUT_SHARE = 0.25


@interruptible()
def prune(tree: TreeEstimator, method: str, given: Given, options: dict[str, Any]) -> Trees:
    tree._require_fitted()
    _check_request(tree, method, given, options)
    pruner = _by_validation if method in _VALIDATED else _by_counts
    return pruner(tree, method, given, options)


def _check_request(tree: TreeEstimator, method: str, given: Given, options: dict[str, Any]) -> None:
    if not isinstance(method, str) or method not in _OPTIONS:
        raise ValueError(f"method={method!r} is unknown. Use one of {', '.join(_OPTIONS)}.")
    if unknown := options.keys() - _OPTIONS[method].keys():
        raise ValueError(f"{min(unknown)} has no meaning for {method!r} pruning. Leave it out.")
    validate_parameter_constraints(_OPTIONS[method], options, "prune")
    if method not in _VALIDATED and not isinstance(tree, Classifier):
        raise ValueError(
            f"{method!r} pruning is defined for classes. For a regression tree, use "
            "'reduced_error' or 'cost_complexity'."
        )
    if method not in _VALIDATED and tree.n_outputs_ > 1:
        raise ValueError(
            f"{method!r} pruning is defined for one output. For several, use 'reduced_error' or "
            "'cost_complexity'."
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


def _by_validation(
    tree: TreeEstimator, method: str, given: Given, options: dict[str, Any]
) -> Trees:
    pruning_tree = _pruning_tree(tree._model)
    if "alpha" in options:
        return assemble(pruning_tree, complexity.prune_at_alpha(pruning_tree, options["alpha"]))
    losses = _losses(tree, pruning_tree, given, "")
    if method == "reduced_error":
        return assemble(pruning_tree, validation.reduced_error(pruning_tree, losses))
    return assemble(pruning_tree, complexity.best_on_validation(pruning_tree, losses))


def _by_counts(tree: TreeEstimator, method: str, given: Given, options: dict[str, Any]) -> Trees:
    pruning_tree = counted = _pruning_tree(tree._model)
    confidence = float(options.get("confidence", getattr(tree, "confidence", 0.25)))
    if given[0] is not None:
        rows, row_weight = _training_rows(tree, given)
        counted = pruning_tree._replace(row_weight=row_weight)
        if method == "pessimistic" and options.get("subtree_raising", True):
            return pessimistic.with_raising(counted, confidence, rows)
        counted = pessimistic.recount(counted, rows)
    if method == "pessimistic":
        return pessimistic.pessimistic(counted, confidence)
    if method == "chi2":
        return assemble(pruning_tree, chi2_mdl.insignificant(counted, options.get("alpha", 0.05)))
    n_codes = tree._model.schema.n_codes()
    return assemble(pruning_tree, chi2_mdl.longer_to_describe(counted, n_codes))


def _pruning_tree(model: Model) -> PruningTree:
    return to_pruning_tree(model.trees, model.leaf_kind, model.schema.n_codes())


def _read(
    tree: TreeEstimator, given: Given, suffix: str, negative_weights: str
) -> tuple[PredictInput, np.ndarray, np.ndarray]:
    """The table, the targets and the weights. A class is its index, or -1 if it is unknown."""
    predict_input = tree._predict_input(given[0])
    if not (n_rows := predict_input.table.n_rows):
        raise ValueError(f"X{suffix} has no rows. Pass some.")
    name = f"y{suffix}"
    check_row_order(given[0], **{name: given[1], f"sample_weight{suffix}": given[2]})
    y = check_y(given[1], n_rows, name, several_outputs=True)
    check_n_outputs(y, tree.n_outputs_, name)
    weights = check_weights(given[2], n_rows, f"sample_weight{suffix}", negative_weights)
    weights = np.ones(n_rows) if weights is None else weights
    if not isinstance(tree, Classifier):
        targets = check_y(as_floats(y, name), n_rows, name, several_outputs=True)
    elif y.ndim == 1:
        targets = _class_indices(tree.classes_, y, name)
    else:
        by_output = zip(tree.classes_, output_columns(y, name), strict=True)
        targets = np.column_stack([_class_indices(*output, name) for output in by_output])
    return predict_input, targets, weights


def _class_indices(classes: np.ndarray, y: np.ndarray, name: str) -> np.ndarray:
    places = {label: place for place, label in enumerate(classes.tolist())}
    labels = np.array([places.get(label, -1) for label in y.tolist()])
    if labels.max() < 0:
        raise ValueError(
            f"{name} holds {y.tolist()[0]!r} and none of the tree's classes, which are "
            f"{list(places)[:20]}. Pass labels like those of training."
        )
    return labels


def _with_class_weights(tree: TreeEstimator, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights that a fit would give these rows. One of an unknown class keeps its own."""
    if getattr(tree, "class_weight", None) is None:
        return weights
    kept = (weights != 0) & (labels.reshape(len(labels), -1) >= 0).all(axis=1)
    weighted = weights.copy()
    if kept.any():
        rows = {"class_indices": labels[kept], "shard": WHOLE_TABLE}
        data: Any = SimpleNamespace(classes=tree.classes_, **rows)
        weighted[kept] = weights_times(weights[kept], tree._class_factors(data))
    return weighted


def _losses(
    tree: TreeEstimator, pruning_tree: PruningTree, given: Given, suffix: str
) -> np.ndarray:
    predict_input, targets, weights = _read(tree, given, suffix, tree._setting("negative_weights"))
    weights = _with_class_weights(tree, targets, weights)
    leaves = predict_input.stored_leaves()[:, 0]
    return validation.losses_as_leaves(pruning_tree, devices.to_host(leaves), targets, weights)


def _training_rows(tree: TreeEstimator, given: Given) -> tuple[pessimistic.Rows, float]:
    """The rows, and the weight that counts as one."""
    predict_input, labels, weights = _read(tree, given, "", "error")
    if (unknown := (labels < 0) & (weights > 0)).any():
        raise ValueError(
            f"Row {unknown.argmax()} of y holds a class that the tree does not know. "
            "Pass the rows that it was trained on."
        )
    backend = predict_input.backend
    weights = _with_class_weights(tree, labels, weights)
    weights, row_weight = count_as_rows(weights, weights > 0)
    with backend.current():
        chunks = [backend.read(values).T for values in predict_input.chunks(0)]
    columns = np.concatenate(chunks, 1, np.empty((len(chunks[0]), len(labels))))
    return pessimistic.Rows(columns, None, labels, weights, tree._model.mixes_missing), row_weight


def grow_until_stalled(
    tree: TreeEstimator,
    context: FitContext,
    train: Callable[[FitContext, None], None],
    given: Given,
) -> None:
    """Leave ``tree`` with the best depth, by ``n_iter_no_change``.

    The subtree kernels do not return between levels. So the tree is grown to a depth, and again to
    twice that depth until the score has stalled within it.
    """
    patience = int(tree.n_iter_no_change)
    params = context.params._replace(ccp_alpha=0.0)
    deepest = context.params.split_params.max_depth
    limit = deepest if params.limits.max_leaves or context.deadline < math.inf else 2 * patience
    while True:
        limited = params.with_split_params(max_depth=min(limit, deepest))
        train(context._replace(params=limited), None)
        pruning_tree = _pruning_tree(tree._model)
        view = tree.tree_
        depths = np.where(view.from_binary < 0, -1, view.depth[view.from_binary])
        losses = _losses(tree, pruning_tree, given, "_val")
        best, stalled = validation.best_depth(pruning_tree, losses, depths, patience)
        if stalled or limit >= deepest or view.max_depth < limit:
            break
        limit *= 2
    tree._fitted_model = tree._model.with_trees(assemble(pruning_tree, depths == best))
    if alpha := context.params.ccp_alpha:
        tree._fitted_model = tree.prune("cost_complexity", alpha=alpha)._model


def grow_to_validated_depth(
    tree: TreeEstimator, context: FitContext, train: Callable[[FitContext, None], None], X: Any
) -> None:
    """Choose the depth on a held-out share of the table ``X``, and then grow on all its rows."""
    data = context.data
    if not (n_held := int(_HELD_OUT_SHARE * data.n_rows)):
        raise ValueError(f"{data.n_rows} rows are too few to hold some out. Pass X_val and y_val.")
    key = tree_keys(context.seed, range(-1, 0), RngStream.ROWS)
    held = drawn_indices(Sampling(data.n_rows, n_held, False), key)
    targets = data.class_indices if isinstance(tree, Classifier) else data.targets
    if (firsts := first_copies(context.backend, data, targets)) is not None:
        originals = np.unique(firsts)
        sampling = Sampling(len(originals), math.ceil(_HELD_OUT_SHARE * len(originals)), False)
        held = np.flatnonzero(np.isin(firsts, originals[drawn_indices(sampling, key)]))
    if (weights := data.given.weight) is None:
        weights = np.ones(data.n_rows)
    remaining = weights.copy()
    remaining[held if data.kept is None else data.kept[held]] = 0.0
    part = data.relabelled(Labels(data.all_y, remaining), np.delete(np.arange(data.n_rows), held))
    trial = context._replace(data=part, params=tree._tree_params(part))
    grow_until_stalled(tree, trial, train, (X, data.all_y, weights - remaining))
    if time.monotonic() < context.deadline:
        limited = context.params.with_split_params(max_depth=tree.get_depth())
        train(context._replace(params=limited), None)


def complexity_path(tree: TreeEstimator, X: Any, y: Any, sample_weight: Any) -> Bunch:
    whole = clone(tree).set_params(ccp_alpha=0.0, n_iter_no_change=None).fit(X, y, sample_weight)
    model = whole._model
    path = complexity.path_of(_pruning_tree(model))
    impurities = path.impurities
    if not model.n_classes and not model.leaf_kind.has_medians:
        impurities = impurities + _impurity_of_leaves(whole, (X, y, sample_weight))
    return Bunch(ccp_alphas=path.alphas, impurities=impurities)


def _impurity_of_leaves(tree: TreeEstimator, given: Given) -> float:
    """The total impurity of leaves that hold means. The tree does not keep it."""
    model = tree._model
    backend, data = bin_for_fit(tree, given[0], Labels(*given[1:]), None, tree.device_)
    with backend.current():
        leaves = backend.read(backend.route(data.bins(backend), model.trees))
    kind = model.leaf_kind
    means = kind.comparable(leaf_values(model.trees, kind)[leaves])
    targets = kind.comparable(data.targets.reshape(means.shape))
    losses = kind.criterion.decrease(targets, means)
    return float(np.average(losses.mean(axis=1), weights=data.weights))
