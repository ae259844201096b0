"""Selecting, predicting and scoring the rows of a Dataset. The oracle is the table itself."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split

import gputree
from gputree import Dataset, DecisionTreeRegressor, HistGradientBoostingRegressor
from gputree.kernels import devices
from tests.data.scattered import awkward_table

BOOSTER = HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=5, random_state=0)
MODELS = [
    BOOSTER,
    gputree.RandomForestClassifier(2, random_state=0),
    gputree.ExtraTreesRegressor(2, random_state=0),
    gputree.AdaBoostClassifier(n_estimators=3),
    gputree.DecisionTreeClassifier(numeric_branches=3, max_depth=3),
    gputree.C45Classifier(),
]


def grid_table(n_rows=400):
    """Every fold has every value, so a fold has the bins of the whole table."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (n_rows, 4)).astype(np.float64)
    return X, X[:, 0] * X[:, 1] + rng.normal(size=n_rows)


def sparse_table():
    """Among its columns, one has no zeros, one is all negative, and one has missing values."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 60)) * (rng.random((400, 60)) < 0.02)
    X[:, 0] = rng.choice([-3.0, 1.0, 8.0], 400)
    X[:, 1] = rng.choice([-2.0, -1.0, np.nan], 400)
    X[:, 2] = rng.normal(size=400) * (rng.random(400) < 0.5)
    y = np.nan_to_num(X).sum(axis=1) + rng.normal(size=400) / 4
    return X, y, rng.random(400) * (rng.random(400) > 0.2)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("max_bins", [16, 255])
def test_a_dataset_gets_the_predictions_of_its_table(model, max_bins):
    X, labels, numbers, weights = awkward_table(600)
    X.loc[[7, 310], "smooth"] = np.inf, -np.inf
    y = labels if is_classifier(model) else numbers
    data = Dataset(X, y, weights, max_bins)
    model = clone(model).fit(data[::2])
    method = model.predict_proba if is_classifier(model) else model.predict
    rows = np.random.default_rng(0).integers(-600, 600, 500)
    assert_array_equal(method(data), method(X))
    assert_array_equal(method(data[rows][100:]), method(X.iloc[rows[100:]]))
    assert_array_equal(method(data[weights == 0]), method(X[weights == 0]))
    assert len(method(data[[]])) == 0
    assert model.score(data, y) == model.score(X, y)
    assert model.score(data) == model.score(X, y, weights)


@pytest.mark.parametrize("rows", [slice(None, 50, -1), np.arange(400) % 3 > 0, [*range(300)] * 2])
def test_selected_rows_train_the_model_of_those_rows(rows):
    X, y = grid_table()
    weights = np.arange(400) % 4
    expected = clone(BOOSTER).fit(X[rows], y[rows], weights[rows]).fingerprint_
    selected = Dataset(X, y, weights)[rows]
    assert selected.shape == X[rows].shape
    assert_array_equal(selected.y, y[rows])
    assert_array_equal(selected.sample_weight, weights[rows])
    assert clone(BOOSTER).fit(selected).fingerprint_ == expected


def test_y_and_weights_given_to_fit_replace_the_datasets_own():
    X, y = grid_table()
    data = Dataset(X, np.zeros(400), np.arange(400) % 5)
    weights = np.arange(400) % 5 * (np.arange(400) % 3)
    expected = clone(BOOSTER).fit(X, y, weights).fingerprint_
    assert clone(BOOSTER).fit(data, y, weights).fingerprint_ == expected
    assert not data.y.any()
    with pytest.raises(ValueError, match="row 0, which has weight 0 in the Dataset"):
        clone(BOOSTER).fit(data, y, np.ones(400))
    with pytest.raises(ValueError, match="X has 400 rows and y has 3"):
        clone(BOOSTER).fit(data, y[:3])


def test_a_search_bins_nothing_and_gives_the_scores_of_the_table(monkeypatch):
    X, y = grid_table()
    search = GridSearchCV(BOOSTER, {"max_depth": [1, 3]}, cv=KFold(3), error_score="raise")
    expected = clone(search).fit(X, y)
    expected_scores = cross_val_score(BOOSTER, X, y, scoring="neg_mean_absolute_error")
    data = Dataset(X, y)
    monkeypatch.delattr("gputree.data.training_data.bin_table")
    assert search.fit(data, y).best_score_ == expected.best_score_
    assert search.fit(data).best_estimator_.fingerprint_ == expected.best_estimator_.fingerprint_
    assert_array_equal(
        cross_val_score(BOOSTER, data, y, scoring="neg_mean_absolute_error"), expected_scores
    )


def test_validation_rows_and_a_callable_scorer_take_a_dataset():
    X, y = grid_table()
    parts = train_test_split(X, Dataset(X, y), y, random_state=0)
    X_train, X_val, train, validation, y_train, y_val = parts
    model = clone(BOOSTER).set_params(scoring=lambda model, X, y: model.score(X, y))
    expected = clone(model).fit(X_train, y_train, X_val=X_val, y_val=y_val)
    model.fit(train, X_val=validation, y_val=y_val)
    assert_array_equal(model.validation_score_, expected.validation_score_)
    assert_array_equal(model.train_score_, expected.train_score_)


@pytest.mark.parametrize("options", [{}, {"missing_values": 0}, {"categorical_features": [0]}])
@pytest.mark.parametrize("model", MODELS[:3:2], ids=["boosting", "forest"])
def test_a_sparse_dataset_acts_as_the_dense_one(model, options):
    X, y, weights = sparse_table()
    rows = np.random.default_rng(1).integers(0, 400, 300)
    data = Dataset(scipy.sparse.csr_array(X), y, weights, 32, **options)
    expected = clone(model).fit(Dataset(X, y, weights, 32, **options)[rows])
    model = clone(model).fit(data[rows])
    assert model.fingerprint_ == expected.fingerprint_
    assert data[rows]._binned.host_bins().sparse is not None
    assert_array_equal(model.predict(data), model.predict(X))
    assert_array_equal(model.predict(data[rows]), model.predict(X[rows]))


def test_a_dataset_on_a_gpu_is_indexed_there(cuda):
    X, y = grid_table(200)
    weights = np.arange(200) % 4
    data = Dataset(devices.cuda(0).upload(X), y, weights)
    model = clone(BOOSTER).fit(data[50:])
    assert model.device_ == "cuda:0"
    assert model.fingerprint_ == clone(BOOSTER).fit(X[50:], y[50:], weights[50:]).fingerprint_
    assert_array_equal(model.predict(data[:50]), model.predict(X[:50]))


def test_rows_of_weight_0_survive_batches_files_and_pickles(tmp_path):
    X, _, y, weights = awkward_table(600)
    batches = [(X[rows], y[rows], weights[rows]) for rows in (slice(350), slice(350, None))]
    Dataset.from_batches(batches)[100:].save(tmp_path / "rows.bins")
    data = pickle.loads(pickle.dumps(Dataset.open(tmp_path / "rows.bins")))
    model = DecisionTreeRegressor().fit(data)
    assert_array_equal(model.predict(data), model.predict(X[100:]))


def test_several_outputs_of_mixed_types_survive_batches_and_files(tmp_path):
    X, labels, numbers, _ = awkward_table(600)
    y = np.array([labels, numbers > 1, numbers.astype(int)], object).T
    batches = [(X[rows], y[rows]) for rows in (slice(350), slice(350, None))]
    Dataset.from_batches(batches).save(tmp_path / "rows.bins")
    data = Dataset.open(tmp_path / "rows.bins")
    assert repr(data[:50].y.tolist()) == repr(y[:50].tolist())
    model = gputree.DecisionTreeClassifier(max_depth=3)
    assert clone(model).fit(data).fingerprint_ == model.fit(X, y).fingerprint_


@pytest.mark.parametrize("policy", ["keep", "drop", "absolute"])
def test_files_follow_negative_weights(policy, tmp_path):
    X, _, y, weights = awkward_table(600)
    weights[::7] *= -1
    X.assign(y=y, w=weights).to_parquet(tmp_path / "table.parquet")
    data = Dataset.from_file(tmp_path / "table.parquet", "y", "w", negative_weights=policy)
    model = clone(BOOSTER).set_params(negative_weights=policy)
    assert clone(model).fit(data).fingerprint_ == model.fit(X, y, weights).fingerprint_


def test_batches_refuse_negative_weights_by_the_tables_row():
    batches = [([[0], [1]], [0, 1], [1, 1]), ([[2], [3]], [0, 1], [1, -1])]
    with pytest.raises(ValueError, match=r"is -1\.0 in row 3"):
        Dataset.from_batches(batches)


def test_categories_are_matched_by_value_with_those_of_another_table():
    X, _, y, _ = awkward_table(600)
    X = X[["town", "size", "flag"]]
    model = DecisionTreeRegressor().fit(X[:500], y[:500])  # "Accra" comes later, and sorts first
    assert_array_equal(model.predict(Dataset(X, y)), model.predict(X))
    with pytest.raises(ValueError, match="column 'town' as the model does"):
        model.predict(Dataset(X, y, max_bins=3))


def test_a_model_of_other_bins_is_refused_and_not_approximated():
    X, _, y, _ = awkward_table(600)
    data = Dataset(X, y, max_bins=16)
    for table, message in [
        (X, "splits column 'smooth' at .*, inside a bin"),
        (X.assign(town=1.0), "column 'town' as the model does"),
        (X[X.columns[::-1]], "columns of this Dataset are not"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(BOOSTER).fit(table, y).predict(data)


@pytest.mark.parametrize("key", [3, "smooth", [0.5], (slice(None), 1), [[0, 1]]])
def test_only_rows_can_be_selected(key):
    with pytest.raises(TypeError, match=r"as in data\[\[3\]\]"):
        Dataset(*grid_table())[key]


def test_selections_that_cannot_be_trained_on():
    data = Dataset(*grid_table(), np.arange(400) % 2)
    with pytest.raises(IndexError, match="400"):
        data[[400]]
    with pytest.raises(ValueError, match="has no rows"):
        clone(BOOSTER).fit(data[:0])
    with pytest.raises(ValueError, match="Give some row a non-zero weight"):
        clone(BOOSTER).fit(data[::2])
    with pytest.raises(TypeError, match="Pass the table itself"):
        np.asarray(data)


def test_a_released_file_says_that_it_lacks_its_rows_of_weight_0():
    data = Dataset.open(Path(__file__).parents[1] / "compatibility/version_1/dataset.bins")
    model = gputree.DecisionTreeClassifier(max_depth=2).fit(data)
    with pytest.raises(ValueError, match="saved without the features of its rows of weight 0"):
        model.predict(data)
    weighted = data[data.sample_weight != 0]
    assert len(model.predict(weighted)) == len(weighted)
