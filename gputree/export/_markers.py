"""``missing_values`` as extra nodes, for the formats in which only NaN can be missing.

The markers divide the numbers into *pieces*: each marker, and the ranges around them. At the first
split on a path that would send a marker the wrong way, new splits give each piece a branch:

    x <= 5                  x <= -999.0000000000001
    |-- A                   |-- A                       the range below the marker
    `-- B, or missing       `-- x <= -999
                                |-- B                   the marker
                                `-- x <= 5              the main piece, and NaN
                                    |-- A
                                    `-- B, or missing

The main piece is the range that holds the split's threshold, and it keeps the whole subtree. The
other branches are copies without the splits that their piece decides. Copies are needed because
nvForest and tl2cgen take only true trees, so a tree grows exponentially with the number of distinct
features on its paths.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputree.export._additive import Additive
from gputree.export._binary_tree import BinaryTree
from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_LEAF, MISSING_LEFT
from gputree.kernels.numba.jit import Record, kernel, routine
from gputree.model.model import Model
from gputree.model.schema import numeric_markers
from gputree.model.traverse import multiply_paths

_MOST_EXTRA_NODES = 10_000_000  # 820 MB in Treelite
# The share of a new split's cover that a copy gets. SHAP divides by covers, so it cannot be 0.
_COPY_SHARE = 2.0**-40
_ORIGINAL, _MAIN, _COPY = range(3)
_ANY = -1

# The branch that leads to a node of the new tree.
_BRANCH = np.dtype(
    [
        ("parent", np.int32),
        ("origin", np.int32),  # the original node that it leads to
        ("kind", np.int32),  # _MAIN or _COPY below a new split, and otherwise _ORIGINAL
        ("piece", np.int32),  # the only piece of the parent's feature that comes here, or _ANY
        ("n_apart", np.int32),  # how many pieces of that feature have gone other ways
    ]
)


class _Pieces(NamedTuple):
    """The markers and the ranges around them, in rising order. Both ends belong to a piece."""

    least: np.ndarray
    greatest: np.ndarray
    is_marker: np.ndarray

    @classmethod
    def of(cls, model: Model) -> "_Pieces":
        markers = np.array(numeric_markers(model.schema.missing_values))
        greatest = np.unique([*np.nextafter(markers, -np.inf), *markers, np.inf])
        with np.errstate(over="ignore"):
            least = np.append(-np.inf, np.nextafter(greatest[:-1], np.inf))
        return cls(least, greatest, np.isin(greatest, markers))


class MarkedTree(BinaryTree):
    """A tree in which the markers go where NaN does. It has the SHAP values of the original."""

    def __init__(self, model: Model) -> None:
        self._original = BinaryTree(model)
        original = model.trees.nodes
        nodes, self._branches = _unfold(
            original, _Pieces.of(model), len(original) + _MOST_EXTRA_NODES
        )
        super().__init__(model.with_trees(model.trees._replace(nodes=nodes)))

    def rows(self) -> np.ndarray:
        return self._shared_out(self._original.rows())

    def weights(self) -> np.ndarray:
        return self._shared_out(self._original.weights())

    def covers(self) -> np.ndarray:
        return self._shared_out(self._original.covers())

    def _shared_out(self, covers: np.ndarray) -> np.ndarray:
        """Covers that every copy of a split divides as the original does."""
        splits = np.flatnonzero(~self._original.is_leaf & (covers != 0))
        shares = np.zeros(len(covers))
        for children in (self._original.left[splits], self._original.right[splits]):
            shares[children] = covers[children] / covers[splits]
        kinds = self._branches["kind"]
        new_splits = [kinds == _MAIN, kinds == _COPY]
        result = np.select(new_splits, [1.0, _COPY_SHARE], shares[self._branches["origin"]])
        result[0] = covers[0]
        return multiply_paths(self.parents, result)


def for_nan_only(form: Additive, target: str, markers: bool) -> Additive:
    """The form for a format ``target``: with extra nodes for the markers, or else without markers.

    Raises a ValueError if that takes too many nodes.
    """
    model = form.model
    if not markers:
        return replace(form, model=model.with_schema(missing_values=()))
    if not numeric_markers(model.schema.missing_values):
        return form
    pieces = _Pieces.of(model)
    spare = _MOST_EXTRA_NODES
    for t in range(len(model)):
        original = model.take(t, t + 1).trees.nodes
        if not (n_nodes := len(_unfold(original, pieces, len(original) + spare)[0])):
            raise ValueError(
                f"{target} takes only NaN for missing, and these trees would need over "
                f"{_MOST_EXTRA_NODES:,} extra nodes for missing_values="
                f"{numeric_markers(model.schema.missing_values)}. Pass markers=False (from a "
                "shell, --no-markers), and give the export NaN in place of those numbers, as "
                "gputree.export.encode does. ONNX and C need no extra nodes."
            )
        spare -= n_nodes - len(original)
    return replace(form, tree_of=MarkedTree)


@kernel
def _unfold(original: np.ndarray, pieces: _Pieces, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The new nodes, breadth first, and the branch to each; none if there are over ``most``."""
    nodes = np.empty(most, original.dtype)
    branches = np.empty(most, _BRANCH)
    _set_branch(branches[0], -1, 0, _ORIGINAL, _ANY, 0)
    all_apart = len(pieces.least) - 1
    i = 0
    n = 1
    while i < n:
        at, piece, n_apart = _first_undecided(original, pieces, nodes, branches, i)
        split = original[at]
        nodes[i] = split
        if not split.test & IS_LEAF:
            if n + 2 > most:
                return nodes[:0].copy(), branches[:0].copy()
            nodes[i].child = n
            if n_apart < all_apart and _misleads_a_marker(split, pieces):
                # The other pieces leave one by one: the lowest upwards, then the highest downwards.
                main = _main_piece(split.number, pieces)
                side = int(n_apart >= main)
                piece = all_apart - (n_apart - main) if side else n_apart
                nodes[i].number = pieces.greatest[piece - side]
                nodes[i].test = split.test >> INDEX_SHIFT << INDEX_SHIFT | MISSING_LEFT * side
                _set_branch(branches[n + side], i, at, _COPY, piece, all_apart)
                _set_branch(branches[n + 1 - side], i, at, _MAIN, _ANY, n_apart + 1)
            else:
                for side in range(2):
                    apart = n_apart if side == _default_side(split) else all_apart
                    _set_branch(branches[n + side], i, split.child + side, _ORIGINAL, piece, apart)
            n += 2
        i += 1
    return nodes[:n].copy(), branches[:n].copy()


