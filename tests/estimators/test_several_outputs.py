"""A ``y`` of several columns has scikit-learn's meanings and shapes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics
from sklearn import tree as theirs
from sklearn.base import clone, is_classifier

import gputree
from gputree.model import file
from tests.samples import outputs, quick

BAGGED = [
    kind + task
    for kind in ("RandomForest", "ExtraTrees", "Bagging")
    for task in ("Classifier", "Regressor")
]
TAKERS = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    *BAGGED,
    "HistGradientBoostingRegressor",
]


def table_for(model, n_rows=200):
    """Three outputs. As classes, they have 3, 2 and 3 of them."""
    X, y = outputs(n_rows, 3 * is_classifier(model), 3, n_values=30)
    if is_classifier(model):
        y[:, 1] = 5 * (y[:, 1] > 0)
    return X, y


def booster(**parameters):
    return quick("HistGradientBoostingRegressor", **{"max_iter": 8, **parameters})


@pytest.mark.parametrize("name", TAKERS)
def test_a_dataset_a_file_and_a_pickle_give_the_same_model(name, tmp_path):
    model = quick(name)
    X, y = table_for(model)
    model.fit(X, y).save(tmp_path / "model")
    binned = quick(name).fit(gputree.Dataset(X, y))
    for other in (binned, gputree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert other.n_outputs_ == 3
        assert other.fingerprint_ == model.fingerprint_
        assert_array_equal(other.predict(X), model.predict(X), strict=True)
    assert model.predict(X).shape == y.shape


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 3}, {5: 2}, {1: 0.5}]])
def test_a_classifier_has_scikit_learns_probabilities_and_attributes(class_weight):
    options = {"max_depth": 3, "min_samples_leaf": 10, "class_weight": class_weight}
    ours = gputree.DecisionTreeClassifier(**options)
    X, y = table_for(ours)
    reference = theirs.DecisionTreeClassifier(**options).fit(X, y)
    ours.fit(X, y)
    assert ours.n_classes_ == [3, 2, 3]
    assert ours.tree_.value.shape == reference.tree_.value.shape
    assert_array_equal(ours.predict(X), reference.predict(X))
    assert ours.score(X, y) == (reference.predict(X) == y).all(axis=1).mean()
    for j in range(3):
        assert_array_equal(ours.classes_[j], reference.classes_[j])
        assert_allclose(ours.predict_proba(X)[j], reference.predict_proba(X)[j])
        assert_allclose(np.exp(ours.predict_log_proba(X)[j]), reference.predict_proba(X)[j])


def test_each_output_keeps_its_own_type_of_label(tmp_path):
    y = pd.DataFrame({"colour": ["red", "blue", "red"], "size": [3, 3, 7], "lone": ["a"] * 3})
    gputree.DecisionTreeClassifier().fit([[0], [1], [2]], y).save(tmp_path / "model")
    tree = gputree.load(tmp_path / "model")
    assert tree.predict([[1], [2]]).tolist() == [["blue", 3, "a"], ["red", 7, "a"]]
    assert [p.shape for p in tree.predict_proba([[1]])] == [(1, 2), (1, 2), (1, 1)]
    assert tree.score([[0], [1], [2]], y) == 1


@pytest.mark.parametrize("name", BAGGED)
def test_an_ensemble_and_its_out_of_bag_predictions_are_means_of_its_trees(name):
    model = quick(name, n_estimators=25, bootstrap=True, oob_score=True)
    X, y = table_for(model, 60)
    model.fit(X, y)

    def table(tree):
        if not is_classifier(model):
            return tree.predict(X)[:, None]
        padded = [np.pad(p, [(0, 0), (0, 3 - p.shape[1])]) for p in tree.predict_proba(X)]
        return np.stack(padded, axis=2)

    by_tree = np.array([table(tree) for tree in model.estimators_])
    assert_allclose(table(model), by_tree.mean(axis=0))
    is_out = np.array([~np.isin(range(60), rows) for rows in model.estimators_samples_])
    means = np.einsum("tr,trkj->rkj", is_out / is_out.sum(axis=0), by_tree)
    if is_classifier(model):
        assert_allclose(model.oob_decision_function_, means)
        best = model.oob_decision_function_.argmax(axis=1)
        labels = np.column_stack([model.classes_[j][best[:, j]] for j in range(3)])
        assert model.oob_score_ == (labels == y).all(axis=1).mean()
    else:
        assert_allclose(model.oob_prediction_, means[:, 0])
        assert model.oob_score_ == pytest.approx(metrics.r2_score(y, means[:, 0]))


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
def test_a_multi_label_forest_is_as_good_as_scikit_learns(class_weight):
    X, y = outputs(1000, 2, 3)
    scores = [
        (kind(20, class_weight=class_weight, random_state=0).fit(X[:500], y[:500]).predict(X) == y)
        for kind in (gputree.RandomForestClassifier, ensemble.RandomForestClassifier)
    ]
    assert scores[0][500:].mean() > scores[1][500:].mean() - 0.025


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_many_categories_are_sorted_by_all_outputs(name):
    """The outputs have opposite effects, so their mean says nothing."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 40, (600, 1))
    effect = rng.integers(0, 2, 40)[codes]
    y = np.hstack([effect, 1 - effect])
    model = quick(name, max_depth=1, categorical_features=[0]).fit(codes, y)
    assert model.score(codes, y) > 0.95


