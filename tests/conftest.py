import gc
import os
import signal

import pytest

from gputree.kernels import devices
from gputree.kernels.cpu import first_fit
from gputree.kernels.cuda.runtime.gpu import unusable_reason
from tests.emulator import emulated_gpu
from tests.skips import StrictSkips

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def pytest_addoption(parser):
    parser.addoption(
        "--all-variants",
        action="store_true",
        help="compile every variant of every CUDA kernel, not only a covering few",
    )
    parser.addoption("--huge", action="store_true", help="also fit a table of over 2^31 cells")
    parser.addoption("--strict-skips", action="store_true", help="fail on an unlisted skip")
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="give each CuPy array its own allocation, so that a sanitizer sees every overrun",
    )


def pytest_collection_modifyitems(items):
    """First compile the kernels here. Each process that a test starts would repeat their parts."""
    items.sort(key=lambda item: item.path.name != "test_compile.py")


def pytest_collection_finish():
    """Numba's compiler makes many objects, and each collection would search every library too."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_runtest_logstart():
    """Let the collections in a test search only that test's objects, and not all earlier ones."""
    gc.collect()
    gc.freeze()


def pytest_configure(config):
    # A test that asks for five threads must get them, even on two cores.
    devices.usable_cores = lambda: 64
    first_fit.unchecked.clear()  # The other cores run other tests, so no fit starts a helper.
    # A shell starts a background job with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("--strict-skips"):
        config.pluginmanager.register(StrictSkips())
    if config.getoption("--no-memory-pool"):
        import cupy

        cupy.cuda.set_allocator(None)
        cupy.cuda.set_pinned_memory_allocator(None)


@pytest.fixture
def real_gpu():
    """For tests that are too large for the emulator. Mark them ``gpu``."""
    if reason := unusable_reason():
        pytest.skip(f"no GPU: {reason}")


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request):
    """Run a test with ``device="cuda"`` emulated, and again on a real GPU if there is one."""
    if request.param == "real":
        yield request.getfixturevalue("real_gpu")
    else:
        with emulated_gpu() as card:
            yield card


@pytest.fixture
def subtrees_from(monkeypatch):
    """Call it with a number of rows: larger nodes grow by levels, on either back end."""
    from gputree.kernels.cpu.backend import CpuBackend
    from gputree.kernels.cuda import tuning

    tree_builder = CpuBackend.tree_builder

    def limit(n_rows):
        def limited(backend, inputs):
            builder = tree_builder(backend, inputs)
            builder.subtree_max_rows = min(builder.subtree_max_rows, n_rows)
            return builder

        monkeypatch.setattr(CpuBackend, "tree_builder", limited)
        monkeypatch.setattr(tuning, "SUBTREE_ROWS", max(n_rows, 1))

    return limit
