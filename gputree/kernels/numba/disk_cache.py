"""Numba's cache of compiled kernels, made safe against damaged files and a full disk."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from numba.core.caching import FunctionCache, IndexDataCacheFile

_CHECKSUM_MARK = b"\nsha256:"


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
        content = Path(self._data_path(name)).read_bytes()
        data, is_marked, checksum = content.rpartition(_CHECKSUM_MARK)
        if is_marked and checksum != _checksum(data):
            return None  # It might unpickle, and then crash the process when it runs.
        try:
            return pickle.loads(content)
        except Exception:  # It is empty, or was cut off before its checksum.
            return None

    def save(self, key: Any, data: Any) -> None:
        try:
            super().save(key, data)
        except BaseException:
            # Numba writes the index first, so it may now point to the code of an older version.
            with suppress(OSError):
                Path(self._index_path).unlink()
            raise


class KernelCache(FunctionCache):
    """A kernel that cannot be loaded is compiled again, and one that cannot be kept still runs."""

    _has_failed: ClassVar[bool] = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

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


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