def test_signed_weights_add_up_in_every_output():
    X, y, w = [[0], [0], [0], [1]], [[0, 1], [1, 0], [1, 0], [1, 1]], [3, 2, -1, 1]
    options = {"negative_weights": "keep"}
    expected = np.array([[0.25, 0.75], [1, 1]])
    regressor = gputree.DecisionTreeRegressor(**options).fit(X, y, w)
    assert_allclose(regressor.predict([[0], [1]]), expected)
    probabilities = gputree.DecisionTreeClassifier(**options).fit(X, y, w).predict_proba([[0], [1]])
    assert_allclose(np.array(probabilities)[:, :, 1].T, expected)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize("method", ["reduced_error", "cost_complexity"])
def test_pruning_lowers_the_validation_loss_of_all_outputs(name, method):
    tree = quick(name)
    X, y = table_for(tree, 400)
    pruned = tree.fit(X[:200], y[:200]).prune(method, X[200:], y[200:])

    def loss(model):
        errors = model.predict(X[200:]) - y[200:]
        return np.mean(errors != 0 if is_classifier(tree) else errors**2)

    assert pruned.get_n_leaves() < tree.get_n_leaves()
    assert loss(pruned) < loss(tree)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_a_booster_of_several_outputs_is_a_booster_for_each(loss):
    model = booster(loss=loss, subsample=0.8, max_features=0.6)
    X, y = table_for(model)
    weights = np.arange(len(y)) % 3
    offset = 0.1 * X[:, :3]
    alone = [clone(model).fit(X, y[:, j], weights, offset=offset[:, j]) for j in range(3)]
    expected = np.column_stack([alone[j].predict(X, offset=offset[:, j]) for j in range(3)])
    model.fit(X, y, weights, offset=offset)
    assert (model.n_iter_, model.n_trees_per_iteration_) == (8, 3)
    assert_array_equal(model.predict(X, offset=offset), expected)
    assert_allclose(list(model.staged_predict(X, 0))[3], model.truncate(4).predict(X, 0))


@pytest.mark.parametrize("scoring", ["loss", "r2"])
def test_a_booster_stops_by_the_mean_score_of_its_outputs(scoring):
    model = booster(max_iter=200, learning_rate=0.7, n_iter_no_change=2, scoring=scoring)
    X, y = table_for(model, 400)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    for rows, scores in (
        (slice(200), model.train_score_),
        (slice(200, 400), model.validation_score_),
    ):
        expected = [
            metrics.r2_score(y[rows], p)
            if scoring == "r2"
            else -np.mean((y[rows] - p) ** 2 / y[:200].var(axis=0))
            for p in model.staged_predict(X[rows])
        ]
        assert_allclose(scores[1:], expected)
    assert model.n_iter_ == model.best_iteration_ + 2


