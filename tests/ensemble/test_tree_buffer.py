"""Trees are joined whole, however wrong the estimate of their size is."""

import pytest

from gputree.model.trees import TreeBuffer, fingerprint, take
from tests.samples import numbers, quick


@pytest.mark.parametrize("n_expected", [0, 2, 6, 10**12])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_joined_trees_equal_the_forest_that_they_were_taken_from(
    monkeypatch, n_expected, n_threads
):
    monkeypatch.setattr("gputree.model.trees._MIN_NODES_FOR_THREAD", 0)
    forest = quick("RandomForestClassifier", n_estimators=6, min_samples_leaf=3)
    trees = forest.fit(*numbers(n_classes=4))._model.trees
    buffer = TreeBuffer(take(trees, 0, 1), n_expected, n_threads)
    buffer.add(take(trees, 1, 3))
    assert len(buffer) == 3
    assert fingerprint(buffer.snapshot()) == fingerprint(take(trees, 0, 3))
    buffer.add(take(trees, 3, 6))
    joined = buffer.finish()
    assert fingerprint(joined) == fingerprint(trees)
    assert [array.shape for array in joined] == [array.shape for array in trees]
