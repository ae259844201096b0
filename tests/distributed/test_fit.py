import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

import gputree
from gputree import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from tests.cli.conftest import run_command
from tests.data.scattered import awkward_table

pytest.importorskip("distributed")
import dask.array as da
import dask.dataframe as dd

from gputree.distributed import _links, fit, predict

FEW = {"max_iter": 3, "max_leaf_nodes": 6}
STOPPING = {**FEW, "early_stopping": True}
MODELS = {
    "bagging": gputree.BaggingClassifier(DecisionTreeClassifier(max_bins=32), 4, max_features=0.7),
    "extra trees": gputree.ExtraTreesRegressor(3, max_depth=6),
    "quantile forest": gputree.QuantileForestRegressor(3),
    "balanced forest": RandomForestClassifier(4, class_weight="balanced"),
    "unlimited tree": DecisionTreeClassifier(),
    "adaboost for numbers": gputree.AdaBoostRegressor(n_estimators=2),
    "entropy": DecisionTreeClassifier(criterion="entropy", max_depth=5, class_weight="balanced"),
    "drawn features": DecisionTreeClassifier(max_depth=5, max_features=4, splitter="random"),
    "best first": DecisionTreeRegressor(max_leaf_nodes=12, min_weight_fraction_leaf=0.01),
    "adaboost": AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=2, class_weight={"early": 3}), n_estimators=3
    ),
    "early stopping": HistGradientBoostingClassifier(**STOPPING),
    "named scorer": HistGradientBoostingRegressor(**STOPPING, scoring="r2"),
    "AUC": HistGradientBoostingClassifier(**STOPPING, scoring=["roc_auc_ovr", "loss", "accuracy"]),
    "RMSE": HistGradientBoostingRegressor(**STOPPING, scoring="neg_root_mean_squared_error"),
    "one held row": HistGradientBoostingRegressor(**STOPPING, validation_fraction=1),
    "subsample": HistGradientBoostingRegressor(**FEW, subsample=0.5, max_features=0.5),
    "quantile": HistGradientBoostingRegressor("quantile", quantile=0.3, subsample=0.8, **FEW),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_cluster_fits_the_model_of_one_machine(client, partitioned, name):
    X, labels, numbers, weights = awkward_table()
    model = clone(MODELS[name]).set_params(random_state=0)
    y = labels if is_classifier(model) else numbers
    expected = clone(model).fit(X, y, weights)
    assert fit(model, partitioned(X), partitioned(y, [7]), weights, client) is model
    assert model.fingerprint_ == expected.fingerprint_
    assert model._model.schema == expected._model.schema
    for attribute in ("train_score_", "validation_score_", "classes_"):
        np.testing.assert_equal(vars(model).get(attribute), vars(expected).get(attribute))


def test_a_quantile_forest_predicts_its_quantiles_lazily(partitioned):
    X, _, y, _ = awkward_table()
    model = gputree.QuantileForestRegressor(3, random_state=0).fit(X, y)
    bounds = predict(model, partitioned(X), quantiles=[0.1, 0.9]).compute(scheduler="sync")
    assert list(bounds) == [0.1, 0.9]
    np.testing.assert_array_equal(bounds, model.predict(X, [0.1, 0.9]))
    median = predict(model, partitioned(X), quantiles=0.5).compute(scheduler="sync")
    np.testing.assert_array_equal(median, model.predict(X, 0.5))
    with pytest.raises(ValueError, match="needs a QuantileForestRegressor"):
        predict(DecisionTreeRegressor(), partitioned(X), quantiles=0.5)


def test_a_node_is_pure_only_if_its_targets_agree_on_all_workers(client, partitioned):
    X = np.arange(90.0)[:, None]
    y = 1e9 + np.repeat([0.1, 0.1, 0.3], 30)
    model = fit(DecisionTreeRegressor(max_depth=3), partitioned(X, [30, 60]), y, client=client)
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(X), y)


def test_a_table_with_as_many_leaves_or_classes_as_rows(client, partitioned):
    X, y = np.arange(3.0)[:, None], np.arange(3)
    for model in (
        HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=1),
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)),
    ):
        expected = clone(model).fit(X, y).fingerprint_
        assert fit(model, partitioned(X, [1, 2]), y, client=client).fingerprint_ == expected


def test_edges_come_from_samples_and_unseen_values_of_all_partitions(client):
    X = np.random.default_rng(0).standard_cauchy((140_000, 2))
    y = (X[:, 0] > 500) | (X[:, 1] < 0)
    blocks = da.from_array(X, chunks=(60_000, 1))
    model = HistGradientBoostingClassifier(**FEW, random_state=0)
    expected = clone(model).fit(X, y).fingerprint_
    assert fit(model, blocks, y, client=client).fingerprint_ == expected


