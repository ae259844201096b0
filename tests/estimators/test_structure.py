"""The estimators stay thin."""

from tests.robustness.zoo import ESTIMATORS, each


@each(ESTIMATORS)
def test_at_most_four_of_our_classes_stand_above_a_public_one(kind):
    assert sum(base.__module__.startswith("gputree") for base in kind.__mro__[1:]) <= 4
