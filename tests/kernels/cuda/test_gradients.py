import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.booster import LossInputs
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.layouts import GRADIENT_BITS
from gputree.losses import REGISTRY
from gputree.model.model import Link
from tests.kernels.cuda.scenes import upload_any

LOSSES = list({kind.derivatives: kind for kind in REGISTRY.values()}.values())


def assert_same_bits(actual, expected):
    assert_array_equal(actual.view(np.int64), expected.view(np.int64))


@pytest.mark.parametrize("function", ["exp", "log"])
def test_exp_and_log_match(cpu, gpu, function):
    rng = np.random.default_rng(0)
    spread = rng.normal(size=994) * 10.0 ** rng.integers(-20, 20, 994)
    values = np.append(spread, [0.0, 1.0, 5e-324, 1e308, -700.5, 700.5]).reshape(-1, 4)
    actual = getattr(gpu, function)(gpu.upload(values))
    assert_same_bits(gpu.read(actual), getattr(cpu, function)(values))


def compare_gradients(cpu, gpu, loss, n_rows, weighted):
    rng = np.random.default_rng(0)
    n_outputs = 5 if loss.couples_outputs else 1
    scores = rng.normal(0, 4, (n_rows, n_outputs))
    targets = rng.integers(max(2, n_outputs), size=n_rows) + 0.5 * (loss.link == Link.EXP)
    weights = rng.random(n_rows) * (np.arange(n_rows) % 5 != 1) if weighted else None
    sample_counts = rng.integers(2, size=n_rows, dtype=np.uint32) if weighted else None
    host = LossInputs(loss, 0.3, targets, weights)
    device = LossInputs(loss, 0.3, gpu.upload(targets), upload_any(gpu, weights))
    _, max_abs = cpu.gradients(host, scores, np.zeros((n_outputs, 2)), sample_counts)
    scales = 2.0 ** (GRADIENT_BITS - np.frexp(max_abs)[1])
    for tried in (scales * 2.0**40, scales):  # The first overflows, which must do no harm.
        actual = gpu.gradients(device, gpu.upload(scores), tried, upload_any(gpu, sample_counts))
        assert_same_bits(actual[1], max_abs)
    assert_array_equal(gpu.read(actual[0]), cpu.gradients(host, scores, scales, sample_counts)[0])


@pytest.mark.parametrize(("n_rows", "weighted"), [(1, False), (777, False), (777, True)])
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_match(cpu, gpu, small_blocks, loss, n_rows, weighted):
    compare_gradients(cpu, gpu, loss, n_rows, weighted)


@pytest.mark.gpu
@pytest.mark.parametrize("loss", LOSSES)
def test_large_gradients_match(cpu, real_gpu, loss):
    compare_gradients(cpu, CudaBackend(0), loss, 2_000_003, weighted=True)


@pytest.mark.parametrize("n_leaves", [1, 7])
def test_leaf_quantiles_match(cpu, gpu, small_blocks, n_leaves):
    rng = np.random.default_rng(0)
    n_rows = 601
    values = rng.choice([-0.0, 0.0, np.inf, 5e-324, 1.0, 1 + 2e-16, *rng.normal(size=9)], n_rows)
    leaves = rng.integers(n_leaves, size=n_rows, dtype=np.int32)
    weights = rng.integers(1 << 26, size=n_rows, dtype=np.int32) * (leaves != values)
    for share in (0.0, 0.3, 0.5, 1.0):
        ranks = np.maximum(np.bincount(leaves, weights) * share, 1).astype(np.int64)
        actual = gpu.leaf_quantiles(*map(gpu.upload, (leaves, values, weights)), ranks)
        assert_same_bits(actual, cpu.leaf_quantiles(leaves, values, weights, ranks))
