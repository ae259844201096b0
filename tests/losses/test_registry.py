"""Every registered loss, with no list of them here."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gputree
from gputree.kernels.booster import LossInputs
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cuda import losses as cuda_losses
from gputree.losses import REGISTRY, Loss, find_loss
from tests.samples import numbers

ESTIMATORS = {"regression": "Regressor", "ranking": "Ranker", "survival": "Survival"}
N_CLASSES = {"two classes": 2, "over two classes": 4, "ranking": 3}
OPTIONS = {"quantile": 0.3, "huber_delta": 0.5}  # for those that have no fixed default
PER_ROW = [kind for kind in REGISTRY.values() if hasattr(kind, "row_loss")]


def table(kind):
    """Numbers are between 0 and 1, which suits every loss."""
    X, y = numbers(300, N_CLASSES.get(kind.task, 0))
    if kind.task == "survival":
        return X, np.column_stack([y.round(1), X[:, 4] < 0.5])
    return X, y if kind.task in N_CLASSES else y / (1 + y)


def fitted(kind, device):
    X, y = table(kind)
    task = ESTIMATORS.get(kind.task, "Classifier")
    options = {kind.option: OPTIONS[kind.option]} if kind.option in OPTIONS else {}
    model = getattr(gputree, f"HistGradientBoosting{task}")(kind.name, device=device, **options)
    model.set_params(max_iter=3, max_depth=3, early_stopping=True, random_state=0)
    groups = np.arange(len(y)) % 23
    weights = np.random.default_rng(0).exponential(size=23)[groups]
    return model.fit(X, y, sample_weight=weights, groups=groups)


def outcome(model):
    return model.fingerprint_, list(model.train_score_), list(model.validation_score_)


@pytest.mark.parametrize("kind", REGISTRY.values())
def test_fused_stepwise_and_cuda_rounds_agree(kind, cuda, monkeypatch):
    fused, on_cuda = fitted(kind, "cpu"), fitted(kind, "cuda")
    monkeypatch.setattr(CpuBackend, "booster", lambda backend, inputs: None)
    stepwise = fitted(kind, "cpu")
    assert outcome(fused) == outcome(stepwise) == outcome(on_cuda)
    assert fused.train_score_[-1] > fused.train_score_[0]
    for model in (fused, on_cuda):
        assert ("stepwise" in repr(model.path_)) == bool(kind.reason_for_steps)


@pytest.mark.parametrize("kind", PER_ROW)
def test_the_gradient_is_the_slope_of_the_loss(kind):
    y = table(kind)[1].astype(np.float64)
    n_outputs = N_CLASSES[kind.task] if kind.couples_outputs else 1
    scores = np.random.default_rng(0).normal(size=(len(y), n_outputs))
    inputs = LossInputs(kind, OPTIONS.get(kind.option, kind.parameter), y, None)
    backend, scale, step = CpuBackend(1), 2.0**22, 1e-6
    row_stats, _ = backend.gradients(inputs, scores, np.full((n_outputs, 2), scale), None)
    for k, move in enumerate(step * np.eye(n_outputs)):
        fall = backend.row_losses(inputs, scores - move) - backend.row_losses(inputs, scores + move)
        assert_allclose(row_stats[k, :, 1] / scale, fall / (2 * step), atol=1e-5)


def test_every_loss_has_a_cuda_twin_and_no_twin_is_left_over():
    modules = {kind.derivatives.__module__ for kind in REGISTRY.values()}
    twins = Path(cuda_losses.__file__).parent.glob("*.cuh")
    assert {f"gputree.losses.{twin.stem}" for twin in twins} == modules


def test_an_unknown_loss_is_refused():
    with pytest.raises(ValueError, match="no loss 'gamma' for two classes"):
        find_loss("gamma", "two classes")


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="Two losses for regression are named 'gamma'"):
        type("Another", (Loss,), {"name": "gamma"})
