import pytest

from bench import tables
from bench.gpu_check import speed
from bench.gpu_check.card import Sizes
from gputree.comparison.contestants import XGBOOST


@pytest.mark.parametrize("family", ["boosting", "auto"])
@pytest.mark.parametrize("source", ["events", "events-frame"])
def test_xgboost_stops_early_on_a_tenth_of_the_rows(family, source):
    pytest.importorskip("xgboost")
    X, y, _, _ = tables.generate(source, 300, 1)
    case = speed.Case(family, "array", len(y), XGBOOST)
    model = speed.make(case, Sizes(len(y), None, 1, 1, 0), X)
    assert model.device == "cuda"
    speed.fit(XGBOOST, model.set_params(device="cpu", n_jobs=1), X, y)
    assert model.get_booster().num_boosted_rounds() == model.best_iteration + 11
