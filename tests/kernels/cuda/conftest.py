import pytest

from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.backend import CudaBackend


@pytest.fixture
def cpu():
    return CpuBackend(1)


@pytest.fixture
def gpu(cuda):
    return CudaBackend(0)


@pytest.fixture
def tune(monkeypatch):
    def assign(**constants):
        for name, value in constants.items():
            monkeypatch.setattr(tuning, name, value)

    return assign


@pytest.fixture
def small_blocks(tune):
    """Make a few hundred rows span several blocks, tiles and rounds."""
    tune(BLOCK=64, HISTOGRAM_THREADS=64, HISTOGRAM_MIN_TILE=150, RESIDENT_WARPS=4)
    tune(HISTOGRAM_NODE_COST=20, PLAN_THREADS=64)
