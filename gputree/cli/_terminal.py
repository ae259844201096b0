"""Printing results to standard output and all else to standard error.

The user's text is never interpreted as markup or as control codes.
"""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

# Characters that a terminal would act on, or that would reorder a line: every control character
# except the line feed.
_CONTROL = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
)


def say(text: str = "") -> None:
    """Print a result."""
    print(_printable(text, sys.stdout))


def note(text: str) -> None:
    """Print progress, a warning or an error."""
    print(_printable(text, sys.stderr), file=sys.stderr, flush=True)


def say_json(result: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_finite(result), indent=2, default=str))


def say_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Print aligned columns, whole however narrow the terminal is.

    Under a header, all columns but the first are aligned right, as numbers are.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        text = figure(value) if isinstance(value, float) else _one_line(value)
        return Text(_printable(text, sys.stdout))

    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for i, name in enumerate(header):
        table.add_column(cell(name), justify="right" if i else "left")
    for row in rows:
        table.add_row(*map(cell, row))
    for line in Console(width=1 << 20).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())


def figure(value: float) -> str:
    """A measured value, to four decimals or at least three digits; a dash where undefined."""
    if math.isnan(value):
        return "-"
    if abs(value) >= 1000:
        return f"{value:,.0f}" if abs(value) < 1e15 else f"{value:.3e}"
    return f"{value:.2e}" if 0 < abs(value) < 0.001 else f"{value:.4f}"


def count(number: int, noun: str) -> str:
    """Such as "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[object], most: int = 12) -> str:
    """The first names of a list that may be long."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(_one_line, names[:most])) + rest


def _one_line(value: object) -> str:
    return str(value).replace("\n", "\\n")


def _printable(text: str, stream: TextIO) -> str:
    text = _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
