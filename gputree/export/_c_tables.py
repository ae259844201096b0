"""The constant arrays of an exported header. The user's text appears only in string literals."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gputree.export._additive import Additive, Term
from gputree.export._binary_tree import BinaryTree
from gputree.kernels.layouts import NO_WEIGHT
from gputree.model.traverse import sum_subtrees

_LINE_WIDTH = 96
_LONGEST_LITERAL = 4095  # bytes; C99 promises no more
_MOST_ELEMENTS = 2**31 - 1  # Indices are int32.
# A question mark could start a trigraph. Three octal digits cannot run into the next character.
_ESCAPED = [
    chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
    for byte in range(256)
]


def number(value: float) -> str:
    """A C constant that has exactly this value."""
    return repr(float(value)).replace("inf", "HUGE_VAL")


def utf8(value: Any) -> bytes:
    """A C string ends at NUL, so that character gets two other bytes, as in Java's UTF-8."""
    return str(value).encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")


class Tables:
    """Collects the definitions of arrays, whose names start with ``prefix``."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.definitions: list[str] = []

    def add(self, kind: str, name: str, items: Iterable[object], filler: str = "0") -> None:
        """C has no empty arrays, so one without items gets ``filler``, which nothing reads."""
        lines = []
        line = "   "
        for item in map(str, items):
            if len(line) + len(item) > _LINE_WIDTH and line.strip():
                lines.append(line)
                line = "   "
            line += f" {item},"
        lines.append(line if line.strip() else f"    {filler}")
        opening = f"static const {kind} {self.prefix}_{name}[] = {{"
        self.definitions.append("\n".join([opening, *lines, "};\n"]))

    def string(self, text: bytes) -> str:
        """A literal, or else the name of a new array of characters."""
        if len(text) <= _LONGEST_LITERAL:
            return '"' + "".join(_ESCAPED[byte] for byte in text) + '"'
        name = f"text_{len(self.definitions)}"
        self.add("char", name, (f"'\\{byte:03o}'" for byte in text + b"\0"))
        return f"{self.prefix}_{name}"

    def add_strings(self, name: str, values: Sequence[Any]) -> None:
        literals = [self.string(utf8(value)) for value in values]
        self.add("char *const", name, literals, filler='""')


class TreeTables:
    """The trees of a model, end to end, as the lists that the header's arrays hold."""

    def __init__(self, form: Additive) -> None:
        self.roots: list[int] = []
        self.splits: list[str] = []
        self.left_shares: list[float] = []
        self.leaf_starts = [0]
        self.terms: list[str] = []
        self.words: list[int] = []
        self._set_starts: dict[bytes, int] = {}
        for term in form.terms():
            self._add_splits(term.tree)
            self._add_leaves(term)
            if form.model.mixes_missing:
                self.left_shares += _left_shares(term.tree).tolist()
            if max(len(self.leaf_starts), len(self.terms), len(self.words)) > _MOST_ELEMENTS:
                raise ValueError("This model is too large for C. Train fewer or smaller trees.")

    def _add_splits(self, tree: BinaryTree) -> None:
        splits = np.flatnonzero(~tree.is_leaf)
        nodes = np.empty(len(tree.is_leaf), np.int64)
        nodes[splits] = len(self.splits) + np.arange(len(splits))
        nodes[tree.is_leaf] = ~(len(self.leaf_starts) - 1 + np.arange(len(splits) + 1))
        sets = np.full(len(nodes), -1)
        for node in np.flatnonzero(tree.is_set).tolist():
            sets[node] = self._set_start(tree.left_set(node))
        children = nodes[tree.left], nodes[tree.right], nodes[tree.default]
        columns = [a[splits].tolist() for a in (tree.threshold, tree.feature, sets, *children)]
        self.roots.append(int(nodes[0]))
        self.splits += [
            f"{{{number(threshold)}, {feature}, {start}, {{{left}, {right}, {missing}}}}}"
            for threshold, feature, start, left, right, missing in zip(*columns, strict=True)
        ]

    def _set_start(self, words: np.ndarray) -> int:
        """Equal sets are written once. Splits on many categories repeat a few long sets."""
        key = words.tobytes()
        if key not in self._set_starts:
            self._set_starts[key] = len(self.words)
            self.words += words.tolist()
        return self._set_starts[key]

    def _add_leaves(self, term: Term) -> None:
        values = term.values
        self.leaf_starts += (len(self.terms) + values.indptr[1:].astype(np.int64)).tolist()
        pairs = zip((values.indices + term.first_score).tolist(), values.data.tolist(), strict=True)
        self.terms += [f"{{{score}, {number(value)}}}" for score, value in pairs]


def _left_shares(tree: BinaryTree) -> np.ndarray:
    """The left child's share of each split's training weight; -1 where the split has none."""
    weights = tree.weights()
    weights = sum_subtrees(tree.parents, weights * (tree.is_leaf & (weights > NO_WEIGHT)))
    totals = weights[~tree.is_leaf]
    left = weights[tree.left[~tree.is_leaf]]
    return np.divide(left, totals, out=np.full(len(totals), -1.0), where=totals > 0)
