"""The commands give the models and the scores of Python."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import gputree
from gputree.metrics import concordance
from tests.samples import numbers

X, GRADES = numbers(400, 3)
FEATURES = list("abcde")
TABLE = pd.DataFrame(X.round(3), columns=FEATURES).assign(
    grade=GRADES,
    query=[f"q{row % 25}" for row in range(400)],
    days=(100 * np.exp(-X[:, 0])).round(),
    died=np.arange(400) % 3 > 0,
)
TRAIN = ["train", "t.csv", "--features", "?", "--out", "m", "--set", "max_iter=5", "--json"]
RANK = ["--target", "grade", "--task", "ranking", "--group", "query"]
SURVIVE = ["--target", "days", "--event", "died"]


@pytest.fixture(autouse=True)
def table(in_a_scratch_folder):
    TABLE.to_csv("t.csv", index=False)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_a_ranker(run, flags):
    model = gputree.HistGradientBoostingRanker(max_iter=5)
    model.fit(TABLE[FEATURES], GRADES, groups=TABLE["query"])
    trained = run(*TRAIN, *RANK, "--valid", "t.csv", *flags).json
    assert trained["fingerprint"] == model.fingerprint_
    expected = model.score(TABLE[FEATURES], GRADES, groups=TABLE["query"])
    assert trained["scores"]["ndcg_at_10"] == pytest.approx(expected)
    assert run("evaluate", "m", "t.csv", "--json").json["ndcg_at_10"] == pytest.approx(expected)
    run("predict", "m", "t.csv", "--out", "p.csv")
    assert_allclose(pd.read_csv("p.csv")["prediction"], model.predict(TABLE[FEATURES]))


def test_whole_queries_are_held_out(run):
    trained = run(*TRAIN, *RANK).json
    assert (trained["scores"]["queries"], trained["scores"]["rows"]) == (5, 80)
    assert trained["scores"]["ndcg_at_5"] > trained["constant"]["ndcg_at_5"]


@pytest.mark.parametrize("n_copies", [1, 25])  # A wide file stays sparse.
def test_a_libsvm_file_has_its_queries(run, n_copies):
    queries, table = np.arange(400) % 25, np.tile(TABLE[FEATURES], n_copies)
    dump_svmlight_file(table, GRADES, "t.svm", query_id=queries, zero_based=False)
    model = gputree.HistGradientBoostingRanker(max_iter=5)
    expected = model.fit(table, GRADES, groups=queries).fingerprint_
    score = model.score(table, GRADES, groups=queries)
    assert model.fit(gputree.Dataset.from_file("t.svm", "label")).fingerprint_ == expected
    run("bin", "t.svm", "--target", "label", "--task", "ranking", "--out", "bins")
    trained = run("train", "bins", *TRAIN[4:], "--valid", "t.svm").json
    assert trained["fingerprint"] == expected
    assert run("evaluate", "m", "t.svm", "--json").json["ndcg_at_10"] == pytest.approx(score)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_survival(run, flags):
    y = TABLE[["days", "died"]]
    model = gputree.HistGradientBoostingSurvival(max_iter=5).fit(TABLE[FEATURES], y)
    trained = run(*TRAIN, *SURVIVE, "--folds", 2, "--fold-predictions", "f.csv", *flags).json
    assert trained["fingerprint"] == model.fingerprint_
    folds = pd.read_csv("f.csv")
    expected = concordance(folds[["days", "died"]], folds["prediction"])
    assert trained["scores"]["concordance"] == pytest.approx(expected)
    assert trained["constant"]["concordance"] == 0.5
    scores = run("evaluate", "m", "t.csv", "--json").json
    assert scores["concordance"] == pytest.approx(model.score(TABLE[FEATURES], y))
    assert "concordance" in run("evaluate", "m", "t.csv").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (RANK[:4], "Name their column with --group"),
        (["--target", "days", *RANK[2:]], "is no grade"),
        ([*RANK, "--model", "forest"], "--model forest cannot do ranking"),
        ([*RANK, "--folds", 30], "25 groups, too few for 30 folds"),
        (["--target", "days", "--task", "survival"], "--event is missing"),
        ([*SURVIVE, "--task", "regression"], "--event is given"),
        (["--target", "days", "--event", "grade"], "is neither 1 for an event nor 0"),
        (["--target", "a", "--event", "died"], "is a negative time"),
    ],
)
def test_nonsense_is_named(fails, flags, message):
    assert message in fails(*TRAIN, *flags)
