"""Searching the nodes of one tree, and describing the splits that win."""

from typing import NamedTuple, cast

import numpy as np

from gputree.growth.recipe import DEVIATION, MULTIWAY, VARIANCE, Recipe, Textbook
from gputree.growth.significance import chi2_limits
from gputree.growth.textbook.c45 import choose_c45_splits
from gputree.growth.textbook.cells import Columns, Terms, new_desk
from gputree.growth.textbook.choice import Verdicts, choose_splits, new_verdicts
from gputree.growth.textbook.tallies import Counter, Tallies
from gputree.kernels.backend import Backend, OpenGrove
from gputree.kernels.layouts import MAX_ROWS, ROWS, WEIGHT, Planting, cell_count
from gputree.kernels.spans import bounds_of, spanned

_ROUNDING = 1e-12  # a gain this close to ``min_decrease`` reaches it
_CROWDED = 0.3  # categories per training row


class Splits(NamedTuple):
    """Some nodes' splits. Each split's branches follow each other, as do each branch's bins."""

    nodes: np.ndarray  # [splits]: which of the searched nodes
    features: np.ndarray
    merits: np.ndarray  # the gain, weighted by the node's share of the tree
    n_branches: np.ndarray
    defaults: np.ndarray  # the branch for missing values, and for categories that the node lacks
    unknown: np.ndarray  # int64 [splits, width]: the cell that C4.5 shares among the branches
    cells: np.ndarray  # int64 [branches, width]
    n_members: np.ndarray  # [branches]
    members: np.ndarray  # bins, ascending within a branch; never the missing one


