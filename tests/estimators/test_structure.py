"""The estimators stay thin."""

from gputree import DecisionTreeRegressor, RandomForestRegressor
from gputree.estimators._trees.cart_parameters import CART_CONSTRAINTS
from tests.robustness.zoo import ESTIMATORS, each


@each(ESTIMATORS)
def test_at_most_four_of_our_classes_stand_above_a_public_one(kind):
    """Automatic boosting extends a public booster, and only the classes in between count."""
    bases = [base for base in kind.__mro__[1:] if base.__module__.startswith("gputree")]
    extended = [i for i, base in enumerate(bases) if base in ESTIMATORS]
    assert len(bases[: min(extended, default=None)]) <= 4


def test_forests_and_trees_declare_the_same_defaults():
    """Each lists the parameters of CART itself, since a shared base would be a fifth class."""
    tree = DecisionTreeRegressor().get_params()
    forest = RandomForestRegressor(max_features=None).get_params()
    assert {name: forest[name] for name in CART_CONSTRAINTS} == {
        name: tree[name] for name in CART_CONSTRAINTS
    }
