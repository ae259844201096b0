"""Targets that are on a GPU already, and the rows that boosting holds out there."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.ensemble.hold_out import Strata
from gputree.kernels import devices
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import emulated_gpu
from tests.emulator.cudf import emulated_cudf
from tests.emulator.foreign import JaxArray, TorchTensor
from tests.samples import numbers, quick

STOPPING = {"early_stopping": True, "max_depth": 2}
SPECIES = np.array(["wren", "owl", "lark"], object)


@pytest.mark.parametrize("n_strata", [1, 2, 300])
def test_each_stratum_gives_its_share_on_either_device(cuda, n_strata):
    strata = np.random.default_rng(0).integers(n_strata, size=60_000 if n_strata < 3 else 9000)
    masks = []
    for backend in (devices.cpu(1), devices.cpu(3), devices.cuda(0)):
        held = Strata(backend, backend.upload(strata.astype(np.uint16)), None).hold_out(7, 0.2).held
        masks.append(backend.read(held))
    assert_array_equal(masks[1], masks[0])
    assert_array_equal(masks[2], masks[0])
    assert masks[0].sum() == len(strata) // 5
    assert np.abs(np.bincount(strata, masks[0]) - np.bincount(strata) / 5).max() < 1


@pytest.mark.parametrize(
    ("name", "n_classes", "parameters"),
    [
        ("RandomForestClassifier", 3, {"oob_score": True, "n_estimators": 20, "max_depth": 1}),
        ("RandomForestClassifier", 2, {"class_weight": "balanced", "max_depth": 2}),
        ("AdaBoostRegressor", 0, {}),
        ("HistGradientBoostingClassifier", 3, {"scoring": "accuracy", **STOPPING}),
        ("HistGradientBoostingRegressor", 0, {"loss": "huber", **STOPPING}),
        ("HistGradientBoostingRegressor", 0, {"loss": "poisson", **STOPPING}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_y_on_the_gpu_gives_the_model_of_the_cpu(cuda, name, n_classes, parameters, weighted):
    X, y = numbers(200, n_classes)
    y = 3 * y if n_classes else y.astype(np.float32)
    weights = np.arange(200) % 4 * 0.3 if weighted else None
    expected = quick(name, **parameters).fit(X, y, weights)
    model = quick(name, **parameters).fit(Gpu().upload(X), Gpu().upload(y), weights)
    assert (model.device_, model.fingerprint_) == ("cuda:0", expected.fingerprint_)
    assert_array_equal(model.predict(X), expected.predict(X))


def _kinds_of_y(cudf, y):
    unused = pd.CategoricalDtype(["wren", "emu", "owl", "lark"])
    return {
        "cupy": lambda: (y, Gpu().upload(y)),
        "torch": lambda: (y, TorchTensor(y)),
        "jax": lambda: (y * 1000, JaxArray(y * 1000)),
        "numbers": lambda: (y, cudf.Series(y)),
        "text": lambda: (SPECIES[y], cudf.Series(pd.Series(SPECIES[y], dtype="string"))),
        "categories": lambda: (SPECIES[y], cudf.Series(pd.Series(SPECIES[y], dtype=unused))),
    }


@pytest.mark.parametrize("kind", ["cupy", "torch", "jax", "numbers", "text", "categories"])
@pytest.mark.parametrize("name", ["RandomForestClassifier", "HistGradientBoostingClassifier"])
def test_no_read_or_upload_grows_with_the_rows_of_y(kind, name):
    traffic = []
    for n_rows in (12_000, 18_000):
        X = (np.arange(n_rows, dtype=np.float32) % 3)[:, None]
        options = STOPPING if name.startswith("Hist") else {"max_depth": 2}
        with emulated_gpu(checks=False) as card, emulated_cudf() as cudf:
            data = gputree.Dataset(Gpu().upload(X), np.zeros(n_rows))
            y, there = _kinds_of_y(cudf, X[:, 0].astype(np.int64))[kind]()
            before = card.bytes_read + card.bytes_uploaded
            model = quick(name, **options).fit(data, there)
            traffic.append(card.bytes_read + card.bytes_uploaded - before)
            assert model.score(X, there) == 1
        expected = quick(name, **options).fit(X, y)
        assert model.fingerprint_ == expected.fingerprint_
        assert_array_equal(model.classes_, expected.classes_, strict=True)
    assert traffic[1] - traffic[0] < 1000


def test_a_validation_set_on_the_gpu_is_scored_as_on_the_host():
    X, y = numbers(300, 3)
    model = quick("HistGradientBoostingClassifier", **STOPPING)
    expected = model.fit(X[:200], SPECIES[y[:200]], X_val=X[200:], y_val=SPECIES[y[200:]])
    expected = expected.validation_score_
    with emulated_gpu(checks=False), emulated_cudf() as cudf:
        train, valid = (
            cudf.Series(pd.Series(SPECIES[part], dtype="string")) for part in (y[:200], y[200:])
        )
        model.fit(Gpu().upload(X[:200]), train, X_val=X[200:], y_val=valid)
        assert_array_equal(model.validation_score_, expected)
        with pytest.raises(ValueError, match="Row 1 of y_val holds 'emu'"):
            model.set_params(device="cuda").fit(
                X[:200],
                train,
                X_val=X[:2],
                y_val=cudf.Series(pd.Series(["owl", "emu"], dtype="string")),
            )


def test_a_fault_in_y_on_the_gpu_is_named_by_its_row():
    X = np.zeros((3, 1))
    classifier = gputree.DecisionTreeClassifier(device="cuda")
    regressor = gputree.HistGradientBoostingRegressor("gamma", device="cuda")
    with emulated_gpu(checks=False), emulated_cudf() as cudf:
        for model, y, message in [
            (classifier, cudf.Series(pd.Series(["a", "b", None], dtype="string")), "row 2 is"),
            (classifier, Gpu().upload(np.array([0, 0.5, 1])), "Row 1 of y is 0.5"),
            (classifier, Gpu().upload(np.zeros(4)), "X has 3 rows and y has 4"),
            (regressor, Gpu().upload(np.array([1, np.inf, 1])), "row 1 is inf"),
            (regressor, Gpu().upload(np.array([1, 1, -2])), "y is -2.0 in row 2"),
            (regressor, cudf.Series(pd.Series(["1", "b", "c"], dtype="string")), "row 1 holds 'b'"),
        ]:
            with pytest.raises(ValueError, match=message):
                model.fit(X, y)


def test_a_dataset_keeps_its_own_copy_of_y_on_the_gpu(cuda):
    X, y = numbers(100, 2)
    there = Gpu().upload(y)
    data = gputree.Dataset(Gpu().upload(X), there)
    there[...] = 0
    expected = quick("DecisionTreeClassifier").fit(X, y).fingerprint_
    assert quick("DecisionTreeClassifier").fit(data).fingerprint_ == expected
    assert quick("DecisionTreeClassifier", device="cpu").fit(data).fingerprint_ == expected
    assert_array_equal(pickle.loads(pickle.dumps(data)).y, y, strict=True)
