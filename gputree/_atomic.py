"""The one way in which this package writes a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of ``path`` when the block ends without an error.

    So an error, a full disk or a kill leaves the earlier file whole, and an ``OSError`` from
    writing names ``path``. A symbolic link and the file's permissions are kept. A pipe or a device
    cannot be replaced, and is written directly.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".gputree-{secrets.token_hex(8)}.partial"
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                yield stream
        else:
            yield from _replace(target, draft)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft), str(target)):
            raise  # It is about another file, such as one that the block reads.
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from error


def _replace(target: Path, draft: Path) -> Iterator[BinaryIO]:
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):  # After a success, the draft is gone.
            draft.unlink()
