"""One model, stated in scikit-learn's terms, as each library best expresses it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from math import isqrt
from typing import Any

from gputree.comparison.contestants import (
    BOOSTING,
    CUML,
    LEARNING_RATE,
    LIGHTGBM,
    SKLEARN,
    XGBOOST,
    Contestant,
    Task,
    as_codes,
)

BONSAI = "bonsai"
HESSBOOST = "hessboost"
LIGNUM = "lignum"  # It trains nothing, and predicts with LightGBM's model.
_QUANTIZED = "-quantized"
LIGHTGBM_QUANTIZED = LIGHTGBM + _QUANTIZED
HESSBOOST_QUANTIZED = HESSBOOST + _QUANTIZED

BINS = 255
BOOSTING_LEAF_ROWS = 20
BOOTSTRAP_SHARE = 0.632  # the distinct rows of a bootstrap, for libraries that cannot draw one
HISTOGRAM_CACHE_BYTES = 2**31  # by default, deep trees would keep tens of gigabytes of histograms
LIGHTGBM_MOST_LEAVES = 131_072

Settings = dict[str, Any]


def library_of(peer: str) -> str:
    """A library with `use_quantized_grad` enters as a peer of its own, since its loss differs."""
    return peer.removesuffix(_QUANTIZED)


@dataclass(frozen=True)
class Model:
    """An estimator's name without `Classifier` or `Regressor`, and its size."""

    family: str
    trees: int = 1
    depth: int | None = None
    leaves: int | None = None
    at_defaults: bool = False  # Each library then chooses the size, and all else, for itself.

    def with_at_most(self, trees: int) -> "Model":
        return replace(self, trees=min(trees, self.trees))

    def of(self, peer: str) -> Contestant:
        library = library_of(peer)
        if self.at_defaults:
            return Contestant(library, self.family)
        return _Matched(library, self.family, model=self, quantized=peer != library)

    def __str__(self) -> str:
        if self.at_defaults:
            return f"{self.family}, at each library's defaults"
        unit = "round" if self.family in (BOOSTING, "AdaBoost") else "tree"
        size = f"{self.leaves} leaves" if self.leaves else f"depth {self.depth or 'unlimited'}"
        return f"{self.family}, {self.trees} {unit}{'s' * (self.trees > 1)}, {size}"


@dataclass(frozen=True)
class _Matched(Contestant):
    """A library that is set to do the same work as the others, as nearly as it can."""

    model: Model = field(kw_only=True)
    quantized: bool = field(kw_only=True)

    def make(self, task: Task) -> Any:
        if self.library == BONSAI:
            return _bonsai(self.model, task)
        if self.library == HESSBOOST:
            return _hessboost(self.model, task, self.quantized)
        return super().make(task)

    def as_input(self, X: Any) -> Any:
        return as_codes(X) if self.library == BONSAI else super().as_input(X)

    def set_up(self, estimator: Any, task: Task) -> Any:
        if self.quantized:
            estimator.set_params(use_quantized_grad=True)
        if self.library in _SETTINGS:
            return estimator.set_params(**_SETTINGS[self.library](self.model, task))
        if self.library != SKLEARN:
            estimator.set_params(max_bins=BINS)
        if self.family in ("Bagging", "AdaBoost"):
            tree = Contestant(self.library, "DecisionTree").make(task)
            tree = type(tree)(max_depth=self.model.depth)
            return estimator.set_params(estimator=tree, n_estimators=self.model.trees)
        return estimator.set_params(**_like_sklearn(self.model, task))


