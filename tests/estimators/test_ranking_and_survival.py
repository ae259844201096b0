"""The ranker and the model of survival can do what the other boosters can."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gputree
from gputree.export import encode, to_onnx, to_treelite
from gputree.kernels import devices
from tests.emulator import emulated_gpu
from tests.samples import untidy

X, GRADES = untidy(600, 4)
GROUPS = np.arange(600) % 40
TARGETS = {"Ranker": GRADES, "Survival": np.column_stack([4 - GRADES, X[:, 4] < 1])}


@pytest.fixture(params=TARGETS)
def task(request):
    """An unfitted model, and its y."""
    kind = getattr(gputree, f"HistGradientBoosting{request.param}")
    model = kind(max_iter=4, max_leaf_nodes=6, categorical_features=[1, 3], random_state=0)
    return model.set_params(device="cpu"), TARGETS[request.param]


def test_files_and_pickles(task, tmp_path):
    model, y = task
    model.set_params(early_stopping=True, scoring=[model.scoring, lambda *_, **__: 0.0])
    model.fit(X, y, groups=GROUPS).save(tmp_path / "model")
    loaded = gputree.load(tmp_path / "model")
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert_array_equal(copy.validation_score_, model.validation_score_)
        assert clone(copy).fit(X, y, groups=GROUPS).fingerprint_ == model.fingerprint_


def test_shap_values_add_up_to_the_raw_score(task):
    model, y = task
    predicted = model.fit(X, y, groups=GROUPS).predict(X)
    raw_scores = predicted if y.ndim == 1 else np.log(predicted)
    assert_allclose(
        model.shap_values(X).sum(axis=1) + model.expected_value_, raw_scores, atol=1e-12
    )


def test_exports_predict_the_same(task):
    onnxruntime, treelite = map(pytest.importorskip, ("onnxruntime", "treelite"))
    model, y = task
    expected, rows = model.fit(X, y, groups=GROUPS).predict(X), encode(model, X)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(["prediction"], {"X": rows})[0].ravel(), expected, rtol=1e-12)
    found = treelite.gtil.predict(to_treelite(model), rows, nthread=1)
    assert_allclose(found.ravel(), expected, rtol=1e-6)


def test_a_warm_start_is_one_longer_fit_and_an_offset_continues_it(task):
    model, y = task
    whole = clone(model).fit(X, y, groups=GROUPS)
    first = clone(model).set_params(max_iter=2, warm_start=True).fit(X, y, groups=GROUPS)
    assert_array_equal(first.predict(X), list(whole.staged_predict(X))[1])
    offset = first.predict(X) if y.ndim == 1 else np.log(first.predict(X))
    second = model.set_params(max_iter=2).fit(X, y, groups=GROUPS, offset=offset)
    assert_allclose(second.predict(X, offset), whole.predict(X), atol=1e-6)
    assert first.set_params(max_iter=4).fit(X, y, groups=GROUPS).fingerprint_ == whole.fingerprint_


def test_each_fold_of_cv_is_a_fit_of_its_own_rows(task):
    model, y = task
    table = np.nan_to_num(X[:, 1:4]).round()  # so that any rows give the same bins
    train, test = np.flatnonzero(GROUPS < 30), np.flatnonzero(GROUPS >= 30)
    model.set_params(categorical_features=None, max_iter=1)
    result = gputree.cv(model, table, y, groups=GROUPS, cv=[(train, test)])
    expected = model.fit(table[train], y[train], groups=GROUPS[train]).predict(table[test])
    assert_array_equal(result.oof_prediction[test], expected)


@pytest.mark.parametrize("options", [{"subsample": 0.6}, {"interaction_cst": "pairwise"}])
def test_arrays_on_a_gpu_give_the_same_model(task, cuda, options):
    model, y = task
    model.set_params(early_stopping=True, **options).fit(X, y, groups=GROUPS)
    table, labels, groups = map(devices.cuda(0).upload, (X, y, GROUPS))
    other = clone(model).set_params(device="cuda").fit(table, labels, groups=groups)
    assert other.fingerprint_ == model.fingerprint_
    assert_array_equal(other.validation_score_, model.validation_score_)


def test_cupy_compiles_no_reduction_of_a_mask(task):
    model, y = task
    with emulated_gpu(checks=False) as card:
        model.set_params(device="cuda", max_iter=1, early_stopping=True).fit(X, y, groups=GROUPS)
    assert card.mask_reductions == 0
