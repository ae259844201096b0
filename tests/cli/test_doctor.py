import json

import pytest

from gputree.cli import _checkup
from gputree.kernels import devices


def test_without_a_gpu_it_says_why_and_passes(run, monkeypatch):
    monkeypatch.setattr(devices, "cuda_problem", lambda index=0: "no driver")
    result = run("doctor")
    assert result.status == 0
    assert "No GPU is usable: no driver" in result.out
    assert "numba" in result.out


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({}, 0, "Every device gave the same models"),
        ({"max_bins": 16}, 1, "The fingerprints differ"),
        ({"max_bins": -1}, 1, "A device failed to train"),
    ],
)
def test_a_second_device_is_compared_with_the_cpu(run, monkeypatch, change, status, message):
    make_estimator = _checkup.make_estimator

    def on_a_pretend_gpu(family, task, parameters):
        if parameters["device"] != "cpu":
            parameters |= {"device": "cpu", **change}
        return make_estimator(family, task, parameters)

    monkeypatch.setattr(devices, "cuda_problem", lambda index=0: None)
    monkeypatch.setattr(devices, "gpu_names", lambda: ["Pretend"])
    monkeypatch.setattr(_checkup, "make_estimator", on_a_pretend_gpu)
    result = run("doctor")
    assert result.status == status
    assert "cuda:0 (Pretend)" in result.out
    assert message in result.out
    assert json.loads(run("doctor", "--json").out)["ok"] is (status == 0)


@pytest.mark.gpu
def test_a_real_gpu_gives_the_cpus_models(run):
    if problem := devices.cuda_problem():
        pytest.skip(f"no GPU: {problem}")
    assert "Every device gave the same models" in run("doctor").out