def _features_per_node(model: Model, task: Task) -> int:
    columns = task.X.shape[1]
    if model.family not in ("RandomForest", "ExtraTrees"):
        return columns
    return max(1, columns // 3) if task.classes is None else isqrt(columns)


def _like_sklearn(model: Model, task: Task) -> Settings:
    if model.family == BOOSTING:
        return {
            "max_iter": model.trees,
            "max_depth": model.depth,
            "max_leaf_nodes": model.leaves,
            "learning_rate": LEARNING_RATE,
            "min_samples_leaf": BOOSTING_LEAF_ROWS,
            "early_stopping": False,
        }
    if model.family == "DecisionTree":
        return {"max_depth": model.depth}
    features = _features_per_node(model, task)
    return {"n_estimators": model.trees, "max_depth": model.depth, "max_features": features}


def _xgboost(model: Model, task: Task) -> Settings:
    columns = task.X.shape[1]
    settings: Settings = {"tree_method": "hist", "max_bin": BINS, "max_depth": model.depth or 0}
    # XGBoost limits a leaf by its hessian, which for a row of an undecided two-class model is 1/4.
    row_hessian = 1.0 if task.classes is None else 0.25
    if model.family == BOOSTING:
        return settings | {
            "n_estimators": model.trees,
            "learning_rate": LEARNING_RATE,
            "grow_policy": "lossguide" if model.leaves else "depthwise",
            "max_leaves": model.leaves or 0,
            "min_child_weight": BOOSTING_LEAF_ROWS * row_hessian,
            "reg_lambda": 0,
        }
    if task.device == "cpu":
        histogram_bytes = 16 * BINS * columns * (task.classes or 1)
        settings["max_cached_hist_node"] = HISTOGRAM_CACHE_BYTES // histogram_bytes
    return settings | {
        "n_estimators": 1,
        "num_parallel_tree": model.trees,
        "learning_rate": 1,
        "subsample": BOOTSTRAP_SHARE,
        # It rounds the number of features down.
        "colsample_bynode": min(1, (_features_per_node(model, task) + 0.5) / columns),
        "min_child_weight": 1e-3,
        "reg_lambda": 1e-5,
    }


def _lightgbm(model: Model, task: Task) -> Settings:
    rows, columns = task.X.shape
    leaves = model.leaves or (2**model.depth if model.depth else LIGHTGBM_MOST_LEAVES)
    settings = {"n_estimators": model.trees, "max_bin": BINS, "max_depth": model.depth or -1}
    if model.family == BOOSTING:
        rule = {"learning_rate": LEARNING_RATE, "min_child_samples": BOOSTING_LEAF_ROWS}
        return {**settings, **rule, "num_leaves": leaves}
    extra = model.family == "ExtraTrees"
    share = 0.999 if extra else BOOTSTRAP_SHARE  # its forest mode refuses a share of 1
    # Each split scans a list of `num_leaves` entries, so a needlessly high limit would slow it.
    # Pure leaves of a two-class tree hold over two rows on average, even on noise.
    needed = int(rows * share) // (1 if task.classes is None else 2)
    return {
        **settings,
        "boosting_type": "rf",
        "num_leaves": min(leaves, needed),
        "subsample": share,
        "subsample_freq": 1,
        "feature_fraction_bynode": _features_per_node(model, task) / columns,
        "extra_trees": extra,
        "min_child_samples": 1,
        "histogram_pool_size": HISTOGRAM_CACHE_BYTES // 2**20,
    }


def _bonsai(model: Model, task: Task) -> Any:
    tree = {"min_data_in_leaf": BOOSTING_LEAF_ROWS, "min_child_hess": 1e-3, "lambda_l2": 0.0}
    return getattr(import_module(BONSAI), f"Bonsai{task.kind}")(
        n_iters=model.trees,
        learning_rate=LEARNING_RATE,
        grower="leafwise" if model.leaves else "depthwise",
        max_leaves=model.leaves or 0,
        max_depth=model.depth or model.leaves,
        max_bin=BINS,
        n_threads=task.threads,
        random_seed=task.seed,
        params={f"tree.{name}": value for name, value in tree.items()},
    )


def _hessboost(model: Model, task: Task, quantized: bool) -> Any:
    """It takes XGBoost's parameters."""
    return getattr(import_module(f"{HESSBOOST}.sklearn"), f"Hessboost{task.kind}")(
        **_xgboost(model, task),
        n_jobs=task.threads,
        random_state=task.seed,
        params={"use_quantized_grad": quantized},
    )


_SETTINGS: dict[str, Callable[[Model, Task], Settings]] = {
    XGBOOST: _xgboost,
    LIGHTGBM: _lightgbm,
    CUML: lambda model, task: _like_sklearn(model, task) | {"n_bins": BINS},
}
