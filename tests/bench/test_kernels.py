from contextlib import nullcontext

import pytest

from bench.kernels import KERNELS, time_kernel
from tests.emulator import emulated_gpu


class Stopwatch:
    """Stands in for pytest-benchmark, which does not time anything under ``pytest -n``."""

    def __init__(self):
        self.stats = {}

    def pedantic(self, function, arguments):
        assert not self.stats
        self.stats["median"] = 0.5
        return function(*arguments)

    def __call__(self, function, *arguments):
        function(*arguments)
        return self.pedantic(function, arguments)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_kernel_is_caught_once_and_its_rows_counted(device, name, subtrees_from):
    subtrees_from(64)
    with emulated_gpu(checks=False) if device == "cuda" else nullcontext():
        rows, size = time_kernel(KERNELS[name], device, 300, Stopwatch())
    assert 150 < rows * 0.5 <= 300
    assert size == rows * KERNELS[name].bytes_a_row
