"""The criteria of decision trees. Boosting has none to choose: it always takes Newton steps."""

from gputree.criteria import classification, regression
from gputree.criteria.criterion import Criterion, Supports

__all__ = ["CRITERIA", "Criterion", "Supports", "criterion_named", "criterion_names"]

CRITERIA = (*classification.CRITERIA, *regression.CRITERIA)
_BY_NAME = {name: each for each in CRITERIA for name in (each.name, *each.synonyms)}


def criterion_named(name: str) -> Criterion:
    if name not in _BY_NAME:
        raise ValueError(f"The criterion {name!r} is unknown. Use one of {sorted(_BY_NAME)}.")
    return _BY_NAME[name]


def criterion_names(*, for_classes: bool, binary: bool = False) -> list[str]:
    """The names that a classifier or a regressor accepts. A forest needs ``binary`` trees."""
    return [
        name
        for name, each in _BY_NAME.items()
        if each.for_classes == for_classes and not (binary and each.is_always_multiway)
    ]
