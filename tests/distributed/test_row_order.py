"""Labels that come in another order than X are refused, as they are in memory."""

import numpy as np
import pandas as pd
import pytest

from gputree import DecisionTreeRegressor, HistGradientBoostingRegressor

pytest.importorskip("distributed")
from gputree.distributed import fit

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(600, 3)), columns=["a", "b", "y"])
INDICES = {
    "numbers": FRAME.index,
    "text": pd.Index([f"row {k}" for k in range(600)]),
    "repeats": pd.Index(np.arange(600) % 150),
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("is_lazy", [True, False])
def test_labels_in_another_order_are_refused(client, partitioned, index, is_lazy):
    frame = FRAME.set_axis(INDICES[index])
    y = frame["y"].iloc[[400, *range(1, 400), 0, *range(401, 600)]]
    y = partitioned(y, cuts=(7, 333)) if is_lazy else y
    with pytest.raises(ValueError, match="index of y has the labels of the index of X in another"):
        fit(DecisionTreeRegressor(max_depth=2), partitioned(frame[["a", "b"]]), y, client=client)


def test_the_message_names_a_validation_sets_weights(client, partitioned):
    X, y = partitioned(FRAME[["a", "b"]]), FRAME["y"]
    validation = {"X_val": X, "y_val": y, "sample_weight_val": y.abs().iloc[::-1]}
    with pytest.raises(ValueError, match="index of sample_weight_val has the labels"):
        fit(HistGradientBoostingRegressor(max_iter=2), X, y, client=client, **validation)


@pytest.mark.parametrize("labels", [FRAME.index, FRAME.index + 1000])
def test_the_same_order_or_an_unrelated_index_pairs_by_position(client, partitioned, labels):
    X, y = FRAME[["a", "b"]], FRAME["y"]
    lazy = partitioned(X), partitioned(y.set_axis(labels), cuts=(7, 7, 333))
    model = fit(DecisionTreeRegressor(max_depth=3), *lazy, client=client)
    assert model.fingerprint_ == DecisionTreeRegressor(max_depth=3).fit(X, y).fingerprint_
