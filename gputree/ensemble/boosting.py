"""Gradient boosting with Newton leaves. Scores and gradients stay on the back end."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gputree.ensemble.job import ROOT, ROWS, Job, keys
from gputree.growth.grower import grow
from gputree.growth.recipe import UNITS
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import (
    GRADIENT_BITS,
    LEAF,
    QUANTILE_LOSS,
    SQUARED_LOSS,
    Array,
    Objective,
    Planting,
    Sampling,
    Trees,
)
from gputree.model.trees import Collector

# Where scores are logarithms, a leaf whose rows are confidently wrong has almost no curvature.
# Its full Newton step would overshoot, and the rounds after it would swing back and forth.
_LONGEST_STEP = 100.0
_LEAST_HESSIAN = 1e-3  # of a leaf, in rows of mean weight
# Of hessians, so that the floor above still fits a sum when all of them vanish; and of gradients.
_MOST_SHIFTS = (70, 1023)


class Step(NamedTuple):
    """How each round is taken."""

    learning_rate: float
    l2: float  # in the user's units of weight
    weight_unit: float  # what a weight of 1 in the objective is to the user
    mean_weight: float  # in the objective
    subsample: float


def uploaded(backend: Backend, objective: Objective) -> Objective:
    """Classes travel as small integers, and become floats on the back end."""
    targets = backend.upload(objective.targets).astype(np.float64, copy=False)
    weights = None if objective.weights is None else backend.upload(objective.weights)
    return objective._replace(targets=targets, weights=weights)


class Booster:
    """Grows one round after another, and keeps the scores of the binned rows up to date."""

    def __init__(self, job: Job, objective: Objective, baseline: np.ndarray, step: Step) -> None:
        self._job, self._objective, self._step = job, uploaded(job.backend, objective), step
        self._n_outputs, n_rows = len(baseline), job.data.n_rows
        self._batch = job.backend.batch_size(job.bins, job.recipe.rules, self._n_outputs)
        self._features = job.all_features(self._batch)
        self._sampling = Sampling(n_rows, max(1, int(step.subsample * n_rows)), replace=False)
        self.scores = job.backend.empty((n_rows, self._n_outputs), np.float64)
        self.scores[...] = job.backend.upload(baseline)

    def resume(self, trees: Trees) -> None:
        self._job.backend.add_scores(self._job.bins, trees, self.scores)

    def round(self, number: int) -> Trees:
        """A tree for each output."""
        job, backend, n = self._job, self._job.backend, self._n_outputs
        scales, draws = self._scales(number), self._draw(number)
        units, roots = self._units(scales), keys(job.seed, range(number * n, number * n + n), ROOT)
        gradients: Callable[[], Array]
        gradients = partial(backend.gradients, self._objective, self.scores, scales, draws)
        if n > 1 or self._objective.loss == QUANTILE_LOSS:
            gradients = cache(gradients)  # otherwise the grower holds them alone, and frees them

        def planting(batch: slice) -> Planting:
            features = self._features[: batch.stop - batch.start]
            return Planting(job.bins, job.recipe.rules, gradients()[batch], None, features, None)

        collector = Collector()
        while (first := len(collector)) < n:
            batch = slice(first, min(first + self._batch, n))
            try:
                collector.add(
                    grow(backend, planting(batch), job.recipe, roots[batch], units[batch])
                )
            except MemoryError:
                if self._batch == 1:
                    raise
                self._batch //= 2
        trees = collector.finish()
        if self._objective.loss == QUANTILE_LOSS:
            self._set_quantiles(trees, gradients()[0, :, 0].copy(), units["weight_unit"][0])
        elif self._objective.loss != SQUARED_LOSS:
            numbers, most = trees.nodes["number"], _LONGEST_STEP * self._step.learning_rate
            np.clip(numbers, -most, most, out=numbers, where=trees.nodes["test"] & LEAF != 0)
        backend.add_scores(job.bins, trees, self.scores)
        return trees

    def _draw(self, number: int) -> Array | None:
        if self._step.subsample == 1:
            return None
        key = keys(self._job.seed, range(number, number + 1), ROWS)
        return self._job.backend.draw(self._sampling, key)[0]

    def _scales(self, number: int) -> np.ndarray:
        """Powers of two that bring the greatest hessian and gradient to ``GRADIENT_BITS``."""
        peaks = self._job.backend.gradient_peaks(self._objective, self.scores)
        if not math.isfinite(peaks.max()):
            raise ValueError(
                f"Gradients overflowed in round {number + 1}. Lower learning_rate, or scale y down."
            )
        return np.ldexp(1.0, np.minimum(GRADIENT_BITS - np.frexp(peaks)[1], _MOST_SHIFTS))

    def _units(self, scales: np.ndarray) -> np.ndarray:
        step, units = self._step, np.zeros(len(scales), UNITS)
        for k, (per_hessian, per_slope) in enumerate(scales.tolist()):
            units[k] = (
                step.weight_unit / per_hessian,
                step.learning_rate * per_hessian / per_slope,
                0.0,
                min(step.l2 / step.weight_unit * per_hessian, 1e100),
                math.ceil(min(max(_LEAST_HESSIAN * step.mean_weight * per_hessian, 1), 2.0**61)),
            )
        return units

    def _set_quantiles(self, tree: Trees, weights: Array, weight_unit: float) -> None:
        """The loss has no curvature, so a leaf takes the quantile of its residuals instead."""
        backend, objective = self._job.backend, self._objective
        totals = np.rint(tree.leaf_weights / weight_unit)
        if not totals.all():  # the subsample held no row of any weight
            return
        ranks = np.clip(np.ceil(objective.quantile * totals), 1, totals).astype(np.int64)
        leaves, residuals = (
            backend.route(self._job.bins, tree),
            objective.targets - self.scores[:, 0],
        )
        quantiles = backend.leaf_quantiles(leaves, residuals, weights, ranks)
        is_leaf = tree.nodes["test"] & LEAF != 0
        steps = self._step.learning_rate * quantiles[tree.nodes["child"][is_leaf]]
        tree.nodes["number"][is_leaf] = steps
