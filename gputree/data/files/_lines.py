"""The lines of a text file, gzipped or not."""

import gzip
import zlib
from collections.abc import Generator
from pathlib import Path


def is_gzipped(path: Path) -> bool:
    """Whether the file's name says that it is compressed."""
    return path.suffix.lower() == ".gz"


def read_lines(path: Path, encoding: str) -> Generator[str, None, None]:
    """Yield decoded lines that end in a bare line feed, without a byte-order mark."""
    opener = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except UnicodeError as error:
        raise ValueError(
            f"this is not {encoding} text ({error}). Name its encoding, such as "
            "--encoding cp1252 for Excel's CSV or --encoding utf-16 for its Unicode text."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"this is not a whole gzip file ({error}).") from None
