"""A stored tree as arrays, for the exports that predict."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, identity, vstack

from gputree.kernels.layouts import (
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MISSING_LEFT,
)
from gputree.model.leaves import leaf_values
from gputree.model.model import Model
from gputree.model.schema import words_for
from gputree.model.traverse import parents_of, sum_leaves


class BinaryTree:
    """One tree as it is stored, in which a multi-way split is several binary ones.

    Each array has an element for each node, and a right child follows its sibling.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        nodes = model.trees.nodes
        self.is_leaf = nodes["test"] & IS_LEAF != 0
        self.is_set = ~self.is_leaf & (nodes["test"] & IS_CATEGORICAL != 0)
        self.missing_left = ~self.is_leaf & (nodes["test"] & MISSING_LEFT != 0)
        self.feature = np.where(self.is_leaf, -1, (nodes["test"] >> INDEX_SHIFT).astype(np.int32))
        self.threshold = np.where(self.is_leaf | self.is_set, 0.0, nodes["number"])
        self.left = np.where(self.is_leaf, -1, nodes["child"])
        self.right = np.where(self.is_leaf, -1, self.left + 1)
        self.default = np.where(self.missing_left, self.left, self.right)  # takes missing values

    @cached_property
    def parents(self) -> np.ndarray:
        return parents_of(self._model.trees.nodes)

    def spread(self, at_leaves: np.ndarray) -> np.ndarray:
        """Expand an array over the leaves to one over all nodes, with zeros at the splits."""
        at_nodes = np.zeros((len(self.is_leaf), *at_leaves.shape[1:]), at_leaves.dtype)
        at_nodes[self.is_leaf] = at_leaves
        return at_nodes

    @cached_property
    def _leaves(self) -> np.ndarray:
        return self._model.trees.nodes[self.is_leaf]

    def rows(self) -> np.ndarray:
        return sum_leaves(self._model.trees.nodes, self._model.trees.leaf_rows)

    def weights(self) -> np.ndarray:
        return sum_leaves(self._model.trees.nodes, self._model.trees.leaf_weights)

    def covers(self) -> np.ndarray:
        return sum_leaves(self._model.trees.nodes, self._model.covers)

    def leaf_votes(self) -> csr_array:
        """[leaves, classes]: 1 for the heaviest class."""
        n_leaves = len(self._leaves)
        places = np.arange(n_leaves), self._leaves["test"] >> INDEX_SHIFT
        return csr_array((np.ones(n_leaves), places), (n_leaves, self._model.n_classes))

    def leaf_values(self) -> csr_array:
        """[leaves, outputs * (classes or 1)]: the class fractions or the number of each output.

        The array is sparse, because a leaf seldom holds more than a few of many classes.
        """
        model = self._model
        n_classes = model.n_classes
        if n_classes <= 2 or model.has_vector_leaves:
            return csr_array(leaf_values(model.trees, model.leaf_kind)[self._leaves["child"]])
        # A pure leaf takes a row of the identity matrix, and a mixed one a row of the fractions.
        numbers = self._leaves["number"]
        choices = vstack([identity(n_classes), csr_array(model.trees.fractions)], "csr")
        is_mixed = self._leaves["test"] & HAS_FRACTIONS != 0
        rows = np.where(is_mixed, n_classes + numbers, self._leaves["test"] >> INDEX_SHIFT)
        return csr_array(choices)[rows.astype(np.intp)]

    def left_set(self, node: int) -> np.ndarray:
        """The words in which bit ``c`` is set if a set split sends code ``c`` left."""
        first = int(self._model.trees.nodes["number"][node])
        n_codes = self._model.schema.categories[self.feature[node]].n_codes
        return self._model.trees.sets[first : first + words_for(n_codes)]

    def members(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The codes that set splits send away from their default child, and how many each does.

        Listing this side lets any unknown code go the way of a missing value, as in ``predict``.
        """
        if not len(nodes):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        features, at = np.unique(self.feature[nodes], return_inverse=True)
        sizes = np.array([self._model.schema.categories[j].n_codes for j in features])[at]
        n_words = words_for(sizes)
        owner = np.repeat(np.arange(len(nodes)), n_words)
        place = np.arange(len(owner)) - (n_words.cumsum() - n_words)[owner]
        first_word = self._model.trees.nodes["number"][nodes].astype(np.intp)
        words = self._model.trees.sets[first_word[owner] + place]
        words = np.where(self.missing_left[nodes][owner], ~words, words).astype("<u4")
        filled = np.flatnonzero(words)  # Deep in a tree, most words of a long set list no code.
        bits = np.flatnonzero(np.unpackbits(words[filled].view(np.uint8), bitorder="little"))
        owner, codes = owner[filled[bits >> 5]], 32 * place[filled[bits >> 5]] + (bits & 31)
        is_code = codes < sizes[owner]
        return codes[is_code], np.bincount(owner[is_code], minlength=len(nodes))
