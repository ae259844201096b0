import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from gputree.metrics import calibration, roc_auc

rng = np.random.default_rng(0)
PROBABILITY = rng.random(400)
Y = rng.random(400) < PROBABILITY


def test_signed_auc_is_the_share_of_pairs_in_the_right_order():
    score = PROBABILITY.round(1)
    w = rng.normal(1, 1.5, 400)
    wins = (1 + np.sign(score[Y, None] - score[~Y])) / 2
    assert roc_auc(Y, score, w) == pytest.approx(w[Y] @ wins @ w[~Y] / w[Y].sum() / w[~Y].sum())


def test_auc_of_several_classes_is_scikit_learns():
    proba = rng.dirichlet([1, 1, 1], 400)
    y = np.array(["a", "b", "c"])[(proba + rng.random((400, 3))).argmax(1)]
    expected = roc_auc_score(y, proba, sample_weight=PROBABILITY, multi_class="ovr")
    assert roc_auc(y, proba, PROBABILITY) == pytest.approx(expected)
    with pytest.raises(ValueError, match="a column for each"):
        roc_auc(y, proba[:, 0])


def test_calibration_is_scikit_learns_with_binomial_errors():
    found = calibration(Y, PROBABILITY, n_bins=8)
    observed, predicted = calibration_curve(Y, PROBABILITY, n_bins=8, strategy="quantile")
    np.testing.assert_allclose(
        found, [predicted, observed, (observed * (1 - observed) / 50) ** 0.5]
    )


def test_calibration_subtracts_negative_weights():
    found = calibration([0, 1, 1, 0, 1], [0.2, 0.2, 0.2, 0.9, 0.9], [3, 2, -1, -2, 1])
    assert found.observed.tolist() == [0.25]
    with pytest.raises(ValueError, match="between 0 and 1"):
        calibration([0, 1], [-2, 3])
