"""Declaring an estimator's parameters, and the values that each may take."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TypeVar, dataclass_transform

from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

Class = TypeVar("Class", bound=type)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def parameters(cls: Class) -> Class:
    """Write ``__init__`` from the annotated attributes of a class and of its bases."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    return cls


def integers(least: int, most: int = 2**31 - 1) -> Interval:
    return Interval(Integral, least, most, closed="both")


def reals(low: float, high: float | None, closed: str) -> Interval:
    return Interval(Real, low, high, closed=closed)


def shares(closed: str) -> Interval:
    """Floats from 0 to 1, where an integer would mean a count."""
    return Interval(RealNotInt, 0.0, 1.0, closed=closed)


def one_of(*options: str) -> StrOptions:
    return StrOptions(set(options))


def is_fitted_name(name: str) -> bool:
    """Whether an attribute of that name is a result of ``fit``, and not a parameter."""
    return name.startswith("_fitted_") or (name.endswith("_") and not name.startswith("_"))
