"""The scores of a booster's rounds, callbacks, the best round, and cutting off later ones."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import gputree
from gputree import HistGradientBoostingClassifier as Classifier
from gputree import HistGradientBoostingRegressor as Regressor
from tests.samples import numbers

X, Y = numbers(200, n_classes=2)
NEAR = numbers(120, n_classes=2, seed=1)
FAR = numbers(90, n_classes=2, seed=2)
FAR[1][::8] ^= 1  # With some wrong labels, the loss on these rows soon rises again.


def booster(**parameters):
    """It overfits within its rounds."""
    usual = {"max_iter": 12, "learning_rate": 0.7, "max_leaf_nodes": 8, "min_samples_leaf": 3}
    return Classifier(**usual | {"early_stopping": False, "random_state": 0} | parameters)


def staged(metric, model, X, y, weights=None):
    return [metric(y, p[:, 1], sample_weight=weights) for p in model.staged_predict_proba(X)]


def reloaded(model, folder):
    model.save(folder / "model.gputree")
    return gputree.load(folder / "model.gputree")


def history(model):
    return {
        (name, metric): scores.tolist()
        for name, metrics in model.evals_result_.items()
        for metric, scores in metrics.items()
    }


def hits(model, X, y):
    return np.sum(model.predict(X) == y)


# Validation sets and metrics


def test_every_set_has_every_metric_after_every_round():
    weights = np.arange(90) % 4 + 1.0
    sets = {"near": NEAR, "far": (*FAR, weights)}
    model = booster(scoring=["loss", "roc_auc"], max_iter=4).fit(X, Y, eval_set=sets)
    assert list(model.evals_result_) == ["train", "near", "far"]
    for name, rows in {"train": (X, Y), **sets}.items():
        scores = model.evals_result_[name]
        assert -scores["loss"][1:] == pytest.approx(staged(log_loss, model, *rows))
        assert scores["roc_auc"] == pytest.approx([0.5, *staged(roc_auc_score, model, *rows)])
    assert np.array_equal(model.validation_score_, model.evals_result_["far"]["loss"])
    assert model.fingerprint_ == booster(max_iter=4).fit(X, Y).fingerprint_


def test_early_stopping_follows_the_first_metric_of_the_last_set():
    stopping = {"early_stopping": True, "n_iter_no_change": 2}
    both = booster(scoring=["loss", "accuracy"], **stopping).fit(X, Y, eval_set=[(X, Y), FAR])
    alone = booster(**stopping).fit(X, Y, X_val=FAR[0], y_val=FAR[1])
    assert list(both.evals_result_) == ["train", "validation_0", "validation_1"]
    assert both.fingerprint_ == alone.fingerprint_
    assert both.n_iter_ == both.best_iteration_ + 2 < 12


def test_a_fit_that_scores_nothing_has_no_history():
    model = booster().fit(X, Y)
    assert model.evals_result_ == {}
    assert model.best_iteration_ == 12


def test_the_history_keeps_its_names_when_scoring_is_changed_later():
    model = booster(scoring="roc_auc", max_iter=2).fit(X, Y, eval_set=[FAR])
    before = history(model)
    assert history(model.set_params(scoring="accuracy")) == before


@pytest.mark.parametrize("names", [("2024", "2024/25"), ("a/b", "loss")])
def test_a_set_may_have_a_slash_in_its_name(names):
    model = booster(scoring=["loss", "accuracy"], max_iter=2)
    model.fit(X, Y, eval_set=dict(zip(names, [NEAR, FAR], strict=True)))
    assert list(history(model)) == [(n, m) for n in ("train", *names) for m in ("loss", "accuracy")]
    assert -model.validation_score_[1:] == pytest.approx(staged(log_loss, model, *FAR))


def test_a_set_named_train_takes_the_place_of_the_training_sample():
    model = booster().fit(X, Y, eval_set={"train": NEAR, "test": FAR})
    assert -model.train_score_[1:] == pytest.approx(staged(log_loss, model, *NEAR))
    assert -model.validation_score_[1:] == pytest.approx(staged(log_loss, model, *FAR))


@pytest.mark.parametrize(
    ("scoring", "arguments", "message"),
    [
        ("loss", {"eval_set": [X]}, "'validation_0' of eval_set is not a tuple"),
        ("loss", {"eval_set": {"far": (X, Y[:5])}}, "y of far"),
        ("loss", {"eval_set": [(X, Y + 1)]}, "2, which is not a class"),
        ("loss", {"eval_set": {"validation": FAR}, "X_val": X, "y_val": Y}, "X_val"),
        ("loss", {"X_val": X}, "X_val and y_val go together"),
        ([], {}, "scoring is empty"),
        (["loss", "auc"], {"eval_set": [FAR]}, "'auc'"),
    ],
)
def test_validation_that_makes_no_sense_is_named(scoring, arguments, message):
    with pytest.raises(ValueError, match=message):
        booster(scoring=scoring, early_stopping=True).fit(X, Y, **arguments)


# Callbacks


def test_a_callback_sees_each_round_once_with_its_scores():
    calls = []
    model = booster(
        scoring=["loss", "accuracy"], max_iter=3, callbacks=[lambda *a: calls.append(a)]
    )
    model.fit(X, Y, eval_set={"far": FAR})
    assert [number for number, _ in calls] == [1, 2, 3]
    assert list(calls[0][1]) == ["train", "train/accuracy", "far", "far/accuracy"]
    assert [-scores["far"] for _, scores in calls] == pytest.approx(staged(log_loss, model, *FAR))
    assert calls[-1][1]["train/accuracy"] == model.score(X, Y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_true_result_ends_the_fit_after_that_round(n_classes):
    X, y = numbers(200, n_classes)
    model = booster().fit(X, y, callbacks=[lambda number, scores: number == 5])
    assert model.fingerprint_ == booster(max_iter=5).fit(X, y).fingerprint_
    assert len(model.train_score_) == 6


def test_an_exception_in_a_callback_leaves_the_earlier_model():
    model = booster().fit(X, Y)
    before = model.fingerprint_
    with pytest.raises(ZeroDivisionError):
        model.fit(*FAR, callbacks=[lambda number, scores: 1 / (number - 3) > 9])
    assert model.fingerprint_ == before


@pytest.mark.parametrize("callbacks", [["print"], print])
def test_callbacks_must_be_a_list_of_functions(callbacks):
    with pytest.raises((TypeError, ValueError), match="callbacks"):
        booster().fit(X, Y, callbacks=callbacks)


@pytest.mark.parametrize(
    "scoring", [hits, [hits, "loss"], {"hits": lambda *a: hits(*a), "auc": "roc_auc"}]
)
def test_a_model_with_callables_saves_with_its_history(scoring, tmp_path):
    model = booster(scoring=scoring, max_iter=3, callbacks=[lambda number, scores: False])
    model.fit(X, Y, eval_set={"far": FAR})
    loaded = reloaded(model, tmp_path)
    assert loaded.fingerprint_ == model.fingerprint_
    assert history(loaded) == history(model)
    assert loaded.evals_result_["far"]["hits"][-1] == hits(model, *FAR)
    assert model.scoring is scoring


# The best round


def test_keep_best_keeps_the_rounds_of_least_validation_loss(tmp_path):
    whole = booster().fit(X, Y, eval_set=[FAR])
    best = np.argmin(staged(log_loss, whole, *FAR)) + 1
    assert whole.best_iteration_ == best < whole.n_iter_
    model = booster(keep_best=True).fit(X, Y, eval_set=[FAR])
    for copy in (model, reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert copy.n_iter_ == copy.best_iteration_ == best
        assert copy.fingerprint_ == booster(max_iter=best).fit(X, Y).fingerprint_
        assert history(copy) == history(whole)


def test_keep_best_holds_rows_out_when_it_is_given_none():
    model = booster(keep_best=True, validation_fraction=0.3).fit(X, Y)
    assert len(model.validation_score_) == 13
    assert model.n_iter_ == model.validation_score_[1:].argmax() + 1 < 12


def test_keep_best_leaves_one_round_when_none_helps():
    model = booster(keep_best=True).fit(X, Y, eval_set=[(X, 1 - Y)])
    assert model.n_iter_ == model.best_iteration_ == 1


@pytest.mark.parametrize(("kind", "n_classes"), [(Regressor, 0), (Classifier, 3)])
def test_a_truncated_model_is_that_of_a_shorter_fit(kind, n_classes, tmp_path):
    X, y = numbers(200, n_classes)
    whole, short = (kind(max_iter=n).fit(X, y, eval_set=[(X[:50], y[:50])]) for n in (7, 3))
    cut = reloaded(whole.truncate(3), tmp_path)
    assert cut.fingerprint_ == short.fingerprint_
    assert history(cut) == history(short)
    assert whole.n_iter_ == 7
    assert len(whole.validation_score_) == 8


@pytest.mark.parametrize("n_rounds", [0, -1, 13, 2.5, None])
def test_truncate_names_the_range_of_rounds(n_rounds):
    with pytest.raises(ValueError, match="Use 1 to 12"):
        booster().fit(X, Y).truncate(n_rounds)


# Warm starts


@pytest.mark.parametrize("shorten", ["truncate", "keep_best", "callback"])
def test_a_warm_start_from_a_shortened_fit_gives_the_whole_fit(shorten, tmp_path):
    options = {"scoring": ["loss", "accuracy"], "subsample": 0.8, "max_iter": 8}
    whole = booster(**options).fit(X, Y, eval_set=[NEAR, FAR])
    model = booster(keep_best=shorten == "keep_best", **options)
    callbacks = [lambda number, scores: number == 3] if shorten == "callback" else []
    model.fit(X, Y, eval_set=[NEAR, FAR], callbacks=callbacks)
    model = reloaded(model.truncate(3) if shorten == "truncate" else model, tmp_path)
    first = model.n_iter_ + 1
    assert first < 8
    seen = []
    model.set_params(warm_start=True, keep_best=False)
    model.fit(X, Y, eval_set=[NEAR, FAR], callbacks=[lambda number, _: seen.append(number)])
    assert seen == list(range(first, 9))
    assert model.fingerprint_ == whole.fingerprint_
    assert history(model) == history(whole)


@pytest.mark.parametrize("keep_best", [False, True])
def test_the_best_round_is_found_when_scoring_begins_at_a_warm_start(keep_best):
    best = np.argmin(staged(log_loss, booster(learning_rate=0.4).fit(X, Y), *FAR)) + 1
    assert 2 < best < 12
    model = booster(learning_rate=0.4, max_iter=2, warm_start=True).fit(X, Y)
    model.set_params(max_iter=12, keep_best=keep_best).fit(X, Y, eval_set=[FAR])
    assert model.best_iteration_ == best
    assert model.n_iter_ == (best if keep_best else 12)
    assert model.truncate(best).validation_score_[-1] == model.validation_score_.max()


def test_scores_of_another_metric_do_not_choose_the_best_round():
    model = booster(max_iter=1, scoring="accuracy", warm_start=True).fit(X, Y, eval_set=[FAR])
    model.set_params(max_iter=2).fit(X, Y, eval_set=[FAR])
    model.set_params(max_iter=12, scoring="loss").fit(X, Y, eval_set=[FAR])
    assert model.best_iteration_ == np.argmin(staged(log_loss, model, *FAR)[1:]) + 2


def test_the_history_and_the_best_round_are_the_same_on_cuda(cuda):
    on_cpu, on_cuda = (
        booster(scoring=["loss", "roc_auc"], max_iter=4, keep_best=True, device=device).fit(
            X, Y, eval_set=[NEAR, FAR], callbacks=[lambda number, scores: number == 3]
        )
        for device in ("cpu", "cuda")
    )
    assert on_cuda.fingerprint_ == on_cpu.fingerprint_
    assert history(on_cuda) == history(on_cpu)
