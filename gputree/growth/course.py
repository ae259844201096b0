"""From a planting to finished trees: the grower that a recipe needs, and then its pruning."""

from collections.abc import Callable

import numpy as np

from gputree.growth import grower
from gputree.growth.recipe import GINI_INDEX, Recipe
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import ENTROPY, SQUARED_ERROR, Planting, Trees
from gputree.model import trees as runs


def grower_for(recipe: Recipe) -> Callable[..., Trees]:
    """``grow``, or the grower itself where that is enough: only then is a planting freed early."""
    return grow if recipe.textbook or recipe.left_out or recipe.ccp_alpha else grower.grow


def grow(
    backend: Backend, planting: Planting, recipe: Recipe, keys: np.ndarray, units: np.ndarray
) -> Trees:
    """As ``grower.grow``, under any recipe."""
    if recipe.textbook is None and not recipe.left_out:
        trees = grower.grow(backend, planting, recipe, keys, units)
    else:
        collector = runs.Collector()
        for t in range(len(keys)):
            one = slice(t, t + 1)
            collector.add(_grow_one(backend, _only(planting, one), recipe, keys[one], units[one]))
        trees = collector.finish()
    return _pruned(trees, planting, recipe) if recipe.ccp_alpha else trees


def _only(planting: Planting, one: slice) -> Planting:
    statistics, draws = planting.statistics, planting.draws
    return planting._replace(
        statistics=statistics[one] if len(statistics) > 1 else statistics,
        draws=None if draws is None else draws[one],
        features=planting.features[one],
    )


def _grow_one(
    backend: Backend, planting: Planting, recipe: Recipe, key: np.ndarray, units: np.ndarray
) -> Trees:
    rules, usable = recipe.rules, ~np.isin(planting.features[0], recipe.left_out)
    if usable.any():
        rules = rules._replace(n_drawn=min(rules.n_drawn, int(usable.sum())))
        planting = planting._replace(features=np.ascontiguousarray(planting.features[:, usable]))
    else:
        rules = rules._replace(max_depth=0)
    planting, recipe = planting._replace(rules=rules), recipe._replace(rules=rules)
    if recipe.textbook is None:
        return grower.grow(backend, planting, recipe, key, units)
    from gputree.growth.textbook.grower import grow_textbook

    return grow_textbook(backend, planting, recipe, key, units)


def _pruned(trees: Trees, planting: Planting, recipe: Recipe) -> Trees:
    from gputree.growth.pruning.complexity import at_price
    from gputree.growth.pruning.outline import assemble, outline_of

    rules, textbook, collector = recipe.rules, recipe.textbook, runs.Collector()
    n_classes = 0 if rules.criterion == SQUARED_ERROR else rules.width - 1
    by_gini = textbook.impurity == GINI_INDEX if textbook else rules.criterion != ENTROPY
    for t in range(runs.count(trees)):
        outline = outline_of(runs.take(trees, t, t + 1), n_classes, planting.bins.n_bins)
        collector.add(assemble(outline, at_price(outline, by_gini, recipe.ccp_alpha)))
    return collector.finish()
