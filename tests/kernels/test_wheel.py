"""The kernels of a platform wheel, tried on one small kernel in a copy of the package."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tools.build_wheel import ROOT, add_kernels, pack

_CALL = """
import numpy as np
from gputree.kernels.cpu.runtime.spin_wait import spin_wait

counter = np.zeros(1, np.int64)
spin_wait(counter, counter, 1)
assert counter[0] == 1
print("compiled" if spin_wait.stats.cache_misses else "loaded")
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    site = tmp_path_factory.mktemp("unpacked") / "gputree-1"
    skipped = shutil.ignore_patterns("__pycache__", "cuda")
    shutil.copytree(ROOT / "gputree", site / "gputree", ignore=skipped)
    shutil.copytree(ROOT / "kernels", site / "gputree/kernels", ignore=skipped, dirs_exist_ok=True)
    (about := site / "gputree-1.dist-info").mkdir()
    (about / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    add_kernels(site, ["-c", _CALL])
    return pack(site, tmp_path_factory.mktemp("dist"))


@pytest.fixture
def call(wheel, tmp_path):
    """Install the wheel at another path and with other times, and call the kernel there."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)

    def call(first="", **variables):
        inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
        command = [sys.executable, "-B", "-c", first + _CALL]
        printed = subprocess.check_output(command, cwd=tmp_path, env=inherited | variables)
        return printed.decode().strip()

    return call


def test_it_is_for_this_platform_and_any_python(wheel):
    tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    assert wheel.name == f"gputree-1-py3-none-{tag}.whl"


def test_this_processor_loads_its_kernels_even_if_no_folder_can_be_written(call, tmp_path):
    (tmp_path / "gputree/kernels/cpu/runtime/__pycache__").touch()
    assert call(HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == "loaded"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has a baseline")
def test_an_older_processor_compiles(call):
    assert call(NUMBA_CPU_NAME="sandybridge", NUMBA_CPU_FEATURES="+avx,-avx2") == "compiled"


def test_another_numba_compiles(call):
    assert call("import numba; numba.__version__ += '.1'") == "compiled"


def test_an_edited_kernel_is_compiled(call, tmp_path):
    source = tmp_path / "gputree/kernels/cpu/runtime/spin_wait.py"
    source.write_text(source.read_text() + "_SPIN_COUNT = 1\n")
    assert call() == "compiled"
