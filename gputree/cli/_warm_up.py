"""Small fits and predictions that, between them, reach each variant of the CPU kernels.

A kernel has a variant for each width of bins, of row statistics and of the values that it reads.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse

import gputree
from gputree.data.shard import Shard
from gputree.export import to_shap
from gputree.kernels.booster import LossInputs
from gputree.kernels.communicator import LOCAL
from gputree.kernels.cpu import first_fit
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.boosting.batches import BestFirstBatches
from gputree.kernels.cpu.boosting.formulas import cpu_loss, row_losses
from gputree.kernels.cpu.boosting.workspace import BOOSTED_NODE
from gputree.kernels.histogram_sums import HistogramSums
from gputree.kernels.layouts import Sampling
from gputree.kernels.numba import units
from gputree.kernels.numba.disk_cache import KernelCache
from gputree.kernels.numba.jit import KERNELS
from gputree.losses import REGISTRY

_FEW_ROWS = 500
_ROWS = 20_000  # enough for the level kernels, as well as the subtree kernels
_MANY_ROWS = 140_000  # more than the sample that bin edges come from
_WIDE_BINS = 300


def _tables(n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One table as float32 and as float64. Most of its columns are mostly zero."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 24))
    X[:, 2:] *= random.random((n_rows, 22)) < 0.01
    y = X[:, 0] + random.normal(size=n_rows)
    yield X.astype(np.float32), y
    yield X, y


def _use(model: Any, X: Any, y: np.ndarray, **options: Any) -> None:
    model.set_params(device="cpu", n_jobs=2).fit(X, y, **options)
    model.predict(X)
    if hasattr(model, "predict_proba"):
        model.predict_proba(X)


def _forests(max_bins: int) -> None:
    options: dict[str, Any] = {"max_depth": 8, "max_bins": max_bins}
    for X, y in _tables(_ROWS):
        for table in (X, scipy.sparse.csr_array(X[:, 2:])):
            _use(gputree.RandomForestClassifier(2, **options), table, y > 0)
            _use(gputree.RandomForestRegressor(2, **options), table, y)
        _use(gputree.RandomForestRegressor(8, max_bins=max_bins), X, y)  # enough to be packed
        _use(gputree.RandomForestClassifier(2, max_leaf_nodes=4, **options), X, y > 0)
        _use(gputree.RandomForestRegressor(2, max_leaf_nodes=4, **options), X, y)
        _use(gputree.AdaBoostClassifier(n_estimators=2, max_bins=max_bins), X, y > 0)
        _use(gputree.AdaBoostRegressor(n_estimators=2, max_bins=max_bins), X, y)
        codes = np.abs(X[:, :2] * 40).round()  # so many categories that gains are corrected
        _use(gputree.RandomForestRegressor(2, categorical_features=[0], **options), codes, y)


def _boosting(max_bins: int) -> None:
    for X, y in _tables(_ROWS):
        for table in (X, scipy.sparse.csr_array(X)):
            model = gputree.HistGradientBoostingRegressor(max_iter=8, early_stopping=True)
            _use(model.set_params(max_bins=max_bins), table, y)
        model = gputree.HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=128)
        _use(model.set_params(max_bins=max_bins), X[:, :1], y)  # Nearly every bin ends at a split.
        model.predict(scipy.sparse.csr_array(X[:, :1]))
        model = gputree.HistGradientBoostingRegressor("absolute_error", max_iter=2)
        _use(model.set_params(max_bins=max_bins), X, y)
        codes = np.abs(X[:500, :2] * 40).round()  # so many categories that they get ordinals
        _use(gputree.AutoBoostingRegressor(max_iter=2, categorical_features=[0]), codes, y[:500])
        _use(model.set_params(categorical_features=[0]), codes, y[:500])


def _losses() -> None:
    for kind in REGISTRY.values():
        cpu_loss(no_rows := LossInputs(kind, 0.0, np.empty(0), None))
        if hasattr(kind, "row_loss"):
            row_losses(no_rows, np.empty((0, 1)))
    X, y = next(_tables(_FEW_ROWS))
    _use(gputree.HistGradientBoostingRanker(max_iter=2), X, y > 0, groups=np.arange(len(y)) // 10)
    survival = gputree.HistGradientBoostingSurvival(
        max_iter=2, scoring="concordance", keep_best=True
    )
    _use(survival, X, np.column_stack([np.abs(y), y > 0]))


def _large_tables() -> None:
    for X, y in _tables(_MANY_ROWS):
        gputree.Dataset({"number": X[:, 0], "text": np.where(y > 0, "a", "b")}, y)


def _threads_and_clusters() -> None:
    """No fit reaches these kernels on a machine with one core and no cluster."""
    backend = CpuBackend(n_threads=2)
    keys = np.zeros(1, np.uint64)
    counts = np.array([_MANY_ROWS])
    backend.draw_strata(keys[0], np.zeros(_MANY_ROWS, np.int32), counts, counts // 2)
    sums = np.zeros((1, 3, 4), np.int64)
    HistogramSums(LOCAL, 4).all_reduce(sums, np.array([[0, -1]]), counts, counts)
    BestFirstBatches(np.zeros((1, 3), BOOSTED_NODE), sums, max_leaves=2, n_slots=2).choose(1)
    shard = Shard(LOCAL, np.array([0, 2, 4]), [0])
    shard.draw(backend, Sampling(4, 2, replace=False), keys)
    shard.draw_strata(backend, keys[0], np.zeros(2, np.int32), counts, counts // 2)


def _row_search(max_bins: int) -> None:
    X, y = next(_tables(_FEW_ROWS))
    options: dict[str, Any] = {"max_depth": 3, "max_bins": max_bins}
    both = np.column_stack([y, X[:, 1]])
    _use(gputree.DecisionTreeClassifier(**options), X, both > 0)
    _use(gputree.DecisionTreeRegressor(**options), X, both)
    medians = gputree.DecisionTreeRegressor(criterion="absolute_error", **options)
    _use(medians.set_params(monotonic_cst=[1, 0]), X[:, :2], y)


def _textbook_trees() -> None:
    for (X, y), max_bins in product(_tables(_FEW_ROWS), (255, _WIDE_BINS)):
        X = X[:, :2].copy()
        X[::9, 0] = np.nan
        for tree in (
            gputree.DecisionTreeClassifier(criterion="gain_ratio"),
            gputree.DecisionTreeClassifier(numeric_branches=3),
            gputree.DecisionTreeRegressor(criterion="sdr"),
            gputree.C45Classifier(),
            gputree.AdaBoostClassifier(gputree.ID3Classifier(max_depth=2), n_estimators=2),
        ):
            _use(tree.set_params(max_bins=max_bins), X, y > 0)


def _limits_and_pruning() -> None:
    X, y = next(_tables(_FEW_ROWS))
    X = X[:, :2]
    for kind, target in (
        (gputree.DecisionTreeClassifier, y > 0),
        (gputree.DecisionTreeRegressor, y),
    ):
        _use(kind(ccp_alpha=0.01), X, target)
        _use(kind(min_impurity=0.1), X, target)
        _use(kind(min_impurity=0.1, max_leaf_nodes=8), X, target)
        _use(tree := kind(monotonic_cst=[1, 0]), X, target)
        tree.prune("reduced_error", X, target)
    _use(tree := gputree.DecisionTreeClassifier(), X, y > 0)
    tree.prune("pessimistic")
    tree.prune("pessimistic", X, y > 0)
    booster = gputree.HistGradientBoostingRegressor("absolute_error", max_iter=2)
    _use(booster.set_params(interaction_cst="no_interactions"), X, y)


def _quantile_forest() -> None:
    X, y = next(_tables(_FEW_ROWS))
    gputree.QuantileForestRegressor(2, device="cpu").fit(X, y).predict(X, quantiles=0.5)


def _fitted_models() -> None:
    X, y = next(_tables(_FEW_ROWS))
    model = gputree.HistGradientBoostingRegressor(max_iter=2, device="cpu").fit(X, y)
    model.shap_values(X)
    model.predict(X[:1])
    model.describe()  # for the importances
    to_shap(model.set_params(missing_values=0).fit(X, y))  # for the extra nodes of markers
    tree = gputree.ID3Classifier(categorical_features=[0], device="cpu")
    gputree.export_text(tree.fit(np.digitize(X[:, :1], [-1, 1]), y > 0))
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        gputree.load(path)


_FOR_EACH_WIDTH = {
    "forests and AdaBoost": _forests,
    "gradient boosting": _boosting,
    "several outputs and the absolute error": _row_search,
}

TASKS: dict[str, Callable[[], None]] = {
    **{name: partial(task, 255) for name, task in _FOR_EACH_WIDTH.items()},
    "multi-way splits, ID3 and C4.5": _textbook_trees,
    "the losses of boosting": _losses,
    "quantile forests": _quantile_forest,
    "large tables": _large_tables,
    "threads and clusters": _threads_and_clusters,
    "constraints and pruning": _limits_and_pruning,
    "single rows, SHAP values, importances and model files": _fitted_models,
    **{
        f"{name} with over 255 bins": partial(task, _WIDE_BINS)
        for name, task in _FOR_EACH_WIDTH.items()
    },
}


def run_task(name: str) -> float:
    """Return its seconds. A wheel's kernels do not count, since they are for an older processor."""
    start = time.perf_counter()
    first_fit.unchecked.clear()  # The other cores have tasks of their own.
    KernelCache.uses_wheel = False
    try:
        TASKS[name]()
        for kernel in KERNELS:
            for compiled in kernel.overloads.values():
                units.load_all_of(compiled)
    finally:
        KernelCache.uses_wheel = True
    return time.perf_counter() - start
