"""Give a metric the predictions that it needs: labels, values or probabilities."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from gputree.kernels.devices import to_host
from gputree.metrics._checks import check_choice
from gputree.metrics._probabilities import roc_auc

Metric = Callable[..., float]
ResponseMethod = Literal["auto", "predict", "predict_proba"]

# Each metric's name in a picture, and its function.
_BY_NAME: dict[str, tuple[str, Metric]] = {
    "accuracy": ("accuracy", metrics.accuracy_score),
    "log_loss": ("log loss", metrics.log_loss),
    "roc_auc": ("AUC", roc_auc),
    "r2": ("R²", metrics.r2_score),
    "rmse": ("RMSE", metrics.root_mean_squared_error),
    "mae": ("MAE", metrics.mean_absolute_error),
}


class Measure:
    """A metric, its name in words, and the estimator's method whose output it scores."""

    def __init__(
        self, estimator: Any, metric: Metric | str | None, response_method: ResponseMethod
    ) -> None:
        check_choice("response_method", response_method, ResponseMethod)
        if metric is None:
            metric = _default_metric(estimator)
        self.name, self._metric = _named(metric)
        self.method: str = response_method
        if response_method == "auto":
            self.method = "predict_proba" if _takes_probabilities(self._metric) else "predict"
        if not hasattr(estimator, self.method):
            raise ValueError(
                f"A {type(estimator).__name__} gives no probabilities for {self.name} to score. "
                "Choose another metric, or pass response_method='predict'."
            )

    def __call__(self, estimator: Any, y: Any, output: Any, weights: Any) -> float:
        """Score `output`, which came from `method` of the fitted `estimator`."""
        output = np.asarray(to_host(output))
        options = {"sample_weight": to_host(weights)}
        if np.shape(y)[1:] > (1,):
            if self._metric in (metrics.log_loss, roc_auc):
                raise ValueError(
                    f"The {self.name} here takes one column of y. For several labels, read a "
                    "booster's evals_result_, or pass a function as metric."
                )
        elif self._metric is metrics.log_loss:  # The rows may lack one of the classes.
            options["labels"] = estimator.classes_
        elif self.method == "predict_proba" and output.shape[1] == 2:
            output = output[:, _positive_column(self._metric, estimator.classes_.tolist())]
        return float(self._metric(to_host(y), output, **options))


def _positive_column(metric: Metric, classes: list[Any]) -> int:
    """That of the metric's ``pos_label`` if it is a class, and otherwise the second."""
    parameter = inspect.signature(metric).parameters.get("pos_label")
    return classes.index(parameter.default) if parameter and parameter.default in classes else 1


def _default_metric(estimator: Any) -> str:
    if is_classifier(estimator):
        return "accuracy"
    if not is_regressor(estimator) or np.size(getattr(estimator, "quantile", ())) > 1:
        raise ValueError(
            f"R² cannot judge this {type(estimator).__name__}, whose predictions are no single "
            "estimate of y. Pass a function as metric, or fit with eval_set and read evals_result_."
        )
    return "r2"


def _named(metric: Metric | str) -> tuple[str, Metric]:
    if isinstance(metric, str):
        if metric not in _BY_NAME:
            raise ValueError(f"metric must be a function or one of {[*_BY_NAME]}, not {metric!r}.")
        return _BY_NAME[metric]
    name = getattr(_unwrapped(metric), "__name__", "score").replace("_", " ")
    # scikit-learn's AUC takes neither negative weights nor, without an option, several classes.
    return name, roc_auc if metric is metrics.roc_auc_score else metric


def _unwrapped(metric: Metric) -> Metric:
    return metric.func if isinstance(metric, partial) else metric


def _takes_probabilities(metric: Metric) -> bool:
    """By scikit-learn's convention, such a metric's second argument is y_score or y_proba."""
    function = _unwrapped(metric)
    if getattr(function, "__name__", "").removeprefix("d2_").startswith("log_loss"):
        return True  # Its second argument is called y_pred.
    second = list(inspect.signature(function).parameters)[1:2]
    return any("score" in name or "prob" in name for name in second)
