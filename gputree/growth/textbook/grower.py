"""Growing one tree under the textbook's options."""

import heapq
import time

import numpy as np

from gputree.growth.finish import finish
from gputree.growth.pruning.pessimistic import finish_c45
from gputree.growth.recipe import Recipe
from gputree.growth.textbook.division import Divider, Level, Sharing
from gputree.growth.textbook.search import Searcher, Splits, each_split
from gputree.growth.textbook.tallies import plant
from gputree.kernels.backend import Backend, OpenGrove
from gputree.kernels.layouts import NODE, ROWS, Bins, Grown, Planting, Trees, set_words


def grow_textbook(
    backend: Backend, planting: Planting, recipe: Recipe, key: np.ndarray, units: np.ndarray
) -> Trees:
    """``planting``, ``key`` and ``units`` are those of one tree."""
    c45, bins = recipe.textbook.c45 if recipe.textbook else None, planting.bins
    planting = planting._replace(rules=recipe.rules._replace(n_drawn=planting.features.shape[1]))
    row_weight = _row_weight(planting, float(units["weight_unit"][0]))
    if c45 is not None:
        planting, factor = _divisible(planting)
        row_weight, units = row_weight * factor, units.copy()
        units["weight_unit"] = 1.0 / row_weight
        bins = bins._replace(n_bins=np.maximum(bins.n_bins, c45.arity))
    growth = _Growth(backend, planting, recipe, row_weight, set_words(bins))
    if recipe.max_leaves:
        growth.best_first(key)
    else:
        growth.by_levels(key)
    grown = growth.divider.grown()
    del growth
    if c45 is None:
        return finish(grown, bins, recipe.rules, units)
    _cut_at_values(grown, bins)
    tree = finish(grown, bins._replace(lossless=np.zeros_like(bins.lossless)), recipe.rules, units)
    return finish_c45(tree, backend, planting, row_weight, c45)


def root_of(grove: OpenGrove, key: np.ndarray) -> Level:
    nodes, zero = np.zeros(1, NODE), np.zeros(1, np.int64)
    nodes["start"], nodes["stop"] = (
        grove.root_starts,
        grove.root_starts + grove.root_totals[:, ROWS],
    )
    nodes["key"] = key
    return Level(zero, nodes, grove.root_totals.copy(), zero)


def _row_weight(planting: Planting, unit: float) -> float:
    """Weights count as rows, but are scaled up if their mean is under 1. Equal weights are 1."""
    if planting.statistics.dtype == np.int32:
        return 1.0
    weights = planting.statistics[0, :, 0]
    mean = int(weights.sum()) / int((weights > 0).sum())
    return mean if mean * unit < 1 else 1 / unit


def _divisible(planting: Planting) -> tuple[Planting, int]:
    """The planting with its weights as large as their sum allows, and the factor."""
    statistics = planting.statistics.astype(np.int64)
    if planting.draws is not None:
        statistics[0, :, 0] *= planting.draws[0]
    factor = 1 << max(61 - int(statistics[0, :, 0].sum()).bit_length(), 0)
    statistics[0, :, 0] *= factor
    return planting._replace(statistics=statistics, draws=None), factor


def _cut_at_values(grown: Grown, bins: Bins) -> None:
    """C4.5's threshold is the greatest training value that is not above the midpoint."""
    splits = grown.splits
    for feature in np.unique(splits["feature"][~bins.categorical[splits["feature"]]]):
        at, values = splits["feature"] == feature, bins.uppers[feature]
        low, high = splits["low"][at], splits["high"][at]
        with np.errstate(invalid="ignore"):
            above = np.searchsorted(values, 0.5 * values[low] + 0.5 * values[high], "right")
        splits["high"][at] = np.clip(above, low + 1, high)
        splits["low"][at] = splits["high"][at] - 1


class _Growth:
    def __init__(
        self, backend: Backend, planting: Planting, recipe: Recipe, row_weight: float, words: int
    ) -> None:
        self._deadline = time.monotonic() + recipe.max_time
        self._grove, self._recipe = plant(backend, planting), recipe
        self._has_targets = planting.targets is not None
        self._searcher = Searcher(backend, planting, self._grove, recipe, row_weight)
        self.divider = Divider(backend, self._grove, planting.bins, words)

    def by_levels(self, key: np.ndarray) -> None:
        level = root_of(self._grove, key)
        level = level.take(self._admit(level))
        while len(level.ids):
            splits = self._searcher.search(level.nodes, level.totals)
            level = self._expand(level.take(splits.nodes), splits)
            if time.monotonic() > self._deadline:
                break

    def best_first(self, key: np.ndarray) -> None:
        """A split with too many branches is passed over, for its node's best that fits."""
        level, room = root_of(self._grove, key), self._recipe.max_leaves
        level, queue = level.take(self._admit(level)), list[tuple[float, int, Level, Splits]]()
        while room > 1:
            if len(level.ids):
                for split in each_split(self._searcher.search(level.nodes, level.totals, room)):
                    node = level.take(split.nodes)
                    heapq.heappush(queue, (-split.merits[0], node.ids[0], node, split))
            if not queue:
                break
            *_, level, split = heapq.heappop(queue)
            if split.n_branches[0] <= room:
                level, room = self._expand(level, split), room + 1 - int(split.n_branches[0])
                if time.monotonic() > self._deadline:
                    break

    def _admit(self, level: Level) -> np.ndarray:
        """Record new leaves, and return those that may split."""
        rules, totals = self._recipe.rules, level.totals
        targets, mixed = np.full(len(totals), np.nan), np.count_nonzero(totals[:, 1:], 1) > 1
        if self._has_targets:
            targets = self._grove.uniform_targets(level.nodes)
            mixed = np.isnan(targets)
        self.divider.note(level, targets)
        enough = totals[:, ROWS] >= max(rules.min_rows_split, 2 * rules.min_rows_leaf)
        return np.flatnonzero(mixed & enough & (level.depths < rules.max_depth))

    def _expand(self, level: Level, splits: Splits) -> Level:
        """Make the splits, and return the children that may split in turn."""
        if not len(level.ids):
            return level
        moves = self._has_targets or level.depths.min() + 1 < self._recipe.rules.max_depth
        children, unknown = self.divider.divide(level, splits, moves)
        if not splits.unknown.any():
            return children.take(self._admit(children))
        sharing = self.divider.share(children, splits, unknown)
        wanted = self._admit(children)
        children = children.take(wanted)
        if len(wanted):
            self.divider.gather(children, Sharing._make(array[wanted] for array in sharing))
        return children