class Searcher:
    """``row_weight`` is the weight in the cells that stands for one row."""

    def __init__(
        self,
        backend: Backend,
        planting: Planting,
        grove: OpenGrove,
        recipe: Recipe,
        row_weight: float,
    ) -> None:
        bins, rules, options = planting.bins, recipe.rules, cast(Textbook, recipe.textbook)
        self._counter, self._features = Counter(backend, planting, grove), planting.features[0]
        self._recipe, self._options = recipe, options
        self._desk = new_desk(max(cell_count(bins), 2), self._counter.width)
        self._root_weight = int(self.weights(grove.root_totals)[0])
        self._root_reach: float | None = None

        arity = (bins.n_bins if options.c45 is None else options.c45.arity)[self._features]
        categorical = bins.categorical[self._features]
        crowded = categorical & (arity >= _CROWDED * grove.root_totals[0, ROWS] - 1e-6)
        described = bins.n_bins[self._features], categorical, arity, crowded & ~crowded.all()
        self._columns = Columns(*described, bins.centres[self._features])

        widest = options.n_intervals + 1
        if options.categorical_split == MULTIWAY:
            widest = max(widest, int(arity[categorical].max(initial=0)) + 1)
        freedom = (min(widest, cell_count(bins)) - 1) * (rules.width - 2)
        least_weight = int(np.ceil(self._root_weight * recipe.min_weight_fraction))
        self._terms = Terms(
            *options[:5],
            random_cuts=rules.random_cuts,
            shuffled=rules.shuffled,
            n_drawn=rules.n_drawn,
            min_rows=rules.min_rows_leaf,
            min_weight=max(least_weight, 1),
            max_branches=MAX_ROWS,
            row_weight=float(row_weight),
            c45_rows=0.0 if options.c45 is None else options.c45.min_rows,
            c45_classes=max(rules.width - 1, options.c45.n_declared if options.c45 else 0),
            chi2_limits=chi2_limits(options.chi2_alpha, np.arange(freedom + 1))
            if options.chi2_alpha
            else np.empty(0),
        )

    def weights(self, cells: np.ndarray) -> np.ndarray:
        return cells[:, WEIGHT] if self._options.impurity >= VARIANCE else cells[:, 1:].sum(1)

    def judge(self, tallies: Tallies, keys: np.ndarray, max_branches: int = MAX_ROWS) -> Verdicts:
        """Search tallied nodes."""
        terms = self._terms._replace(max_branches=max_branches)
        verdicts = new_verdicts(len(keys), len(self._features))
        choose = choose_splits if self._options.c45 is None else choose_c45_splits
        choose(terms, self._columns, tallies, keys, self._desk, verdicts)
        return verdicts

    def search(self, nodes: np.ndarray, totals: np.ndarray, max_branches: int = MAX_ROWS) -> Splits:
        """The splits of those of ``nodes`` that have one worth making."""
        found, shares = [], self.weights(totals) / self._root_weight
        for some, tallies, reaches in self._counter.tally(nodes):
            verdicts = self.judge(tallies, nodes["key"][some], max_branches)
            self._root_reach = self._root_reach or float(reaches[0])
            merits = verdicts.gains[np.arange(len(some)), verdicts.winners] * shares[some]
            worthy = verdicts.winners >= 0
            with np.errstate(over="ignore"):
                worthy &= self._in_units(verdicts.impurities, reaches) >= self._options.min_impurity
                least = self._recipe.min_decrease * (1 - _ROUNDING)
                worthy &= self._in_units(merits, reaches) >= least
            merits = self._in_units(merits, reaches / self._root_reach)
            chosen = np.flatnonzero(worthy)
            found.append(self._describe(tallies, verdicts, chosen, some[chosen], merits[chosen]))
        return Splits._make(map(np.concatenate, zip(*found, strict=True)))

    def _in_units(self, values: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        return values * reaches * (1.0 if self._options.impurity == DEVIATION else reaches)

    def _describe(
        self,
        tallies: Tallies,
        verdicts: Verdicts,
        chosen: np.ndarray,
        nodes: np.ndarray,
        merits: np.ndarray,
    ) -> Splits:
        winners, n, width = verdicts.winners[chosen], len(chosen), self._recipe.rules.width
        n_branches, at = (
            verdicts.n_branches[chosen, winners],
            chosen * len(self._features) + winners,
        )
        starts, stops, firsts = tallies.bounds[at], tallies.bounds[at + 1], bounds_of(n_branches)
        places, owners = spanned(starts, stops), np.repeat(np.arange(n), stops - starts)
        bins, sums = tallies.bins[places], tallies.cells[places, :width]
        branches, missing = tallies.branches[places], bins == self._columns.n_bins[winners][owners]
        shared = branches == n_branches[owners]
        branches = branches + firsts[owners]

        cells, unknown = np.zeros((firsts[-1], width), np.int64), np.zeros((n, width), np.int64)
        np.add.at(cells, branches[~shared], sums[~shared])
        unknown[owners[shared]] = sums[shared]
        by_weight = np.lexsort((self.weights(cells), np.repeat(np.arange(n), n_branches)))
        defaults = by_weight[firsts[1:] - 1]
        defaults[owners[missing & ~shared]] = branches[missing & ~shared]

        branches, bins, owners = branches[~missing], bins[~missing], owners[~missing]
        if self._options.c45 is not None:  # a branch for every category, met here or not
            listed = self._columns.categorical[winners]
            every = firsts[:-1][listed], firsts[1:][listed]
            branches = np.append(branches[~listed[owners]], spanned(*every))
            bins = np.append(bins[~listed[owners]], spanned(0 * every[0], n_branches[listed]))
        return Splits(
            nodes=nodes,
            features=self._features[winners],
            merits=merits,
            n_branches=n_branches,
            defaults=defaults - firsts[:-1],
            unknown=unknown,
            cells=cells,
            n_members=np.bincount(branches, None, len(cells)),
            members=bins[np.argsort(branches, kind="stable")].astype(np.int64),
        )


def each_split(splits: Splits) -> list[Splits]:
    """The splits, in batches of one."""
    branches = bounds_of(splits.n_branches)
    members = bounds_of(splits.n_members)[branches]
    bounds = [np.arange(len(branches))] * 6 + [branches, branches, members]
    return [
        Splits._make(array[at[i] : at[i + 1]] for array, at in zip(splits, bounds, strict=True))
        for i in range(len(splits.nodes))
    ]
