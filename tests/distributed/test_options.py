"""Each training option gives, on a cluster, the model of a fit in memory."""

import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupShuffleSplit

import gputree
from gputree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from gputree.kernels import devices
from tests.data.scattered import awkward_table
from tests.distributed.conftest import assert_tasks_end
from tests.emulator import emulated_gpu

pytest.importorskip("distributed")
from gputree.distributed import fit, predict

FEW = {"max_iter": 3, "max_leaf_nodes": 5, "random_state": 0}
RISING = {"monotonic_cst": {"smooth": 1, "gappy": -1}}


class PseudoHuber:
    def gradients(self, y, raw):
        root = np.sqrt(1 + (raw - y) ** 2)
        return (raw - y) / root, 1 / (root * root * root)

    def value(self, y, raw):
        return np.sqrt(1 + (raw - y) ** 2) - 1


def booster(loss="squared_error", **options):
    return HistGradientBoostingRegressor(loss, **{**FEW, **options})


def table():
    """With a column of many categories and an ordered one. Its numbers are positive."""
    X, labels, numbers, weights = awkward_table(900)
    X["code"] = [f"c{rank // 23}" for rank in np.argsort(np.argsort(numbers + X["smooth"]))]
    X["grade"] = pd.Categorical(np.clip(numbers, 0, 3).astype(int), range(6), ordered=True)
    return X, labels, numbers - numbers.min(), weights


