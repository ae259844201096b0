import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.sampling import draws
from gputree.kernels.layouts import Sampling
from tests.kernels.cuda.scenes import upload_any

KINDS = ["bootstrap", "subsample", "weighted"]


def compare_draws(cpu, gpu, kind, n_rows):
    rng = np.random.default_rng(0)
    keys = rng.integers(2**64, size=3, dtype=np.uint64)
    odds = rng.integers(1 << 30, size=n_rows) * (np.arange(n_rows) % 3 == 0)
    cumulative = odds.cumsum() if kind == "weighted" else None
    how = Sampling(n_rows, n_rows * 2 // 3 + 1, kind != "subsample", cumulative)
    sample_counts = gpu.draw(how._replace(cumulative=upload_any(gpu, cumulative)), keys)
    assert_array_equal(gpu.read(sample_counts), cpu.draw(how, keys))


@pytest.mark.parametrize("n_rows", [1, 2, 8, 9, 256, 1001])
@pytest.mark.parametrize("kind", KINDS)
def test_draws_match(cpu, gpu, kind, n_rows):
    compare_draws(cpu, gpu, kind, n_rows)


def test_more_trees_than_a_grid_holds_take_more_launches(cpu, gpu, monkeypatch):
    monkeypatch.setattr(draws, "MAX_GRID_Y", 2)
    compare_draws(cpu, gpu, "bootstrap", 50)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_large_draws_match(cpu, real_gpu, kind):
    compare_draws(cpu, CudaBackend(0), kind, 2**24 + 1001)
