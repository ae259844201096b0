"""Declaring an estimator's parameters, each with its default and the values that it may take."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions, make_constraint

from gputree.estimators._core.peer_names import naming_ours

Class = TypeVar("Class", bound=type)


def parameter(*allowed: Any, default: Any, kw_only: bool = True) -> Any:
    """A parameter that takes its default, and any value that meets one of the constraints.

    The constraints are scikit-learn's. A parameter whose value is checked elsewhere takes
    ``object``. To change only the default, a subclass writes ``name: type = default``.
    """
    return field(default=default, kw_only=kw_only, metadata={"allowed": list(allowed)})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field, parameter))
def parameters(cls: Class) -> Class:
    """Write ``__init__`` and the checks of ``fit`` from the parameters of a class and its bases."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    for name in vars(cls).keys() & {"__init__", "fit"}:
        setattr(cls, name, naming_ours(vars(cls)[name]))
    constraints: dict[str, list[Any]] = {}
    for base in reversed(cls.__mro__):
        for name, declared in vars(base).get("__dataclass_fields__", {}).items():
            if allowed := declared.metadata.get("allowed", constraints.get(name)):
                constraints[name] = _with_default(allowed, declared.default)
    cls._parameter_constraints = constraints  # type: ignore[attr-defined]
    return cls


def _with_default(allowed: list[Any], default: Any) -> list[Any]:
    if any(make_constraint(constraint).is_satisfied_by(default) for constraint in allowed):
        return allowed
    return [*allowed, None if default is None else one_of(default)]


def integers(least: int, most: int = 2**31 - 1) -> Interval:
    return Interval(Integral, least, most, closed="both")


def reals(low: float, high: float | None, closed: str) -> Interval:
    return Interval(Real, low, high, closed=closed)


def not_negative() -> Interval:
    return reals(0.0, None, "left")


def shares(closed: str) -> Interval:
    """Floats from 0 to 1, where an integer would mean a count."""
    return Interval(RealNotInt, 0.0, 1.0, closed=closed)


def one_of(*options: str) -> StrOptions:
    return StrOptions(set(options))


def is_fitted_name(name: str) -> bool:
    """Whether an attribute of that name is a result of ``fit``, and not a parameter."""
    return name.startswith("_fitted_") or (name.endswith("_") and not name.startswith("_"))
