import pytest

from gputree.kernels.cuda.runtime.gpu import Gpu, unusable_reason
from tests.emulator import emulated_gpu


@pytest.fixture
def card():
    with emulated_gpu() as card:
        yield card


@pytest.fixture
def gpu(card):
    return Gpu()


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def any_gpu(request):
    """For tests that hold the emulator to the hardware's behaviour."""
    if request.param == "emulated":
        return request.getfixturevalue("gpu")
    if reason := unusable_reason():
        pytest.skip(f"no GPU: {reason}")
    return Gpu()
