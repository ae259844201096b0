"""What a model knows of its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Categories(NamedTuple):
    """The values of a categorical column, and the code that trees see for each.

    The rarest values may share a code. A declared value that training never met has code -1,
    and counts as missing.
    """

    values: tuple[Any, ...]  # all text, or all numbers
    codes: tuple[int, ...]

    @property
    def n_codes(self) -> int:
        return max(self.codes, default=-1) + 1

    @property
    def are_text(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)


@dataclass(frozen=True)
class Schema:
    n_features: int
    names: tuple[str, ...] | None
    categories: Mapping[int, Categories]  # by feature

    def name(self, feature: int) -> str:
        return f"feature_{feature}" if self.names is None else self.names[feature]
