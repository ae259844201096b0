"""Treelite, through its serialisation format v4.

Its model builder takes three calls a node, which is too slow for a forest of millions.
"""

import json
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from gputree._atomic import atomic_write
from gputree._extras import import_extra
from gputree.data.cautions import warn
from gputree.export._additive import Additive, Term, additive_form
from gputree.export._binary_tree import BinaryTree
from gputree.export._inputs import metadata
from gputree.export._markers import for_nan_only
from gputree.model.model import Link

if TYPE_CHECKING:
    import treelite

_FLOAT64 = 3
_BINARY, _REGRESSION, _MULTICLASS = range(3)
_LEAF, _NUMERIC, _CATEGORICAL = range(3)
_LESS, _LESS_OR_EQUAL, _GREATER_OR_EQUAL = 2, 3, 5
_POSTPROCESSORS = {Link.LOGISTIC: "sigmoid", Link.SOFTMAX: "softmax", Link.EXP: "exponential"}
_BYTES_A_NODE = 82
_BLOCK_VALUES = 1 << 17  # Leaf vectors are made dense this many values at a time.
_ANNOUNCED_BYTES = 32 * 10**6


def to_treelite(estimator: Any, *, markers: bool = True) -> "treelite.Model":
    """A fitted model as Treelite's, which predicts the same. Needs the extra ``treelite``.

    Its input is float64, as ``encode`` gives it. It returns the number, or each class's
    probability; for two boosted classes, only the second's. Its ``attributes`` hold
    ``features``, ``categories``, ``classes`` and ``fingerprint``. A warning states the size of an
    export that is far larger than the model, which happens with very many classes or categories, or
    with markers. Several quantiles are refused, because Treelite cannot sort them.

    Parameters
    ----------
    estimator : a fitted estimator
    markers : bool, default=True
        Whether the trees treat the numbers in ``missing_values`` as missing, which takes extra
        nodes. With False, the rows must have NaN in their place, as ``encode`` gives them.

    Examples
    --------
    >>> from gputree import RandomForestRegressor
    >>> to_treelite(RandomForestRegressor(3).fit([[1], [2]], [5, 7])).num_tree
    3
    """
    library = import_extra("treelite", "treelite")
    # Through a file, only Treelite's own copy is in memory. It would copy bytes several times.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tl")
        write_treelite(estimator, path, markers)
        return library.Model.deserialize(path)


def write_treelite(estimator: Any, path: Path, markers: bool = True) -> None:
    """Write a checkpoint, a piece at a time."""
    form = for_nan_only(additive_form(estimator, "Treelite"), "Treelite", markers)
    if form.link == Link.SORT:
        raise ValueError(
            "Treelite cannot sort a row's predictions, so several quantiles could cross there. "
            "Export this model to ONNX or C, or fit a model to each quantile."
        )
    _announce_size(form)
    terms = form.terms()
    if form.stacked and form.model.n_outputs > 1:
        # tl2cgen gives every target the base score of the first, so the first trees add their own.
        terms = _adding(form.initial, terms)
        form = replace(form, initial=np.zeros_like(form.initial))
    with atomic_write(path) as file:
        file.writelines(_header(form, json.dumps(metadata(form.model), default=str)))
        for term in terms:
            file.writelines(_tree(term, form.divisor))


def _adding(initial: np.ndarray, terms: Iterator[Term]) -> Iterator[Term]:
    """A booster's terms, with the initial scores added to the leaves of the first round."""
    for score, term in zip(initial, terms, strict=False):
        yield replace(term, values=csr_array(score + term.values.toarray()))
    yield from terms


def _announce_size(form: Additive) -> None:
    """Warn if most of a large export is made of what the model itself does not store."""
    model = form.model
    n_scores = 0 if form.stacked or len(form.initial) == 1 else len(form.initial)
    n_nodes = 0
    n_codes = 0
    for tree in form.trees():
        n_nodes += len(tree.is_leaf)
        n_codes += len(tree.members(np.flatnonzero(tree.is_set))[0])
    n_stored = len(model.trees.nodes)
    extra_bytes = {
        f"every leaf lists {n_scores:,} values": 8 * n_scores * (n_nodes + len(model)) // 2,
        "every split lists its categories": 4 * n_codes,
        "missing_values take extra nodes": _BYTES_A_NODE * (n_nodes - n_stored),
    }
    size = _BYTES_A_NODE * n_stored + sum(extra_bytes.values())
    if size > max(_ANNOUNCED_BYTES, 2 * _BYTES_A_NODE * n_stored):
        reason = max(extra_bytes, key=extra_bytes.__getitem__)
        warn(
            f"This model takes about {size / 1e6:,.0f} MB in Treelite, where {reason}. "
            "A C header would be smaller."
        )


