"""Treelite, through its serialisation format v4.

Its model builder takes three calls a node, which is too slow for a forest of millions.
"""

import json
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from gputree._atomic import atomic_write
from gputree._extras import import_extra
from gputree.data.cautions import warn
from gputree.export._additive import Additive, Term, additive_form
from gputree.export._inputs import metadata, warn_of_markers
from gputree.model.model import Link

if TYPE_CHECKING:
    import treelite

_FLOAT64 = 3
_BINARY, _REGRESSION, _MULTICLASS = range(3)
_LEAF, _NUMERIC, _CATEGORICAL = range(3)
_LESS_OR_EQUAL = 3
_POSTPROCESSORS = {Link.LOGISTIC: "sigmoid", Link.SOFTMAX: "softmax", Link.EXP: "exponential"}
_BYTES_A_NODE = 82
_BLOCK_VALUES = 1 << 17  # Leaf vectors are made dense this many values at a time.
_ANNOUNCED_BYTES = 32 * 10**6


def to_treelite(estimator: Any) -> "treelite.Model":
    """A fitted model as Treelite's, which predicts the same. Needs the extra ``treelite``.

    Its input is float64, as ``encode`` gives it. It returns the number, or each class's
    probability; for two boosted classes, only the second's. Its ``attributes`` hold ``features``,
    ``categories``, ``classes`` and ``fingerprint``. Treelite cannot express ``missing_values``,
    so a model that has them draws a warning. So does an export that is far larger than the model,
    which happens with very many classes or categories.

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
        write_treelite(estimator, path)
        return library.Model.deserialize(path)


def write_treelite(estimator: Any, path: Path) -> None:
    """Write a checkpoint, a piece at a time."""
    form = additive_form(estimator, "Treelite")
    warn_of_markers(form.model, "Treelite")
    _announce_size(form)
    with atomic_write(path) as file:
        file.writelines(_header(form, json.dumps(metadata(form.model), default=str)))
        for term in form.terms():
            file.writelines(_tree(term, form.divisor))


def _announce_size(form: Additive) -> None:
    """Warn if leaf vectors or lists of categories make most of a large export."""
    trees = form.model.trees
    n_scores = 0 if form.stacked or len(form.initial) == 1 else len(form.initial)
    vector_bytes = 8 * n_scores * len(trees.leaf_rows)
    category_bytes = 0
    for term in form.terms() if len(trees.sets) else ():
        category_bytes += 4 * len(term.tree.members(np.flatnonzero(term.tree.is_set))[0])
    node_bytes = _BYTES_A_NODE * len(trees.nodes)
    size = node_bytes + vector_bytes + category_bytes
    if size > max(_ANNOUNCED_BYTES, 2 * node_bytes):
        reason = "every split lists its categories"
        if vector_bytes > category_bytes:
            reason = f"every leaf lists {n_scores:,} values"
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

    yield struct.pack("=i?", n, tree.is_set.any())
    yield _array(kinds, "i1")
    for links in (tree.left, tree.right, tree.feature):
        yield _array(links, "i4")
    yield _array(tree.missing_left, "?")
    yield _array(np.zeros(n) if vectors else tree.spread(values.toarray() / divisor), "f8")
    yield _array(tree.threshold, "f8")
    yield _array((kinds == _NUMERIC) * _LESS_OR_EQUAL, "i1")
    yield _array(tree.is_set & tree.missing_left, "?")  # whether the listed codes go right
    yield from _leaf_vectors(values, divisor) if vectors else [_array([], "f8")]
    yield _bounds(tree.is_leaf * vectors * values.shape[1])
    yield _array(codes, "u4") + _bounds(n_codes)
    yield _array(tree.rows(), "u8") + _array(np.ones(n), "?")  # and where they are present
    yield _array(tree.weights(), "f8") + _array(np.ones(n), "?")
    yield _array([], "f8") + _array([], "?")  # gains
    yield struct.pack("=2i", 0, 0)  # optional fields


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
