"""Build a wheel for this platform that holds the compiled CPU kernels.

    python tools/build_wheel.py [--out dist] [--jobs N]

It needs gputree's dependencies, pip and wheel. The kernels serve the versions of Python, Numba and
llvmlite that run this script, on any processor from the baseline in ``precompiled.py`` on.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
_SOURCES = ("pyproject.toml", "README.md", "gputree", "kernels")
_ASK_TARGET = (
    "from gputree.kernels.numba import precompiled as p;"
    "print(p.FOLDER, p.CPU_NAME, p.CPU_FEATURES, sep='\\n')"
)


def _python(*arguments: str | Path, cwd: Path | None = None, **variables: str) -> str:
    """Numba's own settings are left out, since some would change the kernels' code."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=inherited | variables, text=True
    )


def unpack_plain_wheel(work: Path) -> Path:
    """It is built from a copy of the source, so that no file of an earlier build gets into it."""
    source = work / "source"
    source.mkdir()
    for name in _SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, source)
    _python("-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", work, source)
    _python("-m", "wheel", "unpack", "--dest", work / "unpacked", *work.glob("*.whl"))
    return next((work / "unpacked").iterdir())


def add_kernels(site: Path, command: Sequence[str]) -> None:
    """Run Python with the gputree in the folder ``site``, and keep there what it compiles."""
    where = {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    folder, name, features = _python("-c", _ASK_TARGET, cwd=site, **where).splitlines()
    with TemporaryDirectory() as cache:
        target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
        _python(*command, cwd=site, NUMBA_CACHE_DIR=cache, **target, **where)
        Path(folder).mkdir()
        for kernel in Path(cache).rglob("*.nbc"):
            shutil.copy(kernel, folder)


def pack(site: Path, out: Path) -> Path:
    """Any Python may install it. One that the kernels do not suit compiles its own."""
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    _python("-m", "wheel", "pack", "--dest-dir", site.parent, site)
    plain = site.parent.glob("*.whl")
    name = _python("-m", "wheel", "tags", "--platform-tag", platform, *plain).splitlines()[-1]
    out.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(site.parent / name, out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the wheel's folder")
    parser.add_argument("--jobs", help="how many processes compile; by default one for each core")
    options = parser.parse_args()
    jobs = ["--jobs", options.jobs] if options.jobs else []
    with TemporaryDirectory() as work:
        site = unpack_plain_wheel(Path(work))
        add_kernels(site, ["-m", "gputree", "compile", *jobs])
        print(pack(site, options.out))


if __name__ == "__main__":
    main()
