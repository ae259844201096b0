"""A damaged cache of kernels, or a full disk, costs a compilation and nothing else."""

import numba
import pytest

from gputree.kernels.numba.disk_cache import KernelCache
from tests.robustness.zoo import full_disk


def double(x):
    return 2 * x


@pytest.fixture
def start(tmp_path, monkeypatch):
    """What a new process would have: the kernel, not yet loaded, with its cache in ``tmp_path``."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(KernelCache, "_has_failed", False)

    def start():
        kernel = numba.njit(double)
        kernel._cache = KernelCache(double)
        return kernel

    return start


HARMS = {
    "emptied": lambda data: b"",
    "cut off": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[:200] + b"\xcc" * 64 + data[264:],
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
def test_a_damaged_file_is_replaced(start, tmp_path, pattern, harm):
    start()(1)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(HARMS[harm](path.read_bytes()))
    for n_hits in (0, 1):
        kernel = start()
        assert kernel(21) == 42
        assert kernel.stats.cache_hits.total() == n_hits


def test_a_full_disk_names_the_folder(start, tmp_path, capsys):
    with full_disk():
        assert start()(21) == 42
    assert str(tmp_path) in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.nb*"))
