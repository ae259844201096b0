"""Columns of ordinals: the automatic boosters' out-of-fold means, and ordered categoricals."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

import gputree


def test_the_targets_of_held_out_rows_do_not_leak_into_their_scores():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"town": np.char.add("c", rng.integers(250, size=1500).astype(str))})
    noise = rng.normal(size=1500)
    options = {"max_iter": 30, "early_stopping": True, "validation_fraction": 0.5}
    model = gputree.AutoBoostingRegressor(random_state=0, category_smoothing=0.1, **options)
    scores = model.fit(X, noise).validation_score_
    assert scores.max() < 0.98 * scores[0]


def test_a_dataset_file_and_batches_keep_the_order_of_grades(tmp_path):
    codes = np.random.default_rng(0).integers(8, size=400)
    X = pd.DataFrame({"grade": pd.Categorical(codes, range(8), ordered=True)})
    y = codes % 2
    gputree.Dataset.from_batches([(X[:99], y[:99]), (X[99:], y[99:])]).save(tmp_path / "bins")
    stump = gputree.DecisionTreeClassifier(max_depth=1).fit(gputree.Dataset.open(tmp_path / "bins"))
    left = stump.tree_.left_categories(0)
    assert_array_equal(left, range(len(left)))
    assert stump.set_params(max_exhaustive_categories=None).fit(X, y).score(X, y) == 1
