"""Warnings about a table that can be read, but probably not as its owner means it.

Other modules also use ``warn``, so that no caller has to count its depth in the stack.
"""

import inspect
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

_PLAIN_NUMBER = r"(\d[\d,.' ]*|[.,]\d+)([eE][-+]?\d+)?"
_LOOKS = {
    "looks like dates or times": re.compile(
        r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?|\d\d?:\d\d(:\d\d)?"
    ),
    "looks numeric": re.compile(rf"[-+(]?[$€£¥]? ?-?{_PLAIN_NUMBER}( ?[%€]| [a-z]{{1,3}})?\)?"),
}
_FEW_CATEGORIES = 10  # So few lose little by having no order, and are often meant as codes.
_SAMPLED_VALUES = 50


class CategoryWarning(UserWarning):
    """A column's categories are not what they seem. The command line has its own messages."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called this package."""
    here = inspect.currentframe()
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(here))
    own = ("gputree.", "contextlib")
    depth = next((i for i, module in enumerate(modules) if not module.startswith(own)), 0)
    warnings.warn(message, category, stacklevel=depth + 1)


def warn_of_numbers_as_text(column: str, values: Sequence[str]) -> None:
    """Warn if most of a text column's distinct ``values`` are numbers or dates."""
    if len(values) <= _FEW_CATEGORIES:
        return
    sample = values[:: len(values) // _SAMPLED_VALUES + 1]
    for looks, pattern in _LOOKS.items():
        alike = [value for value in sample if pattern.fullmatch(value[:50].strip())]
        if 2 * len(alike) > len(sample):
            warn(
                f"Column {column} {looks}, with values such as {alike[0]!r:.60}, but it holds "
                f"text and so is read as {len(values):,} categories in no order. Convert it or, if "
                "these are codes, name it in categorical_features.",
                CategoryWarning,
            )
            return


def warn_of_row_order(X: Any, **vectors: Any) -> None:
    """Warn of each pandas vector that has the index labels of ``X`` in another order."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    if not isinstance(rows := getattr(X, "index", None), pandas.Index):
        return
    for name, vector in vectors.items():
        other = getattr(vector, "index", None)
        if not isinstance(other, pandas.Index) or len(other) != len(rows) or other.equals(rows):
            continue
        if other.nlevels == rows.nlevels and other.isin(rows).all():
            warn(
                f"The index of {name} has the labels of X's index in another order, but rows are "
                f"paired by position. To pair them by label, pass {name}.loc[X.index]; if the "
                f"order is right, pass {name}.to_numpy()."
            )
