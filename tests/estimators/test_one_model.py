"""The same fit gives the same model with any number of threads, on any path, and on CUDA."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.kernels.cpu.runtime import thread_pool
from tests.samples import NAMES, quick, untidy

LIMITS = {
    "max_depth": 7,
    "min_samples_split": 9,
    "min_samples_leaf": 3,
    "min_weight_fraction_leaf": 0.004,
    "min_impurity_decrease": 1e-5,
}
STOPPING = {"early_stopping": True, "n_iter_no_change": 1, "learning_rate": 0.9}
MONOTONIC = {"monotonic_cst": [1, 0, -1, 0, 1]}
SIGNED = {"weights": "signed", "negative_weights": "keep"}
CORRECTED = {"max_exhaustive_categories": 6}
PENALTIES = {"l1_regularization": 0.5, "max_delta_step": 0.3, "min_split_gain": 0.05}

# "classes" and "weights" choose the table; the rest are parameters.
CASES = [(name, {}) for name in NAMES] + [
    ("DecisionTreeClassifier", {"classes": 2}),
    ("DecisionTreeClassifier", {"classes": 2, "criterion": "entropy", "weights": "whole"}),
    ("DecisionTreeClassifier", {"criterion": "log_loss", "weights": "real", **LIMITS}),
    ("DecisionTreeClassifier", {"classes": 40, "max_depth": 4, "class_weight": "balanced"}),
    ("DecisionTreeClassifier", {"classes": 2, "max_leaf_nodes": 12, "class_weight": {1: 2.5}}),
    ("DecisionTreeClassifier", {"splitter": "random", "max_features": 2, "max_bins": 4}),
    ("DecisionTreeRegressor", {"weights": "real", "max_bins": 1000, **LIMITS}),
    ("DecisionTreeRegressor", {"weights": "whole", "max_leaf_nodes": 12, "max_features": "log2"}),
    ("RandomForestClassifier", {"classes": 2, "weights": "real", "max_samples": 0.6}),
    ("RandomForestClassifier", {"criterion": "entropy", "class_weight": {0: 3}, **LIMITS}),
    ("RandomForestClassifier", {"class_weight": "balanced_subsample", "max_leaf_nodes": 9}),
    ("RandomForestClassifier", {"classes": 2, "oob_score": True, "voting": "hard"}),
    ("RandomForestRegressor", {"max_features": "third", "weights": "whole", "oob_score": True}),
    ("RandomForestRegressor", {"max_features": 0.5, "bootstrap": False, **LIMITS}),
    ("ExtraTreesClassifier", {"classes": 2, "criterion": "entropy", "bootstrap": True}),
    ("ExtraTreesRegressor", {"weights": "real", "max_leaf_nodes": 9}),
    ("BaggingClassifier", {"bootstrap": False, "max_samples": 0.5, "max_features": 3}),
    ("BaggingRegressor", {"bootstrap_features": True, "weights": "real"}),
    ("AdaBoostClassifier", {"classes": 2, "weights": "real", "learning_rate": 0.5}),
    ("AdaBoostClassifier", {"estimator": DecisionTreeClassifier(max_depth=4, class_weight={0: 2})}),
    ("AdaBoostRegressor", {"loss": "square", "weights": "real"}),
    ("AdaBoostRegressor", {"loss": "exponential", "estimator": DecisionTreeRegressor(max_depth=5)}),
    ("HistGradientBoostingClassifier", {"classes": 2, "weights": "real", "l2_regularization": 2}),
    ("HistGradientBoostingClassifier", {"max_leaf_nodes": None, "max_depth": 3, **STOPPING}),
    ("HistGradientBoostingClassifier", {"classes": 2, "scoring": "roc_auc", **STOPPING}),
    ("HistGradientBoostingClassifier", {"subsample": 0.5, "class_weight": "balanced"}),
    ("HistGradientBoostingRegressor", {"loss": "absolute_error", "subsample": 0.7, **STOPPING}),
    ("HistGradientBoostingRegressor", {"loss": "quantile", "quantile": 0.8, "weights": "real"}),
    ("HistGradientBoostingRegressor", {"loss": "poisson", "max_features": 0.5, **STOPPING}),
    ("HistGradientBoostingRegressor", {"loss": "gamma", "max_bins": 1000, **STOPPING}),
    ("RandomForestRegressor", {"criterion": "poisson", "weights": "real"}),
    ("DecisionTreeClassifier", {"classes": 2, "criterion": "entropy", **MONOTONIC}),
    ("DecisionTreeClassifier", {"criterion": "entropy", **SIGNED}),
    ("DecisionTreeRegressor", {"splitter": "random", **MONOTONIC, **CORRECTED}),
    ("RandomForestClassifier", {"classes": 2, **SIGNED, **MONOTONIC}),
    ("RandomForestClassifier", {"oob_score": True, **CORRECTED}),
    ("RandomForestRegressor", {"max_depth": 5, **SIGNED}),
    ("HistGradientBoostingClassifier", {"classes": 2, **MONOTONIC, **SIGNED, **STOPPING}),
    ("HistGradientBoostingClassifier", {"max_features_per_tree": 0.5, **CORRECTED, **STOPPING}),
    ("HistGradientBoostingRegressor", {"interaction_cst": [[0, 1], [1, 2]], **PENALTIES}),
    ("HistGradientBoostingRegressor", {"loss": "absolute_error", **MONOTONIC, **PENALTIES}),
]
each_case = pytest.mark.parametrize(
    ("name", "options"), CASES, ids=["-".join([name, *options]) for name, options in CASES]
)
pytestmark = pytest.mark.filterwarnings("ignore:.*drawn by every tree")


def outcome(name, options, n_rows, **where):
    options = dict(options)
    n_classes = options.pop("classes", 3)
    weighting = options.pop("weights", None)
    model = quick(name, categorical_features=[1, 3], **options, **where)
    X, y = untidy(n_rows, n_classes if is_classifier(model) else 0)
    rng = np.random.default_rng(0)
    weights = {"whole": rng.integers(0, 4, n_rows), "real": rng.lognormal(0, 1, n_rows)}
    weights["signed"] = rng.normal(1, 1, n_rows)
    model.fit(X, y, weights.get(weighting))
    methods = [m for m in ("predict", "predict_proba", "apply") if hasattr(model, m)]
    fitted = ("oob_prediction_", "oob_decision_function_", "train_score_", "validation_score_")
    results = [getattr(model, attribute, None) for attribute in ("fingerprint_", *fitted)]
    return results + [getattr(model, method)(X) for method in methods]


def assert_same(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        assert_array_equal(got, wanted)


@each_case
def test_threads_that_share_the_work_change_nothing(name, options, monkeypatch):
    expected = outcome(name, options, 20_000, n_jobs=1)
    acquired = []
    acquire = thread_pool._acquire_worker
    monkeypatch.setattr(thread_pool, "_MIN_STEPS_PER_THREAD", 1)
    monkeypatch.setattr(thread_pool, "_acquire_worker", lambda: acquired.append(1) or acquire())
    for n_jobs in (2, 5):
        acquired.clear()
        assert_same(outcome(name, options, 20_000, n_jobs=n_jobs), expected)
        assert acquired


@each_case
def test_cuda_and_the_way_that_a_node_is_grown_change_nothing(name, options, cuda, subtrees_from):
    expected = outcome(name, options, 260, device="cpu")
    subtrees_from(100)
    assert_same(outcome(name, options, 260, device="cpu"), expected)
    assert_same(outcome(name, options, 260, device="cuda"), expected)
    if cuda is not None:
        assert cuda.launches_by_name["histogram_level"] or cuda.launches_by_name["build_histograms"]


@pytest.mark.parametrize("name", ["RandomForestRegressor", "HistGradientBoostingRegressor"])
def test_a_fit_begun_on_the_cpu_goes_on_on_cuda(name, cuda):
    X, y = untidy(200)
    rounds = "max_iter" if "Hist" in name else "n_estimators"
    weights = np.arange(200) % 3
    model = quick(name, device="cpu", warm_start=True, **{rounds: 1}).fit(X, y, weights)
    model.set_params(device="cuda", **{rounds: 3}).fit(X, y, weights)
    assert model.fingerprint_ == quick(name, device="cpu").fit(X, y, weights).fingerprint_


def test_batches_of_trees_on_several_threads_change_nothing():
    options = {"n_estimators": 23}
    expected = outcome("RandomForestClassifier", options, 500, n_jobs=1)
    for n_jobs in (2, 5):
        assert_same(outcome("RandomForestClassifier", options, 500, n_jobs=n_jobs), expected)
