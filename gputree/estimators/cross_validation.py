"""``gputree.cv``: the score of every round of a booster, over folds of one binned table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from gputree.data.labels.record import Labels
from gputree.estimators._boosting.booster import Boosted, FitExtras
from gputree.estimators.auto import Automatic

_N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class CVResult:
    """What ``gputree.cv`` returns. Higher scores are better, so a loss is negated.

    Attributes
    ----------
    mean, std : array of shape (n_rounds + 1,)
        The mean and the standard deviation, over the folds, of the first metric. Element ``i`` is
        the score after ``i`` rounds.
    best_iteration : int
        The number of rounds, from 1, with the best mean.
    scores : dict of arrays of shape (n_folds, n_rounds + 1)
        Each fold's scores on its held-out rows, for every metric of ``scoring``.
    oof_prediction : array
        What the boosters' ``oof_prediction_`` holds, after ``best_iteration`` rounds.
    """

    mean: np.ndarray
    std: np.ndarray
    best_iteration: int
    scores: dict[str, np.ndarray]
    oof_prediction: np.ndarray

    def __repr__(self) -> str:
        metric, by_fold = next(iter(self.scores.items()))
        best = self.best_iteration
        return (
            f"<{len(by_fold)} folds: {'negated loss' if metric == 'loss' else metric} "
            f"{self.mean[best]:.4g} +- {self.std[best]:.2g} at round {best:,} "
            f"of {len(self.mean) - 1:,}>"
        )


def cv(
    model: Boosted,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    times: Any = None,
    offset: Any = None,
) -> CVResult:
    """Cross-validate every round of a booster. The table is binned once.

    The folds grow in step, and stop together once their mean score no longer improves. With
    ``early_stopping=False`` they run all ``max_iter`` rounds. ``model`` is left as it is.

    Parameters
    ----------
    model : a HistGradientBoosting estimator
        Its ``scoring`` gives the metrics, and its ``callbacks`` get the mean scores.
    X, y, sample_weight, groups, times, offset
        As for its ``fit``.
    cv : int, scikit-learn splitter, or list of (train, test) rows, optional
        As the model's parameter ``cv``, which is the default. If neither is set, there are 5 folds.

    Returns
    -------
    CVResult

    Examples
    --------
    >>> import gputree
    >>> X, y = [[x] for x in range(200)], [x // 50 for x in range(200)]
    >>> model = gputree.HistGradientBoostingRegressor(max_iter=20, random_state=0)
    >>> result = gputree.cv(model, X, y, cv=4)
    >>> result.best_iteration, result.mean.shape, result.scores["loss"].shape
    (20, (21,), (4, 21))
    """
    if isinstance(model, Automatic):
        raise TypeError(
            f"{type(model).__name__} chooses its own rounds. Fit it with cv= and read its "
            "oof_prediction_, or pass its chosen_params_ to an ordinary booster."
        )
    if not isinstance(model, Boosted):
        raise TypeError(
            f"gputree.cv scores the rounds of gradient boosting, and model is a "
            f"{type(model).__name__}. Use scikit-learn's cross_validate, on a Dataset to bin once."
        )
    folds = next(given for given in (cv, model.cv, _N_FOLDS) if given is not None)
    booster = clone(model).set_params(cv=folds)
    labels = Labels(y, sample_weight, offset, groups, times)
    booster._fit(X, labels, extras=FitExtras(X, refits=False))
    scores = booster._fitted_folds["scores"]
    spread = next(iter(scores.values())).std(axis=0)
    return CVResult(
        booster.validation_score_, spread, booster.n_iter_, scores, booster.oof_prediction_
    )
