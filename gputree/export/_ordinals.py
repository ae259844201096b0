"""From long sets of categories back to thresholds on the categories' ordinals.

The splits on a column of ordinals, as on an ordered categorical or on the out-of-fold means of an
automatic booster, have nested sets: {c}, {c, a}, {c, a, d}... One table of ordinals then stands for
them all, where a format would otherwise list thousands of codes at every split.
"""

from collections import defaultdict

import numpy as np

from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_LEAF, NODES_AT, SETS_AT
from gputree.model.model import Model
from gputree.model.schema import words_for

_MOST_LISTED_CODES = 255
_MOST_ORDERS = 256  # of one feature. Each is a column that a runtime makes for every row.
_FEWEST_SPLITS = 8  # that an order must serve, to take less room than their lists

Bits = int  # a set, in which bit c stands for code c


def with_ordinals(model: Model) -> tuple[Model, dict[int, np.ndarray]]:
    """The model with thresholds in place of its long sets, and the ordinals: [codes, orders].

    The new splits read further columns after the model's own, one for each order, in the order
    of the returned features.
    """
    features = [j for j, c in model.schema.categories.items() if c.n_codes > _MOST_LISTED_CODES]
    if not features:
        return model, {}
    nodes = model.trees.nodes.copy()
    column = model.schema.n_features
    ordinals = {}
    for feature in features:
        n_codes = model.schema.categories[feature].n_codes
        splits_by_set = _splits_by_set(model, feature, n_codes)
        if not (chains := _useful_chains(splits_by_set)):
            continue
        ordinals[feature] = np.column_stack([_ordinals(chain, n_codes) for chain in chains])
        for chain in chains:
            for ordinal, bits in enumerate(chain):
                splits = splits_by_set[bits]
                flags = nodes["test"][splits] & (1 << INDEX_SHIFT) - 1 ^ IS_CATEGORICAL
                nodes["test"][splits] = column << INDEX_SHIFT | flags
                nodes["number"][splits] = ordinal
            column += 1
    return model.with_trees(model.trees._replace(nodes=nodes)), ordinals


def _splits_by_set(model: Model, feature: int, n_codes: int) -> dict[Bits, list[int]]:
    """The splits on a feature, by the codes that they send left."""
    trees = model.trees
    tests = trees.nodes["test"]
    splits = np.flatnonzero((tests & IS_LEAF == 0) & (tests >> INDEX_SHIFT == feature))
    owners = np.searchsorted(trees.starts[:, NODES_AT], splits, side="right") - 1
    firsts = trees.starts[owners, SETS_AT] + trees.nodes["number"][splits].astype(np.int64)
    found = defaultdict(list)
    for split, first in zip(splits.tolist(), firsts.tolist(), strict=True):
        words = trees.sets[first : first + words_for(n_codes)]
        found[int.from_bytes(words.tobytes(), "little") & (1 << n_codes) - 1].append(split)
    return found


def _useful_chains(splits_by_set: dict[Bits, list[int]]) -> list[list[Bits]]:
    """The chains that serve many splits. A set that a node found for itself seldom recurs."""
    recurring = [bits for bits, splits in splits_by_set.items() if len(splits) > 1]
    chains = _nested_chains(list(splits_by_set)) or _nested_chains(recurring)
    return [c for c in chains if sum(len(splits_by_set[bits]) for bits in c) >= _FEWEST_SPLITS]


def _nested_chains(sets: list[Bits]) -> list[list[Bits]]:
    """Group sets so that each contains the one before. If that takes too many groups, give none."""
    chains: list[list[Bits]] = []
    for bits in sorted(sets, key=int.bit_count):
        if fitting := [chain for chain in chains if chain[-1] & bits == chain[-1]]:
            max(fitting, key=lambda chain: chain[-1].bit_count()).append(bits)
        elif len(chains) < _MOST_ORDERS:
            chains.append([bits])
        else:
            return []
    return chains


def _ordinals(chain: list[Bits], n_codes: int) -> np.ndarray:
    """For each code, the index of the first set that holds it."""
    ordinals = np.full(n_codes, len(chain))
    for bits in chain:
        packed = np.frombuffer(bits.to_bytes(n_codes // 8 + 1, "little"), np.uint8)
        ordinals -= np.unpackbits(packed, count=n_codes, bitorder="little")
    return ordinals
