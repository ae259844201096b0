import numpy as np
import pytest

from bench import tables
from bench.cases import CASES, GROUPS
from bench.contestants import LIGNUM, library_of
from gputree.comparison import machine
from gputree.comparison.contestants import Task

ENTRIES = {
    (peer, case.model.with_at_most(5), case.table.regression): None
    for case in (CASES[name] for name in GROUPS["cpu"])
    for peer in case.peers
    if peer != LIGNUM
}


@pytest.mark.parametrize(("peer", "model", "regression"), ENTRIES, ids=str)
def test_every_peer_learns_with_the_settings_that_it_is_given(peer, model, regression):
    pytest.importorskip(
        {"scikit-learn": "sklearn", "scikit-learn-intelex": "sklearnex"}.get(peer, library_of(peer))
    )
    X, _ = tables.events(400, 0)
    y = X[:, 1:].sum(axis=1) if regression else (X[:, 1] > 0).astype(np.int32)
    estimator = model.of(peer).make(Task(X, None if regression else 2, "cpu", 1))
    with machine.threads(1):
        predicted = estimator.fit(X, y).predict(X)
    assert np.corrcoef(predicted, y)[0, 1] > 0.6
