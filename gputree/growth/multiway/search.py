"""Searching the nodes of one tree, and describing the splits that win."""

from typing import NamedTuple, cast

import numpy as np

from gputree.growth.multiway.c45 import choose_c45_splits
from gputree.growth.multiway.choice import SplitCandidates, choose_splits, new_candidates
from gputree.growth.multiway.histograms import HistogramReader, SparseHistograms
from gputree.growth.multiway.impurity import Columns, MultiwayParams, new_scratch
from gputree.growth.params import MULTIWAY, NUMERIC_IMPURITIES, MultiwayOptions, TreeParams
from gputree.growth.significance import chi2_limits
from gputree.kernels.backend import Backend
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.layouts import (
    COUNT,
    DEVIATION,
    MAX_ROWS,
    WEIGHT,
    TreeInputs,
    max_histogram_length,
)
from gputree.kernels.rules.splits import NEARLY
from gputree.kernels.spans import concatenate_ranges, offsets_of

_HIGH_CARDINALITY = 0.3  # categories per training row


class Splits(NamedTuple):
    """Some nodes' splits. Each split's branches follow each other, as do each branch's bins."""

    nodes: np.ndarray  # [splits]: the node of each
    features: np.ndarray
    weighted_gains: np.ndarray  # the gain, weighted by the node's share of the tree
    n_branches: np.ndarray
    defaults: np.ndarray  # the branch for missing values, and for categories that the node lacks
    unknown: np.ndarray  # int64 [splits, width]: the sums that C4.5 shares among the branches
    stats: np.ndarray  # int64 [branches, width]
    n_members: np.ndarray  # [branches]
    members: np.ndarray  # bins, ascending within a branch; never the missing one


