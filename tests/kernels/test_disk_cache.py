"""A damaged cache of kernels, or a full disk, costs a compilation and nothing else."""

import subprocess
import sys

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


def test_a_lock_that_another_process_holds_is_given_up_in_time(start, tmp_path):
    cache = start()._cache
    with cache.locked("key") as is_held:
        assert is_held
    code = "import fcntl, sys; fcntl.lockf(f := open(sys.argv[1], 'w'), fcntl.LOCK_EX); input(' ')"
    command = [sys.executable, "-c", code, *tmp_path.rglob("*.lock")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.read(1)
        with cache.locked("key", 0.05) as is_held, cache.locked("another", 0) as has_another:
            assert (is_held, has_another) == (False, True)
        other.stdin.write(b"\n")