MODELS = {
    "constraints": booster(**RISING, interaction_cst=[[0, 4], [3, 6, 7]]),
    "monotonic quantile": booster("absolute_error", **RISING),
    "monotonic tree": DecisionTreeRegressor(max_depth=4, **RISING),
    "monotonic forest": RandomForestRegressor(2, **RISING),
    "penalties": booster(
        l1_regularization=1,
        min_child_weight=9,
        min_split_gain=0.1,
        max_delta_step=1,
        max_features_per_tree=0.6,
    ),
    "huber": booster("huber"),
    "tweedie": booster("tweedie", early_stopping=True),
    "own loss": booster(PseudoHuber(), early_stopping=True),
    "best round": booster(learning_rate=1.9, max_iter=6, keep_best=True),
    "own scorer": booster(early_stopping=True, scoring=lambda m, X, y, **_: m.score(X, y)),
    "poisson tree": DecisionTreeRegressor(criterion="poisson", max_depth=4),
    "median tree": DecisionTreeRegressor(criterion="absolute_error", max_depth=3),
    "all subsets": DecisionTreeClassifier(max_depth=3, max_exhaustive_categories=None),
    "many categories, classes": HistGradientBoostingClassifier(**FEW, early_stopping=True),
    "many categories, adaboost": gputree.AdaBoostClassifier(n_estimators=3),
    "many categories, ordinals": gputree.AutoBoostingRegressor(**FEW),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_option_changes_no_bit(client, partitioned, name):
    """Binning on the cluster is slow, and matters only for many categories."""
    X, labels, numbers, weights = table()
    model = clone(MODELS[name]).set_params(random_state=0)
    y = labels if is_classifier(model) else numbers
    expected = clone(model).fit(X, y, weights)
    rows = partitioned(X) if "many categories" in name else gputree.Dataset(X, y, weights)
    fit(model, rows, y, weights, client)
    assert model.fingerprint_ == expected.fingerprint_
    np.testing.assert_equal(*(getattr(m, "evals_result_", None) for m in (model, expected)))


@pytest.mark.parametrize(
    ("policy", "model"),
    [
        ("keep", HistGradientBoostingClassifier(**FEW)),
        ("keep", DecisionTreeRegressor(max_depth=3)),
        ("keep", RandomForestRegressor(2)),
        ("drop", booster()),
        ("drop", RandomForestRegressor(2)),
        ("absolute", booster()),
    ],
)
def test_negative_weights(client, partitioned, policy, model):
    X, labels, numbers, weights = table()
    weights[::9] *= -1
    model = clone(model).set_params(negative_weights=policy, random_state=0)
    y = labels if is_classifier(model) else numbers
    expected = clone(model).fit(X, y, weights).fingerprint_
    assert (
        fit(model, partitioned(X, [400]), y, partitioned(weights, [7]), client).fingerprint_
        == expected
    )


@pytest.mark.parametrize(
    "model",
    [booster(early_stopping=True), DecisionTreeClassifier(max_depth=3), RandomForestRegressor(2)],
    ids=["boosting", "tree", "forest"],
)
def test_several_outputs(client, partitioned, model):
    X, labels, numbers, weights = table()
    y = pd.DataFrame({"a": labels if is_classifier(model) else numbers, "b": numbers // 2})
    model = clone(model).set_params(random_state=0)
    expected = clone(model).fit(X, y, weights)
    fit(model, partitioned(X, [400]), partitioned(y, [7]), weights, client)
    assert model.fingerprint_ == expected.fingerprint_
    predicted = client.compute(predict(model, partitioned(X, [400, 400])), sync=True)
    np.testing.assert_array_equal(predicted, expected.predict(X))


@pytest.mark.parametrize("task", ["quantiles", "probabilities", "labels"])
def test_quantiles_probabilities_and_labels(client, partitioned, task):
    X, _, numbers, weights = table()
    model, y = {
        "quantiles": (booster("quantile", quantile=[0.2, 0.5, 0.8]), numbers),
        "probabilities": (booster("cross_entropy"), numbers / (1 + numbers)),
        "labels": (HistGradientBoostingClassifier(**FEW), numbers[:, None] > [2, 4, np.inf]),
    }[task]
    expected = clone(model.set_params(early_stopping=True)).fit(X, y, weights)
    fit(model, gputree.Dataset(X, y, weights), client=client)
    assert model.fingerprint_ == expected.fingerprint_
    lazy = predict(model, partitioned(X, [400, 400]), proba=task == "labels")
    wanted = expected.predict_proba(X) if task == "labels" else expected.predict(X)
    np.testing.assert_array_equal(client.compute(lazy, sync=True), wanted)


def test_an_automatic_booster_tells_apart_more_categories_than_max_bins(client, partitioned):
    X, _, y, _ = table()
    X["code"] = [f"c{rank // 3}" for rank in np.argsort(np.argsort(y))]
    model = gputree.AutoBoostingRegressor(random_state=0)
    expected = clone(model).fit(X, y)
    fit(model, partitioned(X, [400]), y, client=client)
    assert model._model.schema.categories[6].n_codes == 300
    assert model.fingerprint_ == expected.fingerprint_
    assert model.chosen_params_ == expected.chosen_params_


def test_offsets_and_validation_sets_may_be_dask_collections(client, partitioned):
    X, _, y, weights = table()
    offset = np.sin(np.arange(900))

    def arguments(lazy):
        other = lazy(X[:200]), lazy(y[:200]), None, offset[:200]
        single = {"X_val": lazy(X[700:]), "y_val": y[700:], "offset_val": lazy(offset[700:])}
        return {"offset": lazy(offset), "eval_set": {"other": other}, **single}

    model = booster("poisson", scoring=["loss", "r2"])
    expected = clone(model).fit(X, y, weights, **arguments(lambda table: table))
    fit(model, partitioned(X), y, weights, client, **arguments(partitioned))
    assert model.fingerprint_ == expected.fingerprint_
    np.testing.assert_equal(model.evals_result_, expected.evals_result_)


def test_a_tree_with_validation_rows_and_a_dataset_with_another_y(client):
    X, y, numbers, _ = table()
    model = DecisionTreeClassifier(n_iter_no_change=2, max_depth=8)
    validation = {"X_val": X[::3], "y_val": y[::3]}
    expected = clone(model).fit(X, y, **validation).fingerprint_
    fit(model, gputree.Dataset(X, numbers), y, client=client, **validation)
    assert model.fingerprint_ == expected


def test_callbacks_run_once_a_round_in_the_callers_thread_and_can_stop(client, partitioned):
    X, _, y, _ = table()
    lock = threading.Lock()  # It cannot be pickled.
    calls = []

    def note(round_number, scores):
        with lock:
            calls.append((round_number, scores, threading.get_ident()))

    model = booster(max_iter=9, callbacks=[note])
    options = {"callbacks": [lambda round_number, scores: round_number == 4]}
    expected = clone(model).fit(X, y, **options).fingerprint_
    assert fit(model, partitioned(X), y, client=client, **options).fingerprint_ == expected
    assert model.n_iter_ == 4
    assert calls[4:] == calls[:4]
    assert model.callbacks == [note]


def test_a_callbacks_error_is_the_callers_and_frees_the_workers(client, partitioned):
    X, _, y, _ = table()

    def prune(round_number, scores):
        raise TimeoutError("pruned")

    with pytest.raises(TimeoutError, match="pruned"):
        fit(booster(callbacks=[prune]), gputree.Dataset(X, y), client=client)
    assert_tasks_end(client.cluster)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (booster(), {"offset": [0.0, 1.0]}, "X has 900 rows and offset has 2"),
        (booster(), {"offset": np.zeros((900, 2))}, "Give a raw score for each row"),
        (booster(), {"sample_weight": 0.0}, "zero in row 0 and all others"),
        (booster(), {"groups": "town"}, "not a name"),
        (booster(), {"eval_set": [(table()[0], [0.0])]}, "and y of validation_0 has 1"),
        (booster(), {"eval_set": [(table()[0][:0], [])]}, "validation_0 has no rows"),
        (booster(), {"callbacks": [3]}, "callbacks holds a int"),
        (RandomForestRegressor(2), {"offset": 1}, "has no argument 'offset'"),
        (booster(monotonic_cst={"town": 1}), {}, "'town'"),
        (booster(), {"sample_weight": np.arange(900) - 1.0}, r"is -1\.0 in row 0"),
    ],
)
def test_nonsense_is_named(client, partitioned, model, options, message):
    X, _, y, _ = table()
    with pytest.raises((ValueError, TypeError), match=message):
        fit(model, partitioned(X, []), y, client=client, **options)


def test_workers_that_share_a_card_get_a_warning(client, partitioned):
    X, y = np.arange(90.0)[:, None], np.arange(90) > 40
    with emulated_gpu(), pytest.warns(UserWarning, match="3 workers share one GPU.*CUDACluster"):
        fit(DecisionTreeClassifier(max_depth=1), partitioned(X, [30, 60]), y, client=client)


@pytest.mark.filterwarnings("error::UserWarning")
def test_workers_with_a_card_each_get_none(client, partitioned, monkeypatch):
    cards = iter("012")
    monkeypatch.setattr(devices, "gpu_identity", lambda index: next(cards))
    X, y = np.arange(90.0)[:, None], np.arange(90) > 40
    with emulated_gpu():
        fit(DecisionTreeClassifier(max_depth=1), partitioned(X, [30, 60]), y, client=client)
    assert next(cards, None) is None


def test_a_card_is_known_by_its_entry_in_cuda_visible_devices(monkeypatch):
    """dask-cuda gives each worker the same list, rotated."""

    def identity(visible, index):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return devices.gpu_identity(index)

    with emulated_gpu(devices=2):
        assert identity("0,1", 1) == identity("1,0", 0) != identity("0,1", 0)


@pytest.mark.parametrize("model", [booster(), RandomForestRegressor(2)], ids=["booster", "forest"])
def test_a_warm_start_with_new_categories_and_weights(client, partitioned, model):
    codes = np.arange(600.0)[:, None] % 5
    y, weights = codes[:, 0] ** 2, 1 + codes[:, 0]
    size = {key: 6 for key in ("max_iter", "n_estimators") if key in model.get_params()}
    model = clone(model).set_params(warm_start=True, categorical_features=[0], random_state=0)
    ours, expected = (clone(model).fit(3 + codes % 3, y).set_params(**size) for _ in range(2))
    fit(ours, partitioned(codes, [400]), y, weights, client)
    assert ours.fingerprint_ == expected.fit(codes, y, weights).fingerprint_
    assert ours.expected_value_ == expected.expected_value_


@pytest.mark.parametrize(
    ("role", "options"),
    [
        ("groups", {"early_stopping": True}),
        ("times", {"cv": 2}),
        ("groups", {"cv": GroupShuffleSplit(2, train_size=0.5, test_size=0.3)}),
    ],
)
def test_groups_times_and_folds_span_the_workers(client, partitioned, role, options):
    X, _, numbers, weights = table()
    names = np.arange(len(X)) * 7 % 40
    expected = booster(**options).fit(X, numbers, weights, **{role: names})
    data = gputree.Dataset(X, numbers, weights)
    model = fit(booster(**options), data, client=client, **{role: partitioned(names)})
    assert model.fingerprint_ == expected.fingerprint_
    for name in ("validation_score_", "oof_prediction_"):
        np.testing.assert_equal(*(getattr(m, name, None) for m in (model, expected)))


def test_ordered_categories_as_times_and_one_number_as_the_offset(client, partitioned):
    X, _, y, _ = table()
    months = ["May", "June", "July"]
    times = pd.Series(pd.Categorical.from_codes(np.arange(900) % 3, months, ordered=True))
    model = booster(early_stopping=True)
    expected = clone(model).fit(X, y, times=times, offset=2).fingerprint_
    fit(model, partitioned(X), y, client=client, times=partitioned(times, [7]), offset=2)
    assert model.fingerprint_ == expected


def test_a_validation_set_of_one_partition_or_a_dataset(client, partitioned):
    X, y, _, _ = table()
    data = gputree.Dataset(X, y)
    model = HistGradientBoostingClassifier(**FEW)
    expected = clone(model).fit(data, eval_set=[(X, y), data[:2]])
    fit(model, data, client=client, eval_set=[(partitioned(X, []), y), data[:2]])
    np.testing.assert_equal(model.evals_result_, expected.evals_result_)


@pytest.mark.filterwarnings("ignore:3 workers share one GPU")
def test_a_table_its_labels_and_a_validation_set_in_partitions_on_a_gpu(client, partitioned):
    """It is emulated only, since Dask needs RMM or Numba's CUDA to move a real CuPy array."""

    def on_gpu(array):
        import cupy

        return partitioned(array, [90, 90]).map_blocks(cupy.asarray, meta=array[:0])

    X = np.random.default_rng(0).random((200, 3))
    y, weights = X[:, 0] > 0.5, np.arange(200) % 4
    model = HistGradientBoostingClassifier(max_iter=1, max_depth=1, max_bins=8, random_state=0)
    expected = clone(model).set_params(device="cpu").fit(X, y, weights, eval_set=[(X, y)])
    with emulated_gpu():
        fit(model, *map(on_gpu, (X, y, weights)), client, eval_set=[(on_gpu(X), on_gpu(y))])
    assert model.fingerprint_ == expected.fingerprint_
    np.testing.assert_equal(model.evals_result_, expected.evals_result_)


def test_a_workers_warning_reaches_the_caller(client, partitioned):
    X, y, _, _ = table()
    model = HistGradientBoostingClassifier(**FEW, scoring="roc_auc_ovr")
    with pytest.warns(UserWarning, match="A set of 200 scored rows lacks one of the classes"):
        fit(model, gputree.Dataset(X, y), client=client, eval_set=[(X[:200], y[:200])])