class MultiwaySearch:
    """``row_weight`` is the weight in the histograms that stands for one row."""

    def __init__(
        self,
        backend: Backend,
        inputs: TreeInputs,
        builder: TreeBuilder,
        params: TreeParams,
        row_weight: float,
    ) -> None:
        bins = inputs.bins
        split_params = params.split_params
        options = cast(MultiwayOptions, params.multiway)
        self._reader = HistogramReader(backend, inputs, builder)
        self._features = inputs.features[0]
        self._tree_params = params
        self._options = options
        self._scratch = new_scratch(max(max_histogram_length(bins), 2), self._reader.width)
        self._root_weight = int(self.weights(builder.root_totals)[0])
        self._root_half_range: float | None = None

        arity = (bins.n_bins if options.c45 is None else options.c45.arity)[self._features]
        categorical = bins.categorical[self._features]
        many = categorical & (arity >= _HIGH_CARDINALITY * builder.root_totals[0, COUNT] - 1e-6)
        n_bins, centres = bins.n_bins[self._features], bins.bin_centres[self._features]
        self._columns = Columns(n_bins, categorical, arity, many & ~many.all(), centres)

        widest = options.n_intervals + 1
        if options.categorical_split == MULTIWAY:
            widest = max(widest, int(arity[categorical].max(initial=0)) + 1)
        freedom = (min(widest, max_histogram_length(bins)) - 1) * (split_params.stats.width - 2)
        alpha = options.chi2_alpha
        n_declared = options.c45.n_declared if options.c45 else 0
        self._multiway_params = MultiwayParams(
            impurity=options.impurity,
            by_ratio=options.by_ratio,
            categorical_split=options.categorical_split,
            n_intervals=options.n_intervals,
            needs_gain=options.needs_gain,
            random_cuts=split_params.random_cuts,
            shuffle_features=split_params.shuffle_features,
            max_features=split_params.max_features,
            min_rows=split_params.min_samples_leaf,
            min_weight=int(builder.table.nodes["min_weight"][0]),
            max_branches=MAX_ROWS,
            row_weight=float(row_weight),
            c45_rows=0.0 if options.c45 is None else options.c45.min_rows,
            c45_classes=max(split_params.stats.width - 1, n_declared),
            chi2_limits=chi2_limits(alpha, np.arange(freedom + 1)) if alpha else np.empty(0),
        )

    def weights(self, stats: np.ndarray) -> np.ndarray:
        is_numeric = self._options.impurity in NUMERIC_IMPURITIES
        return stats[:, WEIGHT] if is_numeric else stats[:, 1:].sum(1)

    def evaluate(
        self, histograms: SparseHistograms, keys: np.ndarray, max_branches: int = MAX_ROWS
    ) -> SplitCandidates:
        """Find the best split on every candidate feature, from the histograms of some nodes."""
        multiway_params = self._multiway_params._replace(max_branches=max_branches)
        candidates = new_candidates(len(keys), len(self._features))
        choose = choose_splits if self._options.c45 is None else choose_c45_splits
        choose(multiway_params, self._columns, histograms, keys, self._scratch, candidates)
        return candidates

    def search(self, nodes: np.ndarray, totals: np.ndarray, max_branches: int = MAX_ROWS) -> Splits:
        """The splits of those of ``nodes`` that have one worth making."""
        found = []
        shares = self.weights(totals) / self._root_weight
        for some, histograms, half_ranges in self._reader.read(nodes):
            candidates = self.evaluate(histograms, nodes["key"][some], max_branches)
            self._root_half_range = self._root_half_range or float(half_ranges[0])
            gains = candidates.gains[np.arange(len(some)), candidates.winners] * shares[some]
            is_worthwhile = candidates.winners >= 0
            with np.errstate(over="ignore"):
                impurities = self._in_units(candidates.impurities, half_ranges)
                is_worthwhile &= impurities >= self._tree_params.min_impurity
                least = self._tree_params.limits.min_decrease * NEARLY
                is_worthwhile &= self._in_units(gains, half_ranges) >= least
            chosen = np.flatnonzero(is_worthwhile)
            gains = self._in_units(gains, half_ranges / self._root_half_range)[chosen]
            found.append(self._describe(histograms, candidates, chosen, some[chosen], gains))
        return Splits._make(map(np.concatenate, zip(*found, strict=True)))

    def _in_units(self, values: np.ndarray, half_ranges: np.ndarray) -> np.ndarray:
        return values * half_ranges * (1.0 if self._options.impurity == DEVIATION else half_ranges)

    def _describe(
        self,
        histograms: SparseHistograms,
        candidates: SplitCandidates,
        chosen: np.ndarray,
        nodes: np.ndarray,
        weighted_gains: np.ndarray,
    ) -> Splits:
        winners = candidates.winners[chosen]
        n = len(chosen)
        width = self._tree_params.split_params.stats.width
        n_branches = candidates.n_branches[chosen, winners]
        at = chosen * len(self._features) + winners
        starts = histograms.bounds[at]
        stops = histograms.bounds[at + 1]
        firsts = offsets_of(n_branches)
        positions = concatenate_ranges(starts, stops)
        owners = np.repeat(np.arange(n), stops - starts)
        bins = histograms.bins[positions]
        sums = histograms.stats[positions, :width]
        branches = histograms.branches[positions]
        missing = bins == self._columns.n_bins[winners][owners]
        shared = branches == n_branches[owners]
        branches = branches + firsts[owners]

        stats = np.zeros((firsts[-1], width), np.int64)
        unknown = np.zeros((n, width), np.int64)
        np.add.at(stats, branches[~shared], sums[~shared])
        unknown[owners[shared]] = sums[shared]
        by_weight = np.lexsort((self.weights(stats), np.repeat(np.arange(n), n_branches)))
        defaults = by_weight[firsts[1:] - 1]
        defaults[owners[missing & ~shared]] = branches[missing & ~shared]

        branches, bins, owners = branches[~missing], bins[~missing], owners[~missing]
        if self._options.c45 is not None:  # a branch for every category, met here or not
            listed = self._columns.categorical[winners]
            every = firsts[:-1][listed], firsts[1:][listed]
            branches = np.append(branches[~listed[owners]], concatenate_ranges(*every))
            bins = np.append(
                bins[~listed[owners]], concatenate_ranges(0 * every[0], n_branches[listed])
            )
        return Splits(
            nodes=nodes,
            features=self._features[winners],
            weighted_gains=weighted_gains,
            n_branches=n_branches,
            defaults=defaults - firsts[:-1],
            unknown=unknown,
            stats=stats,
            n_members=np.bincount(branches, None, len(stats)),
            members=bins[np.argsort(branches, kind="stable")].astype(np.int64),
        )


def each_split(splits: Splits) -> list[Splits]:
    """The splits, in batches of one."""
    branches = offsets_of(splits.n_branches)
    members = offsets_of(splits.n_members)[branches]
    bounds = [np.arange(len(branches))] * 6 + [branches, branches, members]
    return [
        Splits._make(array[at[i] : at[i + 1]] for array, at in zip(splits, bounds, strict=True))
        for i in range(len(splits.nodes))
    ]
