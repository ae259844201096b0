"""Which device a fit takes."""

import sys

import pytest

from gputree.kernels import devices
from tests.emulator import emulated_gpu
from tests.samples import numbers, quick


@pytest.mark.parametrize(("n_trees", "expected"), [(1, "cpu"), (2, "cuda:0")])
def test_auto_takes_a_gpu_once_the_fit_is_large_enough(n_trees, expected, monkeypatch):
    X, y = numbers(40)
    monkeypatch.setattr(devices, "_WORTH_A_GPU", 2 * X.size)
    with emulated_gpu() as card:
        assert quick("RandomForestRegressor", n_estimators=n_trees).fit(X, y).device_ == expected
    assert bool(card.launches) == (expected != "cpu")


def test_cuda_never_falls_back_but_its_model_predicts_without_it(monkeypatch):
    X, y = numbers(40)
    with emulated_gpu():
        model = quick("DecisionTreeRegressor", device="cuda").fit(X, y)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"CuPy.*install"):
        model.fit(X, y)
    assert model.predict(X).tolist() == y.tolist()


def test_negative_n_jobs_count_back_from_all_cores(monkeypatch):
    monkeypatch.setattr(devices, "_CORES", 8)
    assert [devices.thread_count(n) for n in (None, -1, -2, -99, 3)] == [8, 8, 7, 1, 3]
