"""Checks of a table that can be read, but probably not as its owner means it.

Other modules also use ``warn``, so that no caller has to count its depth in the stack.
"""

import inspect
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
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
# Codes are written with digits too, but seldom with a fraction, a currency or a percent sign.
_AMOUNT = re.compile(r".*[$€£¥%].*|[-+]?(\d{1,3}(,\d{3})+|\d*)\.\d+([eE][-+]?\d+)?|[-+]?\d+,\d\d?")
_ROWS_TO_LEARN = 10  # With fewer rows for each, amounts or dates are lost as categories.
_collected: ContextVar[list[Warning]] = ContextVar("collected")
_checks_text = ContextVar("checks_text", default=True)


class CategoryWarning(UserWarning):
    """A column's categories may not be what they seem."""


@contextmanager
def trusting_categories() -> Iterator[None]:
    """For the command line, whose reader judges each column of text and has its own messages."""
    token = _checks_text.set(False)
    try:
        with warnings.catch_warnings(action="ignore", category=CategoryWarning):
            yield
    finally:
        _checks_text.reset(token)


@contextmanager
def collecting_warnings() -> Iterator[list[Warning]]:
    """For a worker of a cluster, whose own warnings the user would not see."""
    found: list[Warning] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called this package."""
    if (collected := _collected.get(None)) is not None:
        collected.append(category(message))
        return
    here = inspect.currentframe()
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(here))
    own = ("gputree.", "contextlib")
    depth = next((i for i, module in enumerate(modules) if not module.startswith(own)), 0)
    warnings.warn(message, category, stacklevel=depth + 1)


def check_numbers_as_text(column: str, values: Sequence[str], n_rows: int) -> None:
    """Warn if most of a text column's distinct ``values`` are numbers or dates.

    They may be codes, or repeat often enough to be learnt one by one. If neither, they are refused.
    """
    if len(values) <= _FEW_CATEGORIES or not _checks_text.get():
        return
    sample = values[:: len(values) // _SAMPLED_VALUES + 1]
    for looks, pattern in _LOOKS.items():
        alike = [value for value in sample if pattern.fullmatch(value[:50].strip())]
        if 2 * len(alike) <= len(sample):
            continue
        message = (
            f"Column {column} {looks}, with values such as {alike[0]!r:.60}, but it holds text, "
            f"which is read as {len(values):,} categories in no order. Convert it or, if these "
            "are codes, name it in categorical_features."
        )
        if looks == "looks numeric":
            alike = [value for value in alike if _AMOUNT.fullmatch(value[:50].strip())]
        if 2 * len(alike) > len(sample) and n_rows < _ROWS_TO_LEARN * len(values):
            raise ValueError(message)
        warn(message, CategoryWarning)
        return


def check_row_order(X: Any, **vectors: Any) -> None:
    """Refuse a pandas vector that has the index labels of ``X`` in another order."""
    for name, vector in vectors.items():
        if is_reordered(X, vector):
            raise ValueError(
                f"The index of {name} has the labels of X's index in another order. To pair the "
                f"rows by label, pass {name}.loc[X.index]; to pair them by position, pass "
                f"{name}.to_numpy()."
            )


def is_reordered(first: Any, second: Any) -> bool:
    """Whether both have a pandas index, with the same labels in different orders."""
    index_type = getattr(sys.modules.get("pandas"), "Index", ())
    rows, other = getattr(first, "index", None), getattr(second, "index", None)
    if not (isinstance(rows, index_type) and isinstance(other, index_type)):
        return False
    if len(other) != len(rows) or other.nlevels != rows.nlevels or other.equals(rows):
        return False
    return bool(other.isin(rows).all() and rows.isin(other).all())
