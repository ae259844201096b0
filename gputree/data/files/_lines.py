"""The lines of a text file, gzipped or not."""

import gzip
import zlib
from collections.abc import Generator, Iterable
from pathlib import Path

from gputree.data.files._limits import MAX_LINE
from gputree.data.files._options import ReadOptions


def is_gzipped(path: Path) -> bool:
    """Whether the file's name says that it is compressed."""
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """The extension that gives a file's format, such as ".csv" for "sales.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path, options: ReadOptions) -> Generator[str, None, None]:
    """Yield decoded lines that end in a bare line feed, without a byte-order mark."""
    opener = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding=options.encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE and not line.endswith("\n"):
                    raise ValueError(
                        f"line {number} is longer than the limit of {MAX_LINE:,} characters. Check "
                        "that the file is a table, with a line break after each row."
                    )
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise ValueError(
            f"this is not {options.encoding} text ({error}). Name its encoding, such as "
            f"{options.spell('encoding', 'cp1252')} for Excel's CSV or "
            f"{options.spell('encoding', 'utf-16')} for its Unicode text."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"this is not a whole gzip file ({error}).") from None


def take_lines(lines: Iterable[str], most_lines: int, most_characters: int) -> list[str]:
    """The next lines, up to the one that reaches either bound."""
    taken = []
    for line in lines:
        taken.append(line)
        most_characters -= len(line)
        if len(taken) == most_lines or most_characters <= 0:
            break
    return taken
