"""Every worker must take the same path through the rounds of boosting."""

import pytest
from sklearn.base import clone

import gputree
from gputree.kernels.cpu.backend import CpuBackend
from tests.emulator import emulated_gpu
from tests.samples import numbers

pytest.importorskip("distributed")
from gputree.distributed import _trainer, fit


def path_of_a_fit(client):
    data = gputree.Dataset(*numbers(300), max_bins=16)
    model = gputree.HistGradientBoostingRegressor(max_iter=2, max_depth=2, device="cpu")
    sharded = fit(clone(model), data, client=client)
    path = sharded.path_
    assert sharded.fingerprint_ == model.fit(data).fingerprint_
    return path


def test_workers_run_whole_rounds(client):
    assert path_of_a_fit(client) == ("cpu_rounds", "")


def test_all_take_the_steps_if_one_has_no_room(client, monkeypatch):
    make = CpuBackend.booster

    def booster(backend, inputs):
        made = make(backend, inputs)
        return None if inputs.communicator.rank == 1 else made

    monkeypatch.setattr(CpuBackend, "booster", booster)
    assert path_of_a_fit(client).reason == "another worker had no room for whole rounds"


def test_all_take_the_steps_if_only_one_has_a_gpu(client, monkeypatch):
    on_worker, devices = _trainer.on_worker, ["cpu", "cpu", "cuda"]
    monkeypatch.setattr(
        _trainer, "on_worker", lambda *given: on_worker(*given).set_params(device=devices.pop())
    )
    with emulated_gpu():
        assert path_of_a_fit(client).reason == "some workers use a GPU, and others their CPU"
