"""The container of a saved file: a JSON document, raw arrays and a checksum.

``docs/file-format.md`` gives the layout. Reading trusts nothing and runs nothing.
"""

import hashlib
import json
import math
import os
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gputree._atomic import atomic_write
from gputree.kernels.layouts import TREE_NODE

VERSION = 3
_MAGIC = b"\x89gputree"
_OPENING = struct.Struct("<8sQQQ")  # magic, version, bytes of the file, bytes of the JSON
_ALIGNMENT = 64
_DIGEST = 32
_EMPTY_EXTENT = 1 << 16
_PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|[<|][US][1-9]\d{0,5}|<[Mm]8\[[a-zA-Z]{1,2}\]")

StrPath = str | os.PathLike[str]


def write(path: StrPath, document: Any, arrays: Sequence[np.ndarray]) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{path} is a folder or a device. Give the name of a file.")
    with atomic_write(path) as file:
        digest = hashlib.sha256()
        for piece in _pieces(document, arrays):
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def _pieces(document: Any, arrays: Sequence[np.ndarray]) -> Iterator[bytes | memoryview]:
    listing = [[_dtype_name(array.dtype), array.shape] for array in arrays]
    text = json.dumps({"arrays": listing, "document": document}).encode()
    text += b" " * (-(_OPENING.size + len(text)) % _ALIGNMENT)
    size = _OPENING.size + len(text) + sum(_padded(array.nbytes) for array in arrays) + _DIGEST
    yield _OPENING.pack(_MAGIC, VERSION, size, len(text)) + text
    for array in arrays:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def _dtype_name(dtype: np.dtype) -> str:
    if dtype != TREE_NODE and not _PLAIN_DTYPE.fullmatch(dtype.str):
        raise TypeError(f"An array of {dtype} cannot be saved.")
    return "node" if dtype == TREE_NODE else dtype.str


def is_container(path: StrPath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read(path: StrPath, mapped: bool = False) -> tuple[Any, list[np.ndarray], int]:
    """The document, the arrays and the format version. A bad file raises a ValueError."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        version, n_text = _check_opening(path, file.read(_OPENING.size), size)
        file.seek(0)
        # Copy on write, since read-only arrays would have every kernel compiled again.
        content = np.asarray(np.memmap(file, mode="c")) if mapped else np.fromfile(file, np.uint8)
    if hashlib.sha256(content[:-_DIGEST].data).digest() != content[-_DIGEST:].tobytes():
        raise ValueError(f"{path} was altered after it was saved: its checksum does not match.")
    try:
        header = json.loads(content[_OPENING.size :][:n_text].tobytes())
        return header["document"], _arrays(header["arrays"], content[:-_DIGEST], n_text), version
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is malformed: {error}") from error


def _check_opening(path: StrPath, opening: bytes, actual_size: int) -> tuple[int, int]:
    if not opening or not opening.startswith(_MAGIC[: len(opening)]):
        raise ValueError(
            f"{path} is not a gputree file. Use one that save() wrote. Another library's model "
            "must be imported first."
        )
    if len(opening) < _OPENING.size:
        raise ValueError(f"{path} is truncated: only {actual_size} bytes of it are there.")
    _, version, size, n_text = _OPENING.unpack(opening)
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than this gputree's {VERSION}. "
            "Upgrade gputree to open it."
        )
    if actual_size < size:
        raise ValueError(f"{path} is truncated: it has {actual_size:,} of its {size:,} bytes.")
    if version < 1 or actual_size > size or _OPENING.size + n_text + _DIGEST > size:
        raise ValueError(f"{path} was altered after it was saved: its header does not fit it.")
    return version, n_text


def _arrays(listing: Any, content: np.ndarray, n_text: int) -> list[np.ndarray]:
    """Views of the content, so that no stated size can cause an allocation."""
    arrays = []
    at = _OPENING.size + n_text
    for name, shape in listing:
        if name != "node" and not _PLAIN_DTYPE.fullmatch(name):
            raise ValueError(f"unknown dtype {name!r:.80}")
        if len(shape) > 3 or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"impossible shape {shape!r:.80}")
        # An array of shape (2^40, 0) fits in any file, but no loop over it would end.
        if math.prod(n or 1 for n in shape) > max(len(content), _EMPTY_EXTENT):
            raise ValueError(f"an array of shape {shape!r:.80} is larger than the file")
        dtype = TREE_NODE if name == "node" else np.dtype(name)
        size = math.prod(shape) * dtype.itemsize
        if at % _ALIGNMENT or at + size > len(content):
            raise ValueError("an array lies outside the file")
        stored = content[at : at + size]
        if dtype.kind == "U" and stored.view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("text that is not Unicode")
        arrays.append(stored.view(dtype).reshape(shape))
        at += _padded(size)
    if at != len(content):
        raise ValueError("the arrays do not fill the file")
    return arrays