def test_a_level_larger_than_the_pool(client, partitioned, monkeypatch):
    monkeypatch.setattr("gputree.kernels.cpu.builder._POOL_BYTES", 200_000)
    X, y, _, _ = awkward_table()
    model = fit(DecisionTreeClassifier(max_depth=5), partitioned(X), y, client=client)
    assert model.fingerprint_ == clone(model).fit(X, y).fingerprint_


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (RandomForestClassifier(2), "n_estimators"),
        (HistGradientBoostingClassifier(max_iter=2, max_depth=2), "max_iter"),
    ],
)
def test_a_warm_start_on_a_dataset_with_no_seed(client, model, size):
    X, y, _, weights = awkward_table(900)
    data = gputree.Dataset(X, y, weights)
    model = clone(model)
    fit(model.set_params(warm_start=True), data, client=client)
    fit(model.set_params(**{size: 4}), data, client=client)
    assert model.random_state is None
    expected = clone(model).set_params(random_state=model._fitted_seed).fit(data)
    assert model.fingerprint_ == expected.fingerprint_


def test_out_of_bag_scores(client, partitioned):
    X, y, _, _ = awkward_table(600)
    model = RandomForestClassifier(30, oob_score=True, random_state=0)
    fit(model, partitioned(X), y, client=client)
    assert model.oob_score_ == clone(model).fit(X, y).oob_score_


def test_columns_of_one_parquet_frame(client, tmp_path):
    X, y, _, weights = awkward_table()
    for i, rows in enumerate(np.array_split(np.arange(len(X)), 6)):
        X.assign(y=y, w=weights).iloc[rows].to_parquet(tmp_path / f"{i}.parquet")
    frame = dd.read_parquet(tmp_path)
    model = RandomForestClassifier(2, random_state=0)
    fit(model, frame[list(X)], frame["y"], frame["w"], client)
    assert model.fingerprint_ == clone(model).fit(X, y, weights).fingerprint_


@pytest.mark.parametrize(
    "name", ["balanced forest", "best first", "adaboost", "quantile", "one held row"]
)
def test_workers_with_a_gpu_use_it(cuda, client, partitioned, name):
    X, labels, numbers, _ = awkward_table(300)
    model = clone(MODELS[name]).set_params(random_state=0, max_bins=16)
    y = labels if is_classifier(model) else numbers
    fit(model, partitioned(X, [100, 110]), y, client=client)
    assert model.device_ == "cuda:0"
    assert model.fingerprint_ == clone(model).set_params(device="cpu").fit(X, y).fingerprint_


def test_the_bytes_of_a_tree_are_those_of_its_histograms(client, monkeypatch):
    """The formula of docs/dask.md."""
    sizes = []
    receive = _links.Links.receive

    async def measured(links, rank):
        values = await receive(links, rank)
        sizes.append(values.nbytes)
        return values

    monkeypatch.setattr(_links.Links, "receive", measured)
    X = np.random.default_rng(0).random((6000, 28))
    model = DecisionTreeClassifier(max_depth=3)
    fit(model, da.from_array(X, (2000, 28)), X[:, :9].sum(axis=1) > 4.5, client=client)
    n_messages = 4  # The third worker sends one and receives one, and the others exchange.
    n_histograms = 1 + 1 + 2
    n_values = 28 * 256 * 3
    assert sum(sizes) == pytest.approx(
        n_messages * n_histograms * n_values, rel=0.01
    )  # a byte each


