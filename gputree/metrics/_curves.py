"""Training and validation scores as a model gets deeper, or gains trees."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from gputree.metrics._checks import Floats
from gputree.metrics._measures import Measure, Metric, ResponseMethod
from gputree.metrics._members import member_outputs
from gputree.model.model import model_of


class Curve(NamedTuple):
    """A score on training and on validation rows, at each value of one setting.

    Attributes
    ----------
    values, train, validation : ndarray
    setting, metric : str
        What ``values`` and the scores are, in words.
    """

    values: NDArray[np.int64]
    train: Floats
    validation: Floats
    setting: str
    metric: str


def depth_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    X_val: Any,
    y_val: ArrayLike,
    *,
    depths: Iterable[int] = range(1, 13),
    sample_weight: ArrayLike | None = None,
    sample_weight_val: ArrayLike | None = None,
    metric: Metric | str | None = None,
    response_method: ResponseMethod = "auto",
) -> Curve:
    """Fit a copy of an estimator at each depth, and score it on both tables.

    Parameters
    ----------
    estimator : a gputree estimator
        Bagging and AdaBoost need their ``estimator`` set, whose depth is varied.
    X, y, sample_weight : the rows to train on
    X_val, y_val, sample_weight_val : other rows
    depths : iterable of int, default=1 to 12
    metric : str or callable, optional
        "accuracy", "log_loss", "roc_auc", "r2", "rmse", "mae", or a function
        ``metric(y, predicted, sample_weight=...)``. Accuracy or R^2 by default.
    response_method : {"auto", "predict", "predict_proba"}, default="auto"
        What the metric is given. "auto" gives probabilities to the log loss, and to a function
        whose second argument has "score" or "prob" in its name, as scikit-learn's metrics of
        probabilities have. With two classes, they are those of the metric's ``pos_label``, or
        else of the second class.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> X, y = [[1], [2], [3], [4], [5]], [0, 0, 1, 1, 0]
    >>> curve = depth_curve(DecisionTreeClassifier(), X, y, [[1], [6]], [0, 1], depths=[1, 2])
    >>> curve.train, curve.validation
    (array([0.8, 1. ]), array([1. , 0.5]))
    """
    names = [name for name in estimator.get_params() if name.split("__")[-1] == "max_depth"]
    if not names:
        raise ValueError(
            f"This {type(estimator).__name__} has no max_depth to vary. Give it a tree as its "
            "estimator, such as estimator=DecisionTreeClassifier()."
        )
    measure = Measure(estimator, metric, response_method)
    values = np.fromiter(depths, np.int64)
    train = []
    validation = []
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    for depth in values.tolist():
        model = clone(estimator).set_params(**dict.fromkeys(names, depth)).fit(X, y, **weighted)
        predict = getattr(model, measure.method)
        train.append(measure(model, y, predict(X), sample_weight))
        validation.append(measure(model, y_val, predict(X_val), sample_weight_val))
    return Curve(values, np.array(train), np.array(validation), "depth", measure.name)


def ensemble_curve(
    ensemble: Any,
    X: Any,
    y: ArrayLike,
    X_val: Any,
    y_val: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    sample_weight_val: ArrayLike | None = None,
    metric: Metric | str | None = None,
    response_method: ResponseMethod = "auto",
) -> Curve:
    """Score a fitted ensemble's first tree, its first two, and so on. Nothing is fitted again.

    It takes forests, bagging, AdaBoost and gradient boosting, whose steps are rounds. The other
    parameters are those of `depth_curve`.

    Examples
    --------
    >>> from gputree import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 1, 0]
    >>> ensemble_curve(AdaBoostClassifier(n_estimators=3).fit(X, y), X, y, X, y).train
    array([0.75, 0.75, 1.  ])
    """
    measure = Measure(ensemble, metric, response_method)

    def scores(X: Any, y: ArrayLike, weights: ArrayLike | None) -> Floats:
        stages = _stages(ensemble, X, measure.method)
        return np.array([measure(ensemble, y, output, weights) for output in stages])

    train = scores(X, y, sample_weight)
    validation = scores(X_val, y_val, sample_weight_val)
    setting = "rounds" if model_of(ensemble).trees_per_round > 1 else "trees"
    return Curve(np.arange(1, len(train) + 1), train, validation, setting, measure.name)


def _stages(ensemble: Any, X: Any, method: str) -> Iterator[Any]:
    model = model_of(ensemble)
    if not model.is_bagged:
        yield from getattr(ensemble, f"staged_{method}")(X)
        return
    total: Any = 0.0
    for n, output in enumerate(member_outputs(ensemble, X), 1):
        total = total + output
        if method == "predict_proba":
            yield total / n
        elif model.classes is not None:
            yield model.classes[total.argmax(1)]
        else:
            yield total[:, 0] / n if total.shape[1] == 1 else total / n
