import pytest

from tests.emulator import emulated_gpu


@pytest.fixture(params=["cpu", "emulated", pytest.param("real", marks=pytest.mark.gpu)])
def device(request):
    """Run a test on each back end."""
    if request.param == "emulated":
        with emulated_gpu():
            yield "cuda"
        return
    if request.param == "real":
        request.getfixturevalue("real_gpu")
    yield "cpu" if request.param == "cpu" else "cuda"
