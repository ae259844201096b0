"""The estimators stay thin."""

from tests.robustness.zoo import ESTIMATORS, each


@each(ESTIMATORS)
def test_at_most_four_of_our_classes_stand_above_a_public_one(kind):
    """Automatic boosting extends a public booster, and only the classes in between count."""
    bases = [base for base in kind.__mro__[1:] if base.__module__.startswith("gputree")]
    extended = [i for i, base in enumerate(bases) if base in ESTIMATORS]
    assert len(bases[: min(extended, default=None)]) <= 4
