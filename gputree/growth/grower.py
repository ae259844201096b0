"""The one grower: large nodes a level at a time, then each small node in a single call."""

import math
import time

import numpy as np

from gputree.growth import best_first, ledger
from gputree.growth.finish import finish
from gputree.growth.ledger import EXPANDED, LEAF, READY, SMALL
from gputree.growth.recipe import Recipe
from gputree.kernels.backend import Backend, Grove
from gputree.kernels.layouts import (
    SQUARED_ERROR,
    TWO_CLASS_GINI,
    WEIGHT,
    Grown,
    Planting,
    Trees,
    empty_grown,
    set_words,
)

_ROUNDING = 1e-12  # a gain this close to ``min_decrease`` reaches it
_SMALL_WHEN_TIMED = 64  # rows; the clock cannot stop the growth of small nodes


def grow(
    backend: Backend, planting: Planting, recipe: Recipe, keys: np.ndarray, units: np.ndarray
) -> Trees:
    """Grow a batch of trees. ``keys`` (uint64) and ``units`` (UNITS) have an element for each."""
    deadline = time.monotonic() + recipe.max_time
    growth = _Growth(backend.plant(planting), planting, recipe)
    planting = planting._replace(statistics=None, draws=None)  # the entries have taken them in
    wanted = growth.start(keys, units)
    while len(wanted) or recipe.max_leaves:
        growth.search(wanted)
        chosen = growth.choose(wanted, backend.speculation)
        if not len(chosen):
            break
        wanted = growth.expand(chosen)
        if time.monotonic() > deadline:
            growth.give_up()
            break
    grown = growth.complete()
    del growth  # the entries go before the fitted trees come
    return finish(grown, planting.bins, recipe.rules, units)


class _Growth:
    def __init__(self, grove: Grove, planting: Planting, recipe: Recipe) -> None:
        self._grove, self._recipe, self._rules = grove, recipe, recipe.rules
        self._n_trees, self._n_candidates = planting.features.shape
        self._words = set_words(planting.bins)
        self._ledger = ledger.new_ledger(128 * self._n_trees, self._rules.width, self._words)
        self._size = self._n_trees
        self._owners = np.full(grove.n_slots, -1)
        self._small = 0 if recipe.max_leaves else grove.small
        if recipe.max_time < math.inf:
            self._small = min(self._small, _SMALL_WHEN_TIMED)
        self._in_tree = np.empty(0, np.bool_)  # under ``max_leaves``, by the latest replay

    def start(self, keys: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Enter the roots, and return those that need a search."""
        n, totals, recipe = self._n_trees, self._grove.root_totals, self._recipe
        paired = self._rules.criterion >= TWO_CLASS_GINI
        weights = totals[:, WEIGHT] if paired else totals[:, 1:].sum(1)
        roots = self._ledger.nodes[:n]
        roots.view(np.uint8)[:] = 0
        roots["start"] = self._grove.root_starts
        roots["stop"] = self._grove.root_starts + totals[:, 0]
        roots["key"], roots["tree"], roots["l2"] = keys, np.arange(n), units["l2"]
        least = np.ceil(weights * recipe.min_weight_fraction).astype(np.int64)
        roots["min_weight"] = np.maximum(least, units["min_weight"])
        if recipe.min_decrease:
            with np.errstate(over="ignore"):
                decrease = recipe.min_decrease / units["value_unit"] / units["value_unit"]
                roots["min_gain"] = decrease * weights * (1 - _ROUNDING)
        self._ledger.totals[:n], self._ledger.parents[:n] = totals, -1
        return ledger.admit(self._ledger, self._rules, self._small, 0, n)

    def search(self, wanted: np.ndarray) -> None:
        grove, book, n_drawn = self._grove, self._ledger, self._rules.n_drawn
        subtracts = n_drawn == self._n_candidates
        while len(wanted):
            built, nodes, totals = ledger.assign_slots(book, self._owners, wanted, subtracts)
            searched, wanted = wanted[: len(nodes)], wanted[len(nodes) :]
            for first_rank in range(0, self._n_candidates, n_drawn):
                if first_rank:
                    built = nodes = book.nodes[searched]
                    totals = book.totals[searched]
                grove.histogram(built, first_rank)
                found = grove.split(nodes, totals, first_rank)
                searched = ledger.note_splits(book, searched, found)
                if not len(searched):
                    break

    def choose(self, searched: np.ndarray, speculation: float) -> np.ndarray:
        """The nodes to expand next."""
        if not self._recipe.max_leaves:
            return searched[self._ledger.states[searched] == READY]
        chosen, self._in_tree = best_first.replay(
            self._ledger, self._size, self._n_trees, self._recipe.max_leaves, speculation
        )
        return chosen

    def expand(self, chosen: np.ndarray) -> np.ndarray:
        """Split nodes, and return those of their children that need a search."""
        first, self._size = self._size, self._size + 2 * len(chosen)
        if self._size > len(self._ledger.states):
            self._ledger = ledger.enlarged(self._ledger, 2 * self._size)
        parents, found = ledger.expand(self._ledger, self._rules, chosen, first)
        if len(parents):
            self._grove.partition(parents, found)
        return ledger.admit(self._ledger, self._rules, self._small, first, self._size)

    def give_up(self) -> None:
        """Leave every node that has no children yet as a leaf."""
        states = self._ledger.states[: self._size]
        states[states != EXPANDED] = LEAF
        self._in_tree = np.pad(self._in_tree, (0, self._size - len(self._in_tree)))
        self._in_tree &= states == EXPANDED

    def complete(self) -> Grown:
        """Grow the small nodes, and put the ledger's nodes before theirs in the same tables."""
        book, n = self._ledger, self._size
        states, nodes = book.states[:n], book.nodes[:n]
        is_split = self._in_tree if self._recipe.max_leaves else states == EXPANDED
        references = np.where(is_split, np.arange(n), ~np.arange(n))
        small = np.flatnonzero(states == SMALL)
        if len(small):
            grown = self._grove.subtrees(nodes[small], book.totals[small], n)
            references[small] = grown.roots
        else:
            grown = empty_grown(0, n, self._rules.width, self._words)
        splits = grown.splits[:n]
        splits[:], grown.sets[:n], grown.leaves[:n] = (
            book.splits[:n],
            book.sets[:n],
            book.totals[:n],
        )
        for side in ("left", "right"):
            splits[side][is_split] = references[splits[side][is_split]]
        if self._rules.criterion == SQUARED_ERROR:
            leaves = np.flatnonzero(~is_split & (states != SMALL))
            if len(leaves):
                grown.targets[leaves] = self._grove.uniform_targets(nodes[leaves])
        return grown._replace(roots=references[: self._n_trees].astype(np.int32))
