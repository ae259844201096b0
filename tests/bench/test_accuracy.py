import numpy as np
import pytest
from typer.testing import CliRunner

from bench import accuracy, options, quality
from bench.accuracy import AUTO, CONSTANT, CONTESTANTS
from gputree.comparison.contestants import CATBOOST
from gputree.comparison.runner import Outcome


def outcome(loss, seconds=1):
    return Outcome(turns=[{"log loss": loss, "fit seconds": seconds}])


def test_a_target_is_judged_by_its_mean_its_worst_table_and_its_time_at_equal_loss():
    results = {
        "a": {AUTO: outcome(1.0, 1), CATBOOST: outcome(4.0, 10)},
        "b": {AUTO: outcome(2.0, 1), CATBOOST: outcome(1.0, 90)},
        "c": {AUTO: outcome(9.0, 1), CATBOOST: outcome(1.0, 1)},
    }
    verdicts = accuracy.judge(accuracy.Target(AUTO, CATBOOST, 0.9, 1.1, 4, ["a", "b"]), results)
    assert [verdict[1:] for verdict in verdicts] == [
        ("0.7071; 2.0000 without a", True),
        ("2.0000 on b", False),
        ("10.0x (1.0 s, 10.0 s); left out for a worse loss: b", True),
    ]


@pytest.mark.parametrize(("auto_loss", "status"), [(1.0, 0), (1.02, 1)])
def test_the_command_exits_with_0_only_if_its_targets_hold(monkeypatch, auto_loss, status):
    outcomes = {AUTO: outcome(auto_loss), CONSTANT: outcome(1)}
    monkeypatch.setattr(quality, "measure", lambda *_: outcomes)
    result = CliRunner().invoke(accuracy.app, ["--table", "noise", "--splits", "1"])
    assert result.exit_code == status


def test_a_constant_has_the_loss_of_a_coin_on_noise():
    found = quality.measure(quality.problem("noise", None), {"c": CONTESTANTS[CONSTANT]}, 1, 1)
    assert found["c"].mean("log loss") == pytest.approx(np.log(2), abs=0.002)


def test_every_option_is_compared_with_lightgbm(monkeypatch):
    pytest.importorskip("lightgbm")
    monkeypatch.setattr(quality, "_GENERATED_TEST_ROWS", 300)
    results = options.compare("200 rows", 1, 1, None)
    assert len(results) == 8
    assert results["min_child_weight"][0, 0] == pytest.approx(results["min_child_weight"][1, 0])
