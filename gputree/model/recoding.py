"""The same trees under other codes for their categories, as a warm start needs them."""

import numpy as np

from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, MISSING_LEFT, SETS_AT, Trees
from gputree.kernels.spans import offsets_of
from gputree.model.model import Model
from gputree.model.schema import Categories, Schema, words_for
from gputree.model.trees import TreeBuffer, take

_MISSING = -1


def recoded(model: Model, schema: Schema) -> Model:
    """The model under a schema that tells apart at least the categories that its own does.

    A category that the model did not know goes on following the missing values.
    """
    old = {j: known for j, known in model.schema.categories.items() if known.values}
    if all(known.only_coded() == schema.categories[j].only_coded() for j, known in old.items()):
        return model.with_trees(model.trees, schema=schema)
    sources = {j: _old_codes(known, schema.categories[j]) for j, known in old.items()}
    words = [words_for(own.n_codes()) for own in (model.schema, schema)]
    buffer = TreeBuffer()
    for t in range(len(model)):
        buffer.add(_recoded_tree(take(model.trees, t, t + 1), sources, *words))
    return model.with_trees(buffer.finish(), schema=schema)


def _old_codes(old: Categories, new: Categories) -> np.ndarray:
    """The old code of each new one, and then of a missing value."""
    known = dict(zip(*old, strict=True))
    codes = np.full(new.n_codes + 1, _MISSING)
    codes[list(new.codes)] = [known.get(value, _MISSING) for value in new.values]
    return codes


def _recoded_tree(
    tree: Trees, sources: dict[int, np.ndarray], old_words: np.ndarray, words: np.ndarray
) -> Trees:
    splits = np.flatnonzero(tree.nodes["test"] & IS_CATEGORICAL)
    tests = tree.nodes["test"][splits]
    features = tests >> INDEX_SHIFT
    old_firsts = tree.nodes["number"][splits].astype(np.int64)
    firsts = offsets_of(words[features])
    sets = np.empty(firsts[-1], np.uint32)
    for j in np.unique(features).tolist():
        own = np.flatnonzero(features == j)
        old_sets = tree.sets[old_firsts[own, None] + np.arange(old_words[j])]
        went_left = np.unpackbits(old_sets.view(np.uint8), axis=1, bitorder="little")
        went_left[:, _MISSING] = tests[own] & MISSING_LEFT != 0  # No code has a set's last bit.
        goes_left = np.zeros((len(own), 32 * words[j]), np.uint8)
        goes_left[:, : len(sources[j])] = went_left[:, sources[j]]
        packed = np.packbits(goes_left, axis=1, bitorder="little")
        sets[firsts[own, None] + np.arange(words[j])] = packed.view(np.uint32)
    nodes = tree.nodes.copy()
    nodes["number"][splits] = firsts[:-1]
    starts = tree.starts.copy()
    starts[1, SETS_AT] = len(sets)
    return tree._replace(starts=starts, nodes=nodes, sets=sets)
