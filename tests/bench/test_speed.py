from math import inf

import pytest
from sklearn.ensemble import RandomForestClassifier

from bench import speed
from bench.cases import CASES, Case, Measure
from bench.contestants import Model
from bench.results import Result
from bench.tables import Table, build
from gputree.comparison import trial
from gputree.comparison.contestants import INTELEX, OURS, SKLEARN, XGBOOST

TOY = Table("events", 300)


def finish(case, cache, **options):
    *_, record = speed.run(case, speed.Plan(cache, contestants=case.peers, **options))
    return record.results


@pytest.mark.parametrize(
    ("name", "who", "finished", "limit"),
    [
        ("forest-wide", OURS, {INTELEX: 2}, inf),
        ("forest-wide", INTELEX, {}, inf),
        ("forest-wide", SKLEARN, {INTELEX: 2}, 20),
        ("forest-wide", SKLEARN, {INTELEX: 30, OURS: 1}, 45),
        ("forest-depth-16", SKLEARN, {INTELEX: 2}, inf),
        ("forest-depth-16", XGBOOST, {}, 20),
    ],
)
def test_no_peer_is_stopped_while_a_verdict_needs_it(name, who, finished, limit, tmp_path):
    results = {other: Result("run", seconds=[time]) for other, time in finished.items()}
    assert speed.Plan(tmp_path, timeout=20).limit(CASES[name], who, results) == limit


@pytest.mark.parametrize(("slow", "turns"), [(10, [[1, 3, 5], [2, 4, 6]]), (1.5, [[1, 3, 4], [2]])])
def test_contestants_alternate_and_a_slow_one_runs_once(slow, turns, tmp_path, monkeypatch):
    clock = iter(range(1, 7))
    monkeypatch.setattr(trial.Trial, "fit", lambda self: {"fit seconds": next(clock)})
    for step in ("warm_up", "load", "predict", "release"):
        monkeypatch.setattr(trial.Trial, step, lambda *_: {})
    case = Case(TOY, Model("RandomForest"), (SKLEARN, OURS))
    results = finish(case, tmp_path, in_process=True, slow=slow)
    assert [result.seconds for result in results.values()] == turns


@pytest.mark.parametrize("measure", [Measure.FIT, Measure.PREDICT])
def test_the_score_is_the_mean_over_a_seed_for_each_round(measure, tmp_path):
    X, y, X_test, y_test = build(TOY)
    forests = (RandomForestClassifier(3, random_state=seed) for seed in range(3))
    scores = [forest.fit(X, y).score(X_test, y_test) for forest in forests]
    case = Case(TOY, Model("RandomForest", 3), (SKLEARN,), measure=measure)
    assert len(set(scores)) == 3
    assert finish(case, tmp_path, in_process=True)[SKLEARN].score == pytest.approx(sum(scores) / 3)


def test_a_peer_that_runs_out_of_time_is_stopped(tmp_path):
    endless = Case(TOY, Model("RandomForest", 100_000), (SKLEARN,))
    result = finish(endless, tmp_path, timeout=0.01, threads=1)[SKLEARN]
    assert (result.seconds, result.over, result.whole) == ([], 0.01, True)


def test_an_error_in_a_process_becomes_its_result(tmp_path):
    result = finish(Case(TOY, Model("RandomForest", depth=-1), (SKLEARN,)), tmp_path)[SKLEARN]
    assert "max_depth" in result.problem
    assert not result.whole
