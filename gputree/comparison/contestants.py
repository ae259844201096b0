"""Each library's estimator at its defaults, and a table in the best form that it accepts."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

OURS = "gputree"
SKLEARN = "scikit-learn"
INTELEX = "scikit-learn-intelex"
XGBOOST = "xgboost"
LIGHTGBM = "lightgbm"
CATBOOST = "catboost"
CUML = "cuml"
_MODULES = {SKLEARN: "sklearn", INTELEX: "sklearnex"}  # The others go by their own names.

# A family is the name of one of gputree's estimators, without `Classifier` or `Regressor`.
BOOSTING = "HistGradientBoosting"
AUTO = "AutoBoosting"
FOREST = "RandomForest"

LEARNING_RATE = 0.1
_CATBOOST_ROUNDS = 1000  # its default, stated so that `at_most` finds the parameter
_CATBOOST_MOST_DEPTH = 16
_SKLEARN_MOST_CATEGORIES = 255
_HUGE = 1e30  # stands for infinity, and is far enough inside float32 for sums of two


class Task(NamedTuple):
    """What a library must know of the table and the machine to set up a model."""

    X: Any  # the training rows
    classes: int | None  # None for regression
    device: str  # "cpu" or "cuda"
    threads: int
    seed: int = 0

    @property
    def kind(self) -> str:
        return "Regressor" if self.classes is None else "Classifier"


@dataclass(frozen=True)
class Contestant:
    library: str
    family: str = BOOSTING
    parameters: dict[str, Any] = field(default_factory=dict)  # in the library's own words

    def make(self, task: Task) -> Any:
        """The unfitted estimator."""
        estimator = self.set_up(_MAKERS[self.library](self.family, task), task)
        if (self.library, self.family) == (SKLEARN, BOOSTING):
            return _with_preparation(estimator, task)
        return estimator

    def set_up(self, estimator: Any, task: Task) -> Any:
        return estimator.set_params(**self.parameters)

    def as_input(self, X: Any) -> Any:
        """The table, changed only as far as this library would refuse it."""
        if self.library in (XGBOOST, CUML):
            X = _finite(X)
        if self.library in (INTELEX, CUML) or (self.library, self.family) == (SKLEARN, "AdaBoost"):
            return _without_gaps(as_codes(X))
        if self.library == SKLEARN and self.family != BOOSTING:
            return as_codes(X)
        if self.library == CATBOOST and _is_frame(X):  # It refuses a missing category, and floats.
            return X.assign(**{n: X[n].cat.codes.astype("category") for n in _categorical(X)})
        return X

    def fit_arguments(self, estimator: Any, labels: Any) -> dict[str, Any]:
        """Only gputree's boosters can validate by group or by time."""
        if self.library == OURS and self.family in (BOOSTING, AUTO):
            return {name: value for name, value in labels.arguments().items() if name != "y"}
        prefix = "model__" if isinstance(estimator, Pipeline) else ""
        return {} if labels.weight is None else {f"{prefix}sample_weight": labels.weight}

    def device_of(self, model: Any) -> str:
        """Where a model was trained. XGBoost moves to the CPU if it cannot use the GPU."""
        if self.library == XGBOOST:
            config = json.loads(model.get_booster().save_config())
            return config["learner"]["generic_param"]["device"].partition(":")[0]
        if self.library == OURS:
            return model.device_.partition(":")[0]
        given = model.get_params()
        asked_for_gpu = given.get("task_type") == "GPU" or given.get("device_type") == "cuda"
        return "cuda" if asked_for_gpu or self.library == CUML else "cpu"


def of_size(library: str, family: str, rounds: int, leaves: int) -> Contestant:
    """So many rounds at one learning rate, or trees, of at most so many leaves.

    Each library keeps its other defaults, except those that would stop it short of that size.
    """
    parameters: dict[str, Any]
    if library in (OURS, SKLEARN) and family == BOOSTING:
        parameters = {"max_iter": rounds, "max_leaf_nodes": leaves, "early_stopping": False}
    else:
        by_library: dict[str, dict[str, Any]] = {
            OURS: {"max_leaf_nodes": leaves},
            CUML: {"max_leaves": leaves},
            XGBOOST: {"max_leaves": leaves, "grow_policy": "lossguide", "max_depth": 0},
            LIGHTGBM: {"num_leaves": leaves},
            CATBOOST: {
                "max_leaves": leaves,
                "grow_policy": "Lossguide",
                "depth": _CATBOOST_MOST_DEPTH,
            },
        }
        parameters = {"n_estimators": rounds} | by_library[library]
    rate = {"learning_rate": LEARNING_RATE} if family == BOOSTING else {}
    return Contestant(library, family, parameters | rate)


def installed(library: str) -> bool:
    return find_spec(_MODULES.get(library, library)) is not None


def version(library: str) -> str:
    if library == INTELEX:  # Its module does not carry the release's number.
        return metadata.version(INTELEX)
    return import_module(_MODULES.get(library, library)).__version__


