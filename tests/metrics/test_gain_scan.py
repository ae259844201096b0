import numpy as np
import pytest

import gputree as gt
from gputree.metrics import gain_scan


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_threshold_is_the_stump_that_training_finds(criterion, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    weights = rng.integers(0, 4, 200)
    y = np.digitize(x + rng.normal(size=200), [-0.7, 0.7])
    x[rng.random(200) < 0.1] = np.nan
    kind = gt.DecisionTreeRegressor if criterion == "squared_error" else gt.DecisionTreeClassifier
    stump = kind(criterion=criterion, max_depth=1).fit(x[:, None], y, weights).tree_
    scan = gain_scan(y, x, weights, criterion=criterion)
    assert scan.gain.max() == pytest.approx(stump.gain[0])
    assert scan.threshold[scan.gain.argmax()] == pytest.approx(stump.threshold[0])


def test_every_threshold_of_a_small_case():
    scan = gain_scan([0, 0, 1, 1], [1, 2, 3, 4])
    assert scan.threshold.tolist() == [1.5, 2.5, 3.5]
    assert scan.gain == pytest.approx([1 / 6, 1 / 2, 1 / 6])


def test_a_constant_feature_is_refused():
    with pytest.raises(ValueError, match="two different values"):
        gain_scan([0, 1, 1], [2, 2, np.nan])
