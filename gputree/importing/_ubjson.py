"""Decoding Universal Binary JSON, the format in which XGBoost saves by default.

Treelite reads only the trees from it, and XGBoost's own reader crashes on a truncated file.
"""

import io
from typing import Any

import numpy as np

_NUMBERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    """What ``json.loads`` gives for the same document. It raises an EOFError or a KeyError."""
    reader = _Reader(content)
    return reader.value(reader.take(1))


class _Reader:
    """Each value starts with a marker of one byte, which gives its type."""

    def __init__(self, content: bytes) -> None:
        self._stream = io.BytesIO(content)
        self._size = len(content)

    def take(self, n: int) -> bytes:
        if not 0 <= n <= self._size - self._stream.tell():
            raise EOFError("it ends in the middle of a value")
        return self._stream.read(n)

    def value(self, marker: bytes) -> Any:
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text(self.take(1))
        if marker == b"[":
            return self._array(self.take(1))
        if marker == b"{":
            keys = iter(lambda: self.take(1), b"}")
            return {self._text(key): self.value(self.take(1)) for key in keys}
        return self._numbers(marker, 1)[0]

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self.take(count * dtype.itemsize), dtype).tolist()

    def _text(self, marker_of_length: bytes) -> str:
        return self.take(self.value(marker_of_length)).decode()

    def _array(self, marker: bytes) -> list[Any]:
        """XGBoost always writes the length, after "#". The type of all items may precede it."""
        if marker == b"$":
            item = self.take(2)[:1]
            return self._numbers(item, self.value(self.take(1)))
        if marker != b"#":
            raise KeyError(marker)
        return [self.value(self.take(1)) for _ in range(self.value(self.take(1)))]
