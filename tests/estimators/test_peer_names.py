"""A parameter's name in XGBoost, LightGBM or CatBoost gets an error that gives gputree's."""

import inspect

import pytest

import gputree
from gputree.cli._models import Family, Task, make_estimator
from gputree.estimators._core.peer_names import _NOTES, _PEER_NAMES
from tests.robustness.zoo import ALL_ESTIMATORS

BOOSTER = gputree.HistGradientBoostingClassifier


@pytest.mark.parametrize(
    ("kind", "theirs", "advice"),
    [
        (BOOSTER, "num_leaves", "max_leaf_nodes to the constructor"),
        (BOOSTER, "n_estimators", "max_iter to the constructor"),
        (BOOSTER, "early_stopping_rounds", "n_iter_no_change to the constructor"),
        (BOOSTER, "l2_leaf_reg", "l2_regularization to the constructor"),
        (BOOSTER, "scale_pos_weight", r"class_weight to the constructor\. A factor k"),
        (BOOSTER, "base_margin", "offset to fit"),
        (gputree.AutoBoostingRegressor, "iterations", "max_iter to the constructor"),
        (gputree.RandomForestRegressor, "iterations", "n_estimators to the constructor"),
        (gputree.DecisionTreeRegressor, "cat_features", "categorical_features to the constructor"),
    ],
)
def test_the_error_gives_our_name_and_its_place(kind, theirs, advice):
    message = f"{kind.__name__}.* '{theirs}'. Pass {advice}"
    with pytest.raises(TypeError, match=message):
        kind(**{theirs: 1})
    with pytest.raises(TypeError, match=message):
        kind().fit([[0], [1]], [0, 1], **{theirs: 1})
    with pytest.raises(ValueError, match=message):
        kind().set_params(**{theirs: 1})


def test_our_own_name_in_the_wrong_place():
    with pytest.raises(TypeError, match="Pass verbose to the constructor"):
        BOOSTER().fit([[0], [1]], [0, 1], verbose=False)


def test_a_name_with_no_counterpart_gets_the_usual_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'reg_lambda'"):
        gputree.RandomForestRegressor(reg_lambda=1)


def test_a_subclass_may_take_such_a_name():
    class Mine(BOOSTER):
        def __init__(self, num_leaves=7):
            super().__init__(max_leaf_nodes=num_leaves)
            self.num_leaves = num_leaves

    assert Mine(num_leaves=3).set_params(num_leaves=4).get_params() == {"num_leaves": 4}


@pytest.mark.parametrize(
    ("theirs", "advice"), [("num_leaves", "--set max_leaf_nodes=VALUE"), ("seed", "--seed")]
)
def test_the_command_line_gives_our_setting_or_flag(theirs, advice):
    with pytest.raises(ValueError, match=f"'{theirs}'.* Use {advice}"):
        make_estimator(Family.BOOSTING, Task.REGRESSION, {theirs: 1})


def test_the_table_holds_only_names_that_exist():
    ours = {name for kind in ALL_ESTIMATORS for name in kind().get_params()}
    ours |= {name for kind in ALL_ESTIMATORS for name in inspect.signature(kind.fit).parameters}
    assert _PEER_NAMES.keys() <= ours
    assert _NOTES.keys() <= set(" ".join(_PEER_NAMES.values()).split())
