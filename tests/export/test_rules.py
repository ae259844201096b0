import pytest

from gputree import C45Classifier, DecisionTreeRegressor, RandomForestClassifier
from gputree.export import to_rules
from tests.growth.multiway.tables import weather


def test_each_leaf_is_a_rule():
    X, y, _ = weather()
    assert to_rules(C45Classifier().fit(X, y)) == [
        "IF (outlook = overcast) THEN yes  (weight 4; yes 1)",
        "IF (outlook = rainy) AND (windy = no) THEN yes  (weight 3; yes 1)",
        "IF (outlook = rainy) AND (windy = yes) THEN no  (weight 2; no 1)",
        "IF (outlook = sunny) AND (humidity = high) THEN no  (weight 3; no 1)",
        "IF (outlook = sunny) AND (humidity = normal) THEN yes  (weight 2; yes 1)",
    ]


def test_tests_of_one_feature_are_merged():
    tree = DecisionTreeRegressor().fit([[1], [2], [4], [float("nan")]], [0, 8, 10, 11])
    assert [rule.split("  ")[0] for rule in to_rules(tree, feature_names=["x"])] == [
        "IF (x <= 1.5) THEN 0",
        "IF (1.5 < x <= 3.0) THEN 8",
        "IF (x > 3.0) THEN 10",
        "IF (x is missing) THEN 11",
    ]
    tree = DecisionTreeRegressor().fit([["a"], ["b"], ["c"], ["c"]], [0, 1, 9, 9])
    assert to_rules(tree, feature_names=["x"])[1] == "IF (x = b) THEN 1  (weight 1)"


def test_a_lone_leaf_always_applies():
    assert to_rules(DecisionTreeRegressor().fit([[1]], [2])) == ["IF true THEN 2  (weight 1)"]


def test_a_forest_is_refused():
    with pytest.raises(TypeError, match="to_rules takes one gputree tree"):
        to_rules(RandomForestClassifier())
