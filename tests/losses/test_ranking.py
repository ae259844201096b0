"""LambdaMART and NDCG, against their definitions, LightGBM and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score

from gputree import Dataset, HistGradientBoostingRegressor
from gputree import HistGradientBoostingRanker as Ranker
from gputree.data.labels.record import Labels
from gputree.kernels import devices
from gputree.losses._queries import Ndcg
from gputree.losses.lambdarank import LambdaRankLoss
from gputree.metrics import ndcg
from tests.samples import numbers

X, Y = numbers(900, 4)
QUERY = np.random.default_rng(1).integers(60, size=900)
# One grade only, around the width of a warp and of a vector, and too long to be sorted by counting.
SIZES = [1, 2, 5, 16, 17, 31, 32, 33, 70, 1030]


def shuffled_queries(decimals):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(len(SIZES)), SIZES))
    grades = np.where(groups == 2, 3.0, rng.integers(4, size=len(groups)))
    scores = np.where(groups == 3, 0.0, rng.normal(size=len(groups)).round(decimals))
    return Labels(grades, group=groups), scores


def derivatives(backend, labels, scores, n_top):
    with backend.current():
        out = [backend.upload(np.zeros(len(scores))) for _ in range(2)]
        LambdaRankLoss(n_top).deriver(backend, labels)(backend.upload(scores), *out)
        return list(map(backend.read, out))


def by_definition(grades, scores, n_top):
    positions = np.argsort(np.argsort(-scores, kind="stable"))
    gains, discounts = 2**grades - 1, 1 / np.log2(positions + 2)
    best = np.sort(gains)[::-1][:n_top] @ np.sort(discounts)[::-1][:n_top]
    is_pair = (grades[:, None] > grades) & (np.minimum.outer(positions, positions) < n_top)
    if not is_pair.any():
        return np.zeros((2, len(grades)))
    change = is_pair * np.abs((gains[:, None] - gains) * (discounts[:, None] - discounts)) / best
    lead = scores[:, None] - scores
    change /= 0.01 + np.abs(lead) if np.ptp(scores) else 1
    wrong = 1 / (1 + np.exp(lead))
    pulls, curvatures = change * wrong, change * wrong * (1 - wrong)
    sums = curvatures.sum(0) + curvatures.sum(1), pulls.sum(1) - pulls.sum(0)
    return np.array(sums) * np.log2(1 + 2 * pulls.sum()) / (2 * pulls.sum())


@pytest.mark.parametrize("n_top", [1, 32, 50])
def test_the_derivatives_follow_the_definition_on_both_back_ends(cuda, n_top):
    labels, scores = shuffled_queries(1)
    found = np.array(derivatives(devices.cpu(2), labels, scores, n_top))
    for query in range(len(SIZES)):
        own = labels.group == query
        assert_allclose(found[:, own], by_definition(labels.y[own], scores[own], n_top), atol=1e-7)
    assert_array_equal(derivatives(devices.cuda(0), labels, scores, n_top), found)


@pytest.mark.parametrize("n_top", [3, 32])
def test_queries_of_every_length_up_to_a_warp_have_the_same_derivatives_on_cuda(cuda, n_top):
    groups = np.repeat(np.arange(32), np.arange(2, 34))
    labels = Labels(np.arange(len(groups)) % 5.0, group=groups)
    arguments = labels, np.random.default_rng(0).normal(size=len(groups)), n_top
    expected = derivatives(devices.cpu(1), *arguments)
    assert_array_equal(derivatives(devices.cuda(0), *arguments), expected)


def test_the_trees_are_those_of_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    table, grades = numbers(900, 4, n_values=8)
    theirs = lightgbm.LGBMRanker(n_estimators=1, num_leaves=4, verbose=-1, n_jobs=1)
    start = np.random.default_rng(0).normal(size=900)
    theirs.set_params(lambdarank_truncation_level=5, min_child_samples=1)
    theirs.fit(table, grades, group=[30] * 30, init_score=start)
    ours = Ranker(max_iter=1, max_leaf_nodes=4, truncation_level=5, min_samples_leaf=1)
    ours.fit(table, grades, groups=np.arange(900) // 30, offset=start)
    assert_allclose(ours.predict(table, offset=0), theirs.booster_.predict(table), rtol=1e-3)


@pytest.mark.parametrize("k", [1, 10, None])
def test_ndcg_is_that_of_scikit_learn_with_ties_and_weights(cuda, k):
    labels, scores = shuffled_queries(0)
    weights = np.arange(1.0, len(SIZES) + 1)
    each = [
        ndcg_score([2 ** labels.y[own] - 1], [scores[own]], k=k) if np.ptp(labels.y[own]) else 1
        for own in labels.group == np.arange(len(SIZES))[:, None]
    ]
    weighted = ndcg(labels.y, scores, labels.group, k, weights[labels.group])
    assert weighted == pytest.approx(np.average(each, weights=weights), rel=1e-12)
    plain = ndcg(labels.y, scores, labels.group, k)
    assert plain == pytest.approx(np.mean(each), rel=1e-12)
    gpu = devices.cuda(0)
    with gpu.current():
        assert Ndcg(gpu, labels, k)(gpu.upload(scores)) == plain


def test_neither_the_order_nor_the_names_of_the_queries_matter():
    by_query = np.argsort(QUERY, kind="stable")
    model = Ranker(max_iter=5).fit(X, Y, groups=[f"q{number}" for number in QUERY])
    in_order = Ranker(max_iter=5).fit(Dataset(X[by_query], Y[by_query], groups=QUERY[by_query]))
    assert model.fingerprint_ == in_order.fingerprint_
    assert model.score(X, Y, groups=QUERY) > ndcg(Y, X[:, 0], QUERY)


def test_whole_queries_are_held_out_and_their_grades_are_not_learnt():
    seen = []

    def note_queries(model, X, y, groups):
        seen.append(groups)
        return 0.0

    model = Ranker(max_iter=4, early_stopping=True, random_state=0)
    model.set_params(scoring=["ndcg@3", note_queries]).fit(X, Y, groups=QUERY)
    held = np.isin(QUERY, seen[1])
    assert held.sum() == len(seen[1]) == len(Y) - len(seen[0])
    expected = model.score(X[held], Y[held], groups=QUERY[held], k=3)
    assert model.validation_score_[-1] == pytest.approx(expected)
    order = np.argsort(QUERY[held], kind="stable")  # Reverse the grades within each held query.
    other = Y.copy()
    other[np.flatnonzero(held)[order]] = Y[held][np.lexsort((-np.arange(held.sum()), QUERY[held]))]
    assert model.fingerprint_ == model.fit(X, other, groups=QUERY).fingerprint_


def test_validation_sets_have_their_own_queries():
    rows, other = slice(600), slice(600, None)
    model = Ranker(max_iter=3, scoring=["ndcg", None]).fit(
        X[rows],
        Y[rows],
        groups=QUERY[rows],
        eval_set=[
            (X[other], Y[other], None, None, QUERY[other]),
            Dataset(X[rows], Y[rows], groups=QUERY[rows]),
        ],
        X_val=X,
        y_val=Y,
        groups_val=QUERY,
    )
    for name, own in {"validation_0": other, "validation_1": rows, "validation": ...}.items():
        for metric, k in {"ndcg": None, "score": 10}.items():
            expected = model.score(X[own], Y[own], groups=QUERY[own], k=k)
            assert model.evals_result_[name][metric][-1] == pytest.approx(expected)


def test_the_training_score_of_a_large_table_is_of_whole_queries(monkeypatch):
    monkeypatch.setattr("gputree.estimators._boosting.eval_sets._TRAINING_ROWS", 300)
    model = HistGradientBoostingRegressor(max_iter=2, scoring="ndcg@5")
    model.fit(X, Y, groups=QUERY, X_val=X, y_val=Y, groups_val=QUERY)
    own = QUERY[0] % 3 == QUERY % 3
    assert model.train_score_[-1] == pytest.approx(
        ndcg(Y[own], model.predict(X[own]), QUERY[own], 5)
    )


def test_a_weight_of_two_is_the_query_twice():
    table, _ = numbers(900, n_values=8)
    twice = QUERY < 20
    model = Ranker(max_iter=3, max_depth=2, min_samples_leaf=1)
    weighted = model.fit(table, Y, 1.0 + twice, groups=QUERY).predict(table)
    rows = np.append(np.arange(900), np.flatnonzero(twice))
    model.fit(table[rows], Y[rows], groups=np.append(QUERY, QUERY[twice] + 100))
    assert_allclose(weighted, model.predict(table), atol=1e-6)


def test_scikit_learn_routes_the_queries():
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            Ranker(max_iter=9), X, Y, cv=GroupKFold(2), params={"groups": QUERY}
        )
    assert scores.min() > 0.8


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"groups": None}, "needs the query of each row"),
        ({}, {"groups": [15] * 60}, "X has 900 rows and groups has 60"),
        ({}, {"y": QUERY % 3}, "Every query that is trained on has one grade only"),
        ({}, {"y": Y + 0.5}, r"y is \d.5 in row 0, but a grade"),
        ({}, {"y": Y - 1}, "y is -1 in row"),
        ({}, {"y": Y * 20}, "from 0 to 31"),
        ({}, {"sample_weight": 1.0 + Y}, "differs within a query"),
        ({"negative_weights": "keep"}, {"sample_weight": QUERY - 1.5}, "with negative weights"),
        ({}, {"eval_set": [(X, Y)]}, "NDCG needs the query of each scored row"),
        ({"scoring": "loss"}, {}, "'loss' cannot judge a HistGradientBoostingRanker"),
        ({"scoring": "ndcg@0"}, {}, "'ndcg@0' is unknown"),
        ({"early_stopping": True}, {"groups": 0 * QUERY}, "only 1 group"),
    ],
)
def test_nonsense_is_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        Ranker(max_iter=1, **settings).fit(X, **{"y": Y, "groups": QUERY, **arguments})


def test_a_validation_set_with_nothing_to_order_stops_nothing():
    with pytest.warns(UserWarning, match="one grade only in each query"):
        model = Ranker(max_iter=12).fit(X, Y, groups=QUERY, X_val=X, y_val=Y, groups_val=Y)
    assert model.n_iter_ == 12
