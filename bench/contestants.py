"""One model, stated in scikit-learn's terms, as each library best expresses it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from math import isqrt
from typing import Any, NamedTuple

OURS = "gputree"
SKLEARN = "scikit-learn"
INTELEX = "scikit-learn-intelex"
XGBOOST = "xgboost"
LIGHTGBM = "lightgbm"
CATBOOST = "catboost"
CUML = "cuml"
_MODULES = {SKLEARN: "sklearn", INTELEX: "sklearnex"}  # The others go by their own names.

BOOSTING = "HistGradientBoosting"
BINS = 255
LEARNING_RATE = 0.1
BOOSTING_LEAF_ROWS = 20
BOOTSTRAP_SHARE = 0.632  # the distinct rows of a bootstrap, for libraries that cannot draw one
HISTOGRAM_CACHE_BYTES = 2**31  # by default, deep trees would keep tens of gigabytes of histograms
LIGHTGBM_MOST_LEAVES = 131_072
CATBOOST_ROUNDS = 1000  # its default, stated so that `at_most` finds the parameter
MISSING_NUMBER = -9_999


@dataclass(frozen=True)
class Model:
    """An estimator's name without `Classifier` or `Regressor`, and its size."""

    family: str
    trees: int | None = 1  # None leaves every parameter at the library's default
    depth: int | None = None
    leaves: int | None = None

    def with_at_most(self, trees: int) -> "Model":
        return replace(self, trees=min(trees, self.trees or trees))

    def __str__(self) -> str:
        unit = "round" if self.family in (BOOSTING, "AdaBoost") else "tree"
        size = f"{self.leaves} leaves" if self.leaves else f"depth {self.depth or 'unlimited'}"
        return f"{self.family}, {self.trees} {unit}{'s' * (self.trees != 1)}, {size}"


class Task(NamedTuple):
    """What a library must know of the table and the machine to set up a model."""

    X: Any  # the training rows
    classes: int | None  # None for regression
    device: str
    threads: int
    seed: int = 0

    @property
    def columns(self) -> int:
        return self.X.shape[1]

    @property
    def kind(self) -> str:
        return "Regressor" if self.classes is None else "Classifier"


@dataclass(frozen=True)
class Contestant:
    library: str
    model: Model
    parameters: dict[str, Any] = field(default_factory=dict)  # in the library's own words
    on_codes: bool = False  # It gets categories as numbers, even if it could take them.

    def make(self, task: Task) -> Any:
        """Return the unfitted estimator."""
        return _MAKERS[self.library](self.model, task).set_params(**self.parameters)

    def as_input(self, X: Any) -> Any:
        """Return the table in the most informative form that this contestant accepts."""
        if not hasattr(X, "iloc"):
            return X
        categories = X.select_dtypes("category").items()
        if self.library == CATBOOST:  # It refuses a missing category.
            gappy = ((name, column) for name, column in categories if column.hasnans)
            return X.assign(**{n: c.cat.add_categories("null").fillna("null") for n, c in gappy})
        wants_numbers = self.library in (SKLEARN, INTELEX, CUML) and self.model.family != BOOSTING
        if not (wants_numbers or self.on_codes):
            return X
        if self.library in (INTELEX, CUML) or self.model.family == "AdaBoost":  # They refuse NaN.
            codes = {name: column.cat.codes for name, column in categories}
            return X.assign(**codes).fillna(MISSING_NUMBER).astype("float32")
        return X.assign(**{name: c.cat.codes.where(c.notna()) for name, c in categories})


def installed(library: str) -> bool:
    return find_spec(_MODULES.get(library, library)) is not None


def version(library: str) -> str:
    if library == INTELEX:  # its module does not carry the release's number
        return metadata.version(INTELEX)
    return getattr(import_module(_MODULES.get(library, library)), "__version__", "checkout")


def at_most(trees: int | None, estimator: Any) -> Any:
    """Limit an estimator's trees or rounds, if there is a limit."""
    parameters = estimator.get_params()
    for name in {"n_estimators", "max_iter"} & parameters.keys() if trees else ():
        own = parameters[name]
        estimator.set_params(**{name: min(own, trees or own) if isinstance(own, int) else trees})
    return estimator


