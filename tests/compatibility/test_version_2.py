"""The model files, dataset files and pickles that the second release wrote open whole."""

import json
import pickle
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gputree
from gputree.data.files import ReadOptions, read_table
from tests.cli.conftest import run_command
from tests.compatibility import specimens_2
from tests.compatibility.specimens_2 import FOLDER, READING

MODELS = [
    "auto-classifier",
    "auto-regressor",
    "offset",
    "monotonic",
    "forest",
    "two-outputs",
    "weighted",
    "bagging",
    "c45",
]


def opened(name):
    path = FOLDER / name
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    assert path.read_bytes()[8:16] == struct.pack("<Q", 2)
    return gputree.Dataset.open(path) if path.suffix == ".bins" else gputree.load(path)


def expected(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@pytest.mark.parametrize("suffix", [".gputree", ".pickle"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_answers_also_once_it_is_saved_again(name, suffix, tmp_path):
    model = opened(name + suffix)
    assert specimens_2.answers(name, model) == expected(name)
    assert clone(model).get_params(deep=False).keys() == type(model)().get_params().keys()
    assert str(model.describe())
    model.save(tmp_path / "again")
    for again in (gputree.load(tmp_path / "again"), pickle.loads(pickle.dumps(model))):
        assert specimens_2.answers(name, again) == expected(name)


@pytest.mark.parametrize("suffix", [".gputree", ".pickle"])
@pytest.mark.parametrize("name", MODELS)
def test_stored_defaults_still_mean_not_set(name, suffix):
    model = opened(name + suffix)
    names = {"max_bins", "negative_weights", "tol", "tweedie_variance_power", "keep_best"}
    for part in filter(None, [model, getattr(model, "estimator", None)]):
        ours, defaults = part.get_params(), type(part)().get_params()
        assert all(ours[key] == defaults[key] for key in names & ours.keys())


@pytest.mark.parametrize("suffix", [".gputree", ".pickle"])
def test_the_number_of_boosters_leaves_the_chosen_parameters(suffix):
    auto = opened("auto-regressor" + suffix)
    assert auto.n_models_ == 1
    assert gputree.HistGradientBoostingRegressor(**auto.chosen_params_).max_iter == 2


@pytest.mark.parametrize("suffix", [".gputree", ".pickle"])
def test_a_booster_with_an_offset_can_be_trained_further(suffix):
    X, y, offset = specimens_2.table(160), specimens_2.counts(160), specimens_2.offset(160)
    model = opened("offset" + suffix)
    before = model.predict(X, offset)
    model.set_params(warm_start=True, max_iter=8).fit(X, y, offset=offset)
    stages = list(model.staged_predict(X, offset))
    assert (len(stages), stages[5].tolist()) == (8, before.tolist())
    assert model.score(X, y, offset=offset) > opened("offset" + suffix).score(X, y, offset=offset)


@pytest.mark.parametrize("name", ["dataset.bins", "dataset.pickle"])
def test_a_dataset_holds_the_rows_of_its_table(name):
    dataset = opened(name)
    assert opened("dataset.gputree").predict(dataset).tolist() == expected("dataset")
    tree = gputree.DecisionTreeRegressor(max_depth=5).fit(dataset)
    assert tree.predict(specimens_2.table(160)).tolist() == tree.predict(dataset).tolist()


def test_pickled_parts_of_models_and_results_still_work():
    parts, new = opened("parts.pickle"), specimens_2.parts()
    X = specimens_2.table(160).drop(columns="shop")
    assert parts.keys() == new.keys()
    assert [type(part) for part in parts.values()] == [type(part) for part in new.values()]
    assert_array_equal(parts["estimators_"][1].predict(X), parts["member"].predict(X))
    assert parts["estimator_"].get_params() == new["estimator_"].get_params()
    assert len(parts["early stopping"].evals_result_["validation"]["loss"]) == 4
    assert parts["tree_"].branches(0) == parts["branches"] == new["branches"]
    for name in ("gain", "value", "n_node_samples", "weighted_n_node_samples"):
        np.testing.assert_allclose(getattr(parts["tree_"], name), getattr(new["tree_"], name))
    assert parts["cut scan"].best() == parts["cut"]
    assert parts["cut"].threshold_text == parts["cut scan"].best().threshold_text
    for name in ("gains", "gain scan", "read options"):
        assert repr(parts[name]) == repr(new[name])
    assert all(map(repr, parts.values()))
    for name in ("rows of a dataset", "sparse dataset"):
        trees = [gputree.DecisionTreeRegressor().fit(each[name]) for each in (parts, new)]
        assert_array_equal(trees[0].predict(parts[name]), trees[1].predict(new[name]))


def test_the_command_line_predicts_as_it_did():
    result = run_command("predict", FOLDER / "sales.gputree", FOLDER / "sales.csv", *READING)
    assert result.out == (FOLDER / "sales-predicted.csv").read_text()


def test_the_command_line_trains_on_its_own_dataset(tmp_path):
    flags = ["--model", "tree", "--valid", FOLDER / "sales.csv", *READING, "--json"]
    result = run_command("train", FOLDER / "sales.bins", "--out", tmp_path / "m", *flags)
    assert result.json["scores"]["accuracy"] == 1


@pytest.mark.parametrize("suffix", [".gputree", ".pickle"])
def test_a_weighted_booster_is_explained_as_it_was(suffix):
    assert opened("weighted" + suffix).expected_value_ == 3.150534670300998


@pytest.mark.parametrize("suffix", [".gputree", ".pickle"])
def test_dates_of_a_categorical_dtype_are_known_by_their_text(suffix):
    days = specimens_2.days()
    assert opened("days" + suffix).predict(days).tolist() == list(range(len(days)))


def test_a_model_from_the_command_line_takes_parquet_as_it_did(tmp_path):
    options = ReadOptions(decimal=",", date_format="%d/%m/%Y", missing=("-999",), literal=("NA",))
    table = read_table(FOLDER / "sales.csv", options).to_pandas()
    table.assign(country=" " + table["country"]).to_parquet(tmp_path / "sales.parquet")
    result = run_command("predict", FOLDER / "sales.gputree", tmp_path / "sales.parquet")
    assert result.out == (FOLDER / "sales-predicted.csv").read_text()