def at_most(trees: int | None, estimator: Any) -> Any:
    """Limit an estimator's trees or rounds, if there is a limit."""
    for name, own in estimator.get_params().items() if trees else ():
        if name.removeprefix("model__") in ("n_estimators", "max_iter"):
            estimator.set_params(
                **{name: min(own, trees or own) if isinstance(own, int) else trees}
            )
    return estimator


def as_codes(X: Any) -> Any:
    """The table with a number for each category."""
    codes = {name: X[name].cat.codes.where(X[name].notna()) for name in _categorical(X)}
    return X.assign(**codes) if codes else X


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc")


def _categorical(X: Any) -> list[str]:
    return list(X.select_dtypes("category")) if _is_frame(X) else []


def _finite(X: Any) -> Any:
    if _is_frame(X):
        large = (name for name in X.select_dtypes("floating") if (X[name].abs() > _HUGE).any())
        return X.assign(**{name: X[name].clip(-_HUGE, _HUGE) for name in large})
    return X.clip(-_HUGE, _HUGE) if isinstance(X, np.ndarray) else X


def _without_gaps(X: Any) -> Any:
    """A missing value becomes a number below all others, which one cut can set apart."""
    if _is_frame(X):
        return X.astype(np.float32).fillna(-2 * _HUGE)
    return np.where(np.isnan(X), -2 * _HUGE, X) if isinstance(X, np.ndarray) else X


def _with_preparation(booster: Any, task: Task) -> Any:
    """scikit-learn's booster fails on an empty column, and refuses one of many categories.

    For the latter its manual advises ``TargetEncoder``, which is then a part of the fit.
    """
    X = task.X
    if issparse(X):
        return booster
    is_empty = (X.isna() if _is_frame(X) else np.isnan(X)).all(axis=0)
    many = [n for n in _categorical(X) if X[n].nunique(dropna=False) > _SKLEARN_MOST_CATEGORIES]
    if not (many or is_empty.any()):
        return booster
    # Left to itself, the encoder would take a target of whole numbers for classes.
    target_type = "continuous" if task.classes is None else "auto"
    columns = make_column_transformer(
        (TargetEncoder(target_type=target_type, random_state=task.seed), many),
        ("drop", np.flatnonzero(is_empty)),
        remainder="passthrough",
    )
    columns.set_output(transform="pandas" if _is_frame(X) else "default")
    return Pipeline([("columns", columns), ("model", booster)])


def _like_sklearn(package: str, family: str, task: Task) -> Any:
    module = {"DecisionTree": "tree", "Dummy": "dummy"}.get(family, "ensemble")
    home = import_module(package if package == OURS else f"{package}.{module}")
    estimator = getattr(home, family + task.kind)()
    machine = {"n_jobs": task.threads, "random_state": task.seed, "device": task.device}
    return estimator.set_params(**{n: machine[n] for n in machine.keys() & estimator.get_params()})


def _xgboost(family: str, task: Task) -> Any:
    return getattr(import_module(XGBOOST), f"XGB{task.kind}")(
        enable_categorical=True, device=task.device, n_jobs=task.threads, random_state=task.seed
    )


def _lightgbm(family: str, task: Task) -> Any:
    device = "cuda" if task.device == "cuda" and _lightgbm_has_cuda() else "cpu"
    return getattr(import_module(LIGHTGBM), f"LGBM{task.kind}")(
        device_type=device, n_jobs=task.threads, random_state=task.seed, verbose=-1
    )


@cache
def _lightgbm_has_cuda() -> bool:
    """Its usual build has not, and it tells only by refusing to train."""
    lightgbm = import_module(LIGHTGBM)
    rows = np.arange(100.0)
    try:
        lightgbm.LGBMRegressor(n_estimators=1, device_type="cuda").fit(rows[:, None], rows)
    except lightgbm.basic.LightGBMError:
        return False
    return True


def _catboost(family: str, task: Task) -> Any:
    return getattr(import_module(CATBOOST), f"CatBoost{task.kind}")(
        n_estimators=_CATBOOST_ROUNDS,
        cat_features=_categorical(task.X) or None,
        **({"task_type": "GPU", "devices": "0"} if task.device == "cuda" else {}),
        thread_count=task.threads,
        random_seed=task.seed,
        verbose=False,
        allow_writing_files=False,
    )


def _cuml(family: str, task: Task) -> Any:
    kind = getattr(import_module("cuml.ensemble"), family + task.kind)
    return kind(random_state=task.seed, output_type="numpy")


_MAKERS: dict[str, Callable[[str, Task], Any]] = {
    OURS: partial(_like_sklearn, OURS),
    SKLEARN: partial(_like_sklearn, "sklearn"),
    INTELEX: partial(_like_sklearn, "sklearnex"),
    XGBOOST: _xgboost,
    LIGHTGBM: _lightgbm,
    CATBOOST: _catboost,
    CUML: _cuml,
}
