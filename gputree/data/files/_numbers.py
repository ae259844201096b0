"""Parsing numbers, and telling a column of numbers with bad cells from one of categories."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.files._cells import SHOWN_CHARACTERS, CellError, first_row, mostly_match
from gputree.data.files._options import ReadOptions
from gputree.data.tables.columns import EXACT_INTEGERS

_SPACES = " '\u00a0\u2009\u202f\u2019"
_MINUS = "\u2212"
_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"

# What a person would call a number: "1 234,5", "$12", "(3.50)", "12-", "45%", "9.8 m/s2".
_DIGITS = rf"(\pN+(,\pN\pN)*([,.{_SPACES}]\pN{{3}})*([.,\x{{ff0e}}]\pN*)?|[.,]\pN+)([eE][-+]?\d+)?"
_SIGN = rf"[-+({_MINUS}]?"
_UNIT = r"[\pL\p{Sc}\p{So}%][\pL/.^\p{No}]{0,11}[23]?"
_NUMBER_LIKE = (
    rf"'?{_SIGN}(\p{{Sc}}\pZ?|[A-Z]{{3}}\pZ)?{_SIGN}{_DIGITS}(\pZ?{_UNIT})?[-)]?"
    r"|[-+]?(?i:inf|infinity)"
)
_NUMBERED_LABEL = r"^\d+(st|nd|rd|th)$|^\d+\.\pZ?\pL"  # "2nd", "1. Basic"
_ONE_GROUP = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


def looks_like_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether the column was meant to hold numbers, be they readable or not."""
    return mostly_match(cells, _NUMBER_LIKE, unless=_NUMBERED_LABEL)


def plain_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The column as float64 if every cell is written as a program would write it."""
    try:
        cells[:100].cast(pa.float64())  # Arrow goes through a whole column before it fails.
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def parse_numbers(cells: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    """Read text as numbers, or raise `CellError` for the first cell that is none."""
    plain = pc.replace_substring(cells, _MINUS, "-")
    if options.decimal is not None:
        plain = _without_grouping(plain, options.decimal)
    if (numbers := plain_numbers(plain)) is not None:
        return exact_integers(numbers, plain)
    row = first_row(pc.match_substring_regex(plain, _PLAIN), False)
    raise CellError(row, _complaint(cells[row].as_py(), options))


def markers_of(options: ReadOptions) -> list[str]:
    """The values that mean "missing", with -99.9 beside -99,9, for a table that is not text."""
    markers = list(options.missing)
    for text in options.missing if options.decimal else ():
        with suppress(CellError):
            number = parse_numbers(pa.chunked_array([[text]]), options)[0].as_py()
            markers.append(repr(number).removesuffix(".0"))
    return list(dict.fromkeys(markers))


def exact_integers(numbers: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The `numbers` of these cells; as integers if they are keys that floats would merge."""
    if (pc.max(pc.abs(numbers)).as_py() or 0) >= EXACT_INTEGERS:
        for integers in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(integers)
    return numbers


def check_points(
    cells: pa.ChunkedArray, separator: str | None, options: ReadOptions, seen: set[str]
) -> None:
    """Refuse a column of numbers whose every point could also group thousands, as in 1.200.

    Where thousands are written so, the comma is the decimal mark and does not separate cells.
    Those files mostly have semicolons. With other separators, the doubt arises only if whole
    numbers stand among the others. `seen` gathers the column's notations.
    """
    notation = f"decimal points between {separator!r}"
    if options.decimal is not None or separator in (None, ",") or notation in seen:
        return
    dotted = cells.filter(pc.match_substring(cells, "."))
    if not len(dotted):
        return
    if not pc.all(pc.match_substring_regex(dotted, _ONE_GROUP)).as_py():
        seen.add(notation)
    elif separator == ";" or len(dotted) < len(cells) - cells.null_count:
        value = dotted[0].as_py()
        raise CellError(
            first_row(cells, value),
            f"could be {float(value):g} or {value.replace('.', '')}. "
            f"Pass {options.spell('decimal', '.')} for the first, or "
            f"{options.spell('decimal', ',')} for the second",
        )


def _grouped(decimal: str) -> str:
    group = "." if decimal == "," else ","
    return rf"^[-+]?[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+([{decimal}]\d*)?$"


def _without_grouping(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    joined = pc.replace_substring_regex(cells, rf"[^-+\d{decimal}]", "")
    cells = pc.if_else(pc.match_substring_regex(cells, _grouped(decimal)), joined, cells)
    if decimal == ",":
        # A point that is left marks neither thousands nor decimals, so it must fail to parse.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells


def _complaint(value: str, options: ReadOptions) -> str:
    signed = value.replace(_MINUS, "-")
    fits = [
        mark
        for mark in ",."
        if re.match(_grouped(mark), signed) or re.fullmatch(rf"[-+]?\d*[{mark}]\d+(e.+)?", signed)
    ]
    if fits and options.decimal is not None:
        given = options.spell("decimal", options.decimal)
        return f"does not fit {given}. Use one decimal mark in the whole file"
    if fits:
        example = {",": "1.234,5", ".": "1,234.5"}
        ways = " or ".join(
            f"{options.spell('decimal', mark)} for numbers like {example[mark]}" for mark in fits
        )
        return f"needs its decimal mark named. Pass {ways}"
    if re.search(r"\d", value) and not value.startswith("#"):  # Not a spreadsheet's "#DIV/0!".
        return "is not a plain number. Write it in digits 0-9 with a leading sign and no unit"
    marker = options.spell("missing", value[:SHOWN_CHARACTERS])
    return f"is not a number. Correct it, or pass {marker} if it means no value"
