"""From a ``PeerModel``'s columns and trees to gputree's schema and arrays."""

from typing import Any

import numpy as np

from gputree.importing._peer import PeerModel, PeerTree, cannot_import, listed_codes
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MAX_BINS,
    MISSING_LEFT,
    TREE_NODE,
    Trees,
)
from gputree.model.checks import require
from gputree.model.leaves import LeafKind, with_leaf_values
from gputree.model.schema import Categories, Schema, numeric_markers, words_for
from gputree.model.trees import TreeBuffer

_LEAST_WEIGHT = 1e-30  # A leaf needs a weight, though its hessians may have vanished.


class _Coding:
    """A column's categories under our codes. Those that no split tells apart share the last."""

    def __init__(self, by_code: dict[int, Any], distinct: set[int], markers: list[float]) -> None:
        own = [code for code in by_code if code in distinct]
        shared = [code for code in by_code if code not in distinct]
        self.peer_codes = np.array(own + shared[:1], np.int64)  # the library's, for each of ours
        places = {code: place for place, code in enumerate(own)}
        values = list(by_code.values())
        if not all(isinstance(value, int | float) for value in values):
            values = list(map(str, values))
        self.categories = Categories(tuple(values), tuple(places.get(c, len(own)) for c in by_code))
        self.marked = {v: code for v, code in zip(*self.categories, strict=True) if v in markers}

    def left_set(self, tree: PeerTree, node: int, name: str) -> np.ndarray:
        """The words of a split's set. The bit after the last code is for missing values."""
        if node in tree.listed:
            listed, go_left = tree.listed[node]
            goes_left = np.isin(self.peer_codes, listed) == go_left
        else:
            goes_left = self.peer_codes <= tree.threshold[node]
        for value, code in self.marked.items():
            if goes_left[code] != tree.missing_left[node]:
                raise cannot_import(
                    f"a model in which {value!r} is a category of column {name!r}, but a missing "
                    "value in others. Its missing_values hold for every column"
                )
        bits = np.zeros(32 * words_for(len(goes_left)), np.bool_)
        bits[: len(goes_left) + 1] = np.append(goes_left, tree.missing_left[node])
        return np.packbits(bits, bitorder="little").view(np.uint32)


def convert(model: PeerModel, kind: LeafKind) -> tuple[Schema, Trees]:
    codings = _codings(model)
    schema = Schema(
        model.n_features,
        model.names,
        {j: coding.categories for j, coding in codings.items()},
        model.missing_values,
        times={},
        absent_is_missing=model.absent_is_missing,
    )
    for j, coding in codings.items():
        if len(coding.peer_codes) > MAX_BINS:
            raise cannot_import(f"splits on over {MAX_BINS:,} categories of {schema.name(j)!r}")
    buffer = TreeBuffer()
    for tree in model.trees:
        values = _padded(tree.values, kind)
        buffer.add(with_leaf_values(_structure(tree, codings, schema), kind, values))
    return schema, buffer.finish()


def _codings(model: PeerModel) -> dict[int, _Coding]:
    listed = listed_codes(model.trees)
    require(listed.keys() <= model.categories.keys(), "The model has categories of no column.")
    markers = numeric_markers(model.missing_values)
    used = set(np.concatenate([tree.feature for tree in model.trees]).tolist())
    return {  # The splits on a feature either list its codes, or compare them with thresholds.
        j: _Coding(by_code, listed.get(j, set(by_code if j in used else ())), markers)
        for j, by_code in sorted(model.categories.items())
    }


def _structure(tree: PeerTree, codings: dict[int, _Coding], schema: Schema) -> Trees:
    """The tree, but for what its leaves hold."""
    splits, leaves = np.flatnonzero(~tree.is_leaf), np.flatnonzero(tree.is_leaf)
    nodes = np.zeros(len(tree.is_leaf), TREE_NODE)
    nodes["number"] = tree.threshold
    nodes["child"][splits] = 1 + 2 * np.arange(len(splits))
    nodes["child"][leaves] = np.arange(len(leaves))
    tests = tree.feature << INDEX_SHIFT | tree.missing_left * MISSING_LEFT
    nodes["test"] = np.where(tree.is_leaf, IS_LEAF, tests)
    sets = [np.empty(0, np.uint32)]
    n_words = 0
    for node in np.flatnonzero(np.isin(tree.feature, list(codings))).tolist():
        feature = int(tree.feature[node])
        sets.append(codings[feature].left_set(tree, node, schema.name(feature)))
        nodes["number"][node] = n_words
        nodes["test"][node] |= IS_CATEGORICAL
        n_words += len(sets[-1])
    starts = np.array([[0, 0, 0, 0], [len(nodes), len(leaves), n_words, 0]], np.int64)
    weights = np.maximum(tree.weights, _LEAST_WEIGHT)
    rows = tree.rows.astype(np.uint32)
    return Trees(starts, nodes, weights, rows, np.concatenate(sets), np.empty((0, 0)))


def _padded(values: np.ndarray, kind: LeafKind) -> np.ndarray:
    """Every output gets as many classes as any. A lone class is held as the first of two."""
    if not kind.n_classes:
        return values
    values = values.reshape(len(values), kind.n_outputs, -1)
    values = np.pad(values, [(0, 0), (0, 0), (0, kind.n_classes - values.shape[2])])
    return np.minimum(values, 1.0).reshape(len(values), -1)
