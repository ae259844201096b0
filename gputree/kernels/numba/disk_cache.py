"""Numba's cache of compiled kernels, made safe against damaged files, a full disk and other
processes. Behind it stand the kernels of a platform wheel."""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar

from numba.core.caching import FunctionCache, IndexDataCacheFile

from gputree.kernels.numba import precompiled
from gputree.kernels.numba.interrupts import run_held_handlers

_CHECKSUM_MARK = b"\nsha256:"
_LOCK_SECONDS = 120  # A process that holds a lock for longer may have been suspended.


class _CheckedFiles(IndexDataCacheFile):
    """The index and the machine code of one kernel. A damaged file counts as absent."""

    def _dump(self, content: Any) -> bytes:
        data = super()._dump(content)
        return data + _CHECKSUM_MARK + _checksum(data)  # Unpickling ignores what follows a pickle.

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # Unpickling damaged bytes can raise anything.
            return {}

    def _load_data(self, name: str) -> Any:
        return _read(Path(self._data_path(name)))

    def save(self, key: Any, data: Any) -> None:
        # Numba would number the files, and two processes could give one number to two variants.
        name = self._data_name(_number_of(key))
        self._save_data(name, data)
        with _locked(f"{self._index_path}.lock"):
            self._save_index({**self._load_index(), key: name})


class KernelCache(FunctionCache):
    """A kernel that cannot be loaded is compiled again, and one that cannot be kept still runs."""

    uses_wheel: ClassVar[bool] = True
    _has_failed: ClassVar[bool] = False

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            super().__init__(function)
            self._cache_file.__class__ = _CheckedFiles
        except RuntimeError:  # Numba found no folder that it may write to.
            self.disable()
            self._cache_path = None
            self._impl = object.__new__(self._impl_class)  # enough to load the wheel's kernels
        code = function.__code__
        self._stem = f"{Path(code.co_filename).stem}.{function.__qualname__}-{code.co_firstlineno}"
        self._stem += f".py{sys.version_info[0]}{sys.version_info[1]}{getattr(sys, 'abiflags', '')}"

    def locked(self, key: Any, seconds: float = _LOCK_SECONDS) -> AbstractContextManager[bool]:
        """Wait for any other process that holds this kernel's lock for ``key``."""
        if not self._enabled:
            return nullcontext(False)
        return _locked(f"{self.cache_path}/{self._stem}.{_number_of(key)}.lock", seconds)

    def has_any(self, context: Any) -> bool:
        """Whether some variant of the kernel is ready for this processor."""
        target = context.codegen().magic_tuple()
        if self._enabled and any(key[1] == target for key in self._cache_file._load_index()):
            return True
        return self._may_use_wheel(target) and any(precompiled.FOLDER.glob(f"{self._stem}.*"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, context) or self._from_wheel(signature, context)

    def _from_wheel(self, signature: Any, context: Any) -> Any:
        args, target, code = self._index_key(signature, context.codegen())
        if not self._may_use_wheel(target):
            return None
        key = args, (target[0], precompiled.CPU_NAME, precompiled.CPU_FEATURES), code
        data = _read(precompiled.FOLDER / f"{self._stem}.{_number_of(key)}.nbc")
        return data and self._impl.rebuild(context, data)

    def _may_use_wheel(self, target: tuple[str, str, str]) -> bool:
        _triple, _name, features = target
        return self.uses_wheel and precompiled.suit(features)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            if not KernelCache._has_failed:
                KernelCache._has_failed = True
                print(
                    f"gputree: compiled kernels cannot be kept in {self.cache_path} "
                    f"({error.strerror}), so the next run compiles them again. Clear that folder, "
                    "make room on its disk, or set NUMBA_CACHE_DIR to another.",
                    file=sys.stderr,
                )


def _read(path: Path) -> Any:
    """A kernel's machine code, or None if its file is absent or damaged."""
    with suppress(Exception):  # Unpickling can raise anything.
        content = path.read_bytes()
        data, _, checksum = content.rpartition(_CHECKSUM_MARK)
        if checksum == _checksum(data):  # If not, it might unpickle and then crash the process.
            return pickle.loads(content)
    return None


@contextmanager
def _locked(path: str, seconds: float = _LOCK_SECONDS) -> Iterator[bool]:
    """A lock among processes, and whether it was had. It only saves work, so it may be missed."""
    with ExitStack() as stack:
        is_held = False
        with suppress(OSError, ImportError):
            import fcntl  # Windows lacks it.

            file = stack.enter_context(open(path, "w"))
            deadline = time.monotonic() + seconds
            while True:
                with suppress(BlockingIOError, PermissionError):
                    # Unlike that of ``flock``, this lock does not pass to a forked child.
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    is_held = True
                if is_held or time.monotonic() >= deadline:
                    break
                time.sleep(0.02)
                run_held_handlers()
        yield is_held


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _number_of(key: Any) -> int:
    return int(_checksum(repr(key).encode())[:15], 16)
