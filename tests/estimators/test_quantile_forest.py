"""The quantile forest. The oracle is Meinshausen's formula, with a weight for each training row."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import gputree
from gputree import export
from gputree.kernels import devices
from tests.cli.conftest import run_command
from tests.samples import numbers, quick, untidy

QUANTILES = [0, 0.05, 0.25, 0.5, 0.9, 1]
X, Y = untidy(300)
NEW = untidy(40, seed=5)[0]
WEIGHTS = np.random.default_rng(0).exponential(size=300) * (np.arange(300) % 7 > 0)


def forest(**parameters):
    return quick("QuantileForestRegressor", **{"n_estimators": 7} | parameters)


def by_the_formula(model, X, y, weights, new):
    weights = np.ones(len(y)) if weights is None else weights
    shared = (model.apply(new)[:, None] == model.apply(X)) * weights[:, None]  # [new, rows, trees]
    by_row = (shared / shared.sum(axis=1, keepdims=True)).mean(axis=2)
    reached = by_row @ (y[:, None] <= y)  # the distribution at each training target
    return np.column_stack(
        [np.where((reached >= q - 1e-9) & (by_row > 0), y, np.inf).min(axis=1) for q in QUANTILES]
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("y", [Y, Y.round(1)], ids=["distinct", "tied"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_depth": 2}, {"max_bins": 9, "max_samples": 0.3}, {"categorical_features": [1, 3]}],
    ids=str,
)
def test_quantiles_are_meinshausens(parameters, y, weights):
    model = forest(**parameters).fit(X, y, weights)
    assert_array_equal(model.predict(NEW, QUANTILES), by_the_formula(model, X, y, weights, NEW))


def test_sparse_tables_and_datasets_give_the_same_quantiles(monkeypatch):
    monkeypatch.setattr("gputree.ensemble.leaf_targets._EXPANDED_CELLS", 400)
    dense = np.where(X > 1, X, 0.0)
    expected = forest().fit(dense, Y).predict(dense, QUANTILES)
    for table in (scipy.sparse.csr_array(dense), gputree.Dataset(dense, Y)):
        assert_array_equal(forest().fit(table, Y).predict(table, QUANTILES), expected)


def test_an_interval_covers_its_share_and_widens_with_the_noise():
    random = np.random.default_rng(0)
    X = random.random((6000, 3))
    y = 3 * X[:, 0] + (0.1 + X[:, 1]) * random.normal(size=6000)
    model = gputree.QuantileForestRegressor(random_state=0).fit(X[:3000], y[:3000])
    low, high = model.predict(X[3000:], quantiles=[0.05, 0.95]).T
    assert 0.8 < np.mean((low <= y[3000:]) & (y[3000:] <= high)) < 0.93
    assert np.corrcoef(high - low, X[3000:, 1])[0, 1] > 0.6


def test_the_mean_and_its_shap_values_are_a_random_forests():
    model = forest().fit(X, Y)
    plain = quick("RandomForestRegressor", n_estimators=7, min_samples_leaf=2).fit(X, Y)
    assert_array_equal(model.predict(NEW), plain.predict(NEW))
    assert_allclose(model.shap_values(NEW).sum(1) + model.expected_value_, model.predict(NEW))


def test_one_quantile_gives_a_vector_and_a_list_keeps_its_order(monkeypatch):
    model = forest().fit(X, Y)
    both = model.predict(X, quantiles=[0.9, 0.1])
    monkeypatch.setattr("gputree.kernels.cpu.backend.CpuBackend.chunk_bytes", 4000)
    assert_array_equal(model.predict(X, quantiles=0.1), both[:, 1])
    assert (both[:, 0] >= both[:, 1]).all()


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_both_back_ends_agree(weights, cuda):
    on_cpu, on_gpu = (forest(n_estimators=2, device=d).fit(X, Y, weights) for d in ("cpu", "cuda"))
    assert on_gpu.fingerprint_ == on_cpu.fingerprint_
    assert_array_equal(on_gpu.predict(NEW, QUANTILES), on_cpu.predict(NEW, QUANTILES))
    backend = devices.cuda(0)
    on_the_card = on_gpu.predict(backend.upload(NEW), QUANTILES)
    assert_array_equal(backend.read(on_the_card), on_cpu.predict(NEW, QUANTILES))


def test_a_warm_start_is_one_longer_fit_and_earlier_trees_keep_their_rows():
    model = forest(n_estimators=3, warm_start=True).fit(X, Y)
    assert (
        model.set_params(n_estimators=7).fit(X, Y).fingerprint_ == forest().fit(X, Y).fingerprint_
    )
    before = model.predict(NEW, [0, 0.5, 1])
    model.set_params(n_estimators=14).fit(X, Y + 100, WEIGHTS)
    assert_array_equal(model.predict(NEW, [0, 0.25, 0.5]), before)
    assert (model.predict(NEW, 0.51) > 100).all()


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_files_and_pickles_keep_the_quantiles(weights, tmp_path):
    model = forest().fit(X, Y, weights)
    model.save(tmp_path / "model")
    for copy in (gputree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.fingerprint_ == model.fingerprint_ == copy.describe().facts["Fingerprint"]
        assert_array_equal(copy.predict(NEW, QUANTILES), model.predict(NEW, QUANTILES))


@pytest.mark.parametrize("which", range(4))
@pytest.mark.parametrize(
    "damage",
    [lambda a: a[:-1], lambda a: a[::-1], lambda a: a.astype("i2"), lambda a: a[None], list],
)
def test_damaged_targets_are_refused_on_loading(which, damage, tmp_path, monkeypatch):
    model = forest().fit(X, Y, WEIGHTS)
    arrays = list(model._fitted_leaf_targets)
    arrays[which] = damage(arrays[which])
    model._fitted_leaf_targets = tuple(arrays)
    with monkeypatch.context() as unchecked:
        unchecked.setattr("gputree.estimators._core.saving._check", lambda estimator: None)
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"not a valid gputree model.*target"):
        gputree.load(tmp_path / "model")


@pytest.mark.parametrize("quantiles", [1.2, [0.5, -0.1], [], "median", [[0.5]], np.nan, True])
def test_impossible_quantiles_are_named(quantiles):
    with pytest.raises(ValueError, match="is not a number from 0 to 1"):
        forest().fit(X, Y).predict(X, quantiles=quantiles)


def test_what_has_no_quantiles_is_refused(tmp_path):
    with pytest.raises(ValueError, match="several outputs"):
        forest().fit(X, np.c_[Y, Y])
    with pytest.raises(ValueError, match="cannot keep negative weights"):
        forest(negative_weights="keep").fit(X, Y, WEIGHTS - 0.01)
    model = forest().fit(X, Y)
    for convert in (export.to_c, export.to_onnx, export.to_treelite):
        with pytest.raises(ValueError, match="quantile forest cannot be exported"):
            convert(model)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass():
    failed = [r for r in check_estimator(forest(), on_fail=None) if r["status"] == "failed"]
    assert [r for r in failed if "sample_weight_equivalence" not in r["check_name"]] == []


def test_the_command_line_trains_one_and_adds_its_quantiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = numbers()
    table = pd.DataFrame(X).add_prefix("x")
    table.assign(y=y).to_parquet("rows.parquet")
    train = "train rows.parquet --target y --out m --set n_estimators=5 --model"
    predict = "predict m rows.parquet --out p.parquet --quantiles"
    assert run_command(*train.split(), "quantile-forest").status == 0
    assert run_command(*predict.split(), "0.05,0.95").status == 0
    written = pd.read_parquet("p.parquet")
    assert list(written) == ["prediction", "quantile_0.05", "quantile_0.95"]
    assert_array_equal(written.iloc[:, 1:], gputree.load("m").predict(table, [0.05, 0.95]))
    assert "from 0 to 1" in run_command(*predict.split(), "5,95").err
    assert "cannot be exported" in run_command("export", "m", "--out", "m.h").err
    assert not Path("m.h").exists()
    assert run_command(*train.split(), "forest").status == 0
    assert "--model quantile-forest" in run_command(*predict.split(), "0.5").err