def _array(values: Any, dtype: str) -> bytes:
    array = np.asarray(values, dtype)
    return struct.pack("=Q", array.size) + array.tobytes()


def _text(text: str) -> bytes:
    return _array(np.frombuffer(text.encode(), np.uint8), "u1")


def _header(form: Additive, attributes: str) -> Iterator[bytes]:
    n_trees = len(form.model)
    n_targets = form.model.n_outputs
    width = len(form.initial) // n_targets  # the scores of one target
    task = _REGRESSION if not form.labels else _BINARY if width == 1 else _MULTICLASS
    # Each tree serves one target and one class, or else all of them, which is written as -1.
    targets, classes = np.divmod(np.arange(n_trees) % len(form.initial), width)
    leaf_shape = [1, 1] if form.stacked else [n_targets, width]
    identity = "identity_multiclass" if task == _MULTICLASS else "identity"
    yield struct.pack("=3i", 4, 0, 0)  # the version
    yield struct.pack("=2BQ", _FLOAT64, _FLOAT64, n_trees)  # of thresholds, and of leaves
    yield struct.pack("=iB?i", form.model.schema.n_features, task, False, n_targets)  # not averaged
    yield _array([width] * n_targets, "i4")
    yield _array(leaf_shape, "i4")
    for served, n_served in zip((targets, classes), leaf_shape, strict=True):
        yield _array(np.where(n_served > 1, -1, served), "i4")
    yield _text(_POSTPROCESSORS.get(form.link, identity))
    yield struct.pack("=2f", 1.0, 1.0)  # the postprocessors' parameters
    yield _array(form.initial / form.divisor, "f8")
    yield _text(attributes)
    yield struct.pack("=i", 0)  # optional fields


def _tree(term: Term, divisor: float) -> Iterator[bytes]:
    tree = term.tree
    values = term.values
    n = len(tree.is_leaf)
    vectors = values.shape[1] > 1
    kinds = np.select([tree.is_leaf, tree.is_set], [_LEAF, _CATEGORICAL], _NUMERIC)
    codes, counts = tree.members(np.flatnonzero(tree.is_set))
    n_codes = np.zeros(n, np.intp)
    n_codes[tree.is_set] = counts
    operators, thresholds = _comparisons(tree)

    yield struct.pack("=i?", n, tree.is_set.any())
    yield _array(kinds, "i1")
    for links in (tree.left, tree.right, tree.feature):
        yield _array(links, "i4")
    yield _array(tree.missing_left, "?")
    yield _array(np.zeros(n) if vectors else tree.spread(values.toarray() / divisor), "f8")
    yield _array(thresholds, "f8")
    yield _array((kinds == _NUMERIC) * operators, "i1")
    yield _array(tree.is_set & tree.missing_left, "?")  # whether the listed codes go right
    yield from _leaf_vectors(values, divisor) if vectors else [_array([], "f8")]
    yield _bounds(tree.is_leaf * vectors * values.shape[1])
    yield _array(codes, "u4") + _bounds(n_codes)
    yield _array(np.rint(tree.rows()), "u8") + _array(np.ones(n), "?")  # and where they are present
    yield _array(tree.weights(), "f8") + _array(np.ones(n), "?")
    yield _array([], "f8") + _array([], "?")  # gains
    yield struct.pack("=2i", 0, 0)  # optional fields


def _comparisons(tree: BinaryTree) -> tuple[np.ndarray, np.ndarray]:
    """The operator and the threshold of each node, by which a number goes left.

    nvForest sends ``inf`` right at ``x <= inf``, and tl2cgen sends ``-inf`` right at ``x <= -inf``.
    They are written as ``x >= -inf``, and as ``x <`` the least finite number.
    """
    cases = [tree.threshold == np.inf, tree.threshold == -np.inf]
    return (
        np.select(cases, [_GREATER_OR_EQUAL, _LESS], _LESS_OR_EQUAL),
        np.select(cases, [-np.inf, np.finfo(np.float64).min], tree.threshold),
    )


def _leaf_vectors(values: csr_array, divisor: float) -> Iterator[bytes]:
    n_leaves, width = values.shape
    yield struct.pack("=Q", n_leaves * width)
    step = max(1, _BLOCK_VALUES // width)
    for first in range(0, n_leaves, step):
        yield (values[first : first + step].toarray() / divisor).tobytes()


def _bounds(sizes: np.ndarray) -> bytes:
    """Where each node's part of the array before starts and ends."""
    ends = sizes.cumsum()
    return _array(ends - sizes, "u8") + _array(ends, "u8")
