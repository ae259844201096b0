"""Errors that name a row, which the code that finds it may know only by a position of its own."""

from typing import SupportsInt

ROW = "\0row"  # It stands for the row's number in the message of a ``RowError``.


class RowError(ValueError):
    """``Shard.checking`` replaces ``row`` by the row's number in the user's table."""

    def __init__(self, row: SupportsInt, template: str) -> None:
        super().__init__(row, template)
        self.row = int(row)
        self.template = template

    def __str__(self) -> str:
        return self.template.replace(ROW, str(self.row))
