"""After ``gputree compile``, no use of gputree calls a kernel with types that it has not seen."""

import json
import pickle
import sys
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numba.core.dispatcher import Dispatcher
from scipy import sparse

import gputree
from gputree.cli import _warm_up
from gputree.kernels import devices
from gputree.kernels.cpu.predict.one_row import row_kernels
from gputree.kernels.numba import units
from gputree.kernels.numba.jit import _GuardedDispatcher
from tests.compatibility import pins
from tests.samples import numbers, outputs, quick, untidy
from tests.variants import variants_called


@pytest.fixture(scope="module")
def prepared():
    """The tasks for over 255 bins are these ones again, and would double what must be compiled."""
    row_kernels.cache_clear()
    with variants_called() as variants, mock.patch.object(devices, "usable_cores", return_value=1):
        for name in _warm_up.TASKS:
            if "over 255 bins" not in name:
                _warm_up.run_task(name)
    # The kernels for one row are compiled together, and are called without their dispatchers.
    assert row_kernels.cache_info().currsize
    return variants | {(name,) for name in row_kernels.__wrapped__.__code__.co_names}


@pytest.fixture
def assert_prepared(prepared):
    def check(use):
        with variants_called() as called, warnings.catch_warnings(action="ignore"):
            use()
        assert called
        assert [name for name, *_ in called - prepared] == []

    return check


def test_it_runs_its_tasks_and_reports_their_times(run, monkeypatch):
    calls = []
    monkeypatch.setattr(_warm_up, "TASKS", {name: partial(calls.append, name) for name in "ab"})
    assert (
        list(json.loads(run("compile", "--jobs", "1", "--json").out)["seconds"])
        == calls
        == ["a", "b"]
    )


def test_it_calls_every_kernel_that_is_not_part_of_another(prepared):
    compiled = {
        candidate
        for name, module in list(sys.modules.items())
        if name.startswith("gputree.")
        for value in vars(module).values()
        for candidate in (value.args if isinstance(value, partial) else [value])
        if isinstance(candidate, Dispatcher)
    }
    parts = {name for function in compiled for name in function.py_func.__code__.co_names}
    kernels = {k.py_func.__name__ for k in compiled if isinstance(k, _GuardedDispatcher)}
    assert kernels - parts - {name for name, *_ in prepared} == set()


def test_it_compiles_every_unit_even_if_no_task_runs_it(prepared):
    ours = [unit for (module, _), (unit, _) in units._units.items() if module.startswith("gputree")]
    assert ours
    assert [unit for unit in ours if not unit.overloads] == []


@pytest.mark.parametrize("estimator", dict.fromkeys(c.estimator for c in pins.CASES.values()))
def test_it_prepares_every_pinned_fit(assert_prepared, estimator):
    def use():
        for case in pins.CASES.values():
            if case.estimator == estimator and case.parameters.get("max_bins", 0) <= 255:
                pins.record(pins.fit(case))

    assert_prepared(use)


def use_in_every_way(model, X, y, folder, **options):
    model.set_params(device="cpu").fit(X, y, **options).save(folder / "model")
    for copy in (model, gputree.load(folder / "model"), pickle.loads(pickle.dumps(model))):
        copy.predict(X)
        copy.predict(X[:1])
        copy.describe()
        for name in ("apply", "decision_path", "shap_values", "staged_predict"):
            if hasattr(copy, name) and hasattr(copy, "expected_value_"):
                list(getattr(copy, name)(X[:20]))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": partial(np.asarray, dtype=np.float32),
    "by column": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "integers": lambda X: (X * 9).astype(np.int16),
    "sparse": lambda X: sparse.csr_array(X * (X > 1.5)),
    "frame": lambda X: pd.DataFrame(X).astype({0: "float32", 1: int}).round(1).astype({2: str}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["RandomForestRegressor", "HistGradientBoostingClassifier"])
def test_it_prepares_every_form_of_table(assert_prepared, name, form, tmp_path):
    X, y = numbers(3000, 3)
    model = quick(name, max_depth=5)
    assert_prepared(lambda: use_in_every_way(model, FORMS[form](X), read_only(y), tmp_path))


X, Y = untidy(300, 2)
HELD_OUT = {"X_val": X[:50], "y_val": Y[:50]}
MONOTONIC = {"monotonic_cst": [1, 0, 0, 0, 0]}
CASES = [
    ("C45Classifier", {}, {}),
    ("ID3Classifier", {}, {}),
    ("DecisionTreeClassifier", MONOTONIC, {}),
    ("DecisionTreeClassifier", {"n_iter_no_change": 2}, HELD_OUT),
    ("DecisionTreeRegressor", {"criterion": "absolute_error", **MONOTONIC}, {}),
    ("DecisionTreeRegressor", {"criterion": "poisson"}, {}),
    ("RandomForestRegressor", {"oob_score": True, **MONOTONIC}, {}),
    ("RandomForestClassifier", {"negative_weights": "keep"}, {"sample_weight": X[:, 4] + 2}),
    ("HistGradientBoostingClassifier", {"early_stopping": True}, HELD_OUT),
    ("HistGradientBoostingClassifier", {"interaction_cst": "pairwise", **MONOTONIC}, {}),
    ("HistGradientBoostingRegressor", {"loss": "absolute_error", **MONOTONIC}, HELD_OUT),
    ("HistGradientBoostingRegressor", {"loss": "huber"}, {}),
    ("HistGradientBoostingRegressor", {}, {"eval_set": [(X[:50], Y[:50])]}),
    ("AutoBoostingClassifier", {}, {}),
    ("AutoBoostingRegressor", {}, {}),
]


@pytest.mark.parametrize(("name", "parameters", "options"), CASES)
def test_it_prepares_other_options(assert_prepared, name, parameters, options, tmp_path):
    model = quick(name, **parameters)
    assert_prepared(lambda: use_in_every_way(model, X, Y, tmp_path, **options))


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("kind", ["DecisionTree", "ExtraTrees"])
def test_it_prepares_several_outputs(assert_prepared, kind, n_classes, tmp_path):
    model = quick(kind + ("Classifier" if n_classes else "Regressor"))
    X, y = outputs(200, n_classes, 2)
    for options in ({}, {"sample_weight": np.abs(X[:, 4])}):
        assert_prepared(partial(use_in_every_way, model, X, y, tmp_path, **options))


def test_it_prepares_datasets_offsets_pruning_and_exports(assert_prepared, tmp_path):
    def use():
        gputree.Dataset(X, Y, categorical_features=[1, 3]).save(tmp_path / "bins")
        dataset = gputree.Dataset.open(tmp_path / "bins")
        for name in ("HistGradientBoostingClassifier", "DecisionTreeClassifier"):
            model = quick(name, device="cpu").fit(dataset)
            gputree.export.to_c(model)
            gputree.export_text(model)
        model.cost_complexity_pruning_path(X, Y)
        for method in ("reduced_error", "cost_complexity", "pessimistic"):
            model.prune(method, X, Y)
        for method in ("pessimistic", "chi2", "mdl"):
            model.prune(method)
        gputree.split_gains(X, Y)
        booster = quick("HistGradientBoostingRegressor", device="cpu", loss="poisson")
        booster.fit(X, Y, offset=X[:, 4]).predict(X, offset=X[:, 4])

    assert_prepared(use)
