"""An imported model is an ordinary estimator, and a source that is none is refused."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import gputree
from gputree import export
from tests.cli.conftest import run_command
from tests.importing.peers import assert_agree, frame, imported, target, with_surprises
from tests.samples import real_table

xgb = pytest.importorskip("xgboost")
lgb = pytest.importorskip("lightgbm")
treelite = pytest.importorskip("treelite")

X, NEW = frame(), with_surprises(frame(seed=5))
LIBRARIES = ["XGBoost", "LightGBM", "scikit-learn"]


def booster(library, has_classes):
    if library == "XGBoost":
        kind = xgb.XGBClassifier if has_classes else xgb.XGBRegressor
        return kind(n_estimators=5, enable_categorical=True, n_jobs=1)
    if library == "LightGBM":
        kind = lgb.LGBMClassifier if has_classes else lgb.LGBMRegressor
        return kind(n_estimators=5, min_data_per_group=5, verbose=-1, n_jobs=1)
    return (HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor)(
        max_iter=5
    )


@pytest.fixture(scope="module", params=LIBRARIES)
def theirs(request):
    return booster(request.param, True).fit(X, target(X, 3))


def test_it_explains_prints_pickles_and_exports(theirs):
    ours = gputree.import_model(theirs)
    total = ours.shap_values(NEW).sum(axis=1) + ours.expected_value_
    assert_allclose(total, ours.decision_function(NEW), atol=1e-9)
    assert "colour" in gputree.export_text(ours, tree_index=0) + str(ours.describe())
    assert_agree(pickle.loads(pickle.dumps(ours)), theirs, NEW)
    again = treelite.gtil.predict(export.to_treelite(ours), export.encode(ours, NEW))
    assert_allclose(again[:, 0], theirs.predict_proba(NEW), atol=1e-6)


def test_one_row_gets_the_answer_of_a_table(theirs):
    ours = gputree.import_model(theirs)
    answers = [ours.predict_proba(row)[0] for row in NEW.head(30).to_dict("records")]
    assert_array_equal(answers, ours.predict_proba(NEW.head(30)))


def test_it_trains_further_and_gives_one_model_on_both_back_ends(theirs, cuda):
    models = [gputree.import_model(theirs).set_params(device=name) for name in ("cpu", "cuda")]
    assert_array_equal(*(model.predict_proba(NEW) for model in models))
    before = log_loss(target(X, 3), models[0].predict_proba(X))
    for model in models:
        model.set_params(warm_start=True, max_iter=8, max_leaf_nodes=4)
        model.fit(X, target(X, 3))
    assert models[0].fingerprint_ == models[1].fingerprint_
    assert log_loss(target(X, 3), models[0].predict_proba(X)) < before
    assert_agree(models[0].truncate(5), theirs, NEW)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("name", "label"), [("adult", "income"), ("california_housing", "medianHouseValue")]
)
def test_real_tables(name, label, library):
    table, y = real_table(name, label)
    rows = table.to_pandas(strings_to_categorical=True)
    y = np.unique(y, return_inverse=True)[1] if name == "adult" else y
    imported(booster(library, name == "adult").fit(rows[::8], y[::8]), rows)


def test_classes_name_the_numbers():
    source = booster("XGBoost", True).fit(X, target(X, 2))
    ours = gputree.import_model(source, classes=["no", "yes"])
    assert_array_equal(ours.predict(X), np.array(["no", "yes"])[source.predict(X)])
    with pytest.raises(ValueError, match="has 2 classes"):
        gputree.import_model(source, classes=["a", "b", "c"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": [0, 1]}, "classes is for a classifier"),
        ({"missing_values": -999}, "missing_values is for XGBoost"),
        ({"X": X}, "Leave X out"),
    ],
    ids=["classes", "missing_values", "X"],
)
def test_no_argument_is_ignored(options, message):
    source = RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=message):
        gputree.import_model(source, **options)


def test_other_objects_are_refused():
    for source in (AdaBoostRegressor(), make_pipeline(RandomForestRegressor()), xgb.DMatrix([[0]])):
        with pytest.raises(TypeError, match=f"cannot import a .*{type(source).__name__}"):
            gputree.import_model(source)
    for library in LIBRARIES:
        with pytest.raises(NotFittedError):
            gputree.import_model(booster(library, False))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_opened_only_on_request(tmp_path):
    (tmp_path / "model.json").write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(ValueError, match="looks like a pickle"):
        gputree.import_model(tmp_path / "model.json")
    assert not (tmp_path / "ran").exists()

    source = RandomForestRegressor(2).fit([[0], [1]], [0, 1])
    (tmp_path / "forest").write_bytes(pickle.dumps(source))
    run_command("import", tmp_path / "forest", "--unpickle", "--out", tmp_path / "out")
    assert_agree(gputree.load(tmp_path / "out"), source, [[0], [1]])


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "model.txt"])
def test_a_truncated_file_is_refused(name, tmp_path):
    source = booster("LightGBM" if name == "model.txt" else "XGBoost", False).fit(X, target(X))
    getattr(source, "booster_", source).save_model(path := tmp_path / name)
    content = path.read_bytes()
    for length in (0, 30, len(content) // 2, len(content) - 20):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=name):
            gputree.import_model(path)


def test_the_command_line_imports_and_predicts(tmp_path):
    rows = X.rename(columns={"size": "floor size"})
    source = booster("LightGBM", True).fit(rows, target(X, 2))
    source.booster_.save_model(tmp_path / "model.txt")
    rows.to_csv(table := tmp_path / "rows.csv", index=False)
    flags = ["--classes", "no,yes", "--names-from", table, "--out", tmp_path / "model"]
    assert "5 trees, from LightGBM" in run_command("import", tmp_path / "model.txt", *flags).out
    written = pd.read_csv(io.StringIO(run_command("predict", tmp_path / "model", table).out))
    assert_array_equal(written.iloc[:, 0], np.array(["no", "yes"])[source.predict(rows)])


def test_the_commands_say_what_a_model_file_of_a_peer_lacks(tmp_path):
    y = target(X, 2)
    booster("LightGBM", True).fit(X, y).booster_.save_model(source := tmp_path / "model.txt")
    X.assign(y=np.where(y, "yes", "no")).to_csv(table := tmp_path / "rows.csv", index=False)
    assert "must be imported first" in run_command("predict", source, table).err
    run_command("import", source, "--out", model := tmp_path / "model")
    said = run_command("evaluate", model, table, "--target", "y").err
    assert "only as 0, 1. Name them in that order, with 'gputree import --classes'" in said
