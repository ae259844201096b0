"""An imported model of XGBoost predicts what XGBoost does, or is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import gputree
from tests.cli.conftest import run_command
from tests.importing.peers import assert_agree, frame, imported, numbers, target, with_surprises

xgb = pytest.importorskip("xgboost")
pytest.importorskip("treelite")

X, NEW = frame(), with_surprises(frame(seed=5))
SMALL = {"n_estimators": 6, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}


def regressor(X=X, y=None, **parameters):
    return xgb.XGBRegressor(**SMALL | parameters).fit(X, target(frame()) if y is None else y)


@pytest.mark.parametrize(
    ("parameters", "loss"),
    [
        ({}, "squared_error"),
        ({"objective": "reg:absoluteerror"}, "absolute_error"),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.3}, "quantile"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}, "custom"),
        ({"objective": "count:poisson"}, "poisson"),
        ({"objective": "reg:gamma"}, "gamma"),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, "tweedie"),
        ({"objective": "reg:pseudohubererror"}, "custom"),
        ({"objective": "reg:squaredlogerror"}, "custom"),
        ({"objective": "survival:cox"}, "cox"),
        pytest.param({"objective": lambda y, raw: (raw - y, np.ones_like(y))}, "custom", id="own"),
        ({"booster": "dart", "rate_drop": 0.5}, "squared_error"),
        ({"num_parallel_tree": 3, "subsample": 0.6}, "squared_error"),
        ({"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 60}, "squared_error"),
        ({"gamma": 1e9}, "squared_error"),
    ],
    ids=str,
)
def test_regressors(parameters, loss, tmp_path):
    theirs = regressor(**parameters)
    ours = imported(theirs, NEW)
    assert (ours.loss, list(ours.feature_names_in_)) == (loss, list(X))
    assert ours.get_params().get("tweedie_variance_power") == parameters.get(
        "tweedie_variance_power"
    )
    assert ours.get_params().get("quantile") == (0.3 if loss == "quantile" else None)
    ours.save(tmp_path / "model")
    assert_agree(gputree.load(tmp_path / "model"), theirs, NEW)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"objective": "multi:softprob", "num_class": 2}),
        (3, {}),
        (3, {"objective": "multi:softmax"}),
        (3, {"num_parallel_tree": 2, "subsample": 0.6}),
        (3, {"booster": "dart", "rate_drop": 0.5}),
    ],
    ids=str,
)
def test_classifiers(n_classes, parameters):
    theirs = xgb.XGBClassifier(**SMALL | parameters).fit(X, target(X, n_classes))
    imported(theirs, NEW)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_several_targets_or_classes(strategy):
    y = np.c_[target(X), target(X, 5)]
    imported(regressor(numbers(X), y, multi_strategy=strategy), numbers(NEW))
    classifier = xgb.XGBClassifier(**SMALL, multi_strategy=strategy)
    imported(classifier.fit(numbers(X), target(X, 3)), numbers(NEW))


@pytest.mark.parametrize("objective", ["binary:logitraw", "rank:pairwise", "reg:logistic"])
def test_boosters_of_other_objectives(objective):
    rows = xgb.DMatrix(X, target(X, 2), enable_categorical=True)
    booster = xgb.train({"objective": objective, "nthread": 1}, rows, 4)
    ours = gputree.import_model(booster)
    assert_allclose(ours.predict(X), booster.predict(rows), atol=1e-6)


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logistic"])
def test_a_regressor_of_probabilities(objective):
    assert imported(regressor(y=target(X, 9) / 8, objective=objective), NEW).loss == "cross_entropy"


def test_several_labels():
    y = np.c_[target(X, 2), target(X, 4) % 2, target(X, 3) == 0]
    theirs = xgb.XGBClassifier(**SMALL).fit(X, y)
    ours = gputree.import_model(theirs)
    assert (ours.predict(NEW) == theirs.predict(NEW)).all()
    ours.set_params(warm_start=True, max_iter=7).fit(X, y)
    assert_allclose(ours.truncate(6).predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-6)


def test_a_cox_model_trains_further():
    theirs = regressor(objective="survival:cox")
    y = np.c_[target(X), np.ones(len(X))]
    ours = gputree.import_model(theirs).set_params(warm_start=True, max_iter=20).fit(X, y)
    assert ours.score(X, y) > ours.truncate(6).score(X, y)
    assert_agree(ours.truncate(6), theirs, NEW)


def test_pruned_nodes_are_left_out():
    theirs = regressor(numbers(X), tree_method="exact", gamma=1.0, enable_categorical=False)
    imported(theirs, numbers(NEW))


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("parallel", [1, 2])
def test_each_source_ends_at_the_round_at_which_it_predicts(name, parallel, tmp_path):
    settings = {"n_estimators": 50, "early_stopping_rounds": 3, "num_parallel_tree": parallel}
    theirs = xgb.XGBClassifier(**SMALL | settings, learning_rate=1)
    theirs.fit(X, target(X, 3), eval_set=[(frame(seed=5), target(frame(seed=5), 3))], verbose=False)
    assert imported(theirs, NEW).n_iter_ == (theirs.best_iteration + 1) * parallel
    theirs.save_model(tmp_path / name)
    assert_agree(gputree.import_model(tmp_path / name), theirs, NEW)

    booster = theirs.get_booster()
    booster.save_model(tmp_path / name)
    expected = booster.predict(xgb.DMatrix(NEW, enable_categorical=True))
    assert not np.allclose(expected, theirs.predict_proba(NEW))
    for source in (booster, str(tmp_path / name)):
        assert_allclose(gputree.import_model(source).predict_proba(NEW), expected, atol=1e-6)


def test_values_beside_a_threshold_go_where_their_float32_does():
    values = np.float32([-3.7, -1e-40, 0, 0.1, 0.3, 1, 2**24, 2**24 + 2, 2**24 + 4, 1e30])
    theirs = regressor(values[:, None], np.arange(10), max_depth=8, reg_lambda=0)
    ends = [np.nextafter(values, np.float32(end)).astype(float) for end in (-np.inf, np.inf)]
    near = np.concatenate([values, *ends, *((values + end) / 2 for end in ends)])
    near = np.concatenate([near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)])
    assert len(np.unique(imported(theirs, near[:, None]).predict(near[:, None]))) == 10


@pytest.mark.parametrize("missing", [-999.0, 0.0])
def test_missing(missing):
    marked = X.assign(size=X["size"].fillna(missing))
    theirs = regressor(marked, missing=missing)
    ours = imported(theirs, marked)
    assert_agree(ours, theirs, X)
    assert_agree(gputree.import_model(theirs.get_booster(), missing_values=missing), theirs, marked)


def test_a_sparse_matrix_lacks_its_missing_values(tmp_path):
    matrix = sparse.csr_matrix(numbers(X).fillna(0).to_numpy())
    matrix.data[::7] = 0  # A stored zero is a number.
    theirs = regressor(matrix)
    assert not np.allclose(theirs.predict(matrix), theirs.predict(matrix.toarray()))
    imported(theirs, matrix).save(tmp_path / "model")
    ours = gputree.load(tmp_path / "model")
    assert_agree(ours, theirs, matrix)
    assert_agree(ours, theirs, matrix.toarray())

    dense = np.full(matrix.shape, np.nan)
    dense[matrix.tocoo().row, matrix.tocoo().col] = matrix.data
    longer = [gputree.import_model(theirs).set_params(warm_start=True, max_iter=9) for _ in "ab"]
    longer[0].fit(matrix, target(X))
    assert longer[0].fingerprint_ == longer[1].fit(dense, target(X)).fingerprint_


@pytest.mark.parametrize("n_columns", [3, 100, 120])
def test_a_libsvm_file_lacks_its_missing_values(n_columns, tmp_path):
    """The target is 5 where the first column is absent, and 0 where it is a stored 0."""
    rows, model = tmp_path / "rows.svm", tmp_path / "model"
    rows.write_text(f"5 {n_columns}:1\n0 1:0 {n_columns}:1\n0 1:2 {n_columns}:1\n" * 20)
    matrix, y = load_svmlight_file(rows)
    gputree.import_model(theirs := regressor(matrix, y)).save(model)
    written = pd.DataFrame(run_command("predict", model, rows, "--json").json)
    assert_allclose(written["prediction"], theirs.predict(matrix), atol=1e-6)
    scores = run_command("evaluate", model, rows, "--target", "label", "--json").json
    assert scores["mae"] == pytest.approx(abs(theirs.predict(matrix) - y).mean(), abs=1e-6)


def test_a_dataset_of_a_sparse_matrix_is_refused():
    matrix = sparse.random(300, 4, 0.05, "csr", random_state=0)
    ours = gputree.import_model(regressor(matrix, y := matrix @ np.ones(4)))
    for use in (ours.predict, ours.set_params(warm_start=True, max_iter=9).fit):
        with pytest.raises(ValueError, match="takes those values for missing"):
            use(gputree.Dataset(matrix, y))


def test_codes_in_an_array_may_be_new():
    codes = np.c_[X["colour"].cat.codes.replace(-1, np.nan), X["shop"].cat.codes]
    imported(regressor(codes, feature_types=["c", "c"]), np.r_[codes, codes + 3, codes + 500])


def test_a_new_category_counts_as_missing():
    theirs = regressor()
    rows = X.head(10)
    expected = theirs.predict(rows.assign(colour=rows["colour"].mask([True] * 10)))
    assert_allclose(gputree.import_model(theirs).predict(rows.assign(colour="new")), expected, 1e-6)


def test_categories_that_xgboost_cuts_short_need_the_frame():
    accented = X.assign(colour=X["colour"].cat.rename_categories(["rot", "grün", "blau", "gelb"]))
    theirs = regressor(accented)
    with pytest.raises(ValueError, match=r"column 'colour'.*not ASCII.*pass X"):
        gputree.import_model(theirs)
    with pytest.raises(ValueError, match="'colour' of X has other categories"):
        gputree.import_model(theirs, with_surprises(accented))
    assert_agree(gputree.import_model(theirs, accented.head(0)), theirs, accented)


def test_a_file_from_before_categories_were_saved_needs_the_frame(tmp_path):
    theirs = regressor()
    document = json.loads(theirs.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "old.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=r"column 'colour'.*before 3\.1.*pass X"):
        gputree.import_model(tmp_path / "old.json")
    with pytest.raises(ValueError, match="'colour' of X holds plain text"):
        gputree.import_model(tmp_path / "old.json", X.astype({"colour": str}))
    assert_agree(gputree.import_model(tmp_path / "old.json", X.assign(y=1)), theirs, NEW)


def test_shap_values_are_xgboosts():
    theirs = xgb.XGBClassifier(**SMALL).fit(X, target(X, 2))
    rows = xgb.DMatrix(X, enable_categorical=True)
    expected = theirs.get_booster().predict(rows, pred_contribs=True)
    ours = gputree.import_model(theirs)
    assert_allclose(ours.shap_values(X), expected[:, :-1], atol=1e-5)
    assert "rows 0" not in gputree.export_text(ours, tree_index=0)
    assert_allclose(ours.expected_value_, expected[0, -1], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "parameters", "y", "named"),
    [
        ("XGBRegressor", {"booster": "gblinear"}, target(X), "gblinear"),
        ("XGBClassifier", {"objective": "binary:hinge"}, target(X, 2), "binary:hinge"),
        ("XGBClassifier", {"objective": "binary:logitraw"}, target(X, 2), "another task"),
        ("XGBRegressor", {"n_estimators": 0}, target(X), "no trees"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_expressed_is_refused_by_name(kind, parameters, y, named):
    theirs = getattr(xgb, kind)(**{"n_estimators": 2} | parameters).fit(numbers(X), y)
    with pytest.raises(ValueError, match=f"cannot import.*{named}"):
        gputree.import_model(theirs)


def test_a_marker_that_is_also_a_category_is_refused():
    rows = pd.DataFrame({"code": pd.Categorical([5, -999, None] * 40, [5, -999])})
    with pytest.raises(ValueError, match="-999 is a category of column 'code'"):
        gputree.import_model(regressor(rows, [0, 9, 1] * 40, missing=-999))


def test_a_marker_that_float32_rounds_counts_in_both_forms():
    marked = numbers(X).fillna(-999.9).astype(np.float32)
    theirs = regressor(marked, missing=-999.9)
    assert_agree(imported(theirs, marked), theirs, marked.astype(np.float64))
