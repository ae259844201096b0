"""Boosting on a matrix of labels, and on probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier as Reference
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score

import gputree
from tests.samples import numbers, outputs

FEW = {"max_iter": 8, "max_leaf_nodes": 6, "random_state": 0}


def classifier(**options):
    return gputree.HistGradientBoostingClassifier(**FEW | options)


def soft(**options):
    return gputree.HistGradientBoostingRegressor("cross_entropy", **FEW | options)


def test_each_label_has_the_trees_of_scikit_learns_fit_to_it():
    X, y = outputs(300, 2, 3, n_values=20)
    model = classifier().fit(X, y)
    theirs = [Reference(**FEW).fit(X, label) for label in y.T]
    assert_allclose(
        model.predict_proba(X).T, [own.predict_proba(X)[:, 1] for own in theirs], atol=1e-5
    )
    assert_array_equal(model.predict(X).T, [own.predict(X) for own in theirs])
    assert_allclose(expit(model.decision_function(X)), model.predict_proba(X))
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert model.score(X, y) == (model.predict(X) == y).all(axis=1).mean()
    assert model.classes_.tolist() == [0, 1, 2]


def test_stages_files_warm_starts_and_shap_values_agree(tmp_path):
    X, y = outputs(300, 2, 3)
    y = pd.DataFrame(y == 1)
    model = classifier().fit(X, y)
    model.save(tmp_path / "m")
    assert_array_equal(gputree.load(tmp_path / "m").predict(X), model.predict(X), strict=True)
    assert_array_equal(model.predict_proba(X[:1]), model.predict_proba(X)[:1])
    shorter = classifier(max_iter=3, warm_start=True).fit(X, y)
    assert_array_equal(list(model.staged_predict_proba(X))[2], shorter.predict_proba(X))
    assert_array_equal(list(model.staged_predict(X))[2], shorter.predict(X))
    assert shorter.set_params(max_iter=8).fit(X, y).fingerprint_ == model.fingerprint_
    sums = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(sums, model.decision_function(X), atol=1e-12)


@pytest.mark.parametrize("constant", [0, 1])
def test_a_constant_label_keeps_its_column_and_does_not_stop_the_fit(constant):
    (X, y), (rows, truth) = outputs(300, 2, 3), outputs(200, 2, 3, seed=1)
    y[:, 1] = truth[:, 1] = constant
    truth[0, 1] = 1 - constant
    model = classifier(n_iter_no_change=2).fit(X, y, X_val=rows, y_val=truth)
    assert (model.predict(rows)[:, 1] == constant).all()
    assert_allclose(model.predict_proba(rows)[:, 1], constant, atol=1e-12)
    assert model.n_iter_ == 8
    scores = model.decision_function(rows)
    loss = np.mean(np.logaddexp(0, scores) - truth * scores)
    assert model.validation_score_[-1] == pytest.approx(-loss)


def test_a_label_with_one_row_is_never_held_out():
    X, y = outputs(100, 2, 3)
    y[:, 2] = np.arange(100) == 7
    for seed in range(8):
        model = classifier(early_stopping=True, validation_fraction=0.5, random_state=seed)
        assert model.fit(X, y).predict_proba(X)[7, 2] > 0.005


def test_scikit_learns_scorers_read_the_labels():
    (X, y), (rows, truth) = outputs(300, 2, 3), outputs(200, 2, 3, seed=1)
    model = classifier(scoring=["roc_auc", "accuracy"]).fit(X, y, eval_set={"new": (rows, truth)})
    scores = model.evals_result_["new"]
    assert scores["roc_auc"][-1] == pytest.approx(
        roc_auc_score(truth, model.decision_function(rows))
    )
    assert scores["accuracy"][-1] == model.score(rows, truth)
    with pytest.raises(ValueError, match="would take several labels for the classes"):
        classifier(scoring="neg_log_loss").fit(X, y)
    assert cross_val_score(classifier(), X, y, cv=2, scoring="f1_micro").min() > 0.6


def test_class_weights_multiply():
    X, y = outputs(300, 2, 2)
    by_class = classifier(class_weight=[{1: 2}, {0: 3}]).fit(X, y)
    weights = (1 + y[:, 0]) * (3 - 2 * y[:, 1])
    assert by_class.fingerprint_ == classifier().fit(X, y, sample_weight=weights).fingerprint_


@pytest.mark.parametrize("options", [{}, {"cv": 3}])
def test_the_automatic_boosters_take_labels_and_probabilities(options):
    (X, y), (rows, truth) = outputs(300, 2, 2), outputs(1000, 2, 2, seed=1)
    quick = {"learning_rate": 0.3, "n_iter_no_change": 3, "random_state": 0, **options}
    labels = gputree.AutoBoostingClassifier(**quick).fit(X, y)
    shares = gputree.AutoBoostingRegressor("cross_entropy", **quick).fit(X, 0.05 + 0.9 * y)
    for predicted in (labels.predict_proba(rows), shares.predict(rows)):
        assert log_loss(truth.ravel(), predicted.ravel()) < 0.55


def test_a_matrix_of_other_values_is_refused():
    X, y = outputs(100, 2, 3)
    wrong = y.copy()
    wrong[4, 2] = 2
    with pytest.raises(ValueError, match=r"0 or 1, but y\[:, 2\] is 2 in row 4"):
        classifier().fit(X, wrong)
    with pytest.raises(ValueError, match=r"y_val\[:, 2\] is 2 in row 4"):
        classifier().fit(X, y, X_val=X, y_val=wrong)
    with pytest.raises(ValueError, match=r"y\[:, 0\] is '[01]' in row 0"):
        classifier().fit(X, y.astype(str))


def test_a_probability_is_two_weighted_rows_of_scikit_learns_classifier():
    X, y = numbers(n_values=20)
    p = y / (1 + y)
    doubled = np.vstack([X, X]), np.repeat([1, 0], len(p)), np.concatenate([p, 1 - p])
    theirs = Reference(**FEW, min_samples_leaf=40).fit(*doubled)
    assert_allclose(soft().fit(X, p).predict(X), theirs.predict_proba(X)[:, 1], atol=1e-5)


def test_the_raw_scores_of_probabilities_are_log_odds(tmp_path):
    X, y = numbers()
    p = y / (1 + y)
    model = soft().fit(X, p)
    model.save(tmp_path / "m")
    assert_array_equal(gputree.load(tmp_path / "m").predict(X), model.predict(X))
    sums = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(expit(sums), model.predict(X))
    explained = soft().fit(X, p, offset=logit(p) - 3)
    assert_allclose(explained.predict(X, offset=logit(p) - 3), p, rtol=1e-6)


def test_tiny_probabilities_are_learnt():
    X = numbers()[0]
    p = np.where(X[:, 0] > 0, 1e-7, 1e-8)
    assert_allclose(soft(max_iter=100, max_bins=400).fit(X, p).predict(X), p, rtol=0.01)


@pytest.mark.parametrize("constant", [0.0, 1.0])
def test_constant_probabilities_are_predicted(constant):
    X = numbers()[0]
    assert_allclose(soft().fit(X, np.full(len(X), constant)).predict(X), constant, atol=1e-12)


def test_a_target_that_is_no_probability_is_refused():
    with pytest.raises(ValueError, match=r"from 0 to 1, but y is 1\.5 in row 2"):
        soft().fit([[0], [1], [2]], [0, 1, 1.5])


@pytest.mark.parametrize("model", [classifier(), soft()], ids=["labels", "probabilities"])
def test_both_back_ends_give_the_same_model(model, cuda):
    X, y = outputs(300, 2, 3)
    y[:, 2] = 0
    model = clone(model).set_params(max_iter=3, early_stopping=True)
    on_cpu, on_cuda = (clone(model).set_params(device=d).fit(X, y) for d in ("cpu", "cuda"))
    assert on_cpu.fingerprint_ == on_cuda.fingerprint_
    assert_array_equal(on_cpu.validation_score_, on_cuda.validation_score_)
    for method in ("predict", "predict_proba" if hasattr(model, "predict_proba") else "predict"):
        assert_array_equal(getattr(on_cpu, method)(X), getattr(on_cuda, method)(X))
