"""Checking a model from outside, before a kernel that checks no bounds may read it."""

import math
from typing import Any

import numpy as np

from gputree.kernels.layouts import (
    FRACTIONS_AT,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_JOINED,
    IS_LEAF,
    LEAVES_AT,
    MAX_BINS,
    MAX_CLASSES,
    MAX_FEATURES,
    MISSING_LEFT,
    NODES_AT,
    Trees,
)
from gputree.kernels.numba.compiler import lightly_optimised
from gputree.kernels.numba.jit import kernel
from gputree.model import trees as tree_arrays
from gputree.model.model import Aggregation, Link, Model
from gputree.model.schema import Schema, as_markers


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def is_count(value: object, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def check_schema(schema: Schema) -> None:
    require(is_count(schema.n_features, 1, MAX_FEATURES), "an impossible number of features")
    if schema.names is not None:
        distinct = {name for name in schema.names if isinstance(name, str)}
        require(len(distinct) == len(schema.names) == schema.n_features, "wrong feature names")
    require(schema.missing_values == as_markers(schema.missing_values), "wrong missing_values")
    require(set(schema.ordered) <= schema.categories.keys(), "an order for no categories")
    for features in (schema.with_missing or (), schema.with_close_values, schema.blank):
        require(all(is_count(j, 0, schema.n_features - 1) for j in features), "an unknown feature")
    _check_meanings(schema)
    for feature, (values, codes) in schema.categories.items():
        require(is_count(feature, 0, schema.n_features - 1), "categories of no feature")
        kinds = {type(value) for value in values}
        require(kinds <= {str} or kinds <= {int, float, bool}, "categories of mixed types")
        # ``isnan`` also raises an error for an integer past float64.
        require(str in kinds or not any(map(math.isnan, values)), "an impossible category")
        require(len(set(values)) == len(values) == len(codes), "repeated or uncoded categories")
        require(all(is_count(code, -1, MAX_BINS - 1) for code in codes), "wrong category codes")


def _check_meanings(schema: Schema) -> None:
    for feature, (kind, zone) in (schema.times or {}).items():
        require(is_count(feature, 0, schema.n_features - 1), "times of no feature")
        require(kind in ("date", "duration") and isinstance(zone, str | None), "an unknown time")
    decimal, date_format, time_format, first_year, literal, notations = schema.reading
    require(decimal in (None, ".", ","), "an unknown decimal mark")
    require(time_format in (None, "hh:mm", "mm:ss"), "an unknown time format")
    require(first_year is None or is_count(first_year, 1000, 9900), "an impossible first year")
    texts = [date_format or "", *literal, *(text for pair in notations for text in pair)]
    require(all(isinstance(text, str) for text in texts), "reading options that are not text")
    require(isinstance(schema.has_offset, bool), "a wrong has_offset")
    require(isinstance(schema.absent_is_missing, bool), "a wrong absent_is_missing")


def check_outputs(model: Model) -> None:
    """Check what an estimator's public attributes decide, since a user may have changed them."""
    classes: Any = None if model.is_multilabel else model.classes
    by_output = classes if isinstance(classes, list) and model.n_outputs > 1 else [classes]
    n_labels = 0 if classes is None else max(map(len, by_output), default=0)
    if model.aggregation == Aggregation.SUM:
        n_scores = n_labels if n_labels > 2 else model.n_outputs
        matches = model.n_classes == 0 and len(model.baseline) == n_scores
    else:  # A lone class is held as the first of two.
        matches = model.n_classes == (0 if classes is None else max(2, n_labels))
    matches &= classes is None or len(by_output) == model.n_outputs
    matches &= not model.is_multilabel or len(model.classes) == model.n_outputs
    require(matches, "classes_ no longer has a label for each class of the fit.")
    is_mean = model.aggregation == Aggregation.MEAN
    is_summed = model.aggregation == Aggregation.SUM and classes is None
    require(model.n_outputs == 1 or is_mean or is_summed, "Several outputs need voting='soft'.")
    is_adaboost = model.aggregation == Aggregation.MEDIAN or (
        model.aggregation == Aggregation.VOTE and model.link != Link.IDENTITY
    )
    shape = (len(model) if is_adaboost else 0,)
    require(model.tree_weights.shape == shape, "estimator_weights_ must hold a vote for each tree")


def _check_aggregation(model: Model) -> None:
    by_output = model.classes if model.has_vector_leaves else [model.classes]
    for classes in () if model.classes is None else by_output:
        require(isinstance(classes, np.ndarray) and classes.ndim == 1, "no classes")
        require(0 < len(set(classes.tolist())) == len(classes), "repeated classes")
    for name in ("baseline", "tree_weights", "mean_weights"):
        array = getattr(model, name)
        is_valid_array = array.dtype == np.float64 and array.ndim == 1 and np.isfinite(array).all()
        require(is_valid_array, f"a wrong {name}")
    require(model.aggregation == Aggregation.SUM or not len(model.baseline), "a wrong baseline")
    require(((model.tree_weights > 0) & (model.tree_weights < 1e200)).all(), "impossible votes")
    means, scales = model.mean_weights, model.output_scales
    require(len(means) in (0, len(model.trees.leaf_rows)), "a mean weight for only some leaves")
    require(((means > 0) & (means < 1e200)).all(), "impossible mean weights")
    n_scales = model.n_outputs * (model.has_vector_leaves and not model.n_classes)
    require(len(scales) in (0, n_scales), "the wrong number of output scales")
    require(all(type(s) is float and 0 < s < math.inf for s in scales), "impossible output scales")
    require(len(model) % model.trees_per_round == 0, "an unfinished round")
    check_outputs(model)


def check_model(model: Model) -> None:
    """Raises a ValueError unless every index stays in bounds and every path ends in a leaf."""
    check_schema(model.schema)
    require(is_count(model.n_classes, 0, MAX_CLASSES), "an impossible number of classes")
    require(is_count(model.n_outputs, 1, MAX_FEATURES), "an impossible number of outputs")
    require(isinstance(model.criterion, str), "no criterion")
    trees = model.trees
    for name, array, usual in zip(Trees._fields, trees, tree_arrays.NO_TREES, strict=True):
        fits = isinstance(array, np.ndarray) and array.dtype == usual.dtype
        require(fits and array.ndim == usual.ndim, f"the trees' {name} have the wrong type")
    require(len(trees.starts) > 1 and trees.starts.shape[1] == 4, "no trees")
    require(not trees.starts[0].any(), "the first tree does not start at 0")
    require((trees.starts[1:] >= trees.starts[:-1]).all(), "trees out of order")
    for name, at in tree_arrays.INDEXED_BY.items():
        require(len(getattr(trees, name)) == trees.starts[-1, at], f"the wrong number of {name}")
    _check_fractions(model)
    require((trees.leaf_weights > 0).all(), "a leaf with no weight")

    words = model.schema.set_words()
    for t in range(len(model)):
        tree = tree_arrays.take(trees, t, t + 1)
        node = _first_invalid_node(tree, words, model.n_classes, model.has_vector_leaves)
        require(node < 0, f"node {node} of tree {t} is impossible")
    _check_aggregation(model)


def _check_fractions(model: Model) -> None:
    kind = model.leaf_kind
    require(kind.criterion.for_classes == bool(kind.n_classes), "a criterion for another task")
    fractions = model.trees.fractions
    require(fractions.shape[1] == kind.fractions_width, "class fractions of the wrong width")
    is_valid = (fractions >= 0) & (fractions <= 1) if kind.n_classes else ~np.isnan(fractions)
    require(is_valid.all(), "impossible class fractions")
    if kind.n_outputs > 1 or kind.has_medians:
        require(not model.mixes_missing, "C4.5 with several outputs")
        sizes = np.diff(model.trees.starts, axis=0)
        n_rows = (kind.n_outputs > 1) * sizes[:, LEAVES_AT]
        n_rows += 2 * kind.has_medians * sizes[:, NODES_AT]
        require((sizes[:, FRACTIONS_AT] == n_rows).all(), "the wrong number of fractions")


@kernel
@lightly_optimised
def _first_invalid_node(tree: Trees, words: np.ndarray, n_classes: int, is_vector: bool) -> int:
    nodes = tree.nodes
    n_leaves = len(tree.leaf_rows)
    if len(nodes) != 2 * n_leaves - 1:
        return 0
    is_reachable = np.zeros(len(nodes), np.bool_)
    leaf_used = np.zeros(n_leaves, np.bool_)
    is_reachable[0] = True
    for i in range(len(nodes)):
        number = nodes[i].number
        child = nodes[i].child
        index = nodes[i].test >> INDEX_SHIFT
        flags = nodes[i].test & ((1 << INDEX_SHIFT) - 1)
        whole = number >= 0 and number % 1 == 0
        if not is_reachable[i] or np.isnan(number):
            return i
        if flags & IS_LEAF:
            if not (0 <= child < n_leaves and index < max(n_classes, 1)) or leaf_used[child]:
                return i
            leaf_used[child] = True
            if is_vector:
                is_valid = flags == IS_LEAF | HAS_FRACTIONS and number == child
            elif flags == IS_LEAF | HAS_FRACTIONS:
                is_valid = n_classes > 2 and whole and number < len(tree.fractions)
            else:
                is_valid = flags == IS_LEAF and (n_classes == 0 or 0 <= number <= 1)
        else:
            if not (i < child < len(nodes) - 1 and index < len(words)):
                return i
            is_valid = not (is_reachable[child] or is_reachable[child + 1])
            is_reachable[child] = True
            is_reachable[child + 1] = True
            if flags & IS_JOINED:  # Its parent has checked that their features agree.
                flags ^= IS_JOINED
                is_valid &= i > 0
            for below in (nodes[child].test, nodes[child + 1].test):
                is_valid &= not below & IS_JOINED or below >> INDEX_SHIFT == index
            if words[index]:
                is_valid &= flags & ~MISSING_LEFT == IS_CATEGORICAL
                is_valid &= whole and number + words[index] <= len(tree.sets)
            else:
                is_valid &= flags & ~MISSING_LEFT == 0
        if not is_valid:
            return i
    return -1
