"""Compiling each module on a thread of its own, from the moment that a kernel of it is asked for.

CuPy releases the GIL while NVRTC runs, and takes no lock of its own. So code that asks for all its
kernels before it launches one has them compiled in parallel.
"""

import hashlib
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from gputree.kernels.cuda.runtime.sources import COMPILE_OPTIONS, Macros, with_macros

_NOTICE = "gputree: compiling the CUDA kernels that this task needs. They are kept for later runs."


class Module:
    """One ``.cu`` file with one set of macros, on one GPU."""

    def __init__(
        self, cupy: Any, index: int, file: str, templates: tuple[str, ...], macros: Macros
    ) -> None:
        self.file = file
        self.source = with_macros(file, macros)
        self._cupy = cupy
        self._index = index
        self._module = cupy.RawModule(
            code=self.source, options=COMPILE_OPTIONS, name_expressions=templates or None
        )
        digest = hashlib.sha256(repr((self.source, templates)).encode()).hexdigest()[:16]
        self._record = _records(cupy, index) / f"{Path(file).name}-{digest}"
        if not os.path.exists(self._record):
            _give_notice()
        self._compiler = threading.Thread(target=self._compile, name=f"gputree {file}.cu")
        self._compiler.start()

    def _compile(self) -> None:
        """A failure shows again in ``function``, where there is a caller to tell."""
        with suppress(Exception):
            self._cupy.cuda.Device(self._index).use()  # for good; see ``Gpu.select``
            self._module.compile()
            if os.environ.get("CUPY_CACHE_IN_MEMORY") != "1":
                self._record.parent.mkdir(exist_ok=True)
                self._record.touch()

    def function(self, name: str) -> Any:
        """CuPy's ``RawKernel`` of that name, once the module has been compiled."""
        self._compiler.join()
        with self._cupy.cuda.Device(self._index) as device:
            function = self._module.get_function(name)
            # Over 48 KB needs asking for. The attribute is only a ceiling, so it is raised once,
            # and threads that launch with different sizes cannot undo each other's setting.
            limit = device.attributes["MaxSharedMemoryPerBlockOptin"]
            function.max_dynamic_shared_size_bytes = limit - function.shared_size_bytes
        return function


def was_compiled(cupy: Any, index: int, file: str) -> bool:
    """Whether CuPy's cache on disk should hold some variant of ``<file>.cu`` for this GPU."""
    return any(_records(cupy, index).glob(f"{Path(file).name}-*"))


def _records(cupy: Any, index: int) -> Path:
    """A folder with an empty file for each module that has been compiled.

    CuPy cannot be asked what its cache holds. The folder is inside that cache, so that whoever
    deletes one deletes the other.
    """
    nvrtc = "{}.{}".format(*cupy.cuda.nvrtc.getVersion())
    card = cupy.cuda.Device(index).compute_capability
    return Path(_cache_folder(), f"gputree-cupy{cupy.__version__}-nvrtc{nvrtc}-sm{card}")


def _cache_folder() -> str:
    return os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))


@cache
def _give_notice() -> None:
    """Explain the wait, once in a process."""
    print(_NOTICE, file=sys.stderr)
