"""The mean of several boosted models' raw scores, as one model."""

import numpy as np

from gputree.model.model import Model
from gputree.model.trees import TreeBuffer, take


def _interleaving(n_rounds: list[int]) -> np.ndarray:
    """Whose turn each round is, such that all the models reach their last rounds together."""
    progress = np.concatenate([(np.arange(n) + 0.5) / n for n in n_rounds])
    return np.repeat(np.arange(len(n_rounds)), n_rounds)[np.argsort(progress, kind="stable")]


def average(models: list[Model]) -> Model:
    """Any first rounds of the result are the mean of the models' first rounds."""
    step = models[0].trees_per_round
    scaled = [model.scaled(1 / len(models)).trees for model in models]
    firsts = [0] * len(models)
    buffer = TreeBuffer()
    for turn in _interleaving([len(model) // step for model in models]):
        buffer.add(take(scaled[turn], firsts[turn], firsts[turn] + step))
        firsts[turn] += step
    baseline = np.cumsum([model.baseline for model in models], axis=0)[-1] / len(models)
    return models[0].with_trees(buffer.finish(), baseline=baseline)


def average_scores(series: list[np.ndarray], n_rounds: int) -> list[float]:
    """The mean of some series of scores, each stretched from its own rounds to ``n_rounds``."""
    stretched = [
        np.interp(np.linspace(0, len(scores) - 1, n_rounds + 1), np.arange(len(scores)), scores)
        for scores in series
    ]
    return (np.cumsum(stretched, axis=0)[-1] / len(series)).tolist()
