"""ONNX: one ``TreeEnsemble`` operator, and the link function in ordinary ones."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gputree._extras import import_extra
from gputree.export._additive import Additive, additive_form
from gputree.export._binary_tree import BinaryTree
from gputree.export._inputs import metadata
from gputree.model.schema import Schema, numeric_markers

if TYPE_CHECKING:
    from onnx import ModelProto

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_LEQ = 0
_GT = 3
_MEMBER = 6
_MOST_BYTES = 2**31  # Protobuf cannot serialise a larger message.
_BYTES_A_SPLIT = 38


def to_onnx(estimator: Any, dtype: Any = "float64") -> "ModelProto":
    """A fitted model as an ONNX graph that predicts the same. Needs the extra ``onnx``.

    Its input ``X`` is a matrix as ``encode`` gives it. A classifier has the outputs ``label`` and
    ``probabilities``; a regressor has ``prediction``. ``metadata_props`` hold ``features``,
    ``categories``, ``classes`` and ``fingerprint``, each as JSON. The graph itself treats the
    numbers in ``missing_values`` as missing.

    Parameters
    ----------
    estimator : a fitted estimator
    dtype : {"float64", "float32"}, default="float64"
        The type of the input. The graph widens float32 before it compares or adds anything, so it
        predicts as the estimator does on float32 rows. The outputs are always float64.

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
    graph = _Graph(np.dtype(dtype))
    # Two class fractions add up to 1, so the second will do.
    complement = form.classes is not None and form.link == "identity" and len(form.classes) == 2
    attributes = _ensemble(form, first_output=int(complement))
    scores = graph.apply(
        "TreeEnsemble",
        _input(graph, form.model.schema),
        domain="ai.onnx.ml",
        **attributes,
    )
    if form.initial.any():
        scores = graph.apply("Add", scores, form.initial)
    if form.divisor != 1:
        scores = graph.apply("Div", scores, np.array(float(form.divisor)))

    if form.classes is None:
        scores = graph.apply("Exp", scores) if form.link == "exp" else scores
        graph.output("prediction", graph.apply("Squeeze", scores, np.array([1])), np.float64)
    else:
        if complement:
            scores = graph.apply("Concat", graph.apply("Sub", np.ones(1), scores), scores, axis=1)
        elif form.link == "logistic":
            scores = graph.apply("Mul", scores, np.array([0.0, 1.0]))
        labels = _labels(form.classes)
        winners = graph.apply("ArgMax", scores, axis=1, keepdims=0)
        graph.output("label", graph.apply("Gather", labels, winners), labels.dtype)
        shares = scores if form.link == "identity" else graph.apply("Softmax", scores, axis=1)
        graph.output("probabilities", shares, np.float64, len(labels))
    return graph.finish(
        type(estimator).__name__, form.model.schema.n_features, metadata(form.model)
    )


def _input(graph: "_Graph", schema: Schema) -> str:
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


def _labels(classes: np.ndarray) -> np.ndarray:
    labels = np.array(classes.tolist())
    return labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)


