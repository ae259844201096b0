"""No parameter is ignored: each changes the outcome, or is refused."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.tree import DecisionTreeClassifier as TheirTree
from sklearn.utils import get_tags

import gputree
from gputree import HistGradientBoostingRanker as Ranker
from gputree import HistGradientBoostingSurvival as Survival
from tests.robustness.zoo import ALL_ESTIMATORS, each
from tests.samples import NAMES, numbers, numbers_for, quick

# A parameter that is missing here, and from ELSEWHERE, fails the test.
OTHER_VALUES = {
    "bootstrap": False,
    "bootstrap_features": True,
    "categorical_features": [0],
    "categorical_split": "one_vs_rest",
    "category_smoothing": 1e4,
    "ccp_alpha": 0.01,
    "chi2_alpha": 0.001,
    "class_weight": {0: 5},
    "confidence": 0.001,
    "cv": 2,
    "early_stopping": False,
    "extra_trees": True,
    "huber_delta": 0.01,
    "interaction_cst": "no_interactions",
    "keep_best": True,
    "l1_regularization": 2.0,
    "l2_regularization": 5.0,
    "learning_rate": 0.4,
    "max_bins": 5,
    "max_categories": 3,
    "max_delta_step": 0.05,
    "max_depth": 2,
    "max_exhaustive_categories": None,
    "max_features": 0.7,
    "max_features_per_tree": 0.4,
    "max_iter": 2,
    "max_leaf_nodes": 3,
    "max_samples": 0.5,
    "max_time": 1e-09,
    "min_child_weight": 40.0,
    "min_impurity": 0.3,
    "min_impurity_decrease": 0.02,
    "min_samples_leaf": 9,
    "min_samples_split": 30,
    "min_split_gain": 3.0,
    "min_weight_fraction_leaf": 0.1,
    "missing_values": 0.0,
    "monotonic_cst": {0: -1},
    "n_estimators": 2,
    "n_iter_no_change": 1,
    "numeric_branches": 3,
    "oob_score": True,
    "pruning": False,
    "quantile": 0.8,
    "random_state": 1,
    "scoring": None,
    "splitter": "random",
    "subsample": 0.5,
    "subtree_raising": False,
    "tol": 0.5,
    "tweedie_variance_power": 1.1,
    "validation_fraction": 0.4,
    "voting": "hard",
}
# What must be set before a parameter has anything to change.
MANY_CATEGORIES = {"categorical_features": [0, 1, 2, 3], "max_exhaustive_categories": 2}
GOES_WITH = {
    "category_smoothing": MANY_CATEGORIES,
    "extra_trees": {"extra_trees": False},  # where "auto" may choose True
    "huber_delta": {"loss": "huber"},
    "max_exhaustive_categories": MANY_CATEGORIES,
    "monotonic_cst": {"monotonic_cst": [0] * 5},  # With it, ``outcome`` takes two classes.
    "quantile": {"loss": "quantile", "quantile": 0.5},
    "tweedie_variance_power": {"loss": "tweedie"},
}
# These leave the model as it is, or need other arguments of fit. Each has a test of its own.
ELSEWHERE = {"device", "n_jobs", "verbose", "warm_start", "negative_weights"}


def starting_point(name):
    """Settings under which every parameter has something to change."""
    if "Boosting" in name:
        return {"early_stopping": True, "max_iter": 20, "learning_rate": 0.8, "n_iter_no_change": 4}
    if name.startswith("DecisionTree"):
        return {"max_features": 2, "categorical_features": [1]}
    if name.startswith(("ID3", "C45")):
        return {"categorical_features": [1]}
    if name.startswith("Bagging"):  # pure leaves vote the same, soft or hard
        return {"max_bins": 3}
    return {"bootstrap": True, "max_depth": 6} if name.startswith(("Extra", "Random")) else {}


def other_value(model, key):
    classifier = is_classifier(model)
    name = type(model).__name__
    tree = gputree.DecisionTreeClassifier if classifier else gputree.DecisionTreeRegressor
    particular = {
        "callbacks": [lambda round_number, scores: True],
        "criterion": "entropy" if classifier else "absolute_error",
        "estimator": tree(max_depth=2),
        "keep_best": not name.startswith("Auto"),
        "loss": "square" if name.startswith("Ada") else "poisson",
        "truncation_level": 2,
    }
    if isinstance(model, Ranker | Survival):
        particular["scoring"] = "ndcg@2" if isinstance(model, Ranker) else "concordance"
    return {**OTHER_VALUES, **particular}[key]


def outcome(model):
    n_classes = 2 if getattr(model, "monotonic_cst", None) is not None else 3
    X, y = numbers_for(model, 1000, n_classes)
    X = np.round(X * 3)  # As categories, some values are common and some rare.
    if isinstance(model, Ranker):
        model.fit(X, np.digitize(y, [1, 2]), groups=np.arange(1000) % 50)
    else:
        model.fit(X, np.c_[y, X[:, 4] < 2] if isinstance(model, Survival) else y)
    answer = getattr(model, "predict_proba", model.predict)(X)
    scores = list(getattr(model, "validation_score_", [])), hasattr(model, "oob_score_")
    return model.fingerprint_, answer.tolist(), scores


@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
@each(ALL_ESTIMATORS)
def test_every_parameter_changes_the_outcome(kind):
    name = kind.__name__
    model = quick(name, **starting_point(name))
    keys = set(model.get_params()) - ELSEWHERE
    if not is_regressor(model):
        keys.discard("loss")  # It has one choice.
    if name.startswith(("ID3", "C45")):
        keys.remove("random_state")  # It is for an ensemble of these trees, which draw nothing.
    if name == "AdaBoostClassifier":  # stumps that see every row and feature draw nothing
        model.set_params(estimator=gputree.DecisionTreeClassifier(max_depth=1, max_features=1))
    usual = outcome(model)

    def is_ignored(key):
        needed = GOES_WITH.get(key, {})
        start = clone(model).set_params(**needed)
        before = outcome(start) if needed else usual
        return outcome(start.set_params(**{key: other_value(model, key)})) == before

    assert list(filter(is_ignored, sorted(keys))) == []


@pytest.mark.parametrize("name", NAMES)
def test_what_is_not_supported_is_refused_by_name(name):
    model = quick(name)
    X, y = numbers_for(model, 40)
    known = model.get_params()
    refused = {
        "monotonic_cst": [2] * 5,
        "criterion": "twoing",
        "device": "tpu",
        "max_bins": 1,
        "n_jobs": 0,
    }
    for key in refused.keys() & known.keys():
        with pytest.raises(ValueError, match=key):
            quick(name, **{key: refused[key]}).fit(X, y)
    if not get_tags(model).target_tags.multi_output:
        with pytest.raises(ValueError, match="several outputs"):
            model.fit(X, np.c_[y, y])


@pytest.mark.parametrize("name", ["BaggingClassifier", "AdaBoostClassifier"])
@pytest.mark.parametrize("tree", [TheirTree(), gputree.DecisionTreeRegressor()], ids=repr)
def test_only_a_gputree_tree_of_the_same_task_is_a_base_estimator(name, tree):
    with pytest.raises(TypeError, match=r"Use gputree\.DecisionTreeClassifier"):
        quick(name, estimator=tree).fit(*numbers(40, 2))


def test_a_base_estimators_bins_are_the_ensembles():
    X, y = numbers()
    coarse = gputree.DecisionTreeRegressor(max_bins=4)
    expected = quick("BaggingRegressor", max_bins=4).fit(X, y).fingerprint_
    assert quick("BaggingRegressor", estimator=coarse).fit(X, y).fingerprint_ == expected
    with pytest.raises(ValueError, match="Set only one"):
        quick("BaggingRegressor", estimator=coarse, max_bins=9).fit(X, y)


@pytest.mark.parametrize(
    ("wanted", "count"),
    [(None, 30), ("sqrt", 5), ("log2", 4), ("third", 10), (7, 7), (0.25, 7), (0.001, 1)],
)
def test_max_features_counts(wanted, count):
    tree = gputree.DecisionTreeRegressor(max_features=wanted).fit(np.eye(30), range(30))
    assert tree.max_features_ == count


@pytest.mark.parametrize("name", NAMES)
def test_verbose_shows_progress_on_standard_error(name, capsys):
    X, y = numbers_for(quick(name))
    quick(name).fit(X, y)
    assert "Training" not in capsys.readouterr().err
    quick(name, verbose=1).fit(X, y)
    out, err = capsys.readouterr()
    assert not out
    assert ("1/1" if name.startswith("DecisionTree") else "3/3") in err


def test_verbose_shows_the_validation_score(capsys):
    model = quick("HistGradientBoostingRegressor", verbose=1, early_stopping=True).fit(*numbers())
    assert f"validation score {model.validation_score_[-1]:.5g}" in capsys.readouterr().err


def test_verbose_shows_the_score_of_the_last_evaluation_set(capsys):
    X, y = numbers()
    sets = {"first": (X[:9], y[:9]), "[red]last": (X[9:], y[9:])}
    model = quick("HistGradientBoostingRegressor", verbose=1).fit(X, y, eval_set=sets)
    assert f"[red]last score {model.validation_score_[-1]:.5g}" in capsys.readouterr().err


@pytest.mark.parametrize("name", NAMES)
def test_a_narrow_numpy_integer_is_as_good_as_an_int(name):
    model = quick(name, **starting_point(name))
    narrow = {key: np.uint8(n) for key, n in model.get_params().items() if type(n) is int}
    assert outcome(model) == outcome(model.set_params(**narrow))


def test_a_random_state_object_advances_and_none_differs():
    X, y = numbers()
    state = np.random.RandomState(0)
    forests = [quick("RandomForestRegressor", random_state=s) for s in (state, state, None, None)]
    prints = [forest.fit(X, y).fingerprint_ for forest in forests]
    assert len(set(prints)) == 4
    again = quick("RandomForestRegressor", random_state=np.random.RandomState(0))
    assert again.fit(X, y).fingerprint_ == prints[0]