@routine
def _first_undecided(
    original: np.ndarray, pieces: _Pieces, nodes: np.ndarray, branches: np.ndarray, i: int
) -> tuple[int, int, int]:
    """The original node that new node ``i`` stands for, past the splits that a piece decides.

    It also returns ``piece`` and ``n_apart`` of the nearest branch on that node's feature.
    """
    at = int(branches[i].origin)
    while not original[at].test & IS_LEAF:
        split = original[at]
        above = i
        while above and (nodes[branches[above].parent].test ^ split.test) >> INDEX_SHIFT:
            above = branches[above].parent
        piece = branches[above].piece
        if piece != _ANY and pieces.is_marker[piece]:
            at = split.child + _default_side(split)
        elif piece != _ANY and not pieces.least[piece] <= split.number < pieces.greatest[piece]:
            at = split.child + int(pieces.least[piece] > split.number)
        else:
            return at, piece, branches[above].n_apart
    return at, _ANY, 0


@routine
def _default_side(split: Record) -> int:
    return 0 if split.test & MISSING_LEFT else 1


@routine
def _misleads_a_marker(split: Record, pieces: _Pieces) -> bool:
    if not split.test & IS_CATEGORICAL:  # The code of a category is never a marker.
        for piece, value in enumerate(pieces.greatest):
            if pieces.is_marker[piece] and int(value > split.number) != _default_side(split):
                return True
    return False


@routine
def _main_piece(threshold: float, pieces: _Pieces) -> int:
    """The range that holds the threshold, or one beside it if the threshold is a marker."""
    main = 0
    for piece, greatest in enumerate(pieces.greatest):
        if not pieces.is_marker[piece]:
            main = piece
            if threshold <= greatest:
                break
    return main


@routine
def _set_branch(
    branch: Record, parent: int, origin: int, kind: int, piece: int, n_apart: int
) -> None:
    branch.parent = parent
    branch.origin = origin
    branch.kind = kind
    branch.piece = piece
    branch.n_apart = n_apart