class _Graph:
    """Operators in order, with their values named for them."""

    def __init__(self, input_type: np.dtype) -> None:
        self.input_type = input_type
        self._onnx = import_extra("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []

    def apply(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        result = f"{operator.lower()}_{len(self._nodes)}"
        arrays = {k: attributes.pop(k) for k, v in [*attributes.items()] if np.ndim(v)}
        node = self._onnx.helper.make_node(operator, names, [result], **attributes)
        for name, array in arrays.items():
            # make_node would check the type of each of millions of integers.
            attribute = node.attribute.add(name=name)
            if array.dtype in (np.float64, np.uint8):
                attribute.type = attribute.TENSOR
                attribute.t.CopyFrom(self._onnx.numpy_helper.from_array(array))
            else:
                attribute.type = attribute.INTS
                attribute.ints.extend(array.astype(np.int64).tolist())
        self._nodes.append(node)
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=self._tensor_type(dtype))

    def _tensor_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _declare(self, name: str, dtype: Any, *widths: int) -> Any:
        kind = self._tensor_type(dtype)
        return self._onnx.helper.make_tensor_value_info(name, kind, ["rows", *widths])

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._declare(name, dtype, *widths))

    def finish(self, name: str, n_features: int, facts: dict[str, Any]) -> "ModelProto":
        helper = self._onnx.helper
        inputs = [self._declare("X", self.input_type, n_features)]
        exported = helper.make_model_gen_version(
            helper.make_graph(self._nodes, name, inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="gputree",
        )
        helper.set_model_props(exported, {k: json.dumps(v, default=str) for k, v in facts.items()})
        return exported


class _Part(NamedTuple):
    """One tree's share of the operator's attributes, under their names."""

    tree_roots: np.ndarray
    nodes_featureids: np.ndarray
    nodes_modes: np.ndarray
    nodes_splits: np.ndarray
    nodes_trueleafs: np.ndarray
    nodes_truenodeids: np.ndarray
    nodes_falseleafs: np.ndarray
    nodes_falsenodeids: np.ndarray
    membership_values: np.ndarray
    leaf_targetids: np.ndarray
    leaf_weights: np.ndarray


def _ensemble(form: Additive, first_output: int) -> dict[str, Any]:
    parts = []
    n_splits = 0
    n_leaves = 0
    for tree, values, output in _one_output_each(form, first_output):
        parts.append(_part(tree, values, output, n_splits, n_leaves))
        n_splits += len(parts[-1].nodes_modes)
        n_leaves += len(parts[-1].leaf_weights)
        if n_splits * _BYTES_A_SPLIT > _MOST_BYTES:
            raise ValueError(
                "This model is over ONNX's limit of 2 GB. Export it to Treelite, or train fewer "
                "or smaller trees."
            )
    columns = zip(_Part._fields, map(np.concatenate, zip(*parts, strict=True)), strict=True)
    attributes: dict[str, Any] = {name: column for name, column in columns if len(column)}
    return attributes | {"n_targets": len(form.initial) - first_output}


def _one_output_each(form: Additive, first: int) -> Iterator[tuple[BinaryTree, np.ndarray, int]]:
    """An ONNX leaf holds one number, so a tree is written once for each output that it serves."""
    for term in form.terms():
        by_score = term.values.tocsc()
        for k in range(first, by_score.shape[1]):
            stored = slice(*by_score.indptr[k : k + 2])
            values = np.zeros(by_score.shape[0])
            values[by_score.indices[stored]] = by_score.data[stored]
            yield term.tree, values, term.first_score + k - first


def _part(tree: BinaryTree, values: np.ndarray, output: int, n_splits: int, n_leaves: int) -> _Part:
    """A subtree of zeros becomes one leaf, which keeps the copies for each class small.

    Missing values always take the false branch. onnxruntime merges neighbouring set tests with no
    regard to ``nodes_missing_value_tracks_true``, so that attribute is not to be relied on.
    """
    is_split = ~tree.is_leaf & tree.summed(values != 0)
    splits = np.flatnonzero(is_split)
    false = tree.default[splits]
    true = tree.left[splits] + tree.right[splits] - false
    modes = np.where(tree.is_set, _MEMBER, np.where(tree.missing_left, _GT, _LEQ))[splits]
    if not len(splits):  # a lone leaf is written as a split that leads to it twice
        splits = true = false = np.zeros(1, np.intp)
        modes = np.array([_LEQ])
    children = np.union1d(true, false)
    leaves = children[~is_split[children]]
    ids = np.empty(len(is_split), np.int64)
    ids[splits] = n_splits + np.arange(len(splits))
    ids[leaves] = n_leaves + np.arange(len(leaves))
    codes, counts = tree.members(splits[modes == _MEMBER])
    return _Part(
        tree_roots=np.array([n_splits]),
        nodes_featureids=np.maximum(tree.feature[splits], 0),
        nodes_modes=modes.astype(np.uint8),
        nodes_splits=tree.threshold[splits],
        nodes_trueleafs=~is_split[true],
        nodes_truenodeids=ids[true],
        nodes_falseleafs=~is_split[false],
        nodes_falsenodeids=ids[false],
        membership_values=np.insert(codes.astype(np.float64), counts.cumsum(), np.nan),
        leaf_targetids=np.full(len(leaves), output),
        leaf_weights=tree.spread(values)[leaves],
    )