@pytest.mark.parametrize("name", ["RandomForestClassifier", "HistGradientBoostingRegressor"])
def test_a_warm_start_equals_one_longer_fit(name):
    model = quick(name, warm_start=True)
    X, y = table_for(model)
    longer = {"max_iter" if "Hist" in name else "n_estimators": 6}
    model.fit(X, y).set_params(**longer).fit(X, y)
    assert model.fingerprint_ == quick(name, **longer).fit(X, y).fingerprint_
    with pytest.raises(ValueError, match="warm_start needs the 3 of"):
        model.fit(X, y[:, :2])


def test_both_back_ends_boost_the_same_outputs(cuda):
    X, y = outputs(100, 0, 2)
    cpu, gpu = (
        booster(max_iter=3, early_stopping=True, device=device).fit(X, y)
        for device in ("cpu", "cuda")
    )
    assert cpu.fingerprint_ == gpu.fingerprint_
    assert_array_equal(cpu.validation_score_, gpu.validation_score_)
    assert_array_equal(cpu.predict(X), gpu.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gputree.AdaBoostRegressor(), "AdaBoostRegressor does not take several"),
        (gputree.BaggingClassifier(gputree.C45Classifier()), "C45Classifier does not take several"),
        (gputree.RandomForestClassifier(voting="hard"), "voting='hard' is for one output"),
        (gputree.RandomForestRegressor(monotonic_cst=[1]), "does not go with monotonic_cst"),
        (
            gputree.DecisionTreeClassifier(criterion="gain_ratio"),
            "not go with criterion='gain_ratio'",
        ),
        (gputree.DecisionTreeRegressor(min_impurity=1.0), "does not go with min_impurity"),
        (gputree.DecisionTreeClassifier(class_weight={0: 2}), "a list of as many dicts"),
    ],
)
def test_what_has_no_meaning_for_several_outputs_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1], [2]], [[0, 1], [1, 0], [1, 1]])


def test_a_bad_target_is_named_by_its_row_and_column():
    with pytest.raises(ValueError, match=r"y\[:, 1\] contains NaN.*row 2"):
        gputree.DecisionTreeRegressor().fit([[0], [1], [2]], [[0, 1], [1, 0], [1, np.nan]])


def test_split_gains_asks_for_one_output():
    with pytest.raises(ValueError, match="Pass one column of y"):
        gputree.split_gains(*outputs(20, 0, 2))


def test_the_automatic_device_of_a_search_on_the_host_is_the_cpu(cuda, monkeypatch):
    monkeypatch.setattr("gputree.kernels.costs.STEP_SECONDS", 1e6)
    X, y = outputs(30, 0, 2)
    forest = quick("RandomForestRegressor", n_estimators=1, max_depth=1)
    assert forest.fit(X, y).device_ == "cpu"
    assert forest.fit(X, y[:, 0]).device_.startswith("cuda")
    assert forest.set_params(criterion="absolute_error").fit(X, y[:, 0]).device_ == "cpu"


@pytest.mark.parametrize(
    "changes",
    [{"n_outputs": 1}, {"n_outputs": 4}, {"n_outputs": 0}, {"criterion": "absolute_error"}],
    ids=str,
)
@pytest.mark.parametrize("name", TAKERS[:2])
def test_a_file_whose_leaves_do_not_fit_its_outputs_is_refused(name, changes, tmp_path):
    model = quick(name, max_depth=2)
    path = tmp_path / "model"
    model.fit(*table_for(model)).save(path)
    document, arrays, _ = file.read(path)
    document["model"] |= changes
    file.write(path, document, arrays)
    with pytest.raises(ValueError, match="not a valid gputree model"):
        gputree.load(path)