def _features_per_node(model: Model, task: Task) -> int:
    if model.family not in ("RandomForest", "ExtraTrees"):
        return task.columns
    return max(1, task.columns // 3) if task.classes is None else isqrt(task.columns)


def _like_sklearn(package: str, model: Model, task: Task, **with_a_size: Any) -> Any:
    def new(family: str) -> Any:
        module = {"DecisionTree": "tree", "Dummy": "dummy"}.get(family, "ensemble")
        home = import_module(package if package == "gputree" else f"{package}.{module}")
        return getattr(home, family + task.kind)()

    estimator = new(model.family)
    machine = {"n_jobs": task.threads, "random_state": task.seed, "device": task.device}
    estimator.set_params(
        **{name: machine[name] for name in machine & estimator.get_params().keys()}
    )
    if model.trees is None:
        return estimator
    if model.family == BOOSTING:
        estimator.set_params(
            max_iter=model.trees,
            max_depth=model.depth,
            max_leaf_nodes=model.leaves,
            learning_rate=LEARNING_RATE,
            min_samples_leaf=BOOSTING_LEAF_ROWS,
            early_stopping=False,
        )
    elif model.family in ("Bagging", "AdaBoost"):
        tree = new("DecisionTree").set_params(max_depth=model.depth)
        estimator.set_params(estimator=tree, n_estimators=model.trees)
    elif model.family == "DecisionTree":
        estimator.set_params(max_depth=model.depth)
    else:
        features = _features_per_node(model, task)
        estimator.set_params(n_estimators=model.trees, max_depth=model.depth, max_features=features)
    return estimator.set_params(**with_a_size)


def _xgboost(model: Model, task: Task) -> Any:
    estimator = getattr(import_module("xgboost"), f"XGB{task.kind}")(
        enable_categorical=True, device=task.device, n_jobs=task.threads, random_state=task.seed
    )
    if model.trees is None:
        return estimator
    estimator.set_params(tree_method="hist", max_bin=BINS, max_depth=model.depth or 0)
    # XGBoost limits a leaf by its hessian, which for a row of an undecided two-class model is 1/4.
    row_hessian = 1.0 if task.classes is None else 0.25
    if model.family == BOOSTING:
        return estimator.set_params(
            n_estimators=model.trees,
            learning_rate=LEARNING_RATE,
            grow_policy="lossguide" if model.leaves else "depthwise",
            max_leaves=model.leaves or 0,
            min_child_weight=BOOSTING_LEAF_ROWS * row_hessian,
            reg_lambda=0,
        )
    if task.device == "cpu":
        histogram_bytes = 16 * BINS * task.columns * (task.classes or 1)
        estimator.set_params(max_cached_hist_node=HISTOGRAM_CACHE_BYTES // histogram_bytes)
    return estimator.set_params(
        n_estimators=1,
        num_parallel_tree=model.trees,
        learning_rate=1,
        subsample=BOOTSTRAP_SHARE,
        # It rounds the number of features down.
        colsample_bynode=min(1, (_features_per_node(model, task) + 0.5) / task.columns),
        min_child_weight=1e-3,
        reg_lambda=1e-5,
    )


def _lightgbm(model: Model, task: Task) -> Any:
    estimator = getattr(import_module("lightgbm"), f"LGBM{task.kind}")(
        n_jobs=task.threads, random_state=task.seed, verbose=-1
    )
    if model.trees is None:
        return estimator
    estimator.set_params(n_estimators=model.trees, max_bin=BINS, max_depth=model.depth or -1)
    leaves = model.leaves or (2**model.depth if model.depth else LIGHTGBM_MOST_LEAVES)
    if model.family == BOOSTING:
        return estimator.set_params(
            num_leaves=leaves, learning_rate=LEARNING_RATE, min_child_samples=BOOSTING_LEAF_ROWS
        )
    extra = model.family == "ExtraTrees"
    share = 0.999 if extra else BOOTSTRAP_SHARE  # its forest mode refuses a share of 1
    # Each split scans a list of `num_leaves` entries, so a needlessly high limit would slow it.
    # Pure leaves of a two-class tree hold over two rows on average, even on noise.
    needed = int(task.X.shape[0] * share) // (1 if task.classes is None else 2)
    return estimator.set_params(
        boosting_type="rf",
        num_leaves=min(leaves, needed),
        subsample=share,
        subsample_freq=1,
        feature_fraction_bynode=_features_per_node(model, task) / task.columns,
        extra_trees=extra,
        min_child_samples=1,
        histogram_pool_size=HISTOGRAM_CACHE_BYTES // 2**20,
    )


def _catboost(model: Model, task: Task) -> Any:
    return getattr(import_module("catboost"), f"CatBoost{task.kind}")(
        n_estimators=model.trees or CATBOOST_ROUNDS,
        cat_features=list(task.X.select_dtypes("category")),
        thread_count=task.threads,
        random_seed=task.seed,
        verbose=False,
        allow_writing_files=False,
    )


def _cuml(model: Model, task: Task) -> Any:
    return getattr(import_module("cuml.ensemble"), model.family + task.kind)(
        n_estimators=model.trees,
        max_depth=model.depth,
        max_features=_features_per_node(model, task),
        n_bins=BINS,
        random_state=task.seed,
    )


_MAKERS: dict[str, Callable[[Model, Task], Any]] = {
    OURS: partial(_like_sklearn, "gputree", max_bins=BINS),
    SKLEARN: partial(_like_sklearn, "sklearn"),
    INTELEX: partial(_like_sklearn, "sklearnex", max_bins=BINS),
    CATBOOST: _catboost,
    XGBOOST: _xgboost,
    LIGHTGBM: _lightgbm,
    CUML: _cuml,
}
