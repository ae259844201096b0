"""The built-in metrics of a booster's rounds. The oracles are scikit-learn's scorers."""

import numpy as np
import pytest
from sklearn.metrics import get_scorer

from gputree import HistGradientBoostingClassifier as Classifier
from gputree import HistGradientBoostingRegressor as Regressor
from gputree.estimators._boosting.eval_sets import EvalSets
from tests.emulator import emulated_gpu

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 3))
SIGNAL = X[:, 0] + X[:, 1] ** 2 + RANDOM.normal(size=600)
WEIGHTS = RANDOM.exponential(size=600) * (RANDOM.random(600) < 0.9)
SMALL = {"max_iter": 4, "max_leaf_nodes": 4, "early_stopping": False}  # so that many rows tie
BINARY = ["roc_auc", "roc_auc_ovr", "average_precision", "accuracy"]
ERRORS = ["neg_root_mean_squared_error", "neg_mean_squared_error", "neg_mean_absolute_error"]
CASES = {
    "two classes": (Classifier(), (SIGNAL > 1).astype(int), BINARY),
    "the label 1 first": (Classifier(), (SIGNAL > 1) + 1, BINARY),
    "three classes": (Classifier(), np.digitize(SIGNAL, [0, 2]), BINARY[1:]),
    "numbers": (Regressor(), SIGNAL, ERRORS),
    "counts": (Regressor("poisson"), np.abs(SIGNAL).round(), ERRORS),
    "two outputs": (Regressor(), np.column_stack([SIGNAL, 9 * X[:, 2]]), ERRORS),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_each_round_scores_as_in_scikit_learn_without_calling_it(case, weights, monkeypatch):
    monkeypatch.delattr(EvalSets, "_of_scikit_learn")
    model, y, names = CASES[case]
    model.set_params(scoring=names, **SMALL).fit(X, y, weights, eval_set=[(X, y, weights)])
    for name in names:
        for n_rounds in (1, 4):
            expected = get_scorer(name)(model.truncate(n_rounds), X, y, sample_weight=weights)
            for scores in model.evals_result_.values():
                assert scores[name][n_rounds] == pytest.approx(expected, rel=1e-12)


def test_the_error_rate_is_negated_and_takes_text_labels():
    y = np.where(SIGNAL > 1, "yes", "no")
    model = Classifier(scoring=["error_rate", "average_precision"], **SMALL)
    scores = model.fit(X, y, eval_set=[(X, y)]).evals_result_["validation_0"]
    assert scores["error_rate"][-1] == pytest.approx(-np.mean(model.predict(X) != y))
    assert scores["average_precision"][0] == pytest.approx(np.mean(y == "yes"))


def test_negative_weights_count_against_their_pairs():
    y, weights = SIGNAL > 1, np.where(X[:, 2] > 1.3, -0.5, 1.0)
    model = Classifier(scoring="roc_auc", negative_weights="keep", **SMALL)
    scores = model.fit(X, y, weights, eval_set=[(X, y, weights)]).decision_function(X)
    wins = 0.5 + 0.5 * np.sign(scores[y, None] - scores[~y])
    expected = np.average(wins, weights=np.outer(weights[y], weights[~y]))
    assert model.validation_score_[-1] == pytest.approx(expected, rel=1e-12)


def test_a_set_of_one_class_is_named_and_stops_nothing():
    y = SIGNAL > 1
    model = Classifier(scoring="roc_auc", max_iter=5, n_iter_no_change=1)
    with pytest.warns(UserWarning, match="lacks one of the classes"):
        model.fit(X, y, X_val=X[y], y_val=y[y])
    assert model.n_iter_ == 5
    assert np.isnan(model.validation_score_).all()


@pytest.mark.parametrize("name", ["error_rate", *BINARY])
def test_a_metric_of_another_task_is_refused(name):
    with pytest.raises(ValueError, match=f"'{name}' cannot judge this HistGradientBoostingReg"):
        Regressor(scoring=name, early_stopping=True).fit(X, SIGNAL)


@pytest.mark.parametrize("case", ["two classes", "three classes", "counts"])
def test_both_back_ends_give_the_same_bits(case, cuda):
    model, y, names = CASES[case]
    model.set_params(**SMALL | {"scoring": [*names, "loss"], "early_stopping": True})
    results = []
    for device in ("cpu", "cuda"):
        model.set_params(device=device, random_state=0).fit(X, y, WEIGHTS)
        history = [list(s) for scores in model.evals_result_.values() for s in scores.values()]
        results.append((model.fingerprint_, history))
    model.set_params(device="cpu")
    assert results[0] == results[1]


def test_a_gpu_keeps_the_validation_scores():
    big, y = np.tile(X, (20, 1)), np.tile(SIGNAL > 1, 20)
    bytes_read = []
    for n_rounds in (1, 3):
        model = Classifier(scoring="roc_auc", device="cuda", **SMALL | {"max_iter": n_rounds})
        with emulated_gpu(checks=False) as card:
            model.fit(X, SIGNAL > 1, eval_set=[(big, y)])
        bytes_read.append(card.bytes_read)
    assert bytes_read[1] - bytes_read[0] < len(big)
