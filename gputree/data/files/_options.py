"""What a user can say about a file to settle how it is read."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table file. Each field is the command line's flag of the same name.

    Parameters
    ----------
    separator : str, optional
        The character between cells. By default the comma, semicolon, tab or bar that fits.
    decimal : {".", ","}, optional
        The decimal mark. Once it is given, digits may also be grouped in thousands.
    skip_rows : int, optional
        Lines above the header. By default titles are recognised and skipped.
    encoding : str, default="utf-8"
        Any text encoding that Python knows.
    date_format : str, optional
        A ``strptime`` format, for dates that are ambiguous or unusual.
    missing : tuple of str
        More values that mean "missing".
    literal : tuple of str
        Categories to take as they stand, such as ``"NA"`` for Namibia.
    root_tree : str, optional
        The tree to read from a ROOT file that holds several.

    Examples
    --------
    >>> ReadOptions(separator=";", decimal=",").decimal
    ','
    """

    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    literal: tuple[str, ...] = ()
    root_tree: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise ValueError(
                f"--separator takes one ASCII character or 'tab', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, cp1252 or utf-16."
            ) from None
