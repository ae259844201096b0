"""The attributes of ONNX's ``TreeEnsemble`` operator.

onnxruntime reads several valid forms of this operator wrongly, so the trees avoid those forms:

- Up to 1.23, it takes a root for a leaf if the indices of its two children are equal, even where
  one counts splits and the other counts leaves. So the first two leaves are left unused.
- Up to 1.29, it looks for a one-leaf tree's value at the index of the root. So such a tree is
  written as a split between two equal leaves.
- A test for a set casts its input to an integer, and NaN becomes 0 on ARM and in WebAssembly. So
  these tests read columns of their own, which hold only small whole numbers.
- It turns a set of small numbers into a chain of tests for equality, and merges the chain again.
  On 1.23 that takes time exponential in a tree's depth. So the codes start at ``FIRST_MEMBER``.
- The merge ignores ``nodes_missing_value_tracks_true``. So missing values take the false branch.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gputree.export._additive import Additive
from gputree.export._binary_tree import BinaryTree
from gputree.model.traverse import sum_subtrees

FIRST_MEMBER = 65  # stands for code 0. onnxruntime merges the tests for numbers up to 64.

_LEQ = 0
_GT = 3
_MEMBER = 6
_UNUSED_LEAVES = 2
_MOST_BYTES = 2**31  # Protobuf cannot serialise a larger message.
_BYTES_A_SPLIT = 38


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


def ensemble_attributes(
    form: Additive, first_output: int, set_columns: np.ndarray
) -> dict[str, Any]:
    """The operator that sums the scores from ``first_output`` on.

    ``set_columns`` gives, for each feature, the column that its tests for sets read.
    """
    parts = []
    n_splits = 0
    n_leaves = _UNUSED_LEAVES
    set_bytes = 0
    for tree, values, output in _one_output_each(form, first_output):
        parts.append(_part(tree, values, output, set_columns, n_splits, n_leaves))
        n_splits += len(parts[-1].nodes_modes)
        n_leaves += len(parts[-1].leaf_weights)
        set_bytes += parts[-1].membership_values.nbytes
        if n_splits * _BYTES_A_SPLIT + set_bytes > _MOST_BYTES:
            raise ValueError(
                "This model is over ONNX's limit of 2 GB. Export it to C or Treelite, or train "
                "fewer or smaller trees."
            )
    columns = zip(_Part._fields, map(np.concatenate, zip(*parts, strict=True)), strict=True)
    attributes: dict[str, Any] = {name: column for name, column in columns if len(column)}
    for name in ("leaf_targetids", "leaf_weights"):
        attributes[name] = np.pad(attributes[name], (_UNUSED_LEAVES, 0))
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


def _part(
    tree: BinaryTree,
    values: np.ndarray,
    output: int,
    set_columns: np.ndarray,
    n_splits: int,
    n_leaves: int,
) -> _Part:
    """A subtree of zeros becomes one leaf, which keeps the copies for each class small."""
    is_split = ~tree.is_leaf & (sum_subtrees(tree.parents, tree.spread(values != 0)) > 0)
    splits = np.flatnonzero(is_split)
    if not len(splits):
        return _constant_part(values[0], output, n_splits, n_leaves)
    false = tree.default[splits]
    true = tree.left[splits] + tree.right[splits] - false
    modes = np.where(tree.is_set, _MEMBER, np.where(tree.missing_left, _GT, _LEQ))[splits]
    is_set = modes == _MEMBER
    columns = tree.feature[splits]
    columns[is_set] = set_columns[columns[is_set]]
    children = np.union1d(true, false)
    leaves = children[~is_split[children]]
    ids = np.empty(len(is_split), np.int64)
    ids[splits] = n_splits + np.arange(len(splits))
    ids[leaves] = n_leaves + np.arange(len(leaves))
    codes, counts = tree.members(splits[is_set])
    return _Part(
        tree_roots=np.array([n_splits]),
        nodes_featureids=columns,
        nodes_modes=modes.astype(np.uint8),
        nodes_splits=tree.threshold[splits],
        nodes_trueleafs=~is_split[true],
        nodes_truenodeids=ids[true],
        nodes_falseleafs=~is_split[false],
        nodes_falsenodeids=ids[false],
        membership_values=np.insert(codes + float(FIRST_MEMBER), counts.cumsum(), np.nan),
        leaf_targetids=np.full(len(leaves), output),
        leaf_weights=tree.spread(values)[leaves],
    )


def _constant_part(value: float, output: int, n_splits: int, n_leaves: int) -> _Part:
    return _Part(
        tree_roots=np.array([n_splits]),
        nodes_featureids=np.array([0]),
        nodes_modes=np.array([_LEQ], np.uint8),
        nodes_splits=np.array([0.0]),
        nodes_trueleafs=np.array([True]),
        nodes_truenodeids=np.array([n_leaves]),
        nodes_falseleafs=np.array([True]),
        nodes_falsenodeids=np.array([n_leaves + 1]),
        membership_values=np.empty(0),
        leaf_targetids=np.full(2, output),
        leaf_weights=np.full(2, value),
    )