def test_with_no_client_a_cluster_starts_and_stops(partitioned):
    from distributed import LocalCluster

    def running():
        return {cluster for cluster in LocalCluster._instances if cluster.status.name != "closed"}

    X, y, _, _ = awkward_table(600)
    before = running()
    for model in (RandomForestClassifier(2, random_state=0), DecisionTreeClassifier(max_depth=2)):
        assert fit(model, partitioned(X), y).fingerprint_ == clone(model).fit(X, y).fingerprint_
    assert running() == before


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((4, 2)), [0, 1, 0, 1], "call the estimator's own fit"),
        (da.zeros((4, 2), chunks=2), None, "y is None"),
        (da.zeros((4, 2), chunks=2), [0, 1, 0], "X has 4 rows and y has 3"),
        (da.zeros((4, 2), chunks=2), [0, 1, 0, np.nan], "row 3 is nan"),
        (da.zeros((4, 2), chunks=2), [0, 1, 0, 0.5], "Row 3 of y is 0.5"),
        (da.zeros((0, 2)), [], "has no rows"),
    ],
)
def test_bad_input(client, X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(RandomForestClassifier(2), X, y, client=client)


def test_predictions_are_lazy_and_keep_the_index(client, partitioned):
    X, y, numbers, _ = awkward_table(600)
    X.index += 1000
    model = RandomForestClassifier(3).fit(X, y)
    classes, shares = (predict(model, partitioned(X), proba=proba) for proba in (False, True))
    classes, shares = client.compute([classes, shares], sync=True)
    assert (classes.tolist(), list(classes.index)) == (model.predict(X).tolist(), list(X.index))
    assert list(shares) == ["early", "high", "low"]
    np.testing.assert_array_equal(shares, model.predict_proba(X))

    values = X[["smooth", "gappy"]].to_numpy()
    blocks = partitioned(values).rechunk({1: 1})
    model = model.fit(values, y)
    tree = DecisionTreeRegressor().fit(values, numbers)
    lazy = [predict(model, blocks, proba=True), predict(tree, blocks)]
    assert [array.shape for array in lazy] == [(600, 3), (600,)]
    np.testing.assert_equal(
        client.compute(lazy, sync=True), [model.predict_proba(values), tree.predict(values)]
    )
    with pytest.raises(ValueError, match="needs a classifier"):
        predict(tree, blocks, proba=True)


@pytest.mark.parametrize("model", ["forest", "adaboost"])
def test_the_command_line_trains_on_a_scheduler(client, tmp_path, model):
    X, y, _, _ = awkward_table(600)
    X.assign(y=y).to_parquet(tmp_path / "table.parquet")
    command = "train", tmp_path / "table.parquet", "--target", "y", "--out", tmp_path / "m"
    command += "--model", model, "--set", "n_estimators=4", "--json"
    scheduler = client.cluster.scheduler
    n_tasks = scheduler.n_tasks
    remote = run_command(*command, "--scheduler", scheduler.address)
    assert remote.json["fingerprint"] == run_command(*command).json["fingerprint"]
    assert scheduler.n_tasks > n_tasks


@pytest.mark.parametrize("name", ["balanced forest", "best first", "early stopping", "adaboost"])
def test_missing_values_hold_in_training_and_prediction(client, partitioned, name):
    X, labels, numbers, _ = awkward_table(600)
    X["word"] = np.array(["a", "b", None], object)[np.arange(600) % 3]
    marked = X.fillna({"gappy": -999, "word": "unknown"})
    assert (marked["gappy"] == -999).any()
    model = clone(MODELS[name]).set_params(random_state=0)
    y = labels if is_classifier(model) else numbers
    expected = clone(model).fit(X, y)
    model.set_params(missing_values=[-999, "unknown"])
    fit(model, partitioned(marked), y, client=client)
    assert model.fingerprint_ == expected.fingerprint_
    predicted = client.compute(predict(model, partitioned(marked)), sync=True)
    assert predicted.tolist() == expected.predict(X).tolist()
    assert model.predict(marked).tolist() == expected.predict(X).tolist()


@pytest.mark.parametrize("name", ["balanced forest", "early stopping", "adaboost", "best first"])
def test_the_client_shows_one_full_progress_bar(client, partitioned, capsys, name):
    X, labels, numbers, _ = awkward_table(600)
    model = clone(MODELS[name]).set_params(random_state=0, verbose=1)
    fit(model, partitioned(X), labels if is_classifier(model) else numbers, client=client)
    shown = capsys.readouterr().err
    assert shown.count("Training") == 1
    assert f"{model._n_rounds}/{model._n_rounds}" in shown
    assert ("validation score" in shown) == (name == "early stopping")
    assert model.verbose == 1
    assert model.path_.name != "unknown"
    assert shown.count(str(model.path_)) == 1


@pytest.mark.parametrize("as_series", [True, False])
def test_a_lazy_number_serves_as_the_offset(client, partitioned, as_series):
    X, y = np.arange(400.0).reshape(200, 2), np.arange(200.0)
    lazy_y = partitioned(pd.Series(y) if as_series else y)
    model = gputree.HistGradientBoostingRegressor(max_iter=2, random_state=0)
    expected = clone(model).fit(X, y, offset=y.mean()).fingerprint_
    fit(model, partitioned(X), lazy_y, client=client, offset=lazy_y.mean())
    assert model.fingerprint_ == expected


def test_a_forests_warning_is_raised_at_the_callers_line(client, partitioned):
    X, y = np.arange(400.0).reshape(200, 2), np.arange(200.0)
    forest = gputree.RandomForestRegressor(2, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="drawn by every tree") as caught:
        fit(forest, partitioned(X), y, client=client)
    assert [warning.filename for warning in caught] == [__file__]
