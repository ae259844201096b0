"""ONNX: one ``TreeEnsemble`` operator, with ordinary ones for its input and the link function."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gputree.export._additive import Additive, additive_form
from gputree.export._float32 import check_float32
from gputree.export._inputs import metadata
from gputree.export._onnx_graph import Graph
from gputree.export._onnx_trees import FIRST_MEMBER, ensemble_attributes
from gputree.export._ordinals import with_ordinals
from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL
from gputree.model.model import Link, Model
from gputree.model.schema import Schema, numeric_markers

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(estimator: Any, dtype: Any = "float64") -> "ModelProto":
    """A fitted model as an ONNX graph that predicts the same. Needs the extra ``onnx``.

    Its input ``X`` is a matrix as ``encode`` gives it. A classifier has the outputs ``label`` and
    ``probabilities``; a regressor has ``prediction``. ``metadata_props`` hold ``features``,
    ``categories``, ``classes`` and ``fingerprint``, each as JSON. The graph itself treats the
    numbers in ``missing_values`` as missing. A classifier of several targets has ``label_0``,
    ``probabilities_0``, ``label_1`` and so on, but boosted labels are the columns of one pair.

    Parameters
    ----------
    estimator : a fitted estimator
    dtype : {"float64", "float32"}, default="float64"
        The type of the input. The graph widens float32 before it compares or adds anything, so it
        predicts as the estimator does on float32 rows. The outputs are always float64. It is
        refused if the trees cut a column more finely than float32 can hold its values.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> exported = to_onnx(DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"]))
    >>> [output.name for output in exported.graph.output]
    ['label', 'probabilities']
    """
    if dtype not in ("float64", "float32", np.float64, np.float32):
        raise ValueError(f"dtype={dtype!r} is not supported. Use 'float64' or 'float32'.")
    form = additive_form(estimator, "ONNX")
    model = form.model
    if np.dtype(dtype) == np.float32:
        check_float32(model)
    graph = Graph(np.dtype(dtype))
    scores = _scores(graph, form)
    if model.is_multilabel:
        is_likely = graph.cast(graph.apply("Greater", scores, np.zeros(1)), np.int64)
        graph.output("label", is_likely, np.int64, model.n_outputs)
        graph.output("probabilities", _values(graph, scores, form), np.float64, model.n_outputs)
    elif not form.labels:
        values = _values(graph, scores, form)
        if model.n_outputs == 1:
            graph.output("prediction", graph.apply("Squeeze", values, np.array([1])), np.float64)
        else:
            graph.output("prediction", values, np.float64, model.n_outputs)
    elif model.n_outputs == 1:
        _add_class_outputs(graph, scores, form.labels[0], form.link)
    else:
        for k, labels in enumerate(form.labels):
            columns = k * model.n_classes + np.arange(len(labels))
            own = graph.apply("Gather", scores, columns, axis=1)
            _add_class_outputs(graph, own, labels, form.link, suffix=f"_{k}")
    return graph.finish(type(estimator).__name__, model.schema.n_features, metadata(model))


def _scores(graph: Graph, form: Additive) -> str:
    """The raw scores, with a column for each class or value."""
    model, ordinals = with_ordinals(form.model)
    columns, set_columns = _tree_input(graph, model, ordinals)
    # Two class fractions add up to 1, so the second will do.
    complement = model.n_classes == 2 and model.n_outputs == 1 and form.link == Link.IDENTITY
    attributes = ensemble_attributes(replace(form, model=model), int(complement), set_columns)
    scores = graph.apply("TreeEnsemble", columns, domain="ai.onnx.ml", **attributes)
    if form.initial.any():
        scores = graph.apply("Add", scores, form.initial)
    if form.divisor != 1:
        scores = graph.apply("Div", scores, np.array(float(form.divisor)))
    if complement:
        return graph.apply("Concat", graph.apply("Sub", np.ones(1), scores), scores, axis=1)
    return scores


def _values(graph: Graph, scores: str, form: Additive) -> str:
    """The predictions of a regressor, or the probabilities of several labels."""
    if form.link == Link.EXP:
        return graph.apply("Exp", scores)
    if form.link == Link.LOGISTIC:
        odds = graph.apply("Exp", graph.apply("Sub", np.zeros(1), scores))
        return graph.apply("Div", np.ones(1), graph.apply("Add", np.ones(1), odds))
    if form.link == Link.SORT:
        return graph.apply("TopK", scores, np.array([len(form.initial)]), n_unused=1, largest=0)
    return scores


def _add_class_outputs(
    graph: Graph, scores: str, classes: list[Any], link: Link, suffix: str = ""
) -> None:
    labels = _labels(classes)
    if link == Link.LOGISTIC:
        scores = graph.apply("Mul", scores, np.array([0.0, 1.0]))
    winners = graph.apply("ArgMax", scores, axis=1, keepdims=0)
    graph.output(f"label{suffix}", graph.apply("Gather", labels, winners), labels.dtype)
    shares = scores if link == Link.IDENTITY else graph.apply("Softmax", scores, axis=1)
    graph.output(f"probabilities{suffix}", shares, np.float64, len(labels))


def _tree_input(
    graph: Graph, model: Model, ordinals: dict[int, np.ndarray]
) -> tuple[str, np.ndarray]:
    """The matrix that the trees read, and the column in it for each feature's tests for sets.

    The model's own columns come first, then the ordinals of categories, and then those for sets.
    """
    schema = model.schema
    given = _input(graph, schema)
    added = [_look_up(graph, given, feature, table) for feature, table in ordinals.items()]
    tests = model.trees.nodes["test"]
    features = np.unique(tests[tests & IS_CATEGORICAL != 0] >> INDEX_SHIFT).astype(np.int64)
    first = schema.n_features + sum(table.shape[1] for table in ordinals.values())
    set_columns = np.full(schema.n_features, -1)
    set_columns[features] = first + np.arange(len(features))
    if len(features):
        codes = _codes(graph, given, features, schema.n_codes()[features])
        added.append(graph.apply("Add", codes, np.array(float(FIRST_MEMBER))))
    return graph.apply("Concat", given, *added, axis=1) if added else given, set_columns


def _codes(graph: Graph, columns: str, features: np.ndarray, n_codes: np.ndarray) -> str:
    """The columns of some features, with ``n_codes`` in place of anything that is not a code."""
    values = graph.apply("Gather", columns, features, axis=1)
    limits = n_codes.astype(np.float64)
    is_natural = graph.apply("Equal", graph.apply("Abs", graph.apply("Floor", values)), values)
    is_code = graph.apply("And", is_natural, graph.apply("Less", values, limits))
    return graph.apply("Where", is_code, values, limits)


def _look_up(graph: Graph, columns: str, feature: int, table: np.ndarray) -> str:
    """The row of ``table`` for each code in a column, or NaN for anything that is not a code."""
    rows = _codes(graph, columns, np.array(feature), np.array(len(table)))
    padded = np.vstack([table, np.full(table.shape[1], np.nan)]).astype(np.float32)
    return graph.cast(graph.apply("Gather", padded, graph.cast(rows, np.int64)), np.float64)


def _input(graph: Graph, schema: Schema) -> str:
    """The input as float64, with NaN for each marker. The code of a category is never a marker."""
    given = values = "X" if graph.input_type == np.float64 else graph.cast("X", np.float64)
    is_categorical = np.isin(np.arange(schema.n_features), list(schema.categories))
    for marker in numeric_markers(schema.missing_values):
        with np.errstate(over="ignore"):
            rounded = float(graph.input_type.type(marker))  # as ``predict`` rounds it
        if np.isfinite(rounded) == np.isfinite(marker):
            is_marker = graph.apply("Equal", given, np.where(is_categorical, np.nan, rounded))
            values = graph.apply("Where", is_marker, np.array(np.nan), values)
    return values


def _labels(classes: list[Any]) -> np.ndarray:
    labels = np.array(classes)
    return labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
