"""Compile the kernels with NVIDIA's own compiler, as CuPy would, but with no driver or GPU.

``python -m tests.nvrtc FILE [NAME=VALUE ...]`` prints each kernel's registers and spills.
"""

import subprocess
import sys
import tempfile
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import pytest

from gputree.kernels.cuda.runtime import sources

ARCHITECTURES = (75, 80, 90, 120)

# What cupy.cuda.compiler adds to every compilation.
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")


class CompileError(Exception):
    """NVRTC refused the source; the message is its log."""


class Compiled(NamedTuple):
    ptx: str
    log: str  # warnings, and the report of ptxas -v: registers, spills and shared memory
    cubin: bytes

    def sass(self):
        """The machine code, disassembled."""
        try:
            files = metadata.files("nvidia-cuda-nvdisasm")
        except metadata.PackageNotFoundError:
            pytest.skip("nvidia-cuda-nvdisasm is not installed")
        program = next(file.locate() for file in files if file.name == "nvdisasm")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernels.cubin")
            path.write_bytes(self.cubin)
            command = [program, "--print-code", "--no-dataflow", path]
            return subprocess.check_output(command, text=True)


def compile_kernels(file, arch=90, templates=(), **defines):
    """Compile ``<file>.cu`` for ``sm_<arch>``, with the named instances of its templates."""
    return _compile(sources.source(file, **defines), arch, tuple(templates))


def compile_source(source, arch=90, templates=()):
    """Compile a whole text, with no cache. Other threads run meanwhile."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    # Without --no-cache, a hit in the driver's cache would skip ptxas and its report.
    reporting = ("--ptxas-options=-v", "--no-cache")
    options = (*sources.COMPILE_OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{arch}", *reporting)
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])

    def output(kind):
        _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return bytes(buffer)

    try:
        for template in templates:
            nvrtc.nvrtcAddNameExpression(program, template.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = output("ProgramLog").rstrip(b"\0").decode()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(log)
        return Compiled(output("PTX").rstrip(b"\0").decode(), log, output("CUBIN"))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


_compile = cache(compile_source)


if __name__ == "__main__":
    print(compile_kernels(sys.argv[1], **dict(pair.split("=", 1) for pair in sys.argv[2:])).log)
